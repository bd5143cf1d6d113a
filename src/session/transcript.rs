//! A cell's whole output, and the part of it that fits in a reply.

use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::Result;
use tempfile::SpooledTempFile;

use crate::text;

pub const MAX_REPLY: usize = 20_000;
const HEAD: usize = 10_000;
const TAIL: usize = 9_500;
const IN_MEMORY: usize = 32 << 10;
const MAX_KEPT: u64 = 64 << 20;

pub struct Transcript {
    whole: SpooledTempFile,
    /// The bytes in `whole`, which stops growing at the limit or when the disk is full.
    pub kept: u64,
    is_complete: bool,
    characters: usize,
    /// At least the last `MAX_REPLY` characters and one more.
    end: String,
    head: String,
}

impl Default for Transcript {
    fn default() -> Self {
        Self {
            whole: SpooledTempFile::new(IN_MEMORY),
            kept: 0,
            is_complete: true,
            characters: 0,
            end: String::new(),
            head: String::new(),
        }
    }
}

impl Transcript {
    pub fn push(&mut self, text: &str) {
        self.head.extend(text.chars().take(HEAD.saturating_sub(self.characters)));
        self.characters += text.chars().count();
        self.end.push_str(last(text, MAX_REPLY + 1));
        if self.end.len() > 8 * MAX_REPLY {
            self.end = last(&self.end, MAX_REPLY + 1).to_owned();
        }
        self.is_complete &= self.kept + text.len() as u64 <= MAX_KEPT;
        self.is_complete = self.is_complete && self.whole.write_all(text.as_bytes()).is_ok();
        self.kept += if self.is_complete { text.len() as u64 } else { 0 };
    }

    /// Adds `text` on a line of its own.
    pub fn push_line(&mut self, text: &str) {
        if !self.end.is_empty() && !self.end.ends_with('\n') {
            self.push("\n");
        }
        self.push(text);
        self.push("\n");
    }

    pub fn tail(&self) -> &str {
        last(&self.end, MAX_REPLY)
    }

    /// All of it, or its head and tail around a line that ends with `how_to_read(start of the gap)`.
    pub fn abridged(&self, how_to_read: impl Fn(usize) -> String) -> String {
        if self.characters - usize::from(self.end.ends_with('\n')) <= MAX_REPLY {
            return self.end.clone();
        }
        let cut = text::grouped((self.characters - HEAD - TAIL) as u64);
        format!("{}\n[{cut} characters cut. {}]\n{}", self.head, how_to_read(HEAD), last(&self.end, TAIL))
    }

    /// A negative `start` counts from the end.
    pub fn read(&mut self, start: i64, limit: usize) -> Result<String> {
        let mut bytes = Vec::new();
        self.whole.rewind()?;
        let read = (&mut self.whole).take(self.kept).read_to_end(&mut bytes);
        self.whole.seek(SeekFrom::End(0))?;
        read?;
        let start =
            if start < 0 { self.characters.saturating_sub(start.unsigned_abs() as usize) } else { start as usize };
        let part: String = String::from_utf8_lossy(&bytes).chars().skip(start).take(limit).collect();
        anyhow::ensure!(
            self.is_complete || !part.is_empty(),
            "only the first {} of that output are kept",
            text::size(self.kept)
        );
        Ok(part)
    }
}

fn last(text: &str, characters: usize) -> &str {
    &text[text.char_indices().rev().nth(characters - 1).map_or(0, |(start, _)| start)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_at_the_limit_is_whole_and_past_it_can_be_read_back() {
        let mut transcript = Transcript::default();
        transcript.push_line(&"é".repeat(MAX_REPLY));
        assert_eq!(transcript.abridged(|_| String::new()).chars().count(), MAX_REPLY + 1);
        (0..50_000).for_each(|number| transcript.push(&format!("{number}\n")));
        let abridged = transcript.abridged(|start| format!("from {start}"));
        assert!(abridged.starts_with('é') && abridged.contains("from 10000]") && abridged.ends_with("49999\n"));
        assert!(abridged.chars().count() <= MAX_REPLY);
        assert_eq!(transcript.read(19_999, 4).unwrap(), "é\n0\n");
        assert_eq!(transcript.read(-6, 100).unwrap(), "49999\n");
    }
}
