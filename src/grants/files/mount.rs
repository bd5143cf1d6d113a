//! The workspace while it is shared with one sandbox.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;

use super::file_index::FileIndex;
use super::project::Project;
use super::recording::{CellChanges, Recording};
use crate::grants::variables::{ENV_FILE, Values};
use crate::kernel::MountedWorkspace;
use crate::sandbox::{Access, GitRules, Mask, Masks, Mounter, Sandbox, WriteRules};
use crate::undo::{self, CellName, Store};
use crate::util::{env_file, locked};

pub struct Mount {
    mounter: Mounter,
    folder: PathBuf,
    file_index: Arc<Mutex<FileIndex>>,
    project: Arc<Mutex<Project>>,
    has_git_grant: bool,
    git_rules: Option<GitRules>,
    is_in_shown_tree: bool,
    access: Access,
    mounts: u32,
    /// What the broker has been told, once it runs.
    write_rules: Option<WriteRules>,
    /// From the first cell that may write.
    recording: Option<Recording>,
    /// The granted ones, with which `.env` reads.
    variables: Arc<Values>,
}

impl Mount {
    pub async fn new(
        sandbox: &dyn Sandbox,
        folder: &Path,
        file_index: FileIndex,
        project: Project,
        access: Access,
    ) -> Result<Self> {
        let mut mount = Self {
            mounter: sandbox.start_mounter(folder, project.outside_git_folder()).await?,
            folder: folder.into(),
            file_index: Arc::new(file_index.into()),
            project: Arc::new(project.into()),
            has_git_grant: false,
            git_rules: None,
            is_in_shown_tree: false,
            access,
            mounts: 0,
            write_rules: None,
            recording: None,
            variables: Arc::default(),
        };
        mount.mount_as(access).await?;
        Ok(mount)
    }

    pub fn access(&self) -> Access {
        self.access
    }

    pub fn file_index(&self) -> MutexGuard<'_, FileIndex> {
        locked(&self.file_index)
    }

    /// Brings the sandbox up to what is granted now. After an error its masks may be out of date.
    pub async fn update(&mut self, access: Access, has_git_grant: bool, variables: Arc<Values>) -> Result<()> {
        self.catch_up().await?;
        if self.access != access {
            self.mount_as(access).await?;
        }
        self.has_git_grant = has_git_grant;
        self.follow_project().await?;
        self.set_variables(variables).await
    }

    async fn mount_as(&mut self, access: Access) -> Result<()> {
        if access == Access::Write {
            self.file_index().look_for_set_id_files();
            self.send_write_rules().await?;
        }
        let masks = self.file_index().masks().all();
        self.mounter.mount(access, &self.with_variables(masks)).await?;
        self.access = access;
        self.mounts += 1;
        Ok(())
    }

    /// Takes in what has happened, and guards what has appeared.
    pub async fn catch_up(&mut self) -> Result<()> {
        let events = self.file_index().take_events();
        if events.as_ref().is_some_and(Vec::is_empty) && !self.file_index().has_new_settings() {
            return Ok(());
        }
        let masks = self.with_file_index(|file_index| file_index.update(events)).await??;
        if !masks.is_empty() {
            self.mounter.mask(&self.with_variables(masks)).await?;
        }
        if self.write_rules.is_some() {
            self.send_write_rules().await?;
            let set_id_files = self.file_index().take_set_id_files();
            if !set_id_files.is_empty() {
                self.mounter.clear_set_id(&set_id_files).await?;
            }
        }
        self.follow_project().await
    }

    /// Shows what the project needs from outside the workspace, and opens its repository as far as that is granted.
    async fn follow_project(&mut self) -> Result<()> {
        let has_git_grant = self.has_git_grant;
        let access = self.access;
        if !locked(&self.project).is_outdated(&self.file_index(), access, has_git_grant) {
            return Ok(());
        }
        let project = self.project.clone();
        let outside =
            self.with_file_index(move |file_index| locked(&project).update(file_index, access, has_git_grant)).await?;
        if !outside.trees.is_empty() || !outside.links.is_empty() {
            self.mounter.show(&outside).await?;
        }
        // A bare repository may hold its worktrees, and then its mount has covered this one.
        if !self.is_in_shown_tree && outside.trees.keys().any(|tree| self.folder.starts_with(tree)) {
            self.is_in_shown_tree = true;
            self.mount_as(access).await?;
        }
        let git_rules = locked(&self.project).git_rules();
        if git_rules != self.git_rules {
            self.mounter.allow_git(git_rules.as_ref()).await?;
            self.git_rules = git_rules;
        }
        Ok(())
    }

    async fn set_variables(&mut self, variables: Arc<Values>) -> Result<()> {
        if variables == self.variables {
            return Ok(());
        }
        self.variables = variables;
        let Some(mask) = self.file_index().masks().over(ENV_FILE.as_ref()).cloned() else { return Ok(()) };
        self.mounter.mask(&self.with_variables([(ENV_FILE.into(), mask)].into())).await
    }

    fn with_variables(&self, mut masks: Masks) -> Masks {
        if let Some(Mask::Substitute { content, .. }) = masks.get_mut(Path::new(ENV_FILE)) {
            *content = env_file::with_values(content, &self.variables);
        }
        masks
    }

    async fn send_write_rules(&mut self) -> Result<()> {
        let rules = self.file_index().write_rules();
        if self.write_rules.as_ref() != Some(&rules) {
            self.mounter.allow_writing(&rules).await?;
            self.write_rules = Some(rules);
        }
        Ok(())
    }

    /// No cell may begin while it is not known what the clients deny.
    pub async fn begin_cell(&mut self, store: Store, cell: CellName) -> Result<MountedWorkspace> {
        if let Some(reason) = self.file_index().broken_rules() {
            bail!("{}", reason.trim_end_matches('.'));
        }
        if self.access == Access::Write {
            let number = cell.number;
            if let Some(broker) = self.mounter.take_broker_link() {
                self.recording = Some(Recording::start(broker, store, cell)?);
            }
            self.recording.as_ref().context("its changes cannot be recorded")?.begin_cell(number).await?;
        }
        Ok(MountedWorkspace {
            folder: self.folder.to_string_lossy().into_owned(),
            access: self.access,
            mounts: self.mounts,
            broker: self.mounter.broker_address().to_owned(),
            project: locked(&self.project).view(),
        })
    }

    pub async fn end_cell(&mut self) -> CellChanges {
        let mut changes = match &self.recording {
            Some(recording) => recording.end_cell().await,
            None => CellChanges::default(),
        };
        if self.file_index().masks().has_reported() {
            let opened = self.mounter.take_opened().await.unwrap_or_default();
            let names: Vec<_> = opened.iter().map(|path| undo::name(path)).collect();
            if !names.is_empty() {
                changes.lines.push(format!("Opened with their secrets blanked: {}.", undo::listed(&names)));
            }
        }
        changes
    }

    async fn with_file_index<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut FileIndex) -> T + Send + 'static,
    ) -> Result<T> {
        let file_index = self.file_index.clone();
        Ok(spawn_blocking(move || work(&mut locked(&file_index))).await?)
    }
}
