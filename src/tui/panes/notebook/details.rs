//! Commands that open or copy a part of a cell, and change nothing.

use ratatui::style::Style;
use serde_json::{Value, json};

use super::{border, output};
use crate::notebook::{Cell, Output};
use crate::protocol::{Answer, Call, CellId, Shown};
use crate::tui::commands::Command;
use crate::tui::component::{Action, Component, Context, Effect};
use crate::tui::styled::{self, Styled, about_tokens, ansi, call, line, python, span};
use crate::tui::theme::Theme;
use crate::tui::windows::{self, Chooser, Item, Pager, Tree};
use crate::util::python_syntax::string_of;
use crate::util::{line_diff, text};

const MAX_VERSION_LINES: usize = 2000;
/// Output that is longer is not read as JSON.
const MAX_PARSED: usize = 8 << 20;

type Outcome = Result<Action, &'static str>;

fn open(window: impl Component + 'static) -> Outcome {
    Ok(Action::open(Box::new(window)))
}

fn copy(text: String) -> Outcome {
    Ok(Action::Effect(Effect::Copy(text)))
}

/// Whether a command has anything to show for this cell. Quick enough to ask for every frame.
pub fn applies(command: Command, cell: &Cell) -> bool {
    let data = || last_value(cell).and_then(|value| value.1);
    match command {
        Command::Page => !cell.outputs.is_empty() || cell.failure.is_some(),
        Command::Browse => data().is_some() || last_value(cell).is_some_and(|value| value.0.starts_with(['\'', '"'])),
        Command::Tabulate => data().is_some_and(|json| json.starts_with("[{")),
        Command::Calls => !cell.calls.is_empty(),
        Command::Diff => !cell.files.listed.is_empty(),
        Command::ShowReply => [cell].into_iter().chain(&cell.earlier).any(|run| !run.replies.is_empty()),
        Command::ShowVersions => !cell.earlier.is_empty(),
        Command::Revert => cell.can_revert(),
        _ => true,
    }
}

/// `search` is what the pager opens at.
pub fn perform(command: Command, id: CellId, search: &str, context: &mut Context<'_>) {
    let Some(cell) = context.model.cell(id) else { return };
    let title = |what: &str| format!("{what} of {}", border::number(cell));
    let outcome = match command {
        Command::Page => open(Pager::new(&title("Output"), &cell.output_text()).searching(search)),
        Command::CopyOutput => copy(text::printable(&cell.output_text())),
        Command::Browse | Command::Tabulate => browse(cell, title("Value"), command == Command::Tabulate),
        Command::Calls if cell.calls.is_empty() => Err("This cell made no calls."),
        Command::Calls => list_calls(cell),
        Command::CopyAsPython => copy_calls(cell),
        Command::ShowReply => replies(cell, context.theme),
        Command::ShowVersions => versions(cell, &title("Versions"), context.theme),
        _ => return,
    };
    context.request(outcome.unwrap_or_else(|reason| Action::Say(reason.into())));
}

/// Its text, and its JSON if it has any.
fn last_value(cell: &Cell) -> Option<(&str, Option<&str>)> {
    let values = cell.outputs.iter().rev().filter_map(|output| match output {
        Output::Shown(Shown::Value { text, data, .. }) => Some((text.as_str(), data.as_deref())),
        _ => None,
    });
    values.clone().find(|value| value.1.is_some()).or(values.clone().next())
}

fn browse(cell: &Cell, mut title: String, as_table: bool) -> Outcome {
    let (text, data) = last_value(cell).unwrap_or_default();
    let printed = || Some(cell.output_text()).filter(|text| text.len() <= MAX_PARSED);
    let value = data.and_then(|json| serde_json::from_str(json).ok()).or_else(|| string_of(text).map(Value::from));
    let value = value.or_else(|| serde_json::from_str(&printed()?).ok());
    let value: Value = value.ok_or("This cell shows no list, dict, string or JSON.")?;
    if let Some(((rows, columns), kept)) = output::frame_shape(text).zip(value.as_array())
        && (rows > kept.len() || kept.first().and_then(Value::as_object).is_some_and(|first| first.len() <= columns))
    {
        title += &format!(" · the start of {} × {columns}", text::grouped(rows as u64));
    }
    Ok(Action::open(if as_table { windows::for_value(&title, value) } else { windows::as_tree(&title, value) }))
}

fn copy_calls(cell: &Cell) -> Outcome {
    match cell.calls.iter().filter(|call| call.server().is_some()).map(call::as_python).collect::<Option<Vec<_>>>() {
        Some(lines) if lines.is_empty() => Err("This cell called no tools."),
        Some(lines) => copy(lines.join("\n")),
        None => Err("A call's arguments are too large to copy. An export has them."),
    }
}

