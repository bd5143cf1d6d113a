//! The kernel's variables, each with its type, size and a short value.

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{Name, Op};
use crate::tui::canvas::{Canvas, take_right, take_top};
use crate::tui::commands::{Command, Scope};
use crate::tui::component::{Action, Component, Context, Effect};
use crate::tui::model::{Model, ONE_VARIABLE};
use crate::tui::styled::{Styled, clip, fit, line, span};
use crate::tui::widgets::{Selection, frame};
use crate::tui::windows;

/// The kernel lists no more than this.
const MAX_LISTED: usize = 500;
const HEADINGS: [&str; 4] = ["Name", "Type", "Size", "Value"];

#[derive(Default)]
pub struct Variables {
    /// The command that waits for the kernel to send a value.
    opening: Option<Command>,
    selection: Selection,
}

fn fields(variable: &Name) -> [&str; 4] {
    [&variable.name, &variable.kind, &variable.size, &variable.detail]
}

impl Variables {
    /// The kernel's answer about one variable has its JSON as the detail, and what was left out as the size.
    pub fn open(&mut self, answer: Option<Name>, context: &mut Context<'_>) {
        let Some(command) = self.opening.take() else { return };
        let Some(Name { name, kind, size, detail }) = answer else { return context.say("That variable is gone.") };
        let title = [name, kind, size].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
        let value = serde_json::from_str(&detail).unwrap_or_else(|_| detail.into());
        let open = if command == Command::Browse { windows::as_tree } else { windows::for_value };
        context.request(Action::open(open(&title, value)));
    }

    /// An answer that comes after the person has moved on opens nothing.
    pub fn stop_waiting(&mut self) {
        self.opening = None;
    }
}

impl Component for Variables {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Variables, Scope::Reading]
    }

    fn offers(&self, command: Command, model: &Model) -> bool {
        command == Command::Back || !model.variables().is_empty()
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match (command, context.model.variables().get(self.selection.index())) {
            (Command::Back, _) => context.close(),
            (Command::Copy, Some(variable)) => context.emit(Effect::Copy(variable.name.clone())),
            (Command::Choose | Command::Browse, Some(variable)) => {
                self.opening = Some(command);
                context.send(Op::Inspect { id: ONE_VARIABLE, path: vec![variable.name.clone()], prefix: None });
                if context.model.status().busy {
                    context.say("It opens when the running cell ends.");
                }
            }
            _ => self.selection.perform(command),
        }
    }

    fn click(&mut self, place: Position, context: &mut Context<'_>) {
        if self.selection.click(place) {
            self.perform(Command::Choose, context);
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, model: &Model) {
        let theme = canvas.theme();
        let variables = model.variables();
        let mut rows = frame::inside(room);
        let mut first_row = take_top(&mut rows, 1);
        self.selection.arrange(variables.len(), rows);
        let width = self.selection.width();
        let heading = take_right(&mut first_row, width);
        let title = if model.status().busy { "Variables, as before the running cell" } else { "Variables" };
        let cut = if variables.len() >= MAX_LISTED { "; there may be more" } else { "" };
        frame::draw(canvas, room, theme.border, title, &(self.selection.position() + cut));
        if variables.is_empty() {
            return canvas.put(heading, 0, &line("No variables yet.", theme.muted));
        }
        let widths = [0, 1, 2].map(|column| {
            let widest = variables.iter().map(fields).chain([HEADINGS]).map(|row| row[column].width()).max();
            widest.unwrap_or(0).min(width / 4)
        });
        let row = |fields: [&str; 4], styles: [Style; 4]| -> Styled {
            let fixed = (0..3).map(|column| span(fit(fields[column], widths[column]) + "  ", styles[column]));
            let rest = width.saturating_sub(widths.iter().sum::<usize>() + 6);
            fixed.chain([span(clip(fields[3], rest), styles[3])]).collect()
        };
        canvas.put(heading, 0, &row(HEADINGS, [Style::new().bold(); 4]));
        let styles = [theme.call, theme.builtin, theme.muted, Style::new()];
        self.selection.draw(canvas, |index| Some(row(fields(variables.get(index)?), styles)));
    }
}
