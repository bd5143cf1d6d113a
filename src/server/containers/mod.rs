//! Sandboxes for any language, as seven tools. This file keeps the sandboxes, `exec` runs commands in them, and
//! `copy` moves files in and out.

mod archive;
mod copy;
mod exec;
mod host_paths;
mod log;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, bail};
use futures::TryStreamExt;
use host_paths::HostPaths;
pub use log::Log;
use rmcp::model::Tool;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::arguments::{Arguments, describe_tool, nonempty_text, required_text, timeout_of};
use crate::config::parse_memory;
use crate::protocol::Reply;
use crate::registry::{Registry, Usage};
use crate::sandbox::{Process, Sandbox, SandboxOptions};
use crate::server::agent::Agent;
use crate::session::Resources;
use crate::util::{files, locked, text};

/// Process 1: waits for its input to end. The subshell makes the shell wait, and so reap orphans.
const INIT_SCRIPT: &str = "until (read line; exit 0); do :; done";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Container tools")]
pub struct ContainerOptions {
    /// Give the container tools' sandboxes a network. Python cells reach only the hosts that are granted
    #[arg(long, global = true, env = "SANDBOOK_NETWORK", value_parser = clap::builder::FalseyValueParser::new())]
    network: bool,
    /// A host folder, besides the workspace, that files may be copied from and to; repeatable
    #[arg(long, global = true, value_name = "DIR", env = "SANDBOOK_ALLOW_PATH")]
    allow_path: Vec<PathBuf>,
    /// The size of /app, which is kept in memory
    #[arg(long, global = true, value_name = "SIZE", default_value = "2g", env = "SANDBOOK_DISK", value_parser = parse_memory)]
    disk: u64,
    /// Sandboxes at one time
    #[arg(long, global = true, value_name = "COUNT", default_value_t = 64, env = "SANDBOOK_MAX_SANDBOXES")]
    max_sandboxes: u16,
}

pub struct Containers {
    resources: Resources,
    options: ContainerOptions,
    host_paths: HostPaths,
    /// Shows commands as cells of the default session.
    reporter: Agent,
    running: Mutex<BTreeMap<String, Arc<Container>>>,
    /// The last few that broke, each with the reason.
    lost: Mutex<VecDeque<(String, String)>>,
    slots: Arc<Semaphore>,
    closing: CancellationToken,
    tasks: TaskTracker,
}

struct Container {
    id: String,
    sandbox: Box<dyn Sandbox>,
    log: Log,
    /// Each tool call holds it.
    usage: Usage,
    stop: CancellationToken,
    gone: CancellationToken,
}

pub fn tools() -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let id = || text("From sandbox_initialize");
    let commands = json!({"type": "array", "items": {"type": "string"}, "description": "Shell commands, run in order"});
    vec![
        describe_tool(
            "sandbox_initialize",
            "Start a sandbox for any language. Its working directory is /app.",
            json!({"image": text("Such as node:22-slim")}),
            &[],
        ),
        describe_tool(
            "sandbox_exec",
            "Run commands in a sandbox, each through sh -c. Stops at the first that fails.",
            json!({"container_id": id(), "commands": commands, "timeout": {"type": "number", "description": "Seconds for them all"}}),
            &["container_id", "commands"],
        ),
        describe_tool(
            "write_file_sandbox",
            "Write a text file in a sandbox.",
            json!({"container_id": id(), "file_name": {"type": "string"}, "file_contents": {"type": "string"}, "dest_dir": text("By default /app")}),
            &["container_id", "file_name", "file_contents"],
        ),
        describe_tool(
            "copy_file",
            "Copy a file from the host into a sandbox.",
            json!({"container_id": id(), "local_src_file": text("Inside the workspace"), "dest_path": text("By default /app/<its name>")}),
            &["container_id", "local_src_file"],
        ),
        describe_tool(
            "copy_project",
            "Copy a folder's contents from the host into a sandbox.",
            json!({"container_id": id(), "local_src_dir": text("Inside the workspace"), "dest_dir": text("By default /app/<its name>")}),
            &["container_id", "local_src_dir"],
        ),
        describe_tool(
            "copy_file_from_sandbox",
            "Copy a file from a sandbox to the host.",
            json!({"container_id": id(), "container_src_path": {"type": "string"}, "local_dest_path": text("Inside the workspace; by default its name")}),
            &["container_id", "container_src_path"],
        ),
        describe_tool("sandbox_stop", "Stop and remove a sandbox.", json!({"container_id": id()}), &["container_id"]),
    ]
}

