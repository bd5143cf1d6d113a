//! The end of a sandbox's commands and output, which any number of readers can follow.

use futures::Stream;
use tokio::sync::watch;

const KEPT_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Kept {
    text: String,
    /// How many bytes came before `text`.
    start: usize,
    is_closed: bool,
}

#[derive(Clone, Default)]
pub struct Log(watch::Sender<Kept>);

impl Log {
    pub fn push(&self, text: &str) {
        self.0.send_modify(|kept| {
            kept.text.push_str(text);
            if kept.text.len() > KEPT_BYTES * 3 / 2 {
                let cut = kept.text.ceil_char_boundary(kept.text.len() - KEPT_BYTES);
                kept.text.drain(..cut);
                kept.start += cut;
            }
        });
    }

    pub fn close(&self) {
        self.0.send_modify(|kept| kept.is_closed = true);
    }

    pub fn text(&self) -> String {
        self.0.borrow().text.clone()
    }

    /// What is there, then what comes, until the sandbox has gone.
    pub fn follow(&self) -> impl Stream<Item = String> + use<> {
        futures::stream::unfold((self.0.subscribe(), 0), async |(mut log, read)| {
            let (news, end) = {
                let kept = log.wait_for(|kept| kept.is_closed || kept.start + kept.text.len() > read).await.ok()?;
                (kept.text[read.saturating_sub(kept.start)..].to_owned(), kept.start + kept.text.len())
            };
            (!news.is_empty()).then_some((news, (log, end)))
        })
    }
}
