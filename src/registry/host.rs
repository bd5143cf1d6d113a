//! A session in a process of its own, which no signal to its starter or its starter's group reaches.
//!
//! The starter writes a [`StartRequest`] to the host's input and reads a [`Report`] from its output. It holds the session
//! until it writes another line or goes. A named session lives on after that; an unnamed one ends with its starter.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, Command};
use tokio::task::JoinHandle;

use super::directory::Claim;
use super::hosted::{Hosted, HostingOptions};
use crate::config;
use crate::session::Resources;

pub const COMMAND: &str = "__session";
pub const DETACH: &str = "__detach";

#[derive(Serialize, Deserialize)]
pub struct StartRequest {
    /// The starter's command line, from which the host reads the same settings.
    pub arguments: Vec<OsString>,
    pub workspace: OsString,
    pub name: Option<String>,
}

#[derive(Serialize, Deserialize)]
enum Report {
    Listening(PathBuf),
    /// Another process hosts that name.
    Taken,
    Failed(String),
}

/// The starter's end.
pub struct Host {
    socket: PathBuf,
    input: ChildStdin,
    process: JoinHandle<()>,
}

impl Host {
    /// `None` if another process was first with the name.
    pub async fn launch(workspace: &Path, name: Option<&str>) -> Result<Option<Self>> {
        let request = StartRequest {
            arguments: std::env::args_os().collect(),
            workspace: workspace.into(),
            name: name.map(Into::into),
        };
        let mut command = Command::new(config::own_program()?);
        command.arg0("sandbook").arg(if name.is_some() { DETACH } else { COMMAND }).args(name);
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut process = started.context("cannot start a process for the session")?;
        let (mut input, output) =
            process.stdin.take().zip(process.stdout.take()).context("the process has no pipes")?;
        let process = tokio::spawn(async move { drop(process.wait().await) });
        let exchange = async {
            input.write_all((serde_json::to_string(&request)? + "\n").as_bytes()).await?;
            let line = BufReader::new(output).lines().next_line().await?;
            anyhow::Ok(serde_json::from_str(&line.context("it said nothing")?)?)
        };
        match exchange.await.context("the session's process ended as it started")? {
            Report::Listening(socket) => Ok(Some(Self { socket, input, process })),
            Report::Taken => Ok(None),
            Report::Failed(reason) => Err(anyhow!(reason)),
        }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub fn has_ended(&self) -> bool {
        self.process.is_finished()
    }

    /// Lets an unnamed session end once nobody else uses it.
    pub async fn release(&mut self) {
        let _ = self.input.write_all(b"\n").await;
    }

    /// Returns when an unnamed session's process is gone.
    pub async fn stop(self) {
        drop(self.input);
        let _ = self.process.await;
    }
}

/// Starts a named session's host and leaves it an orphan, since some clients end a server by killing all its
/// descendants. A bare fork would not do: on macOS its child may not use the framework that checks certificates.
pub fn detach(name: &str) -> ExitCode {
    let start = |program| Ok(std::process::Command::new(program).arg0("sandbook").args([COMMAND, name]).spawn()?);
    if let Err(error) = config::own_program().and_then(start) {
        report(&Report::Failed(format!("cannot start a process for the session: {error:#}")));
    }
    ExitCode::SUCCESS
}

/// Reads the request and cuts the ties to the starter. The process must have only one thread.
pub fn read_start_request() -> Result<StartRequest> {
    let request: StartRequest = serde_json::from_str(&std::io::stdin().lines().next().context("no request came")??)?;
    // A client that waits for the end of a pipe of its own would wait for this process.
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let inherited: Vec<i32> = open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in inherited.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process has a file open yet.
        unsafe { libc::close(descriptor) };
    }
    nix::unistd::setsid()?;
    Ok(request)
}

/// Hosts the session until it is stopped or idle, or until `terminated`.
pub async fn serve(resources: Result<Resources>, name: Option<String>, terminated: impl Future<Output = ()>) {
    let start = async || -> Result<_> {
        let resources = resources?;
        let claim = match name.as_deref().map(|name| Claim::take(&resources.settings, name)).transpose()? {
            Some(None) => return Ok(None),
            claim => claim.flatten(),
        };
        let (hosted, hold, listening) =
            Hosted::start(&resources, HostingOptions { name, claim, is_alone: true, ..HostingOptions::default() });
        if listening.is_err() {
            hosted.stop().await;
        }
        listening.map(|()| Some((hosted, hold)))
    };
    let (hosted, hold) = match start().await {
        Ok(Some(started)) => started,
        Ok(None) => return report(&Report::Taken),
        Err(error) => return report(&Report::Failed(format!("{error:#}"))),
    };
    report(&Report::Listening(hosted.socket().into()));
    let abandoned = async {
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        let _ = lines.next_line().await;
        drop(hold);
        if hosted.name().is_some() {
            return std::future::pending().await;
        }
        while let Ok(Some(_)) = lines.next_line().await {}
    };
    tokio::select! {
        () = hosted.ended() => {}
        () = abandoned => {}
        () = terminated => {}
    }
    hosted.stop().await;
}

fn report(report: &Report) {
    // The starter may have gone.
    let _ = writeln!(std::io::stdout(), "{}", serde_json::to_string(report).unwrap_or_default());
}
