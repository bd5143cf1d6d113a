//! One peer's connection to a session.

use std::collections::VecDeque;

use tokio::sync::mpsc;

use crate::protocol::{Notice, Op, ScriptNotice, Shown, Subject};

/// A peer that falls this many notices or bytes behind is dropped, and may join again.
pub const MAX_UNREAD: usize = 50_000;
const MAX_UNREAD_BYTES: usize = 48 << 20;
/// About, for a notice whose size is not worth finding out.
const SMALL: usize = 300;
const LARGE: usize = 32 << 10;

/// Dropping it leaves.
pub struct Link {
    pub ops: mpsc::UnboundedSender<Op>,
    pub notices: mpsc::Receiver<Notice>,
}

/// The session's end of a link's notices.
pub struct NoticeSender {
    sender: mpsc::Sender<Notice>,
    /// Of the notices that may be unread, oldest first.
    sizes: VecDeque<usize>,
    bytes: usize,
}

impl NoticeSender {
    pub fn new(sender: mpsc::Sender<Notice>) -> Self {
        Self { sender, sizes: VecDeque::new(), bytes: 0 }
    }

    /// False if the peer has gone, or is too far behind.
    pub fn send(&mut self, notice: Notice) -> bool {
        let unread = self.sender.max_capacity() - self.sender.capacity();
        self.bytes -= self.sizes.drain(..self.sizes.len().saturating_sub(unread)).sum::<usize>();
        let has_room = self.bytes <= MAX_UNREAD_BYTES;
        let size = size_of(&notice);
        self.sizes.push_back(size);
        self.bytes += size;
        has_room && self.sender.try_send(notice).is_ok()
    }
}

pub fn size_of(notice: &Notice) -> usize {
    SMALL
        + match notice {
            Notice::Event(event) => event.size(),
            Notice::Reply { reply, .. } => {
                reply.text.len() + reply.images.iter().map(|image| image.base64.len()).sum::<usize>()
            }
            Notice::Asked(question) => match &question.about {
                Subject::Approval { arguments: text, .. } | Subject::Cell { source: text, .. } => text.len(),
                _ => 0,
            },
            Notice::Script(ScriptNotice::Output(bytes) | ScriptNotice::ErrorOutput(bytes)) => bytes.0.len(),
            Notice::Script(ScriptNotice::Shown(Shown::Value { text, .. })) => text.len(),
            Notice::Servers(_) | Notice::Found(..) | Notice::Names { .. } => LARGE,
            _ => 0,
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Event;

    #[test]
    fn a_peer_is_dropped_for_the_bytes_that_it_leaves_unread_and_not_for_those_that_it_read() {
        let (sender, mut notices) = mpsc::channel(MAX_UNREAD);
        let mut sender = NoticeSender::new(sender);
        let megabyte = || Notice::Event(Event::Output { cell: 1, text: "x".repeat(1 << 20) });
        assert!((0..100).all(|_| sender.send(megabyte()) && notices.try_recv().is_ok()));
        assert_eq!((0..100).take_while(|_| sender.send(megabyte())).count(), MAX_UNREAD_BYTES >> 20);
    }
}
