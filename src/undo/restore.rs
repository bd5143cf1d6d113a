//! Carries out a plan. Each step is recorded first, so whatever it replaces can be brought back.
//!
//! Files are first made ready under temporary names, since one may have to go where another is now.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cap_std::fs::{Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use nix::fcntl::{AT_FDCWD, AtFlags};

use super::change::Change;
use super::content::{self, SMALL};
use super::plan::{Plan, Source};
use super::record::{FileId, Node, Record, Stamp, inode_of};
use super::recorder::Recorder;
use super::summary::name;
use super::tree::Tree;

const OWNER_MAY_ALL: u32 = 0o700;
const OWNER_MAY_EDIT: u32 = 0o600;

type PathTest = Box<dyn Fn(&Path) -> bool>;

#[derive(Default)]
pub struct RestoreOptions {
    /// Also replace what has changed since.
    pub force: bool,
    /// Those that are about to be rolled back themselves, so that files may change under them.
    pub openers: Openers,
    /// For an agent, which must not change by an undo what its cells cannot.
    pub is_guarded: Option<PathTest>,
}

/// A sandbox's processes, and the files that they have open for writing.
#[derive(Clone, Debug, Default)]
pub struct Openers {
    pub processes: BTreeSet<i32>,
    pub paths: BTreeSet<PathBuf>,
}

pub struct Restorer<'a> {
    record: &'a Record,
    plan: &'a Plan,
    tree: &'a Tree,
    recorder: &'a mut Recorder,
    /// The modes that folders get at the end. Until then their owner may change them.
    final_modes: BTreeMap<PathBuf, u32>,
    /// Paths that hold the right file already.
    staying: BTreeSet<PathBuf>,
}

/// A file that is ready under a temporary name.
struct Staged {
    path: PathBuf,
    targets: Vec<PathBuf>,
}

impl<'a> Restorer<'a> {
    pub fn new(record: &'a Record, plan: &'a Plan, tree: &'a Tree, recorder: &'a mut Recorder) -> Self {
        Self { record, plan, tree, recorder, final_modes: BTreeMap::new(), staying: BTreeSet::new() }
    }

    /// A file whose content is replaced counts as newly changed, so that `make` sees it, unless `keeps_time` says no.
    pub fn run(mut self, keeps_time: impl Fn(&Path) -> bool) -> Result<()> {
        let plan = self.plan;
        let failed = |path: &Path| format!("cannot restore {}", name(path));
        let replaced: BTreeSet<_> =
            plan.restored.iter().filter(|path| self.tree.is_file(path) && !keeps_time(path)).collect();
        let mut staged = Vec::new();
        for (&id, source) in &plan.sources {
            let file = &self.record.files()[id];
            let is_replaced = file.names_before.iter().any(|path| replaced.contains(path));
            let shown = file.names_before.iter().chain(&file.names_after).next().cloned().unwrap_or_default();
            staged.extend(self.make_ready(id, source, is_replaced).with_context(|| failed(&shown))?);
        }
        for path in plan.restored.iter().rev() {
            self.vacate(path).with_context(|| failed(path))?;
        }
        for path in &plan.restored {
            self.create(path).with_context(|| failed(path))?;
        }
        for Staged { path, mut targets } in staged {
            let Some(last) = targets.pop() else { continue };
            for target in targets {
                self.link(&path, &target).with_context(|| failed(&target))?;
            }
            self.rename(&path, &last).with_context(|| failed(&last))?;
        }
        for (path, mode) in std::mem::take(&mut self.final_modes).into_iter().rev() {
            self.set_mode(&path, mode).with_context(|| failed(&path))?;
        }
        Ok(())
    }

    fn announce(&mut self, change: Change) -> Result<()> {
        self.recorder.prepare(&change).map(drop)
    }

    fn announce_name(&mut self, path: &Path) -> Result<()> {
        self.open_parent(path)?;
        self.announce(Change::Name(path.to_owned()))
    }

