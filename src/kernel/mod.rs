//! Python in a sandbox: starting it, and the messages both ways.
//! It is the host's end of what `sandbox-image/sandbook_kernel` does inside.

mod authority;
mod certificates;
mod code;
mod handed_socket;
mod message;
mod outbox;
mod shortcut;
mod tunnel;
mod wire;
mod workspace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use authority::Authority;
use bytes::{Bytes, BytesMut};
pub use certificates::certificates;
use code::Code;
use futures::future::{BoxFuture, OptionFuture, Shared};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
pub use message::{Death, Done, Exception, Message, Rollback};
use outbox::Outbox;
use serde::Serialize;
use shortcut::{Shortcut, ShortcutEvent};
use tokio::task::{JoinHandle, spawn_blocking};
use tunnel::Tunnels;
pub use tunnel::{Connector, Stream, Tunnel};
pub use workspace::{FileError, FileErrorKind, GitView, MaskedFile, MountedWorkspace, ProjectView};

use crate::protocol::{Answer, Invocation};
use crate::sandbox::{Backend, Chunk, KILLED, Sandbox, SandboxOptions};

const BOOT: &str = include_str!("../../sandbox-image/boot.py");
/// Large buffers in huge pages are quicker to fill, and far quicker to fork. Many systems do this unasked.
const HUGE_PAGES: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
const START_TIMEOUT: Duration = Duration::from_secs(60);
const EXIT_WAIT: Duration = Duration::from_secs(1);
const MAX_STDERR_TAIL: usize = 2000;

/// What a worker needs before its first cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Setup {
    /// Each server's name, with the name of its variable.
    pub servers: BTreeMap<String, String>,
    /// Each saved tool's name, with its source.
    pub tools: BTreeMap<String, String>,
}

/// What the kernel is to run. Each ends in [`Message::Done`].
#[derive(Debug)]
pub enum Task {
    Cell(String),
    Script {
        source: String,
        invocation: Invocation,
    },
    /// A cell of a resume, with what the clock and randomness gave it at first.
    Rerun {
        source: String,
        clock_and_random: Arc<str>,
    },
    /// Stops the tasks that the cells of a resume left behind, since their calls would now be sent.
    EndResume,
}

struct SharedText(Arc<String>);

impl AsRef<[u8]> for SharedText {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

pub struct Kernel {
    pub label: String,
    pub python_version: String,
    sandbox: Arc<dyn Sandbox>,
    outbox: Outbox,
    shortcut: Option<Shortcut>,
    tunnels: Tunnels,
    output: BoxStream<'static, std::io::Result<Chunk>>,
    exit: Shared<BoxFuture<'static, Option<i64>>>,
    buffer: BytesMut,
    stderr_tail: Vec<u8>,
    compiling: Option<JoinHandle<()>>,
}

impl Kernel {
    pub async fn start(backend: &dyn Backend, mut options: SandboxOptions) -> Result<Self> {
        options.side_pipes = true;
        options.variables.insert(HUGE_PAGES.0.into(), HUGE_PAGES.1.into());
        let command = [&backend.python()?, "-u", "-c", BOOT].map(str::to_owned).to_vec();
        let host_python = backend.host_python();
        let reading =
            spawn_blocking(|| (Code::load(host_python), certificates(), Authority::get().map(Authority::pem)));
        let (mut sandbox, process) = backend.start(command, options).await?;
        let (code, certificates, own_authority) = reading.await?;
        let mut kernel = Self {
            label: backend.label(),
            python_version: String::new(),
            shortcut: sandbox.take_side_pipes().map(Shortcut::new).transpose()?,
            tunnels: Tunnels::new(sandbox.take_side_socket()),
            sandbox: sandbox.into(),
            outbox: Outbox::new(process.input),
            output: process.output.fuse().boxed(),
            exit: process.exit.shared(),
            buffer: BytesMut::new(),
            stderr_tail: Vec::new(),
            compiling: None,
        };
        kernel.outbox.send(code.blocks());
        let needs_images_too = certificates.is_empty();
        let bundle = certificates + &own_authority.unwrap_or_default();
        kernel.send(wire::CERTIFICATES, needs_images_too.into(), bundle.as_bytes());
        match tokio::time::timeout(START_TIMEOUT, kernel.wait_until_ready())
            .await
            .unwrap_or_else(|_| bail!("it did not answer"))
        {
            Ok(()) => Ok(Self { compiling: code.compile_in_background(), ..kernel }),
            Err(error) => {
                kernel.stop().await;
                let label = backend.label();
                bail!(
                    "Python did not start in the sandbox ({label}): {error:#}\nCheck --image or --python, and the limits."
                )
            }
        }
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        loop {
            match self.next().await? {
                Some(Message::Ready(version)) => {
                    self.python_version = version;
                    return Ok(());
                }
                Some(Message::Output { bytes, .. }) => self.keep_stderr_tail(&bytes),
                _ => {}
            }
        }
    }