fn list_calls(cell: &Cell) -> Outcome {
    if let [only] = &cell.calls[..] {
        return open(call_tree(only));
    }
    let item = |call: &Call| Item {
        label: format!("{} {}", call.name(), text::shorten(&call::keywords(call), 200)),
        detail: format!("{}{}", if call::has_failed(call) { "✗ failed · " } else { "" }, call::outcome(call)),
        value: (cell.id, call.id),
    };
    open(Chooser::new("Calls", cell.calls.iter().map(item).collect(), |&(cell, call), _, context| {
        open_call(cell, call, context)
    }))
}

pub fn open_call(cell: CellId, id: u64, context: &mut Context<'_>) {
    if let Some(call) = context.model.cell(cell).and_then(|cell| cell.calls.iter().find(|call| call.id == id)) {
        context.open(call_tree(call));
    }
}

/// A recorded result without the wrapping that tells the kernel how to read it.
fn unwrapped(plain: Value) -> Value {
    let Value::Object(fields) = plain else { return plain };
    match fields.into_iter().next() {
        Some((kind, Value::Array(blocks))) if kind == "blocks" => blocks.into_iter().map(unwrapped).collect(),
        Some((kind, Value::Array(mut parts))) if kind == "noted" => parts.pop().map(unwrapped).unwrap_or_default(),
        other => other.map(|field| field.1).unwrap_or_default(),
    }
}

fn call_tree(call: &Call) -> Tree {
    let parse = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| Value::from(json));
    let mut page = json!({"arguments": parse(&call.arguments)});
    match &call.answer {
        Some(Answer::Value(json)) => page["result"] = unwrapped(parse(json)),
        Some(Answer::Text(text)) => page["result"] = text.as_str().into(),
        Some(Answer::Error(message)) => page["error"] = message.as_str().into(),
        Some(Answer::Abridged { bytes, head }) => {
            page[format!("result ({}; the start)", text::size(*bytes))] = head.as_str().into()
        }
        None => {}
    }
    Tree::new(&format!("{} · {}", call.name(), call::outcome(call)), page).of_call(call::as_python(call))
}

/// The reply of the last run that had one. Control characters are spelled out, since the agent got them as they are.
fn replies(cell: &Cell, theme: &Theme) -> Outcome {
    let run = [cell].into_iter().chain(cell.earlier.iter().rev()).find(|run| !run.replies.is_empty());
    let run = run.ok_or("The screen has no reply to an agent for this cell.")?;
    let mut lines = Vec::new();
    let count = run.replies.len();
    for (reply, number) in run.replies.iter().zip(1..) {
        if count > 1 {
            lines.push(line(format!("── reply {number} of {count}"), theme.accent));
        }
        lines.extend(reply.text.split('\n').map(|text| line(styled::spelled_out(text), Style::new())));
        if reply.images > 0 {
            lines.push(line(format!("[and {}]", text::counted(reply.images, "image")), theme.muted));
        }
    }
    let exact: String = run.replies.iter().map(|reply| reply.text.as_str()).collect();
    let title = format!(
        "What {} was told of {} · {} · {}",
        run.author.as_deref().unwrap_or("the agent"),
        border::number(run),
        text::counted(exact.chars().count(), "character"),
        about_tokens(exact.len()),
    );
    open(Pager::styled(&title, lines).copying(exact))
}

/// Newest first, each with its output and with what changed after it.
fn versions(cell: &Cell, title: &str, theme: &Theme) -> Outcome {
    cell.earlier.first().ok_or("This cell has no earlier version.")?;
    let mut lines = Vec::new();
    let mut later = cell;
    for run in cell.earlier.iter().rev() {
        let author = styled::clip(run.author.as_deref().unwrap_or_default(), 40);
        let author = span(author.clone(), border::author_style(&author, theme).bold());
        lines.push(vec![span(format!("── {} ", border::number(run)), theme.muted), author].into());
        lines.extend(python::lines(&python::tidy(&run.source, MAX_VERSION_LINES), theme));
        if run.source != later.source {
            let [old, new] = [run, later].map(|run| format!("{}\n", run.source.trim_end()));
            lines.extend([
                Styled::default(),
                line(format!("Changed for {}:", border::number(later)), Style::new().bold()),
            ]);
            lines.extend(styled::difference(&line_diff::between(&old, &new), theme));
        }
        let output = run.output_text();
        if !output.is_empty() {
            lines.extend([Styled::default(), line("Its output:", Style::new().bold())]);
            lines.extend(ansi::lines(output.lines().take(MAX_VERSION_LINES), Style::new()));
        }
        lines.push(Styled::default());
        later = run;
    }
    open(Pager::styled(title, lines))
}
