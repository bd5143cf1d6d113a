//! What the user has told uv and pip. Neither reads the other's settings.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::config::Paths;
use crate::util::files;

const PIP_SOURCES: [&str; 5] = ["index-url", "pypi-url", "extra-index-url", "no-index", "find-links"];
const UV_SOURCES: [&str; 5] = ["index", "index-url", "extra-index-url", "no-index", "find-links"];
const UV_SOURCE_VARIABLES: [&str; 5] =
    ["UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"];
const OFF: [&str; 5] = ["", "0", "false", "no", "off"];

/// Variables that tell pip of one index.
pub type PipVariables = BTreeMap<&'static str, String>;

pub struct UserSettings<'a> {
    paths: &'a Paths,
    variables: &'a BTreeMap<OsString, OsString>,
}

impl<'a> UserSettings<'a> {
    pub fn new(paths: &'a Paths, variables: &'a BTreeMap<OsString, OsString>) -> Self {
        Self { paths, variables }
    }

    /// uv would miss what only pip was told, and fetch a private package's namesake from the public index.
    pub fn need_pip(&self, python: Option<&Path>) -> bool {
        let in_files = self.keys_of_pip_files(python);
        let is_set = |key: &&str| {
            let variable = format!("PIP_{}", key.to_uppercase().replace('-', "_"));
            self.variable(&variable).is_some() || in_files.iter().any(|found| found == key)
        };
        let pip_knows_more = PIP_SOURCES.iter().any(is_set) || in_files.iter().any(|key| key == "constraint");
        pip_knows_more && !self.uv_has_a_source()
    }

    /// Both installers get both lists. uv drops its own as soon as its command line names another file.
    pub fn constraints(&self) -> Vec<String> {
        let lists = ["UV_CONSTRAINT", "PIP_CONSTRAINT"].into_iter().filter_map(|name| self.variable(name));
        lists.flat_map(str::split_whitespace).map(str::to_owned).collect()
    }

    fn variable(&self, name: &str) -> Option<&'a str> {
        self.variables.get(OsStr::new(name))?.to_str().filter(|value| is_on(value))
    }

    fn system_folders(&self) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.variable("XDG_CONFIG_DIRS").unwrap_or("/etc/xdg"))
    }

    fn keys_of_pip_files(&self, python: Option<&Path>) -> Vec<String> {
        let mut paths = vec![
            self.paths.user_config.join("pip/pip.conf"),
            self.paths.home.join(".pip/pip.conf"),
            self.paths.home.join("Library/Application Support/pip/pip.conf"),
            "/Library/Application Support/pip/pip.conf".into(),
            "/opt/homebrew/share/pip/pip.conf".into(),
            "/etc/pip.conf".into(),
        ];
        paths.extend(self.system_folders().map(|folder| folder.join("pip/pip.conf")));
        paths.extend(python.and_then(|program| program.ancestors().nth(2)).map(|prefix| prefix.join("pip.conf")));
        paths.extend(self.variable("PIP_CONFIG_FILE").map(PathBuf::from));
        let texts = paths.iter().filter_map(|path| files::read_text(path).ok()?);
        texts.flat_map(|text| text.lines().filter_map(key_of).collect::<Vec<_>>()).collect()
    }

    /// uv's indexes in uv's order, each with all of its folders of links. The last is its default index.
    pub fn uv_sources(&self) -> Vec<PipVariables> {
        let tables = self.uv_tables();
        let sections =
            || tables.iter().flat_map(|table| [table.get("pip").and_then(Value::as_table), Some(table)]).flatten();
        let values = |key: &'static str| {
            let found = sections().filter_map(move |section| section.get(key));
            found.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        };
        let in_files = |key| values(key).filter_map(Value::as_str);
        let in_variable =
            |name| self.variable(name).unwrap_or_default().split([' ', ',']).filter(|word| !word.is_empty());
        let indexes = |is_default: bool| {
            let is_of_kind =
                move |index: &&Value| index.get("default").and_then(Value::as_bool).unwrap_or(false) == is_default;
            values("index")
                .filter(|index| is_a_source(index))
                .filter(is_of_kind)
                .filter_map(|index| index.get("url")?.as_str())
        };
        let links: Vec<_> = in_variable("UV_FIND_LINKS").chain(in_files("find-links")).collect();
        let mut common = PipVariables::new();
        if !links.is_empty() {
            common.insert("PIP_FIND_LINKS", links.join(" "));
        }
        if self.variable("UV_OFFLINE").is_some() || values("no-index").chain(values("offline")).any(is_a_source) {
            common.insert("PIP_NO_INDEX", "1".into());
            return vec![common];
        }
        let with_index = |written: &str| {
            // It may be `name=URL`.
            let url = written.split_once('=').filter(|(name, _)| !name.contains('/')).map_or(written, |named| named.1);
            let mut variables = common.clone();
            variables.extend([("PIP_INDEX_URL", url.to_owned()), ("PIP_EXTRA_INDEX_URL", url.to_owned())]);
            variables
        };
        let extra = in_variable("UV_INDEX").chain(in_variable("UV_EXTRA_INDEX_URL"));
        let extra = extra.chain(indexes(false)).chain(in_files("extra-index-url"));
        let default = in_variable("UV_DEFAULT_INDEX").chain(in_variable("UV_INDEX_URL"));
        let default = default.chain(indexes(true)).chain(in_files("index-url")).next();
        extra.map(with_index).chain([default.map_or_else(|| common.clone(), with_index)]).collect()
    }

    fn uv_has_a_source(&self) -> bool {
        UV_SOURCE_VARIABLES.iter().any(|name| self.variable(name).is_some())
            || self.uv_tables().iter().any(table_has_a_source)
    }

    fn uv_tables(&self) -> Vec<Table> {
        let mut paths = Vec::new();
        if let Some(named) = self.variable("UV_CONFIG_FILE") {
            paths.push(named.into());
        } else if self.variable("UV_NO_CONFIG").is_none() {
            paths.extend([self.paths.user_config.join("uv/uv.toml"), "/etc/uv/uv.toml".into()]);
            paths.extend(self.system_folders().map(|folder| folder.join("uv/uv.toml")));
        }
        paths.iter().filter_map(|path| files::read_text(path).ok()??.parse().ok()).collect()
    }
}

