//! What a server printed and what was said to it, kept for errors and for the explorer.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::util::{locked, secrets, text};

const MAX_LINES: usize = 200;
/// More is kept than shown, so that a cut never leaves half a secret in sight.
pub const KEPT_BYTES: usize = 4096;
const SHOWN_CHARACTERS: usize = 500;

fn head(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(KEPT_BYTES)]
}

/// The start of what a server wrote, without secrets.
pub fn excerpt(bytes: &[u8]) -> String {
    text::shorten(&secrets::known().redact(String::from_utf8_lossy(head(bytes)).trim_end()), SHOWN_CHARACTERS)
}

#[derive(Default)]
pub struct Lines(Mutex<VecDeque<Vec<u8>>>);

impl Lines {
    pub fn push(&self, line: Vec<u8>) {
        let mut lines = locked(&self.0);
        if lines.len() == MAX_LINES {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    pub fn clear(&self) {
        locked(&self.0).clear();
    }

    pub fn last(&self, count: usize) -> Vec<String> {
        let lines = locked(&self.0);
        lines.iter().skip(lines.len().saturating_sub(count)).map(|line| excerpt(line)).collect()
    }
}

#[derive(Default)]
pub struct Log {
    pub stderr: Lines,
    pub protocol: Lines,
    /// Counts `list_changed` as it is read, so that it is seen before any result that follows it.
    pub list_changes: AtomicU64,
    /// The server refused a call for want of something that only protocol 2026-07-28 has.
    pub needs_newer_protocol: AtomicBool,
}

impl Log {
    pub(super) fn sent(&self, bytes: &[u8]) {
        self.protocol.push(["→ ".as_bytes(), head(bytes)].concat());
    }

    pub(super) fn received(&self, bytes: &[u8]) {
        if !bytes.trim_ascii().is_empty() {
            self.protocol.push(["← ".as_bytes(), head(bytes)].concat());
        }
    }
}
