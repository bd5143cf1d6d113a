//! What a server printed and what was said to it, kept for errors and for the explorer.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ContentBlock, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification, ServerResult,
};
use rmcp::transport::Transport;
use serde::Serialize;

use crate::{locked, secrets, text};

const MAX_LINES: usize = 200;
/// More is kept than shown, so that a cut never leaves half a secret in sight.
pub const KEPT_BYTES: usize = 4096;
const SHOWN_CHARACTERS: usize = 500;

#[derive(Default)]
pub struct Lines(Mutex<VecDeque<String>>);

impl Lines {
    pub fn push(&self, line: &[u8]) {
        let mut lines = locked(&self.0);
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(String::from_utf8_lossy(line).trim_end().to_owned());
    }

    pub fn clear(&self) {
        locked(&self.0).clear();
    }

    pub fn last(&self, count: usize) -> Vec<String> {
        let (lines, secrets) = (locked(&self.0), secrets::known());
        let recent = lines.iter().skip(lines.len().saturating_sub(count));
        recent.map(|line| text::shorten(&secrets.redact(line), SHOWN_CHARACTERS)).collect()
    }
}

#[derive(Default)]
pub struct Log {
    pub stderr: Lines,
    pub protocol: Lines,
    /// Set as the notification is read, so that it is seen before any result that follows it.
    pub tools_changed: AtomicBool,
}

impl Log {
    fn note(&self, arrow: &str, message: &impl Serialize) {
        let mut line = std::io::Cursor::new([0; KEPT_BYTES]);
        // Writing fails when the line is full, which is the cut that is wanted.
        let _ = std::io::Write::write_all(&mut line, arrow.as_bytes());
        let _ = serde_json::to_writer(&mut line, message);
        self.protocol.push(&line.get_ref()[..line.position() as usize]);
    }
}

fn first_text(message: &mut ServerJsonRpcMessage) -> Option<&mut String> {
    let JsonRpcMessage::Response(response) = message else { return None };
    let ServerResult::CallToolResult(result) = &mut response.result else { return None };
    let ContentBlock::Text(block) = result.content.first_mut()? else { return None };
    Some(&mut block.text)
}

pub struct Logged<T>(pub T, pub Arc<Log>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Logged<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.1.note("→ ", &message);
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let mut message = self.0.receive().await?;
        // Writing JSON reads a whole string before the line can fill, so a long text waits aside meanwhile.
        let start = |text: &str| text[..text.floor_char_boundary(KEPT_BYTES)].to_owned();
        let whole = first_text(&mut message).map(|text| std::mem::replace(text, start(text)));
        self.1.note("← ", &message);
        if let Some((text, whole)) = first_text(&mut message).zip(whole) {
            *text = whole;
        }
        if let JsonRpcMessage::Notification(notice) = &message
            && let ServerNotification::ToolListChangedNotification(_) = notice.notification
        {
            self.1.tools_changed.store(true, Ordering::Relaxed);
        }
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}
