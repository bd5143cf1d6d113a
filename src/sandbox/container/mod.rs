//! Sandboxes that are Docker or Podman containers.
//! It finds an engine that answers, gets the image, and talks to both over the Docker API.

mod addresses;
mod engine;
mod handle;
mod images;
mod info;
mod mounter;
mod mounts;

use std::path::Path;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType};
use bollard::query_parameters::CreateContainerOptions;
pub use engine::Engine;
use futures::future::OptionFuture;
use handle::Container;
use tokio::sync::Mutex;

use super::layout::Layout;
use super::{Backend, Capabilities, Mounter, NOBODY, Process, Sandbox, SandboxOptions, WORKING_DIRECTORY};
use crate::config::SandboxSettings;

const PYTHON: &str = "python3";

#[derive(Clone)]
pub struct Containers {
    pub engine: Engine,
    pub settings: SandboxSettings,
}

impl Containers {
    fn body(&self, command: Vec<String>, layout: &Layout) -> ContainerCreateBody {
        let settings = &self.settings;
        let plain = self.plain_body();
        let memory = layout.memory as i64;
        let (uid, gid) = user(layout);
        // Older runtimes give a tmpfs the mode of the folder beneath it, so the user has to own it.
        let owner = if self.engine.name == "podman" { "U,notmpcopyup".into() } else { format!("uid={uid},gid={gid}") };
        let tmpfs = layout.scratch.iter().map(|(folder, size)| {
            (folder.display().to_string(), format!("rw,exec,nosuid,nodev,mode=1777,size={size},{owner}"))
        });
        let mounts =
            layout.mounts.iter().map(|mount| bind(&mount.host, mount.guest.display().to_string(), mount.writable));
        let mut security = vec!["no-new-privileges".to_owned()];
        if layout.uses_host_files {
            // SELinux would refuse the user's files unless they were relabelled, which would change them for good.
            security.push("label=disable".into());
        }
        let keeps_id = uid != NOBODY && self.can_keep_id();
        let host_config = HostConfig {
            network_mode: (!layout.network).then(|| "none".into()),
            // The kernel's own name server. Podman refuses this setting without a network.
            dns: (!layout.network && self.engine.name == "docker").then(|| vec!["127.0.0.1".into()]),
            tmpfs: Some(tmpfs.collect()),
            mounts: Some(mounts.collect()),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(security),
            userns_mode: keeps_id.then(|| "keep-id".into()),
            memory: Some(memory),
            memory_swap: Some(memory),
            pids_limit: Some(settings.pids as i64),
            nano_cpus: settings.cpus.map(|cpus| (cpus * 1e9) as i64),
            ..plain.host_config.unwrap_or_default()
        };
        ContainerCreateBody {
            entrypoint: Some(command),
            user: Some(format!("{uid}:{gid}")),
            env: Some(layout.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            working_dir: Some(layout.working_directory.display().to_string()),
            host_config: Some(host_config),
            ..plain
        }
    }

    /// Whether a rootless engine can give the user their own id inside, instead of root's.
    fn can_keep_id(&self) -> bool {
        self.engine.is_rootless && self.engine.name == "podman"
    }

    /// What every container has: it is attached, and goes when its command ends.
    fn plain_body(&self) -> ContainerCreateBody {
        let host_config = HostConfig {
            network_mode: Some("none".into()),
            readonly_rootfs: Some(true),
            auto_remove: Some(true),
            init: Some(false),
            // Any other driver would write every frame to disk.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..Default::default()
        };
        ContainerCreateBody {
            image: Some(self.settings.image().to_owned()),
            cmd: Some(Vec::new()),
            hostname: Some("sandbook".into()),
            labels: Some([("sandbook.pid".to_owned(), std::process::id().to_string())].into()),
            healthcheck: Some(HealthConfig { test: Some(vec!["NONE".into()]), ..Default::default() }),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            tty: Some(false),
            host_config: Some(host_config),
            ..Default::default()
        }
    }

    async fn launch(&self, mut body: ContainerCreateBody) -> Result<(Container, Process)> {
        if self.engine.name == "podman" {
            body.host_config.iter_mut().try_for_each(keep_commas_in_paths)?;
        }
        let docker = self.engine.docker.clone();
        let image = self.settings.image();
        let program = body.entrypoint.iter().flatten().next().cloned().unwrap_or_default();
        let name = format!("sandbook-{:016x}", fastrand::u64(..));
        let options = CreateContainerOptions { name: Some(name), ..Default::default() };
        let created = docker.create_container(Some(options), body).await;
        let created =
            created.map_err(|error| self.engine.explain(&format!("create a container from {image}"), error))?;
        let container = Container::new(docker, created.id);
        match container.attach_and_start().await {
            Ok(process) => Ok((container, process)),
            Err(error) => {
                container.remove().await;
                Err(error.context(format!("cannot start {program} in the image {image}. Choose an image that has it")))
            }
        }
    }
}

fn bind(source: &Path, target: String, is_writable: bool) -> Mount {
    Mount {
        source: Some(source.display().to_string()),
        target: Some(target),
        typ: Some(MountType::BIND),
        read_only: Some(!is_writable),
        ..Default::default()
    }
}

/// Podman joins a mount's fields with commas and splits them again, which would turn part of a path into an option.
fn keep_commas_in_paths(config: &mut HostConfig) -> Result<()> {
    let paths_of = |mount: &Mount| [&mount.source, &mount.target].map(|path| path.clone().unwrap_or_default());
    let Some(mounts) = &mut config.mounts else { return Ok(()) };
    for mount in mounts.extract_if(.., |mount| paths_of(mount).concat().contains([',', '"'])) {
        let [source, target] = paths_of(&mount);
        ensure!(
            !source.contains(':') && !target.contains(':'),
            "podman cannot mount {source}: rename it without the colon"
        );
        let mode = if mount.read_only == Some(true) { "ro" } else { "rw" };
        config.binds.get_or_insert_default().push(format!("{source}:{target}:{mode}"));
    }
    Ok(())
}

/// Mounted files are the user's, so only their own id can use them.
fn user(layout: &Layout) -> (u32, u32) {
    let uid = nix::unistd::geteuid();
    let gid = nix::unistd::getegid();
    if layout.uses_host_files && !uid.is_root() { (uid.as_raw(), gid.as_raw()) } else { (NOBODY, NOBODY) }
}

#[async_trait]
impl Backend for Containers {
    fn label(&self) -> String {
        format!("{} {}", self.engine.name, self.settings.image())
    }

