//! What makes the workspace a project to work in: its Python environment, the user's programs, and git.
//! Some of that lies outside the workspace, and is shown to the sandbox read-only.

mod environment;
mod git_folder;
mod git_settings;
mod outside;
mod programs;
mod repository;
mod tracked;

use std::path::Path;
use std::sync::Arc;

use git_folder::GitFolder;
use outside::Outside;
use repository::Git;

use super::file_index::FileIndex;
use crate::config::Settings;
use crate::kernel::ProjectView;
use crate::sandbox::{Access, GitRules, HostPaths};

/// Its methods block, but for those that only say what it has found.
pub struct Project {
    settings: Arc<Settings>,
    /// The part of the view that is found once.
    programs: ProjectView,
    /// As it was at first, since a container's mounter can reach no other.
    git_folder: Option<GitFolder>,
    git: Git,
    /// The index's revision, the access and the git grant that `git` is for.
    state: Option<(u64, Access, bool)>,
    to_show: Outside,
}

impl Project {
    /// A sandbox that `runs_host_programs` has the host's system, and a container has its image's.
    pub fn new(settings: Arc<Settings>, file_index: &FileIndex, runs_host_programs: bool) -> Self {
        let mut to_show = Outside::new(&settings.paths);
        let mut programs = ProjectView::default();
        let environment = environment::find(&settings);
        if runs_host_programs {
            programs = programs::find(&settings.paths, &mut to_show);
            environment.iter().for_each(|environment| to_show.add_python_of(environment));
            to_show.hide_denied(file_index.denied());
        } else if let Some(python) = environment.and_then(|environment| to_show.python_of(&environment)) {
            to_show.link_to_own_python(python);
        }
        for name in &settings.workspace_names {
            to_show.add_workspace_name(name);
        }
        let git_folder = GitFolder::find(&settings.paths.workspace, file_index);
        Self { settings, programs, git_folder, git: Git::default(), state: None, to_show }
    }

    /// Where git keeps the history, if that is not in the workspace.
    pub fn outside_git_folder(&self) -> Option<&Path> {
        self.git_folder.as_ref().map(GitFolder::path)
    }

    pub fn is_outdated(&self, file_index: &FileIndex, access: Access, has_git_grant: bool) -> bool {
        self.state != Some((file_index.revision(), access, has_git_grant)) || self.git.has_new_edits()
    }

    /// Returns what the sandbox is to be shown now.
    pub fn update(&mut self, file_index: &FileIndex, access: Access, has_git_grant: bool) -> HostPaths {
        self.state = Some((file_index.revision(), access, has_git_grant));
        if let Some(git_folder) = self.git_folder.as_ref().filter(|folder| folder.is_open(has_git_grant)) {
            git_folder.show(file_index, &mut self.to_show);
        }
        self.git = Git::read(&self.settings, file_index, self.git_folder.as_ref(), access, has_git_grant);
        self.to_show.take()
    }

    /// `None` if cells may not change the repository.
    pub fn git_rules(&self) -> Option<GitRules> {
        self.git.rules().cloned()
    }

    pub fn view(&self) -> ProjectView {
        ProjectView {
            // A cell or the person may have made one since the last cell.
            environment: environment::find(&self.settings).as_deref().map(text),
            git: self.git.view().clone(),
            ..self.programs.clone()
        }
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
