//! The files grant: the workspace, live and at its own path, with its secrets hidden and its configs read-only.
//! This side decides what is guarded and follows the tree's changes, and the sandbox's mounter enforces it.

mod file_index;
mod git_config;
mod git_index;
mod guards;
mod hints;
mod masks;
mod mount;
mod own_modules;
mod path_guards;
mod places;
mod project;
mod recording;
mod references;
#[cfg_attr(not(target_os = "linux"), path = "no_watch.rs")]
mod watch;

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use file_index::FileIndex;
use mount::Mount;
pub use path_guards::{PathGuards, Treatment};
use project::Project;
pub use recording::CellChanges;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;
use watch::Watch;

use super::store::check_possible;
use super::variables::Variables;
use crate::config::Settings;
use crate::kernel::{FileError, MountedWorkspace};
use crate::protocol::{FileAccess, Grant};
use crate::sandbox::{Access, Backend, Sandbox};
use crate::undo::{CellName, Store};

/// Events gather for this long, so that a burst is handled at once.
const GATHERING: Duration = Duration::from_millis(20);
/// Without events the tree is walked this often, unless that would take more than one part in `WALK_SHARE` of the time.
const WALK_PAUSE: Duration = Duration::from_millis(500);
const WALK_SHARE: u32 = 20;

/// One sandbox's access to the workspace. It can only widen: taking access back takes a new sandbox.
pub struct Files {
    settings: Arc<Settings>,
    backend: Arc<dyn Backend>,
    sandbox: Arc<dyn Sandbox>,
    /// The session's id, under which its cells' changes are recorded.
    session: String,
    variables: Arc<Variables>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    mount: Option<Mount>,
    follower: Option<AbortOnDropHandle<Option<()>>>,
    /// Why the sandbox was stopped.
    stop_reason: Option<String>,
}

impl Files {
    pub fn new(
        settings: Arc<Settings>,
        backend: Arc<dyn Backend>,
        sandbox: Arc<dyn Sandbox>,
        session: String,
        variables: Arc<Variables>,
    ) -> Arc<Self> {
        Arc::new(Self { settings, backend, sandbox, session, variables, state: Mutex::default() })
    }

    /// Before a cell, and again if it gains a grant. After an error the sandbox has no more access than it had.
    pub async fn open(self: &Arc<Self>, access: Access, has_git_grant: bool, number: u64) -> Result<MountedWorkspace> {
        let mut state = self.state.lock().await;
        let opened = async {
            self.check(access)?;
            let mut mount = match state.mount.take() {
                Some(mount) => mount,
                None => self.first_mount(access, &mut state).await?,
            };
            let outcome = mount.update(access, has_git_grant, self.variables.environment()).await;
            let view =
                mount.begin_cell(Store::of(&self.settings), CellName { session: self.session.clone(), number }).await;
            state.mount = Some(mount);
            self.stop_on_error(outcome, &mut state).await?;
            view
        };
        opened.await.context("The workspace cannot be shared")
    }

    /// What the cell changed, and which blanked files it opened.
    pub async fn end_cell(&self) -> CellChanges {
        let mut state = self.state.lock().await;
        let Some(mount) = state.mount.as_mut().filter(|mount| mount.access() != Access::Throwaway) else {
            return CellChanges::default();
        };
        let outcome = if mount.access() == Access::Write { mount.catch_up().await } else { Ok(()) };
        let mut changes = mount.end_cell().await;
        if let Err(error) = self.stop_on_error(outcome, &mut state).await {
            changes.lines.push(format!("The sandbox was stopped: {error:#}."));
        }
        changes
    }

    pub async fn hint(&self, error: FileError) -> Option<String> {
        if let Some(mount) = &self.state.lock().await.mount {
            return hints::when_shared(&self.settings, mount.access(), &mount.file_index(), &error);
        }
        let settings = self.settings.clone();
        let stand_in = self.sandbox.working_directory().to_owned();
        let hint = spawn_blocking(move || hints::when_closed(&settings, &stand_in, &error)).await.ok()??;
        Some(hint + &self.check(Access::Read).err().map(|lack| format!(" But {lack}.")).unwrap_or_default())
    }

    /// Why the sandbox was stopped, if that was done here.
    pub async fn breach(&self) -> Option<String> {
        self.state.lock().await.stop_reason.clone()
    }

    fn check(&self, access: Access) -> Result<()> {
        let capabilities = self.backend.capabilities();
        let label = || self.backend.label();
        ensure!(
            self.backend.shares_folders(),
            "the sandbox ({}) cannot show a folder with its secrets hidden. Choose another --sandbox",
            label()
        );
        ensure!(
            capabilities.writes_as_user || access != Access::Write,
            "the sandbox ({}) cannot write files under your own id. Grant `read`, or choose another --sandbox",
            label()
        );
        Ok(())
    }

    async fn first_mount(self: &Arc<Self>, access: Access, state: &mut State) -> Result<Mount> {
        let settings = self.settings.clone();
        let backend = self.backend.clone();
        let reading = spawn_blocking(move || {
            check_possible(&Grant::Files(FileAccess::Read), &settings.paths)?;
            ensure!(settings.paths.workspace.to_str().is_some(), "its path is not UTF-8");
            let watch = Watch::new().inspect_err(|error| tracing::info!("the workspace is not watched: {error}"));
            let file_index = FileIndex::new(&settings, backend.host_programs(), watch.ok())?;
            let project = Project::new(settings, &file_index, backend.host_python().is_some());
            Ok((file_index, project))
        });
        let (file_index, project) = reading.await??;
        let signal = file_index.signal();
        let mount = Mount::new(&*self.sandbox, &self.settings.paths.workspace, file_index, project, access).await?;
        state.follower = Some(AbortOnDropHandle::new(tokio::spawn(follow(Arc::downgrade(self), signal))));
        Ok(mount)
    }

    /// A sandbox whose masks are out of date must not go on.
    async fn stop_on_error(&self, outcome: Result<()>, state: &mut State) -> Result<()> {
        let Err(error) = outcome else { return Ok(()) };
        let stop_reason = state.stop_reason.get_or_insert(format!("the workspace could not be guarded ({error:#})"));
        self.sandbox.stop().await;
        Err(anyhow!("{stop_reason}"))
    }
}

/// Acts on changes as they come, since code runs between cells and a cell may last an hour.
/// Where there are no events, as on macOS, the hooks that the person sets up must still be guarded during a cell.
async fn follow(files: Weak<Files>, signal: Option<OwnedFd>) -> Option<()> {
    // SAFETY: an owned descriptor stays open, and the same, until it is dropped.
    let mut signal = signal.and_then(|fd| unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }.ok());
    let mut last_update = Duration::ZERO;
    loop {
        if let Some(signal) = &signal {
            let mut readiness = signal.readable().await.ok()?;
            tokio::time::sleep(GATHERING).await;
            readiness.clear_ready();
        } else {
            tokio::time::sleep(WALK_PAUSE.max(last_update * WALK_SHARE)).await;
        }
        let files = files.upgrade()?;
        let mut state = files.state.lock().await;
        let Some(mount) = &mut state.mount else { continue };
        let began = Instant::now();
        let outcome = if signal.is_some() || mount.access() == Access::Write { mount.catch_up().await } else { Ok(()) };
        last_update = began.elapsed();
        if mount.file_index().signal().is_none() {
            signal = None;
        }
        files.stop_on_error(outcome, &mut state).await.ok()?;
    }
}
