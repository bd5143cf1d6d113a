//! What the session says, each to the model or to the pane that waits for it.

use std::time::Duration;

use super::components::Components;
use crate::protocol::{Edit, Event, Found, Notice, Query};
use crate::tui::commands::{Command, key_of};
use crate::tui::component::{Context, Effect};
use crate::tui::model::{ALL_VARIABLES, ONE_VARIABLE};
use crate::tui::panes::{Questions, Tab};
use crate::tui::styled;
use crate::tui::windows::Pager;
use crate::util::text;

/// Whoever waits longer than this for a cell has probably turned to something else.
const LONG_CELL: Duration = Duration::from_secs(10);

pub fn handle_notice(notice: Notice, components: &mut Components, context: &mut Context<'_>) {
    match notice {
        Notice::Event(event) => apply(event, components, context),
        Notice::Status(status) => {
            let before = (context.model.is_idle(), context.model.status().cells);
            context.model.set_status(status);
            if context.model.is_idle() && before != (true, context.model.status().cells) {
                components.ask_for_variables(context);
            }
        }
        Notice::Servers(report) => {
            if let Some(new) = report.changed.iter().find(|change| !context.model.report().changed.contains(change)) {
                let key = key_of(Command::Explorer);
                context.say(format!("The tool {}.{} has changed. {key} shows how.", new.server, new.tool));
            }
            context.model.set_report(report);
            if components.tab() == Tab::Explorer {
                components.explorer.refresh(context);
            }
        }
        Notice::Message(message) => context.say(message),
        Notice::Reply { reply, .. } => context.say(reply.text),
        Notice::Asked(question) => {
            Questions::announce(&question, context);
            context.model.add_question(question);
        }
        Notice::Settled(id) => {
            context.model.settle_question(id);
            components.close_answered(context.model);
        }
        Notice::Names { id: ALL_VARIABLES, names } => context.model.set_variables(names),
        Notice::Names { id: ONE_VARIABLE, mut names } => components.variables.open(names.pop(), context),
        Notice::Names { id, names } => components.notebook.offer_names(id, names, context),
        Notice::Found(Query::Diff { number, .. }, Found::Diff(patch)) => {
            let lines = styled::difference(&patch, context.theme);
            context.open(Pager::styled(&format!("What cell {number} changed"), lines).copying(patch));
        }
        Notice::Found(Query::Diff { .. }, Found::Nothing(why)) => context.say(why),
        Notice::Found(query, found) => {
            if let Query::Tools { server } = &query {
                components.notebook.offer_tools(server, &found, context);
            }
            components.explorer.found(query, found, context);
        }
        Notice::History { .. } | Notice::Script(_) => {}
    }
}

fn apply(event: Event, components: &mut Components, context: &mut Context<'_>) {
    match &event {
        Event::Finished { cell, micros, failure, .. } if Duration::from_micros(*micros) >= LONG_CELL => {
            let number = context.model.cell(*cell).and_then(|cell| cell.number).unwrap_or_default();
            let outcome = if failure.is_some() { "failed" } else { "ended" };
            let took = Duration::from_micros(*micros);
            context.emit(Effect::Notify(format!("Cell {number} {outcome} after {}", text::duration(took))));
        }
        Event::EditedBy { edit: Edit::Written { cell, source, .. }, .. } => {
            components.notebook.follow_edit(*cell, source, context)
        }
        Event::Rewound { .. } => components.ask_for_variables(context),
        _ => {}
    }
    context.model.apply(event);
    components.notebook.repair_selection(context.model);
}
