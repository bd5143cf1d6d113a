//! Runs one cell at a time, and passes on its output and input.

use std::io;
use std::pin::Pin;
use std::sync::mpsc;

use anyhow::{Context, Result, bail};

use super::input;
use super::printer::Printer;
use crate::cli::output::{self, ProgressLine};
use crate::protocol::{Event, Failure, Notice, Op, SandboxStatus, ScriptNotice, Shown, Submission};
use crate::session::Link;

/// As a shell reports SIGINT and SIGPIPE.
pub const INTERRUPTED: u8 = 130;
const OUTPUT_CLOSED: u8 = 141;
const MAX_LAST_WORDS: usize = 8 << 10;

/// How a cell ended.
#[derive(Default)]
pub struct Ending {
    pub failure: Option<Failure>,
    /// The status that the code gave itself.
    pub exit: Option<u8>,
    /// The status for a cell that a signal ended, or that was stopped from here.
    pub stop: Option<u8>,
}

pub struct Runner {
    link: Link,
    /// `None` once a signal has come.
    terminated: Option<Pin<Box<dyn Future<Output = ()>>>>,
    stdout: Printer,
    stderr: Printer,
    input: Option<mpsc::Sender<()>>,
    progress: Option<ProgressLine>,
    last_words: Vec<u8>,
}

impl Runner {
    pub fn new(link: Link, terminated: Pin<Box<dyn Future<Output = ()>>>) -> Self {
        Self {
            link,
            terminated: Some(terminated),
            stdout: Printer::new(io::stdout()),
            stderr: Printer::new(io::stderr()),
            input: None,
            progress: None,
            last_words: Vec::new(),
        }
    }

    /// The end of all that was printed, errors included.
    pub fn last_words(&self) -> &[u8] {
        &self.last_words
    }

    /// `shows_result` is whether the value of its last expression is printed.
    pub async fn run(
        &mut self,
        submission: Submission,
        shows_result: bool,
        mut fold: impl FnMut(Event),
    ) -> Result<Ending> {
        let cell = submission.cell;
        let is_script = submission.invocation.is_some();
        self.link.ops.send(Op::Run(submission))?;
        let mut ending = Ending::default();
        loop {
            let notice = tokio::select! {
                notice = self.link.notices.recv() => notice,
                Some(()) = futures::future::OptionFuture::from(self.terminated.as_mut()) => {
                    self.terminated = None;
                    ending.stop = Some(INTERRUPTED);
                    self.link.ops.send(Op::Cancel(cell))?;
                    continue;
                }
            };
            match notice.context("the session ended, or its output was not read in time")? {
                Notice::Script(ScriptNotice::Exited(status)) => ending.exit = Some(status),
                Notice::Script(ScriptNotice::Killed(signal)) => ending.stop = Some(signal.saturating_add(128)),
                Notice::Script(ScriptNotice::InputWanted) if is_script => {
                    let _ = self.input.get_or_insert_with(|| input::start(&self.link.ops)).send(());
                }
                Notice::Script(ScriptNotice::Shown(Shown::Value { last: true, .. })) if !shows_result => {}
                // A notebook keeps its images, and a plain script has saved the figures that it wants.
                Notice::Script(ScriptNotice::Shown(Shown::Image(_))) if !(is_script && shows_result) => {}
                Notice::Script(notice) => match self.pass_on(notice) {
                    // A notebook's result is its file.
                    Err(_) if !is_script => {}
                    Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                        if ending.stop.replace(OUTPUT_CLOSED).is_none() {
                            self.link.ops.send(Op::Cancel(cell))?;
                        }
                    }
                    printed => printed.context("cannot write to standard output")?,
                },
                Notice::Event(Event::Finished { cell, micros, failure, reply_bytes }) => {
                    self.progress = None;
                    ending.failure = failure.clone();
                    fold(Event::Finished { cell, micros, failure, reply_bytes });
                    return Ok(ending);
                }
                Notice::Event(event) => {
                    if matches!(event, Event::Started { .. }) {
                        self.progress = None;
                    }
                    fold(event);
                }
                Notice::Status(status) => match (status.sandbox, status.waiting_for) {
                    (SandboxStatus::Starting(line), _) | (_, Some(line)) => {
                        self.progress.get_or_insert_with(ProgressLine::new).show(line)
                    }
                    _ => self.progress = None,
                },
                Notice::Reply { reply, .. } => bail!(reply.text),
                Notice::Message(message) => self.note(&message),
                _ => {}
            }
        }
    }

    pub fn note(&mut self, line: &str) {
        self.remember(line.as_bytes());
        output::note(line);
    }

    /// Only standard output can fail it.
    fn pass_on(&mut self, notice: ScriptNotice) -> io::Result<()> {
        match notice {
            ScriptNotice::Output(bytes) => {
                self.remember(&bytes.0);
                self.stdout.print(&bytes.0)?;
            }
            ScriptNotice::ErrorOutput(bytes) => {
                self.remember(&bytes.0);
                let _ = self.stderr.print(&bytes.0);
            }
            ScriptNotice::Shown(Shown::Value { text, .. }) => self.stdout.print_line(&text)?,
            ScriptNotice::Shown(Shown::Image(image)) => {
                self.note(&format!("[{}: use save_image to keep it]", image.mime_type))
            }
            ScriptNotice::InputWanted | ScriptNotice::Exited(_) | ScriptNotice::Killed(_) => {}
        }
        Ok(())
    }

    fn remember(&mut self, bytes: &[u8]) {
        self.last_words.extend(&bytes[bytes.len().saturating_sub(MAX_LAST_WORDS)..]);
        self.last_words.drain(..self.last_words.len().saturating_sub(MAX_LAST_WORDS));
    }
}

impl Ending {
    /// Whether whatever read the output has had enough, which is no error to report.
    pub fn was_cut_off(&self) -> bool {
        self.stop == Some(OUTPUT_CLOSED)
    }
}
