//! Decides which of a record's paths can be put back, and from where. It changes nothing.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cap_std::fs::{Metadata, MetadataExt};

use super::record::{FileId, Inode, Node, Record, Stamp, inode_of, is_cache};
use super::restore::RestoreOptions;
use super::tree::Tree;
use super::{content, databases};

/// Why a path stays as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Changed,
    /// It goes with a path that is kept.
    Bound,
    NoFolder,
    InUse,
    Guarded,
    NotKept,
}

/// Where a file's original comes from.
pub enum Source {
    /// The same file, which the workspace has at this path. The pack has what was overwritten.
    Live(PathBuf),
    /// The same file, to which the record has a link.
    Link,
    /// A new file, for which the pack has everything.
    Copy,
}

#[derive(Default)]
pub struct Plan {
    pub restored: BTreeSet<PathBuf>,
    pub kept: BTreeMap<PathBuf, Reason>,
    pub sources: BTreeMap<FileId, Source>,
    /// New folders that stay, because somebody has put other things in them.
    pub occupied: BTreeSet<PathBuf>,
    /// Whether a forced undo would restore some of the paths that are kept.
    pub force_would_help: bool,
}

struct Planner<'a> {
    record: &'a Record,
    tree: &'a Tree,
    options: &'a RestoreOptions,
    force: bool,
    plan: Plan,
    /// The files of each database.
    databases: Vec<Vec<PathBuf>>,
    hard_links: OnceCell<HashMap<Inode, Vec<PathBuf>>>,
}

impl Plan {
    pub fn new(record: &Record, tree: &Tree, workspace: &Path, options: &RestoreOptions) -> Result<Self> {
        let mut plan = Self::make(record, tree, workspace, options, options.force)?;
        if !options.force && !plan.kept.is_empty() {
            // A reason that `--force` cannot overcome is the one to give.
            let forced = Self::make(record, tree, workspace, options, true)?;
            for (path, reason) in &mut plan.kept {
                match forced.kept.get(path) {
                    Some(lasting) => *reason = *lasting,
                    None => plan.force_would_help = true,
                }
            }
        }
        Ok(plan)
    }

    fn make(record: &Record, tree: &Tree, workspace: &Path, options: &RestoreOptions, force: bool) -> Result<Self> {
        let plan = Self::default();
        let mut planner =
            Planner { record, tree, options, force, plan, databases: Vec::new(), hard_links: OnceCell::new() };
        for (path, versions) in record.changes() {
            // A cache that has changed since is somebody else's now.
            if !record.is_trivial(path) || planner.is_as_left(path, &versions.after) {
                planner.judge(path);
            }
        }
        planner.judge_databases(workspace);
        if let Some(is_guarded) = &options.is_guarded {
            for path in planner.plan.restored.clone().iter().filter(|path| is_guarded(path)) {
                planner.keep(path, Reason::Guarded);
            }
        }
        // Keeping one path may mean keeping others.
        loop {
            let count = planner.plan.restored.len();
            planner.keep_databases_together();
            planner.choose_sources();
            planner.check_folders()?;
            if planner.plan.restored.len() == count {
                return Ok(planner.plan);
            }
        }
    }
}

