//! Isolated processes: in a container or a pod, in Linux namespaces of our own making, or under Landlock.
//! Each is a [`Backend`], and [`Backends`] chooses the one that the settings ask for.

mod capabilities;
mod container;
mod kubernetes;
#[cfg(target_os = "linux")]
pub mod landlock;
mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod mounter;
#[cfg(target_os = "linux")]
pub mod native;
mod process;
mod side_pipes;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod side_socket;
mod time_zone;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
pub use capabilities::Capabilities;
use capabilities::LIMITS;
pub use container::Engine;
pub use kubernetes::{Cluster, finish};
pub use layout::SandboxOptions;
pub use mounter::{Access, BrokerLink, GitRules, HostPaths, Mask, Masks, Mounter, WriteRules};
pub use process::{Chunk, KILLED, Process};
pub use side_pipes::SidePipes;
pub use side_socket::SideSocket;
use tokio::sync::OnceCell;

use crate::config::{PodSettings, SandboxKind, SandboxSettings};
use crate::util::locked;

const WORKING_DIRECTORY: &str = "/app";
/// Whom a sandbox runs as when it must not run as the user, as when that is root.
const NOBODY: u32 = 65534;

/// Receives a line about long work, such as pulling an image. Each replaces the one before.
pub type Progress<'a> = &'a (dyn Fn(String) + Send + Sync);

/// A Python that runs both in a sandbox and on the host.
pub struct HostPython {
    pub program: PathBuf,
    /// Its own account, with the date of its build.
    pub version: String,
    /// With an extension added, a file for what is worth keeping about it.
    pub cache: PathBuf,
}

/// A way of making sandboxes.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Such as `docker python:3.12-slim`.
    fn label(&self) -> String;

    fn capabilities(&self) -> Capabilities;

    /// Whether it can mount sandbook's own folders, which the user has not arranged for it to see.
    fn mounts_own_folders(&self) -> bool {
        self.capabilities().mounts
    }

    /// Whether it can show a host folder with parts of it hidden, through [`Sandbox::start_mounter`].
    fn shares_folders(&self) -> bool {
        self.capabilities().mounts
    }

    /// The same backend for another image, if it needs no preparing for that.
    fn with_image(&self, _image: &str) -> Option<Arc<dyn Backend>> {
        None
    }

    /// What it leaves in sight or cannot offer, unlike the others.
    fn caveat(&self) -> Option<&'static str> {
        None
    }

    /// The program that starts Python inside.
    fn python(&self) -> Result<String>;

    fn host_python(&self) -> Option<HostPython> {
        None
    }

    /// Host paths whose code it runs outside a sandbox, and which no cell may therefore change.
    fn host_programs(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Fails if its engine or cluster no longer answers.
    async fn ping(&self) -> Result<()> {
        Ok(())
    }

    /// Starts `command` in a new sandbox, which lasts until the command ends. The command adopts the sandbox's
    /// orphans, and must end when its input does: that is what removes a sandbox after sandbook is killed.
    async fn start(&self, command: Vec<String>, options: SandboxOptions) -> Result<(Box<dyn Sandbox>, Process)>;
}

#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Where its commands start.
    fn working_directory(&self) -> &Path;

    fn take_side_pipes(&mut self) -> Option<SidePipes> {
        None
    }

    fn take_side_socket(&mut self) -> Option<SideSocket> {
        None
    }

    /// Runs another command beside the first, with the same isolation.
    async fn exec(&self, command: Vec<String>) -> Result<Process>;

    /// For giving it a host folder, at the same path. It must have been started with [`SandboxOptions::may_share`].
    /// Outside that folder, a container can be [shown](Mounter::show) only `git_folder`.
    async fn start_mounter(&self, _folder: &Path, _git_folder: Option<&Path>) -> Result<Mounter> {
        bail!("this sandbox cannot mount the host's folders")
    }

    /// Ends every process, and returns when they are gone.
    async fn stop(&self);
}

/// The backend that the settings ask for, chosen at its first use. A choice that failed is made again.
pub struct Backends {
    settings: SandboxSettings,
    chosen: OnceCell<Arc<dyn Backend>>,
    last_failure: Mutex<Option<StartFailure>>,
}

#[derive(Clone)]
pub struct StartFailure {
    pub reason: String,
    pub time: Instant,
}

impl Backends {
    pub fn new(settings: &SandboxSettings) -> Self {
        Self { settings: settings.clone(), chosen: OnceCell::new(), last_failure: Mutex::default() }
    }

