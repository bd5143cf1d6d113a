//! Git's folder where it lies outside the workspace: that of a linked worktree, or of a repository further up.

use std::path::{Path, PathBuf};

use cap_std::fs::Dir;

use super::outside::Outside;
use crate::clients::discovery::document::read_regular;
use crate::grants::files::file_index::{FileIndex, is_repository};
use crate::grants::files::guards::{Blanking, Guard, Guards, blank_file, resolved};
use crate::grants::files::references::Repository;
use crate::sandbox::{Mask, Masks};

/// Any other folder in there may be somebody's work, since a bare repository often holds its worktrees.
const OWN_FOLDERS: [&str; 9] = ["hooks", "info", "lfs", "logs", "modules", "objects", "refs", "reftable", "worktrees"];

pub struct GitFolder {
    workspace: PathBuf,
    repository: Repository,
    is_linked_worktree: bool,
}

impl GitFolder {
    pub fn find(workspace: &Path, file_index: &FileIndex) -> Option<Self> {
        let repository = file_index.own_repository()?.clone();
        if repository.common_folder.starts_with(workspace) || !is_repository(&repository.common_folder) {
            return None;
        }
        // The workspace's `.git` could name any repository, so that one must name the workspace in turn.
        let way_back = read_regular(&repository.git_folder.join("gitdir")).ok().flatten().unwrap_or_default();
        let is_linked_worktree = repository.git_folder.starts_with(repository.common_folder.join("worktrees"))
            && resolved(&repository.git_folder.join(way_back.trim())) == workspace.join(".git");
        Some(Self { workspace: workspace.into(), repository, is_linked_worktree })
    }

    pub fn path(&self) -> &Path {
        &self.repository.common_folder
    }

    /// A worktree's history is that of its own files. Any other has files that the workspace does not.
    pub fn is_open(&self, has_git_grant: bool) -> bool {
        self.is_linked_worktree || has_git_grant
    }

    pub fn show(&self, file_index: &FileIndex, outside: &mut Outside) {
        let folder = self.path();
        let Ok(root) = Dir::open_ambient_dir(folder, cap_std::ambient_authority()) else { return };
        if file_index.denied().read_denial(folder, true).is_some() {
            return;
        }
        let mut masks = self.other_entries(&root);
        for (path, guard) in file_index.referenced() {
            if let (Ok(path), Guard::Blanked(format)) = (resolved(path).strip_prefix(folder), *guard)
                && root.is_file(path)
            {
                // Also without secrets, since a mask that it had earlier cannot be taken off.
                let mask = match blank_file(&root, path, format) {
                    Blanking::Blanked(content) | Blanking::NoSecrets(content) => {
                        Mask::Substitute { content, is_executable: false, is_reported: false }
                    }
                    Blanking::Impossible => Mask::Hidden,
                };
                masks.insert(path.to_owned(), mask);
            }
        }
        outside.add_exactly(folder, masks);
        outside.add_exactly(&self.repository.named_folder, Masks::new());
        let pointer = self.repository.work_tree.join(".git");
        if !pointer.starts_with(&self.workspace) && pointer != self.repository.git_folder {
            outside.add_exactly(&pointer, Masks::new());
            // For a container, which cannot be shown the file.
            outside.add_link(&pointer, &self.repository.git_folder);
        }
    }

    /// Masks for what is not git's own, but for the way to the workspace.
    fn other_entries(&self, root: &Dir) -> Masks {
        let guards = Guards::new(self.path());
        let way = self.workspace.strip_prefix(self.path()).unwrap_or(Path::new(""));
        let mut masks = Masks::new();
        let mut folders: Vec<_> = way.ancestors().skip(1).collect();
        if folders.is_empty() {
            folders.push(Path::new(""));
        }
        for folder in folders {
            let is_top = folder == Path::new("");
            for entry in root.read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten() {
                let Ok(kind) = entry.file_type() else { continue };
                let path = folder.join(entry.file_name());
                let is_gits = if kind.is_dir() {
                    OWN_FOLDERS.iter().any(|name| path == Path::new(name))
                } else {
                    is_top && guards.guard_of(root, &path, kind) <= Some(Guard::ReadOnly)
                };
                if !is_gits && !way.starts_with(&path) {
                    masks.insert(path, Mask::Hidden);
                }
            }
        }
        masks
    }
}
