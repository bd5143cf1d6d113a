//! The paths that some records changed together, each with its first version and its last.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use similar::{Algorithm, DiffOp, DiffTag};

use super::record::{FileId, Node, Record, Stamp};
use super::tree::Tree;

const SYMLINK_MODE: u32 = 0o120_000;

#[derive(Clone, Copy)]
pub struct Version<'a> {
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
    for &record in records {
        for (path, versions) in record.changes().filter(|(path, _)| !record.is_trivial(path)) {
            let old = Version { record, node: &versions.before, is_before: true };
            let new = Version { record, node: &versions.after, is_before: false };
            differences.entry(path.as_path()).or_insert(Difference { old, new }).new = new;
        }
    }
    differences.retain(|_, difference| !difference.old.is_absent() || !difference.new.is_absent());
    if is_reversed {
        differences.values_mut().for_each(|it| std::mem::swap(&mut it.old, &mut it.new));
    }
    differences
}

impl Version<'_> {
    pub fn is_absent(&self) -> bool {
        *self.node == Node::Absent
    }

    fn stamp(&self, id: FileId) -> Option<Stamp> {
        let file = &self.record.files()[id];
        if self.is_before { file.original } else { file.left.as_ref().map(|left| left.stamp) }
    }

    /// Git knows three modes, and no folders.
    pub fn git_mode(&self) -> Option<u32> {
        match *self.node {
            Node::Absent | Node::Folder { .. } => None,
            Node::Symlink(_) => Some(SYMLINK_MODE),
            Node::File(id) if self.stamp(id).is_some_and(|stamp| stamp.mode & 0o100 != 0) => Some(0o100_755),
            Node::File(_) => Some(0o100_644),
        }
    }

    pub fn is_symlink(&self) -> bool {
        self.git_mode() == Some(SYMLINK_MODE)
    }

    /// Two versions with the same are one file with the same content.
    pub fn identity(&self) -> Option<(&Path, FileId)> {
        let Node::File(id) = *self.node else { return None };
        (!self.record.files()[id].is_rewritten()).then_some((self.record.folder(), id))
    }

    /// Empty where there is no file. `None` if it is above the `limit`, or can no longer be had.
    pub fn content(&self, tree: &Tree, limit: u64) -> Option<Vec<u8>> {
        match self.node {
            Node::Absent | Node::Folder { .. } => Some(Vec::new()),
            Node::Symlink(target) => Some(target.0.as_os_str().as_bytes().to_vec()),
            &Node::File(id) => {
                let file = &self.record.files()[id];
                // See `Recorder::named`.
                let has_only_moved = !file.is_rewritten() && !file.is_linked && self.record.extents(id).is_empty();
                if has_only_moved || file.sizes().max()? > limit {
                    None
                } else if self.is_before {
                    self.record.content_before(id, tree)
                } else {
                    self.record.content_after(id, tree)
                }
            }
        }
    }
}

/// Two texts, compared by their lines as git splits them.
pub struct Lines<'a> {
    pub old: Vec<&'a [u8]>,
    pub new: Vec<&'a [u8]>,
    pub operations: Vec<DiffOp>,
}

impl<'a> Lines<'a> {
    /// `None` if either is binary. Past the `deadline`, the result is right but not the shortest.
    pub fn compare(old: &'a [u8], new: &'a [u8], deadline: Instant) -> Option<Self> {
        if old.contains(&0) || new.contains(&0) {
            return None;
        }
        let lines = |text: &'a [u8]| text.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>();
        let old = lines(old);
        let new = lines(new);
        let operations = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        Some(Self { old, new, operations })
    }

    /// How many were added, and how many removed.
    pub fn counts(&self) -> (usize, usize) {
        let changes = self.operations.iter().filter(|operation| operation.tag() != DiffTag::Equal);
        let count = |range: fn(&DiffOp) -> Range<usize>| changes.clone().map(|it| range(it).len()).sum();
        (count(DiffOp::new_range), count(DiffOp::old_range))
    }
}
