//! The link to the kernel: it starts and stops the sandbox, sends commands, and turns messages into inputs.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::archive::Archive;
use super::granted::Granted;
use super::images;
use super::mounting::Mounting;
use crate::config::Settings;
use crate::grants::{Files, GrantClient, GrantMessage, Packages, network};
use crate::kernel::{Done, Exception, Kernel, Message};
use crate::protocol::{CellRequest, Display, HeldGrant, Request, SandboxStatus, Shown};
use crate::sandbox::{Backends, SandboxOptions};
use crate::session::state::cells::Outcome;
use crate::session::state::cells::run::{MAX_IMAGES, TOO_MANY_IMAGES};
use crate::session::state::core::Input;
use crate::session::state::effects::Command;
use crate::util::secrets::{hide_granted, hide_granted_in_json};
use crate::util::text;

enum State {
    Down,
    Starting(JoinHandle<Result<(Kernel, Mounting)>>),
    Up(Box<Kernel>, Mounting),
}

pub struct KernelLink {
    settings: Arc<Settings>,
    backends: Arc<Backends>,
    gate: GrantClient,
    hash_seed: u32,
    /// A replay has none.
    archive: Option<Arc<Archive>>,
    state: State,
    /// While the sandbox is up.
    granted: Option<Granted>,
    /// What a message becomes, where that takes time. Later messages wait, so that the order holds.
    decoding: VecDeque<BoxFuture<'static, Input>>,
    status: watch::Sender<SandboxStatus>,
    stopping: CancellationToken,
    /// Sandboxes that are being removed.
    removals: TaskTracker,
}

impl KernelLink {
    pub fn new(
        settings: Arc<Settings>,
        backends: Arc<Backends>,
        gate: GrantClient,
        hash_seed: u32,
        archive: Option<Arc<Archive>>,
        stopping: CancellationToken,
    ) -> Self {
        Self {
            settings,
            backends,
            gate,
            hash_seed,
            archive,
            state: State::Down,
            granted: None,
            decoding: VecDeque::new(),
            status: watch::Sender::default(),
            stopping,
            removals: TaskTracker::new(),
        }
    }

    pub fn status(&self) -> watch::Receiver<SandboxStatus> {
        self.status.subscribe()
    }

    /// Before the commands that count on these grants.
    pub fn follow_grants(&mut self, held: &Arc<[HeldGrant]>) {
        if let State::Up(kernel, _) = &mut self.state {
            self.granted.get_or_insert_with(|| Granted::new(self.gate.clone())).follow(held, kernel);
        }
    }

    pub fn execute(&mut self, command: Command) {
        let command = if let State::Up(_, mounting) = &mut self.state { mounting.pass(command) } else { Some(command) };
        let Some(command) = command else { return };
        match (command, &mut self.state) {
            (Command::Start, _) => self.start(),
            (Command::Stop, _) => self.stop(),
            (_, State::Down | State::Starting(_)) | (Command::Share { .. }, _) => {}
            (Command::SetUp(setup), State::Up(kernel, _)) => kernel.set_up(&setup),
            (Command::Run { number, task }, State::Up(kernel, _)) => kernel.run(number, task),
            (Command::Input { number, bytes }, State::Up(kernel, _)) => kernel.give_input(number, &bytes),
            (Command::Restart, State::Up(kernel, _)) => kernel.restart(),
            (Command::Interrupt { number }, State::Up(kernel, _)) => kernel.interrupt(number),
            (Command::Undo, State::Up(kernel, _)) => kernel.undo(),
            (Command::Inspect { id, path, prefix }, State::Up(kernel, _)) => {
                kernel.inspect(id, &path, prefix.as_deref())
            }
            (Command::Answer(id, answer), State::Up(kernel, _)) => kernel.answer(id, answer),
        }
    }

