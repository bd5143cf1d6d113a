//! Writes records as a unified diff in git's dialect, which `git apply` accepts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use flate2::write::ZlibEncoder;

use super::differences::{self, Difference, Version};
use super::record::Record;
use super::tree::Tree;
use crate::util::files::git_blob_hash;
use crate::util::secrets::{Fingerprints, MASK};

/// Git skips a line that begins like this.
pub const NOT_SHOWN: &str = "# Not shown, because it is too large, only moved, or has changed since:";
const MAX_COMPARED: u64 = 16 << 20;
const TIME_FOR_A_FILE: Duration = Duration::from_secs(2);
const BASE85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BYTES_IN_A_LINE: usize = 52;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryFiles {
    /// For a reader.
    Named,
    /// For `git apply`.
    Encoded,
}

#[derive(Clone, Debug)]
pub struct PatchOptions {
    pub binary_files: BinaryFiles,
    /// Cells will be able to read it.
    pub is_for_cells: bool,
    /// Only the path that reads like this.
    pub only: Option<String>,
}

struct Patch<'a> {
    text: Vec<u8>,
    tree: &'a Tree,
    /// Git takes a patch's paths from the top of its repository.
    prefix: PathBuf,
    binary_files: BinaryFiles,
    secrets: &'a Fingerprints,
}

pub fn write(
    records: &[&Record],
    is_reversed: bool,
    tree: &Tree,
    workspace: &Path,
    options: &PatchOptions,
    secrets: &Fingerprints,
) -> Vec<u8> {
    let top = workspace.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(workspace);
    let prefix = workspace.strip_prefix(top).map(Path::to_owned).unwrap_or_default();
    let mut patch = Patch { text: Vec::new(), tree, prefix, binary_files: options.binary_files, secrets };
    let differences = differences::of(records, is_reversed);
    let moves = moves_in(&differences, tree);
    let vacated: HashSet<_> = moves.values().copied().collect();
    let is_wanted = |path: &Path| options.only.as_ref().is_none_or(|only| path.to_string_lossy() == *only);
    let old_file = |path: &Path| Some(differences[path].old).filter(|old| old.is_file() && !vacated.contains(path));
    // Git needs a path's file removed before another moves there, and moved away before a new one is made.
    for (&to, &from) in moves.iter().filter(|(to, from)| is_wanted(to) || is_wanted(from)) {
        patch.change(to, old_file(to), None);
        patch.rename(from, to, differences[from].old, differences[to].new);
    }
    for (&path, difference) in differences.iter().filter(|(path, _)| is_wanted(path) && !moves.contains_key(*path)) {
        let old = old_file(path);
        let new = Some(difference.new).filter(Version::is_file);
        if old.zip(new).is_some_and(|(old, new)| old.is_symlink() != new.is_symlink()) {
            patch.change(path, old, None);
            patch.change(path, None, new);
        } else {
            patch.change(path, old, new);
        }
    }
    secrets.hide_in(&patch.text)
}

/// By a file's new path, its old one. Where either path has another file too, as after an editor's backup, the
/// changed lines say more than a move, if they can be had.
fn moves_in<'a>(differences: &BTreeMap<&'a Path, Difference<'a>>, tree: &Tree) -> BTreeMap<&'a Path, &'a Path> {
    let replaced = || differences.iter().filter(|(_, it)| it.old.identity() != it.new.identity());
    let mut old_paths: HashMap<_, Vec<_>> = HashMap::new();
    for (&path, difference) in replaced().rev() {
        old_paths.entry(difference.old.identity()).or_default().push(path);
    }
    let mut moves = BTreeMap::new();
    for (&to, target) in replaced().filter(|(_, it)| it.new.identity().is_some()) {
        let Some(from) = old_paths.get_mut(&target.new.identity()).and_then(Vec::pop) else { continue };
        let is_plain = !differences[from].new.is_file() && !target.old.is_file();
        if is_plain || target.new.content(tree, MAX_COMPARED).is_none() {
            moves.insert(to, from);
        }
    }
    moves
}

