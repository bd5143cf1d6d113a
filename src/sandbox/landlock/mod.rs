//! The sandbox for where namespaces are refused. Landlock closes files and TCP, and seccomp closes the rest.
//! Its [`launcher`] does what a PID namespace would, by tracing every process, and judges the calls that neither can.
//! What mounts would do is in [`files`].

mod broker;
mod caller;
pub(super) mod fd_passing;
mod files;
mod filter;
mod folders;
mod handles;
pub mod launcher;
mod network;
mod process_tree;
mod registers;
mod request;
mod ruleset;
mod thread;
mod watch;

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use folders::Root;
use request::LaunchRequest;
use tokio::process::Command;

use super::layout::Layout;
use super::linux::confine;
use super::linux::identity::enforced_limits;
use super::linux::plan::Plan;
use super::linux::process::{self, FirstProcess};
use super::linux::python::Python;
use super::{Backend, Capabilities, HostPython, Mounter, Process, Sandbox, SandboxOptions};
use crate::config::{self, SandboxSettings};

const OLDEST_ABI: u32 = 4;
/// For tests: the newest version of Landlock to use.
const ABI_CAP: &str = "SANDBOOK_LANDLOCK_ABI";
const CAVEAT: &str = "Cells can tell whether a path exists, with its size, owner and times, and which process ids \
    are in use. They cannot use /proc, UDP or IPv6";

pub struct Landlock {
    settings: SandboxSettings,
    python: Python,
    abi: u32,
}

impl Landlock {
    pub async fn new(settings: &SandboxSettings) -> Result<Self> {
        let cap = config::variable(ABI_CAP).and_then(|cap| cap.parse().ok()).unwrap_or(u32::MAX);
        let abi = ruleset::abi().min(cap);
        ensure!(
            abi >= OLDEST_ABI,
            "the landlock sandbox needs version {OLDEST_ABI} of Landlock (Linux 6.7, with Landlock enabled), and \
             this system offers {}. Use --sandbox docker or --sandbox podman.",
            if abi == 0 { "none".into() } else { format!("version {abi}") }
        );
        if let Some(cpus) = settings.cpus.filter(|cpus| cpus.fract() != 0.0) {
            bail!(
                "--cpus {cpus} needs a cgroup, which the landlock sandbox lacks. Use a whole number, or a container."
            );
        }
        let python = Python::find(settings.python.as_deref(), settings).await?;
        Ok(Self { python, settings: settings.clone(), abi })
    }
}

#[async_trait]
impl Backend for Landlock {
    fn label(&self) -> String {
        "landlock".into()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            working_directory: std::env::temp_dir(),
            mounts: false,
            writes_as_user: true,
            execs: false,
            limits: enforced_limits(),
        }
    }

    fn shares_folders(&self) -> bool {
        true
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(CAVEAT)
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

    async fn start(&self, command: Vec<String>, mut options: SandboxOptions) -> Result<(Box<dyn Sandbox>, Process)> {
        ensure!(!options.network, "the landlock sandbox cannot honour --network");
        let root = Root::new()?;
        let folders = root.folders();
        options.working_directory.get_or_insert(folders.work());
        let text = |path: PathBuf| path.into_os_string().into_string().ok().context("TMPDIR is not UTF-8");
        let variables = [
            ("SANDBOOK_SANDBOX", self.label()),
            ("SANDBOOK_TEMPORARY", text(folders.temporary())?),
            ("SANDBOOK_SHARED_MEMORY", text(folders.shared_memory())?),
            ("SANDBOOK_PROXY", format!("{} {}", request::PROXY_FD, request::PROXY_PORT)),
            // Git gives up on a config that exists and cannot be read.
            ("GIT_CONFIG_SYSTEM", text(folders.git_config())?),
        ];
        options.variables.extend(variables.map(|(name, value)| (name.to_owned(), value)));
        let workspace = options.may_share.clone();
        let plan = Plan::new(&self.settings, &self.capabilities(), &self.python, options)?;
        let layout = plan.layout.clone();
        let (launcher, its_end) = UnixStream::pair()?;
        let request = LaunchRequest { plan, command, folders, abi: self.abi, workspace, mounter: its_end.as_raw_fd() };
        let (first, process) =
            FirstProcess::launch("landlock", launcher::COMMAND, &request, vec![request.mounter]).await?;
        Ok((Box::new(Domain { layout, python: self.python()?, first, launcher, _root: root }), process))
    }
}

struct Domain {
    layout: Layout,
    python: String,
    first: FirstProcess,
    /// For the mounter, which has the launcher do what mounts do elsewhere.
    launcher: UnixStream,
    /// The launcher removes it, unless the launcher is killed.
    _root: Root,
}

#[async_trait]
impl Sandbox for Domain {
    fn working_directory(&self) -> &Path {
        &self.layout.working_directory
    }

    async fn exec(&self, _: Vec<String>) -> Result<Process> {
        bail!("the landlock sandbox runs one command only")
    }

    async fn start_mounter(&self, folder: &Path, _git_folder: Option<&Path>) -> Result<Mounter> {
        ensure!(self.first.is_running(), "the sandbox has stopped");
        let launcher = self.launcher.as_raw_fd();
        let mut command = Command::new(&self.python);
        // In a group of its own, so that Ctrl+C in the terminal does not end it.
        command.args(["-X", &format!("launcher={launcher}")]).args(Mounter::arguments()).process_group(0);
        // SAFETY: it only makes system calls.
        unsafe { command.pre_exec(move || Ok(confine::keep_across_exec(&[launcher])?)) };
        let process = process::spawn(&mut command)?;
        Mounter::set_up(process, self.first.pid().into(), folder, folder, &self.layout).await
    }

    async fn stop(&self) {
        self.first.stop().await;
    }
}
