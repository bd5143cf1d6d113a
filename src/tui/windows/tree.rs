use std::collections::HashSet;

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::for_value;
use crate::tui::canvas::Canvas;
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Action, Component, Context, Effect};
use crate::tui::model::Model;
use crate::tui::styled::table::is_tabular;
use crate::tui::styled::{Styled, clip, span};
use crate::tui::theme::Theme;
use crate::tui::widgets::{Selection, frame};
use crate::util::python_syntax::literal;
use crate::util::text;

/// Branches open by themselves, level by level, while the tree stays about this long.
const FIRST_ROWS: usize = 100;
const FIRST_LEVELS: usize = 4;

/// A JSON value to browse.
#[derive(Default)]
pub struct Tree {
    title: String,
    value: Value,
    /// The call that the value describes.
    python: Option<String>,
    /// JSON pointers.
    open: HashSet<String>,
    rows: Vec<Node>,
    selection: Selection,
}

struct Node {
    pointer: String,
    label: String,
    depth: usize,
}

fn children(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let fields = value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value));
    fields.chain(value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item)))
}

fn size(value: &Value) -> usize {
    value.as_object().map(|fields| fields.len()).or(value.as_array().map(Vec::len)).unwrap_or(0)
}

pub fn has_branches(value: &Value) -> bool {
    size(value) > 0
}

fn walk(value: &Value, parent: &str, depth: usize, open: &HashSet<String>, rows: &mut Vec<Node>) {
    for (label, child) in children(value) {
        let pointer = format!("{parent}/{}", label.replace('~', "~0").replace('/', "~1"));
        rows.push(Node { pointer: pointer.clone(), label, depth });
        if open.contains(&pointer) {
            walk(child, &pointer, depth + 1, open, rows);
        }
    }
}

impl Tree {
    pub fn new(title: &str, value: Value) -> Self {
        let mut tree = Self { title: title.into(), value, ..Self::default() };
        tree.list();
        for depth in 0..FIRST_LEVELS {
            let level: Vec<_> = tree.rows.iter().filter(|node| node.depth == depth).collect();
            let added: usize = level.iter().map(|node| size(tree.at(node))).sum();
            if depth == 0 || tree.rows.len() + added <= FIRST_ROWS {
                let opened: Vec<_> = level.iter().take(FIRST_ROWS).map(|node| node.pointer.clone()).collect();
                tree.open.extend(opened);
                tree.list();
            }
        }
        tree
    }

    pub fn of_call(self, python: Option<String>) -> Self {
        Self { python, ..self }
    }

    fn at(&self, node: &Node) -> &Value {
        self.value.pointer(&node.pointer).unwrap_or(&Value::Null)
    }

    fn selected(&self) -> Option<&Node> {
        self.rows.get(self.selection.index())
    }

    /// The selected list of records, or the one that is all of the tree.
    fn records(&self) -> Option<(&str, &Value)> {
        let selected = self.selected().map(|node| (node.label.as_str(), self.at(node)));
        selected.into_iter().chain([(self.title.as_str(), &self.value)]).find(|pair| is_tabular(pair.1))
    }

    fn list(&mut self) {
        self.rows.clear();
        walk(&self.value, "", 0, &self.open, &mut self.rows);
        self.selection.set_count(self.rows.len());
    }

    fn row(&self, node: &Node, theme: &Theme) -> Styled {
        let value = self.at(node);
        let width = self.selection.width();
        let (marker, shown, style) = match value {
            _ if has_branches(value) && self.open.contains(&node.pointer) => ("▾", String::new(), theme.muted),
            Value::Array(items) if !items.is_empty() => ("▸", text::counted(items.len(), "item"), theme.muted),
            Value::Object(fields) if !fields.is_empty() => {
                ("▸", fields.keys().take(20).cloned().collect::<Vec<_>>().join(", "), theme.muted)
            }
            Value::String(string) => (" ", Value::from(text::shorten(string, width)).to_string(), theme.string),
            other => (" ", other.to_string(), theme.number),
        };
        let guides = "│ ".repeat(node.depth);
        let label = clip(&node.label, width / 2);
        let room = width.saturating_sub(guides.width() + label.width() + 4);
        vec![
            span(guides, theme.border),
            span(format!("{marker} "), theme.accent),
            span(label, theme.call),
            span(": ", Style::new()),
            span(clip(&shown, room), style),
        ]
        .into()
    }
}

impl Component for Tree {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Tree, Scope::Reading, Scope::Window]
    }

    fn offers(&self, command: Command, _: &Model) -> bool {
        command != Command::Tabulate || self.records().is_some()
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        let Some(node) = self.selected() else { return context.close() };
        let value = self.at(node);
        let pointer = node.pointer.clone();
        let is_open = has_branches(value) && self.open.contains(&pointer);
        match command {
            Command::Back => context.close(),
            Command::Copy => {
                context.emit(Effect::Copy(value.as_str().map_or_else(|| format!("{value:#}"), Into::into)))
            }
            Command::CopyAsPython => context.emit(Effect::Copy(self.python.clone().unwrap_or_else(|| literal(value)))),
            Command::Tabulate => match self.records() {
                Some((title, value)) => context.request(Action::open(for_value(title, value.clone()))),
                None => context.say("Only a list of dicts makes a table."),
            },
            Command::Choose if !has_branches(value) => {
                context.request(Action::open(for_value(&node.label, value.clone())))
            }
            Command::Choose | Command::Left if is_open => {
                self.open.remove(&pointer);
                self.list();
            }
            Command::Choose | Command::Right => {
                self.open.insert(pointer);
                self.list();
            }
            Command::Left => {
                let parent = self.rows[..self.selection.index()].iter().rposition(|other| other.depth < node.depth);
                self.selection.select(parent.unwrap_or(self.selection.index()));
            }
            _ => self.selection.perform(command),
        }
    }

    fn click(&mut self, place: Position, context: &mut Context<'_>) {
        if let Some(row) = self.selection.row_at(place) {
            self.selection.select(row);
            self.perform(Command::Choose, context);
        }
    }

    fn scroll(&mut self, rows: isize, _: Position, _: &mut Context<'_>) {
        self.selection.step(rows);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, _: &Model) {
        let theme = canvas.theme();
        self.selection.arrange(self.rows.len(), frame::inside(room));
        frame::draw(canvas, room, theme.accent, &self.title, &self.selection.position());
        self.selection.draw(canvas, |index| Some(self.row(self.rows.get(index)?, theme)));
    }
}
