//! One record: what each path held before some changes, and after them. See `docs/reference/formats.md`.
//!
//! A path leads to a file by its number in the record, so a file that is renamed or linked needs no copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cap_std::fs::{Metadata, MetadataExt};
use serde::{Deserialize, Serialize};

use super::tree::RawPath;

/// The kind of file and its permissions. The set-id bits are left out, because sandbook clears them after a cell.
const COMPARED_MODE: u32 = 0o171_777;
const CACHES: [&str; 5] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"];

pub type FileId = usize;
/// A device and an inode.
pub type Inode = (u64, u64);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CellName {
    pub session: String,
    pub number: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    Absent,
    Folder { mode: u32, owner: (u32, u32) },
    Symlink(RawPath),
    File(FileId),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub mode: u32,
    pub owner: (u32, u32),
    pub size: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        let modified = (found.mtime(), found.mtime_nsec());
        Self { mode: found.mode(), owner: (found.uid(), found.gid()), size: found.len(), modified }
    }

    pub fn has_mode_of(&self, other: &Self) -> bool {
        (self.mode ^ other.mode) & COMPARED_MODE == 0
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.has_mode_of(other) && self.size == other.size && self.modified == other.modified
    }
}

pub fn inode_of(found: &Metadata) -> Inode {
    (found.dev(), found.ino())
}

/// A file as the changes left it.
#[derive(Serialize, Deserialize)]
pub struct Left {
    pub stamp: Stamp,
    /// Whether its content differs from the original's.
    pub is_rewritten: bool,
    /// Of a small file. Without one, only the stamp tells whether the file has changed since.
    pub digest: Option<String>,
    /// Where the pack has its content, for a diff.
    pub copy: Option<u64>,
}

/// A part of a file's original content, which the pack has from `at`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    pub offset: u64,
    pub length: u64,
    pub at: u64,
}

/// A line of the log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// It gets the next number. A file that the changes made has no original.
    Found(Inode, Option<Stamp>),
    Before(RawPath, Node),
    Saved(FileId, Extent),
    /// The record's folder has a hard link to it.
    Linked(FileId),
    /// A digest of the original's last bytes, for a file that is only appended to.
    Tail(FileId, String),
    /// These are about to change. No line may follow if sandbook is killed.
    Changing(Vec<RawPath>),
    After(RawPath, Node),
    /// Its inode is free for another file.
    Gone(FileId),
    Left(FileId, Left),
    Ended,
}

#[derive(Default)]
pub struct FileState {
    pub inode: Inode,
    pub original: Option<Stamp>,
    /// By offset.
    pub saved: BTreeMap<u64, Extent>,
    pub saved_bytes: u64,
    pub is_linked: bool,
    pub is_gone: bool,
    pub tail: Option<String>,
    pub names_before: Vec<PathBuf>,
    pub names_after: Vec<PathBuf>,
    /// `None` while it is being changed, and if somebody else changed it before it was looked at.
    pub left: Option<Left>,
}

impl FileState {
    pub fn is_saved_whole(&self) -> bool {
        self.original.is_none_or(|original| self.saved_bytes == original.size)
    }

    pub fn is_rewritten(&self) -> bool {
        self.left.as_ref().is_none_or(|left| left.is_rewritten)
    }

    /// Before and after, as far as they are known.
    pub fn sizes(&self) -> impl Iterator<Item = u64> {
        self.original.iter().chain(self.left.iter().map(|left| &left.stamp)).map(|stamp| stamp.size)
    }

    fn has_new_time(&self) -> bool {
        self.left.as_ref().zip(self.original).is_some_and(|(left, original)| left.stamp.modified != original.modified)
    }

    fn is_changed(&self) -> bool {
        let has_its_mode = self.left.as_ref().zip(self.original).is_some_and(|(left, it)| left.stamp.has_mode_of(&it));
        self.is_rewritten() || !has_its_mode
    }
}

pub struct Versions {
    pub before: Node,
    pub after: Node,
}

pub struct Record {
    folder: PathBuf,
    log: File,
    log_length: u64,
    /// Lines that are not on disk yet.
    unwritten: Vec<u8>,
    pack: File,
    paths: BTreeMap<PathBuf, Versions>,
    files: Vec<FileState>,
    changing: Vec<PathBuf>,
    has_ended: bool,
    /// After an undo that kept some paths, those paths. The others are no longer this record's concern.
    remaining: Option<BTreeSet<PathBuf>>,
}

