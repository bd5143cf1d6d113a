//! Grants as settings, people and cells write them, each brought to one spelling.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use anyhow::{Context, Result, bail, ensure};

use super::layers::Layers;
use super::values::{parse_choice, parse_glob, parse_switch};
use crate::protocol::{FileAccess, Grant};

const MAX_NAME: usize = 253;
/// With the host's values, the sandbox would lose its programs or its way out.
const SANDBOX_VARIABLES: [&str; 8] =
    ["PATH", "HOME", "PWD", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE"];

#[derive(Clone, Debug, Default)]
pub struct GrantSettings {
    pub granted: BTreeSet<Grant>,
    /// `--files none` was given, and outranks what is remembered or asked for.
    pub closes_files: bool,
    /// Nothing else grants anything, as in `serve`.
    pub are_final: bool,
}

impl GrantSettings {
    pub(super) fn read(layers: &Layers) -> Result<Self> {
        let files = layers.optional("files", parse_choice)?;
        let mut granted: BTreeSet<_> =
            files.filter(|&access| access > FileAccess::None).map(Grant::Files).into_iter().collect();
        if layers.optional("allow-git", parse_switch)? == Some(true) {
            granted.insert(Grant::Git);
        }
        for kind in ["package", "host", "tool", "secret", "env", "port"] {
            granted.extend(layers.all(&format!("allow-{kind}"), |text, _| parse_grant(kind, text))?);
        }
        Ok(Self { granted, closes_files: files == Some(FileAccess::None), are_final: false })
    }

    /// What is granted of one kind, in a form that another process can compare.
    pub(super) fn summary(&self, kind: &str) -> String {
        let words: Vec<_> = self.granted.iter().filter(|grant| grant.kind() == kind).map(Grant::what).collect();
        if kind == "files" && self.closes_files { "none".into() } else { words.join(",") }
    }
}

/// `kind` and `what` are the words after `sandbook allow`.
pub fn parse_grant(kind: &str, what: &str) -> Result<Grant> {
    let what = what.trim();
    ensure!(what.len() <= 2 * MAX_NAME, "that is too long for a name");
    match kind.trim().to_lowercase().as_str() {
        "files" | "file" => match parse_choice(what) {
            Ok(access @ (FileAccess::Read | FileAccess::Write)) => Ok(Grant::Files(access)),
            _ => bail!("files are granted as read or write, for the whole workspace"),
        },
        "git" if what.is_empty() => Ok(Grant::Git),
        "git" => bail!("git is granted as a whole, with no word after it"),
        "package" | "packages" => package_glob(what).map(Grant::Package),
        "host" | "hosts" => Ok(Grant::Host(HostPattern::parse(what)?.to_string())),
        "tool" | "tools" => tool_glob(what).map(Grant::Tool),
        "secret" | "secrets" => Ok(Grant::Secret(SecretPattern::parse(what)?.to_string())),
        "env" => variable_name(what).map(Grant::Env),
        "port" | "ports" => match what.parse::<u16>() {
            Ok(port @ 1..) => Ok(Grant::Port(port.to_string())),
            _ => bail!("a port is a number from 1 to 65535"),
        },
        _ => bail!("the kinds of grant are {}", Grant::KINDS.join(", ")),
    }
}

fn variable_name(text: &str) -> Result<String> {
    let is_name = text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_');
    ensure!(is_name, "write a variable's name alone, such as DATABASE_URL, and never its value");
    let upper = text.to_uppercase();
    let is_own = upper.starts_with("SANDBOOK_") || SANDBOX_VARIABLES.contains(&upper.as_str());
    ensure!(!is_own, "{text} is one of the variables that sandbook sets itself");
    Ok(text.into())
}

#[derive(Clone, Debug, PartialEq)]
pub struct SecretPattern {
    pub name: String,
    pub host: HostPattern,
    /// The part of a URL's query that gets the value too.
    pub parameter: Option<String>,
}

impl SecretPattern {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, rest) = text.split_once('@').context("write NAME@HOST, such as GITHUB_TOKEN@api.github.com")?;
        let (host, parameter) = rest.split_once('?').map_or((rest, None), |(host, name)| (host, Some(name)));
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_.[]$".contains(character);
        ensure!(
            parameter.is_none_or(|name| !name.is_empty() && name.chars().all(is_allowed)),
            "write one parameter's name after the ?, such as KEY@example.com?api_key"
        );
        let host = HostPattern::parse(host)?;
        ensure!(host.name != HostName::Domain("*".into()), "a secret for every host is none: grant it as env");
        Ok(Self { name: variable_name(name)?, host, parameter: parameter.map(Into::into) })
    }
}

impl fmt::Display for SecretPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}", self.name, self.host)?;
        self.parameter.iter().try_for_each(|parameter| write!(formatter, "?{parameter}"))
    }
}

fn tool_glob(text: &str) -> Result<String> {
    ensure!(!text.contains(char::is_control), "a tool's name has no control characters");
    parse_glob(text)
}

