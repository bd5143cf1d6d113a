//! Writes a record. It hears of each change before that is made, and keeps what the change would destroy.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cap_std::fs::{Metadata, MetadataExt};
use nix::fcntl::{AT_FDCWD, AtFlags};

use super::change::{Change, Saved};
use super::content::{self, BLOCK, SMALL};
use super::databases;
use super::record::{CellName, Entry, Extent, FileId, Inode, Left, Node, Record, Stamp, inode_of, is_cache};
use super::store::{Header, RecordId, Store};
use super::summary::Summary;
use super::tree::{RawPath, Tree};
use crate::util::secrets::Fingerprints;
use crate::util::{files, secrets};

/// Up to this size, a file that is overwritten in part is kept whole, so it can be restored whatever happens to it.
const MEDIUM: u64 = 32 << 20;
/// For each record: the most that is kept only for a diff.
const COPIES: u64 = 32 << 20;
/// For each record: how many files that only moved are read for a digest. A large folder must move quickly.
const DIGESTS: usize = 1000;
/// A change this long after sandbook's last sign of life is not the work of its sandbox.
const AFTERLIFE: Duration = Duration::from_millis(400);

pub struct Recorder {
    store: Store,
    tree: Tree,
    id: RecordId,
    header: Header,
    record: Record,
    by_inode: HashMap<Inode, FileId>,
    pack_length: u64,
    /// Bytes that the store has counted, and that are not used yet.
    reserved: u64,
    copies_left: u64,
    digests_left: usize,
    /// The files that may change at any time, because the sandbox has them open.
    open: BTreeSet<FileId>,
    /// The change that was announced last, until its outcome has been looked at.
    pending: Option<Pending>,
    /// Those that a cell named itself. One that moved with its folder may be hidden from cells, so no diff shows it.
    named: BTreeSet<FileId>,
    /// Found at first need.
    hard_links: Option<HashMap<Inode, Vec<PathBuf>>>,
}

#[derive(Default)]
struct Pending {
    /// The file at this path may go on changing.
    opened: Option<PathBuf>,
    /// It is about to lose its last name, with no link in the record.
    vanishing: Option<FileId>,
}

impl Recorder {
    pub fn for_cell(store: &Store, cell: CellName) -> Result<Self> {
        Self::create(
            store,
            Header {
                cell,
                order: 0,
                is_undo: false,
                is_forced: false,
                under_way: None,
                remaining: None,
                fingerprints: Fingerprints::default(),
            },
        )
    }

    /// It sets the header's order.
    pub(super) fn create(store: &Store, header: Header) -> Result<Self> {
        let id = store.next_number()?;
        files::create_private_dir(&store.folder_of(id))?;
        let record = Record::open(&store.folder_of(id), None)?.context("another process has taken the new record")?;
        let header = Header { order: id, ..header };
        store.set_header(id, &header)?;
        let mut recorder = Self::new(store, id, header, record)?;
        recorder.use_space(store.overhead())?;
        Ok(recorder)
    }

    fn new(store: &Store, id: RecordId, header: Header, record: Record) -> Result<Self> {
        let present = record.files().iter().enumerate().filter(|(_, file)| !file.is_gone);
        Ok(Self {
            store: store.clone(),
            tree: Tree::open(store.workspace())?,
            id,
            header,
            by_inode: present.map(|(id, file)| (file.inode, id)).collect(),
            pack_length: record.pack().metadata()?.len(),
            record,
            reserved: 0,
            copies_left: COPIES.min(store.limit() / 16),
            digests_left: DIGESTS,
            open: BTreeSet::new(),
            pending: None,
            named: BTreeSet::new(),
            hard_links: None,
        })
    }

