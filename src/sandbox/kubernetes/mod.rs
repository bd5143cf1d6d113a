//! Sandboxes that are Kubernetes pods.
//! It writes their manifests, keeps some warm, runs commands in them, and deletes those that have ended.

mod channels;
mod client;
mod cluster;
mod ended_pods;
mod lifecycle;
mod manifest;
mod pod;
mod pool;
mod shell;
mod status;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use async_trait::async_trait;
pub use cluster::Cluster;
pub use lifecycle::finish;
use manifest::{Manifest, PYTHON};
use pod::Pod;
use pool::Pool;
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use super::layout::Layout;
use super::{Backend, Capabilities, LIMITS, Process, Sandbox, SandboxOptions, WORKING_DIRECTORY};
use crate::config::SandboxSettings;

/// A warm pod may use up this part of its lifetime by waiting.
const SHELF_SHARE: u32 = 10;

#[derive(Clone)]
pub struct Pods {
    cluster: Cluster,
    settings: SandboxSettings,
    image: String,
    pool: Arc<OnceLock<Pool>>,
    _collector: Arc<AbortOnDropHandle<()>>,
}

impl Pods {
    pub async fn new(settings: &SandboxSettings) -> Result<Self> {
        let cluster = Cluster::find(settings.pods.namespace.as_deref()).await?;
        let collector = AbortOnDropHandle::new(tokio::spawn(ended_pods::keep_collecting(cluster.clone())));
        let image = settings.image().to_owned();
        Ok(Self { cluster, settings: settings.clone(), image, pool: Arc::default(), _collector: collector.into() })
    }

    async fn warm_or_new(&self, manifest: &Manifest, options: &SandboxOptions) -> Result<(Pod, Process)> {
        if let Some(pool) = self.pool.get()
            && let Some(warm) = pool.take(manifest).await
        {
            return Ok(warm);
        }
        let progress = |line| options.progress.iter().for_each(|progress| progress(String::clone(&line)));
        let start = options.abandoned.run_until_cancelled(Pod::start(&self.cluster, manifest, &progress));
        start.await.context("the pod is no longer needed")?
    }

    /// Only once a pod has started, so that a cluster that refuses them is not asked for many.
    fn fill_pool(&self) -> Result<()> {
        let settings = &self.settings;
        let pods = &self.settings.pods;
        let layout = Layout::new(settings, &self.capabilities(), SandboxOptions::default())?;
        let manifest = Manifest::new(settings, settings.image(), &layout);
        self.pool.get_or_init(|| Pool::new(&self.cluster, manifest, pods.warm, pods.lifetime / SHELF_SHARE));
        Ok(())
    }
}

#[async_trait]
impl Backend for Pods {
    fn label(&self) -> String {
        format!("kubernetes {}", self.image)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            working_directory: WORKING_DIRECTORY.into(),
            mounts: false,
            writes_as_user: false,
            execs: true,
            limits: LIMITS.into(),
        }
    }

    fn with_image(&self, image: &str) -> Option<Arc<dyn Backend>> {
        Some(Arc::new(Self { image: image.to_owned(), ..self.clone() }))
    }

    fn caveat(&self) -> Option<&'static str> {
        Some("The pod could not reach the API service. It has no --mount and no files grant")
    }

    fn python(&self) -> Result<String> {
        Ok(PYTHON.into())
    }

    async fn ping(&self) -> Result<()> {
        self.cluster.list("pods", &[("limit", "1")]).await.map(drop)
    }

    async fn start(&self, command: Vec<String>, options: SandboxOptions) -> Result<(Box<dyn Sandbox>, Process)> {
        let layout = Layout::new(&self.settings, &self.capabilities(), options.clone())?;
        let (pod, shell) = self.warm_or_new(&Manifest::new(&self.settings, &self.image, &layout), &options).await?;
        self.fill_pool()?;
        let running = Running { pod, layout, pids: self.settings.pids };
        let process = running.run_in(shell, &shell::adopting(command)).await;
        Ok((Box::new(running), process))
    }
}

struct Running {
    pod: Pod,
    layout: Layout,
    pids: u64,
}

impl Running {
    async fn run_in(&self, mut shell: Process, command: &[String]) -> Process {
        // If this fails, the output tells why.
        let _ = shell.input.write_all(shell::script(command, &self.layout, self.pids).as_bytes()).await;
        shell
    }
}

#[async_trait]
impl Sandbox for Running {
    fn working_directory(&self) -> &Path {
        &self.layout.working_directory
    }

    async fn exec(&self, command: Vec<String>) -> Result<Process> {
        Ok(self.run_in(self.pod.shell().await?, &command).await)
    }

    async fn stop(&self) {
        self.pod.stop().await;
    }
}
