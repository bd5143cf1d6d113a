//! The bytes of a record's files: copying them, comparing them, and putting an original together again.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::record::{Extent, FileId, Record, Stamp};
use super::tree::Tree;
use crate::util::files;

/// A file up to this size is always kept whole, and is recognised by its digest.
pub const SMALL: u64 = 1 << 20;
pub const BLOCK: u64 = 4096;

pub fn read(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// Where the file system can share blocks between files, a large copy takes no time or space.
pub fn copy(mut from: &File, from_offset: u64, mut to: &File, to_offset: u64, length: u64) -> io::Result<()> {
    if length <= SMALL {
        return to.write_all_at(&read(from, from_offset, length)?, to_offset);
    }
    from.seek(SeekFrom::Start(from_offset))?;
    to.seek(SeekFrom::Start(to_offset))?;
    if io::copy(&mut from.take(length), &mut to)? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

/// A digest of the last block before `size`.
pub fn tail(file: &File, size: u64) -> io::Result<String> {
    Ok(files::digest(read(file, size.saturating_sub(BLOCK), size.min(BLOCK))?))
}

impl Record {
    /// What the pack has of a file's original content.
    pub fn extents(&self, id: FileId) -> Vec<Extent> {
        let file = &self.files()[id];
        match file.left.as_ref().filter(|left| !left.is_rewritten).and_then(|left| Some((left.copy?, left.stamp))) {
            Some((at, stamp)) => vec![Extent { offset: 0, length: stamp.size, at }],
            None => file.saved.values().copied().collect(),
        }
    }

    pub fn has_whole_original(&self, id: FileId) -> bool {
        let length: u64 = self.extents(id).iter().map(|extent| extent.length).sum();
        self.files()[id].original.is_some_and(|original| original.size == length)
    }

    /// Whether a file has the original's bytes wherever the pack has them.
    pub fn agrees_with_pack(&self, id: FileId, file: &File) -> io::Result<bool> {
        for Extent { offset, length, at } in self.extents(id) {
            for start in (0..length).step_by(SMALL as usize) {
                let part = SMALL.min(length - start);
                if read(file, offset + start, part)? != read(self.pack(), at + start, part)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Whether what was `found` at a path is this file as the changes left it.
    pub fn is_as_left(&self, id: FileId, tree: &Tree, path: &Path, found: &Metadata) -> bool {
        self.matches_left(id, found, || tree.read(path))
    }

    /// Whether the record's own link to a removed file still leads to it as the changes left it.
    pub fn has_unchanged_link(&self, id: FileId) -> bool {
        let link = self.link_to(id);
        let found = link.symlink_metadata().map(Metadata::from_just_metadata);
        self.files()[id].is_linked && found.is_ok_and(|found| self.matches_left(id, &found, || File::open(&link)))
    }

    fn matches_left(&self, id: FileId, found: &Metadata, open: impl Fn() -> io::Result<File>) -> bool {
        let Some(left) = &self.files()[id].left else { return false };
        let stamp = Stamp::of(found);
        match &left.digest {
            _ if !stamp.has_mode_of(&left.stamp) || stamp.size != left.stamp.size => false,
            Some(digest) => {
                let content = open().and_then(|file| read(&file, 0, stamp.size));
                content.is_ok_and(|content| files::digest(content) == *digest)
            }
            None => stamp.modified == left.stamp.modified,
        }
    }

    /// `None` if it can no longer be had.
    pub fn content_after(&self, id: FileId, tree: &Tree) -> Option<Vec<u8>> {
        let file = &self.files()[id];
        let left = file.left.as_ref()?;
        if let Some(at) = left.copy {
            return read(self.pack(), at, left.stamp.size).ok();
        }
        let is_as_left = |path: &&PathBuf| matches!(tree.look(path), Ok(Some(found)) if found.is_file() && self.is_as_left(id, tree, path, &found));
        let source = match file.names_after.iter().find(is_as_left) {
            Some(path) => tree.read(path).ok()?,
            None if self.has_unchanged_link(id) && self.link_to(id).is_file() => File::open(self.link_to(id)).ok()?,
            None => return None,
        };
        read(&source, 0, left.stamp.size).ok()
    }

    /// `None` if it can no longer be had.
    pub fn content_before(&self, id: FileId, tree: &Tree) -> Option<Vec<u8>> {
        let mut content = if self.has_whole_original(id) { Vec::new() } else { self.content_after(id, tree)? };
        content.resize(self.files()[id].original?.size as usize, 0);
        for Extent { offset, length, at } in self.extents(id) {
            self.pack().read_exact_at(content.get_mut(offset as usize..(offset + length) as usize)?, at).ok()?;
        }
        Some(content)
    }
}
