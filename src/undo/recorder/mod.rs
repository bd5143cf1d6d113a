//! Writes a record. It hears of each change before that is made, and keeps what the change would destroy.

mod old_content;
mod outcome;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cap_std::fs::{Metadata, MetadataExt};

use super::change::{Change, Saved};
use super::databases;
use super::record::{CellName, Entry, FileId, Inode, Left, Node, Record, Stamp, inode_of};
use super::store::{Header, RecordId, Store};
use super::summary::Summary;
use super::tree::{RawPath, Tree};
use crate::util::files;
use crate::util::secrets::Fingerprints;

/// For each record: the most that is kept only for a diff.
const COPIES: u64 = 32 << 20;
/// For each record: how many files that only moved are read for a digest. A large folder must move quickly.
const DIGESTS: usize = 1000;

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
        Self::create(store, Header { cell, ..Header::default() })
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

    pub(super) fn id(&self) -> RecordId {
        self.id
    }

    pub(super) fn header(&self) -> &Header {
        &self.header
    }

    /// After an error, the change must not be made.
    pub fn prepare(&mut self, change: &Change) -> Result<Saved> {
        self.try_prepare(change)?.context("another program is changing it")
    }

    /// `None` if somebody else has changed a path since it was last recorded, so that the change needs a new record.
    pub fn try_prepare(&mut self, change: &Change) -> Result<Option<Saved>> {
        self.finish_pending()?;
        if self.header.fingerprints.add(Fingerprints::of_granted()) {
            self.store.set_header(self.id, &self.header)?;
        }
        let mut paths = self.paths_of(change)?;
        let mut found = None;
        for path in &paths {
            found = self.tree.look(path)?;
            if !self.note(path, found.as_ref())? {
                return Ok(None);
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
        Ok(Some(if is_new_log { Saved::Enough } else { saved }))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;

    #[test]
    fn a_change_to_what_another_program_has_just_changed_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::of(&Settings::for_tests(folder.path(), &[]));
        let notes = folder.path().join("notes");
        std::fs::write(&notes, "first").unwrap();
        let mut recorder = Recorder::for_cell(&store, CellName::default()).unwrap();
        recorder.prepare(&Change::Attributes("notes".into())).unwrap();
        recorder.note_open(&[]).unwrap();
        std::fs::write(&notes, "the other program's").unwrap();
        let refusal = recorder.prepare(&Change::Open("notes".into(), 0)).err().unwrap();
        assert_eq!(refusal.to_string(), "another program is changing it");
        assert!(!recorder.has_changes());
    }
}