    /// Lets the folder above a path be changed, and makes it if it is missing.
    fn open_parent(&mut self, path: &Path) -> Result<()> {
        let Some(parent) = path.parent() else { return Ok(()) };
        match self.tree.look(parent)? {
            Some(found) if found.is_dir() && found.mode() & OWNER_MAY_ALL != OWNER_MAY_ALL => {
                self.final_modes.entry(parent.to_owned()).or_insert(found.mode());
                self.set_mode(parent, found.mode() | OWNER_MAY_ALL)
            }
            Some(_) => Ok(()),
            None => self.make_folder(parent),
        }
    }

    fn make_folder(&mut self, path: &Path) -> Result<()> {
        self.announce_name(path)?;
        let (folder, name) = self.tree.parent(path)?;
        Ok(folder.create_dir(name)?)
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> Result<()> {
        self.announce(Change::Attributes(path.to_owned()))?;
        Ok(self.tree.set_mode(path, mode)?)
    }

    fn rename(&mut self, from: &Path, to: &Path) -> Result<()> {
        self.open_parent(from)?;
        self.open_parent(to)?;
        self.announce(Change::Rename { from: from.to_owned(), to: to.to_owned(), exchanges: false })?;
        let (old_folder, old_name) = self.tree.parent(from)?;
        let (new_folder, new_name) = self.tree.parent(to)?;
        Ok(old_folder.rename(old_name, &new_folder, new_name)?)
    }

    fn link(&mut self, from: &Path, to: &Path) -> Result<()> {
        self.announce(Change::Attributes(from.to_owned()))?;
        self.announce_name(to)?;
        let (old_folder, old_name) = self.tree.parent(from)?;
        let (new_folder, new_name) = self.tree.parent(to)?;
        Ok(old_folder.hard_link(old_name, &new_folder, new_name)?)
    }

    fn before(&self, path: &Path) -> &'a Node {
        self.record.versions(path).map_or(&Node::Absent, |versions| &versions.before)
    }

    /// Gives a file its original content, and a temporary name if it has to go anywhere.
    fn make_ready(&mut self, id: FileId, source: &Source, is_replaced: bool) -> Result<Option<Staged>> {
        let file = &self.record.files()[id];
        let mut targets: Vec<_> =
            file.names_before.iter().filter(|path| self.plan.restored.contains(*path)).cloned().collect();
        if let Source::Live(live) = source {
            let inode_at = |path: &Path| self.tree.look(path).ok().flatten().map(|found| inode_of(&found));
            self.staying.extend(targets.extract_if(.., |path| inode_at(path) == inode_at(live)));
            if targets.is_empty() {
                return self.put_back_content(id, live, false, is_replaced).map(|()| None);
            }
        }
        let path = self.temporary_name(id, &targets[0])?;
        match source {
            Source::Live(live) if self.plan.restored.contains(live) && !self.staying.contains(live) => {
                self.rename(live, &path)?;
            }
            Source::Live(live) => self.link(live, &path)?,
            Source::Link => {
                let link = self.record.link_to(id);
                self.recorder.adopt(&Metadata::from_just_metadata(link.symlink_metadata()?))?;
                self.announce_name(&path)?;
                let (folder, name) = self.tree.parent(&path)?;
                nix::unistd::linkat(AT_FDCWD, &link, &folder, name, AtFlags::empty())?;
            }
            Source::Copy => {
                self.open_parent(&path)?;
                self.announce(Change::Open(path.clone(), 0))?;
                self.tree.open_file(&path, OpenOptions::new().write(true).create_new(true).mode(OWNER_MAY_EDIT))?;
                self.tree.set_owner(&path, file.original.context("the record lacks it")?.owner)?;
            }
        }
        self.put_back_content(id, &path, matches!(source, Source::Copy), is_replaced)?;
        Ok(Some(Staged { path, targets }))
    }

    /// In the nearest folder that is there now and will stay, which is on the target's file system.
    fn temporary_name(&self, id: FileId, target: &Path) -> Result<PathBuf> {
        let name = format!(".sandbook-undo-{}-{id}", self.recorder.id());
        for folder in target.ancestors().skip(1) {
            if self.tree.look(folder)?.is_some_and(|found| found.is_dir()) {
                return Ok(folder.join(name));
            }
        }
        Ok(name.into())
    }

