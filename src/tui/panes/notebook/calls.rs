//! A cell's calls on one time line, so that calls that overlapped look overlapped.

use std::collections::HashMap;
use std::time::Duration;

use unicode_width::UnicodeWidthStr;

use super::row::{LayoutKey, Row, Target, as_branches};
use crate::notebook::Cell;
use crate::protocol::Call;
use crate::tui::commands::Command;
use crate::tui::styled::call::{has_failed, keywords, outcome};
use crate::tui::styled::{fit, span};
use crate::tui::theme::Theme;
use crate::util::text;

/// More calls to one tool than this fold into a line.
const UNFOLDED: usize = 5;
const PREVIEW_ROWS: usize = 12;
/// The time line gets no room until the arguments have this much.
const DETAIL_WIDTH: usize = 26;
const OUTCOME_WIDTH: usize = 10;
/// For none, one, and ever more calls at once.
const DENSITY: [char; 5] = [' ', '━', '▄', '▆', '█'];

/// Such as `3 failed · 12.0 s in all, 12 ms each`.
fn summary(calls: &[&Call], failures: usize) -> String {
    let times: Vec<_> = calls.iter().filter_map(|call| call.micros).collect();
    let total = Duration::from_micros(times.iter().fold(0, |total, &micros| total.saturating_add(micros)));
    let counts = [(calls.len() - times.len(), "waiting"), (failures, "failed")].into_iter().filter(|pair| pair.0 > 0);
    let counts = counts.map(|(count, word)| format!("{} {word}", text::grouped(count as u64)));
    let each = total.checked_div(times.len() as u32);
    let took = each.map(|each| format!("{} in all, {} each", text::duration(total), text::duration(each)));
    counts.chain(took).collect::<Vec<_>>().join(" · ")
}

/// In the order of each line's first call.
fn grouped(calls: &[Call], unfolded: usize) -> Vec<Vec<&Call>> {
    let mut by_tool: HashMap<_, Vec<_>> = HashMap::new();
    for call in calls {
        by_tool.entry(&call.callee).or_default().push(call);
    }
    let lines = by_tool.into_values().flat_map(|calls| {
        if calls.len() > unfolded { vec![calls] } else { calls.into_iter().map(|call| vec![call]).collect() }
    });
    let mut lines: Vec<_> = lines.collect();
    lines.sort_by_key(|calls| calls[0].id);
    lines
}

pub fn rows(cell: &Cell, key: &LayoutKey, theme: &Theme) -> Vec<Row> {
    let now = key.elapsed.map_or(0, |time| time.as_micros() as u64);
    let end_of =
        |call: &Call| call.micros.map_or(now.max(call.start_micros), |micros| call.start_micros.saturating_add(micros));
    let span_micros = cell.calls.iter().map(end_of).max().unwrap_or(0).max(1);
    let lines = grouped(&cell.calls, key.most(UNFOLDED));
    let shown = &lines[..lines.len().min(key.most(PREVIEW_ROWS))];
    let name_of = |calls: &[&Call]| {
        calls[0].name()
            + &if calls.len() > 1 { format!(" ×{}", text::grouped(calls.len() as u64)) } else { String::new() }
    };
    let room = key.width.saturating_sub(OUTCOME_WIDTH + 4);
    let name_width = shown.iter().map(|calls| name_of(calls).width()).max().unwrap_or(0).min(room * 2 / 3);
    let track_width = (room.saturating_sub(name_width + DETAIL_WIDTH) / 2).min(30);

    let row = |calls: &Vec<&Call>| {
        let failures = calls.iter().filter(|call| has_failed(call)).count();
        let is_open = calls.iter().any(|call| call.answer.is_none());
        let (mark, style) = if is_open {
            ("◌ ", theme.warning)
        } else if failures > 0 {
            ("✗ ", theme.error)
        } else {
            ("✓ ", theme.ok)
        };
        let (detail, outcome, target) = match calls[..] {
            [call] => (keywords(call), outcome(call), Target::Call(call.id)),
            _ => {
                let took =
                    calls.iter().map(|call| end_of(call)).max().unwrap_or(0).saturating_sub(calls[0].start_micros);
                (summary(calls, failures), text::duration(Duration::from_micros(took)), Target::Command(Command::Calls))
            }
        };
        let track = track(calls.iter().map(|call| (call.start_micros, end_of(call))), span_micros, track_width);
        let spans = vec![
            span(mark, style),
            span(fit(&name_of(calls), name_width) + " ", theme.call),
            span(fit(&detail, room.saturating_sub(name_width + track_width)) + " ", theme.muted),
            span(track, if style == theme.ok { theme.call } else { style }),
            span(format!("{outcome:>OUTCOME_WIDTH$}"), theme.muted),
        ];
        Row::text(spans.into(), target)
    };
    let mut rows: Vec<_> = shown.iter().map(row).collect();
    if lines.len() > shown.len() {
        rows.push(Row::omitted(&format!("{} in all", text::counted(cell.calls.len(), "call")), Command::Calls, theme));
    }
    as_branches(rows, theme)
}

/// Each column shows how many calls were under way at its middle, or a thin bar if one merely touched it.
fn track(calls: impl Iterator<Item = (u64, u64)>, span_micros: u64, width: usize) -> String {
    if width == 0 {
        return String::new();
    }
    let mut at_once = vec![0usize; width];
    let mut touched = vec![false; width];
    let place = |micros: u64| micros as f64 / span_micros as f64 * width as f64;
    for (start, end) in calls {
        touched[(place(start / 2 + end / 2) as usize).min(width - 1)] = true;
        for count in at_once.iter_mut().take(place(end).round() as usize).skip(place(start).round() as usize) {
            *count += 1;
        }
    }
    let level = |(count, touched): (usize, bool)| {
        DENSITY[count
            .max(touched.into())
            .checked_ilog2()
            .map_or(0, |doublings| doublings as usize + 1)
            .min(DENSITY.len() - 1)]
    };
    at_once.into_iter().zip(touched).map(level).collect()
}
