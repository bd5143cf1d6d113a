//! The paths that some records changed together, each with its first version and its last.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use super::record::{FileId, FileState, Node, Record, Stamp};
use super::tree::Tree;
use crate::util::line_diff::LineDiff;

const SYMLINK_MODE: u32 = 0o120_000;

/// A record's folder, and a file's number in that record.
type Identity<'a> = (&'a Path, FileId);

#[derive(Clone, Copy)]
pub struct Version<'a> {
    /// Git knows three modes, and no folders.
    git_mode: Option<u32>,
    /// These three say where its content is.
    record: &'a Record,
    node: &'a Node,
    is_before: bool,
}

pub struct Difference<'a> {
    pub old: Version<'a>,
    pub new: Version<'a>,
}

/// The records come oldest first. With `is_reversed`, the differences lead from their end back to their start.
pub fn of<'a>(records: &[&'a Record], is_reversed: bool) -> BTreeMap<&'a Path, Difference<'a>> {
    let mut differences = BTreeMap::new();
    let mut latest: HashMap<&Path, Version<'_>> = HashMap::new();
    // For a file whose content one record left as it was: the same content in the record before, and in the one after.
    let mut earlier = HashMap::new();
    let mut later = HashMap::new();
    for &record in records {
        for (path, versions) in record.changes() {
            let old = Version::new(record, &versions.before, true);
            let new = Version::new(record, &versions.after, false);
            if let Some(previous) = latest.insert(path, new).filter(|previous| previous.has_content_of(&old)) {
                earlier.extend(old.identity().map(|identity| (identity, previous)));
                later.extend(previous.identity().map(|identity| (identity, old)));
            }
            if !record.is_trivial(path) {
                differences.entry(path.as_path()).or_insert(Difference { old, new }).new = new;
            }
        }
    }
    differences.retain(|_, difference| !difference.old.is_absent() || !difference.new.is_absent());
    for Difference { old, new } in differences.values_mut() {
        for version in [&mut *old, &mut *new] {
            // Where no record has the content, each version leads to the first, so that a move is known as one.
            let found = Some(version.follow(&later)).filter(Version::is_kept).unwrap_or(version.follow(&earlier));
            *version = Version { git_mode: version.git_mode, ..found };
        }
        if is_reversed {
            std::mem::swap(old, new);
        }
    }
    differences
}

impl<'a> Version<'a> {
    fn new(record: &'a Record, node: &'a Node, is_before: bool) -> Self {
        let version = Self { git_mode: None, record, node, is_before };
        let git_mode = match node {
            Node::Absent | Node::Folder { .. } => None,
            Node::Symlink(_) => Some(SYMLINK_MODE),
            Node::File(_) if version.stamp().is_some_and(|stamp| stamp.mode & 0o100 != 0) => Some(0o100_755),
            Node::File(_) => Some(0o100_644),
        };
        Self { git_mode, ..version }
    }

    pub fn is_absent(&self) -> bool {
        *self.node == Node::Absent
    }

    pub fn git_mode(&self) -> Option<u32> {
        self.git_mode
    }

    /// As git sees it, to which a link is a file too.
    pub fn is_file(&self) -> bool {
        self.git_mode.is_some()
    }

    pub fn is_symlink(&self) -> bool {
        self.git_mode == Some(SYMLINK_MODE)
    }

    fn file(&self) -> Option<&'a FileState> {
        if let Node::File(id) = *self.node { self.record.files().get(id) } else { None }
    }

    fn stamp(&self) -> Option<Stamp> {
        let file = self.file()?;
        if self.is_before { file.original } else { file.left.as_ref().map(|left| left.stamp) }
    }

    fn digest(&self) -> Option<&'a String> {
        let left = self.file()?.left.as_ref()?;
        if self.is_before && left.is_rewritten { None } else { left.digest.as_ref() }
    }

    fn has_content_of(&self, other: &Self) -> bool {
        match self.digest().zip(other.digest()) {
            Some((own, others)) => own == others,
            None => self.stamp().zip(other.stamp()).is_some_and(|(own, others)| own.matches(&others)),
        }
    }

    /// Two versions with the same are one file with the same content.
    pub fn identity(&self) -> Option<Identity<'a>> {
        let Node::File(id) = *self.node else { return None };
        (!self.record.files()[id].is_rewritten()).then_some((self.record.folder(), id))
    }

    /// False for a file that only got another mode, or only moved with its folder. See `Recorder::named`.
    fn is_kept(&self) -> bool {
        self.identity().is_none_or(|(_, id)| self.record.files()[id].is_linked || !self.record.extents(id).is_empty())
    }

    /// From record to record, until one has kept the content.
    fn follow(self, neighbours: &HashMap<Identity<'a>, Self>) -> Self {
        let mut version = self;
        while !version.is_kept()
            && let Some(next) = version.identity().and_then(|identity| neighbours.get(&identity))
        {
            version = *next;
        }
        version
    }

    /// Empty where there is no file. `None` if it is above the `limit`, or can no longer be had.
    pub fn content(&self, tree: &Tree, limit: u64) -> Option<Vec<u8>> {
        match *self.node {
            Node::Absent | Node::Folder { .. } => Some(Vec::new()),
            Node::Symlink(ref target) => Some(target.0.as_os_str().as_bytes().to_vec()),
            Node::File(_) if !self.is_kept() || self.file()?.sizes().max()? > limit => None,
            Node::File(id) if self.is_before => self.record.content_before(id, tree),
            Node::File(id) => self.record.content_after(id, tree),
        }
    }
}

/// `None` if either is binary.
pub fn compare_lines<'a>(old: &'a [u8], new: &'a [u8], deadline: Instant) -> Option<LineDiff<'a>> {
    let is_binary = old.contains(&0) || new.contains(&0);
    (!is_binary).then(|| LineDiff::new(old, new, deadline))
}
