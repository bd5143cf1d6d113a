//! Lets a process that does not have the granted values recognise them, as `sandbook diff` must after a session.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Secrets, granted};
use crate::util::files;

#[derive(Clone, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
struct Fingerprint {
    length: usize,
    /// Of its bytes. It rules out most places without a digest.
    sum: u64,
    digest: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Fingerprints(BTreeSet<Fingerprint>);

fn sum_of(bytes: &[u8]) -> u64 {
    bytes.iter().copied().map(u64::from).sum()
}

impl Fingerprint {
    fn of(value: &str) -> Self {
        Self { length: value.len(), sum: sum_of(value.as_bytes()), digest: files::digest(value) }
    }

    fn find_in(&self, content: &[u8]) -> Option<String> {
        let mut sum = sum_of(content.get(..self.length.checked_sub(1)?)?);
        for window in content.windows(self.length) {
            sum += u64::from(window[self.length - 1]);
            if sum == self.sum && files::digest(window) == self.digest {
                return String::from_utf8(window.to_vec()).ok();
            }
            sum -= u64::from(window[0]);
        }
        None
    }
}

impl Fingerprints {
    pub fn of_granted() -> Self {
        let granted = granted().unwrap_or_default();
        Self(granted.distinct.iter().map(|value| Fingerprint::of(value)).collect())
    }

    /// True if any of them is new.
    pub fn add(&mut self, other: Self) -> bool {
        let count = self.0.len();
        self.0.extend(other.0);
        self.0.len() > count
    }

    pub fn occur_in(&self, content: &[u8]) -> bool {
        self.0.iter().any(|fingerprint| fingerprint.find_in(content).is_some())
    }

    /// Bytes that are no text stay as they are.
    pub fn hide_in(&self, content: &[u8]) -> Vec<u8> {
        let mut secrets = Secrets::clone(&granted().unwrap_or_default());
        secrets.distinct.extend(self.0.iter().filter_map(|fingerprint| fingerprint.find_in(content)));
        let mut hidden = Vec::new();
        for chunk in content.utf8_chunks() {
            hidden.extend(secrets.redact(chunk.valid()).as_bytes());
            hidden.extend(chunk.invalid());
        }
        hidden
    }
}
