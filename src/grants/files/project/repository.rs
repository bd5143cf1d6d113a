//! What the sandbox's git may do with the workspace's repository, and what it must know to be right.

use std::collections::BTreeSet;
use std::path::Path;

use super::git_folder::GitFolder;
use super::git_settings::add_user_settings;
use super::text;
use super::tracked::{self, TrackedFile};
use crate::config::Settings;
use crate::grants::files::file_index::FileIndex;
use crate::grants::files::guards::read;
use crate::grants::files::hints::how_to_get;
use crate::grants::files::references::Repository;
use crate::kernel::GitView;
use crate::protocol::{FileAccess, Grant};
use crate::sandbox::{Access, GitRules, Mask};
use crate::util::files::git_blob_hash;
use crate::util::hex_path::HexPath;

const LIMITS: &str = "Cells may stage, commit and branch. They cannot change git's config, hooks or other worktrees, \
    rebase, bisect, use `am`, pick several commits at once, fetch, prune, rename a branch, delete one of yours, or \
    commit a file that is blanked or hidden.";

#[derive(Default)]
pub struct Git {
    view: GitView,
    rules: Option<GitRules>,
    tracked: Vec<TrackedFile>,
}

impl Git {
    pub fn read(
        settings: &Settings,
        file_index: &FileIndex,
        outside: Option<&GitFolder>,
        access: Access,
        has_git_grant: bool,
    ) -> Self {
        let paths = &settings.paths;
        let mut git = Self::default();
        for repository in file_index.repositories() {
            git.tracked.extend(tracked::find(paths, file_index, repository));
        }
        git.view.masked = git.tracked.iter().map(|file| file.view.clone()).collect();
        let Some(repository) = file_index.own_repository() else { return git };
        add_user_settings(&mut git.view, paths, &repository.git_folder, has_git_grant);
        git.view.is_subfolder = repository.work_tree != paths.workspace;
        let is_shown = |folder: &GitFolder| folder.path() == repository.common_folder && folder.is_open(has_git_grant);
        git.view.is_closed = !repository.common_folder.starts_with(&paths.workspace) && !outside.is_some_and(is_shown);
        git.view.advice = if git.view.is_closed {
            let place = repository.common_folder.display();
            format!("Git's history is in {place}, outside the workspace.{}", how_to_get(settings, Grant::Git))
        } else if !has_git_grant {
            format!("Cells can read this repository, but not change it.{}", how_to_get(settings, Grant::Git))
        } else if access == Access::Read {
            format!("The workspace is read-only.{}", how_to_get(settings, Grant::Files(FileAccess::Write)))
        } else {
            LIMITS.into()
        };
        if has_git_grant && access == Access::Write && !git.view.is_closed {
            git.allow_changes(&paths.workspace, file_index, repository);
        }
        git
    }

    fn allow_changes(&mut self, workspace: &Path, file_index: &FileIndex, repository: &Repository) {
        let Ok(own_folder) = repository.git_folder.strip_prefix(&repository.common_folder) else { return };
        let mut stand_ins = Vec::new();
        for (path, mask) in file_index.masks().iter() {
            let host_path = workspace.join(path);
            if host_path.starts_with(&repository.common_folder) {
                continue;
            }
            if let Mask::Substitute { content, .. } = mask {
                if read(file_index.root(), path, u64::MAX).as_deref() == Some(content.as_bytes()) {
                    continue;
                }
                // Git may store either kind of line ending.
                for content in BTreeSet::from([content.clone(), content.replace("\r\n", "\n")]) {
                    let hash = git_blob_hash(content.as_bytes(), repository.uses_sha256);
                    // People commit a file with empty values, and fill them in.
                    if !self.tracked.iter().any(|file| file.host_path == host_path && file.staged_hash == hash) {
                        stand_ins.push((HexPath(path.file_name().unwrap_or_default().into()), hex::encode(hash)));
                    }
                }
            }
            // So that `git add -A` passes over it.
            let name = text(host_path.strip_prefix(&repository.work_tree).unwrap_or(path));
            self.view.ignore += &format!("/{}\n", pattern_for(&name));
        }
        self.rules = Some(GitRules {
            folder: HexPath(repository.common_folder.clone()),
            own_folder: HexPath(own_folder.into()),
            uses_sha256: repository.uses_sha256,
            stand_ins,
            patterns: file_index.denied().patterns(),
        });
    }

    pub fn view(&self) -> &GitView {
        &self.view
    }

    pub fn rules(&self) -> Option<&GitRules> {
        self.rules.as_ref()
    }

    pub fn has_new_edits(&self) -> bool {
        self.tracked.iter().any(TrackedFile::has_changed)
    }
}

fn pattern_for(name: &str) -> String {
    let escaped = |character| match character {
        '\n' => "?".into(),
        '\\' | '*' | '?' | '[' | ' ' => format!("\\{character}"),
        _ => character.to_string(),
    };
    name.chars().map(escaped).collect()
}
