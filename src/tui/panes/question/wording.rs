//! A question in words: all of it, with nothing hidden.

use ratatui::style::Style;
use serde_json::Value;

use crate::protocol::Subject;
use crate::tui::commands::Command;
use crate::tui::styled::{Styled, line, python, span, spelled_out};
use crate::tui::theme::Theme;
use crate::util::text;

/// Longer strings go below their name, as text.
const MAX_BESIDE_NAME: usize = 200;

pub struct QuestionText {
    pub title: String,
    pub lines: Vec<Styled>,
    /// The keys that answer it, each with its word.
    pub answers: Vec<(Command, &'static str)>,
}

impl QuestionText {
    pub fn of(subject: &Subject, theme: &Theme) -> Self {
        use Command::{Allow, AllowAlways, AllowForCell, AllowForWorkspace, Amend, Refuse, RefuseWithReason};
        let (title, lines, answers): (_, _, &[_]) = match subject {
            Subject::Approval { call, arguments, reason, grant } => {
                let mut lines = argument_lines(arguments, theme);
                lines.push(line(spelled_out(&format!("You are asked because {reason}.")), theme.muted));
                let mut answers = vec![
                    (Allow, "allow"),
                    (AllowForCell, "for this cell"),
                    (AllowAlways, "this session"),
                    (AllowForWorkspace, "this workspace"),
                    (Refuse, "refuse"),
                    (RefuseWithReason, "say why not"),
                ];
                answers.retain(|(command, _)| *command != AllowForWorkspace || grant.is_some());
                return Self { title: spelled_out(&format!("Allow {call}?")), lines, answers };
            }
            Subject::Form { server, params } => (
                format!("{server} asks"),
                ["message", "url"].iter().filter_map(|key| params[key].as_str()).flat_map(plain_lines).collect(),
                &[(Allow, "answer"), (Refuse, "decline")],
            ),
            Subject::Input { prompt, is_password } => (
                format!("A cell asks for {}", if *is_password { "a password" } else { "input" }),
                plain_lines(prompt),
                &[(Allow, "answer"), (Refuse, "decline")],
            ),
            Subject::Grant { grants } => (
                format!("Grant {}?", grants.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")),
                grants
                    .iter()
                    .map(|grant| line(spelled_out(&format!("Cells may {}.", grant.meaning())), Style::new()))
                    .collect(),
                &[
                    (Allow, "for this session"),
                    (Refuse, "refuse"),
                    (AllowAlways, "for this workspace"),
                    (RefuseWithReason, "say why not"),
                ],
            ),
            Subject::Value { name } => (
                format!("{name} has no value"),
                plain_lines(
                    "It is granted, and is neither in sandbook's environment nor in .env. What you type is not shown.",
                ),
                &[(Allow, "type it"), (Refuse, "refuse")],
            ),
            Subject::Cell { author, source } => (
                format!("Run this cell from {author}?"),
                python::lines(&source.lines().map(spelled_out).collect::<Vec<_>>().join("\n"), theme),
                &[(Allow, "run"), (Amend, "edit"), (Refuse, "refuse"), (RefuseWithReason, "say why not")],
            ),
        };
        Self { title: spelled_out(&title), lines, answers: answers.to_vec() }
    }
}

fn plain_lines(text: &str) -> Vec<Styled> {
    text.lines().map(|text| line(spelled_out(text), Style::new())).collect()
}

fn argument_lines(arguments: &str, theme: &Theme) -> Vec<Styled> {
    let mut lines = Vec::new();
    match serde_json::from_str(arguments) {
        Ok(Value::Object(fields)) if fields.is_empty() => lines.push(line("no arguments", theme.muted)),
        Ok(value @ Value::Object(_)) => write_parts(&value, 0, theme, &mut lines),
        _ => lines = plain_lines(arguments),
    }
    lines
}

fn takes_several_lines(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\n') || text.len() > MAX_BESIDE_NAME,
        Value::Array(items) => items.iter().any(|item| item.is_object() || takes_several_lines(item)),
        Value::Object(fields) => !fields.is_empty(),
        _ => false,
    }
}

/// Short fields come first, so that a long one cannot push a path or an address out of sight.
fn write_parts(value: &Value, depth: usize, theme: &Theme, lines: &mut Vec<Styled>) {
    let mut parts: Vec<_> = value.as_object().into_iter().flatten().map(|(name, part)| (name.clone(), part)).collect();
    parts.sort_by_key(|part| takes_several_lines(part.1));
    parts.extend(value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (format!("[{index}]"), item)));
    let indent = "  ".repeat(depth);
    for (name, part) in parts {
        let name = span(format!("{indent}{}: ", spelled_out(&name)), theme.call);
        match part {
            _ if !takes_several_lines(part) => {
                lines.push(vec![name, span(spelled_out(&part.to_string()), theme.string)].into())
            }
            Value::String(text) => {
                let count = text::counted(text.split_terminator('\n').count(), "line");
                lines.push(vec![name, span(count, theme.muted)].into());
                let bar = span(format!("{indent}  │ "), theme.border);
                let barred = |text| Styled::from(vec![bar.clone(), span(spelled_out(text), Style::new())]);
                lines.extend(text.split_terminator('\n').map(barred));
            }
            _ => {
                lines.push(name.into());
                write_parts(part, depth + 1, theme, lines);
            }
        }
    }
}
