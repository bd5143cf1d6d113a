//! What a program printed, as a terminal would show it: colours and progress bars work, and every
//! other control sequence is dropped.

use ratatui::style::{Color, Modifier, Style};
use vte::{Params, Parser, Perform};

use super::{Styled, from_pieces};

const TAB: usize = 8;

struct Screen {
    lines: Vec<Vec<(char, Style)>>,
    row: usize,
    column: usize,
    base: Style,
    style: Style,
}

pub fn lines<'a>(text: impl Iterator<Item = &'a str>, base: Style) -> Vec<Styled> {
    let mut page = Screen { lines: Vec::new(), row: 0, column: 0, base, style: base };
    for line in text {
        if page.row == page.lines.len() {
            page.lines.push(Vec::new());
        }
        // A parser for each line, so that a sequence that never ends swallows no more than that.
        Parser::new().advance(&mut page, line.as_bytes());
        page.row += 1;
        page.column = 0;
    }
    page.lines.iter().map(|line| from_pieces(line)).collect()
}

impl Perform for Screen {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            let line = &mut self.lines[self.row];
            line.resize(line.len().max(self.column + 1), (' ', self.base));
            line[self.column] = (character, self.style);
            self.column += 1;
        }
    }

    fn execute(&mut self, byte: u8) {
        match byte {
            b'\r' => self.column = 0,
            0x08 => self.column = self.column.saturating_sub(1),
            b'\t' => self.column += TAB - self.column % TAB,
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: char) {
        let first = usize::from(params.iter().next().and_then(|values| values.first().copied()).unwrap_or(0));
        match (action, intermediates) {
            ('m', []) => self.select_style(params),
            ('K', []) => self.lines[self.row].truncate(if first == 0 { self.column } else { 0 }),
            ('G', []) if first <= 1 => self.column = 0,
            ('A', []) => self.row = self.row.saturating_sub(first.max(1)),
            _ => {}
        }
    }
}

impl Screen {
    fn select_style(&mut self, params: &Params) {
        let mut groups = params.iter();
        while let Some(group) = groups.next() {
            let style = self.style;
            let indexed = |index: u16| Color::Indexed(index as u8);
            self.style = match group[0] {
                0 => self.base,
                1 => style.add_modifier(Modifier::BOLD),
                2 => style.add_modifier(Modifier::DIM),
                3 => style.add_modifier(Modifier::ITALIC),
                4 => style.add_modifier(Modifier::UNDERLINED),
                7 => style.add_modifier(Modifier::REVERSED),
                9 => style.add_modifier(Modifier::CROSSED_OUT),
                22 => style.remove_modifier(Modifier::BOLD | Modifier::DIM),
                23 => style.remove_modifier(Modifier::ITALIC),
                24 => style.remove_modifier(Modifier::UNDERLINED),
                27 => style.remove_modifier(Modifier::REVERSED),
                29 => style.remove_modifier(Modifier::CROSSED_OUT),
                code @ 30..=37 => style.fg(indexed(code - 30)),
                code @ 40..=47 => style.bg(indexed(code - 40)),
                code @ 90..=97 => style.fg(indexed(code - 82)),
                code @ 100..=107 => style.bg(indexed(code - 92)),
                39 => Style { fg: self.base.fg, ..style },
                49 => Style { bg: self.base.bg, ..style },
                code @ (38 | 48) => {
                    // The colour follows after colons or after semicolons.
                    let mut values = group[1..].to_vec();
                    if values.is_empty() {
                        values.extend(groups.next().map(|kind| kind[0]));
                        values.extend(groups.by_ref().take(if values == [2] { 3 } else { 1 }).map(|value| value[0]));
                    }
                    let colour = match values[..] {
                        [5, index] => indexed(index),
                        [2, .., red, green, blue] => Color::Rgb(red as u8, green as u8, blue as u8),
                        _ => continue,
                    };
                    if code == 38 { style.fg(colour) } else { style.bg(colour) }
                }
                _ => style,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(text: &str) -> Vec<String> {
        lines(text.lines(), Style::new()).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn progress_bars_overwrite_and_other_sequences_vanish() {
        assert_eq!(
            plain("10%\r100%\nlong\r\x1b[Kok\n\x1b[2J\x1b]0;title\x07a\tb\n\x1b]never ends\nnext"),
            ["100%", "ok", "a       b", "", "next"]
        );
    }

    #[test]
    fn colours_last_across_lines() {
        let styled = lines("\x1b[1;38;2;1;2;3ma\nb\x1b[0mc".lines(), Style::new());
        assert_eq!(
            styled[1].spans.iter().map(|span| span.style.fg).collect::<Vec<_>>(),
            [Some(Color::Rgb(1, 2, 3)), None]
        );
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn no_control_character_gets_through(text in "(\x1b|\\[|\\]|[0-9;:]|[AGKm]|\r|\n|\t|\x08|\u{9b}|漢|\u{301}| ){0,80}", width in 2..20usize) {
            for row in super::super::rows(&text, Style::new(), width) {
                prop_assert!(row.width() <= width && !row.to_string().contains(char::is_control));
            }
        }
    }
}
