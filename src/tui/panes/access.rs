//! What the person stays in charge of: agents to pause, and the grants and rules in force.

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use crate::config::parse_grant;
use crate::protocol::{FileAccess, Grant, GrantScope, HeldGrant, Op, Rule, RuleInForce, RuleKind, Status};
use crate::tui::canvas::{Canvas, take_bottom};
use crate::tui::commands::{Command, Scope, key_of};
use crate::tui::component::{Component, Context};
use crate::tui::model::Model;
use crate::tui::styled::{self, Styled, clip, fit, span};
use crate::tui::theme::Theme;
use crate::tui::widgets::{Selection, frame};
use crate::tui::windows::{Chooser, Item, Prompt};

const SECTION_WIDTH: usize = 8;
const KIND_WIDTH: usize = 9;
const ABOUT_ROWS: usize = 2;

#[derive(Default)]
pub struct Access {
    selection: Selection,
}

#[derive(Clone, Copy)]
enum Row<'a> {
    Agent {
        name: &'a str,
        is_paused: bool,
    },
    Grant(&'a HeldGrant),
    Rule(&'a RuleInForce),
    /// A `server.tool` that the person has allowed for the session, where no grant could do that.
    Allowed(&'a str),
    /// In place of an empty section.
    Nothing {
        section: &'static str,
        text: &'static str,
    },
}

#[derive(Clone, Copy)]
enum Addition {
    Rule(RuleKind),
    Files(FileAccess),
    Git,
    /// A grant's kind, and an example of what to type.
    Named(&'static str, &'static str),
}

/// Those that are connected, and those that stay paused although they have left.
fn agents(status: &Status) -> Vec<Row<'_>> {
    let names = status.agents.iter().chain(status.paused.iter().filter(|name| !status.agents.contains(name)));
    names.map(|name| Row::Agent { name, is_paused: status.paused.contains(name) }).collect()
}

fn rows(status: &Status) -> Vec<Row<'_>> {
    let allowed = status.allowed.iter().map(|call| Row::Allowed(call));
    let sections = [
        ("Agents", agents(status), "none is connected"),
        ("Grants", status.grants.iter().map(Row::Grant).collect(), "none: no files and no network"),
        (
            "Rules",
            status.rules.iter().map(Row::Rule).chain(allowed).collect(),
            "none: only tools that may destroy wait for you",
        ),
    ];
    let filled = |(section, rows, text): (_, Vec<_>, _)| {
        if rows.is_empty() { vec![Row::Nothing { section, text }] } else { rows }
    };
    sections.into_iter().flat_map(filled).collect()
}

impl Row<'_> {
    fn section(self) -> &'static str {
        match self {
            Self::Agent { .. } => "Agents",
            Self::Grant(_) => "Grants",
            Self::Rule(_) | Self::Allowed(_) => "Rules",
            Self::Nothing { section, .. } => section,
        }
    }

    /// Its kind, what it is about, and where it comes from.
    fn parts(self, theme: &Theme) -> ((&'static str, Style), String, String) {
        match self {
            Self::Agent { name, is_paused: true } => (("paused", theme.warning), name.into(), String::new()),
            Self::Agent { name, is_paused: false } => (("running", theme.ok), name.into(), String::new()),
            Self::Grant(HeldGrant { grant, scope }) => {
                ((grant.kind(), theme.call), grant.what().into(), scope.to_string())
            }
            Self::Rule(RuleInForce { rule, origin, .. }) => {
                let kind = match rule.kind {
                    RuleKind::Deny => ("deny", theme.error),
                    RuleKind::Ask => ("ask", theme.warning),
                };
                (kind, rule.pattern.clone(), origin.clone())
            }
            Self::Allowed(call) => (("allowed", theme.ok), call.into(), GrantScope::Session.to_string()),
            Self::Nothing { text, .. } => (("-", theme.muted), text.into(), String::new()),
        }
    }

    fn about(self) -> String {
        match self {
            Self::Agent { .. } | Self::Nothing { section: "Agents", .. } => {
                "Each cell of a paused agent waits for you to run, edit or refuse it, and the reply says which.".into()
            }
            Self::Grant(HeldGrant { grant, scope: GrantScope::Setting }) => {
                format!("Cells may {}. A setting gives this, so it cannot be revoked here.", grant.meaning())
            }
            Self::Grant(held) => format!("Cells may {}.", held.grant.meaning()),
            Self::Nothing { section: "Grants", .. } => {
                format!(
                    "A grant lets cells use files, packages, hosts, keys or tools that may destroy. {} adds one.",
                    key_of(Command::Add)
                )
            }
            Self::Allowed(_) => "You allowed this tool for the session, so it no longer waits for you.".into(),
            Self::Rule(rule) if !rule.is_removable => "This rule can be removed only where it was set.".into(),
            _ => format!(
                "A rule denies calls, or makes them wait for you. {} adds one for this session.",
                key_of(Command::Add)
            ),
        }
    }

    fn revocation(self) -> Option<Op> {
        match self {
            Self::Grant(held) if held.scope != GrantScope::Setting => Some(Op::Revoke(held.grant.clone())),
            Self::Rule(rule) if rule.is_removable => Some(Op::RemoveRule(rule.rule.clone())),
            Self::Allowed(call) => Some(Op::AskAgain(call.into())),
            _ => None,
        }
    }
}

fn toggle(agent: String, was_paused: bool, context: &mut Context<'_>) {
    context.say(if was_paused {
        format!("{agent} goes on.")
    } else {
        format!("{agent} is paused: its next cell waits for you.")
    });
    context.send(Op::Pause { agent, is_paused: !was_paused });
}

