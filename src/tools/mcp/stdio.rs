//! A server that is a child process.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, Command};
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::inbox::Inbox;
use super::janitor::Group;
use super::lines::Output;
use crate::tools::log::{KEPT_BYTES, Log};

const EXIT_WAIT: Duration = Duration::from_millis(500);
/// The janitor has killed it by then.
const STOP_WAIT: Duration = Duration::from_secs(2);

pub struct Pipes {
    input: Arc<Mutex<ChildStdin>>,
    /// rmcp writes each message from a task of its own. This keeps them in order, for calls that were not awaited.
    last_written: Option<oneshot::Receiver<()>>,
    output: Output,
    arrived: VecDeque<ServerJsonRpcMessage>,
    inbox: Arc<Inbox>,
}

impl Pipes {
    pub fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = std::io::Result<()>> + use<> {
        let json = self.inbox.prepare_to_send(&message);
        let (written, receipt) = oneshot::channel();
        let turn = OptionFuture::from(self.last_written.replace(receipt));
        let input = self.input.clone();
        async move {
            let mut line = json?;
            line.push(b'\n');
            turn.await;
            let result = input.lock().await.write_all(&line).await;
            drop(written);
            result
        }
    }

    pub async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.arrived.is_empty() {
            self.arrived = self.output.next().await?.into();
        }
        self.arrived.pop_front()
    }
}

/// Dropping it ends the process and all that it started.
pub struct Child {
    /// Ready once the process has ended and its standard error has been read.
    ended: Shared<BoxFuture<'static, Option<ExitStatus>>>,
    stop: DropGuard,
}

impl Child {
    pub fn start(
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
        withheld: &[String],
        cwd: &Path,
        log: Arc<Log>,
        inbox: Arc<Inbox>,
    ) -> Result<(Self, Pipes)> {
        ensure!(cwd.is_dir(), "its folder {} does not exist", cwd.display());
        let mut command = Command::new(program);
        for name in withheld {
            command.env_remove(name);
        }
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
        let input = Arc::new(Mutex::new(input));
        let output = Output::new(output, inbox.clone());
        let pipes = Pipes { input, last_written: None, output, arrived: VecDeque::new(), inbox };
        Ok((Self { ended: ended.map(|status| status.ok()?).boxed().shared(), stop: stop.drop_guard() }, pipes))
    }

    /// How the process ended, if it does so within a moment.
    pub async fn ending(&self) -> Option<String> {
        Some(format!("it ended ({})", tokio::time::timeout(EXIT_WAIT, self.ended.clone()).await.ok()??))
    }

    pub async fn stop(&self) {
        self.stop.token().cancel();
        let _ = tokio::time::timeout(STOP_WAIT, self.ended.clone()).await;
    }
}

async fn drain(stderr: ChildStderr, log: &Log) -> std::io::Result<()> {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut starts_line = true;
    while (&mut stderr).take(KEPT_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        if starts_line && !line.trim_ascii().is_empty() {
            log.stderr.push(line.clone());
        }
        starts_line = line.ends_with(b"\n");
        line.clear();
    }
    Ok(())
}
