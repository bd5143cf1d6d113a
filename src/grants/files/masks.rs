//! The masks that a workspace has, and those that the sandbox has yet to get.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use cap_std::time::SystemTime;

use super::guards::{Blanking, Guard, blank_file};
use crate::sandbox::{Mask, Masks};
use crate::util::secrets::Format;

/// Git opens its config for every command, so a note in the reply would be noise. This stands in its place.
const GIT_NOTE: &str = "# sandbook has blanked the credentials in this copy.\n";

/// Inode numbers alone are soon used again.
type Identity = (u64, Option<SystemTime>);

#[derive(PartialEq)]
struct Masked {
    identity: Identity,
    /// A file that was removed and linked anew is the same file, but has lost its mask.
    changed: (i64, i64),
    mask: Mask,
}

/// Paths are relative to the workspace. Its methods block.
#[derive(Default)]
pub struct MaskList {
    masked: BTreeMap<PathBuf, Masked>,
    new: Masks,
    /// For finding a masked file under its other names.
    by_identity: HashMap<Identity, Guard>,
}

impl MaskList {
    pub fn len(&self) -> usize {
        self.masked.len()
    }

    pub fn all(&self) -> Masks {
        self.masked.iter().map(|(path, masked)| (path.clone(), masked.mask.clone())).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Mask)> {
        self.masked.iter().map(|(path, masked)| (path.as_path(), &masked.mask))
    }

    /// How a blanked file is read.
    pub fn format_of(&self, path: &Path) -> Option<Format> {
        match self.by_identity.get(&self.masked.get(path)?.identity)? {
            Guard::Blanked(format) => Some(*format),
            _ => None,
        }
    }

    pub fn take_new(&mut self) -> Masks {
        std::mem::take(&mut self.new)
    }

    pub fn has_reported(&self) -> bool {
        self.masked.values().any(|masked| matches!(masked.mask, Mask::Substitute { is_reported: true, .. }))
    }

    /// The mask on this path or on a folder above it.
    pub fn over(&self, path: &Path) -> Option<&Mask> {
        path.ancestors().find_map(|path| Some(&self.masked.get(path)?.mask))
    }

    pub fn forget(&mut self, gone: &Path) {
        let from_there = self.masked.range(gone.to_owned()..).map(|(path, _)| path);
        for path in from_there.take_while(|path| path.starts_with(gone)).cloned().collect::<Vec<_>>() {
            self.masked.remove(&path);
        }
    }

    /// The guard of a masked file of which this is a hard link.
    pub fn guard_of_link(&self, found: &Metadata) -> Option<Guard> {
        if found.is_file() && found.nlink() > 1 { self.by_identity.get(&identity(found)).copied() } else { None }
    }

    /// Masks a file or a folder if its guard calls for that, and says whether it did.
    pub fn add(&mut self, root: &Dir, path: &Path, found: &Metadata, guard: Guard) -> bool {
        let mask = match guard {
            Guard::Hidden => Mask::Hidden,
            Guard::Blanked(format) if found.is_file() => match blank_file(root, path, format) {
                // An `.env` is masked before it has a secret. No mask can be taken off.
                Blanking::NoSecrets(_) if format != Format::Env && !self.masked.contains_key(path) => return false,
                Blanking::NoSecrets(content) => substitute(content, found, false),
                Blanking::Blanked(content) if is_opened_by_git(path) => {
                    substitute([GIT_NOTE, content.trim_start_matches('\u{feff}')].concat(), found, false)
                }
                Blanking::Blanked(content) => substitute(content, found, true),
                Blanking::Impossible => Mask::Hidden,
            },
            _ => return false,
        };
        self.by_identity.insert(identity(found), guard);
        let changed = if found.is_dir() { (0, 0) } else { (found.ctime(), found.ctime_nsec()) };
        let masked = Masked { identity: identity(found), changed, mask };
        if self.masked.get(path) != Some(&masked) {
            self.new.insert(path.to_owned(), masked.mask.clone());
            self.masked.insert(path.to_owned(), masked);
        }
        true
    }
}

fn identity(found: &Metadata) -> Identity {
    (found.ino(), found.created().ok())
}

fn substitute(content: String, real: &Metadata, is_reported: bool) -> Mask {
    Mask::Substitute { content, is_executable: real.mode() & 0o100 != 0, is_reported }
}

fn is_opened_by_git(path: &Path) -> bool {
    path.iter().any(|name| name == ".git" || name == ".gitmodules" || name == ".gitconfig")
}
