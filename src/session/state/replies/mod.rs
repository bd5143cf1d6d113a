//! Agents' requests, each of which gets one reply. It also holds the results of long cells, and the announcements that
//! the next reply carries.

pub mod announcements;

use std::time::Duration;

use announcements::Announcements;
use tokio::time::Instant;

use super::cells::run::MAX_IMAGE_BYTES;
use super::effects::{Effects, PeerId};
use super::peers::{AgentId, Sender};
use crate::protocol::{CellId, Event, Notice, Reply, SentReply};
use crate::util::text::push_line;

/// Older results that nobody collected shrink to a line each, and the oldest are dropped.
const MAX_WHOLE_RESULTS: usize = 5;
const MAX_RESULTS: usize = 50;
const GOES_ON: &str = "Call run_python with empty code to wait for the rest.";
const DEMO_NOTE: &str = "[This is sandbook's demo: its servers return made-up sample data.]";

/// What one cell has to say in a reply.
#[derive(Clone, Debug, Default)]
pub struct ReplyPart {
    pub number: u64,
    pub reply: Reply,
    /// Until it has ended: the end of a sentence that starts with `Cell 3`.
    pub state: Option<String>,
}

/// Who can put a question to the user of a cell's client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AskTarget {
    Now {
        peer: PeerId,
        ticket: CellId,
    },
    /// The client, when it comes back to wait.
    Later,
    Nobody,
}

/// A request that waits for its reply. One that brought code has its cell's id.
struct PendingReply {
    id: CellId,
    sender: Sender,
    due: Option<Instant>,
    purpose: Purpose,
    is_the_agents_first: bool,
}

#[derive(PartialEq)]
enum Purpose {
    Run,
    Collect,
    /// Nobody will read its reply, which therefore takes no announcements and no other results.
    Cancelled,
}

/// A cell that has outlasted its request.
struct BackgroundCell {
    cell: CellId,
    sender: Sender,
    /// Its agent has left, and the next of the same name inherits it.
    is_orphan: bool,
    result: Option<ReplyPart>,
}

#[derive(Default)]
pub struct Replies {
    pending: Vec<PendingReply>,
    background: Vec<BackgroundCell>,
    announcements: Announcements,
    is_demo: bool,
}

impl Replies {
    pub fn new(is_demo: bool) -> Self {
        Self { is_demo, ..Self::default() }
    }

    pub fn announcements(&mut self) -> &mut Announcements {
        &mut self.announcements
    }

    pub fn expect(&mut self, cell: CellId, sender: &Sender, wait: Option<Duration>) {
        self.adopt(sender, |background| background.sender.author == sender.author);
        self.open(cell, sender, wait, Purpose::Run);
    }

    /// Waits for the sender's long cells. False if it has none.
    pub fn collect(&mut self, id: CellId, sender: &Sender, wait: Option<Duration>, out: &mut Effects) -> bool {
        self.adopt(sender, |background| background.sender.author == sender.author);
        if self.background_of(sender).next().is_none() {
            self.adopt(sender, |_| true);
        }
        let has_background = self.background_of(sender).next().is_some();
        if has_background {
            self.open(id, sender, wait, Purpose::Collect);
            self.answer_collectors(out);
        }
        has_background
    }

    fn open(&mut self, id: CellId, sender: &Sender, wait: Option<Duration>, purpose: Purpose) {
        let due = wait.map(|wait| Instant::now() + wait);
        let is_the_agents_first = self.announcements.add_agent(sender.agent_id());
        self.pending.push(PendingReply { id, sender: sender.clone(), due, purpose, is_the_agents_first });
    }

    fn adopt(&mut self, sender: &Sender, is_adopted: impl Fn(&BackgroundCell) -> bool) {
        for background in self.background.iter_mut().filter(|background| background.is_orphan && is_adopted(background))
        {
            background.sender = sender.clone();
            background.is_orphan = false;
        }
    }

    fn background_of(&self, sender: &Sender) -> impl Iterator<Item = &BackgroundCell> {
        let agent_id = sender.agent_id();
        self.background.iter().filter(move |background| background.sender.agent_id() == agent_id)
    }

    /// The cells that no longer end with their sender's connection.
    pub fn detached(&self) -> Vec<CellId> {
        self.background.iter().map(|background| background.cell).collect()
    }

    /// A request that only waits ends here, and its cells go on. Any other ends with its cell.
    pub fn cancel(&mut self, id: CellId, out: &mut Effects) {
        let Some(place) = self.pending.iter().position(|request| request.id == id) else { return };
        let request = &mut self.pending[place];
        request.due = None;
        if std::mem::replace(&mut request.purpose, Purpose::Cancelled) == Purpose::Collect {
            let peer = self.pending.remove(place).sender.peer;
            out.tell(peer, Notice::Reply { cell: id, reply: Reply::failure("Cancelled by the client.") });
        }
    }

