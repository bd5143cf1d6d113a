//! Isolated processes: in a Docker or Podman container, or in Linux namespaces of our own making.

mod container;
#[cfg(target_os = "linux")]
pub mod native;

use std::io;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
pub use container::Engine;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use tokio::io::AsyncWrite;
use tokio::sync::OnceCell;

use crate::config::{SandboxKind, SandboxSettings};

pub const WORKING_DIRECTORY: &str = "/app";

/// Receives a line about long work, such as pulling an image. Each replaces the one before.
pub type Progress<'a> = &'a (dyn Fn(String) + Send + Sync);

/// A way of making sandboxes.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Such as `docker python:3.12-slim`.
    fn label(&self) -> String;

    /// The program that starts Python inside.
    fn python(&self) -> Result<String>;

    /// Starts `command` as process 1 of a new sandbox, which lasts until the command ends. The command
    /// must end when its input does: that is what removes a sandbox after sandbook is killed.
    async fn start(&self, command: Vec<String>, room: Room) -> Result<(Box<dyn Sandbox>, Process)>;
}

#[async_trait]
pub trait Sandbox: Send + Sync {
    /// Runs another command beside the first, with the same isolation.
    async fn exec(&self, command: Vec<String>) -> Result<Process>;

    /// Ends every process, and returns when they are gone.
    async fn stop(&self);
}

/// What a sandbox gets beyond the settings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    /// A size for the working directory, which then comes on top of the memory limit.
    pub disk: Option<u64>,
    pub network: bool,
}

pub struct Process {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, io::Result<Chunk>>,
    /// The exit code, to be awaited after the output has ended.
    pub exit: BoxFuture<'static, Option<i64>>,
}

pub enum Chunk {
    Stdout(Bytes),
    Stderr(Bytes),
}

/// The writable folders and their sizes. They live in memory, so together they stay under its limit.
fn writable_folders(settings: &SandboxSettings, room: Room) -> Vec<(&'static str, u64)> {
    let quarter = settings.memory / 4;
    let all = [("/tmp", quarter), (WORKING_DIRECTORY, room.disk.unwrap_or(quarter)), ("/dev/shm", quarter / 2)];
    let is_mounted = |folder: &str| settings.mounts.iter().any(|mount| mount.guest.as_os_str() == folder);
    all.into_iter().filter(|(folder, _)| !is_mounted(folder)).collect()
}

fn memory_limit(settings: &SandboxSettings, room: Room) -> u64 {
    settings.memory + room.disk.unwrap_or(0)
}

fn environment() -> Vec<String> {
    // Numeric libraries start a thread and a buffer for every core, which a large machine's would not fit.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let fixed = ["HOME=/tmp", "USER=sandbox", "LANG=C.UTF-8", "PYTHONUTF8=1", "PYTHONUNBUFFERED=1", "MPLBACKEND=Agg"];
    let derived = [format!("OMP_NUM_THREADS={threads}"), format!("PWD={WORKING_DIRECTORY}")];
    fixed.into_iter().map(str::to_owned).chain(derived).collect()
}

/// The backend that the settings ask for, chosen at its first use. A failure is not remembered.
pub struct Backends {
    settings: SandboxSettings,
    chosen: OnceCell<Arc<dyn Backend>>,
}

impl Backends {
    pub fn new(settings: &SandboxSettings) -> Self {
        Self { settings: settings.clone(), chosen: OnceCell::new() }
    }

    pub async fn get(&self, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
        self.chosen.get_or_try_init(|| choose(&self.settings, progress)).await.cloned()
    }
}

async fn choose(settings: &SandboxSettings, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
    let named_image = settings.image.as_deref();
    match settings.kind {
        SandboxKind::Native => {
            if let Some(image) = named_image {
                tracing::warn!("the image {image} is not used, because the sandbox is native");
            }
            native(settings).await
        }
        SandboxKind::Auto if named_image.is_none() && settings.python.is_some() => native(settings).await,
        SandboxKind::Auto if named_image.is_none() => match container(settings, progress).await {
            Ok(backend) => Ok(backend),
            Err(no_container) => {
                tracing::info!("trying the native sandbox: {no_container:#}");
                let chosen = native(settings).await;
                chosen.or_else(|no_native| bail!("{no_native:#}\nA container is no way out: {no_container:#}"))
            }
        },
        _ => container(settings, progress).await,
    }
}

pub async fn container(settings: &SandboxSettings, progress: Progress<'_>) -> Result<Arc<dyn Backend>> {
    let engine = Engine::find(settings.kind).await?;
    engine.ensure_image(settings.image(), progress).await?;
    if let Some(python) = &settings.python {
        tracing::warn!("{} is not used, because the sandbox is a container", python.display());
    }
    Ok(Arc::new(container::Containers { engine, settings: settings.clone() }))
}

#[cfg(target_os = "linux")]
async fn native(settings: &SandboxSettings) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(native::Native::new(settings).await?))
}

#[cfg(not(target_os = "linux"))]
async fn native(_: &SandboxSettings) -> Result<Arc<dyn Backend>> {
    bail!("the native sandbox needs Linux. Start Docker or Podman.")
}
