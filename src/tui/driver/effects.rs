//! Carries out what the app asks for.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use crossterm::event::Event;
use futures::FutureExt;
use nix::unistd::Pid;
use tokio_util::task::AbortOnDropHandle;

use super::{Driver, Progress, graphics, sessions, take_if_absent, terminal};
use crate::config::variable;
use crate::notebook::storage::journal;
use crate::notebook::{Notebook, export, ipynb};
use crate::protocol::{Op, PERSON, Submission, new_cell_id};
use crate::registry;
use crate::session::replay;
use crate::tui::component::{Effect, SessionEntry};
use crate::tui::theme::{self, Theme};
use crate::util::files;

/// Terminals drop a longer sequence without a word.
const MAX_COPIED: usize = 700 << 10;

impl Driver {
    pub(super) async fn execute_or_report(&mut self, effect: Effect) {
        if let Err(error) = self.execute(effect).await {
            self.app.say(format!("{error:#}"));
        }
    }

    async fn execute(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Send(op) => drop(self.link.ops.send(op)),
            Effect::Copy(text) => {
                ensure!(text.len() <= MAX_COPIED, "That is too much for the clipboard. Export the notebook instead.");
                terminal::copy(&text)?;
                self.app.say("Copied.");
            }
            Effect::Notify(text) => take_if_absent(&mut self.terminal)?.notify(&text)?,
            Effect::EditOutside(text) => self.edit_outside(&text).await?,
            Effect::FindGraphics => {
                let (picker, typed) = take_if_absent(&mut self.terminal)?.with_exclusive_access(graphics::find)?;
                self.app.draw_pictures_with(picker);
                for key in typed {
                    self.app.input(Event::Key(key));
                }
            }
            Effect::Suspend => {
                self.terminal = None;
                nix::sys::signal::kill(Pid::from_raw(0), nix::sys::signal::SIGTSTP)?;
            }
            Effect::RequestQuit => self.app.quit(&self.registry.dependants().await),
            Effect::Quit => {}
            Effect::ListSessions => self.app.offer_sessions(sessions::list(&self.registry).await),
            Effect::Enter { session, resume } => self.enter(session, resume).await?,
            Effect::Export(SessionEntry::Stored(stored), path) => self.export(&stored.load()?, &path)?,
            Effect::Export(SessionEntry::Running { socket, .. }, path) => {
                let journal = registry::journal_of(&socket).await?;
                ensure!(journal.exists(), "That session has no cells yet.");
                self.export(&journal::load(&journal)?, &path)?
            }
            Effect::Save(path) if self.has_changed_on_disk(&path) => {
                let name = self.settings.paths.display(&path);
                let question = format!("{name} has changed on disk. Overwrite those changes?");
                self.app.confirm(question, Effect::Overwrite(path));
            }
            Effect::Save(path) | Effect::Overwrite(path) => self.save(path)?,
            Effect::Replay(scope) => self.replay(scope)?,
            Effect::ListThemes => self.app.offer_themes(theme::names(&self.settings.paths)),
            Effect::UseTheme(name) => self.app.use_theme(Theme::load(&name, &self.settings.paths)?),
        }
        Ok(())
    }

    /// Whether it is the notebook's own file, and another program has written it.
    fn has_changed_on_disk(&self, path: &Path) -> bool {
        self.app.model().file() == Some(path) && path.exists() && files::digest_of_file(path) != self.file_digest
    }

    fn save(&mut self, path: PathBuf) -> Result<()> {
        let warnings = export::save(&self.whole_notebook(), &path)?;
        self.say_saved(&path, warnings);
        if ipynb::has_extension(&path) {
            self.file_digest = files::digest_of_file(&path);
            self.app.model_mut().set_file(Some(path));
        }
        Ok(())
    }

    fn export(&mut self, notebook: &Notebook, path: &Path) -> Result<()> {
        let warnings = export::write(notebook, path)?;
        self.say_saved(path, warnings);
        Ok(())
    }

    fn say_saved(&mut self, path: &Path, warnings: Vec<String>) {
        self.app.say([vec![format!("Saved {}", self.settings.paths.display(path))], warnings].concat().join("\n"));
    }

    async fn enter(&mut self, session: SessionEntry, resume: bool) -> Result<()> {
        let (workspace, first_op) = match session {
            SessionEntry::Running { socket, .. } if self.registry.watched().await.as_ref() == Some(&socket) => {
                return Ok(());
            }
            SessionEntry::Running { socket, workspace } => {
                self.registry.attach(&socket).await?;
                (workspace, None)
            }
            SessionEntry::Stored(stored) => {
                let op = if resume {
                    let cell = new_cell_id();
                    let source = format!("%resume {}", stored.id);
                    Op::Run(Submission { cell, source, author: PERSON.into(), ..Submission::default() })
                } else {
                    Op::Edit(ipynb::reopening(&stored.load()?)?)
                };
                // One whose folder has gone can still be read.
                let own = stored.workspace().filter(|workspace| resume || workspace.is_dir());
                let workspace = own.unwrap_or_else(|| self.settings.paths.workspace.clone());
                self.registry.open(&workspace).await?;
                (workspace, Some(op))
            }
        };
        self.reconnect().await?;
        match first_op {
            Some(Op::Edit(opening)) => self.app.edit(opening),
            Some(op) => drop(self.link.ops.send(op)),
            None => {}
        }
        self.app.model_mut().set_workspace(workspace);
        self.app.model_mut().set_file(None);
        Ok(())
    }

    fn replay(&mut self, scope: replay::Scope) -> Result<()> {
        ensure!(self.replay.as_ref().is_none_or(|task| task.is_finished()), "A replay is running already.");
        let resources = self.registry.resources().clone();
        let notebook = self.whole_notebook();
        let progress = self.progress.clone();
        self.replay = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let tell = |line: String| drop(progress.send(Progress::Replaying(line)));
            let outcomes = replay::run(resources, &notebook, scope, &tell).await;
            let report = outcomes.map_or_else(|error| format!("{error:#}"), |outcomes| replay::report(&outcomes));
            let _ = progress.send(Progress::Replayed(report));
        })));
        Ok(())
    }

    async fn edit_outside(&mut self, text: &str) -> Result<()> {
        let mut file = tempfile::Builder::new().prefix("cell-").suffix(".py").tempfile()?;
        writeln!(file, "{text}")?;
        let program = variable("VISUAL").or(variable("EDITOR")).unwrap_or("vi".into());
        self.terminal = None;
        // The variable is a command line, and may have arguments.
        let mut editor = tokio::process::Command::new("sh")
            .args(["-c", &format!("{program} \"$1\""), "sh"])
            .arg(file.path())
            .spawn()?;
        let status = loop {
            tokio::select! {
                status = editor.wait() => break status?,
                notice = self.link.notices.recv() => self.handle_notice(notice).await?,
            }
        };
        // Ctrl+C in the editor reached this process too.
        self.interrupts.recv().now_or_never();
        ensure!(status.success(), "{program} failed ({status}), so the cell is as it was.");
        let text = files::read_text(file.path())?.unwrap_or_default();
        self.app.replace_text(text.trim_end_matches(['\r', '\n']));
        Ok(())
    }
}
