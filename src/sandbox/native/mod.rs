//! The built-in Linux sandbox: namespaces, a root of read-only mounts, limits and a seccomp filter.
//! Namespaces need a process with one thread, so sandbook runs itself again as a [`launcher`].

mod cgroup;
pub mod launcher;
mod memory_watch;
mod refusal;
mod root;

use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use launcher::LaunchRequest;
use tokio::process::Command;

use super::layout::Layout;
use super::linux::identity::enforced_limits;
use super::linux::plan::Plan;
use super::linux::process::{self, FirstProcess};
use super::linux::python::Python;
use super::{
    Backend, Capabilities, HostPython, Mounter, Process, Sandbox, SandboxOptions, SidePipes, SideSocket,
    WORKING_DIRECTORY,
};
use crate::config::SandboxSettings;

/// The user and group inside. As it is not the namespace's root, `exec` drops every capability.
const SANDBOX_ID: u32 = 1000;

pub struct Native {
    settings: SandboxSettings,
    python: Python,
}

impl Native {
    pub async fn new(settings: &SandboxSettings) -> Result<Self> {
        Ok(Self { python: Python::find(settings.python.as_deref(), settings).await?, settings: settings.clone() })
    }

    /// Finds out whether this system allows it, by making an empty one.
    pub async fn probe(settings: &SandboxSettings) -> Result<()> {
        let plain = SandboxSettings { mounts: Vec::new(), ..settings.clone() };
        let layout = Layout::new(&plain, &capabilities(), SandboxOptions::default())?;
        let plan = Plan { layout, python: Vec::new(), secrets: Vec::new(), pids: plain.pids, cpus: None };
        launch(LaunchRequest { plan, command: vec!["/bin/true".into()], beside: None, handed: Vec::new() })
            .await
            .map(drop)
    }
}

fn capabilities() -> Capabilities {
    Capabilities {
        working_directory: WORKING_DIRECTORY.into(),
        mounts: true,
        writes_as_user: true,
        execs: true,
        limits: enforced_limits(),
    }
}

#[async_trait]
impl Backend for Native {
    fn label(&self) -> String {
        "native".into()
    }

    fn capabilities(&self) -> Capabilities {
        capabilities()
    }

    fn python(&self) -> Result<String> {
        self.python.program()
    }

    fn host_python(&self) -> Option<HostPython> {
        Some(self.python.on_the_host(&self.settings.cache))
    }

    fn host_programs(&self) -> Vec<PathBuf> {
        self.python.locations()
    }

    async fn start(&self, command: Vec<String>, options: SandboxOptions) -> Result<(Box<dyn Sandbox>, Process)> {
        let (side_pipes, its_ends) = if options.side_pipes { SidePipes::new().ok().unzip() } else { (None, None) };
        let (side_socket, its_socket) = options.side_pipes.then(SideSocket::new).transpose()?.unzip();
        let plan = Plan::new(&self.settings, &capabilities(), &self.python, options)?;
        let handed = its_ends.iter().flatten().map(AsRawFd::as_raw_fd).collect();
        let mut request = LaunchRequest { plan: plan.clone(), command, beside: None, handed };
        if let [reader, writer] = request.handed[..] {
            request.plan.layout.variables.insert("SANDBOOK_SIDE_PIPES".into(), format!("{reader} {writer}"));
        }
        if let Some(socket) = &its_socket {
            request.handed.push(socket.as_raw_fd());
            request.plan.layout.variables.insert(SideSocket::VARIABLE.into(), socket.as_raw_fd().to_string());
        }
        let (init, process) = launch(request).await?;
        Ok((Box::new(Namespaces { plan, python: self.python()?, init, side_pipes, side_socket }), process))
    }
}

struct Namespaces {
    plan: Plan,
    python: String,
    init: FirstProcess,
    side_pipes: Option<SidePipes>,
    side_socket: Option<SideSocket>,
}

#[async_trait]
impl Sandbox for Namespaces {
    fn working_directory(&self) -> &Path {
        &self.plan.layout.working_directory
    }

    fn take_side_pipes(&mut self) -> Option<SidePipes> {
        self.side_pipes.take()
    }

    fn take_side_socket(&mut self) -> Option<SideSocket> {
        self.side_socket.take()
    }

    async fn exec(&self, command: Vec<String>) -> Result<Process> {
        ensure!(self.init.is_running(), "the sandbox has stopped");
        Ok(launch(LaunchRequest {
            plan: self.plan.clone(),
            command,
            beside: Some(self.init.pid()),
            handed: Vec::new(),
        })
        .await?
        .1)
    }

    async fn start_mounter(&self, folder: &Path, _git_folder: Option<&Path>) -> Result<Mounter> {
        ensure!(self.init.is_running(), "the sandbox has stopped");
        // In a group of its own, so that Ctrl+C in the terminal does not end it.
        let process = process::spawn(Command::new(&self.python).args(Mounter::arguments()).process_group(0))?;
        Mounter::set_up(process, self.init.pid().into(), folder, folder, &self.plan.layout).await
    }

    async fn stop(&self) {
        self.init.stop().await;
    }
}

async fn launch(request: LaunchRequest) -> Result<(FirstProcess, Process)> {
    FirstProcess::launch("native", launcher::COMMAND, &request, request.handed.clone()).await
}