impl Containers {
    pub fn new(registry: &Arc<Registry>, options: ContainerOptions) -> Arc<Self> {
        let resources = registry.resources().clone();
        Arc::new(Self {
            host_paths: HostPaths::new(&resources.settings, &options.allow_path),
            slots: Arc::new(Semaphore::new(options.max_sandboxes.into())),
            resources,
            options,
            reporter: Agent::new(registry.clone(), None),
            running: Mutex::default(),
            lost: Mutex::default(),
            closing: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    pub fn ids(&self) -> Vec<String> {
        locked(&self.running).keys().cloned().collect()
    }

    fn find(&self, id: &str) -> Result<Arc<Container>> {
        let unknown = || {
            if let Some((_, reason)) = locked(&self.lost).iter().find(|(lost, _)| lost == id) {
                return anyhow!("The sandbox {id} is gone: {reason}. Use sandbox_initialize.");
            }
            anyhow!(
                "There is no sandbox {:?}: it was stopped, or not made here. Use sandbox_initialize.",
                text::shorten(id, 80)
            )
        };
        locked(&self.running).get(id).cloned().ok_or_else(unknown)
    }

    pub fn log(&self, id: &str) -> Result<Log> {
        Ok(self.find(id)?.log.clone())
    }

    pub async fn call(self: &Arc<Self>, tool: &str, arguments: &Arguments) -> Result<Reply> {
        let success = |text| Reply { text, ..Reply::default() };
        if tool == "sandbox_initialize" {
            // In a task, so that a client that leaves cannot strand a half-made container.
            let image = nonempty_text(arguments, "image")?.map(str::to_owned);
            let id = self.tasks.spawn(self.clone().initialize(image)).await??;
            return Ok(success(format!("Container initialized successfully with ID: {id}\ncontainer_id: {id}")));
        }
        let container = self.find(required_text(arguments, "container_id")?)?;
        let _in_use = container.usage.hold();
        let timeout = self.resources.settings.timeout_for(timeout_of(arguments)?);
        match tool {
            "sandbox_exec" => exec::run(&container, &commands_of(arguments)?, timeout, &self.reporter).await,
            "sandbox_stop" => {
                container.stop.cancel();
                container.gone.cancelled().await;
                Ok(success(format!("Successfully stopped and removed container: {}", container.id)))
            }
            _ => match tokio::time::timeout(timeout, self.copy(&*container.sandbox, tool, arguments)).await {
                Ok(outcome) => outcome.map(success),
                Err(_) => bail!("Timed out after {}.", text::duration(timeout)),
            },
        }
    }

    async fn copy(&self, sandbox: &dyn Sandbox, tool: &str, arguments: &Arguments) -> Result<String> {
        let required = |name| required_text(arguments, name);
        let optional = |name| nonempty_text(arguments, name);
        let host = &self.host_paths;
        match tool {
            "write_file_sandbox" => {
                copy::write(sandbox, required("file_name")?, required("file_contents")?, optional("dest_dir")?).await
            }
            "copy_file" => copy::file_in(sandbox, host, required("local_src_file")?, optional("dest_path")?).await,
            "copy_project" => copy::folder_in(sandbox, host, required("local_src_dir")?, optional("dest_dir")?).await,
            _ => {
                let source = required("container_src_path")?;
                copy::file_out(sandbox, host, source, optional("local_dest_path")?, self.options.disk).await
            }
        }
    }

    async fn initialize(self: Arc<Self>, image: Option<String>) -> Result<String> {
        let full = |_| {
            anyhow!("There are {} sandboxes already (--max-sandboxes). Stop one first.", self.options.max_sandboxes)
        };
        let slot = self.slots.clone().try_acquire_owned().map_err(full)?;
        let progress = |line| tracing::debug!("{line}");
        let has_default_image = image.is_none();
        let backend = async {
            match image {
                Some(image) => self.resources.backends.for_image(image, &progress).await,
                None => self.resources.backends.get(&progress).await,
            }
        };
        let backend = self.closing.run_until_cancelled(backend).await.context("The service is shutting down.")??;
        if !backend.capabilities().execs {
            let label = backend.label();
            anyhow::bail!("The sandbox ({label}) runs cells only. Name an image, or choose another --sandbox.");
        }
        let id = files::new_secret()?[..24].to_owned();
        let disk = Some(self.options.disk);
        let network = self.options.network;
        let extras = SandboxOptions { disk, network, abandoned: self.closing.clone(), ..SandboxOptions::default() };
        let started = backend.start(["sh", "-c", INIT_SCRIPT].map(String::from).into(), extras).await;
        // A success does not show that Python starts.
        if has_default_image && started.is_err() {
            self.resources.backends.note_start(&started);
        }
        let (sandbox, init) = started?;
        let container = Arc::new(Container {
            id: id.clone(),
            sandbox,
            log: Log::default(),
            usage: Usage::new(self.resources.settings.idle_timeout),
            stop: self.closing.child_token(),
            gone: CancellationToken::new(),
        });
        locked(&self.running).insert(id.clone(), container.clone());
        tracing::info!("started the sandbox {id} ({})", backend.label());
        self.tasks.clone().spawn(async move {
            if let Err(reason) = container.wait_for_end(init).await {
                let mut lost = locked(&self.lost);
                lost.push_front((container.id.clone(), reason.to_string()));
                lost.truncate(self.options.max_sandboxes.into());
            }
            locked(&self.running).remove(&container.id);
            container.sandbox.stop().await;
            container.log.close();
            drop(slot);
            tracing::info!("removed the sandbox {}", container.id);
            container.gone.cancel();
        });
        Ok(id)
    }

    pub async fn stop_all(&self) {
        self.closing.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Container {
    /// Returns when the sandbox should go: it was stopped, it died, or it has been idle.
    async fn wait_for_end(&self, Process { input: _input, output, .. }: Process) -> std::io::Result<()> {
        tokio::select! {
            () = self.stop.cancelled() => Ok(()),
            ended = output.try_for_each(|_| std::future::ready(Ok(()))) => ended,
            () = self.usage.until_idle() => Ok(()),
        }
    }
}

fn commands_of(arguments: &Arguments) -> Result<Vec<String>> {
    let commands = match arguments.get("commands") {
        Some(Value::String(command)) => Some(vec![command.clone()]),
        Some(Value::Array(commands)) => commands.iter().map(|command| command.as_str().map(str::to_owned)).collect(),
        _ => None,
    };
    match commands {
        Some(commands) if !commands.is_empty() => Ok(commands),
        _ => bail!("The argument `commands` must be a string, or a list of at least one."),
    }
}
