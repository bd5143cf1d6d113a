//! The files that git tracks and that cells find blanked or hidden.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::git_settings::blob;
use super::text;
use crate::config::Paths;
use crate::grants::files::file_index::FileIndex;
use crate::grants::files::git_index::{self, Entry};
use crate::grants::files::guards::read;
use crate::grants::files::references::Repository;
use crate::kernel::MaskedFile;
use crate::sandbox::Mask;
use crate::util::files::{Stamp, git_blob_hash, stamp};
use crate::util::secrets;

pub struct TrackedFile {
    pub view: MaskedFile,
    pub host_path: PathBuf,
    pub staged_hash: Vec<u8>,
    stamp: Option<Stamp>,
}

impl TrackedFile {
    /// Nothing watches the files of a hidden folder.
    pub fn has_changed(&self) -> bool {
        stamp(&self.host_path) != self.stamp
    }
}

pub fn find(paths: &Paths, file_index: &FileIndex, repository: &Repository) -> Vec<TrackedFile> {
    let masks = file_index.masks();
    let is_in_work_tree = |path: &Path| paths.workspace.join(path).starts_with(&repository.work_tree);
    let index = repository.git_folder.join("index");
    if !masks.iter().any(|(path, _)| is_in_work_tree(path) && !path.starts_with(".git")) || !index.is_file() {
        return Vec::new();
    }
    let mut found = Vec::new();
    git_index::for_each_entry(&std::fs::read(index).unwrap_or_default(), repository.uses_sha256, |entry| {
        found.extend(describe(paths, file_index, repository, entry));
    });
    found
}

fn describe(paths: &Paths, file_index: &FileIndex, repository: &Repository, entry: &Entry) -> Option<TrackedFile> {
    let host_path = repository.work_tree.join(entry.path);
    let path = host_path.strip_prefix(&paths.workspace).ok()?;
    let mask = file_index.masks().over(path)?;
    let stamp = stamp(&host_path);
    let real = match host_path.read_link() {
        Ok(target) => Some(target.into_os_string().into_encoded_bytes()),
        Err(_) => read(file_index.root(), path, u64::MAX),
    };
    let modified = host_path.symlink_metadata().map(|found| (found.mtime(), found.mtime_nsec())).unwrap_or_default();
    let is_edited = !entry.is_ignored() && !real.as_ref().is_some_and(|real| entry.matches(real, modified));
    let mut view = MaskedFile {
        work_tree: text(&repository.work_tree),
        path: text(entry.path),
        is_edited,
        ..MaskedFile::default()
    };
    match mask {
        Mask::Substitute { content, .. } if Some(content.as_bytes()) == real.as_deref() => return None,
        Mask::Substitute { content, .. } if is_edited => {
            view.differs_by_name = git_blob_hash(content.as_bytes(), repository.uses_sha256) != entry.hash();
            if let Some(format) = file_index.masks().format_of(path) {
                for name in [format!("HEAD:{}", view.path), hex::encode(entry.hash())] {
                    let Some(stored) = blob(paths, &repository.git_folder, &name) else { continue };
                    let blanked = secrets::blank(&stored, format);
                    view.differs_by_line = blanked != *content;
                    view.blanked_blobs
                        .insert(hex::encode(git_blob_hash(stored.as_bytes(), repository.uses_sha256)), blanked);
                }
            }
        }
        Mask::Substitute { .. } => {}
        // Git can tell that a hidden file has another size, unless its folder is hidden too.
        Mask::Hidden => {
            view.differs_by_name = path.parent().is_some_and(|above| file_index.masks().over(above).is_none())
        }
    }
    Some(TrackedFile { view, staged_hash: entry.hash().to_owned(), host_path, stamp })
}