    fn start(&mut self) {
        let backends = self.backends.clone();
        let status = self.status.clone();
        let stopping = self.stopping.clone();
        let settings = self.settings.clone();
        let session = self.archive.as_ref().map(|archive| archive.own_id().to_owned()).unwrap_or_default();
        let variables = self.gate.variables().clone();
        self.granted = None;
        let progress_status = status.clone();
        let progress = Arc::new(move |line| drop(progress_status.send_replace(SandboxStatus::Starting(line))));
        let mounts: Vec<_> = settings.sandbox.mounts.iter().map(|mount| mount.guest.to_string_lossy()).collect();
        let extras = SandboxOptions {
            variables: [
                ("PYTHONHASHSEED".into(), self.hash_seed.to_string()),
                ("SANDBOOK_MOUNTS".into(), serde_json::json!(mounts).to_string()),
            ]
            .into(),
            may_share: Some(settings.paths.workspace.clone()),
            progress: Some(progress.clone()),
            abandoned: stopping.clone(),
            ..SandboxOptions::default()
        };
        status.send_replace(SandboxStatus::Starting("starting the sandbox".into()));
        self.state = State::Starting(tokio::spawn(async move {
            let start = async {
                // A pull can be abandoned, but a container that is being made must be seen through, to be removed.
                let backend =
                    stopping.run_until_cancelled(backends.get(&*progress)).await.context("the session ended")??;
                let extras = Packages::new(&settings).offer(backend.mounts_own_folders(), extras).await;
                let kernel = Kernel::start(&*backend, extras).await?;
                let mounting = Mounting::new(Files::new(settings, backend, kernel.sandbox(), session, variables));
                Ok((kernel, mounting))
            };
            let outcome = start.await;
            if !stopping.is_cancelled() {
                backends.note_start(&outcome);
            }
            outcome
        }));
    }

    fn stop(&mut self) {
        let state = std::mem::replace(&mut self.state, State::Down);
        self.granted = None;
        self.decoding.clear();
        self.removals.spawn(async {
            let kernel = match state {
                State::Up(kernel, mounting) => Some((*kernel, mounting)),
                State::Starting(task) => task.await.ok().and_then(Result::ok),
                State::Down => None,
            };
            if let Some((kernel, mounting)) = kernel {
                kernel.stop().await;
                mounting.close().await;
            }
        });
        self.status.send_replace(SandboxStatus::Stopped);
    }

    /// Returns when the sandboxes that were stopped are gone.
    pub async fn close(self) {
        self.removals.close();
        self.removals.wait().await;
    }

    /// Safe to cancel.
    pub async fn next(&mut self, wants_images: bool) -> Input {
        loop {
            if let Some(decoding) = self.decoding.front_mut() {
                let input = decoding.await;
                self.decoding.pop_front();
                return input;
            }
            let message = match &mut self.state {
                State::Down => return std::future::pending().await,
                State::Starting(task) => {
                    let started = task.map(|joined| joined?).await;
                    return self.started(started);
                }
                State::Up(kernel, mounting) => {
                    if let Some((input, held)) = mounting.finish(kernel).await {
                        for command in held {
                            self.execute(command);
                        }
                        return input;
                    }
                    match kernel.next().await {
                        Ok(message) => message,
                        Err(error) => {
                            self.decoding.extend(mounting.changes().into_iter().chain([mounting.loss(error)]));
                            None
                        }
                    }
                }
            };
            if let Some(input) = message.and_then(|message| self.input_of(message, wants_images)) {
                return input;
            }
        }
    }

    fn started(&mut self, started: Result<(Kernel, Mounting)>) -> Input {
        match started {
            Ok((kernel, mounting)) => {
                tracing::info!("the sandbox is {}, with Python {}", kernel.label, kernel.python_version);
                self.status.send_replace(SandboxStatus::Ready {
                    label: kernel.label.clone(),
                    python: kernel.python_version.clone(),
                });
                self.state = State::Up(kernel.into(), mounting);
                Input::KernelStarted(Ok(()))
            }
            Err(error) => {
                let text = format!("No sandbox, so no cell can run: {error:#}");
                tracing::error!("{text}");
                self.state = State::Down;
                self.status.send_replace(SandboxStatus::Failed(text.clone()));
                Input::KernelStarted(Err(text))
            }
        }
    }