/// Indexes treat case, and runs of `-`, `_` and `.`, as the same.
fn package_glob(text: &str) -> Result<String> {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "-_.*?".contains(character);
    let parts = || text.split(['-', '_', '.']);
    let has_clean_ends = parts().next() != Some("") && parts().next_back() != Some("");
    ensure!(
        text.chars().all(is_allowed) && has_clean_ends,
        "write a package's name or a glob, with no version, such as polars or 'google-cloud-*'"
    );
    Ok(parts().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-").to_lowercase())
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostPattern {
    pub name: HostName,
    pub ports: Ports,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HostName {
    Address(IpAddr),
    /// In lower-case ASCII. `*` stands for any text.
    Domain(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ports {
    /// 80 and 443.
    Web,
    One(u16),
    Any,
}

impl HostPattern {
    pub fn parse(text: &str) -> Result<Self> {
        const FORM: &str = "write HOST or HOST:PORT, such as example.com, '*.example.com' or 127.0.0.1:8000";
        ensure!(!text.contains(['/', '@']), "a grant is for a whole host, not a URL: {FORM}");
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Ok(Self { name: HostName::Address(address.to_canonical()), ports: Ports::Web });
        }
        let (name, ports) = match text.rsplit_once(':') {
            None => (text, Ports::Web),
            Some(_) if text.ends_with(']') => (text, Ports::Web),
            Some((name, "*")) => (name, Ports::Any),
            Some((name, port)) => {
                let port = port.parse().ok().filter(|&port| port > 0);
                (name, Ports::One(port.context("a port is a number from 1 to 65535, or *")?))
            }
        };
        Ok(Self { name: HostName::parse(name).context(FORM)?, ports })
    }
}

impl HostName {
    /// Reads it as a URL does, so that `0x7f.1` is the address that it would lead to.
    pub fn parse(text: &str) -> Option<Self> {
        Some(match url::Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
            url::Host::Ipv4(address) => Self::Address(address.into()),
            url::Host::Ipv6(address) => Self::Address(address.to_canonical()),
            url::Host::Domain(name) => {
                let is_label = |label: &str| {
                    !label.is_empty()
                        && !label.starts_with('-')
                        && label.chars().all(|character| character.is_ascii_alphanumeric() || "-_*".contains(character))
                };
                (name.len() <= MAX_NAME && name.split('.').all(is_label)).then_some(Self::Domain(name))?
            }
        })
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
            Self::Address(address) => address.fmt(formatter),
            Self::Domain(name) => name.fmt(formatter),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ports {
            Ports::Web => self.name.fmt(formatter),
            Ports::One(port) => write!(formatter, "{}:{port}", self.name),
            Ports::Any => write!(formatter, "{}:*", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn spelled(kind: &str, what: &str) -> Option<String> {
        parse_grant(kind, what).ok().map(|grant| grant.what().to_owned())
    }

    #[test]
    fn each_grant_has_one_spelling() {
        for (kind, written, expected) in [
            ("files", "READ", "read"),
            ("package", "Ruamel._YAML", "ruamel-yaml"),
            ("packages", "tiny_*", "tiny-*"),
            ("host", "API.Example.com.:8443", "api.example.com:8443"),
            ("host", "*.bücher.example", "*.xn--bcher-kva.example"),
            ("host", "*:*", "*:*"),
            ("host", "0x7f.1:80", "127.0.0.1:80"),
            ("host", "::1", "[::1]"),
            ("host", "[::ffff:10.0.0.1]:8000", "10.0.0.1:8000"),
            ("secret", "My_Key@API.example.:8443?apiKey", "My_Key@api.example:8443?apiKey"),
            ("port", "08000", "8000"),
        ] {
            assert_eq!(spelled(kind, written).as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_is_no_name_is_refused() {
        for what in ["", "-r", "a==1", "a b", "./a", "a;b", "é"] {
            assert_eq!(spelled("package", what), None, "{what}");
        }
        for what in
            ["", ":80", "https://a.example", "a.example/x", "u@a", "a:0", "a:65536", "a..b", "a$(b)", "-a", "a\nb"]
        {
            assert_eq!(spelled("host", what), None, "{what}");
        }
        for what in ["", "KEY", "@a", "KEY@", "KEY=1@a", "KEY@*", "KEY@a?", "KEY@a?b&c", "KEY@a/b", "SANDBOOK_KEY@a"] {
            assert_eq!(spelled("secret", what), None, "{what}");
        }
        for what in ["", "1A", "A=b", "A*", "https_proxy"] {
            assert_eq!([spelled("env", what), spelled("port", what)], [None, None], "{what}");
        }
        assert_eq!([spelled("files", "none"), spelled("network", "all")], [None, None]);
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn the_spelling_reads_back_as_itself(kind in "host|package", what in r"[a-fA-F0-9xü:.*_\[\]-]{0,12}") {
            if let Some(first) = spelled(&kind, &what) {
                prop_assert_eq!(spelled(&kind, &first), Some(first));
            }
        }
    }
}