    /// Ends a record whose writer was killed. What has changed since then is left unknown, so an undo keeps it.
    pub(super) fn recover(store: &Store, id: RecordId, header: Header, record: Record) -> Result<Record> {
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

    pub(super) fn id(&self) -> RecordId {
        self.id
    }

    pub(super) fn header(&self) -> &Header {
        &self.header
    }

    /// After an error, the change must not be made.
    pub fn prepare(&mut self, change: &Change) -> Result<Saved> {
        self.finish_pending()?;
        if self.header.fingerprints.add(Fingerprints::of_granted()) {
            self.store.set_header(self.id, &self.header)?;
        }
        let mut paths = self.paths_of(change)?;
        let mut found = None;
        for path in &paths {
            found = self.tree.look(path)?;
            if !self.note(path, found.as_ref())? {
                return Ok(Saved::Nothing);
            }
        }
        if let (Change::Rename { from: path, .. } | Change::Attributes(path), None) = (change, &self.header.under_way) {
            self.named.extend(self.file_at(path));
        }
        let mut pending = Pending::default();
        let mut saved = Saved::Enough;
        let file = found.filter(|found| !found.is_dir() && !found.is_symlink());
        let file = file.and_then(|found| Some((*self.by_inode.get(&inode_of(&found))?, found)));
        match (change, file) {
            (Change::Name(path) | Change::Rename { to: path, exchanges: false, .. }, Some((id, found))) => {
                self.keep_removed(id, path, &found)?;
                if found.nlink() == 1 && !self.record.files()[id].is_linked {
                    pending.vanishing = Some(id);
                }
            }
            (Change::Write(path, range), Some((id, _))) => saved = self.save(id, path, range.clone())?,
            (Change::Open(path, start), Some((id, _))) => saved = self.save(id, path, *start..u64::MAX)?,
            (Change::Open(..), None) => saved = Saved::WholeFile,
            _ => {}
        }
        if let Some(database) = databases::changed_through(change.path()) {
            // A log holds changes that any later reader may move into its database.
            let found = self.tree.look(&database)?;
            if found.as_ref().is_some_and(Metadata::is_file) && self.note(&database, found.as_ref())? {
                if let (Change::Write(..), Some(id)) = (change, self.file_at(&database)) {
                    self.save_whole_if_medium(id, &database)?;
                }
                paths.push(database);
            }
        }
        if matches!(change, Change::Open(..)) || saved == Saved::WholeFile {
            pending.opened = Some(change.path().to_owned());
        }
        self.use_space(self.record.unwritten_bytes() + paths.len() as u64 * 400)?;
        self.record.add(Entry::Changing(paths.into_iter().map(RawPath).collect()));
        self.pending = Some(pending);
        self.record.flush()?;
        // Each write to a log must be announced, until its database is kept.
        let is_new_log = matches!(change, Change::Open(..)) && databases::changed_through(change.path()).is_some();
        Ok(if is_new_log { Saved::Enough } else { saved })
    }

    /// The last one is [`Change::path`].
    fn paths_of(&self, change: &Change) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if let Change::Rename { from, to, exchanges } = change {
            let moves = [(from, to), (to, from)];
            for (old, new) in &moves[..if *exchanges { 2 } else { 1 }] {
                for path in self.tree.descendants(old)? {
                    paths.push(new.join(path.strip_prefix(old)?));
                    paths.push(path);
                }
            }
            paths.push(from.clone());
        }
        paths.push(change.path().to_owned());
        Ok(paths)
    }

    fn file_at(&self, path: &Path) -> Option<FileId> {
        if let Node::File(id) = self.record.versions(path)?.after { Some(id) } else { None }
    }

    /// Records what a path holds, if that is the first news of it. False if it is not what was last recorded.
    fn note(&mut self, path: &Path, found: Option<&Metadata>) -> Result<bool> {
        let known = found.and_then(|found| self.by_inode.get(&inode_of(found)).copied());
        if let Some((id, found)) = known.zip(found)
            && !self.open.contains(&id)
            && self.record.files()[id].left.as_ref().is_some_and(|left| !left.stamp.matches(&Stamp::of(found)))
        {
            return Ok(false);
        }
        let is_first = self.record.versions(path).is_none();
        if !is_first && known.is_none() && found.is_some_and(|found| !found.is_dir() && !found.is_symlink()) {
            return Ok(false);
        }
        // A name that the record lacks cannot lead to a file that its own changes made.
        if is_first && known.is_some_and(|id| self.record.files()[id].original.is_none()) {
            return Ok(false);
        }
        let node = self.node_of(path, found, true)?;
        if is_first {
            self.record.add(Entry::Before(RawPath(path.to_owned()), node));
            return Ok(true);
        }
        Ok(self.record.versions(path).is_some_and(|versions| versions.after == node))
    }

