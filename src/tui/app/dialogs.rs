//! Windows that are about the screen as a whole.

use std::path::PathBuf;

use ratatui::style::Style;

use crate::tui::commands::{self, Entry, Scope, TABLE, key_of};
use crate::tui::component::{Action, Context, Effect};
use crate::tui::styled::{Styled, line, span};
use crate::tui::windows::{Chooser, Confirm, Item, Pager, Prompt};

/// The commands of `scopes` come first.
pub fn palette(scopes: &[Scope], context: &mut Context<'_>) {
    let asked = if context.model.questions().is_empty() { &[][..] } else { &[Scope::Question] };
    let own: Vec<_> = scopes.iter().copied().filter(|scope| ![Scope::Cells, Scope::Editing].contains(scope)).collect();
    let scopes = [asked, &own, &[Scope::Anywhere, Scope::Cells, Scope::Editing]].concat();
    let item = |entry: &Entry| Item {
        label: entry.description.into(),
        detail: entry.keys.first().copied().unwrap_or(key_of(entry.command)).into(),
        value: entry.command,
    };
    let items = commands::distinct(commands::entries(&scopes)).into_iter().map(item).collect();
    context.open(Chooser::new("Commands", items, |&command, _, context| {
        context.close();
        context.request(Action::Perform(command));
    }));
}

pub fn help(context: &mut Context<'_>) {
    let row = |entry: &Entry| {
        let keys = if entry.keys.is_empty() { "(palette)".into() } else { entry.keys.join(", ") };
        Styled::from(vec![span(format!("  {keys:<20}"), context.theme.accent), span(entry.description, Style::new())])
    };
    let sections = TABLE.iter().flat_map(|(_, title, entries)| {
        [line(*title, Style::new().bold())].into_iter().chain(entries.iter().map(row)).chain([Styled::default()])
    });
    context.open(Pager::styled("Keys", sections.collect()));
}

/// Asks for a file's name, and again if that would replace a file other than the notebook's own.
pub fn save_as(name: &str, save: impl Fn(PathBuf) -> Effect + 'static, context: &mut Context<'_>) {
    let prompt = Prompt::new("Save as (.ipynb, .py or .md)", "", move |text, context| {
        let paths = &context.model.startup().paths;
        let path = paths.workspace.join(paths.expand_home(text.trim()));
        let question = format!("Replace {}?", paths.display(&path));
        let exists = path.exists();
        match save(path) {
            Effect::Save(path) if context.model.file() == Some(&path) => context.emit(Effect::Save(path)),
            effect if exists => context.open(Confirm::new(question, effect)),
            effect => context.emit(effect),
        }
    });
    context.open(prompt.with_text(name));
}

pub fn themes(names: Vec<String>, context: &mut Context<'_>) {
    let items = names.into_iter().map(|name| Item { label: name.clone(), detail: String::new(), value: name });
    context.open(Chooser::new("Themes", items.collect(), |name, _, context| {
        context.close();
        context.emit(Effect::UseTheme(name.clone()));
    }));
}