fn offer_additions(context: &mut Context<'_>) {
    let additions = [
        ("Deny calls to a tool", Addition::Rule(RuleKind::Deny)),
        ("Ask before calls to a tool", Addition::Rule(RuleKind::Ask)),
        ("Let cells read the workspace's files", Addition::Files(FileAccess::Read)),
        ("Let cells read and write the workspace's files", Addition::Files(FileAccess::Write)),
        ("Let cells stage, commit and branch with git", Addition::Git),
        ("Let cells install a package", Addition::Named("package", "A name, with * for any text: scikit-*")),
        ("Let cells reach a host", Addition::Named("host", "HOST[:PORT], such as *.example.com")),
        (
            "Let cells use a key that they never see",
            Addition::Named("secret", "NAME@HOST: GITHUB_TOKEN@api.github.com"),
        ),
        ("Let cells read a variable", Addition::Named("env", "Its name, such as DATABASE_URL")),
        ("Open a server that a cell runs", Addition::Named("port", "Its port, such as 8000")),
        ("Let agents call a tool that may destroy", Addition::Named("tool", "server.tool, with * for any text")),
    ];
    let items = additions.map(|(label, value)| Item { label: label.into(), detail: String::new(), value });
    context.open(Chooser::new("Add", items.into(), |&addition, _, context| {
        context.close();
        match addition {
            Addition::Rule(kind) => ask_for_pattern(kind, context),
            Addition::Files(access) => ask_for_how_long(Grant::Files(access), context),
            Addition::Git => ask_for_how_long(Grant::Git, context),
            Addition::Named(kind, example) => {
                context.open(Prompt::new(&format!("Which {kind}?"), example, move |text, context| {
                    match parse_grant(kind, text.trim()) {
                        Ok(grant) => ask_for_how_long(grant, context),
                        Err(error) => context.say(format!("{error:#}")),
                    }
                }))
            }
        }
    }));
}

fn ask_for_pattern(kind: RuleKind, context: &mut Context<'_>) {
    context.open(Prompt::new(
        "Which tools?",
        "server.tool, with * for any text: github.delete_*",
        move |text, context| {
            if !text.trim().is_empty() {
                context.send(Op::AddRule(Rule { kind, pattern: text.trim().into() }));
            }
        },
    ));
}

fn ask_for_how_long(grant: Grant, context: &mut Context<'_>) {
    let items = [GrantScope::Session, GrantScope::Workspace].map(|scope| Item {
        label: scope.to_string(),
        detail: grant.to_string(),
        value: (grant.clone(), scope == GrantScope::Workspace),
    });
    context.open(Chooser::new("Grant it", items.into(), |(grant, remember), _, context| {
        context.close();
        context.send(Op::Allow { grants: vec![grant.clone()], remember: *remember });
    }));
}

impl Access {
    /// Pauses the only agent or lets it go on. False if the person has to choose among several.
    pub fn pause_only_agent(context: &mut Context<'_>) -> bool {
        match agents(context.model.status())[..] {
            [] => context.say("No agent is connected."),
            [Row::Agent { name, is_paused }] => toggle(name.into(), is_paused, context),
            _ => return false,
        }
        true
    }

    fn selected<'a>(&self, model: &'a Model) -> Option<Row<'a>> {
        rows(model.status()).get(self.selection.index()).copied()
    }
}

impl Component for Access {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Access, Scope::Reading]
    }

    fn offers(&self, command: Command, model: &Model) -> bool {
        match command {
            Command::Choose => matches!(self.selected(model), Some(Row::Agent { .. })),
            Command::Revoke => self.selected(model).and_then(Row::revocation).is_some(),
            _ => true,
        }
    }

    fn perform(&mut self, command: Command, context: &mut Context<'_>) {
        match (command, self.selected(context.model)) {
            (Command::Back, _) => context.close(),
            (Command::Add, _) => offer_additions(context),
            (Command::Choose, Some(Row::Agent { name, is_paused })) => toggle(name.into(), is_paused, context),
            (Command::Revoke, Some(row)) => match row.revocation() {
                Some(op) => context.send(op),
                None => context.say(row.about()),
            },
            _ => self.selection.perform(command),
        }
    }

    fn click(&mut self, place: Position, _: &mut Context<'_>) {
        self.selection.click(place);
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, room: Rect, model: &Model) {
        let theme = canvas.theme();
        let rows = rows(model.status());
        let mut list = frame::draw(canvas, room, theme.border, "Agents, grants and rules", "");
        let about_area = take_bottom(&mut list, ABOUT_ROWS);
        self.selection.arrange(rows.len(), list);
        let width = self.selection.width().saturating_sub(SECTION_WIDTH + KIND_WIDTH);
        self.selection.draw(canvas, |index| {
            let row = *rows.get(index)?;
            let starts_section = index == 0 || rows[index - 1].section() != row.section();
            let ((kind, style), subject, origin) = row.parts(theme);
            let subject_width = if origin.is_empty() { width } else { (width / 2).min(50) };
            Some(Styled::from(vec![
                span(fit(if starts_section { row.section() } else { "" }, SECTION_WIDTH), Style::new().bold()),
                span(fit(kind, KIND_WIDTH), style),
                span(fit(&subject, subject_width) + " ", Style::new()),
                span(clip(&origin, width.saturating_sub(subject_width + 1)), theme.muted),
            ]))
        });
        let about = self.selected(model).map(Row::about).unwrap_or_default();
        canvas.put_all(about_area, &styled::rows(&about, theme.muted, about_area.width.into()));
    }
}
