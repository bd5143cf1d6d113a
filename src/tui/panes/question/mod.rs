//! The oldest question that waits for the person, under the other panes. `wording` words it, and this file turns
//! keys into its answer.

mod amend;
mod wording;

use std::time::{Duration, Instant};

use amend::Amend;
use ratatui::layout::Rect;
use ratatui::style::Style;
use serde_json::json;
use wording::QuestionText;

use crate::protocol::{Decision, Op, PERSON, Question, Subject};
use crate::tui::canvas::{Canvas, inset, take_bottom};
use crate::tui::commands::{Command, key_of};
use crate::tui::component::{Context, Effect, WindowPurpose};
use crate::tui::model::Model;
use crate::tui::styled::{self, Styled, line, span};
use crate::tui::theme::Theme;
use crate::tui::widgets::buttons::{self, Button};
use crate::tui::widgets::frame;
use crate::tui::windows::{Form, Pager, Prompt};
use crate::util::text;

/// How long a question must have been in sight before it takes an answer. A key that comes sooner was meant for
/// something else.
const READING_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Questions {
    shown: Option<Shown>,
}

struct Shown {
    id: u64,
    since: Instant,
    text: QuestionText,
}

impl Questions {
    pub fn announce(question: &Question, context: &mut Context<'_>) {
        if context.model.questions().is_empty() {
            let title = match &question.about {
                Subject::Approval { call, .. } => format!("Allow {call}?"),
                _ => "A question waits for you".into(),
            };
            context.emit(Effect::Notify(title));
            // An agent's cell must not catch keys that were meant for something else.
            let author = context.model.cell(question.cell).and_then(|cell| cell.author.as_deref());
            if author == Some(PERSON) && matches!(question.about, Subject::Input { .. }) {
                answer(question, Command::Allow, context);
            }
        }
    }

    /// When it will start to take answers, if that is yet to come.
    pub fn ready_at(&self, model: &Model) -> Option<Instant> {
        self.shown.as_ref().map(|shown| shown.since + READING_TIME).filter(|&ready| ready > model.now())
    }

    /// `window` is what the top one is about, if one is open.
    pub fn perform(&self, command: Command, window: Option<WindowPurpose>, context: &mut Context<'_>) {
        // One that has not been drawn yet takes no keys either.
        let Some((question, shown)) = context.model.questions().first().zip(self.shown.as_ref()) else { return };
        let is_being_answered = matches!(window, Some(WindowPurpose::Answering(_) | WindowPurpose::Amending(_)));
        if question.id != shown.id || (is_being_answered && command != Command::Refuse) {
            return;
        }
        let is_form = matches!(question.about, Subject::Form { .. });
        let command = if is_form && command == Command::AllowAlways { Command::Allow } else { command };
        match command {
            Command::ReadQuestion if window == Some(WindowPurpose::Reading(shown.id)) => context.close(),
            Command::ReadQuestion => {
                let pager = Pager::styled(&shown.text.title, shown.text.lines.clone());
                context.open_for(WindowPurpose::Reading(shown.id), pager);
            }
            _ if self.ready_at(context.model).is_some() => {
                context.say("That question had only just appeared. Read it, then press the key again.")
            }
            Command::RefuseAll => ask_for_reason(None, context),
            _ if shown.text.answers.iter().any(|answer| answer.0 == command) => {
                answer(&question.clone(), command, context)
            }
            _ => {}
        }
    }

    /// Takes its part of `room`. Of a question that a window shows, at most the buttons are needed here.
    pub fn draw(&mut self, canvas: &mut Canvas<'_>, room: &mut Rect, window: Option<WindowPurpose>, model: &Model) {
        let theme = canvas.theme();
        self.shown = model.questions().first().map(|question| {
            let fresh =
                || Shown { id: question.id, since: model.now(), text: QuestionText::of(&question.about, theme) };
            self.shown.take().filter(|shown| shown.id == question.id).unwrap_or_else(fresh)
        });
        let Some(shown) = &self.shown else { return };
        let buttons = self.buttons(shown, model, theme);
        let width = room.width.saturating_sub(2);
        let button_rows = buttons::rows_for(&buttons, width);
        if window == Some(WindowPurpose::Reading(shown.id)) {
            return buttons::draw(canvas, inset(take_bottom(room, button_rows), 1), &buttons);
        }
        if window == Some(WindowPurpose::Amending(shown.id)) {
            return;
        }
        let quarters = if window.is_some() { 1 } else { 3 };
        let most = (usize::from(room.height) * quarters / 4).saturating_sub(2 + button_rows).max(1);
        let rows = preview(&shown.text.lines, usize::from(width).saturating_sub(2).max(1), most, theme);
        let others = model.questions().len().saturating_sub(1);
        let others = if others > 0 { format!(" ({others} more)") } else { String::new() };
        let footer = if self.ready_at(model).is_some() { "one moment" } else { "" };
        let area = take_bottom(room, rows.len() + 2 + button_rows);
        let mut inside = frame::draw(canvas, area, theme.warning, &format!("{}{others}", shown.text.title), footer);
        canvas.put_all(inside, &rows);
        canvas.on_click(area, Some(Command::ReadQuestion));
        buttons::draw(canvas, Rect { width, ..take_bottom(&mut inside, button_rows) }, &buttons);
    }