    /// `None` when all that was sent has been written. An error means that the kernel is gone, and says how.
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Message>> {
        loop {
            while let Some(event) = self.shortcut.as_mut().and_then(Shortcut::take) {
                match event {
                    ShortcutEvent::Request(frame) => return Message::parse(frame).map(Some),
                    ShortcutEvent::Missed(answer) => self.outbox.send([answer]),
                }
            }
            while let Some(frame) = wire::decode(&mut self.buffer)? {
                if !Tunnels::carries(&frame) {
                    return Message::parse(frame).map(Some);
                }
                if let Some(tunnel) = self.tunnels.receive(frame)? {
                    return Ok(Some(Message::Connected(tunnel)));
                }
            }
            let chunk = tokio::select! {
                () = self.outbox.drain(), if self.outbox.is_busy => return Ok(None),
                Some(frame) = self.tunnels.next(), if !self.outbox.is_busy => {
                    self.outbox.send([frame]);
                    continue;
                }
                Some(()) = OptionFuture::from(self.shortcut.as_mut().map(Shortcut::wait)) => continue,
                chunk = self.output.next() => chunk,
            };
            self.shortcut.iter_mut().for_each(Shortcut::catch_up);
            match chunk.transpose().context("the connection to it broke")? {
                Some(Chunk::Stdout(bytes)) => self.buffer.extend_from_slice(&bytes),
                Some(Chunk::Stderr(bytes)) => self.keep_stderr_tail(&bytes),
                None => bail!(self.cause_of_end().await),
            }
        }
    }

    async fn cause_of_end(&mut self) -> String {
        let is_killed = tokio::time::timeout(EXIT_WAIT, self.exit.clone()).await == Ok(Some(KILLED));
        let last_words = String::from_utf8_lossy(&self.stderr_tail).trim().to_owned();
        // A launcher that ends the sandbox says why. A pod's shell says only this word.
        let has_reason = !last_words.is_empty() && !last_words.contains("Killed");
        if is_killed && !has_reason {
            // Linux kills the worker first, and at times the supervisor too before that memory is free.
            "it was killed, most likely for passing the memory limit. The user can raise it with --memory".into()
        } else if last_words.is_empty() {
            "it ended".into()
        } else {
            last_words
        }
    }

    fn keep_stderr_tail(&mut self, bytes: &[u8]) {
        self.stderr_tail.extend_from_slice(bytes);
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(MAX_STDERR_TAIL));
    }

    pub fn set_up(&mut self, setup: &Setup) {
        self.send(wire::SETUP, 0, &serde_json::to_vec(setup).unwrap_or_default());
    }

    /// The worker acts on it at once, in mid-cell too.
    pub fn set_variables(&mut self, variables: &BTreeMap<String, String>) {
        self.send(wire::VARIABLES, 0, &serde_json::to_vec(variables).unwrap_or_default());
    }

    pub fn connector(&self) -> Connector {
        self.tunnels.connector()
    }

    pub fn sandbox(&self) -> Arc<dyn Sandbox> {
        self.sandbox.clone()
    }

    /// The worker acts on it at once, in mid-cell too.
    pub fn show_workspace(&mut self, view: &MountedWorkspace) {
        self.send(wire::WORKSPACE, 0, &serde_json::to_vec(view).unwrap_or_default());
    }

    pub fn run(&mut self, number: u64, task: Task) {
        match task {
            Task::Cell(source) => self.send(wire::RUN, number, source.as_bytes()),
            Task::Script { source, invocation } => {
                let script = serde_json::json!({"source": source, "invocation": invocation});
                self.send(wire::SCRIPT, number, script.to_string().as_bytes());
            }
            Task::Rerun { source, clock_and_random } => {
                let rerun = serde_json::json!({"source": source, "clock_and_random": clock_and_random});
                self.send(wire::RERUN, number, rerun.to_string().as_bytes());
            }
            Task::EndResume => self.send(wire::END_RESUME, number, &[]),
        }
    }

    pub fn give_input(&mut self, number: u64, bytes: &[u8]) {
        self.send(wire::INPUT, number, bytes);
    }

    pub fn restart(&mut self) {
        self.send(wire::RESTART, 0, &[]);
    }

    pub fn interrupt(&mut self, number: u64) {
        self.send(wire::INTERRUPT, number, &[]);
    }

    pub fn undo(&mut self) {
        self.send(wire::UNDO, 0, &[]);
    }

    /// Asks for the names after `path.` that start with `prefix`, or without one, for the variables.
    pub fn inspect(&mut self, id: u64, path: &[String], prefix: Option<&str>) {
        self.send(wire::INSPECT, id, serde_json::json!({"path": path, "prefix": prefix}).to_string().as_bytes());
    }

    pub fn answer(&mut self, id: u64, answer: Answer) {
        let shared = |text| Bytes::from_owner(SharedText(text));
        let (kind, payload) = match answer {
            Answer::Value(json) => (wire::REPLY, shared(json)),
            Answer::Text(text) => (wire::TEXT, shared(text)),
            Answer::Error(message) => (wire::FAILURE, message.into()),
            Answer::Abridged { .. } => (wire::FAILURE, "the record has only the start of this result".into()),
        };
        if !self.shortcut.as_mut().is_some_and(|shortcut| shortcut.answer(kind, id, &payload)) {
            // A connection that the request has closed must be seen to be closed.
            self.outbox.send(self.tunnels.take_waiting());
            self.outbox.send(wire::encode_answer(kind, id, payload));
        }
    }

    fn send(&mut self, kind: u8, id: u64, payload: &[u8]) {
        self.outbox.send([wire::encode(kind, id, payload)]);
    }

    pub async fn stop(self) {
        drop((self.outbox, self.output));
        self.sandbox.stop().await;
        // Or a series of short sessions would never have the bytecode.
        if let Some(compiling) = self.compiling {
            let _ = compiling.await;
        }
    }
}
