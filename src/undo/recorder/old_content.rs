//! Keeps what a change would destroy: a link to a file that is removed, and a copy of bytes that are overwritten.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use cap_std::fs::{Metadata, MetadataExt};
use nix::fcntl::{AT_FDCWD, AtFlags};

use super::Recorder;
use crate::undo::change::Saved;
use crate::undo::content::{self, BLOCK, SMALL};
use crate::undo::record::{Entry, Extent, FileId, inode_of};

/// Up to this size, a file that is overwritten in part is kept whole, so it can be restored whatever happens to it.
const MEDIUM: u64 = 32 << 20;

impl Recorder {
    /// A link costs no copy, and keeps the file's other names and attributes. It needs the same file system.
    pub(super) fn keep_removed(&mut self, id: FileId, path: &Path, found: &Metadata) -> Result<()> {
        let file = &self.record.files()[id];
        let has_other_names = found.nlink() > 1;
        if file.original.is_none() || file.is_linked || (file.is_saved_whole() && found.len() > 0 && !has_other_names) {
            return Ok(());
        }
        self.use_space(found.len())?;
        let (folder, name) = self.tree.parent(path)?;
        let linked = nix::unistd::linkat(&folder, name, AT_FDCWD, &self.record.link_to(id), AtFlags::empty());
        if linked.is_ok() {
            self.record.add(Entry::Linked(id));
        } else {
            self.reserved += found.len();
        }
        if linked.is_err() && has_other_names {
            // An undo can then reach the same file by one of those.
            let hard_links = self.hard_links.get_or_insert_with(|| self.tree.hard_links());
            for other in hard_links.remove(&inode_of(found)).unwrap_or_default() {
                self.note(&other, self.tree.look(&other)?.as_ref())?;
            }
        }
        // Through another name, anybody may still change it.
        if linked.is_err() || (has_other_names && found.len() <= SMALL) {
            self.save(id, path, 0..u64::MAX)?;
        }
        Ok(())
    }

    pub(super) fn save_whole_if_medium(&mut self, id: FileId, path: &Path) -> Result<()> {
        let size = self.record.files()[id].original.map_or(0, |original| original.size);
        if size <= MEDIUM.min(self.store.limit() / 8) {
            self.save(id, path, 0..size)?;
        }
        Ok(())
    }

    /// Copies what the pack lacks of a range. Those bytes are still the original's, or it would have them.
    pub(super) fn save(&mut self, id: FileId, path: &Path, range: Range<u64>) -> Result<Saved> {
        let file = &self.record.files()[id];
        let size = file.original.map_or(0, |original| original.size);
        if file.is_saved_whole() {
            return Ok(Saved::WholeFile);
        }
        let whole_up_to = if range.start < size { MEDIUM } else { SMALL };
        let range = if size <= whole_up_to.min(self.store.limit() / 8) {
            0..size
        } else if range.start < size {
            range.start / BLOCK * BLOCK..range.end.min(size).next_multiple_of(BLOCK).min(size)
        } else {
            size..size
        };
        let mut gaps = Vec::new();
        let mut next = range.start;
        let earlier = file.saved.range(..range.start).next_back();
        for (_, extent) in earlier.into_iter().chain(file.saved.range(range.clone())) {
            gaps.push(next..extent.offset);
            next = next.max(extent.offset + extent.length);
        }
        gaps.push(next..range.end);
        gaps.retain(|gap| !gap.is_empty());
        let needs_tail = range.is_empty() && file.saved.is_empty() && file.tail.is_none();
        if gaps.is_empty() && !needs_tail {
            return Ok(Saved::Enough);
        }
        let source = self.tree.read(path)?;
        if needs_tail {
            self.record.add(Entry::Tail(id, content::tail(&source, size)?));
        }
        for gap in gaps {
            let length = gap.end - gap.start;
            self.use_space(length)?;
            let at = if length > SMALL { self.pack_length.next_multiple_of(BLOCK) } else { self.pack_length };
            if let Err(error) = content::copy(&source, gap.start, self.record.pack(), at, length) {
                // A copy that filled the disk must not leave it full.
                self.record.pack().set_len(self.pack_length)?;
                return Err(error.into());
            }
            self.pack_length = at + length;
            self.record.add(Entry::Saved(id, Extent { offset: gap.start, length, at }));
        }
        Ok(if self.record.files()[id].is_saved_whole() { Saved::WholeFile } else { Saved::Enough })
    }

    pub(super) fn use_space(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.reserved {
            // The rest is for the next changes, which then need not ask the store.
            let more = bytes - self.reserved + SMALL.min(self.store.limit() / 256);
            self.store.reserve(more, &self.header)?;
            self.reserved += more;
        }
        self.reserved -= bytes;
        Ok(())
    }

    /// For a diff. Gives its place in the pack.
    pub(super) fn add_copy(&mut self, bytes: &[u8]) -> Option<u64> {
        let length = bytes.len() as u64;
        let at = self.pack_length;
        self.copies_left -= length;
        self.use_space(length).ok()?;
        self.record.pack().write_all_at(bytes, at).ok()?;
        self.pack_length += length;
        Some(at)
    }
}
