//! One run of a cell: its clock and its output.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::transcript::Transcript;
use crate::notebook::{Cell, Notebook};
use crate::protocol::{CellId, Event, Failure, FailureKind, Image, NamedDisplay, Names, Reply, Shown};
use crate::session::state::effects::{Dispatch, Effects};
use crate::util::secrets::{self, GrantedFilter};
use crate::util::terminal_codes::{TerminalCodeFilter, without_terminal_codes};
use crate::util::text::{self, Utf8Stream};

/// Past this, the journal and the screens get only the end of the output, now and then.
const MAX_STREAMED: u64 = 4 << 20;
const SKIP_INTERVAL: Duration = Duration::from_millis(500);
/// The supervisor kills a deaf worker well before this. If it has not, the supervisor itself is stuck.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(8);
/// In a reply. The screen and the journal have the others too.
pub const MAX_IMAGES: usize = 20;
pub const TOO_MANY_IMAGES: &str = "image not shown: this cell has too many";
/// Some clients read messages of 10 MiB at most.
pub const MAX_IMAGE_BYTES: usize = 9 << 20;
/// With those that were cleared or updated, as the frames of an animation are.
const MAX_RECORDED_IMAGE_BYTES: usize = 128 << 20;
const BYTES_OF_AN_EVENT: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Timeout,
    Person,
    Cancelled,
    ClientLeft,
}

/// Where a run's events go.
pub enum OutputMode {
    /// To the journal and the screens, within the limit on output.
    Limited,
    Unlimited,
    /// Nowhere: the run only rebuilds variables.
    Silent,
}

pub struct Run {
    cell: CellId,
    number: u64,
    began: Instant,
    timeout: Duration,
    is_finished: bool,
    stop: Option<(Stop, Instant)>,
    /// The time spent waiting for a person, and since when it waits now.
    waited: (Duration, Option<Instant>),
    /// What no reply has had yet.
    transcript: Transcript,
    images: Vec<Image>,
    images_shown: usize,
    recorded_image_bytes: usize,
    /// The latest output with its `display_id`. It stays out of the reply while an update could replace it.
    last_display: Option<(NamedDisplay, Shown)>,
    clears_at_next_output: bool,
    terminal_codes: TerminalCodeFilter,
    decoder: Utf8Stream,
    granted_values: GrantedFilter,
    /// Output that may be the start of a secret, which the journal could not recognise in two parts.
    withheld: String,
    streams_all: bool,
    bytes: u64,
    streamed: u64,
    catch_up_due: Option<Instant>,
    has_unrecorded_input: bool,
    /// The fold of a silent run.
    silent_fold: Option<Notebook>,
}

