//! Takes colours, cursor movements and other terminal codes out of text that an agent will read.

use std::borrow::Cow;

use vte::{Parser, Perform};

const BELL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;
const ESCAPE: u8 = 0x1b;

/// For text that comes in parts, which may end inside a code.
#[derive(Default)]
pub struct TerminalCodeFilter {
    /// It lasts for one line, so that a code that never ends swallows no more than that.
    parser: Option<Box<Parser>>,
}

impl TerminalCodeFilter {
    pub fn push<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if self.parser.is_none() && !has_codes(text) {
            return text.into();
        }
        let mut plain = PlainText(String::new());
        for line in text.split_inclusive('\n') {
            let content = line.trim_end_matches('\n');
            if self.parser.is_some() || has_codes(content) {
                self.parser.get_or_insert_default().advance(&mut plain, content.as_bytes());
            } else {
                plain.0 += content;
            }
            if line.ends_with('\n') {
                plain.0.push('\n');
                self.parser = None;
            }
        }
        plain.0.into()
    }
}

pub fn without_terminal_codes(text: &str) -> Cow<'_, str> {
    TerminalCodeFilter::default().push(text)
}

fn has_codes(text: &str) -> bool {
    [BELL, BACKSPACE, ESCAPE].iter().any(|byte| text.as_bytes().contains(byte))
}

struct PlainText(String);

impl Perform for PlainText {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.0.push(character);
        }
    }

    fn execute(&mut self, byte: u8) {
        if matches!(byte, b'\t' | b'\r') {
            self.0.push(byte.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_the_codes_go() {
        let text = "\x1b[1;32mé\x1b[0m\tb\r\n\x1b]8;;https://a\x1b\\link\x1b]8;;\x07\x07\n\x1b]never ends\nnext";
        assert_eq!(without_terminal_codes(text), "é\tb\r\nlink\n\nnext");
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn parts_give_what_the_whole_gives(parts in prop::collection::vec("(\x1b|\\[|\\]|[0-9;]|m|\n|\x07|é){0,6}", 0..9)) {
            let mut filter = TerminalCodeFilter::default();
            let joined: String = parts.iter().map(|part| filter.push(part)).collect();
            prop_assert!(!has_codes(&joined));
            prop_assert_eq!(joined, without_terminal_codes(&parts.concat()).into_owned());
        }
    }
}