impl Patch<'_> {
    fn line(&mut self, line: impl AsRef<[u8]>) {
        self.text.extend(line.as_ref());
        self.text.push(b'\n');
    }

    /// Quoted as in C, if it holds anything but plain text.
    fn name(&self, side: &str, path: &Path) -> String {
        let path = Path::new(side).join(&self.prefix).join(path);
        let is_special = |character: char| character.is_control() || character == '"' || character == '\\';
        if let Some(plain) = path.to_str().filter(|text| !text.contains(is_special)) {
            return plain.to_owned();
        }
        let escape = |&byte: &u8| {
            let is_plain = byte.is_ascii() && !is_special(byte.into());
            if is_plain { char::from(byte).to_string() } else { format!("\\{byte:03o}") }
        };
        format!("\"{}\"", path.as_os_str().as_bytes().iter().map(escape).collect::<String>())
    }

    fn heading(&mut self, old_path: &Path, new_path: &Path, old_mode: Option<u32>, new_mode: Option<u32>) {
        self.line(format!("diff --git {} {}", self.name("a", old_path), self.name("b", new_path)));
        match (old_mode, new_mode) {
            (None, Some(mode)) => self.line(format!("new file mode {mode:o}")),
            (Some(mode), None) => self.line(format!("deleted file mode {mode:o}")),
            (Some(old), Some(new)) if old != new => self.line(format!("old mode {old:o}\nnew mode {new:o}")),
            _ => {}
        }
    }

    fn rename(&mut self, from: &Path, to: &Path, old: Version<'_>, new: Version<'_>) {
        self.heading(from, to, old.git_mode(), new.git_mode());
        self.line("similarity index 100%");
        self.line(format!("rename from {}\nrename to {}", self.name("", from), self.name("", to)));
    }

    fn change(&mut self, path: &Path, old: Option<Version<'_>>, new: Option<Version<'_>>) {
        let [old_mode, new_mode] = [old, new].map(|version| version?.git_mode());
        let is_same_file =
            old.zip(new).is_some_and(|(old, new)| old.identity().is_some() && old.identity() == new.identity());
        let content = |version: Option<Version<'_>>| match version {
            Some(version) if !is_same_file => version.content(self.tree, MAX_COMPARED),
            _ => Some(Vec::new()),
        };
        let Some((old_content, new_content)) = content(old).zip(content(new)) else {
            return self.line(format!("{NOT_SHOWN} {}", self.name("", path)));
        };
        if old_content == new_content {
            if old_mode != new_mode {
                self.heading(path, path, old_mode, new_mode);
            }
            return;
        }
        self.heading(path, path, old_mode, new_mode);
        let old_name = if old.is_some() { self.name("a", path) } else { "/dev/null".into() };
        let new_name = if new.is_some() { self.name("b", path) } else { "/dev/null".into() };
        match differences::compare_lines(&old_content, &new_content, Instant::now() + TIME_FOR_A_FILE) {
            Some(lines) => {
                // A tab shows where a name with spaces ends.
                let ended = |name: String| if name.contains(' ') { name + "\t" } else { name };
                self.line(format!("--- {}\n+++ {}", ended(old_name), ended(new_name)));
                self.text.extend(lines.hunks());
            }
            None if self.binary_files == BinaryFiles::Named => {
                self.line(format!("Binary files {old_name} and {new_name} differ"));
            }
            None if self.secrets.occur_in(&old_content) || self.secrets.occur_in(&new_content) => {
                self.line(format!("Binary files {old_name} and {new_name} differ, and hold a {MASK}"));
            }
            None => {
                let object_id = |content| hex::encode(git_blob_hash(content, false));
                let old_id = if old.is_some() { object_id(&old_content) } else { "0".repeat(40) };
                let new_id = if new.is_some() { object_id(&new_content) } else { "0".repeat(40) };
                self.line(format!("index {old_id}..{new_id}\nGIT binary patch"));
                self.literal(&new_content);
                self.literal(&old_content);
            }
        }
    }

    /// Compressed, and in lines of base 85 that each begin with a letter for their length.
    fn literal(&mut self, content: &[u8]) {
        self.line(format!("literal {}", content.len()));
        let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        let compressed = encoder.write_all(content).and_then(|()| encoder.finish()).unwrap_or_default();
        for part in compressed.chunks(BYTES_IN_A_LINE) {
            let mut line = Vec::from_iter(BASE85[10..].get(part.len() - 1).copied());
            for group in part.chunks(4) {
                let mut bytes = [0; 4];
                bytes[..group.len()].copy_from_slice(group);
                let value = u32::from_be_bytes(bytes);
                line.extend((0..5).rev().map(|place| BASE85[(value / 85_u32.pow(place) % 85) as usize]));
            }
            self.line(line);
        }
        self.line("");
    }
}
