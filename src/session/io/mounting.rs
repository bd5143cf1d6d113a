//! The workspace's part in the link to one kernel: commands wait while it is being mounted.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::grants::Files;
use crate::kernel::{Done, Kernel, MountedWorkspace};
use crate::session::state::core::Input;
use crate::session::state::effects::Command;
use crate::session::state::resume::comparison::WORKSPACE_HINT;

const WAY_OUT: &str = "To work without it, use `--files none`, or run `sandbook revoke files`.";

pub struct Mounting {
    files: Arc<Files>,
    opening: Option<BoxFuture<'static, Result<MountedWorkspace>>>,
    held: Vec<Command>,
    is_shared: bool,
}

impl Mounting {
    pub fn new(files: Arc<Files>) -> Self {
        Self { files, opening: None, held: Vec::new(), is_shared: false }
    }

    /// Gives the command back if it is for the kernel, and may be sent now.
    pub fn pass(&mut self, command: Command) -> Option<Command> {
        match command {
            Command::Start | Command::Stop => return Some(command),
            _ if self.opening.is_some() => self.held.push(command),
            Command::Share { access, has_git_grant, number } => {
                let files = self.files.clone();
                self.is_shared = true;
                self.opening = Some(async move { files.open(access, has_git_grant, number).await }.boxed());
            }
            _ => return Some(command),
        }
        None
    }

    /// Waits for a mount that is under way. Gives its outcome, and the commands to pass again. Safe to cancel.
    pub async fn finish(&mut self, kernel: &mut Kernel) -> Option<(Input, Vec<Command>)> {
        let opened = self.opening.as_mut()?.await;
        self.opening = None;
        match &opened {
            // Each time, since a rollback wakes a worker that may not have heard it.
            Ok(view) => kernel.show_workspace(view),
            Err(_) => self.held.retain(|command| !matches!(command, Command::Run { .. })),
        }
        let outcome = opened.map(drop).map_err(|error| format!("{error:#}. {WAY_OUT}"));
        Some((Input::Shared(outcome), std::mem::take(&mut self.held)))
    }

    /// For a cell that has ended, however that came about.
    pub fn changes(&self) -> Option<BoxFuture<'static, Input>> {
        if !self.is_shared {
            return None;
        }
        let files = self.files.clone();
        Some(async move { Input::FilesChanged(files.end_cell().await) }.boxed())
    }

    pub fn with_hint(&self, mut done: Done) -> impl Future<Output = Done> + use<> {
        let files = self.files.clone();
        async move {
            if let Some((error, trouble)) = done.error.as_mut().zip(done.trouble.take())
                && let Some(hint) = files.hint(trouble).await
            {
                error.traceback.extend([WORKSPACE_HINT, &hint]);
            }
            if let Some(error) = &mut done.error
                && let Some(module) = error.missing_module.take()
                && let Some(hint) = files.hint_for_module(module).await
            {
                error.traceback.truncate(error.traceback.rfind('\n').unwrap_or(0));
                error.traceback.extend([WORKSPACE_HINT, &hint]);
            }
            done
        }
    }

    /// Once the sandbox has stopped, deals with what its last cell left.
    pub async fn close(self) {
        drop(self.opening);
        self.files.end_cell().await;
    }

    pub fn loss(&self, error: anyhow::Error) -> BoxFuture<'static, Input> {
        let files = self.files.clone();
        let lost =
            move |breach: Option<String>| format!("The sandbox stopped: {}.", breach.unwrap_or(format!("{error:#}")));
        async move { Input::KernelLost(lost(files.breach().await)) }.boxed()
    }
}
