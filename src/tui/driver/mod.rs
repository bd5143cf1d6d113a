//! The loop that connects the app to the terminal and the session. Only this folder of the screen's does
//! input and output.

mod effects;
mod graphics;
mod history;
mod sessions;
mod terminal;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use terminal::Terminal;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::app::App;
use super::component::Effect;
use super::model::{Endpoint, Model, StartupInfo};
use crate::config::Settings;
use crate::notebook::storage::journal;
use crate::notebook::{Notebook, ipynb};
use crate::protocol::{Edit, Notice};
use crate::registry::Registry;
use crate::session::Link;

/// What the session says is drawn at most this often. A key is drawn at once.
const FRAME: Duration = Duration::from_millis(25);

pub struct Start {
    pub registry: Arc<Registry>,
    /// To show at the start.
    pub message: Option<String>,
    pub endpoint: Option<Endpoint>,
    pub tool_bytes: u64,
    pub file: Option<PathBuf>,
    /// Of the file's content, from before it was opened.
    pub file_digest: Option<String>,
    pub opening: Option<Edit>,
    pub offers_picker: bool,
}

/// What a replay in the background has to say.
enum Progress {
    Replaying(String),
    Replayed(String),
}

struct Driver {
    app: App,
    settings: Arc<Settings>,
    registry: Arc<Registry>,
    link: Link,
    journal: PathBuf,
    /// Of the notebook's file, as this screen last read or wrote it.
    file_digest: Option<String>,
    /// Absent while another program has it.
    terminal: Option<Terminal>,
    interrupts: Signal,
    progress: mpsc::UnboundedSender<Progress>,
    replay: Option<AbortOnDropHandle<()>>,
}

pub async fn run(start: Start) -> Result<()> {
    let Start { registry, message, endpoint, tool_bytes, file, file_digest, opening, offers_picker } = start;
    let (progress, progress_receiver) = mpsc::unbounded_channel();
    let signals = [signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    let settings = registry.resources().settings.clone();
    let startup = StartupInfo { paths: settings.paths.clone(), endpoint, tool_bytes };
    let mut driver = Driver {
        app: App::new(Model::new(startup, Instant::now())),
        link: registry.watch().await?,
        registry,
        journal: PathBuf::new(),
        file_digest,
        terminal: None,
        interrupts: signal(SignalKind::interrupt())?,
        progress,
        replay: None,
        settings,
    };
    terminal::restore_on_panic();
    let _watching = terminal::end_with_terminal();
    driver.execute_or_report(Effect::UseTheme(driver.settings.theme.clone())).await;
    driver.load_history().await?;
    if let Some(edit) = opening {
        driver.app.edit(edit);
    }
    driver.app.model_mut().set_file(file.map(std::path::absolute).transpose()?);
    if let Some(message) = message {
        driver.app.say(message);
    }
    if offers_picker {
        driver.execute_or_report(Effect::ListSessions).await;
    }
    driver.serve(progress_receiver, signals).await
}

fn take_if_absent(terminal: &mut Option<Terminal>) -> Result<&mut Terminal> {
    Ok(match terminal {
        Some(terminal) => terminal,
        absent => absent.insert(Terminal::take()?),
    })
}

async fn until(time: Option<Instant>) {
    match time {
        // A timer would take up to a millisecond more.
        Some(time) if time <= Instant::now() => {}
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

impl Driver {
    async fn serve(&mut self, mut progress: mpsc::UnboundedReceiver<Progress>, signals: [Signal; 2]) -> Result<()> {
        let [mut terminate, mut hangup] = signals;
        let mut drawn = Instant::now();
        let mut due = Some(Instant::now());
        loop {
            while let Some(effect) = self.app.next_effect() {
                match effect {
                    Effect::Quit => return Ok(()),
                    Effect::Send(_) => {}
                    _ => due = Some(Instant::now()),
                }
                self.execute_or_report(effect).await;
            }
            let terminal = take_if_absent(&mut self.terminal)?;
            tokio::select! {
                // Keys come first, however much a cell prints.
                biased;
                _ = hangup.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                _ = self.interrupts.recv() => return Ok(()),
                event = terminal.next_event() => {
                    let Some(event) = event else { return Ok(()) };
                    self.app.model_mut().set_now(Instant::now());
                    self.app.input(event);
                    due = Some(Instant::now());
                    continue;
                }
                () = until(due) => {
                    self.draw()?;
                    drawn = Instant::now();
                    due = self.app.next_change();
                    continue;
                }
                Some(progress) = progress.recv() => match progress {
                    Progress::Replaying(line) => self.app.say(line),
                    Progress::Replayed(report) => self.app.show_replay(&report),
                },
                notice = self.link.notices.recv() => self.handle_notice(notice).await?,
            }
            due = due.into_iter().chain([drawn + FRAME]).min();
        }
    }

    fn draw(&mut self) -> Result<()> {
        self.app.model_mut().set_now(Instant::now());
        Ok(take_if_absent(&mut self.terminal)?.draw(&mut self.app)?)
    }

    /// A session's first notice to a screen says where its history is. Keys wait in the terminal while that is read.
    async fn load_history(&mut self) -> Result<()> {
        let Some(Notice::History { journal, length }) = self.link.notices.recv().await else { return Ok(()) };
        // Only at the start, when there is no selection or edit that a part of the cells could lose.
        if self.journal.as_os_str().is_empty()
            && let Some(end) = history::end(&journal, length)
        {
            self.app.reset(end);
            self.draw()?;
        }
        let whole = history::whole(&journal, length);
        if let Err(error) = &whole {
            self.app.warn(format!("The earlier cells are missing here: {error:#}"));
        }
        self.app.reset(whole.unwrap_or_default());
        self.journal = journal;
        Ok(())
    }

    async fn reconnect(&mut self) -> Result<()> {
        self.link = self.registry.watch().await?;
        self.load_history().await
    }

    async fn handle_notice(&mut self, notice: Option<Notice>) -> Result<()> {
        self.app.model_mut().set_now(Instant::now());
        if let Some(notice) = notice {
            self.app.handle_notice(notice);
            return Ok(());
        }
        // Either the session has ended, or this screen fell too far behind.
        self.app.commit();
        let journal = self.journal.clone();
        let mut notebook = self.whole_notebook();
        self.reconnect().await?;
        if self.journal != journal {
            self.app.model_mut().set_workspace(self.settings.paths.workspace.clone());
            notebook.abandon_busy_cells();
            if !notebook.order().is_empty()
                && let Ok(edit) = ipynb::reopening(&notebook)
            {
                self.app.edit(edit);
            }
            self.app
                .warn("The session has ended, and its variables with it. This is a new session with the same cells.");
        }
        Ok(())
    }

    /// With the large results and old outputs that only the journal keeps.
    fn whole_notebook(&self) -> Notebook {
        let mut notebook = self.app.model().notebook().clone();
        if let Ok(whole) = journal::load(&self.journal) {
            notebook.complete_from(whole);
        }
        notebook
    }
}
