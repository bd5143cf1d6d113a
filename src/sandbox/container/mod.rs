//! Sandboxes that are Docker or Podman containers.

mod engine;
mod images;

use std::io;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::models::{
    ContainerCreateBody, ExecConfig, HealthConfig, HostConfig, HostConfigLogConfig, Mount, MountType,
};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions};
pub use engine::Engine;
use futures::{FutureExt, Stream, StreamExt};

use super::{Backend, Chunk, Process, Room, Sandbox, WORKING_DIRECTORY};
use crate::config::SandboxSettings;

const NOBODY: u32 = 65534;
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Containers {
    pub engine: Engine,
    pub settings: SandboxSettings,
}

impl Containers {
    fn body(&self, command: Vec<String>, room: Room) -> ContainerCreateBody {
        let settings = &self.settings;
        let memory = super::memory_limit(settings, room) as i64;
        let (uid, gid) = self.user();
        // Older runtimes give a tmpfs the mode of the folder beneath it, so the user has to own it.
        let owner = if self.engine.name == "podman" { "U,notmpcopyup".into() } else { format!("uid={uid},gid={gid}") };
        let tmpfs = super::writable_folders(settings, room)
            .into_iter()
            .map(|(folder, size)| (folder.to_owned(), format!("rw,exec,nosuid,nodev,mode=1777,size={size},{owner}")));
        let mounts = settings.mounts.iter().map(|mount| Mount {
            source: Some(mount.host.display().to_string()),
            target: Some(mount.guest.display().to_string()),
            typ: Some(MountType::BIND),
            read_only: Some(!mount.writable),
            ..Default::default()
        });
        let host_config = HostConfig {
            network_mode: (!room.network).then(|| "none".into()),
            readonly_rootfs: Some(true),
            tmpfs: Some(tmpfs.collect()),
            mounts: Some(mounts.collect()),
            cap_drop: Some(vec!["ALL".into()]),
            security_opt: Some(vec!["no-new-privileges".into()]),
            memory: Some(memory),
            memory_swap: Some(memory),
            pids_limit: Some(settings.pids as i64),
            nano_cpus: settings.cpus.map(|cpus| (cpus * 1e9) as i64),
            auto_remove: Some(true),
            init: Some(false),
            // Any other driver would write every frame to disk.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            ..Default::default()
        };
        ContainerCreateBody {
            image: Some(settings.image().to_owned()),
            entrypoint: Some(command),
            cmd: Some(Vec::new()),
            user: Some(format!("{uid}:{gid}")),
            env: Some(super::environment()),
            hostname: Some("sandbook".into()),
            working_dir: Some(WORKING_DIRECTORY.into()),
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

    /// Mounted files are the user's, so only their own id can use them.
    fn user(&self) -> (u32, u32) {
        let (uid, gid) = (nix::unistd::geteuid(), nix::unistd::getegid());
        if self.settings.mounts.is_empty() || uid.is_root() { (NOBODY, NOBODY) } else { (uid.as_raw(), gid.as_raw()) }
    }
}

#[async_trait]
impl Backend for Containers {
    fn label(&self) -> String {
        format!("{} {}", self.engine.name, self.settings.image())
    }

    fn python(&self) -> Result<String> {
        Ok("python3".into())
    }

    async fn start(&self, command: Vec<String>, room: Room) -> Result<(Box<dyn Sandbox>, Process)> {
        let (docker, image) = (self.engine.docker.clone(), self.settings.image());
        let program = command.first().cloned().unwrap_or_default();
        let name = format!("sandbook-{:016x}", fastrand::u64(..));
        let options = CreateContainerOptions { name: Some(name), ..Default::default() };
        let created = docker.create_container(Some(options), self.body(command, room)).await;
        let created =
            created.map_err(|error| self.engine.explain(&format!("create a container from {image}"), error))?;
        let container = Container { docker, id: created.id };
        match container.attach_and_start().await {
            Ok(process) => Ok((Box::new(container), process)),
            Err(error) => {
                container.stop().await;
                Err(error.context(format!("cannot start {program} in the image {image}. Choose an image that has it")))
            }
        }
    }
}

struct Container {
    docker: Docker,
    id: String,
}

impl Container {
    async fn attach_and_start(&self) -> Result<Process> {
        let options = AttachContainerOptions {
            stdin: true,
            stdout: true,
            stderr: true,
            stream: true,
            logs: false,
            // Podman would otherwise take Ctrl+P Ctrl+Q in the data as an order to detach.
            detach_keys: Some(String::new()),
        };
        let attached = self.docker.attach_container(&self.id, Some(options)).await?;
        self.docker.start_container(&self.id, None).await?;
        Ok(Process { input: attached.input, output: chunks(attached.output).boxed(), exit: async { None }.boxed() })
    }
}

#[async_trait]
impl Sandbox for Container {
    async fn exec(&self, command: Vec<String>) -> Result<Process> {
        let config = ExecConfig {
            cmd: Some(command),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            detach_keys: Some(String::new()),
            ..Default::default()
        };
        let exec = self.docker.create_exec(&self.id, config).await?.id;
        let StartExecResults::Attached { output, input } = self.docker.start_exec(&exec, None).await? else {
            anyhow::bail!("the engine did not attach to the command");
        };
        let docker = self.docker.clone();
        // The stream can end a moment before the engine has noted the exit, and no call waits for that.
        let exit = async move {
            for pause in (0..10).map(|attempt| Duration::from_millis(4 << attempt)) {
                let state = docker.inspect_exec(&exec).await.ok()?;
                if state.running != Some(true) {
                    return state.exit_code;
                }
                tokio::time::sleep(pause).await;
            }
            None
        };
        Ok(Process { input, output: chunks(output).boxed(), exit: exit.boxed() })
    }

    async fn stop(&self) {
        let remove = async {
            // Podman's forced removal asks nicely first and waits, so kill beforehand.
            let _ = self.docker.kill_container(&self.id, None).await;
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            if self.docker.remove_container(&self.id, Some(options)).await.is_err() {
                // The engine is removing it already.
                let removed = bollard::query_parameters::WaitContainerOptions { condition: "removed".into() };
                self.docker.wait_container(&self.id, Some(removed)).next().await;
            }
        };
        let _ = tokio::time::timeout(STOP_TIMEOUT, remove).await;
    }
}

fn chunks(
    output: impl Stream<Item = Result<LogOutput, bollard::errors::Error>>,
) -> impl Stream<Item = io::Result<Chunk>> {
    output.map(|frame| match frame.map_err(io::Error::other)? {
        LogOutput::StdErr { message } => Ok(Chunk::Stderr(message)),
        other => Ok(Chunk::Stdout(other.into_bytes())),
    })
}
