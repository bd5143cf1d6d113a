//! Keeps track of the guards that a workspace needs, as it changes. Its methods block.
//!
//! Cells rearrange the tree while it is read, so every path is resolved below the open root.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::{Dir, DirEntry, FileType, MetadataExt};

use super::guards::{Guard, Guards, client_config_format};
use super::masks::MaskList;
use super::places;
use super::references::{References, Repository};
use super::watch::Watch;
use crate::clients::discovery::DeniedPaths;
use crate::config::{Paths, Settings};
use crate::sandbox::{Masks, WriteRules};
use crate::util::files;
use crate::util::hex_path::HexPath;

const MAX_MASKS: usize = 10_000;
const SET_ID_BITS: u32 = 0o6000;

/// The paths where something has happened.
pub type Events = Option<Vec<PathBuf>>;

pub struct FileIndex {
    paths: Paths,
    root: Dir,
    watch: Option<Watch>,
    guards: Guards,
    masks: MaskList,
    denied: DeniedPaths,
    /// The clients' rules as last read, while one of their files is broken. The earlier ones still hold.
    broken_rules: Option<DeniedPaths>,
    /// Host paths of every `.git` and bare repository, and of the clients' configs.
    repositories: BTreeSet<PathBuf>,
    client_configs: BTreeSet<PathBuf>,
    /// `None` once there is a new repository or config.
    references: Option<References>,
    /// It grows when there are new masks, or git's or a client's files have changed.
    revision: u64,
    /// Whether a masked file has other names, so that each file's inode must be looked at.
    has_hard_links: bool,
    needs_walk: bool,
    /// `None` until cells may write.
    set_id_files: Option<BTreeSet<PathBuf>>,
}

impl FileIndex {
    /// `programs` are those that the sandbox's backend runs on the host.
    pub fn new(settings: &Settings, programs: Vec<PathBuf>, watch: Option<Watch>) -> Result<Self> {
        let paths = &settings.paths;
        let denied = DeniedPaths::load(paths);
        if let Some(reason) = denied.unreadable() {
            bail!("{}", reason.trim_end_matches('.'));
        }
        let enclosing = paths.workspace.ancestors().map(|folder| folder.join(".git")).filter(|git| git.exists());
        let mut file_index = Self {
            paths: paths.clone(),
            root: Dir::open_ambient_dir(&paths.workspace, cap_std::ambient_authority())?,
            watch,
            guards: places::guards(settings, programs)?,
            masks: MaskList::default(),
            denied,
            broken_rules: None,
            repositories: enclosing.chain([paths.workspace.join(".git")]).collect(),
            client_configs: places::client_configs(settings),
            references: None,
            revision: 0,
            has_hard_links: false,
            needs_walk: false,
            set_id_files: None,
        };
        file_index.update(None)?;
        Ok(file_index)
    }

    pub fn guards(&self) -> &Guards {
        &self.guards
    }

    pub fn masks(&self) -> &MaskList {
        &self.masks
    }

    pub fn denied(&self) -> &DeniedPaths {
        &self.denied
    }

