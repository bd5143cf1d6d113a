//! The title, the status line, and warnings that must not be missed.

use std::collections::BTreeSet;

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use crate::protocol::{Grant, HeldGrant, SandboxStatus};
use crate::tui::canvas::{Canvas, inset, take_bottom, take_left, take_top};
use crate::tui::commands::Command;
use crate::tui::model::Model;
use crate::tui::styled::{self, Styled, clip, line, span, tokens};
use crate::tui::theme::Theme;
use crate::tui::widgets::Buttons;
use crate::util::text;

const NAME: &str = " sandbook ";
const WIDTH_FOR_TABS: u16 = 116;

/// The pane that fills the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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

#[derive(Default)]
pub struct Bars {
    title: Rect,
    tabs: Buttons,
    /// What is left of the title beside the tabs.
    subject: Rect,
    status: Rect,
    warnings: (Rect, Vec<Styled>),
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

impl Bars {
    pub fn command_at(&self, place: Position) -> Option<Command> {
        self.tabs.at(place)
    }

    /// Takes its parts of `room`.
    pub fn arrange(&mut self, room: &mut Rect, tab: Tab, model: &Model, theme: &Theme) {
        self.title = take_top(room, 1);
        self.status = take_bottom(room, 1);
        self.subject = self.title;
        self.tabs = Buttons::default();
        take_left(&mut self.subject, NAME.len());
        if room.width >= WIDTH_FOR_TABS {
            let tabs = Tab::TABS.map(|(pane, command, name)| {
                (command, line(format!(" {name} "), if pane == tab { theme.selection.bold() } else { theme.muted }))
            });
            self.tabs.place(take_left(&mut self.subject, tabs.iter().map(|tab| tab.1.width()).sum()), tabs);
        }
        let status = model.status();
        let failure = if let SandboxStatus::Failed(reason) = &status.sandbox { Some(reason) } else { None };
        let width = inset(*room, 1).width.into();
        let rows =
            failure.into_iter().chain(&status.journal_error).flat_map(|text| styled::rows(text, theme.error, width));
        let rows: Vec<_> = rows.take(usize::from(room.height) / 2).collect();
        self.warnings = (inset(take_top(room, rows.len()), 1), rows);
    }

    /// `notes` are the front pane's own.
    pub fn view(&self, canvas: &mut Canvas<'_>, model: &Model, mode: &str, notes: &[String]) {
        self.view_title(canvas, model);
        self.view_status(canvas, model, mode, notes);
        canvas.put_all(self.warnings.0, &self.warnings.1);
    }

    fn view_title(&self, canvas: &mut Canvas<'_>, model: &Model) {
        let theme = canvas.theme();
        let status = model.status();
        let startup = model.startup();
        let quarter = usize::from(self.subject.width) * 3 / 10;
        canvas.tint(self.title, theme.bar);
        canvas.put(self.title, 0, &line(NAME, theme.accent.bold()));
        self.tabs.view(canvas);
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
        both_ends(canvas, self.subject, subject, [[agents.clone()].into_iter().chain(url).collect(), agents.into()]);
    }

    fn view_status(&self, canvas: &mut Canvas<'_>, model: &Model, mode: &str, notes: &[String]) {
        let theme = canvas.theme();
        let status = model.status();
        canvas.tint(self.status, theme.bar);
        let sandbox = match &status.sandbox {
            SandboxStatus::Ready { label, python } if self.status.width >= 100 => {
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
        both_ends(canvas, self.status, left.into(), savings(model).map(|text| line(text, theme.muted)));
    }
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