    /// Takes the outcome of an attempt to make a sandbox as the settings describe it.
    pub fn note_start<T>(&self, outcome: &Result<T>) {
        let failure = |error| StartFailure { reason: format!("{error:#}"), time: Instant::now() };
        *locked(&self.last_failure) = outcome.as_ref().err().map(failure);
    }

    /// `None` if a sandbox has been made since.
    pub fn last_failure(&self) -> Option<StartFailure> {
        locked(&self.last_failure).clone()
    }

    pub async fn get(&self, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
        self.chosen.get_or_try_init(|| choose(&self.settings, progress)).await.cloned()
    }

    /// For an image that a caller named. It takes an engine even where cells need none.
    pub async fn for_image(&self, image: String, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
        if self.settings.kind == SandboxKind::Kubernetes
            && let Some(backend) = self.get(progress).await?.with_image(&image)
        {
            return Ok(backend);
        }
        let kind = self.settings.kind.or_any_engine();
        container(&SandboxSettings { image: Some(image), kind, python: None, ..self.settings.clone() }, progress).await
    }
}

async fn choose(settings: &SandboxSettings, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
    let named_image = settings.image.as_deref();
    match settings.kind {
        kind if kind.is_built_in() => {
            if let Some(image) = named_image {
                tracing::warn!("the image {image} is not used, because the sandbox is no container");
            }
            built_in(settings).await
        }
        SandboxKind::Kubernetes => {
            if let Some(python) = &settings.python {
                tracing::warn!("{} is not used, because the sandbox is a pod", python.display());
            }
            check_settings(kubernetes::Pods::new(settings).await?, settings)
        }
        SandboxKind::Auto if named_image.is_none() && settings.python.is_some() => built_in(settings).await,
        SandboxKind::Auto if named_image.is_none() => match container(settings, progress).await {
            Ok(backend) => Ok(backend),
            Err(no_container) => {
                tracing::info!("trying the native sandbox: {no_container:#}");
                let chosen = built_in(settings).await;
                chosen.or_else(|no_other| bail!("{no_other:#}\nA container is no way out: {no_container:#}"))
            }
        },
        _ => container(settings, progress).await,
    }
}

async fn container(settings: &SandboxSettings, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
    let engine = Engine::find_with(settings.kind, Some(&settings.cache)).await?;
    engine.ensure_image(settings.image(), progress).await?;
    if let Some(python) = &settings.python {
        tracing::warn!("{} is not used, because the sandbox is a container", python.display());
    }
    check_settings(container::Containers { engine, settings: settings.clone() }, settings)
}

/// Refuses a backend that would ignore one of the settings.
fn check_settings(backend: impl Backend + 'static, settings: &SandboxSettings) -> Result<Arc<dyn Backend>> {
    let capabilities = backend.capabilities();
    let label = backend.label();
    ensure!(
        capabilities.mounts || settings.mounts.is_empty(),
        "the sandbox ({label}) cannot mount the host's folders, so it cannot honour --mount. Choose another --sandbox."
    );
    if settings.kind != SandboxKind::Kubernetes
        && let Some(name) = PodSettings::NAMES.iter().find(|name| settings.given.contains(name))
    {
        bail!(
            "the sandbox ({label}) is no pod, so it cannot honour --{name}. Leave that out, or use --sandbox kubernetes."
        );
    }
    for limit in LIMITS.into_iter().filter(|limit| !capabilities.limits.contains(limit)) {
        let lack = format!("the sandbox ({label}) cannot enforce --{limit}, because it has no cgroup for that");
        ensure!(!settings.given.contains(&limit), "{lack}. Leave the setting out, or choose another --sandbox.");
        if limit != "cpus" {
            tracing::warn!("{lack}");
        }
    }
    Ok(Arc::new(backend))
}

#[cfg(target_os = "linux")]
async fn built_in(settings: &SandboxSettings) -> Result<Arc<dyn Backend>> {
    let native = async { check_settings(native::Native::new(settings).await?, settings) };
    let landlock = async { check_settings(landlock::Landlock::new(settings).await?, settings) };
    match settings.kind {
        SandboxKind::Native => native.await,
        SandboxKind::Landlock => landlock.await,
        _ => match tokio::join!(native, native::Native::probe(settings)) {
            (Ok(_), Err(refusal)) => {
                tracing::info!("trying the landlock sandbox: {refusal:#}");
                landlock.await.or_else(|no_landlock| bail!("{refusal:#}\nLandlock is no way out: {no_landlock:#}"))
            }
            (native, _) => native,
        },
    }
}

#[cfg(not(target_os = "linux"))]
async fn built_in(_: &SandboxSettings) -> Result<Arc<dyn Backend>> {
    bail!("the native and landlock sandboxes need Linux. Start Docker or Podman.")
}
