//! The explorer's rows: how each looks in the list, and what is known of it.

use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{ChangedTool, FileReport, Found, Hit, Query, Ranking, ServerReport, Skipped, ToolInfo};
use crate::tui::styled::{self, Styled, ansi, clip, fit, line, server_mark, span};
use crate::tui::theme::Theme;
use crate::util::text;

const STDERR_LINES: usize = 40;

#[derive(Clone, Copy)]
pub enum Row<'a> {
    Server {
        server: &'a ServerReport,
        is_open: bool,
    },
    Tool(&'a ToolInfo),
    Changed(&'a ChangedTool),
    /// With how many tools were ranked.
    Hit(&'a Hit, usize),
    /// Says what the hits below it are.
    Divider(&'static str),
    Skipped(&'a Skipped),
    File(&'a FileReport),
    /// Stands for the config files that were looked for and not found.
    AbsentFiles {
        count: usize,
        is_open: bool,
    },
}

fn paragraph(text: &str, style: Style) -> Vec<Styled> {
    ansi::lines(text.split('\n'), style)
}

impl<'a> Row<'a> {
    /// The tools that the person named, then the best hits.
    pub fn all_of(ranking: &'a Ranking) -> Vec<Self> {
        let hits = |hits: &'a [Hit]| hits.iter().map(|hit| Self::Hit(hit, ranking.total));
        let (seen, unseen) = ranking.hits.split_at(ranking.hits.iter().take_while(|hit| hit.reaches_agent).count());
        let mut rows: Vec<_> = hits(&ranking.named).collect();
        if !rows.is_empty() && !seen.is_empty() {
            rows.push(Self::Divider("what the agent gets"));
        }
        rows.extend(hits(seen));
        if !unseen.is_empty() {
            rows.push(Self::Divider("the agent's list ends here"));
        }
        rows.extend(hits(unseen));
        rows
    }

    pub fn tool(self) -> Option<&'a ToolInfo> {
        match self {
            Self::Tool(tool) | Self::Hit(Hit { info: tool, .. }, _) => Some(tool),
            _ => None,
        }
    }

    pub fn server_name(self) -> Option<&'a str> {
        match self {
            Self::Server { server, .. } => Some(&server.name),
            Self::Changed(change) => Some(&change.server),
            _ => self.tool().map(|tool| tool.server.as_str()),
        }
    }

    /// What to ask the session about it.
    pub fn query(self) -> Option<Query> {
        match self {
            Self::Server { server, .. } => Some(Query::Logs { server: server.name.clone() }),
            _ => self.tool().map(|tool| Query::Page { server: tool.server.clone(), tool: tool.tool.clone() }),
        }
    }

    pub fn label(self, width: usize, theme: &Theme) -> Styled {
        let (mark, name, about, end) = match self {
            Self::Server { server, is_open } => (
                server_mark(server.state, theme),
                format!("{} {}", server.name, if is_open { "▾" } else { "▸" }),
                server.source.as_str(),
                server.state.word().into(),
            ),
            Self::Tool(tool) => {
                (span("    ", theme.muted), tool.tool.clone(), tool.description.as_str(), String::new())
            }
            Self::Hit(hit, _) => (
                span(format!("{:>3} ", hit.rank.map_or("-".into(), |rank| rank.to_string())), theme.accent),
                format!("{}.{}", hit.info.server, hit.info.tool),
                hit.info.description.as_str(),
                if hit.rank.is_some() {
                    format!("{} {:.2}", clip(&hit.matched.join(" "), width / 4), hit.score)
                } else {
                    "not found".into()
                },
            ),
            Self::Changed(change) => (
                span("! ", theme.warning),
                format!("{}.{}", change.server, change.tool),
                "",
                if change.held { "changed, held" } else { "changed" }.into(),
            ),
            Self::Divider(text) => return line(format!("── {text} {}", "─".repeat(width)), theme.warning),
            Self::Skipped(entry) => (
                if entry.broken { span("✗ ", theme.error) } else { span("- ", theme.muted) },
                entry.name.clone(),
                entry.reason.as_str(),
                "skipped".into(),
            ),
            Self::File(file) if file.error.is_some() => {
                (span("✗ ", theme.error), file.path.clone(), "", "broken".into())
            }
            Self::File(file) if file.found => {
                (span("≡ ", theme.muted), file.path.clone(), "", text::counted(file.entries, "server"))
            }
            Self::File(file) => (span("≡ ", theme.muted), file.path.clone(), "", "absent".into()),
            Self::AbsentFiles { count, is_open } => (
                span("≡ ", theme.muted),
                format!("Where else sandbook looks for servers {}", if is_open { "▾" } else { "▸" }),
                "",
                text::counted(count, "place"),
            ),
        };
        let style = if matches!(self, Self::File(file) if !file.found) { theme.muted } else { Style::new() };
        let end = clip(&end, width * 2 / 5);
        let room = width.saturating_sub(mark.width() + end.width() + 1);
        let name = clip(&name, room);
        let about = fit(&format!("  {about}"), room - name.width());
        vec![mark, span(name, style), span(format!("{about} {end}"), theme.muted)].into()
    }

    /// `found` is the session's answer to [`Self::query`].
    pub fn detail(self, found: Option<&Found>, theme: &Theme) -> Vec<Styled> {
        let bold = Style::new().bold();
        let plain = Style::new();
        let mut parts = match self {
            Self::Server { server, .. } => server_detail(server, theme),
            Self::Tool(_) | Self::Divider(_) => Vec::new(),
            Self::Changed(change) => {
                let state = if change.held {
                    "It is hidden and refused until you trust it"
                } else {
                    "It can be called as it is"
                };
                vec![
                    paragraph(&format!("{}.{} has changed since it was first seen", change.server, change.tool), bold),
                    paragraph(&format!("{state}. Enter trusts the new form.\n"), theme.warning),
                    styled::difference(&change.difference, theme),
                ]
            }
            Self::Hit(hit, total) => vec![paragraph(&rank_summary(hit, total), theme.accent)],
            Self::Skipped(entry) => vec![
                paragraph(&entry.name, bold),
                paragraph(&format!("From {}", entry.source), plain),
                paragraph(&format!("Skipped: {}", entry.reason), theme.warning),
            ],
            Self::AbsentFiles { .. } => vec![
                paragraph(
                    "Add a server to any MCP client, or to sandbook's own servers.json, and it appears here.",
                    plain,
                ),
                paragraph("`sandbook --demo` has three to try. Enter lists the places.", theme.muted),
            ],
            Self::File(file) => vec![
                paragraph(&file.path, bold),
                paragraph(&format!("A config file of {}.", file.client), plain),
                match &file.error {
                    Some(error) => paragraph(error, theme.error),
                    None if file.found => {
                        paragraph(&format!("It lists {}.", text::counted(file.entries, "server")), plain)
                    }
                    None => paragraph("There is no such file.", theme.muted),
                },
            ],
        };
        match found {
            Some(Found::Page { text, .. }) => {
                let (signature, rest) = text.split_once('\n').unwrap_or((text, ""));
                parts.extend([paragraph(signature, theme.call), paragraph(rest, plain)]);
            }
            Some(Found::Logs { stderr, protocol }) => {
                for (title, lines, most) in
                    [("Standard error", stderr, STDERR_LINES), ("Protocol", protocol, usize::MAX)]
                {
                    let newest: Vec<_> = lines.iter().rev().take(most).map(String::as_str).collect();
                    let body = if lines.is_empty() { "nothing yet".into() } else { newest.join("\n") };
                    parts.extend([paragraph(&format!("\n{title}, newest first"), bold), paragraph(&body, theme.muted)]);
                }
            }
            Some(Found::Nothing(reason)) => parts.push(paragraph(reason, theme.error)),
            _ => {}
        }
        parts.concat()
    }
}

fn rank_summary(hit: &Hit, total: usize) -> String {
    let Some(rank) = hit.rank else { return "This search does not find it.\n".into() };
    let reach = if hit.reaches_agent { "The agent gets it" } else { "The agent gets it only with a higher limit" };
    format!("Rank {rank} of {}. {reach}.\nScore {:.2}: {}\n", text::counted(total, "tool"), hit.score, hit.reasons())
}

fn server_detail(server: &ServerReport, theme: &Theme) -> Vec<Vec<Styled>> {
    let tools = server.tools.map_or("tools not listed yet".into(), |count| text::counted(count, "tool"));
    let fact = |name: &str, value: &str| {
        let value = text::printable(value).replace(['\n', '\t'], " ");
        vec![Styled::from(vec![span(format!("{name:<9}"), theme.muted), span(value, Style::new())])]
    };
    let mut parts = vec![
        paragraph(&server.name, Style::new().bold()),
        fact("State", &format!("{} · {} · {tools}", server.state.word(), server.transport)),
        fact(
            if server.transport == "stdio" { "Command" } else { "Address" },
            server.command.as_deref().unwrap_or_default(),
        ),
        fact("From", &server.source),
        fact("In cells", &server.variable),
    ];
    parts.extend(server.note.iter().map(|note| paragraph(note, theme.warning)));
    parts.extend(server.error.iter().map(|error| paragraph(error, theme.error)));
    parts
}