    pub fn root(&self) -> &Dir {
        &self.root
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn repositories(&self) -> impl Iterator<Item = &Repository> {
        self.references.iter().flat_map(References::repositories)
    }

    /// The one that git finds from the top of the workspace.
    pub fn own_repository(&self) -> Option<&Repository> {
        let enclosing =
            self.repositories().filter(|repository| self.paths.workspace.starts_with(&repository.work_tree));
        enclosing
            .filter(|repository| repository.git_folder.join("HEAD").exists())
            .max_by_key(|repository| &repository.work_tree)
    }

    /// The host paths that git's and the clients' settings point to.
    pub fn referenced(&self) -> impl Iterator<Item = &(PathBuf, Guard)> {
        self.references.iter().flat_map(References::guarded)
    }

    pub fn write_rules(&self) -> WriteRules {
        self.guards.write_rules(self.denied.patterns())
    }

    /// Why it is not known what the clients deny.
    pub fn broken_rules(&self) -> Option<&str> {
        self.broken_rules.as_ref()?.unreadable()
    }

    pub fn signal(&self) -> Option<OwnedFd> {
        self.watch.as_ref()?.signal().ok()
    }

    /// Does not block. `None` means that anything may have happened.
    pub fn take_events(&mut self) -> Events {
        self.watch.as_mut()?.take()
    }

    /// Whether git's or a client's settings have changed. It takes only a few calls of `stat`.
    pub fn has_new_settings(&self) -> bool {
        self.has_new_rules() || self.has_new_references()
    }

    fn has_new_rules(&self) -> bool {
        self.broken_rules.as_ref().unwrap_or(&self.denied).is_outdated()
    }

    fn has_new_references(&self) -> bool {
        self.references.as_ref().is_none_or(References::is_outdated)
    }

    /// Returns the masks that were not needed before.
    pub fn update(&mut self, events: Events) -> Result<Masks> {
        if self.has_new_rules() {
            self.reload_rules();
        }
        match events {
            Some(mut events) => {
                events.dedup();
                for path in events {
                    self.handle_event(&path);
                }
            }
            None => {
                self.root.entries().context("cannot list it")?;
                self.needs_walk = true;
            }
        }
        while std::mem::take(&mut self.needs_walk) {
            self.walk(PathBuf::new());
        }
        let has_new_references = self.has_new_references();
        if has_new_references {
            self.reload_references();
        }
        let new_masks = self.masks.take_new();
        if has_new_references || !new_masks.is_empty() {
            self.revision += 1;
        }
        ensure!(self.masks.len() <= MAX_MASKS, "it has more than {MAX_MASKS} secrets to hide");
        Ok(new_masks)
    }

    pub fn look_for_set_id_files(&mut self) {
        self.set_id_files.get_or_insert_default();
    }

    /// The files that were found with a set-id bit since the last call.
    pub fn take_set_id_files(&mut self) -> Vec<HexPath> {
        self.set_id_files.iter_mut().flat_map(std::mem::take).map(HexPath).collect()
    }

    fn note_set_id(&mut self, path: &Path) {
        if let Some(files) = &mut self.set_id_files
            && self.root.symlink_metadata(path).is_ok_and(|found| found.is_file() && found.mode() & SET_ID_BITS != 0)
        {
            files.insert(path.to_owned());
        }
    }

    fn reload_rules(&mut self) {
        let denied = DeniedPaths::load(&self.paths);
        if denied.unreadable().is_some() {
            self.broken_rules = Some(denied);
        } else {
            self.needs_walk |= denied.patterns() != self.denied.patterns();
            self.denied = denied;
            self.broken_rules = None;
        }
    }

    fn reload_references(&mut self) {
        let mut references = References::new(&self.paths);
        for git in &self.repositories {
            references.add_repository(git);
        }
        for config in &self.client_configs {
            references.add_client_config(config);
        }
        for repository in references.repositories() {
            // Only its top, where the config and the index are.
            if let Ok(folder) = repository.git_folder.strip_prefix(&self.paths.workspace) {
                let _ = self.list(folder);
            } else if let Some(watch) = &mut self.watch
                && let Ok(folder) = Dir::open_ambient_dir(&repository.common_folder, cap_std::ambient_authority())
            {
                // One outside the workspace may be shown too. Under this name, its events only prompt an update.
                let _ = watch.add(&folder, Path::new(".git"));
            }
        }
        let guarded: Vec<_> = references.guarded().cloned().collect();
        self.references = Some(references);
        for (host_path, guard) in guarded {
            self.guard_place(&host_path, guard);
        }
    }

    fn handle_event(&mut self, path: &Path) {
        // What matters in there is among the references.
        if path.ancestors().skip(1).any(|folder| folder.ends_with(".git")) {
            return;
        }
        let Ok(found) = self.root.symlink_metadata(path) else { return self.masks.forget(path) };
        if found.mode() & SET_ID_BITS != 0 {
            self.note_set_id(path);
        }
        self.has_hard_links |= self.masks.guard_of_link(&found).is_some();
        if self.guard_entry(path, found.file_type()) {
            self.walk(path.to_owned());
        }
    }

    fn walk(&mut self, top: PathBuf) {
        let mut folders = vec![top];
        while let Some(folder) = folders.pop() {
            match self.list(&folder) {
                Ok(entries) => {
                    for (path, kind) in entries {
                        self.note_set_id(&path);
                        if self.guard_entry(&path, kind) {
                            folders.push(path);
                        }
                    }
                }
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                // A cell could open it up again, and read what nobody has looked at.
                Err(_) => self.mask(&folder, Guard::Hidden),
            }
        }
    }

    fn list(&mut self, folder: &Path) -> std::io::Result<Vec<(PathBuf, FileType)>> {
        let open = self.root.open_dir(Path::new(".").join(folder))?;
        let entries = open.entries()?;
        if let Some(Err(error)) = self.watch.as_mut().map(|watch| watch.add(&open, folder)) {
            tracing::warn!("cannot watch the workspace ({error}), so it is walked for each cell");
            self.watch = None;
        }
        let describe = |entry: std::io::Result<DirEntry>| {
            let entry = entry?;
            // Some file systems do not say in a listing.
            let listed = entry.file_type().ok().filter(|kind| *kind != FileType::unknown());
            let kind = listed.or_else(|| Some(entry.metadata().ok()?.file_type())).unwrap_or(FileType::unknown());
            Ok((folder.join(entry.file_name()), kind))
        };
        entries.map(describe).collect()
    }

    /// Guards one entry if it needs that. True for a folder to walk.
    fn guard_entry(&mut self, path: &Path, kind: FileType) -> bool {
        let host_path = self.paths.workspace.join(path);
        let mut guard = self.guards.guard_of(&self.root, path, kind);
        if self.denied.write_denial(&host_path, kind.is_dir()).is_some() {
            if self.denied.read_denial(&host_path, kind.is_dir()).is_some() {
                guard = Some(Guard::Hidden);
            }
            // Under another path, the rule would no longer match it.
            self.guards.add(&host_path.with_file_name(""), Guard::Pinned);
        }
        if self.has_hard_links && kind.is_file() {
            guard = guard.max(self.root.symlink_metadata(path).ok().and_then(|found| self.masks.guard_of_link(&found)));
        }
        let is_new = if path.ends_with(".git") {
            self.repositories.insert(host_path.clone())
        } else if path.ends_with("HEAD") && is_repository(&host_path.with_file_name("")) {
            self.repositories.insert(host_path.with_file_name(""))
        } else {
            guard.is_some() && client_config_format(path).is_some() && self.client_configs.insert(host_path.clone())
        };
        if is_new {
            self.references = None;
        }
        if kind.is_symlink() {
            self.guard_link(path, guard);
        } else if let Some(guard) = guard {
            self.mask(path, guard);
        }
        kind.is_dir() && guard != Some(Guard::Hidden) && !path.ends_with(".git")
    }

    /// What a guarded link leads to needs the same guard.
    fn guard_link(&mut self, link: &Path, own: Option<Guard>) {
        let inherited = self.guards.is_read_only(link).then_some(Guard::ReadOnly);
        let Some(guard) = own.max(inherited).filter(|&guard| guard > Guard::Pinned) else { return };
        let host_path = self.paths.workspace.join(link);
        self.guard_place(&host_path, guard);
        // In a client's folder that is a link, the configs are known as such only by way of the link.
        for entry in files::entries(&host_path) {
            if let Some(format) = client_config_format(&link.join(entry.file_name().unwrap_or_default())) {
                self.guard_place(&entry, Guard::Blanked(format));
                if self.client_configs.insert(entry) {
                    self.references = None;
                }
            }
        }
    }

    /// Guards what a host path leads to, whether or not that exists.
    fn guard_place(&mut self, host_path: &Path, guard: Guard) {
        let Some(path) = self.guards.add(host_path, guard) else { return };
        let Ok(found) = self.root.symlink_metadata(&path) else { return };
        if let Some(guard) = self.guards.guard_of(&self.root, &path, found.file_type()) {
            self.mask(&path, guard);
        }
    }

    fn mask(&mut self, path: &Path, guard: Guard) {
        let Ok(found) = self.root.symlink_metadata(path) else { return };
        if found.is_symlink() || !self.masks.add(&self.root, path, &found, guard) {
            return;
        }
        if found.is_file() && found.nlink() > 1 && !self.has_hard_links {
            self.has_hard_links = true;
            self.needs_walk = true;
        }
        // As with `.docker/config.json`, it may be known only by the name of its folder.
        if let Some(folder) = path.parent().filter(|folder| is_dot_name(folder)) {
            self.guards.add(&self.paths.workspace.join(folder), Guard::Pinned);
        }
    }
}

/// Whether git would take a folder for a repository, if it had a `HEAD`.
pub fn is_repository(folder: &Path) -> bool {
    folder.join("commondir").exists() || (folder.join("objects").is_dir() && folder.join("refs").is_dir())
}

fn is_dot_name(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
