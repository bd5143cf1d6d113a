//! Text with styles, made from terminal output, Python, Markdown and JSON. This file clips and wraps it.

pub mod ansi;
pub mod call;
pub mod markdown;
pub mod python;
pub mod table;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme::Theme;
use crate::protocol::ServerState;
use crate::util::{invisible_chars, text};

const BYTES_PER_TOKEN: u64 = 4;

pub type Styled = Line<'static>;

pub fn span(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

pub fn line(text: impl Into<String>, style: Style) -> Styled {
    Line::from(span(text, style))
}

/// Someone else's text on one line, `width` columns at most.
pub fn clip(text: &str, width: usize) -> String {
    let text = text::printable(&text::shorten(text, 4 * width + 200)).replace(['\n', '\t'], " ");
    if text.width() <= width {
        return text;
    }
    if width == 0 {
        return String::new();
    }
    let mut used = 1;
    let fits = |grapheme: &&str| {
        used += grapheme.width();
        used <= width
    };
    text.graphemes(true).take_while(fits).chain(["…"]).collect()
}

/// One line in which nothing is hidden: characters that would be invisible are spelled out.
pub fn spelled_out(text: &str) -> String {
    invisible_chars::spelled_out(text).replace('\t', "⇥   ").replace('\n', "\\n")
}

/// Like [`clip`], but exactly `width` columns.
pub fn fit(text: &str, width: usize) -> String {
    let clipped = clip(text, width);
    let padding = " ".repeat(width.saturating_sub(clipped.width()));
    clipped + &padding
}

/// Breaks a line into rows, after a space where there is one in the row's second half.
pub fn wrap(line: Styled, width: usize) -> Vec<Styled> {
    if line.width() <= width {
        return vec![line];
    }
    let graphemes: Vec<_> =
        line.spans.iter().flat_map(|span| span.content.graphemes(true).map(|text| (text, span.style))).collect();
    let mut rows = Vec::new();
    let mut rest = &graphemes[..];
    while !rest.is_empty() {
        let mut used = 0;
        let fitting = rest.iter().take_while(|(text, _)| {
            used += text.width();
            used <= width
        });
        let fitting = fitting.count().max(1);
        let after_space = rest[..fitting]
            .iter()
            .rposition(|(text, _)| *text == " ")
            .filter(|&space| fitting < rest.len() && space > fitting / 2);
        let row;
        (row, rest) = rest.split_at(after_space.map_or(fitting, |space| space + 1));
        rows.push(from_pieces(row));
    }
    rows
}

/// A line with one span for each run of pieces that have the same style.
fn from_pieces<T: Copy>(pieces: &[(T, Style)]) -> Styled
where
    String: FromIterator<T>,
{
    let runs = pieces.chunk_by(|a, b| a.1 == b.1);
    runs.map(|run| span(run.iter().map(|piece| piece.0).collect::<String>(), run[0].1)).collect()
}

/// Any text as rows, with its colours kept.
pub fn rows(text: &str, style: Style, width: usize) -> Vec<Styled> {
    ansi::lines(text.lines(), style).into_iter().flat_map(|line| wrap(line, width)).collect()
}

/// A unified diff, or a report that has some. Nothing in it may hide.
pub fn difference(text: &str, theme: &Theme) -> Vec<Styled> {
    let bold = Style::new().bold();
    let styles = [("+", theme.ok), ("-", theme.error), ("@", theme.accent), ("diff ", bold), ("cell ", bold)];
    let style_of = |text: &str| styles.iter().find(|pair| text.starts_with(pair.0)).map_or(Style::new(), |pair| pair.1);
    text.lines().map(|text| line(invisible_chars::spelled_out(text).replace('\t', "    "), style_of(text))).collect()
}

/// An estimate, by a rough rule that holds for JSON and English.
pub fn tokens(bytes: u64) -> String {
    match bytes.div_ceil(BYTES_PER_TOKEN) {
        count @ 0..1000 => count.to_string(),
        count @ 1000..1_000_000 => format!("{:.1}k", count as f64 / 1e3),
        count => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// Such as `≈ 1.2k tokens`.
pub fn about_tokens(bytes: usize) -> String {
    let count = tokens(bytes as u64);
    format!("≈ {count} token{}", if count == "1" { "" } else { "s" })
}

pub fn server_mark(state: ServerState, theme: &Theme) -> Span<'static> {
    match state {
        ServerState::Ready => span("● ", theme.ok),
        ServerState::Idle => span("○ ", theme.muted),
        ServerState::Starting => span("◌ ", theme.warning),
        ServerState::Untrusted => span("! ", theme.warning),
        ServerState::Failed => span("✗ ", theme.error),
    }
}
