//! Notes how the changes left each file, so that an undo can tell them from what anybody does later.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use cap_std::fs::{Metadata, MetadataExt};

use super::Recorder;
use crate::undo::content::{self, SMALL};
use crate::undo::record::{Entry, FileId, Left, Record, Stamp, inode_of, is_cache};
use crate::undo::store::{Header, RecordId, Store};
use crate::undo::tree::RawPath;
use crate::util::{files, secrets};

/// A change this long after sandbook's last sign of life is not the work of its sandbox.
const AFTERLIFE: Duration = Duration::from_millis(400);

impl Recorder {
    /// Ends a record whose writer was killed. What has changed since then is left unknown, so an undo keeps it.
    pub(in crate::undo) fn recover(store: &Store, id: RecordId, header: Header, record: Record) -> Result<Record> {
        let deadline = record.log().metadata()?.modified()? + AFTERLIFE;
        let mut recorder = Self::new(store, id, header, record)?;
        recorder.copies_left = 0;
        recorder.note_outcome()?;
        for id in 0..recorder.record.files().len() {
            if recorder.record.files()[id].left.is_none() {
                recorder.settle(id, Some(deadline));
            }
        }
        recorder.record.add(Entry::Ended);
        // On a full disk the same is found again next time.
        let _ = recorder.record.flush();
        Ok(recorder.record)
    }

    /// Records what the paths of the last change hold now. Gives the files that it may have changed.
    fn note_outcome(&mut self) -> Result<BTreeSet<FileId>> {
        let mut touched = BTreeSet::new();
        for path in self.record.changing().to_vec() {
            touched.extend(self.file_at(&path));
            // A folder above it may have been closed.
            let Ok(found) = self.tree.look(&path) else { continue };
            let node = self.node_of(&path, found.as_ref(), false)?;
            if self.record.versions(&path).is_some_and(|versions| versions.after != node) {
                self.record.add(Entry::After(RawPath(path.clone()), node));
            }
            touched.extend(self.file_at(&path));
        }
        Ok(touched)
    }

    pub(super) fn finish_pending(&mut self) -> Result<()> {
        let Some(pending) = self.pending.take() else { return Ok(()) };
        let touched = self.note_outcome()?;
        if let Some(id) = pending.vanishing.filter(|&id| self.record.files()[id].names_after.is_empty()) {
            self.by_inode.remove(&self.record.files()[id].inode);
            self.open.remove(&id);
            self.record.add(Entry::Gone(id));
        }
        self.open.extend(pending.opened.and_then(|path| self.file_at(&path)));
        for id in touched {
            if !self.open.contains(&id) {
                self.settle(id, None);
            }
        }
        Ok(())
    }

    /// Records a file as it is now. If that fails, or it changed after the `deadline`, it stays unknown.
    pub(super) fn settle(&mut self, id: FileId, deadline: Option<SystemTime>) -> Option<()> {
        let file = &self.record.files()[id];
        let name = file.names_after.first().cloned();
        let found = match &name {
            Some(name) => self.tree.look(name).ok()??,
            None if file.is_linked => Metadata::from_just_metadata(self.record.link_to(id).symlink_metadata().ok()?),
            None => return None,
        };
        let changed = SystemTime::UNIX_EPOCH + Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        let stamp = Stamp::of(&found);
        if inode_of(&found) != file.inode || deadline.is_some_and(|deadline| changed > deadline) {
            return None;
        }
        if file.left.as_ref().is_some_and(|left| left.stamp == stamp) {
            return Some(());
        }
        let open = || match &name {
            _ if !found.is_file() => None,
            Some(name) => self.tree.read(name).ok(),
            None => File::open(self.record.link_to(id)).ok(),
        };
        let is_rewritten = match file.original {
            Some(original) if original.size == stamp.size && file.saved.is_empty() => false,
            // A mapping can change a file and leave its time as it was.
            Some(original) if original.size == stamp.size && (stamp.size <= SMALL || original == stamp) => {
                !open().is_some_and(|source| self.record.agrees_with_pack(id, &source).unwrap_or(false))
            }
            _ => true,
        };
        let mut left = Left { stamp, is_rewritten, digest: None, copy: None };
        let has_moved = file.names_after != file.names_before;
        let is_new = is_rewritten || file.names_before.is_empty() || (has_moved && self.named.contains(&id));
        let is_shown = is_new && name.as_deref().is_some_and(|name| !is_cache(name));
        let is_copied = is_shown && stamp.size <= self.copies_left;
        let mut is_digested = is_rewritten || is_copied || !file.saved.is_empty() || !has_moved;
        if !is_digested && name.is_some() && self.digests_left > 0 {
            self.digests_left -= 1;
            is_digested = true;
        }
        if stamp.size <= SMALL && is_digested {
            let bytes = open().and_then(|source| content::read(&source, 0, stamp.size).ok());
            left.digest = bytes.as_ref().map(files::digest);
            if is_copied {
                left.copy = bytes.filter(|bytes| !holds_secret(bytes)).and_then(|bytes| self.add_copy(&bytes));
            }
        }
        self.record.add(Entry::Left(id, left));
        Some(())
    }

    /// Whether the sandbox has to be asked what it still has open.
    pub fn is_unsettled(&self) -> bool {
        self.pending.is_some() || !self.open.is_empty()
    }

    /// Takes the paths that the sandbox has open for writing. Any later change to another file is somebody else's.
    pub fn note_open(&mut self, paths: &[&Path]) -> Result<()> {
        self.finish_pending()?;
        let found = paths.iter().filter_map(|path| self.tree.look(path).ok()?);
        let still_open: BTreeSet<_> = found.filter_map(|found| self.by_inode.get(&inode_of(&found)).copied()).collect();
        let closed: Vec<_> = self.open.extract_if(.., |id| !still_open.contains(id)).collect();
        for id in closed {
            self.settle(id, None);
        }
        if !self.record.changing().is_empty() {
            self.record.add(Entry::Changing(Vec::new()));
        }
        self.record.flush()?;
        Ok(self.record.log().set_modified(SystemTime::now())?)
    }
}

fn holds_secret(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    secrets::known().redact(&text) != text
}