impl Run {
    pub fn start(cell: CellId, number: u64, timeout: Duration, output_mode: OutputMode, out: &mut Effects) -> Self {
        let queued = || Event::Queued { cell, number, author: String::new(), source: String::new() };
        let mut run = Self {
            cell,
            number,
            began: Instant::now(),
            timeout,
            is_finished: false,
            stop: None,
            waited: (Duration::ZERO, None),
            transcript: Transcript::default(),
            images: Vec::new(),
            images_shown: 0,
            recorded_image_bytes: 0,
            last_display: None,
            clears_at_next_output: false,
            terminal_codes: TerminalCodeFilter::default(),
            decoder: Utf8Stream::default(),
            granted_values: GrantedFilter::default(),
            withheld: String::new(),
            streams_all: matches!(output_mode, OutputMode::Unlimited),
            bytes: 0,
            streamed: 0,
            catch_up_due: None,
            has_unrecorded_input: false,
            silent_fold: matches!(output_mode, OutputMode::Silent).then(|| Notebook::from_iter([queued()])),
        };
        run.emit(Event::Started { cell }, out);
        run.keep(String::new(), out);
        run
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    pub fn has_lost_its_client(&self) -> bool {
        matches!(self.stop, Some((Stop::ClientLeft, _)))
    }

    pub fn stop(&mut self, stop: Stop) {
        self.stop.get_or_insert((stop, Instant::now()));
    }

    /// While it waits, its clock stands.
    pub fn set_waiting(&mut self, waiting: bool) {
        self.waited = match (self.waited, waiting) {
            ((total, None), true) => (total, Some(Instant::now())),
            ((total, Some(since)), false) => (total + since.elapsed(), None),
            (unchanged, _) => unchanged,
        };
    }

    /// When the cell must be interrupted, or, after that, given up.
    fn time_limit(&self) -> Option<Instant> {
        match (self.stop, self.waited) {
            _ if self.is_finished => None,
            (Some((_, since)), _) => Some(since + INTERRUPT_TIMEOUT),
            (None, (waited, None)) => Some(self.began + self.timeout + waited),
            (None, _) => None,
        }
    }

    pub fn is_overdue(&self) -> bool {
        self.time_limit().is_some_and(|limit| limit <= Instant::now())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.time_limit().into_iter().chain(self.catch_up_due).min()
    }

    /// Such as `is still running after 50.0 s, of the 2 min 0 s that its timeout allows`.
    pub fn state(&self) -> String {
        let [spent, allowed] = [self.began.elapsed(), self.timeout].map(text::duration);
        match self.waited {
            (_, Some(_)) => format!("is still running after {spent}, and waits for the person or for the host"),
            _ => format!("is still running after {spent}, of the {allowed} that its timeout allows"),
        }
    }

    fn emit(&mut self, event: Event, out: &mut Effects) {
        match &mut self.silent_fold {
            Some(notebook) => notebook.apply(event),
            None => out.emit(event),
        }
    }

    fn keep(&self, text: String, out: &mut Effects) {
        if self.silent_fold.is_none() {
            out.dispatch(Dispatch::Keep { number: self.number, text });
        }
    }

    pub fn output(&mut self, bytes: &[u8], out: &mut Effects) {
        let text = self.granted_values.push(self.decoder.push(bytes));
        self.text(text, out);
    }

    fn text(&mut self, text: String, out: &mut Effects) {
        if text.is_empty() {
            return;
        }
        self.begin_output(out);
        let plain = self.terminal_codes.push(&text).into_owned();
        self.transcript.push(&plain);
        if self.streams(text.len()) {
            self.withheld += &text;
            self.stream(secrets::known().unfinished_end(&self.withheld), out);
        }
        self.keep(plain, out);
    }

    /// Sends the output that is withheld, but for its last `kept` bytes.
    fn stream(&mut self, kept: usize, out: &mut Effects) {
        let rest = self.withheld.split_off(self.withheld.len() - kept);
        let text = std::mem::replace(&mut self.withheld, rest);
        if !text.is_empty() {
            self.emit(Event::Output { cell: self.cell, text }, out);
        }
        if kept > 0 {
            self.catch_up_due.get_or_insert_with(|| Instant::now() + SKIP_INTERVAL);
        }
    }

    fn line(&mut self, text: &str, out: &mut Effects) {
        let line = self.transcript.push_line(&without_terminal_codes(text));
        self.keep(line, out);
    }

    /// Whether this much more still goes out as it comes.
    fn streams(&mut self, bytes: usize) -> bool {
        let streams = self.bytes < MAX_STREAMED || self.streams_all;
        self.bytes += bytes as u64;
        if streams {
            self.streamed = self.bytes;
        } else {
            // A cell that prints for an hour must not fill the journal either.
            self.catch_up_due.get_or_insert_with(|| Instant::now() + SKIP_INTERVAL.max(self.began.elapsed() / 20));
        }
        streams
    }

    /// Sends what was withheld, and the end of the output that was not streamed, if there is news of it.
    pub fn catch_up(&mut self, out: &mut Effects) {
        self.stream(0, out);
        if self.catch_up_due.take().is_some() && self.bytes > self.streamed {
            let unstreamed = self.bytes - self.streamed;
            let tail = self.transcript.tail();
            let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(unstreamed as usize))..];
            let event = Event::Skipped { cell: self.cell, bytes: unstreamed - tail.len() as u64, tail: tail.into() };
            self.emit(event, out);
        }
    }

    pub fn has_room_for_images(&self) -> bool {
        self.recorded_image_bytes <= MAX_RECORDED_IMAGE_BYTES
    }

    pub fn show(&mut self, shown: Shown, named: Option<NamedDisplay>, out: &mut Effects) {
        let printed = self.granted_values.finish();
        self.text(printed, out);
        if let Some(update) = named.as_ref().filter(|named| named.is_update) {
            self.last_display.take_if(|(last, _)| last.display_id == update.display_id);
            self.settle_last_display(out);
        } else {
            self.begin_output(out);
        }
        self.stream(0, out);
        let shown = match shown {
            Shown::Image(_) if !self.has_room_for_images() => Shown::note(TOO_MANY_IMAGES),
            shown => shown,
        };
        match &named {
            Some(named) => self.last_display = Some((named.clone(), shown.clone())),
            None => self.add_to_reply(&shown, false, out),
        }
        if matches!(shown, Shown::Image(_)) {
            self.recorded_image_bytes += shown.size();
        } else if !self.streams(shown.size() + 1) {
            return;
        }
        let cell = self.cell;
        let event = match named {
            Some(named) => Event::Displayed { cell, shown, named },
            None => Event::Shown { cell, shown },
        };
        self.emit(event, out);
    }

    fn add_to_reply(&mut self, shown: &Shown, is_update: bool, out: &mut Effects) {
        let image = match shown {
            Shown::Value { text, .. } => return self.line(text, out),
            Shown::Image(image) => image,
        };
        // Of updates, the latest tells the most.
        if is_update && self.why_not_in_reply(image).is_some() && self.images.pop().is_some() {
            self.images_shown -= 1;
        }
        match self.why_not_in_reply(image) {
            Some(reason) => self.line(&format!("[{reason}]"), out),
            None => {
                self.images.push(image.clone());
                self.images_shown += 1;
            }
        }
    }

    fn why_not_in_reply(&self, image: &Image) -> Option<String> {
        let reply_bytes: usize = self.images.iter().chain([image]).map(|image| image.base64.len()).sum();
        if self.images_shown >= MAX_IMAGES {
            Some(TOO_MANY_IMAGES.into())
        } else if reply_bytes > MAX_IMAGE_BYTES {
            Some(format!("image not shown: a cell's images may take {}", text::size(MAX_IMAGE_BYTES as u64)))
        } else {
            None
        }
    }

    fn settle_last_display(&mut self, out: &mut Effects) {
        if let Some((named, shown)) = self.last_display.take() {
            self.add_to_reply(&shown, named.is_update, out);
        }
    }

    fn begin_output(&mut self, out: &mut Effects) {
        if self.clears_at_next_output {
            self.clear_output(false, out);
        }
        self.settle_last_display(out);
    }

    /// What was cleared is in no later reply either, but `runtime.output` has it.
    pub fn clear_output(&mut self, wait: bool, out: &mut Effects) {
        self.clears_at_next_output = wait;
        if wait {
            return;
        }
        self.settle_last_display(out);
        self.stream(0, out);
        self.transcript.take();
        self.images.clear();
        self.images_shown = 0;
        if self.streams(BYTES_OF_AN_EVENT) {
            self.emit(Event::Cleared { cell: self.cell }, out);
        }
    }

    pub fn note_unrecorded_input(&mut self, out: &mut Effects) {
        if !std::mem::replace(&mut self.has_unrecorded_input, true) {
            self.emit(Event::UnrecordedInput { cell: self.cell }, out);
        }
    }

    pub fn record_clock_and_random(&mut self, record: Arc<str>, out: &mut Effects) {
        self.emit(Event::ClockAndRandom { cell: self.cell, record }, out);
    }

    /// The failure of a cell that was stopped from outside. `detail` comes before the reason.
    pub fn stopped(&self, detail: &str) -> Option<Failure> {
        let (kind, reason) = match self.stop?.0 {
            Stop::Timeout => {
                (FailureKind::Timeout, format!("Timeout: the cell timed out after {}.", text::duration(self.timeout)))
            }
            Stop::Person => (FailureKind::Interrupted, "Interrupted by the person.".into()),
            Stop::Cancelled => (FailureKind::Cancelled, "Cancelled by the client.".into()),
            Stop::ClientLeft => (FailureKind::Cancelled, "Cancelled: its client left.".into()),
        };
        Some(Failure::new(kind, format!("{detail}\n{reason}").trim_start()))
    }

    /// The failure of a cell whose Python has gone.
    pub fn crashed(&self, explanation: &str) -> Failure {
        let Failure { kind, text } = self.stopped("").unwrap_or(Failure::new(FailureKind::Crash, ""));
        Failure::new(kind, format!("{text} {explanation}").trim_start())
    }

    pub fn finish(&mut self, failure: Option<Failure>, names: Names, out: &mut Effects) {
        self.is_finished = true;
        let rest = self.granted_values.finish() + &self.decoder.finish();
        self.text(rest, out);
        self.settle_last_display(out);
        self.catch_up(out);
        if let Some(failure) = &failure {
            self.line(&failure.text, out);
        }
        let cell = self.cell;
        let micros = self.began.elapsed().as_micros() as u64;
        if names != Names::default() {
            self.emit(Event::Touched { cell, names }, out);
        }
        self.emit(Event::Finished { cell, micros, failure, reply_bytes: 0 }, out);
    }

    /// What has come since this was last asked.
    pub fn take_reply(&mut self, out: &mut Effects) -> Reply {
        self.settle_last_display(out);
        self.catch_up(out);
        let how_to_read = |start| format!("Read on with print(runtime.output({}, start={start}))", self.number);
        let text = self.transcript.take().abridged(how_to_read);
        Reply { text, images: std::mem::take(&mut self.images), failed: false }
    }

    /// What a silent run gave.
    pub fn outcome(&self) -> Option<&Cell> {
        self.silent_fold.as_ref()?.get(self.cell)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::session::state::effects::Effect;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn waiting_costs_no_time_and_a_deaf_cell_is_given_up_later() {
        let mut run = Run::start(1, 1, 10 * SECOND, OutputMode::Limited, &mut Effects::default());
        advance(4 * SECOND).await;
        run.set_waiting(true);
        advance(1000 * SECOND).await;
        assert_eq!(run.next_deadline(), None);
        run.set_waiting(false);
        assert_eq!(run.next_deadline(), Some(Instant::now() + 6 * SECOND));
        advance(6 * SECOND).await;
        assert!(run.is_overdue());
        run.stop(Stop::Timeout);
        assert_eq!(run.next_deadline(), Some(Instant::now() + INTERRUPT_TIMEOUT));
    }

    #[test]
    fn a_secret_that_comes_in_parts_is_in_one_event() {
        secrets::remember_one("~split-7f3a9c-secret");
        let out = &mut Effects::default();
        let mut run = Run::start(1, 1, SECOND, OutputMode::Limited, out);
        for part in ["key ~s", "plit-7f", "3a9c-secret and ~spl"] {
            run.output(part.as_bytes(), out);
        }
        run.finish(None, Names::default(), out);
        let text = |effect| match effect {
            Effect::Dispatch(Dispatch::Event { event: Event::Output { text, .. }, .. }) => Some(text),
            _ => None,
        };
        assert_eq!(
            out.take().into_iter().filter_map(text).collect::<Vec<_>>(),
            ["key ", "~split-7f3a9c-secret and ", "~spl"]
        );
    }

    #[test]
    fn each_reply_has_only_what_is_new_and_a_silent_run_tells_nobody() {
        let out = &mut Effects::default();
        let mut run = Run::start(1, 1, SECOND, OutputMode::Silent, out);
        run.output(b"caf\xc3", out);
        assert_eq!(run.take_reply(out).text, "caf");
        run.output(b"\xa9", out);
        run.finish(None, Names::default(), out);
        assert_eq!(run.take_reply(out).text, "é");
        assert_eq!(run.outcome().unwrap().output_text(), "café");
        assert!(out.take().is_empty());
    }
}
