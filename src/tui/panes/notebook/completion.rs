//! Tab: names from the live kernel, and tools from the catalogue.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{Found, Name, Op, Query, ToolInfo};
use crate::tui::canvas::Canvas;
use crate::tui::component::Context;
use crate::tui::model::FIRST_COMPLETION;
use crate::tui::styled::{clip, fit, span};
use crate::tui::widgets::{Editor, Selection, frame};

const MAX_ROWS: usize = 8;
const MAX_WIDTH: u16 = 84;
const TOOL: &str = "tool";

#[derive(Default)]
pub struct Completion {
    id: u32,
    /// The dotted name that was asked about, until the answer is used or the person types on.
    asked: Vec<String>,
    choices: Vec<Name>,
    /// Of what was completed last.
    signature: Option<String>,
    selection: Selection,
}

impl Completion {
    pub fn signature(&self) -> Option<&str> {
        self.signature.as_deref()
    }

    pub fn set_signature(&mut self, signature: Option<String>) {
        self.signature = signature;
    }

    pub fn close(&mut self) {
        self.asked.clear();
        self.choices.clear();
    }

    pub fn start(&mut self, editor: &mut Editor, context: &mut Context<'_>) {
        let name = editor.name_at_cursor();
        context.send(match &name[..] {
            [first, ..] if first.is_empty() => return editor.indent(),
            [server, _] if server.starts_with("mcp_") => Op::Explore(Query::Tools { server: server.clone() }),
            [path @ .., prefix] => {
                self.id = self.id.wrapping_add(1).max(FIRST_COMPLETION);
                Op::Inspect { id: self.id, path: path.to_vec(), prefix: Some(prefix.clone()) }
            }
            [] => return,
        });
        self.asked = name;
    }

    pub fn offer_names(&mut self, id: u32, names: Vec<Name>, editor: &mut Editor, context: &mut Context<'_>) {
        if id == self.id {
            self.offer(names, editor, context);
        }
    }

    pub fn offer_tools(&mut self, server: &str, found: &Found, editor: &mut Editor, context: &mut Context<'_>) {
        let choice = |tool: &ToolInfo| {
            let (name, _) = tool.signature.split_once('.')?.1.split_once('(')?;
            Some(Name { name: name.into(), kind: TOOL.into(), detail: tool.signature.clone(), size: String::new() })
        };
        match found {
            _ if self.asked.first().is_none_or(|first| first != server) => {}
            Found::Tools(tools) => self.offer(tools.iter().filter_map(choice).collect(), editor, context),
            Found::Nothing(reason) => context.say(reason),
            _ => {}
        }
    }

    fn offer(&mut self, mut choices: Vec<Name>, editor: &mut Editor, context: &mut Context<'_>) {
        let Some(prefix) = self.asked.last() else { return };
        choices.retain(|choice| choice.name.starts_with(prefix));
        self.choices = choices;
        self.selection.set_count(self.choices.len());
        self.selection.select(0);
        match self.choices.len() {
            0 => context.say("No completions."),
            1 => self.accept(editor),
            _ => {}
        }
    }

    fn accept(&mut self, editor: &mut Editor) {
        if let Some((choice, typed)) = self.choices.get(self.selection.index()).zip(self.asked.last()) {
            editor.insert(&choice.name[typed.len()..]);
            self.signature = match choice.kind.as_str() {
                TOOL => Some(choice.detail.clone()),
                _ => choice.detail.starts_with('(').then(|| format!("{}{}", choice.name, choice.detail)),
            };
        }
        self.close();
    }

    /// True if the list of choices took the key. Any other closes it.
    pub fn take_key(&mut self, key: KeyEvent, editor: &mut Editor) -> bool {
        let count = self.choices.len();
        let index = self.selection.index();
        match key.code {
            KeyCode::Tab | KeyCode::Down if count > 0 => self.selection.select((index + 1) % count),
            KeyCode::BackTab | KeyCode::Up if count > 0 => self.selection.select((index + count - 1) % count),
            KeyCode::Enter if count > 0 => self.accept(editor),
            KeyCode::Esc if count > 0 => self.close(),
            _ => {
                self.close();
                return false;
            }
        }
        true
    }

    /// At the cursor.
    pub fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect) {
        let Some(cursor) = canvas.cursor() else { return };
        if self.choices.is_empty() {
            return;
        }
        let theme = canvas.theme();
        let size = Size::new(room.width.min(MAX_WIDTH), self.choices.len().min(MAX_ROWS) as u16 + 2);
        let fits_below = cursor.y + size.height < room.bottom();
        let y = if fits_below { cursor.y + 1 } else { cursor.y.saturating_sub(size.height) };
        let area = Rect::from((Position::new(cursor.x.saturating_sub(4), y), size)).clamp(room);
        self.selection.arrange(self.choices.len(), frame::draw(canvas, area, theme.accent, "", ""));
        let name_width = self.choices.iter().map(|choice| choice.name.width()).max().unwrap_or(0).min(30) + 1;
        self.selection.draw(canvas, |index| {
            let choice = self.choices.get(index)?;
            let detail = match choice.detail.find('(') {
                Some(start) if choice.kind == TOOL => &choice.detail[start..],
                _ if choice.detail.is_empty() => &choice.kind,
                _ => &choice.detail,
            };
            let detail = clip(detail, self.selection.width().saturating_sub(name_width));
            Some(vec![span(fit(&choice.name, name_width), Style::new()), span(detail, theme.muted)].into())
        });
    }
}