impl Record {
    /// Makes its files if they are missing. `None` if another process is using it.
    pub fn open(folder: &Path, remaining: Option<&[RawPath]>) -> Result<Option<Self>> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).mode(0o600);
        let mut record = Self {
            folder: folder.to_owned(),
            log: options.open(folder.join("log"))?,
            log_length: 0,
            unwritten: Vec::new(),
            pack: options.open(folder.join("pack"))?,
            paths: BTreeMap::new(),
            files: Vec::new(),
            changing: Vec::new(),
            has_ended: true,
            remaining: remaining.map(|paths| paths.iter().map(|path| path.0.clone()).collect()),
        };
        if record.log.try_lock().is_err() {
            return Ok(None);
        }
        let mut lines = Vec::new();
        (&record.log).read_to_end(&mut lines)?;
        // A last line without its end was cut short, and what it announced has not happened.
        for line in lines.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            let entry = serde_json::from_slice(line).ok();
            let applied = entry.and_then(|entry| record.apply(entry));
            applied.with_context(|| format!("{} is damaged", folder.join("log").display()))?;
            record.log_length += line.len() as u64;
        }
        Ok(Some(record))
    }

    /// `None` if it names a file or a path that no earlier line has.
    fn apply(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::Found(inode, original) => self.files.push(FileState { inode, original, ..FileState::default() }),
            Entry::Before(RawPath(path), node) => {
                if let Node::File(id) = node {
                    let file = self.files.get_mut(id)?;
                    file.names_before.push(path.clone());
                    file.names_after.push(path.clone());
                }
                self.paths.insert(path, Versions { before: node.clone(), after: node });
            }
            Entry::Saved(id, extent) => {
                let file = self.files.get_mut(id)?;
                file.saved.insert(extent.offset, extent);
                file.saved_bytes += extent.length;
            }
            Entry::Linked(id) => self.files.get_mut(id)?.is_linked = true,
            Entry::Tail(id, digest) => self.files.get_mut(id)?.tail = Some(digest),
            Entry::Changing(paths) => {
                self.has_ended = false;
                self.changing = paths.into_iter().map(|path| path.0).collect();
                for path in &self.changing {
                    if let Node::File(id) = self.paths.get(path)?.after {
                        self.files[id].left = None;
                    }
                }
            }
            Entry::After(RawPath(path), node) => {
                if let Node::File(id) = node {
                    self.files.get_mut(id)?.names_after.push(path.clone());
                }
                if let Node::File(id) = std::mem::replace(&mut self.paths.get_mut(&path)?.after, node) {
                    self.files[id].names_after.retain(|name| *name != path);
                }
            }
            Entry::Gone(id) => self.files.get_mut(id)?.is_gone = true,
            Entry::Left(id, left) => self.files.get_mut(id)?.left = Some(left),
            Entry::Ended => {
                self.has_ended = true;
                self.changing.clear();
            }
        }
        Some(())
    }

    /// It reaches the disk with the next [`Self::flush`].
    pub fn add(&mut self, entry: Entry) {
        let _ = serde_json::to_writer(&mut self.unwritten, &entry);
        self.unwritten.push(b'\n');
        self.apply(entry);
    }

    pub fn unwritten_bytes(&self) -> u64 {
        self.unwritten.len() as u64
    }

    /// After a failure, as on a full disk, the next call writes the same lines at the same place.
    pub fn flush(&mut self) -> io::Result<()> {
        self.log.write_all_at(&self.unwritten, self.log_length)?;
        self.log_length += self.unwritten_bytes();
        self.unwritten.clear();
        Ok(())
    }

    /// Its time of change tells when sandbook was last alive, and its lock whether the record is in use.
    pub fn log(&self) -> &File {
        &self.log
    }

    /// False if another process has written to the log.
    pub fn is_up_to_date(&self) -> bool {
        self.log.metadata().is_ok_and(|log| log.len() <= self.log_length + self.unwritten_bytes())
    }

    pub fn pack(&self) -> &File {
        &self.pack
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn link_to(&self, id: FileId) -> PathBuf {
        self.folder.join(id.to_string())
    }

    pub fn files(&self) -> &[FileState] {
        &self.files
    }

    pub fn versions(&self, path: &Path) -> Option<&Versions> {
        self.paths.get(path)
    }

    pub fn changing(&self) -> &[PathBuf] {
        &self.changing
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The paths that differ, and that no undo has put back.
    pub fn changes(&self) -> impl Iterator<Item = (&PathBuf, &Versions)> {
        let is_changed = |versions: &Versions| match versions.before {
            _ if versions.before != versions.after => true,
            Node::File(id) => self.files[id].is_changed() || self.files[id].has_new_time(),
            _ => false,
        };
        let remains = |path: &PathBuf| self.remaining.as_ref().is_none_or(|remaining| remaining.contains(path));
        self.paths.iter().filter(move |(path, versions)| remains(path) && is_changed(versions))
    }

    /// Whether a change is of no interest to a person. It is undone all the same.
    pub fn is_trivial(&self, path: &Path) -> bool {
        let is_empty = |node: &Node| match *node {
            Node::File(id) => self.files[id].sizes().all(|size| size == 0),
            _ => true,
        };
        // SQLite makes this one even to read.
        let is_empty_log = path.as_os_str().as_encoded_bytes().ends_with(b"-wal")
            && self.versions(path).is_some_and(|versions| is_empty(&versions.before) && is_empty(&versions.after));
        let is_only_touched = |versions: &Versions| {
            versions.before == versions.after
                && matches!(versions.after, Node::File(id) if !self.files[id].is_changed())
        };
        is_cache(path) || is_empty_log || self.versions(path).is_some_and(is_only_touched)
    }
}

pub fn is_cache(path: &Path) -> bool {
    let is_sqlites_index = path.as_os_str().as_encoded_bytes().ends_with(b"-shm");
    is_sqlites_index || path.iter().any(|name| CACHES.iter().any(|cache| name == *cache))
}