    fn buttons(&self, shown: &Shown, model: &Model, theme: &Theme) -> Vec<Button> {
        let is_ready = self.ready_at(model).is_none();
        let (key_style, word_style) =
            if is_ready { (theme.accent.bold(), Style::new()) } else { (theme.muted, theme.muted) };
        let label = |&(command, word): &(Command, &str)| {
            (command, vec![span(key_of(command), key_style), span(format!(" {word}  "), word_style)].into())
        };
        // A loop may have more calls to come.
        let is_call = matches!(model.questions().first(), Some(Question { about: Subject::Approval { .. }, .. }));
        let mut labels: Vec<_> = shown.text.answers.iter().map(label).collect();
        if is_call || model.questions().len() > 1 {
            labels.push(label(&(Command::RefuseAll, "refuse all")));
        }
        labels
    }
}

/// With `None`, all that wait.
fn ask_for_reason(question: Option<u64>, context: &mut Context<'_>) {
    let title = if question.is_some() { "Why not?" } else { "Refuse all that wait: why?" };
    let prompt = Prompt::new(title, "The agent is told. Enter alone gives no reason", move |reason, context| {
        let reason = Some(reason.trim().to_owned()).filter(|reason| !reason.is_empty());
        context.send(Op::Refuse { question, reason });
    });
    match question {
        Some(id) => context.open_for(WindowPurpose::Answering(id), prompt),
        None => context.open(prompt),
    }
}

fn ask_for_text(question: u64, title: &str, is_hidden: bool, context: &mut Context<'_>) {
    let prompt =
        Prompt::new(title, "", move |text, context| context.send(Op::Fill { question, content: Some(text.into()) }));
    context.open_for(WindowPurpose::Answering(question), if is_hidden { prompt.hidden() } else { prompt });
}

fn answer(Question { id, about, .. }: &Question, command: Command, context: &mut Context<'_>) {
    let question = *id;
    match (command, about) {
        (Command::RefuseWithReason, _) => ask_for_reason(Some(question), context),
        (Command::Refuse, Subject::Form { .. }) => context.send(Op::Fill { question, content: None }),
        (Command::Refuse, _) => context.send(Op::Refuse { question: Some(question), reason: None }),
        (Command::Amend, Subject::Cell { author, source }) => {
            context.open_for(WindowPurpose::Amending(question), Amend::new(question, author, source))
        }
        (Command::Allow, Subject::Form { server, params }) => match Form::new(question, server, params) {
            Some(form) => context.open_for(WindowPurpose::Answering(question), form),
            None => context.send(Op::Fill { question, content: Some(json!({})) }),
        },
        (Command::Allow, Subject::Input { prompt, is_password }) => {
            let title = text::printable(prompt.trim().lines().last().unwrap_or("Input"));
            ask_for_text(question, &title, *is_password, context)
        }
        (Command::Allow, Subject::Value { name }) => {
            ask_for_text(question, &format!("The value of {name}"), true, context)
        }
        (Command::Allow | Command::AllowAlways, Subject::Grant { grants }) => {
            context.send(Op::Allow { grants: grants.clone(), remember: command == Command::AllowAlways })
        }
        (Command::AllowAlways | Command::AllowForWorkspace, Subject::Approval { grant: Some(grant), .. }) => {
            context.send(Op::Allow { grants: vec![grant.clone()], remember: command == Command::AllowForWorkspace })
        }
        (Command::AllowForCell, _) => context.send(Op::DecideForCell { question, decision: Decision::Allowed }),
        (Command::Allow, _) => context.send(Op::Decide { question, decision: Decision::Allowed }),
        (Command::AllowAlways, _) => context.send(Op::Decide { question, decision: Decision::AllowedForSession }),
        _ => {}
    }
}

/// At most `most` rows, the last of which says so if there are more.
fn preview(lines: &[Styled], width: usize, most: usize, theme: &Theme) -> Vec<Styled> {
    let start = |line: &Styled| -> Styled {
        line.iter().map(|part| span(text::shorten(&part.content, 2 * most * width), part.style)).collect()
    };
    let mut rows: Vec<_> = lines.iter().flat_map(|line| styled::wrap(start(line), width)).take(most + 1).collect();
    if rows.len() > most {
        rows.truncate(most - 1);
        let note = format!("… there is more: {} shows all of it", key_of(Command::ReadQuestion));
        rows.push(line(note, theme.warning.bold()));
    }
    rows
}
