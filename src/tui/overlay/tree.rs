use std::collections::HashSet;

use ratatui::style::Style;
use serde_json::Value;

use super::{Content, Outcome, Overlay, Pager, movement, window};
use crate::text;
use crate::tui::app::Effect;
use crate::tui::styled::{Styled, clip, span};
use crate::tui::theme::Theme;

/// Branches open by themselves, level by level, while the tree stays about this long.
const FIRST_ROWS: usize = 100;

/// A JSON value to browse.
pub struct Tree {
    title: String,
    value: Value,
    /// JSON pointers.
    open: HashSet<String>,
    rows: Vec<Node>,
    selected: usize,
    height: usize,
}

struct Node {
    pointer: String,
    label: String,
    depth: usize,
}

fn children(value: &Value) -> Vec<(String, &Value)> {
    let fields = value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    fields
        .chain(value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item)))
        .collect()
}

fn size(value: &Value) -> usize {
    value.as_object().map(|fields| fields.len()).or(value.as_array().map(Vec::len)).unwrap_or(0)
}

impl Tree {
    pub fn new(title: &str, value: Value) -> Self {
        let mut tree =
            Self { title: title.into(), value, open: HashSet::new(), rows: Vec::new(), selected: 0, height: 1 };
        tree.list();
        for depth in 0..4 {
            let level: Vec<_> = tree.rows.iter().filter(|node| node.depth == depth).collect();
            if depth == 0 || tree.rows.len() + level.iter().map(|node| size(tree.at(node))).sum::<usize>() <= FIRST_ROWS
            {
                let opened: Vec<_> = level.iter().take(FIRST_ROWS).map(|node| node.pointer.clone()).collect();
                tree.open.extend(opened);
                tree.list();
            }
        }
        tree
    }

    fn at(&self, node: &Node) -> &Value {
        self.value.pointer(&node.pointer).unwrap_or(&Value::Null)
    }

    fn list(&mut self) {
        fn walk(value: &Value, parent: &str, depth: usize, open: &HashSet<String>, rows: &mut Vec<Node>) {
            for (label, child) in children(value) {
                let pointer = format!("{parent}/{}", label.replace('~', "~0").replace('/', "~1"));
                rows.push(Node { pointer: pointer.clone(), label, depth });
                if open.contains(&pointer) {
                    walk(child, &pointer, depth + 1, open, rows);
                }
            }
        }
        self.rows.clear();
        walk(&self.value, "", 0, &self.open, &mut self.rows);
    }

    pub fn scroll(&mut self, rows: isize) {
        self.selected = self.selected.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1));
    }

    pub fn click(&mut self, row: usize) -> Outcome {
        self.selected = row;
        self.key("Enter")
    }

    pub fn key(&mut self, key: &str) -> Outcome {
        let Some(node) = self.rows.get(self.selected).filter(|_| key != "q") else { return Outcome::Close };
        let (value, is_open) = (self.at(node), self.open.contains(&node.pointer));
        let text = || value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
        match key {
            "c" => return Outcome::Do(Effect::Copy(text())),
            "Enter" if size(value) == 0 => {
                return Outcome::Open(Overlay::Pager(Pager::new(&node.label, text())).into());
            }
            "Enter" | "Left" | "h" if is_open && size(value) > 0 => drop(self.open.remove(&node.pointer)),
            "Enter" | "Right" | "l" => drop(self.open.insert(node.pointer.clone())),
            "Left" | "h" => {
                self.selected = self.rows[..self.selected]
                    .iter()
                    .rposition(|other| other.depth < node.depth)
                    .unwrap_or(self.selected)
            }
            _ => {
                self.scroll(movement(key, self.height).unwrap_or(0));
                return Outcome::Stay;
            }
        }
        self.list();
        Outcome::Stay
    }

    pub fn content(&mut self, width: usize, height: usize, theme: &Theme) -> Content {
        self.height = height;
        let rows = window(self.selected, self.rows.len(), height)
            .map(|index| (self.row(index, width, theme), Some(index)))
            .collect();
        Content {
            title: self.title.clone(),
            footer: "Enter open or close · c copy · Esc close".into(),
            rows,
            ..Content::default()
        }
    }

    fn row(&self, index: usize, width: usize, theme: &Theme) -> Styled {
        let node = &self.rows[index];
        let value = self.at(node);
        let (marker, shown, style) = match value {
            _ if size(value) > 0 && self.open.contains(&node.pointer) => ("▾", String::new(), theme.muted),
            Value::Array(items) if !items.is_empty() => ("▸", text::counted(items.len(), "item"), theme.muted),
            Value::Object(fields) if !fields.is_empty() => {
                ("▸", fields.keys().take(20).cloned().collect::<Vec<_>>().join(", "), theme.muted)
            }
            Value::String(string) => (" ", Value::from(text::shorten(string, width)).to_string(), theme.string),
            other => (" ", other.to_string(), theme.number),
        };
        let (cue, label_style) = if index == self.selected { ("›", theme.selection) } else { (" ", theme.call) };
        let start = format!("{cue}{}{marker} ", "  ".repeat(node.depth));
        let label = clip(&node.label, width / 2);
        let room = width.saturating_sub(start.chars().count() + label.chars().count() + 2);
        vec![
            span(start, theme.accent),
            span(label, label_style),
            span(": ", Style::new()),
            span(clip(&shown, room), style),
        ]
        .into()
    }
}