    pub fn leave(&mut self, peer: PeerId) {
        self.pending.retain(|request| request.sender.peer != peer);
        self.announcements.forget(&AgentId::Peer(peer));
        for background in &mut self.background {
            background.is_orphan |= background.sender.agent_id() == AgentId::Peer(peer);
        }
    }

    pub fn finished(&mut self, cell: CellId, part: ReplyPart, out: &mut Effects) {
        if let Some(place) = self.pending.iter().position(|request| request.id == cell) {
            let request = self.pending.remove(place);
            let earlier = if request.purpose == Purpose::Run { self.take_results(&request.sender) } else { Vec::new() };
            self.answer(request, earlier, Some(part), out);
        } else if let Some(background) =
            self.background.iter_mut().rfind(|background| background.cell == cell && background.result.is_none())
        {
            background.result = Some(part);
            self.answer_collectors(out);
            self.shrink_results();
        }
    }

    fn answer_collectors(&mut self, out: &mut Effects) {
        while let Some(place) = self.pending.iter().position(|request| {
            request.purpose == Purpose::Collect
                && self.background_of(&request.sender).all(|background| background.result.is_some())
        }) {
            let request = self.pending.remove(place);
            let results = self.take_results(&request.sender);
            self.answer(request, results, None, out);
        }
    }

    fn take_results(&mut self, sender: &Sender) -> Vec<(CellId, ReplyPart)> {
        let agent_id = sender.agent_id();
        let taken = self
            .background
            .extract_if(.., |background| background.result.is_some() && background.sender.agent_id() == agent_id);
        taken.filter_map(|background| Some((background.cell, background.result?))).collect()
    }