    fn input_of(&mut self, message: Message, wants_images: bool) -> Option<Input> {
        let State::Up(_, mounting) = &self.state else { return None };
        if matches!(message, Message::Done { .. } | Message::Died { .. }) {
            self.decoding.extend(mounting.changes());
        }
        let decoding = match message {
            // The workspace's environment may have another Python than the one that started.
            Message::Ready(version) => {
                self.status.send_if_modified(|status| match status {
                    SandboxStatus::Ready { python, .. } if *python != version => {
                        *python = version;
                        true
                    }
                    _ => false,
                });
                return None;
            }
            Message::Connected(tunnel) => {
                match tunnel {
                    Ok(tunnel) => drop(tokio::spawn(network::serve(tunnel, self.gate.clone()))),
                    Err(error) => self.gate.tell(GrantMessage::Warning(error.to_string())),
                }
                return None;
            }
            Message::Output { number, bytes } => return Some(Input::Output { number, bytes }),
            Message::Script { number, notice } => return Some(Input::Script { number, notice }),
            Message::Cancel { id } => return Some(Input::Cancelled(id)),
            Message::Died { number, death } => std::future::ready(Input::Died { number, death }).boxed(),
            Message::Undone(rollback) => return Some(Input::Undone(rollback)),
            Message::Inspected { id, names } => return Some(Input::Inspected { id, names }),
            Message::Request { id, json } => match Request::parse(&json) {
                Ok(Request::Cell(CellRequest::Show { shown, named })) => {
                    let wants_images = wants_images || named.as_ref().is_some_and(|named| named.is_update);
                    shown_of(shown, false, wants_images).map(move |shown| Input::Shown { id, shown, named }).boxed()
                }
                request => {
                    let request =
                        request.map_err(|error| format!("wrong arguments: {}", text::shorten(&error.to_string(), 300)));
                    return Some(Input::Requested { id, bytes: json.len(), request });
                }
            },
            Message::Done { number, done } => {
                let done = mounting.with_hint(done);
                let archive = self.archive.clone();
                async move { Input::Done { number, outcome: outcome_of(done.await, wants_images, archive).await } }
                    .boxed()
            }
        };
        self.decoding.push_back(decoding);
        None
    }
}

async fn outcome_of(
    Done { shown, error, names, clock_and_random, has_unrecorded_values, .. }: Done,
    wants_images: bool,
    archive: Option<Arc<Archive>>,
) -> Outcome {
    let error = error.map(|error| Exception { traceback: hide_granted(error.traceback), ..error });
    let mut outcome = Outcome { error, names, clock_and_random, has_unrecorded_values, ..Outcome::default() };
    for (place, display) in shown.into_iter().enumerate() {
        outcome.shown.push(shown_of(display, true, wants_images && place <= MAX_IMAGES).await);
    }
    if let Some((name, archive)) = outcome.error.as_ref().and_then(missing_name).zip(archive) {
        outcome.misses_old_name = spawn_blocking(move || archive.last_session_defined(&name)).await.unwrap_or(false);
    }
    outcome
}

fn missing_name(error: &Exception) -> Option<String> {
    if error.name != "NameError" {
        return None;
    }
    let (_, rest) = error.traceback.rsplit_once("NameError: name '")?;
    rest.split_once("' is not defined").map(|(name, _)| name.into())
}

async fn shown_of(display: Display, last: bool, wants_images: bool) -> Shown {
    match display {
        Display::Value { text, data, markup } => Shown::Value {
            text: hide_granted(text),
            data: data.map(hide_granted_in_json),
            markup: markup.map(hide_granted_in_json),
            last,
        },
        Display::Image { .. } if !wants_images => Shown::note(TOO_MANY_IMAGES),
        Display::Image { data, mime_type } => {
            let image = spawn_blocking(|| images::acceptable(data)).await.map_err(Into::into).flatten();
            let kind = text::shorten(mime_type.as_deref().unwrap_or("image"), 60);
            image.map_or_else(|error| Shown::note(&format!("{kind} not shown: {error}")), Shown::Image)
        }
    }
}
