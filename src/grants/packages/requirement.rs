//! What may be asked for: a name with extras, versions, a marker and hashes. Never another option, a path or a URL.

use std::fmt;

use anyhow::{Context, Result, ensure};
use pep440_rs::{Version, VersionSpecifiers};
use serde::Deserialize;

use crate::util::text;

pub const HASH_OPTION: &str = " --hash=";
const MAX_LENGTH: usize = 500;
const ARCHIVES: [&str; 7] = [".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz"];
const FORM: &str = "write a name with optional extras and versions, such as pandas[excel]>=2. \
    Options, paths and URLs are not taken";

#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    name: String,
    extras: Vec<String>,
    versions: VersionSpecifiers,
    marker: Option<String>,
    /// Such as `sha256:…`. The file that is installed must have one of them.
    hashes: Vec<String>,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text.trim()).with_context(|| format!("{:?} is no requirement", text::shorten(text, 100)))
    }

    fn read(text: &str) -> Result<Self> {
        let mut parts = text.split(HASH_OPTION).map(str::trim);
        let text = parts.next().unwrap_or_default();
        let hashes: Vec<_> = parts.map(str::to_lowercase).collect();
        ensure!(hashes.iter().all(|hash| is_hash(hash)), "a hash is sha256, sha384 or sha512, a colon, and hex digits");
        ensure!(text.len() <= MAX_LENGTH, "it is longer than {MAX_LENGTH} bytes");
        let (text, marker) = text.split_once(';').map_or((text, None), |(text, marker)| (text, Some(marker.trim())));
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || " _.-*'\"()<>=!~".contains(letter);
        ensure!(marker.is_none_or(|marker| marker.contains(['"', '\'']) && marker.chars().all(is_plain)), FORM);
        let (name, rest) = text.split_at(text.find(|letter| !is_in_names(letter)).unwrap_or(text.len()));
        ensure!(!ARCHIVES.iter().any(|ending| name.to_lowercase().ends_with(ending)), FORM);
        let (extras, versions) = match rest.trim().strip_prefix('[') {
            Some(rest) => rest.split_once(']').context(FORM)?,
            None => ("", rest),
        };
        let extras = extras.split(',').map(str::trim).filter(|extra| !extra.is_empty());
        let versions = versions.trim();
        let versions = versions.strip_prefix('(').and_then(|inside| inside.strip_suffix(')')).unwrap_or(versions);
        Ok(Self {
            name: normal_name(name).context(FORM)?,
            extras: extras.map(normal_name).collect::<Option<_>>().context(FORM)?,
            versions: versions.parse().ok().context(FORM)?,
            marker: marker.map(str::to_owned),
            hashes,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn has_hashes(&self) -> bool {
        !self.hashes.is_empty()
    }

    /// As a line of a requirements file.
    pub fn with_hashes(&self) -> String {
        self.hashes.iter().fold(self.to_string(), |line, hash| line + HASH_OPTION + hash)
    }

    /// Only an installer can tell what extras need.
    pub fn is_met_by(&self, version: &Version) -> bool {
        self.extras.is_empty() && self.allows(version)
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.versions.contains(version)
    }
}

/// Built from the parts, so that an installer never sees the cell's own text.
impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extras = if self.extras.is_empty() { String::new() } else { format!("[{}]", self.extras.join(",")) };
        let marker = self.marker.as_ref().map(|marker| format!("; {marker}")).unwrap_or_default();
        write!(formatter, "{}{extras}{}{marker}", self.name, self.versions.to_string().replace(' ', ""))
    }
}

fn is_hash(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, digits)| {
        ["sha256", "sha384", "sha512"].contains(&algorithm) && digits.chars().all(|digit| digit.is_ascii_hexdigit())
    })
}

fn is_in_names(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}

/// A name as indexes spell it, or `None` if it is not one.
pub fn normal_name(name: &str) -> Option<String> {
    let is_word = |letter: char| letter.is_ascii_alphanumeric();
    let is_name = name.chars().all(is_in_names) && name.starts_with(is_word) && name.ends_with(is_word);
    let words: Vec<_> = name.split(|letter| !is_word(letter)).filter(|word| !word.is_empty()).collect();
    is_name.then(|| words.join("-").to_lowercase())
}

/// A script's PEP 723 block.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Script {
    pub dependencies: Vec<String>,
    pub requires_python: VersionSpecifiers,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_requirement_has_one_spelling() {
        for (written, expected) in [
            (" Ruamel._YAML ", "ruamel-yaml"),
            ("a [B_c, d] (>= 1.0, < 2)", "a[b-c,d]>=1.0,<2"),
            ("a==1.*;python_version < '3.10'", "a==1.*; python_version < '3.10'"),
        ] {
            assert_eq!(Requirement::parse(written).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn options_paths_and_urls_are_refused() {
        let refused = "|-r|--target=x|.|./a|/a|a/b|~a|a-1-py3-none-any.whl|a.tar.gz|a @ file:///a|git+https://a|a b|a[b|a[/]\
            |a===../b|a\n--pre|a;|a; --pre|a; os_name == '/'|é|a==|a --hash=md5:0|a --hash=sha256:0 --pre";
        for text in refused.split('|') {
            assert!(Requirement::parse(text).is_err(), "{text}");
        }
    }
}
