//! The title, the status line, and warnings that must not be missed.

use std::collections::BTreeSet;

use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::protocol::{Grant, HeldGrant, SandboxStatus};
use crate::tui::canvas::{Canvas, inset, take_left, take_top};
use crate::tui::commands::Command;
use crate::tui::model::Model;
use crate::tui::styled::{self, Styled, clip, line, span, tokens};
use crate::tui::widgets::buttons;
use crate::util::text;

const NAME: &str = " sandbook ";
const WIDTH_FOR_TABS: u16 = 116;

/// The pane that fills the screen.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Notebook,
    Explorer,
    Variables,
    Access,
}

impl Tab {
    const TABS: [(Self, Command, &str); 4] = [
        (Self::Notebook, Command::Notebook, "Notebook"),
        (Self::Explorer, Command::Explorer, "Tools"),
        (Self::Variables, Command::Variables, "Variables"),
        (Self::Access, Command::Access, "Access"),
    ];

    pub fn opened_by(command: Command) -> Option<Self> {
        Self::TABS.iter().find(|tab| tab.1 == command).map(|tab| tab.0)
    }
}

/// Draws the first of `rights` that fits beside `left`.
fn both_ends(canvas: &mut Canvas<'_>, area: Rect, left: Styled, rights: impl IntoIterator<Item = Styled>) {
    canvas.put(area, 0, &left);
    if let Some(right) = rights.into_iter().find(|right| left.width() + right.width() < area.width.into()) {
        canvas.put(area, 0, &right.right_aligned());
    }
}

/// Such as `files read` and `2 hosts`.
fn granted(held: &[HeldGrant]) -> Vec<String> {
    let summary = |kind| {
        let grants: BTreeSet<_> = held.iter().map(|held| &held.grant).filter(|grant| grant.kind() == kind).collect();
        grants.last().map(|widest| match widest {
            Grant::Files(_) => widest.to_string(),
            _ if grants.len() == 1 => widest.to_string(),
            _ => text::counted(grants.len(), kind),
        })
    };
    Grant::KINDS.into_iter().filter_map(summary).collect()
}

/// Takes its part of `room`.
pub fn draw_warnings(canvas: &mut Canvas<'_>, room: &mut Rect, model: &Model) {
    let status = model.status();
    let failure = if let SandboxStatus::Failed(reason) = &status.sandbox { Some(reason) } else { None };
    let width = inset(*room, 1).width.into();
    let warnings = failure.into_iter().chain(&status.journal_error);
    let rows = warnings.flat_map(|text| styled::rows(text, canvas.theme().error, width));
    let rows: Vec<_> = rows.take(usize::from(room.height) / 2).collect();
    canvas.put_all(inset(take_top(room, rows.len()), 1), &rows);
}

pub fn draw_title(canvas: &mut Canvas<'_>, mut area: Rect, tab: Tab, model: &Model) {
    let theme = canvas.theme();
    let status = model.status();
    let startup = model.startup();
    let has_tabs = area.width >= WIDTH_FOR_TABS;
    canvas.tint(area, theme.bar);
    canvas.put(take_left(&mut area, NAME.len()), 0, &line(NAME, theme.accent.bold()));
    if has_tabs {
        let tabs = Tab::TABS.map(|(pane, command, name)| {
            (command, line(format!(" {name} "), if pane == tab { theme.selection.bold() } else { theme.muted }))
        });
        buttons::draw(canvas, take_left(&mut area, tabs.iter().map(|tab| tab.1.width()).sum()), &tabs);
    }
    let quarter = usize::from(area.width) * 3 / 10;
    let place = match model.file() {
        Some(file) => {
            let mark = if model.has_unsaved_changes() { " *" } else { "" };
            clip(&file.file_name().unwrap_or_default().to_string_lossy(), quarter) + mark
        }
        None => clip(startup.paths.display(model.workspace()).trim_end_matches('/'), quarter),
    };
    let subject = if status.demo {
        line(" demo: sample data", theme.warning.bold())
    } else {
        line(format!(" {place}"), theme.muted)
    };
    let agents = match &status.agents[..] {
        [] => span("○ no agent ", theme.muted),
        names => span(format!("● {} ", clip(&names.join(", "), quarter)), theme.agent),
    };
    let url = startup.endpoint.iter().map(|endpoint| span(format!(" {} ", endpoint.url), theme.muted));
    both_ends(canvas, area, subject, [[agents.clone()].into_iter().chain(url).collect(), agents.into()]);
}

/// `notes` are the front pane's own.
pub fn draw_status(canvas: &mut Canvas<'_>, area: Rect, model: &Model, mode: &str, notes: &[String]) {
    let theme = canvas.theme();
    let status = model.status();
    canvas.tint(area, theme.bar);
    let sandbox = match &status.sandbox {
        SandboxStatus::Ready { label, python } if area.width >= 100 => {
            span(format!(" {label} · Python {}", clip(python, 20)), Style::new())
        }
        SandboxStatus::Ready { label, .. } => {
            span(format!(" {}", label.split(' ').next().unwrap_or_default()), Style::new())
        }
        SandboxStatus::Starting(progress) => span(format!(" {}…", clip(progress, 60)), theme.warning),
        SandboxStatus::Stopped => span(" sandbox stopped", theme.muted),
        SandboxStatus::Failed(_) => span(" no sandbox", theme.error),
    };
    let note = |text: &str, style| span(format!(" · {}", clip(text, 40)), style);
    let mut left = vec![span(format!(" {mode} "), theme.accent.reversed().bold()), sandbox];
    if !status.paused.is_empty() {
        left.push(note(&format!("{} paused", status.paused.join(", ")), theme.warning.bold()));
    }
    if !model.report().changed.is_empty() {
        left.push(note(&text::counted(model.report().changed.len(), "changed tool"), theme.warning.bold()));
    }
    left.extend(granted(&status.grants).iter().map(|text| note(text, theme.warning)));
    left.extend(notes.iter().map(|text| note(text, theme.muted)));
    both_ends(canvas, area, left.into(), savings(model).map(|text| line(text, theme.muted)));
}

/// The tokens that were kept from the agent, in long and in short words. Where none were, it says nothing.
fn savings(model: &Model) -> [String; 2] {
    let mut long = Vec::new();
    let mut short = Vec::new();
    if model.report().schema_bytes > model.startup().tool_bytes {
        let [schemas, own] = [model.report().schema_bytes, model.startup().tool_bytes].map(tokens);
        long.push(format!("all schemas {schemas} → run_python {own}"));
        short.push(format!("schemas {schemas}→{own}"));
    }
    if model.notebook().result_bytes > model.notebook().reply_bytes {
        let [results, replies] = [model.notebook().result_bytes, model.notebook().reply_bytes].map(tokens);
        long.push(format!("results {results} → agent {replies}"));
        short.push(format!("results {results}→{replies}"));
    }
    if long.is_empty() {
        return Default::default();
    }
    [format!(" tokens ≈ {} ", long.join(" · ")), format!(" tokens: {} ", short.join(" · "))]
}