fn is_on(value: &str) -> bool {
    !OFF.contains(&value.trim().to_lowercase().as_str())
}

/// An empty value may go on in the next line.
fn key_of(line: &str) -> Option<String> {
    let (key, value) = line.split_once(['=', ':'])?;
    let key = key.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
    (is_on(value) || value.trim().is_empty()).then_some(key)
}

fn table_has_a_source(table: &Table) -> bool {
    UV_SOURCES.iter().filter_map(|key| table.get(*key)).any(is_a_source)
        || table.get("pip").and_then(Value::as_table).is_some_and(table_has_a_source)
}

fn is_a_source(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(is_a_source),
        // An explicit index serves only the packages that a project pins to it.
        Value::Table(index) => index.get("explicit") != Some(&Value::Boolean(true)),
        other => other != &Value::Boolean(false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pip_is_told_of_uvs_indexes_in_their_order() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("uv.toml");
        std::fs::write(
            &file,
            "index = [{url = 'last', default = true}, {url = 'second'}, {url = 'no', explicit = true}]",
        )
        .unwrap();
        let paths = Paths { home: "".into(), workspace: "".into(), user_config: "".into(), state: "".into() };
        let variables = [("UV_CONFIG_FILE".into(), file.into()), ("UV_INDEX".into(), "ours=first".into())].into();
        let sources = UserSettings::new(&paths, &variables).uv_sources();
        let indexes: Vec<_> = sources.iter().map(|source| &source["PIP_INDEX_URL"]).collect();
        assert_eq!(indexes, ["first", "second", "last"]);
    }

    #[test]
    fn only_a_source_that_uv_would_use_counts() {
        let has_a_source = |text: &str| table_has_a_source(&text.parse().unwrap());
        for text in ["[[index]]\nurl = 'a'", "pip.index-url = 'a'", "no-index = true", "[pip]\nfind-links = ['a']"] {
            assert!(has_a_source(text), "{text}");
        }
        for text in ["index-strategy = 'first-index'", "no-index = false", "index = [{url = 'a', explicit = true}]"] {
            assert!(!has_a_source(text), "{text}");
        }
    }
}
