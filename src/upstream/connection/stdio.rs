//! A server that is a child process.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::MAX_MESSAGE;
use super::log::{KEPT_BYTES, Log};
use crate::upstream::janitor::Group;

const LAST_WORDS_WAIT: Duration = Duration::from_millis(500);
const READ_SIZE: usize = 1 << 16;

/// rmcp writes each message from a task of its own. This keeps them in order, for calls that were not awaited.
pub struct Pipes {
    transport: AsyncRwTransport<RoleClient, BufReader<ChildStdout>, ChildStdin>,
    last_written: Option<oneshot::Receiver<()>>,
}

impl Transport<RoleClient> for Pipes {
    type Error = std::io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let (written, receipt) = oneshot::channel();
        let (turn, write) = (OptionFuture::from(self.last_written.replace(receipt)), self.transport.send(message));
        turn.then(|_| write).inspect(|_| drop(written))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.transport.receive().await
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.transport.close().await
    }
}

/// Dropping it ends the process and all that it started.
pub struct Child {
    /// Ready once the process has ended and its standard error has been read.
    ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
    _stop: DropGuard,
}

impl Child {
    pub fn start(
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
        cwd: &Path,
        log: Arc<Log>,
    ) -> Result<(Self, Pipes)> {
        ensure!(cwd.is_dir(), "its folder {} does not exist", cwd.display());
        let mut command = Command::new(program);
        command.args(args).env_remove("HTTP_API_KEY").envs(env).current_dir(cwd).process_group(0);
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = spawned.with_context(|| format!("cannot run {program}"))?;
        let group = Group::watch(child.id().context("it ended at once")?)?;
        let ((input, output), stderr) =
            child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).context("no pipes")?;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let exit = async move {
            stopped.run_until_cancelled(child.wait()).await;
            drop(group);
            child.wait().await.ok()
        };
        let ended = tokio::spawn(async move { tokio::join!(exit, drain(stderr, &log)).0 });
        let transport =
            AsyncRwTransport::new(BufReader::with_capacity(READ_SIZE, output), input).with_max_line_length(MAX_MESSAGE);
        let pipes = Pipes { transport, last_written: None };
        Ok((Self { ended: ended.map(|status| status.ok()?).boxed().shared(), _stop: stop.drop_guard() }, pipes))
    }

    /// How the process ended, if it does so within a moment.
    pub async fn exit_status(&self) -> Option<ExitStatus> {
        tokio::time::timeout(LAST_WORDS_WAIT, self.ended.clone()).await.ok()?
    }
}

async fn drain(stderr: ChildStderr, log: &Log) -> std::io::Result<()> {
    let (mut stderr, mut line, mut starts_line) = (BufReader::new(stderr), Vec::new(), true);
    while (&mut stderr).take(KEPT_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        if starts_line && !line.trim_ascii().is_empty() {
            log.stderr.push(&line);
        }
        starts_line = line.ends_with(b"\n");
        line.clear();
    }
    Ok(())
}
