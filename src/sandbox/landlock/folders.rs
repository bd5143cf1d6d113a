//! A sandbox's private folders on disk.

use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::handles::{handle, path_to};
use crate::sandbox::NOBODY;
use crate::sandbox::linux::identity::becomes_nobody;

/// What an empty file counts as.
const LEAST_SIZE: u64 = 4096;
const MAX_DEPTH: u32 = 200;
const OWNER_ONLY: u32 = 0o700;
const READABLE: u32 = 0o500;
/// In place of the system's. Root's sandboxes run as nobody, and git distrusts another user's repository.
const GIT_CONFIG: &str = "[safe]\ndirectory = *\n";

/// The folder that holds them all. It is owned by the sandbox's user, and is removed when this is dropped.
pub struct Root(PathBuf);

impl Root {
    pub fn new() -> Result<Self> {
        let make = || {
            let permissions = Permissions::from_mode(OWNER_ONLY);
            let root = tempfile::Builder::new().prefix("sandbook-").rand_bytes(8).permissions(permissions).tempdir()?;
            if becomes_nobody() {
                fchown(File::open(root.path())?, Some(NOBODY), Some(NOBODY))?;
            }
            root.keep().canonicalize().map(Self)
        };
        make().with_context(|| format!("cannot make the sandbox's folders in {}", std::env::temp_dir().display()))
    }

    pub fn folders(&self) -> Folders {
        Folders { root: self.0.clone() }
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Folders {
    /// It has no links in it.
    root: PathBuf,
}

impl Folders {
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn work(&self) -> PathBuf {
        self.root.join("app")
    }

    /// Stands in for `/tmp`.
    pub fn temporary(&self) -> PathBuf {
        self.root.join("tmp")
    }

    /// Stands in for `/dev/shm`.
    pub fn shared_memory(&self) -> PathBuf {
        self.root.join("shm")
    }

    /// Takes the changes to the workspace while they are to be thrown away. Only the launcher can open it.
    pub fn layer(&self) -> PathBuf {
        self.root.join("layer")
    }

    /// What the launcher makes to stand in for the user's files. The sandbox can read and run them.
    pub fn stand_ins(&self) -> PathBuf {
        self.root.join("stand-ins")
    }

    pub fn git_config(&self) -> PathBuf {
        self.stand_ins().join("gitconfig")
    }

    /// The sandbox can change what is in these, but not move or replace them.
    pub fn all(&self) -> [PathBuf; 3] {
        [self.work(), self.temporary(), self.shared_memory()]
    }

    pub fn create(&self) -> Result<()> {
        let created = self.all().iter().chain([&self.stand_ins()]).try_for_each(fs::create_dir);
        let created = created.and_then(|()| fs::write(self.git_config(), GIT_CONFIG));
        created.with_context(|| format!("the sandbox's user cannot write to {}. Set TMPDIR", self.root.display()))
    }

    pub fn size(&self) -> u64 {
        self.all()
            .iter()
            .chain([&self.layer()])
            .map(|folder| size_below(folder, READABLE, 0))
            .fold(0, u64::saturating_add)
    }
}

pub fn remove(folder: &Path) {
    size_below(folder, OWNER_ONLY, 0);
    let _ = fs::remove_dir_all(folder);
}

/// A hole counts too, since it can be filled through a mapping.
pub fn size_of_file(file: &Metadata) -> u64 {
    file.len().max(LEAST_SIZE)
}

/// The sandbox may be swapping folders for links meanwhile, so each step starts from an open folder.
/// A folder that a cell has closed gets these `rights` back.
fn size_below(path: &Path, rights: u32, depth: u32) -> u64 {
    if depth > MAX_DEPTH {
        return u64::MAX;
    }
    let Ok(folder) = handle(path, libc::O_DIRECTORY | libc::O_NOFOLLOW) else { return 0 };
    if let Some(mode) = folder.metadata().ok().map(|folder| folder.mode()).filter(|mode| !mode & rights != 0) {
        let _ = fs::set_permissions(path_to(&folder), Permissions::from_mode(mode | rights));
    }
    let sizes = fs::read_dir(path_to(&folder)).into_iter().flatten().flatten().filter_map(|entry| {
        let file = entry.metadata().ok()?;
        let inside = if file.is_dir() { size_below(&entry.path(), rights, depth + 1) } else { 0 };
        Some(size_of_file(&file).saturating_add(inside))
    });
    sizes.fold(0, u64::saturating_add)
}
