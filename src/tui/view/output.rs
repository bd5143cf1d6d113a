//! A cell's outputs. Of a long one, only the start and the end are looked at.

use ratatui::style::Style;

use super::Target;
use super::cell::{Body, Look, Row};
use super::pictures::Pictures;
use crate::notebook::{Cell, Output, Shown, gap_note};
use crate::text;
use crate::tui::app::Fold;
use crate::tui::commands::{Command, key_of};
use crate::tui::styled::{self, Styled, ansi, line, table};
use crate::tui::theme::Theme;

const PREVIEW_LINES: usize = 20;
const PREVIEW_OUTPUTS: usize = 8;
const PREVIEW_TABLE_ROWS: usize = 12;
const LINE_BYTES: usize = 4000;

pub fn rows(cell: &Cell, look: &Look, theme: &Theme, pictures: &mut Pictures) -> Vec<Row> {
    let (plain, pager) = (Target::Cell(cell.id), Target::OnCell(cell.id, Command::Page));
    let note = |text: String, command| {
        Row::text(line(format!("… {text} ({})", key_of(command)), theme.muted), Target::OnCell(cell.id, command))
    };
    if look.fold == Fold::Hidden {
        return (!cell.outputs.is_empty() || cell.failure.is_some())
            .then(|| note("output hidden".into(), Command::Fold))
            .into_iter()
            .collect();
    }
    let text_rows = |text: &str, style: fn(&str, &Theme) -> Style, target| {
        let (head, hidden, tail) = ends(text, look, |lines| wrapped(lines, style, look.width, theme));
        let row = move |text| Row::text(text, target);
        head.into_iter()
            .map(row)
            .chain(hidden.map(|hidden| note(hidden, Command::Page)))
            .chain(tail.into_iter().map(row))
    };
    let mut rows = Vec::new();
    let most = look.most(PREVIEW_OUTPUTS).min(100);
    let (first, rest) = cell.outputs.split_at(cell.outputs.len().min(most / 2));
    let (hidden, last) = rest.split_at(rest.len().saturating_sub(most / 2));
    for (index, output) in first.iter().chain(last).enumerate() {
        if index == first.len() && !hidden.is_empty() {
            rows.push(note(text::counted(hidden.len(), "more output"), Command::Unfold));
        }
        match output {
            Output::Text(text) => rows.extend(text_rows(text, |_, _| Style::new(), plain)),
            Output::Gap(bytes) => rows.push(Row::text(line(gap_note(*bytes), theme.muted), pager)),
            Output::Shown(Shown::Value { text, data, .. }) => {
                let target = if data.is_some() { Target::OnCell(cell.id, Command::Browse) } else { plain };
                let value = data
                    .as_ref()
                    .filter(|json| json.starts_with("[{"))
                    .and_then(|json| serde_json::from_str(json).ok());
                match value.and_then(|value| table::rows(&value, look.width, look.most(PREVIEW_TABLE_ROWS), theme)) {
                    Some(table) => rows.extend(table.into_iter().map(|row| Row::text(row, target))),
                    None => rows.extend(text_rows(text, |_, _| Style::new(), target)),
                }
            }
            Output::Shown(Shown::Image(image)) => match pictures.get(image, look.width) {
                Some(picture) => {
                    let below = (1..picture.height()).map(|_| Row::new(Body::Blank, plain));
                    rows.extend([Row::new(Body::Picture(picture), plain)].into_iter().chain(below));
                }
                None => {
                    rows.push(Row::text(line(format!("[{}]", styled::clip(&image.mime_type, 40)), theme.muted), plain))
                }
            },
        }
    }
    rows.extend(cell.failure.iter().flat_map(|failure| text_rows(&failure.text, traceback_style, plain)));
    rows
}

fn traceback_style(line: &str, theme: &Theme) -> Style {
    match line {
        _ if line.starts_with("Traceback (") || line.starts_with("  File \"") => theme.muted,
        _ if line.starts_with(' ') && line.contains(|c| !" ^~".contains(c)) => Style::new(),
        _ => theme.error,
    }
}

/// The rows of the start and of the end, and words for what lies between.
fn ends(
    text: &str,
    look: &Look,
    render: impl Fn(&[&str]) -> Vec<Styled>,
) -> (Vec<Styled>, Option<String>, Vec<Styled>) {
    let most = look.most(PREVIEW_LINES);
    let (head_rows, tail_rows) = (most / 3, most - most / 3);
    let start: Vec<_> = text.lines().take(most + 1).collect();
    let (mut head, mut tail, hidden);
    if start.len() <= most {
        head = render(&start);
        if head.len() <= most + 1 {
            return (head, None, Vec::new());
        }
        (tail, hidden) = (head.split_off(head.len() - tail_rows), "more".into());
    } else {
        let mut end: Vec<_> = text.lines().rev().take(tail_rows).collect();
        end.reverse();
        let count = text.trim_end_matches('\n').bytes().filter(|&byte| byte == b'\n').count() + 1;
        (head, tail, hidden) =
            (render(&start[..head_rows]), render(&end), text::counted(count.saturating_sub(most).max(1), "more line"));
    }
    head.truncate(head_rows);
    tail.drain(..tail.len().saturating_sub(tail_rows));
    (head, Some(hidden), tail)
}

fn wrapped(lines: &[&str], style: fn(&str, &Theme) -> Style, width: usize, theme: &Theme) -> Vec<Styled> {
    let shortened: Vec<_> = lines.iter().map(|line| within_limit(line)).collect();
    let styled = ansi::lines(shortened.iter().map(AsRef::as_ref), Style::new());
    let tinted = styled.into_iter().zip(lines).map(|(row, text)| {
        row.into_iter().map(|span| styled::span(span.content, style(text, theme).patch(span.style))).collect()
    });
    tinted.flat_map(|line| styled::wrap(line, width)).collect()
}

/// A very long line's two ends. A progress bar is such a line, and its end overwrites its start.
fn within_limit(line: &str) -> std::borrow::Cow<'_, str> {
    if line.len() <= 2 * LINE_BYTES {
        return line.into();
    }
    let (start, end) =
        (&line[..line.floor_char_boundary(LINE_BYTES)], &line[line.ceil_char_boundary(line.len() - LINE_BYTES)..]);
    end.find('\r').map_or_else(|| format!("{start} … {end}").into(), |redraw| end[redraw..].into())
}
