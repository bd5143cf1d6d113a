//! A list of dicts, or a DataFrame, as a table.

use ratatui::style::Style;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{Styled, clip, fit, line, span};
use crate::text;
use crate::tui::theme::Theme;

const MAX_COLUMN: usize = 40;
const GAP: &str = "  ";

/// `None` if the value is not a list of objects.
pub fn rows(value: &Value, width: usize, most: usize, theme: &Theme) -> Option<Vec<Styled>> {
    let records = value.as_array()?.iter().map(Value::as_object).collect::<Option<Vec<_>>>()?;
    let shown = &records[..records.len().min(most)];
    let mut names: Vec<&String> = Vec::new();
    for name in shown.iter().flat_map(|record| record.keys().take(100)) {
        names.extend(Some(name).filter(|name| !names.contains(name)));
    }
    let text_of = |field: Option<&Value>| {
        clip(
            &field.map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned)).unwrap_or_default(),
            MAX_COLUMN,
        )
    };
    let (mut columns, mut used) = (Vec::new(), 0);
    for name in &names {
        let fields: Vec<_> = shown.iter().map(|record| text_of(record.get(*name))).collect();
        let wide = fields.iter().map(|field| field.width()).fold(name.width().min(MAX_COLUMN), usize::max).min(width);
        used += wide + GAP.len();
        if used > width + GAP.len() {
            break;
        }
        columns.push((name, wide, shown.iter().all(|record| record.get(*name).is_none_or(Value::is_number)), fields));
    }
    columns.first()?;
    let cell = |text: &str, wide: usize, is_number: bool| {
        if is_number { format!("{:>wide$}{GAP}", clip(text, wide)) } else { fit(text, wide) + GAP }
    };
    let heading = columns
        .iter()
        .map(|(name, wide, is_number, _)| span(cell(name, *wide, *is_number), Style::new().bold()))
        .collect();
    let rule = columns.iter().map(|(_, wide, ..)| span("─".repeat(*wide) + GAP, theme.border)).collect();
    let body = (0..shown.len()).map(|row| {
        let field = |(_, wide, is_number, fields): &(_, usize, bool, Vec<String>)| {
            span(cell(&fields[row], *wide, *is_number), if *is_number { theme.number } else { Style::new() })
        };
        columns.iter().map(field).collect()
    });
    let hidden = [(records.len() - shown.len(), "more row"), (names.len() - columns.len(), "more column")];
    let hidden: Vec<_> =
        hidden.into_iter().filter(|pair| pair.0 > 0).map(|(count, noun)| text::counted(count, noun)).collect();
    let note = (!hidden.is_empty()).then(|| line(format!("… {}", hidden.join(", ")), theme.muted));
    Some([heading, rule].into_iter().chain(body).chain(note).collect())
}
