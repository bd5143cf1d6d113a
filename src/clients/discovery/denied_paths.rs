//! The paths that the user's clients keep their agents from reading or changing.

use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use globset::{Glob, GlobBuilder, GlobSet};

use super::reader::Reader;
use super::snapshot::Snapshot;
use crate::clients::CLIENTS;
use crate::config::Paths;
use crate::protocol::{PathPattern, PathSpelling};

/// The paths that it is asked about are absolute. A denial of a folder holds for all that is in it.
#[derive(Default)]
pub struct DeniedPaths {
    lists: Vec<(PathList, GlobSet)>,
    unreadable: Option<String>,
    snapshot: Snapshot,
}

impl DeniedPaths {
    /// It waits for the disk.
    pub fn load(paths: &Paths) -> Self {
        let earlier = Snapshot::default();
        let mut reader = Reader::new(paths, &earlier);
        let mut found = Vec::new();
        for client in CLIENTS {
            reader.client = client;
            found.extend((client.path_rules)(&mut reader));
        }
        let mut denied = Self::of(found);
        if let Some(file) = reader.take_unreadable().into_iter().next() {
            denied.unreadable = Some(file.message);
        }
        denied.snapshot = reader.snapshot;
        denied
    }

    fn of(lists: Vec<PathList>) -> Self {
        let mut denied = Self::default();
        for list in lists.into_iter().filter(|list| !list.rules.is_empty() || !list.regexes.is_empty()) {
            match GlobSet::new(list.rules.iter().map(|rule| &rule.glob)) {
                Ok(globs) => denied.lists.push((list, globs)),
                Err(error) => denied.unreadable = Some(format!("{} cannot be followed: {error}", list.rules[0].origin)),
            }
        }
        denied
    }

    pub fn is_outdated(&self) -> bool {
        self.snapshot.is_outdated()
    }

    /// Which file cannot be read, and where. Every path is denied meanwhile.
    pub fn unreadable(&self) -> Option<&str> {
        self.unreadable.as_deref()
    }

    /// The rule that denies reading it, and where that is written.
    pub fn read_denial(&self, path: &Path, is_folder: bool) -> Option<&str> {
        self.denial(Access::Read, path, is_folder)
    }

    /// What may not be read may not be changed either.
    pub fn write_denial(&self, path: &Path, is_folder: bool) -> Option<&str> {
        self.denial(Access::Write, path, is_folder).or_else(|| self.read_denial(path, is_folder))
    }

    /// All the rules, list by list, for a program that must judge paths as [`Self::write_denial`] does.
    pub fn patterns(&self) -> Vec<Vec<PathPattern>> {
        self.lists.iter().map(|(list, _)| list.patterns()).collect()
    }

