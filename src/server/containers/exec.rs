//! `sandbox_exec`. No engine can kill a command that it started, so each runs under a shell that can.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::StreamExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;

use super::Container;
use crate::notebook::SHELL_MARK;
use crate::protocol::{CellId, Event, Failure, FailureKind, Op, Reply, new_cell_id};
use crate::sandbox::{Chunk, Process};
use crate::server::agent::Agent;
use crate::session::Transcript;
use crate::util::text::{self, Utf8Stream};

/// Runs `$1`, then prints a mark (`$2`) and the exit code, since a background process may keep the
/// output open. A line of input, or its end, kills the whole process group.
const WRAPPER: &str = r#"exec 3<&0 </dev/null 2>&1
(read line <&3; kill -9 0) >/dev/null 2>&1 &
SANDBOOK_COMMAND=$2 sh -c "$1" 3<&-
code=$?
kill -9 $! 2>/dev/null; wait $! 2>/dev/null
printf '\001%s %03d' "$2" "$code""#;
/// Finds by their environment the processes that left the group.
const SWEEP: &str =
    r#"for p in /proc/[0-9]*; do grep -qs "SANDBOOK_COMMAND=$1" "$p/environ" && kill -9 "${p#/proc/}"; done"#;
/// Linux allows 128 KiB for one argument.
const MAX_COMMAND: usize = 120 << 10;
const MAX_REPORTED: usize = 1 << 20;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

struct Output<'a> {
    container: &'a Arc<Container>,
    transcript: Transcript,
    reporter: &'a Agent,
    reported: usize,
}

pub async fn run(
    container: &Arc<Container>,
    commands: &[String],
    timeout: Duration,
    reporter: &Agent,
) -> Result<Reply> {
    let fits = |command: &String| command.len() <= MAX_COMMAND && !command.contains('\0');
    ensure!(
        commands.iter().all(fits),
        "A command may have {} and no NUL. Write a file and run that.",
        text::size(MAX_COMMAND as u64)
    );
    let mut output = Output { container, transcript: Transcript::default(), reporter, reported: 0 };
    let deadline = Instant::now() + timeout;
    let mut failed = false;
    for command in commands {
        output.line(&format!("$ {command}"));
        let mut running = RunningCommand::announce(container, command, reporter).await?;
        let failure = match tokio::time::timeout_at(deadline, running.wait(command, &mut output)).await {
            Ok(Ok(0)) => None,
            Ok(Ok(code)) => Some(format!("Command exited with code {code}")),
            Ok(Err(error)) => Some(format!("Command could not finish: {error:#}")),
            Err(_) => Some(format!("Command timed out after {}, and was stopped", text::duration(timeout))),
        };
        running.end(failure.clone()).await;
        if let Some(failure) = failure {
            output.line(&failure);
            failed = true;
            break;
        }
    }
    let text = output.transcript.abridged(|_| "Send the output to a file to read it in parts".into());
    Ok(Reply { text, images: Vec::new(), failed })
}

impl Output<'_> {
    fn line(&mut self, line: &str) {
        let separator =
            if self.transcript.tail().is_empty() || self.transcript.tail().ends_with('\n') { "" } else { "\n" };
        self.container.log.push(&format!("{separator}{line}\n"));
        self.transcript.push_line(line);
    }

    async fn push(&mut self, cell: CellId, text: String) {
        self.container.log.push(&text);
        self.transcript.push(&text);
        if self.reported < MAX_REPORTED && !text.is_empty() {
            self.reported += text.len();
            let _ = self.reporter.send(Op::Report(Event::Output { cell, text })).await;
        }
    }
}

/// A command and its cell. Dropping it stops the command.
struct RunningCommand {
    container: Arc<Container>,
    cell: CellId,
    began: Instant,
    ops: tokio::sync::mpsc::UnboundedSender<Op>,
    /// Present while the command runs.
    input: Option<Pin<Box<dyn AsyncWrite + Send>>>,
    has_ended: bool,
}

impl RunningCommand {
    async fn announce(container: &Arc<Container>, command: &str, reporter: &Agent) -> Result<Self> {
        let cell = new_cell_id();
        let ops = reporter.ops().await?;
        let author = format!("sandbox {}", &container.id[..8]);
        let _ =
            ops.send(Op::Report(Event::Queued { cell, number: 0, author, source: format!("{SHELL_MARK}{command}") }));
        let _ = ops.send(Op::Report(Event::Started { cell }));
        Ok(Self { container: container.clone(), cell, began: Instant::now(), ops, input: None, has_ended: false })
    }

    async fn wait(&mut self, command: &str, sink: &mut Output<'_>) -> Result<u8> {
        let words = ["sh", "-c", WRAPPER, "sh", command, &self.cell.to_string()].map(String::from);
        let Process { input, mut output, .. } = self.container.sandbox.exec(words.into()).await?;
        self.input = Some(input);
        let mark = format!("\x01{} ", self.cell);
        let mut decoder = Utf8Stream::default();
        let mut held = String::new();
        while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = output.next().await.transpose()? {
            held += &decoder.push(&bytes);
            let code =
                held.split_once(&mark).and_then(|(before, after)| Some((before.len(), after.get(..3)?.parse().ok()?)));
            if let Some((end, code)) = code {
                sink.push(self.cell, held[..end].into()).await;
                let log = self.container.log.clone();
                let _input = self.input.take();
                tokio::spawn(async move {
                    while let Some(Ok(Chunk::Stdout(bytes) | Chunk::Stderr(bytes))) = output.next().await {
                        log.push(&decoder.push(&bytes));
                    }
                });
                return Ok(code);
            }
            let may_start_mark = held.rfind('\x01').filter(|start| held.len() - start < mark.len() + 3);
            let rest = held.split_off(may_start_mark.unwrap_or(held.len()));
            sink.push(self.cell, std::mem::replace(&mut held, rest)).await;
        }
        sink.push(self.cell, held).await;
        anyhow::bail!("its shell was killed, or the sandbox stopped")
    }

    /// The work does not borrow the command, so that it can go on after a drop.
    fn end(&mut self, failure: Option<String>) -> impl Future<Output = ()> + use<> {
        self.has_ended = true;
        let Self { cell, began, .. } = *self;
        let container = self.container.clone();
        let input = self.input.take();
        let ops = self.ops.clone();
        async move {
            if let Some(mut input) = input {
                let stop = async {
                    let _ = input.write_all(b"\n").await.and(input.flush().await);
                    let sweep = ["sh", "-c", SWEEP, "sh", &cell.to_string()].map(String::from);
                    Some(container.sandbox.exec(sweep.into()).await.ok()?.output.count().await)
                };
                let _ = tokio::time::timeout(STOP_TIMEOUT, stop).await;
            }
            let failure = failure.map(|text| Failure { kind: FailureKind::Raised("CommandFailed".into()), text });
            let micros = began.elapsed().as_micros() as u64;
            let _ = ops.send(Op::Report(Event::Finished { cell, micros, failure, reply_bytes: 0 }));
        }
    }
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        if !self.has_ended
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(self.end(Some("Cancelled by the client.".into())));
        }
    }
}