impl Planner<'_> {
    fn before(&self, path: &Path) -> Option<&Node> {
        self.record.versions(path).map(|versions| &versions.before)
    }

    fn keep(&mut self, path: &Path, reason: Reason) {
        if self.plan.restored.remove(path) {
            self.plan.kept.entry(path.to_owned()).or_insert(reason);
        }
    }

    fn judge(&mut self, path: &Path) {
        let Some(versions) = self.record.versions(path) else { return };
        let Ok(found) = self.tree.look(path) else {
            self.plan.kept.insert(path.to_owned(), Reason::Changed);
            return;
        };
        let is_as_left = self.holds(path, found.as_ref(), &versions.after, false);
        if !is_as_left && self.holds(path, found.as_ref(), &versions.before, true) {
            return;
        }
        if is_as_left || self.force {
            self.plan.restored.insert(path.to_owned());
        } else {
            self.plan.kept.insert(path.to_owned(), Reason::Changed);
        }
    }

    fn is_as_left(&self, path: &Path, after: &Node) -> bool {
        self.tree.look(path).is_ok_and(|found| self.holds(path, found.as_ref(), after, false))
    }

    fn holds(&self, path: &Path, found: Option<&Metadata>, node: &Node, is_before: bool) -> bool {
        let Some(found) = found else { return *node == Node::Absent };
        match node {
            Node::Absent => false,
            Node::Folder { mode, .. } => found.mode() == *mode,
            Node::Symlink(target) => {
                self.tree.read_link(path).is_ok_and(|found| found.as_os_str() == target.0.as_os_str())
            }
            Node::File(id) if !is_before => self.record.is_as_left(*id, self.tree, path, found),
            Node::File(id) => {
                let stamp = Stamp::of(found);
                let original = self.record.files()[*id].original;
                original.is_some_and(|original| original.has_mode_of(&stamp) && original.size == stamp.size)
                    && self.record.has_whole_original(*id)
                    && self.tree.read(path).and_then(|file| self.record.agrees_with_pack(*id, &file)).unwrap_or(false)
            }
        }
    }

    fn judge_databases(&mut self, workspace: &Path) {
        let changed: BTreeSet<_> = self.record.changes().map(|(path, _)| path).collect();
        let mains: BTreeSet<_> = changed.iter().filter_map(|path| databases::database_of(path, self.tree)).collect();
        for main in mains {
            let files = databases::files_of(&main);
            if files.iter().any(|path| changed.contains(path) && !self.record.is_trivial(path)) {
                // SQLite's index of the log must fit the log, whoever has read through it since.
                self.plan
                    .restored
                    .extend(files.iter().filter(|path| is_cache(path) && changed.contains(path)).cloned());
                // Those that the cell did not change may have been changed since.
                for path in files.iter().filter(|path| !is_cache(path)) {
                    if self.record.versions(path).is_some_and(|versions| !self.is_as_left(path, &versions.after)) {
                        self.judge(path);
                    }
                }
            }
            if !databases::openers(&main, self.tree, workspace).is_subset(&self.options.openers.processes) {
                files.iter().for_each(|path| self.keep(path, Reason::InUse));
            }
            self.databases.push(files);
        }
    }

    fn keep_databases_together(&mut self) {
        for files in self.databases.clone() {
            if files.iter().any(|path| !is_cache(path) && self.plan.kept.contains_key(path)) {
                // Also those that look undone already, so that the record still has them at the next try.
                for (path, _) in self.record.changes().filter(|(path, _)| files.contains(path)) {
                    self.plan.kept.entry(path.clone()).or_insert(Reason::Bound);
                }
                files.iter().for_each(|path| self.keep(path, Reason::Bound));
            }
        }
    }

    fn choose_sources(&mut self) {
        self.plan.sources.clear();
        for (id, file) in self.record.files().iter().enumerate().filter(|(_, file)| file.original.is_some()) {
            let names = || file.names_before.iter().chain(&file.names_after);
            let is_wanted = file.names_before.iter().any(|path| self.plan.restored.contains(path));
            // An undo may have changed a file that had no name then, and whose other names it never knew.
            let is_nameless = file.names_before.is_empty() && names().any(|path| self.plan.restored.contains(path));
            if file.names_before.iter().any(|path| self.plan.kept.contains_key(path)) {
                // Else a file that was moved would be left with no name.
                names().for_each(|path| self.keep(path, Reason::Bound));
            } else if is_wanted || is_nameless {
                match self.source_of(id) {
                    Ok(source) => drop(self.plan.sources.insert(id, source)),
                    Err(reason) if is_wanted => names().for_each(|path| self.keep(path, reason)),
                    Err(_) => {}
                }
            }
        }
    }

    fn source_of(&self, id: FileId) -> Result<Source, Reason> {
        let file = &self.record.files()[id];
        let is_whole = self.record.has_whole_original(id);
        if file.names_after.iter().any(|path| self.plan.kept.contains_key(path)) {
            return if is_whole { Ok(Source::Copy) } else { Err(Reason::Bound) };
        }
        let present = file.names_after.iter().filter_map(|path| Some((path, self.tree.look(path).ok()??)));
        let present: Vec<_> = present.filter(|(_, found)| !found.is_dir() && !found.is_symlink()).collect();
        // A file that was put there since may have other names outside the workspace, which must not be written to.
        let names_inside = |found: &Metadata| {
            self.hard_links.get_or_init(|| self.tree.hard_links()).get(&inode_of(found)).map_or(1, Vec::len) as u64
        };
        let is_own = |found: &Metadata| {
            inode_of(found) == file.inode
                || !file.is_rewritten()
                || found.nlink() == 1
                || found.nlink() == names_inside(found)
        };
        for (path, found) in &present {
            if is_own(found) && self.record.is_as_left(id, self.tree, path, found) {
                return Ok(Source::Live(path.to_path_buf()));
            }
        }
        if self.record.has_unchanged_link(id) {
            return Ok(Source::Link);
        }
        let same_file = present.iter().find(|(path, found)| {
            inode_of(found) == file.inode && found.is_file() && self.plan.restored.contains(*path)
        });
        match same_file {
            Some((path, _)) if is_whole || self.can_take_as_it_is(id, self.tree.read(path).ok()) => {
                Ok(Source::Live(path.to_path_buf()))
            }
            None if is_whole => Ok(Source::Copy),
            None if file.is_linked && self.can_take_as_it_is(id, File::open(self.record.link_to(id)).ok()) => {
                if self.force { Ok(Source::Link) } else { Err(Reason::Changed) }
            }
            _ => Err(Reason::NotKept),
        }
    }

    /// For a large file that has changed since, of which the pack has a part at most. Putting that part back would
    /// mix two versions, so only a move, a removal or an append can be taken back.
    fn can_take_as_it_is(&self, id: FileId, now: Option<File>) -> bool {
        let file = &self.record.files()[id];
        let Some((now, original)) = now.zip(file.original) else { return false };
        if !file.saved.is_empty() {
            return false;
        }
        if file.is_rewritten() {
            return file.tail.is_some() && content::tail(&now, original.size).ok() == file.tail;
        }
        file.names_before != file.names_after || file.left.as_ref().is_some_and(|it| !it.stamp.has_mode_of(&original))
    }

    fn check_folders(&mut self) -> Result<()> {
        for path in self.plan.restored.clone().iter().rev() {
            let Some(before) = self.before(path).cloned() else { continue };
            if before != Node::Absent && !self.will_have_folder(path)? {
                self.keep(path, Reason::NoFolder);
            } else if !matches!(before, Node::Folder { .. }) && self.tree.look(path)?.is_some_and(|it| it.is_dir()) {
                let mut others = self.tree.list(path)?;
                others.retain(|inside| !self.plan.restored.contains(inside) && !is_cache(inside));
                if others.iter().any(|inside| self.plan.kept.contains_key(inside)) {
                    self.keep(path, Reason::Bound);
                } else if !others.is_empty() && before == Node::Absent {
                    self.plan.restored.remove(path);
                    self.plan.occupied.insert(path.clone());
                } else if !others.is_empty() && (!self.force || self.options.is_guarded.is_some()) {
                    self.keep(path, Reason::Changed);
                }
            }
        }
        Ok(())
    }

    /// Whether the folders above a path will be there. A forced undo makes those that are missing.
    fn will_have_folder(&self, path: &Path) -> Result<bool> {
        for folder in path.ancestors().skip(1) {
            if self.plan.restored.contains(folder) {
                return Ok(matches!(self.before(folder), Some(Node::Folder { .. })));
            }
            match self.tree.look(folder)? {
                Some(found) => return Ok(found.is_dir()),
                None if self.force => {}
                None => return Ok(false),
            }
        }
        Ok(true)
    }
}
