//! Takes the changes that replayed and resumed cells make to the workspace, as an overlay file system would.
//!
//! It is a copy of the workspace that is made only as far as it is needed. The rest are placeholders: empty files and
//! folders that lead to what has the same path in the workspace. So the kernel lists, removes and renames as ever.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::errno::Errno;
use nix::fcntl::AT_FDCWD;

use super::calls::Action;
use super::found::{Found, Zone, with_users_rights};
use crate::sandbox::landlock::folders;
use crate::sandbox::landlock::handles::{locate, open, path_to};

/// A placeholder was last changed this many nanoseconds after 1970 began. Some file systems keep no finer times.
const MARK: u32 = 1000;

pub fn is_placeholder(status: &Metadata) -> bool {
    (status.mtime(), status.mtime_nsec()) == (0, MARK.into())
}

/// Only the launcher can change its folder, and does one thing at a time, so paths are safe to use there.
pub struct Layer {
    folder: PathBuf,
    workspace: PathBuf,
    largest_file: u64,
}

impl Layer {
    pub fn new(folder: PathBuf, workspace: PathBuf, largest_file: u64) -> io::Result<Self> {
        make_placeholder(&folder, true)?;
        Ok(Self { folder, workspace, largest_file })
    }

    pub fn holds(&self, found: &Found) -> bool {
        matches!(found.zone, Zone::Shared | Zone::Layer) && found.path.starts_with(&self.workspace)
    }

    /// Copies what this change needs, and returns the place at which to make it.
    pub fn prepare(&self, found: &Found, action: Action) -> io::Result<Found> {
        let mut real_path = self.folder.clone();
        let mut original = self.workspace.clone();
        for name in found.path.strip_prefix(&self.workspace).or(Err(Errno::EXDEV))? {
            fill_folder(&real_path, &original)?;
            real_path.push(name);
            original.push(name);
        }
        match action {
            // Its placeholders would lead astray. Programs copy the folder on this error.
            Action::Rename { .. } if found.is(Metadata::is_dir) && with_users_rights(|| original.is_dir()) => {
                return Err(Errno::EXDEV.into());
            }
            _ if found.zone == Zone::Layer => {}
            // What the placeholder led to may have gone since.
            _ if found.file.is_none() => drop(fs::remove_file(&real_path).or_else(|_| fs::remove_dir(&real_path))),
            _ if found.is(Metadata::is_dir) => fill_folder(&real_path, &original)?,
            Action::Remove { .. } => {}
            Action::Open { flags, .. } if flags & libc::O_TRUNC != 0 => self.fill_file(&real_path, found, false)?,
            _ => self.fill_file(&real_path, found, true)?,
        }
        let mut prepared = Found::new(original, real_path.clone(), Zone::Layer, locate(AT_FDCWD, &real_path))?;
        if found.folder.is_some() {
            prepared.folder = real_path.parent().map(|parent| locate(AT_FDCWD, parent)).transpose()?;
        }
        prepared.ends_in_slash = found.ends_in_slash;
        Ok(prepared)
    }

    fn fill_file(&self, placeholder: &Path, original: &Found, needs_content: bool) -> io::Result<()> {
        let status = original.status()?;
        if status.is_symlink() {
            return Ok(());
        } else if !status.is_file() {
            return Err(Errno::EACCES.into());
        } else if needs_content && status.len() > self.largest_file {
            return Err(Errno::ENOSPC.into());
        }
        let mut copy = open(placeholder, libc::O_WRONLY | libc::O_CREAT | libc::O_NOFOLLOW, 0o600)?;
        if needs_content {
            io::copy(&mut original.open(libc::O_RDONLY, 0)?, &mut copy)?;
        }
        copy.set_modified(status.modified()?)?;
        copy.set_permissions(PermissionsExt::from_mode(status.mode() & 0o777))
    }
}

impl Drop for Layer {
    fn drop(&mut self) {
        folders::remove(&self.folder);
    }
}

fn fill_folder(placeholder: &Path, original: &Path) -> io::Result<()> {
    if !is_placeholder(&placeholder.symlink_metadata()?) {
        return Ok(());
    }
    let entries = with_users_rights(|| {
        let folder = locate(AT_FDCWD, original)?;
        let describe = |entry: fs::DirEntry| {
            let kind = entry.file_type().ok()?;
            let target = if kind.is_symlink() { Some(fs::read_link(entry.path()).ok()?) } else { None };
            Some((entry.file_name(), kind.is_dir(), target))
        };
        io::Result::Ok(fs::read_dir(path_to(&folder))?.flatten().filter_map(describe).collect::<Vec<_>>())
    })?;
    for (name, is_folder, target) in entries {
        match target {
            Some(target) => symlink(target, placeholder.join(name))?,
            None => make_placeholder(&placeholder.join(name), is_folder)?,
        }
    }
    File::open(placeholder)?.set_modified(SystemTime::now())
}

fn make_placeholder(path: &Path, is_folder: bool) -> io::Result<()> {
    let file = if is_folder { fs::create_dir(path).and_then(|()| File::open(path)) } else { File::create_new(path) };
    file?.set_modified(SystemTime::UNIX_EPOCH + Duration::new(0, MARK))
}
