//! Python highlighting. It takes any text, since a cell need not be valid.

use ratatui::style::Style;

use super::{Styled, span};
use crate::tui::theme::Theme;
use crate::util::python_syntax::{KEYWORDS, leading_string};
use crate::util::text;

pub const MAX_LINE: usize = 2000;
const QUOTES: [char; 2] = ['"', '\''];
const STRING_PREFIXES: [&str; 9] = ["", "b", "br", "f", "fr", "r", "rb", "rf", "u"];
const BUILTINS: &str = "abs all any bin bool bytearray bytes callable chr classmethod cls complex dict dir divmod \
    enumerate eval exec filter float format frozenset getattr globals hasattr hash help hex id input int isinstance \
    issubclass iter len list locals map max min next object oct open ord pow print property range repr reversed round \
    self set setattr slice sorted staticmethod str sum super tuple type vars zip Exception";

/// Someone else's source, in lines that are safe to draw.
pub fn tidy(source: &str, most_lines: usize) -> String {
    let tidy = |line| text::shorten(line, MAX_LINE).replace('\t', "    ").replace(char::is_control, "�");
    source.lines().take(most_lines).map(tidy).collect::<Vec<_>>().join("\n")
}

pub fn lines(source: &str, theme: &Theme) -> Vec<Styled> {
    let mut lines = vec![Styled::default()];
    let mut rest = source;
    while !rest.is_empty() {
        let is_number = rest.starts_with(|first: char| first.is_ascii_digit());
        let length_until = |is_end: &dyn Fn(char) -> bool| rest.find(is_end).unwrap_or(rest.len());
        let (word, after) = rest.split_at(length_until(&|next| !(is_in_word(next) || (is_number && next == '.'))));
        if after.starts_with(QUOTES) && STRING_PREFIXES.contains(&word.to_lowercase().as_str()) {
            let literal;
            (literal, rest) = rest.split_at(word.len() + leading_string(after).1);
            push_string(&mut lines, literal, word.contains(['f', 'F']), theme);
            continue;
        }
        let (length, style) = if rest.starts_with('#') {
            (length_until(&|next| next == '\n'), theme.comment)
        } else if word.is_empty() {
            (length_until(&|next| is_in_word(next) || next == '#' || QUOTES.contains(&next)), Style::new())
        } else if is_number {
            (word.len(), theme.number)
        } else {
            (word.len(), style_of_name(&source[..source.len() - rest.len()], word, after, theme))
        };
        push(&mut lines, &rest[..length], style);
        rest = &rest[length..];
    }
    lines
}

/// All beyond ASCII counts, so that no accent is parted from its letter.
fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || !character.is_ascii()
}

fn style_of_name(before: &str, name: &str, after: &str, theme: &Theme) -> Style {
    let is_builtin = BUILTINS.split(' ').any(|builtin| builtin == name) || name.ends_with("Error");
    if ["True", "False", "None"].contains(&name) {
        theme.number
    } else if KEYWORDS.contains(&name) {
        theme.keyword
    } else if is_builtin && !before.ends_with('.') {
        theme.builtin
    } else if after.starts_with('(') || before.ends_with("class ") {
        theme.function
    } else {
        Style::new()
    }
}

/// The fields of an f-string are not text, and stay plain.
fn push_string(lines: &mut Vec<Styled>, literal: &str, is_formatted: bool, theme: &Theme) {
    let mut is_in_field = false;
    for part in literal.split_inclusive(['{', '}']) {
        let (text, brace) = part.split_at(part.trim_end_matches(['{', '}']).len());
        push(lines, text, if is_in_field { Style::new() } else { theme.string });
        push(lines, brace, theme.string);
        is_in_field = is_formatted && brace == "{" && !is_in_field;
    }
}

fn push(lines: &mut Vec<Styled>, text: &str, style: Style) {
    for part in text.split_inclusive('\n') {
        if let Some(line) = lines.last_mut() {
            line.push_span(span(part.trim_end_matches('\n'), style));
        }
        if part.ends_with('\n') {
            lines.push(Styled::default());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_kind_of_word_has_its_style() {
        let mut theme = Theme::default();
        let Theme { keyword, string, number, comment, function, builtin, .. } = &mut theme;
        for (style, colour) in [keyword, string, number, comment, function, builtin].into_iter().zip(1..) {
            *style = Style::new().fg(ratatui::style::Color::Indexed(colour));
        }
        let lines =
            lines("for x in g(1.5, None): # it's\n  print(a.id, f'{{{x}#', \"\"\"if\n'\"\"\")\n!ls 'a\nnot", &theme);
        let spans = || lines.iter().flat_map(|line| &line.spans);
        let with = |style| spans().filter(|span| span.style == style).map(|span| &*span.content).collect::<Vec<_>>();
        assert_eq!(with(theme.keyword), ["for", "in", "not"]);
        assert_eq!(with(theme.string).concat(), "f'{{{}#'\"\"\"if'\"\"\"'a");
        assert_eq!(with(theme.number), ["1.5", "None"]);
        assert_eq!([theme.comment, theme.function, theme.builtin].map(with), [["# it's"], ["g"], ["print"]]);
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn the_text_stays_as_it_is(source in "[fr1.'\"\\\\{}(#\n é]{0,30}") {
            let lines: Vec<_> = lines(&source, &Theme::default()).iter().map(Styled::to_string).collect();
            prop_assert_eq!(lines.join("\n"), source);
        }
    }
}
