//! A cell's outputs. Of a long one, only the start and the end are looked at.

use ratatui::style::Style;
use serde_json::Value;

use super::pictures::Pictures;
use super::row::{Body, Fold, LayoutKey, Row, Target};
use crate::notebook::{Cell, Output, gap_note};
use crate::protocol::Shown;
use crate::tui::commands::Command;
use crate::tui::styled::table::{Columns, is_tabular};
use crate::tui::styled::{self, Styled, ansi, line, span};
use crate::tui::theme::Theme;
use crate::util::text;

const PREVIEW_LINES: usize = 20;
const PREVIEW_OUTPUTS: usize = 8;
const PREVIEW_TABLE_ROWS: usize = 12;
const LINE_BYTES: usize = 4000;

type StyleFn = fn(&str, &Theme) -> Style;

pub fn rows(cell: &Cell, key: &LayoutKey, theme: &Theme, pictures: &mut Pictures) -> Vec<Row> {
    if key.fold == Fold::Hidden {
        let has_any = !cell.outputs.is_empty() || cell.failure.is_some();
        return if has_any { vec![Row::omitted("output hidden", Command::Fold, theme)] } else { Vec::new() };
    }
    let mut rows = Vec::new();
    let most = key.most(PREVIEW_OUTPUTS).min(100);
    let (first, rest) = cell.outputs.split_at(cell.outputs.len().min(most / 2));
    let (hidden, last) = rest.split_at(rest.len().saturating_sub(most / 2));
    for (index, output) in first.iter().chain(last).enumerate() {
        if index == first.len() && !hidden.is_empty() {
            rows.push(Row::omitted(&text::counted(hidden.len(), "more output"), Command::Unfold, theme));
        }
        match output {
            Output::Text(text) => rows.extend(text_rows(text, |_, _| Style::new(), Target::Cell, key, theme)),
            Output::Gap(bytes) => rows.push(Row::text(line(gap_note(*bytes), theme.muted), Target::Cell)),
            Output::Shown(Shown::Value { text, data, last, .. }) => {
                let mut shown = value_rows(text, data.as_deref(), key, theme).into_iter();
                rows.extend(shown.next().map(|row| row.beside(span(if *last { "→" } else { "" }, theme.accent))));
                rows.extend(shown);
            }
            Output::Shown(Shown::Image(image)) => match pictures.get(image, key.width) {
                Some(picture) => {
                    let below = (1..picture.height()).map(|_| Row::new(Body::Blank, Target::Cell));
                    rows.extend([Row::new(Body::Picture(picture), Target::Cell)].into_iter().chain(below));
                }
                None => {
                    let label = format!("[{}]", styled::clip(&image.mime_type, 40));
                    rows.push(Row::text(line(label, theme.muted), Target::Cell));
                }
            },
        }
    }
    let failure =
        cell.failure.iter().flat_map(|failure| text_rows(&failure.text, traceback_style, Target::Cell, key, theme));
    rows.extend(failure.map(|row| row.beside(span("┃", theme.error))));
    rows
}

fn text_rows(text: &str, style_fn: StyleFn, target: Target, key: &LayoutKey, theme: &Theme) -> Vec<Row> {
    let (head, hidden, tail) = ends(text, key, |lines| wrapped(lines, style_fn, key.width, theme));
    let row = |text| Row::text(text, target);
    let between = hidden.map(|hidden| Row::omitted(&hidden, Command::Page, theme));
    head.into_iter().map(row).chain(between).chain(tail.into_iter().map(row)).collect()
}

fn value_rows(text: &str, data: Option<&str>, key: &LayoutKey, theme: &Theme) -> Vec<Row> {
    let value = data.filter(|json| json.starts_with("[{")).and_then(|json| serde_json::from_str(json).ok());
    let Some(Value::Array(records)) = value.filter(is_tabular) else {
        let target = if data.is_some() { Target::Command(Command::Browse) } else { Target::Cell };
        return text_rows(text, |_, _| Style::new(), target, key, theme);
    };
    let shown = &records[..records.len().min(key.most(PREVIEW_TABLE_ROWS))];
    let columns = Columns::of(shown);
    let chosen = columns.fitting(0, key.width);
    let (all_rows, all_columns) =
        frame_shape(text).map_or((records.len(), columns.count()), |(rows, columns)| (rows, columns + 1));
    let hidden =
        [(all_rows.saturating_sub(shown.len()), "more row"), (all_columns.saturating_sub(chosen.len()), "more column")];
    let hidden: Vec<_> =
        hidden.into_iter().filter(|pair| pair.0 > 0).map(|(count, noun)| text::counted(count, noun)).collect();
    let body = shown.iter().map(|record| columns.row(record, &chosen, theme));
    let table = columns.heading(&chosen, theme).into_iter().chain(body);
    let mut rows: Vec<_> = table.map(|row| Row::text(row, Target::Command(Command::Tabulate))).collect();
    if !hidden.is_empty() {
        rows.push(Row::omitted(&hidden.join(", "), Command::Tabulate, theme));
    }
    rows
}

/// The rows and columns of a DataFrame that is too large to be sent whole, from the last line of its text.
pub fn frame_shape(text: &str) -> Option<(usize, usize)> {
    let (rows, columns) =
        text.lines().next_back()?.strip_prefix('[')?.strip_suffix(" columns]")?.split_once(" rows x ")?;
    rows.parse().ok().zip(columns.parse().ok())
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
    key: &LayoutKey,
    render: impl Fn(&[&str]) -> Vec<Styled>,
) -> (Vec<Styled>, Option<String>, Vec<Styled>) {
    let most = key.most(PREVIEW_LINES);
    let head_rows = most / 3;
    let tail_rows = most - most / 3;
    let start: Vec<_> = text.lines().take(most + 1).collect();
    let mut head;
    let mut tail;
    let hidden;
    if start.len() <= most {
        head = render(&start);
        if head.len() <= most + 1 {
            return (head, None, Vec::new());
        }
        tail = head.split_off(head.len() - tail_rows);
        hidden = "more".into();
    } else {
        let mut end: Vec<_> = text.lines().rev().take(tail_rows).collect();
        end.reverse();
        let count = text.trim_end_matches('\n').bytes().filter(|&byte| byte == b'\n').count() + 1;
        head = render(&start[..head_rows]);
        tail = render(&end);
        hidden = text::counted(count.saturating_sub(most).max(1), "more line");
    }
    head.truncate(head_rows);
    tail.drain(..tail.len().saturating_sub(tail_rows));
    (head, Some(hidden), tail)
}

fn wrapped(lines: &[&str], style: StyleFn, width: usize, theme: &Theme) -> Vec<Styled> {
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
    let start = &line[..line.floor_char_boundary(LINE_BYTES)];
    let end = &line[line.ceil_char_boundary(line.len() - LINE_BYTES)..];
    end.find('\r').map_or_else(|| format!("{start} … {end}").into(), |redraw| end[redraw..].into())
}
