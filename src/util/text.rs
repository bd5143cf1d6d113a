//! Small helpers for text that people and agents read.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::terminal_codes::without_terminal_codes;

/// The first `limit` characters, with an ellipsis if there were more.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.to_owned(),
    }
}

pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text that is safe to print to a terminal, whoever wrote it.
pub fn printable(text: &str) -> String {
    without_terminal_codes(text).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}

/// Fit for any part of a URL.
pub fn url_encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Like [`url_encoded`], but only for some characters.
pub fn url_encoded_where(text: &str, is_encoded: impl Fn(char) -> bool) -> String {
    text.chars().map(|c| if is_encoded(c) { url_encoded(&c.to_string()) } else { c.to_string() }).collect()
}

/// `name` if it is free, or else with the lowest number from 2 that makes it so.
pub fn first_free(name: &str, separator: char, is_free: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{name}{separator}{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(|name| is_free(name)).unwrap_or_default()
}

/// Adds `line` after the end of the last one.
pub fn push_line(text: &mut String, line: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.push_str(line);
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn duration(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 0.01 => format!("{:.1} ms", seconds * 1e3),
        seconds if seconds < 1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds if seconds < 60.0 => format!("{seconds:.1} s"),
        _ => format!("{} min {} s", time.as_secs() / 60, time.as_secs() % 60),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1024 => format!("{bytes} B"),
        1024..0x10_0000 => format!("{} KB", bytes >> 10),
        _ => format!("{} MB", bytes >> 20),
    }
}

/// Up to three of `names` that look like a misspelling of `wanted`, best first.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let plain = |name: &str| name.to_lowercase().chars().filter(|c| c.is_alphanumeric()).take(100).collect::<String>();
    let wanted = plain(wanted);
    let likeness = |name: &str| {
        let name = plain(name);
        let contained = name.len().min(wanted.len()) >= 3 && (name.contains(&wanted) || wanted.contains(&name));
        let score = strsim::normalized_damerau_levenshtein(&wanted, &name).max(strsim::sorensen_dice(&wanted, &name));
        if contained { score.max(0.6) } else { score }
    };
    let mut scored: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).filter(|hit| hit.0 >= 0.5).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(3).map(|hit| hit.1).collect()
}

/// Decodes a byte stream whose chunks may end inside a character.
#[derive(Default)]
pub struct Utf8Stream {
    unfinished: Vec<u8>,
}

impl Utf8Stream {
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.unfinished.extend_from_slice(bytes);
        let is_unfinished = |tail: &[u8]| {
            std::str::from_utf8(tail).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
        };
        let end = self.unfinished.len();
        let whole = (end.saturating_sub(3)..end).find(|&start| is_unfinished(&self.unfinished[start..]));
        let rest = self.unfinished.split_off(whole.unwrap_or(end));
        let text = self.finish();
        self.unfinished = rest;
        text
    }

    pub fn finish(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut self.unfinished)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn chunks_decode_like_the_whole(text in ".*", junk in any::<Vec<u8>>(), size in 1..9usize) {
            let bytes = [text.as_bytes(), &junk, text.as_bytes()].concat();
            let mut stream = Utf8Stream::default();
            let decoded = bytes.chunks(size).map(|chunk| stream.push(chunk)).collect::<String>() + &stream.finish();
            prop_assert_eq!(decoded, String::from_utf8_lossy(&bytes));
        }
    }

    #[test]
    fn a_code_that_never_ends_hides_no_later_line() {
        assert_eq!(printable("\x1b[1ma\x1b[0m\tb\r\n\0\u{9b}c\x1b]title\nnext"), "a\tb\nc\nnext");
    }

    #[test]
    fn nearest_names_come_first_and_strangers_not_at_all() {
        assert_eq!(nearest("get_wether", ["echo", "get_weather", "set_theme"])[0], "get_weather");
        assert!(nearest("zzz", ["echo"]).is_empty());
    }
}