    fn denial(&self, access: Access, path: &Path, is_folder: bool) -> Option<&str> {
        let mut lists = self.lists.iter().filter(|(list, _)| list.access == access);
        self.unreadable().or_else(|| lists.find_map(|(list, globs)| list.denial(globs, path, is_folder)))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// As in a `.gitignore`, the last rule that fits decides.
pub struct PathList {
    access: Access,
    rules: Vec<PathRule>,
    regexes: Vec<PathRegex>,
}

/// Denies the files in whose names, as a client spells them, it is found.
struct PathRegex {
    regex: Regex,
    spelling: PathSpelling,
    origin: String,
}

struct PathRule {
    glob: Glob,
    kinds: Kinds,
    denies: bool,
    origin: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kinds {
    All,
    Files,
    Folders,
    /// The folder of a rule for all that is in it. It is denied as a whole, unless the list makes exceptions.
    Container,
}

impl PathList {
    pub fn new(access: Access) -> Self {
        Self { access, rules: Vec::new(), regexes: Vec::new() }
    }

    /// The files of this name that stand in the project's roots, in the form of a `.gitignore`.
    pub fn in_ignore_files(reader: &mut Reader<'_>, name: &str) -> Vec<Self> {
        let mut lists = Vec::new();
        for root in reader.project_roots() {
            let file = root.join(name);
            let Some(text) = reader.text(&file) else { continue };
            let shown = reader.paths.display(&file);
            let mut list = Self::new(Access::Read);
            for line in text.lines().map(str::trim_end) {
                if !line.is_empty() && !line.starts_with('#') {
                    list.add_gitignore(&root, line, &format!("{line} in {shown}"));
                }
            }
            lists.push(list);
        }
        lists
    }

    pub fn add_gitignore(&mut self, base: &Path, line: &str, origin: &str) {
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let denies = pattern == line;
        let kinds = if pattern.ends_with('/') { Kinds::Folders } else { Kinds::All };
        let pattern = pattern.trim_end_matches('/');
        let pattern = if pattern.contains('/') { pattern.to_owned() } else { format!("**/{pattern}") };
        if let Some(folder) = pattern.strip_suffix("/**") {
            self.add(base, folder, Kinds::Container, denies, origin);
        }
        self.add(base, &pattern, kinds, denies, origin);
    }

    /// A glob that is absolute, or starts at `~/` or else at the workspace.
    pub fn add_glob(&mut self, paths: &Paths, glob: &str, origin: &str) {
        let (base, rest) = if glob.starts_with('/') {
            (Path::new("/"), glob)
        } else if let Some(rest) = glob.strip_prefix("~/") {
            (&*paths.home, rest)
        } else {
            (&*paths.workspace, glob)
        };
        self.add_gitignore(base, &format!("/{rest}"), origin);
    }

    /// A path that a client's own sandbox closes. People close their whole home folder and open the project again,
    /// so one that holds the workspace does not count.
    pub fn add_sandbox_path(&mut self, paths: &Paths, glob: &str, origin: &str) {
        if !paths.workspace.starts_with(paths.workspace.join(paths.expand_home(glob.trim_end_matches("/**")))) {
            self.add_glob(paths, glob, origin);
        }
    }

    /// A pattern for files' whole paths, in which only `*` and `?` are special, and stand for slashes too.
    pub fn add_wildcard(&mut self, base: &Path, pattern: &str, denies: bool, origin: &str) {
        let mut glob = escaped(base);
        if !pattern.starts_with(['*', '/']) {
            glob.push('/');
        }
        for character in pattern.chars() {
            match character {
                '*' if glob.ends_with('*') => {}
                '*' | '?' | '/' => glob.push(character),
                _ => glob += &escaped(character.to_string().as_ref()),
            }
        }
        if let Ok(glob) = GlobBuilder::new(&glob).build() {
            self.rules.push(PathRule { glob, kinds: Kinds::Files, denies, origin: origin.into() });
        }
    }

    pub fn add_regex(&mut self, regex: Regex, spelling: PathSpelling, origin: String) {
        self.regexes.push(PathRegex { regex, spelling, origin });
    }

    fn add(&mut self, base: &Path, pattern: &str, kinds: Kinds, denies: bool, origin: &str) {
        let parts: Vec<_> = pattern.split('/').filter(|part| !["", "."].contains(part)).collect();
        let literal_count = parts.iter().take_while(|part| !part.contains(['*', '?', '[', '{', '\\'])).count();
        let (literal, rest) = parts.split_at(literal_count);
        let named: PathBuf = base.iter().chain(literal.iter().map(AsRef::as_ref)).collect();
        // A rule that goes through a link also holds where the link leads.
        let mut starts = vec![with_links_followed(&named), named];
        starts.dedup();
        for start in starts {
            let whole = rest.iter().fold(escaped(&start), |glob, part| format!("{glob}/{part}"));
            // A part that is no glob still means the name that it spells.
            let mended = || {
                let parts =
                    rest.iter().map(|&part| if glob(part).is_some() { part.into() } else { escaped(part.as_ref()) });
                glob(&parts.fold(escaped(&start), |glob, part: String| format!("{glob}/{part}")))
            };
            if let Some(glob) = glob(&whole).or_else(mended) {
                self.rules.push(PathRule { glob, kinds, denies, origin: origin.into() });
            }
        }
    }

    fn patterns(&self) -> Vec<PathPattern> {
        let pattern = |rule: &PathRule| PathPattern {
            regex: rule.glob.regex().replace("(?-u)", ""),
            spelling: None,
            fits_files: self.fits(rule, false),
            fits_folders: self.fits(rule, true),
            denies: rule.denies,
        };
        let searched = |rule: &PathRegex| PathPattern {
            regex: rule.regex.as_str().into(),
            spelling: Some(rule.spelling.clone()),
            fits_files: true,
            fits_folders: false,
            denies: true,
        };
        self.rules.iter().map(pattern).chain(self.regexes.iter().map(searched)).collect()
    }

    fn fits(&self, rule: &PathRule, is_folder: bool) -> bool {
        match rule.kinds {
            Kinds::All => true,
            Kinds::Files => !is_folder,
            Kinds::Folders => is_folder,
            Kinds::Container => is_folder && self.rules.iter().all(|rule| rule.denies),
        }
    }

    fn denial(&self, globs: &GlobSet, path: &Path, is_folder: bool) -> Option<&str> {
        let is_found =
            |rule: &&PathRegex| rule.spelling.of(path).is_some_and(|text| rule.regex.is_match(&text).unwrap_or(true));
        if !is_folder && let Some(rule) = self.regexes.iter().find(is_found) {
            return Some(&rule.origin);
        }
        path.ancestors().find_map(|step| {
            let is_folder = is_folder || step != path;
            let fits = |rule: &&PathRule| self.fits(rule, is_folder);
            let last = globs.matches(step).into_iter().map(|index| &self.rules[index]).rfind(fits)?;
            last.denies.then_some(last.origin.as_str())
        })
    }
}

fn glob(pattern: &str) -> Option<Glob> {
    GlobBuilder::new(pattern).literal_separator(true).case_insensitive(true).build().ok()
}

/// The root is empty, as a slash comes before each further part.
fn escaped(path: &Path) -> String {
    globset::escape(path.to_string_lossy().trim_end_matches('/')).replace('\\', "\\\\")
}

fn with_links_followed(path: &Path) -> PathBuf {
    let follow = |existing: &Path| {
        let missing = path.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.iter().chain(missing).collect())
    };
    path.ancestors().find_map(follow).unwrap_or_else(|| path.into())
}
