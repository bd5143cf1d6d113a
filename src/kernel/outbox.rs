//! Frames on their way to the kernel. Sending never waits, even if the kernel has stopped reading.

use std::collections::VecDeque;
use std::pin::Pin;

use bytes::Bytes;
use futures::FutureExt;
use tokio::io::{AsyncWrite, AsyncWriteExt};

pub struct Outbox {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    unsent: VecDeque<Bytes>,
    /// Whether [`Self::drain`] has work left.
    pub is_busy: bool,
}

impl Outbox {
    pub fn new(input: Pin<Box<dyn AsyncWrite + Send>>) -> Self {
        Self { input, unsent: VecDeque::new(), is_busy: false }
    }

    /// Writes at once as much as fits.
    pub fn send(&mut self, pieces: impl IntoIterator<Item = Bytes>) {
        self.unsent.extend(pieces);
        self.is_busy = true;
        self.drain().now_or_never();
    }

    /// Safe to cancel. A failure to write shows up as the end of the kernel's output.
    pub async fn drain(&mut self) {
        while let Some(piece) = self.unsent.front_mut() {
            match self.input.write_buf(piece).await {
                _ if piece.is_empty() => drop(self.unsent.pop_front()),
                Ok(0) | Err(_) => self.unsent.clear(),
                Ok(_) => {}
            }
        }
        let _ = self.input.flush().await;
        self.is_busy = false;
    }
}