    fn capabilities(&self) -> Capabilities {
        let engine = &self.engine;
        Capabilities {
            working_directory: WORKING_DIRECTORY.into(),
            mounts: engine.is_local,
            execs: true,
            // Rootless Docker gives the user's id to the container's root alone.
            writes_as_user: !engine.is_rootless || self.can_keep_id(),
            limits: engine.limits.clone(),
        }
    }

    fn mounts_own_folders(&self) -> bool {
        self.engine.is_local && !self.engine.is_outside
    }

    fn python(&self) -> Result<String> {
        Ok(PYTHON.into())
    }

    async fn ping(&self) -> Result<()> {
        self.engine.ping().await
    }

    async fn start(&self, command: Vec<String>, options: SandboxOptions) -> Result<(Box<dyn Sandbox>, Process)> {
        let layout = Layout::new(&self.settings, &self.capabilities(), options)?;
        let (container, process) = self.launch(self.body(command, &layout)).await?;
        if let Err(error) = self.engine.check_mounts(container.id(), &self.settings.mounts).await {
            container.remove().await;
            return Err(error);
        }
        Ok((Box::new(Running { backend: self.clone(), container, layout, mounter: Mutex::default() }), process))
    }
}

struct Running {
    backend: Containers,
    container: Container,
    layout: Layout,
    mounter: Mutex<Option<Container>>,
}

#[async_trait]
impl Sandbox for Running {
    fn working_directory(&self) -> &Path {
        &self.layout.working_directory
    }

    async fn exec(&self, command: Vec<String>) -> Result<Process> {
        self.container.exec(command).await
    }

    async fn start_mounter(&self, folder: &Path, git_folder: Option<&Path>) -> Result<Mounter> {
        let pid = self.container.pid().await?;
        let body = mounter::body(self.backend.plain_body(), folder, git_folder);
        let (helper, process) = self.backend.launch(body).await?;
        let earlier = self.mounter.lock().await.replace(helper);
        if let Some(earlier) = earlier {
            earlier.remove().await;
        }
        Mounter::set_up(process, pid, mounter::SOURCE.as_ref(), folder, &self.layout).await
    }

    async fn stop(&self) {
        let helper = self.mounter.lock().await.take();
        tokio::join!(self.container.remove(), OptionFuture::from(helper.as_ref().map(Container::remove)));
    }
}