    fn shrink_results(&mut self) {
        let results = self.background.iter_mut().rev().filter_map(|background| background.result.as_mut());
        for ReplyPart { number, reply, .. } in results.skip(MAX_WHOLE_RESULTS) {
            reply.text = format!("[Read it with print(runtime.output({number}))]");
            reply.images = Vec::new();
        }
        if self.background.iter().filter(|background| background.result.is_some()).count() > MAX_RESULTS
            && let Some(oldest) = self.background.iter().position(|background| background.result.is_some())
        {
            self.background.remove(oldest);
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.pending.iter().filter_map(|request| request.due).min()
    }

    /// Answers the requests that have waited long enough. `progress` tells of a cell that has not ended.
    pub fn answer_due(&mut self, mut progress: impl FnMut(CellId, &mut Effects) -> ReplyPart, out: &mut Effects) {
        let now = Instant::now();
        let due: Vec<_> = self.pending.extract_if(.., |request| request.due.is_some_and(|due| due <= now)).collect();
        for request in due {
            let mut earlier = self.take_results(&request.sender);
            let unfinished: Vec<_> = self.background_of(&request.sender).map(|background| background.cell).collect();
            earlier.extend(unfinished.into_iter().map(|cell| (cell, progress(cell, out))));
            let own = (request.purpose == Purpose::Run).then(|| {
                self.background.push(BackgroundCell {
                    cell: request.id,
                    sender: request.sender.clone(),
                    is_orphan: false,
                    result: None,
                });
                progress(request.id, out)
            });
            self.answer(request, earlier, own, out);
        }
    }

    pub fn asker(&self, cell: CellId) -> AskTarget {
        let background =
            self.background.iter().find(|background| background.cell == cell && background.result.is_none());
        let waits_for_it = |request: &&PendingReply| {
            request.purpose != Purpose::Cancelled
                && (request.id == cell
                    || background.is_some_and(|background| background.sender.agent_id() == request.sender.agent_id()))
        };
        match self.pending.iter().find(waits_for_it) {
            Some(PendingReply { id, sender, .. }) if sender.can_ask() => {
                AskTarget::Now { peer: sender.peer, ticket: *id }
            }
            None if background.is_some_and(|background| background.sender.can_ask()) => AskTarget::Later,
            _ => AskTarget::Nobody,
        }
    }

    fn answer(
        &mut self,
        request: PendingReply,
        earlier: Vec<(CellId, ReplyPart)>,
        own: Option<ReplyPart>,
        out: &mut Effects,
    ) {
        let shown_under = if own.is_some() { Some(request.id) } else { earlier.last().map(|(cell, _)| *cell) };
        let failed = own.as_ref().map_or(earlier.iter().any(|(_, part)| part.reply.failed), |part| part.reply.failed);
        let own = own.map(|part| (part, true));
        let parts: Vec<_> = earlier.into_iter().map(|(_, part)| (part, false)).chain(own).collect();
        let mut reply = Reply { failed, ..compose(parts) };
        if request.purpose != Purpose::Cancelled {
            reply.text.insert_str(0, &self.announcements.take(request.sender.agent_id()));
            if self.is_demo && request.is_the_agents_first {
                push_line(&mut reply.text, DEMO_NOTE);
            }
            if let Some(cell) = shown_under {
                out.emit(Event::Replied {
                    cell,
                    reply: SentReply { text: reply.text.clone(), images: reply.images.len() },
                });
            }
        }
        out.tell(request.sender.peer, Notice::Reply { cell: request.id, reply });
    }
}

/// Each part comes with whether it is the request's own cell. Several get a heading each.
fn compose(parts: Vec<(ReplyPart, bool)>) -> Reply {
    let has_headings = parts.len() > 1;
    let goes_on = parts.iter().any(|(part, _)| part.state.is_some());
    let mut whole = Reply::default();
    for (ReplyPart { number, reply, state }, is_own) in parts {
        let heading = match (is_own, &state, reply.failed) {
            (true, ..) => format!("[This cell, {number}:]\n"),
            (_, Some(_), _) => format!("[Cell {number}:]\n"),
            (_, _, true) => format!("[Cell {number}, which you left running, failed:]\n"),
            _ => format!("[Cell {number}, which you left running, has ended:]\n"),
        };
        let is_empty = reply.text.is_empty() && reply.images.is_empty();
        if has_headings && !(is_empty && state.is_some()) {
            push_line(&mut whole.text, &heading);
        }
        whole.text += &reply.text;
        for image in reply.images {
            match whole.images.iter().chain([&image]).map(|image| image.base64.len()).sum::<usize>() {
                ..=MAX_IMAGE_BYTES => whole.images.push(image),
                _ => push_line(&mut whole.text, "[image not shown: this reply has too many]\n"),
            }
        }
        match state {
            Some(state) => push_line(&mut whole.text, &format!("[Cell {number} {state}.]\n")),
            None if is_empty => whole.text += "(no output)",
            None => {}
        }
    }
    if whole.text.is_empty() && whole.images.is_empty() {
        whole.text += "(no output)";
    }
    if goes_on {
        push_line(&mut whole.text, GOES_ON);
    }
    whole
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(5);

    fn ended(number: u64, text: &str, failed: bool) -> ReplyPart {
        ReplyPart { number, reply: Reply { text: text.into(), images: Vec::new(), failed }, state: None }
    }

    fn sent(out: &mut Effects) -> Vec<(CellId, String, bool)> {
        let reply = |notice| match notice {
            Notice::Reply { cell, reply } => (cell, reply.text, reply.failed),
            other => panic!("{other:?}"),
        };
        out.take_notices().into_iter().map(reply).collect()
    }

    /// The cell 10 of the agent 1, which has had its early reply.
    async fn with_a_long_cell(out: &mut Effects) -> Replies {
        let mut replies = Replies::default();
        replies.expect(10, &Sender::agent(1), Some(WAIT));
        assert_eq!(replies.next_due(), Some(Instant::now() + WAIT));
        tokio::time::advance(WAIT).await;
        replies.answer_due(|_, _| ReplyPart { state: Some("runs".into()), ..ended(1, "first", false) }, out);
        assert_eq!(sent(out), [(10, format!("first\n[Cell 1 runs.]\n{GOES_ON}"), false)]);
        replies
    }

    #[tokio::test(start_paused = true)]
    async fn an_empty_call_collects_the_result_once() {
        let out = &mut Effects::default();
        let mut replies = with_a_long_cell(out).await;
        assert_eq!(replies.asker(10), AskTarget::Later);
        assert!(
            !replies.collect(11, &Sender::agent(2), None, out) && replies.collect(12, &Sender::agent(1), None, out)
        );
        assert_eq!(replies.asker(10), AskTarget::Now { peer: 1, ticket: 12 });
        replies.finished(10, ended(1, "boom", true), out);
        assert_eq!(sent(out), [(12, "boom".into(), true)]);
        assert!(!replies.collect(13, &Sender::agent(1), None, out));
    }

    #[tokio::test(start_paused = true)]
    async fn a_result_survives_a_cancelled_request_and_a_restart_of_the_client() {
        let out = &mut Effects::default();
        let mut replies = with_a_long_cell(out).await;
        replies.finished(10, ended(1, "boom", true), out);
        replies.expect(11, &Sender::agent(1), None);
        replies.cancel(11, out);
        replies.finished(11, ended(2, "cancelled", true), out);
        assert_eq!(sent(out), [(11, "cancelled".into(), true)]);
        replies.leave(1);
        replies.expect(12, &Sender::agent(2), None);
        replies.finished(12, ended(3, "", false), out);
        let text = "[Cell 1, which you left running, failed:]\nboom\n[This cell, 3:]\n(no output)";
        assert_eq!(sent(out), [(12, text.into(), false)]);
    }
}
