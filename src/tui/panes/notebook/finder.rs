//! Search and filter: which cells are shown, and which comes next.

use std::borrow::Cow;

use crate::notebook::Cell;
use crate::protocol::CellId;
use crate::tui::commands::Command;
use crate::tui::component::{Action, Context};
use crate::tui::filter::{Filter, has_failed};
use crate::tui::model::Model;
use crate::tui::styled::call::answer_text;
use crate::tui::windows::{Chooser, Item, Prompt};
use crate::util::text;

#[derive(Default)]
pub struct Finder {
    search: String,
    filter: Option<Filter>,
}

/// Which part of a cell has the text, which is in lower case.
fn part_with(wanted: &str, cell: &Cell) -> Option<&'static str> {
    let holds = |text: &str| text.to_lowercase().contains(wanted);
    let in_calls =
        || cell.calls.iter().any(|call| [&call.name(), &*call.arguments, answer_text(call)].into_iter().any(holds));
    if holds(&cell.source) {
        Some("code")
    } else if holds(&cell.output_text()) {
        Some("output")
    } else {
        in_calls().then_some("calls")
    }
}

pub fn ask_for_search(context: &mut Context<'_>) {
    context.open(Prompt::new("Search the cells", "Text in code, output or calls", |text, context| {
        context.request(Action::Search(text.into()))
    }));
}

pub fn ask_for_filter(context: &mut Context<'_>) {
    let item = |filter: Option<Filter>, count| Item {
        label: filter.as_ref().map_or("all cells".into(), Filter::to_string),
        detail: text::counted(count, "cell"),
        value: filter,
    };
    let notebook = context.model.notebook();
    let filters = Filter::all_for(notebook).into_iter().map(|(filter, count)| item(Some(filter), count));
    let items = [item(None, notebook.order().len())].into_iter().chain(filters).collect();
    context.open(Chooser::new("Show", items, |filter, _, context| {
        context.close();
        context.request(Action::Filter(filter.clone()));
    }));
}

impl Finder {
    pub fn search(&self) -> &str {
        &self.search
    }

    pub fn set_search(&mut self, text: String) {
        self.search = text;
    }

    pub fn filter(&self) -> Option<&Filter> {
        self.filter.as_ref()
    }

    pub fn set_filter(&mut self, filter: Option<Filter>) {
        self.filter = filter;
    }

    /// The cells to show. The selected one always passes, so that a new one can be typed into.
    pub fn order<'a>(&self, selected: Option<CellId>, model: &'a Model) -> Cow<'a, [CellId]> {
        let Some(filter) = &self.filter else { return model.notebook().order().into() };
        let passing = model.notebook().cells().filter(|cell| Some(cell.id) == selected || filter.passes(cell));
        passing.map(|cell| cell.id).collect()
    }

    /// Where a command that moves leads, with `None` for the new cell at the end.
    pub fn step(&self, command: Command, from: Option<CellId>, context: &mut Context<'_>) -> Option<CellId> {
        let order = self.order(from, context.model);
        let start = from.and_then(|id| order.iter().rposition(|&other| other == id)).unwrap_or(order.len());
        let forward = matches!(command, Command::SearchNext | Command::NextFailure);
        let places = order.len() + 1;
        let steps = (1..=places).map(|step| (start + if forward { step } else { places - step }) % places);
        let mut around = steps.filter_map(|position| context.model.cell(*order.get(position)?));
        let (found, message) = match command {
            Command::First => return order.first().copied(),
            Command::Previous => return order.get(start.saturating_sub(1)).copied(),
            Command::Next => return order.get(start + 1).copied(),
            Command::NextFailure | Command::PreviousFailure => match around.find(|cell| has_failed(cell)) {
                Some(cell) => return Some(cell.id),
                None => (from, "No cell has a failure.".into()),
            },
            _ if self.search.is_empty() => return from,
            _ => {
                let wanted = self.search.to_lowercase();
                match around.find_map(|cell| Some((cell.id, part_with(&wanted, cell)?))) {
                    Some((id, part)) => (Some(id), format!("{:?} is in this cell's {part}.", self.search)),
                    None => (from, format!("No cell has {:?}.", self.search)),
                }
            }
        };
        context.say(message);
        found
    }
}
