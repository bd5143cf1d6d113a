//! The workspace's files. No link is ever followed, so nothing outside the workspace can be read or changed.

use std::collections::HashMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat};
use nix::unistd::{Gid, Uid, fchownat};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// On Linux, a folder can be passed through without the right to list it.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlag = OFlag::O_PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlag = OFlag::O_RDONLY;

/// A path that is stored as a string, or as an array of bytes if it is not UTF-8.
#[derive(Clone, PartialEq)]
pub struct RawPath(pub PathBuf);

impl Serialize for RawPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.to_str() {
            Some(text) => serializer.serialize_str(text),
            None => serializer.serialize_bytes(self.0.as_os_str().as_bytes()),
        }
    }
}

impl<'de> Deserialize<'de> for RawPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(OsString::from_vec(CString::deserialize(deserializer)?.into_bytes()).into()))
    }
}

/// Its paths are relative to the workspace.
pub struct Tree {
    root: Dir,
}

impl Tree {
    pub fn open(workspace: &Path) -> io::Result<Self> {
        Ok(Self { root: Dir::open_ambient_dir(workspace, cap_std::ambient_authority())? })
    }

    /// The folder that holds a path, and its name there.
    pub fn parent<'a>(&self, path: &'a Path) -> io::Result<(Dir, &'a OsStr)> {
        let mut folder = self.root.try_clone()?;
        let mut name = OsStr::new(".");
        for (depth, component) in path.components().enumerate() {
            let Component::Normal(next) = component else { return Err(io::ErrorKind::InvalidFilename.into()) };
            if depth > 0 {
                let flags = PASS_THROUGH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
                folder = Dir::from(openat(&folder, name, flags, Mode::empty())?);
            }
            name = next;
        }
        Ok((folder, name))
    }

    /// `None` if nothing is there, or if the way there passes a link.
    pub fn look(&self, path: &Path) -> io::Result<Option<Metadata>> {
        match self.parent(path).and_then(|(folder, name)| folder.symlink_metadata(name)) {
            Ok(found) => Ok(Some(found)),
            Err(error) => match error.raw_os_error().map(Errno::from_raw) {
                Some(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
                _ => Err(error),
            },
        }
    }

    pub fn is_file(&self, path: &Path) -> bool {
        matches!(self.look(path), Ok(Some(found)) if found.is_file())
    }

    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let (folder, name) = self.parent(path)?;
        folder.read_link_contents(name)
    }

    pub fn read(&self, path: &Path) -> io::Result<File> {
        self.open_file(path, OpenOptions::new().read(true))
    }

    pub fn open_file(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let (folder, name) = self.parent(path)?;
        // A pipe may have been put in its place by now.
        Ok(folder.open_with(name, options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK))?.into_std())
    }

    /// The paths directly in a folder.
    pub fn list(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let (folder, name) = self.parent(path)?;
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let folder = Dir::from(openat(&folder, name, flags, Mode::empty())?);
        folder.entries()?.map(|entry| Ok(path.join(entry?.file_name()))).collect()
    }

    /// All that is in a folder at any depth, with each folder before its content. Nothing for any other path.
    pub fn descendants(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = vec![path.to_owned()];
        let mut next = 0;
        while let Some(path) = paths.get(next) {
            if self.look(path)?.is_some_and(|found| found.is_dir()) {
                paths.extend(self.list(path)?);
            }
            next += 1;
        }
        paths.remove(0);
        Ok(paths)
    }

    /// Walks the whole workspace for the files that have several names.
    pub fn hard_links(&self) -> HashMap<(u64, u64), Vec<PathBuf>> {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for path in self.list(&folder).unwrap_or_default() {
                match self.look(&path) {
                    Ok(Some(found)) if found.is_dir() => folders.push(path),
                    Ok(Some(found)) if found.nlink() > 1 => {
                        names.entry((found.dev(), found.ino())).or_default().push(path);
                    }
                    _ => {}
                }
            }
        }
        names
    }

    pub fn set_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        let mode = Mode::from_bits_truncate(mode as libc::mode_t);
        Ok(fchmodat(&folder, name, mode, FchmodatFlags::NoFollowSymlink)?)
    }

    /// As far as the user may.
    pub fn set_owner(&self, path: &Path, (user, group): (u32, u32)) -> io::Result<()> {
        let (folder, name) = self.parent(path)?;
        let user = Some(Uid::from_raw(user));
        let _ = fchownat(&folder, name, user, Some(Gid::from_raw(group)), AtFlags::AT_SYMLINK_NOFOLLOW);
        Ok(())
    }
}
