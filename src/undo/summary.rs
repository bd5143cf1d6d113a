//! What a cell changed, in short: for its reply, and for the screen.

use std::path::Path;
use std::time::{Duration, Instant};

use super::differences;
use super::record::Record;
use super::tree::Tree;
use crate::protocol::{ChangedFile, ChangedFiles, FileChange};
use crate::util::text;

const MAX_NAMED: usize = 20;
const MAX_NAME: usize = 200;
/// Of each kind of change.
const MAX_LISTED: usize = 100;
/// Lines are counted in files up to this size, and for this long.
const MAX_COUNTED: u64 = 4 << 20;
const COUNTING_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Summary {
    pub files: ChangedFiles,
    /// For the reply.
    pub line: Option<String>,
}

impl Summary {
    pub(super) fn of(records: &[&Record], tree: &Tree) -> Self {
        let differences = differences::of(records, false);
        let deadline = Instant::now() + COUNTING_TIME;
        let mut files = ChangedFiles::default();
        let mut sentences = Vec::new();
        let kinds = [(FileChange::Added, "added"), (FileChange::Changed, "changed"), (FileChange::Removed, "removed")];
        for (change, verb) in kinds {
            let mut names = Vec::new();
            let mut entries = differences.iter().peekable();
            while let Some((path, difference)) = entries.next() {
                let own_change = match (difference.old.is_absent(), difference.new.is_absent()) {
                    (true, _) => FileChange::Added,
                    (_, true) => FileChange::Removed,
                    _ => FileChange::Changed,
                };
                let is_folder = !difference.old.is_file() && !difference.new.is_file();
                let has_named_content = entries.peek().is_some_and(|(next, _)| next.starts_with(path));
                if own_change != change || (is_folder && has_named_content) {
                    continue;
                }
                let mut file = ChangedFile { path: path.to_string_lossy().into_owned(), change, lines: None };
                let mut shown = name(path);
                if is_folder {
                    file.path.push('/');
                    shown.push('/');
                } else if names.len() < MAX_LISTED && Instant::now() < deadline {
                    let old = difference.old.content(tree, MAX_COUNTED);
                    let both = old.and_then(|old| Some((old, difference.new.content(tree, MAX_COUNTED)?)));
                    file.lines =
                        both.and_then(|(old, new)| Some(differences::compare_lines(&old, &new, deadline)?.counts()));
                }
                if let (FileChange::Changed, Some((added, removed))) = (change, file.lines) {
                    shown += &if added + removed == 0 {
                        " (same content)".into()
                    } else {
                        format!(" (+{added} -{removed})")
                    };
                }
                if names.len() < MAX_LISTED {
                    files.listed.push(file);
                } else {
                    files.unlisted += 1;
                }
                names.push(shown);
            }
            if !names.is_empty() {
                sentences.push(format!("Files {verb}: {}.", listed(&names)));
            }
        }
        files.listed.sort_by(|one, other| one.path.cmp(&other.path));
        Self { files, line: Some(sentences.join(" ")).filter(|line| !line.is_empty()) }
    }
}

/// Safe to put in a line of the reply, whatever a cell called it.
pub fn name(path: &Path) -> String {
    let name = text::shorten(&path.to_string_lossy(), MAX_NAME);
    if name.contains(|character: char| character.is_control() || character == ',') { format!("{name:?}") } else { name }
}

pub fn listed(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), text::grouped(rest.len() as u64)),
        _ => names.join(", "),
    }
}