    /// `is_original` says whether a file that the record lacks was there before its changes.
    fn node_of(&mut self, path: &Path, found: Option<&Metadata>, is_original: bool) -> Result<Node> {
        let Some(found) = found else { return Ok(Node::Absent) };
        let stamp = Stamp::of(found);
        if found.is_dir() {
            return Ok(Node::Folder { mode: stamp.mode, owner: stamp.owner });
        }
        if found.is_symlink() {
            return Ok(Node::Symlink(RawPath(self.tree.read_link(path)?)));
        }
        let next = self.record.files().len();
        let id = *self.by_inode.entry(inode_of(found)).or_insert(next);
        if id == next {
            self.record.add(Entry::Found(inode_of(found), is_original.then_some(stamp)));
            if is_original {
                self.record.add(Entry::Left(id, Left { stamp, is_rewritten: false, digest: None, copy: None }));
            }
        }
        Ok(Node::File(id))
    }

    /// For a file that is about to be linked into the workspace from outside, and may then be changed.
    pub(super) fn adopt(&mut self, found: &Metadata) -> Result<()> {
        self.finish_pending()?;
        self.node_of(Path::new(""), Some(found), true).map(drop)
    }

    /// A link costs no copy, and keeps the file's other names and attributes. It needs the same file system.
    fn keep_removed(&mut self, id: FileId, path: &Path, found: &Metadata) -> Result<()> {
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

    fn save_whole_if_medium(&mut self, id: FileId, path: &Path) -> Result<()> {
        let size = self.record.files()[id].original.map_or(0, |original| original.size);
        if size <= MEDIUM.min(self.store.limit() / 8) {
            self.save(id, path, 0..size)?;
        }
        Ok(())
    }

    /// Copies what the pack lacks of a range. Those bytes are still the original's, or it would have them.
    fn save(&mut self, id: FileId, path: &Path, range: Range<u64>) -> Result<Saved> {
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

    fn use_space(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.reserved {
            // The rest is for the next changes, which then need not ask the store.
            let more = bytes - self.reserved + SMALL.min(self.store.limit() / 256);
            if self.header.under_way.is_some() {
                self.store.reserve_past_limit(more)?;
            } else {
                self.store.reserve(more, &self.header.cell)?;
            }
            self.reserved += more;
        }
        self.reserved -= bytes;
        Ok(())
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

    fn finish_pending(&mut self) -> Result<()> {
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
    fn settle(&mut self, id: FileId, deadline: Option<SystemTime>) -> Option<()> {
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

    fn add_copy(&mut self, bytes: &[u8]) -> Option<u64> {
        let length = bytes.len() as u64;
        let at = self.pack_length;
        self.copies_left -= length;
        self.use_space(length).ok()?;
        std::os::unix::fs::FileExt::write_all_at(self.record.pack(), bytes, at).ok()?;
        self.pack_length += length;
        Some(at)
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

    /// Completes the record as things are now, and lets other processes use it.
    pub fn pause(&mut self) -> Result<()> {
        let finished = self.finish_pending();
        for id in self.open.clone() {
            self.settle(id, None);
        }
        self.record.add(Entry::Ended);
        let flushed = self.record.flush();
        self.record.log().unlock()?;
        finished.and(Ok(flushed?))
    }

    /// At a cell's end. A file that it leaves open is the person's again, until the next cell begins.
    pub fn end(&mut self) -> Result<()> {
        let paused = self.pause();
        self.open.clear();
        paused
    }

    /// After a pause. False if the record has been undone or dropped meanwhile, or is in use.
    pub fn resume(&mut self) -> bool {
        if self.record.log().try_lock().is_err() {
            return false;
        }
        let is_whole = self.store.header(self.id).ok().flatten().is_some_and(|header| header.remaining.is_none());
        is_whole && self.record.is_up_to_date()
    }

    pub fn has_changes(&self) -> bool {
        self.record.changes().next().is_some()
    }

    /// A record without changes serves the next cell, so that a large open file is not copied for each one.
    pub fn give_to(&mut self, cell: CellName) -> Result<()> {
        self.header.cell = cell;
        self.header.order = self.store.next_number()?;
        self.store.set_header(self.id, &self.header)
    }

    pub fn discard(self) {
        self.store.remove(self.id);
    }

    /// The recorders are one cell's, oldest first.
    pub fn summarize(recorders: &[Self]) -> Summary {
        let records: Vec<_> = recorders.iter().map(|recorder| &recorder.record).collect();
        recorders.first().map(|first| Summary::of(&records, &first.tree)).unwrap_or_default()
    }
}

fn holds_secret(content: &[u8]) -> bool {
    let text = String::from_utf8_lossy(content);
    secrets::known().redact(&text) != text
}
