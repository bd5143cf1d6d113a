//! The files and folders that the launcher makes to stand in for the user's: masks over secrets, copies of programs,
//! and folders that the sandbox cannot enter or list.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use super::found::{Found, with_users_rights};
use crate::sandbox::Mask;
use crate::sandbox::landlock::handles::{locate, open};

const NEW_FILE: i32 = libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL;
const CLOSED_FILE: &str = "closed-file";
const CLOSED_FOLDER: &str = "closed-folder";

/// A device and an inode.
pub type Identity = (u64, u64);

/// Like a mount, it stays with the file wherever that is moved, and a new file of that name does not have it.
struct Masked {
    /// While it is open, no other file can get its inode.
    file: File,
    stand_in: PathBuf,
}

struct Program {
    identity: Identity,
    changed: (i64, i64),
    size: u64,
    copy: PathBuf,
}

#[derive(Default)]
pub struct StandIns {
    folder: PathBuf,
    /// By each one's own path, the path of what it stands in for.
    originals: HashMap<PathBuf, PathBuf>,
    masked: HashMap<Identity, Masked>,
    /// By a substitute's path, the name under which its opening is reported.
    reported: HashMap<PathBuf, PathBuf>,
    opened: BTreeSet<PathBuf>,
    programs: HashMap<PathBuf, Program>,
    room_for_programs: u64,
    directories: HashMap<PathBuf, PathBuf>,
    names_used: u64,
}

impl StandIns {
    pub fn new(folder: PathBuf, room_for_programs: u64) -> io::Result<Self> {
        // Nobody can open these. An empty file would pass for the real one.
        open(&folder.join(CLOSED_FILE), NEW_FILE, 0)?;
        DirBuilder::new().mode(0o000).create(folder.join(CLOSED_FOLDER))?;
        Ok(Self { folder, room_for_programs, ..Self::default() })
    }

    pub fn original_of(&self, stand_in: &Path) -> Option<&Path> {
        self.originals.get(stand_in).map(PathBuf::as_path)
    }

    pub fn mask_of(&self, identity: Identity) -> Option<&Path> {
        Some(&self.masked.get(&identity)?.stand_in)
    }

    /// Forgets the masks of files that are gone.
    pub fn all_masked(&mut self) -> Vec<Identity> {
        self.masked.retain(|_, masked| !masked.file.metadata().is_ok_and(|status| status.nlink() == 0));
        self.masked.keys().copied().collect()
    }

    /// `name` is a path below `folder`.
    pub fn mask(&mut self, folder: &Path, name: &Path, mask: Mask) -> io::Result<()> {
        let path: PathBuf = folder.iter().chain(name).collect();
        let file = match with_users_rights(|| locate(AT_FDCWD, &path)) {
            // With these it has moved on, and the host will name its new place.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) => {
                return Ok(());
            }
            located => located?,
        };
        let status = file.metadata()?;
        let stand_in = match mask {
            _ if status.is_dir() => self.folder.join(CLOSED_FOLDER),
            Mask::Hidden => self.folder.join(CLOSED_FILE),
            Mask::Substitute { content, is_executable, is_reported } => {
                let substitute = self.new_path(&path)?;
                open(&substitute, NEW_FILE, if is_executable { 0o555 } else { 0o444 })?
                    .write_all(content.as_bytes())?;
                if is_reported {
                    self.reported.insert(substitute.clone(), name.into());
                }
                substitute
            }
        };
        self.masked.insert((status.dev(), status.ino()), Masked { file, stand_in });
        Ok(())
    }

    pub fn note_opened(&mut self, stand_in: &Path) {
        self.opened.extend(self.reported.get(stand_in).cloned());
    }

    pub fn take_opened(&mut self) -> BTreeSet<PathBuf> {
        std::mem::take(&mut self.opened)
    }

    /// Landlock lets a program run only where it lets everything be read, so it is a copy that runs.
    pub fn program(&mut self, found: &Found) -> io::Result<PathBuf> {
        let status = found.status()?;
        let identity = (status.dev(), status.ino());
        let changed = (status.ctime(), status.ctime_nsec());
        if let Some(earlier) = self.programs.get(&found.path) {
            if (earlier.identity, earlier.changed, earlier.size) == (identity, changed, status.len()) {
                return Ok(earlier.copy.clone());
            }
            let _ = fs::remove_file(&earlier.copy);
            self.programs.remove(&found.path);
        }
        if status.len() > self.room_for_programs {
            return Err(Errno::ENOMEM.into());
        }
        if self.programs.values().map(|program| program.size).sum::<u64>() + status.len() > self.room_for_programs {
            for (_, program) in self.programs.drain() {
                let _ = fs::remove_file(program.copy);
            }
        }
        let copy = self.new_path(&found.path)?;
        let copied = io::copy(&mut found.open(libc::O_RDONLY, 0)?, &mut open(&copy, NEW_FILE, 0o555)?);
        let size = copied.inspect_err(|_| drop(fs::remove_file(&copy)))?;
        self.programs.insert(found.path.clone(), Program { identity, changed, size, copy: copy.clone() });
        Ok(copy)
    }

    /// Paths that begin in it are looked up in the folder that it stands in for.
    pub fn folder(&mut self, path: &Path) -> io::Result<PathBuf> {
        if let Some(earlier) = self.directories.get(path) {
            return Ok(earlier.clone());
        }
        let directory = self.new_path(path)?;
        fs::create_dir(&directory)?;
        self.directories.insert(path.into(), directory.clone());
        Ok(directory)
    }

    /// It ends in the same name, which a running program takes for its own.
    fn new_path(&mut self, original: &Path) -> io::Result<PathBuf> {
        self.names_used += 1;
        let folder = self.folder.join(self.names_used.to_string());
        fs::create_dir(&folder)?;
        let path = folder.join(original.file_name().unwrap_or("root".as_ref()));
        self.originals.insert(path.clone(), original.into());
        Ok(path)
    }
}