    fn put_back_content(&mut self, id: FileId, path: &Path, is_new: bool, is_replaced: bool) -> Result<()> {
        let file = &self.record.files()[id];
        let original = file.original.context("the record lacks it")?;
        let found = self.tree.look(path)?.context("it has just been removed")?;
        let has_changed_since = !self.record.is_as_left(id, self.tree, path, &found);
        let is_written = is_new || file.is_rewritten() || (has_changed_since && self.record.has_whole_original(id));
        if is_written && found.is_file() {
            if found.mode() & OWNER_MAY_EDIT != OWNER_MAY_EDIT {
                self.set_mode(path, found.mode() | OWNER_MAY_EDIT)?;
            }
            self.announce(Change::Open(path.to_owned(), original.size))?;
            let writer = self.tree.open_file(path, OpenOptions::new().write(true))?;
            for extent in self.record.extents(id) {
                self.announce(Change::Write(path.to_owned(), extent.offset..extent.offset + extent.length))?;
                content::copy(self.record.pack(), extent.at, &writer, extent.offset, extent.length)?;
            }
            writer.set_len(original.size)?;
            let _ = set_time(&writer, &original, is_replaced);
        } else if found.is_file() {
            let is_replaced = is_replaced && file.names_before != file.names_after;
            if is_replaced || (!has_changed_since && Stamp::of(&found).modified != original.modified) {
                self.announce(Change::Attributes(path.to_owned()))?;
                // Only its owner may.
                let _ = self.tree.read(path).and_then(|reader| set_time(&reader, &original, is_replaced));
            }
        }
        if self.tree.look(path)?.is_some_and(|found| found.mode() != original.mode) {
            self.set_mode(path, original.mode)?;
        }
        Ok(())
    }

    fn vacate(&mut self, path: &Path) -> Result<()> {
        let Some(found) = self.tree.look(path)? else { return Ok(()) };
        if self.staying.contains(path) || (found.is_dir() && matches!(self.before(path), Node::Folder { .. })) {
            return Ok(());
        }
        // A folder now holds only caches, or what a forced undo replaces.
        for path in self.tree.descendants(path)?.iter().rev().map(PathBuf::as_path).chain([path]) {
            self.announce_name(path)?;
            self.final_modes.remove(path);
            let (folder, name) = self.tree.parent(path)?;
            if folder.symlink_metadata(name)?.is_dir() { folder.remove_dir(name)? } else { folder.remove_file(name)? }
        }
        Ok(())
    }

    /// For folders and links.
    fn create(&mut self, path: &Path) -> Result<()> {
        match self.before(path) {
            Node::Folder { mode, owner } => {
                if self.tree.look(path)?.is_none() {
                    self.make_folder(path)?;
                    self.tree.set_owner(path, *owner)?;
                }
                self.final_modes.insert(path.to_owned(), *mode);
            }
            Node::Symlink(target) => {
                self.announce_name(path)?;
                let (folder, name) = self.tree.parent(path)?;
                folder.symlink_contents(&target.0, name)?;
            }
            Node::Absent | Node::File(_) => {}
        }
        Ok(())
    }
}

/// A large file always gets its old time, by which an earlier record recognises it.
fn set_time(file: &File, original: &Stamp, is_replaced: bool) -> std::io::Result<()> {
    let (seconds, nanoseconds) = original.modified;
    let whole_seconds = Duration::from_secs(seconds.unsigned_abs());
    let epoch = SystemTime::UNIX_EPOCH;
    let old = if seconds < 0 { epoch.checked_sub(whole_seconds) } else { epoch.checked_add(whole_seconds) };
    match old.and_then(|old| old.checked_add(Duration::from_nanos(nanoseconds.unsigned_abs()))) {
        Some(old) if !is_replaced || original.size > SMALL => file.set_modified(old),
        _ => file.set_modified(SystemTime::now()),
    }
}
