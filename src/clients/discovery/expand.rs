//! Variables in config values. Every file accepts every client's braced forms.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::document::read_regular;
use crate::config::Paths;
use crate::util::secrets::Secrets;

pub struct Expander<'a> {
    pub paths: &'a Paths,
    /// Where relative `file:` paths start.
    folder: &'a Path,
    bare_variables: bool,
    environment: &'a dyn Fn(&str) -> Option<String>,
    pub secrets: Secrets,
    /// The variables that were asked for, and those of them that are not set.
    pub variables: BTreeSet<String>,
    pub unset: Vec<String>,
    pub files: Vec<PathBuf>,
}

impl<'a> Expander<'a> {
    pub fn new(
        paths: &'a Paths,
        folder: &'a Path,
        bare_variables: bool,
        environment: &'a dyn Fn(&str) -> Option<String>,
    ) -> Self {
        Self {
            paths,
            folder,
            bare_variables,
            environment,
            secrets: Secrets::default(),
            variables: BTreeSet::new(),
            unset: Vec::new(),
            files: Vec::new(),
        }
    }

    pub fn read(&mut self, path: PathBuf) -> Result<String> {
        let text = read_regular(&path).and_then(|text| text.context("there is no such file"));
        self.files.push(path);
        text
    }

    /// A relative path starts beside the config file, or in the workspace if it is not there. It is watched.
    pub fn locate(&mut self, path: &str) -> PathBuf {
        let path = self.paths.expand_home(path);
        let beside = self.paths.workspace.join(self.folder).join(&path);
        self.files.push(beside.clone());
        if beside.exists() {
            return beside;
        }
        self.files.push(self.paths.workspace.join(&path));
        self.paths.workspace.join(path)
    }

    /// What is put in is not expanded again.
    pub fn expand(&mut self, text: &str) -> Result<String> {
        let mut expanded = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(['$', '{']) {
            expanded.push_str(&rest[..start]);
            rest = &rest[start..];
            let (length, value) = match self.reference_at(rest) {
                Some((length, reference)) => (length, self.resolve(reference)?),
                None => (1, None),
            };
            expanded.push_str(value.as_deref().unwrap_or(&rest[..length]));
            rest = &rest[length..];
        }
        Ok(expanded + rest)
    }

    /// The length of the reference that `text` starts with, and what is inside it.
    fn reference_at<'t>(&self, text: &'t str) -> Option<(usize, &'t str)> {
        let opening = ["${", "{env:", "{file:"].iter().find(|form| text.starts_with(**form));
        if let Some(opening) = opening {
            let mut depth = 0;
            let end = text.find(|c| {
                depth += i32::from(c == '{') - i32::from(c == '}');
                c == '}' && depth == 0
            })?;
            return Some((end + 1, &text[opening.find('{')? + 1..end]));
        }
        if !self.bare_variables {
            return None;
        }
        let name = text.strip_prefix('$')?.split(|c| !is_name_character(c)).next()?;
        Some((name.len() + 1, name))
    }

    /// `None` leaves the reference as it is written, for a shell in the command to expand.
    fn resolve(&mut self, reference: &str) -> Result<Option<String>> {
        let workspace = &self.paths.workspace;
        let text = |path: &Path| Ok(Some(path.display().to_string()));
        match reference.split_once(':').unwrap_or((reference, "")) {
            ("userHome", "") => text(&self.paths.home),
            ("workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR", "") => text(workspace),
            ("workspaceFolderBasename", "") => text(Path::new(workspace.file_name().unwrap_or_default())),
            ("pathSeparator" | "/", "") => text(Path::new("/")),
            ("file", path) => {
                let content = self.read(self.folder.join(self.paths.expand_home(path)));
                let content = content.with_context(|| format!("cannot read {path}"))?.trim().to_owned();
                self.secrets.add(&content);
                Ok(Some(content))
            }
            ("input", id) => self.input(id).map(Some),
            (option, "") if option.starts_with("user_config.") => match (self.environment)(option) {
                Some(value) => {
                    self.secrets.add_from(option, &value);
                    Ok(Some(value))
                }
                None => self.input(option.trim_start_matches("user_config.")).map(Some),
            },
            ("env", name) if !name.starts_with('-') => Ok(Some(self.variable(name)?.unwrap_or_default())),
            _ => self.variable(reference),
        }
    }

    /// A value that the client would ask the person for, or keeps in the system's keychain.
    fn input(&mut self, id: &str) -> Result<String> {
        let name = format!("SANDBOOK_INPUT_{}", id.to_uppercase().replace(|c| !is_name_character(c), "_"));
        self.variables.insert(name.clone());
        let Some(value) = (self.environment)(&name) else { bail!("it asks for the input {id:?}: set {name}") };
        self.secrets.add_from(id, &value);
        Ok(value)
    }

    pub fn variable(&mut self, reference: &str) -> Result<Option<String>> {
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, text)| (name, Some(text)));
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') || !name.chars().all(is_name_character) {
            return Ok(None);
        }
        self.variables.insert(name.to_owned());
        match ((self.environment)(name).filter(|value| !value.is_empty() || default.is_none()), default) {
            (Some(value), _) => {
                self.secrets.add_from(name, &value);
                Ok(Some(value))
            }
            (None, Some(default)) if default.matches("${").count() < 8 => self.expand(default).map(Some),
            (None, Some(_)) => bail!("the default of {name} holds too many variables"),
            (None, None) => {
                if !self.unset.iter().any(|unset| unset == name) {
                    self.unset.push(name.to_owned());
                }
                Ok(None)
            }
        }
    }
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(text: &str, bare_variables: bool, value: &str) -> Result<String> {
        let paths = Paths { home: "/h".into(), workspace: "/w/app".into(), user_config: "".into(), state: "".into() };
        let environment = |name: &str| (name == "A").then(|| value.to_owned());
        Expander::new(&paths, Path::new("/w"), bare_variables, &environment).expand(text)
    }

    #[test]
    fn every_form() {
        let text =
            "${A} ${env:A} {env:A} ${B:-${A}} ${B} [${env:B}] $A ${userHome}${/}${workspaceFolderBasename} ${ {x}";
        assert_eq!(expand(text, false, "1").unwrap(), "1 1 1 1 ${B} [] $A /h/app ${ {x}");
        assert_eq!(expand("$A/$B $ $1", true, "1").unwrap(), "1/$B $ $1");
        assert!(expand("${input:api-key}", false, "").unwrap_err().to_string().contains("SANDBOOK_INPUT_API_KEY"));
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn a_value_arrives_untouched(before in "[^${]*", value in "[${}:A-Z\\-é]{1,20}", after in "[^${]*") {
            prop_assert_eq!(expand(&format!("{before}${{A}}{after}"), true, &value).unwrap(), format!("{before}{value}{after}"));
        }

        #[test]
        fn text_without_a_set_variable_or_a_default_stays(text in "[${}:BC é]{0,30}") {
            prop_assert_eq!(expand(&text, true, "1").unwrap(), text);
        }
    }
}
