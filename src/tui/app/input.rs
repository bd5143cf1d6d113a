//! Keys, the mouse and pastes, each to whatever should get it.

use crossterm::event::{Event, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;
use serde_json::json;

use super::components::Components;
use super::dialogs;
use crate::protocol::{Op, UndoAction, UndoRequest};
use crate::session::replay;
use crate::tui::commands::{self, Command, Scope, key_of};
use crate::tui::component::{Component, Context, Effect, WindowPurpose};
use crate::tui::panes::{Access, Tab};

const WHEEL_ROWS: isize = 3;

pub fn handle(event: Event, components: &mut Components, context: &mut Context<'_>) {
    match event {
        Event::Key(key) if key.kind != KeyEventKind::Release => handle_key(key, components, context),
        Event::Mouse(mouse) => handle_mouse(mouse, components, context),
        Event::Paste(text) => components.focused_mut().paste(&text, context),
        _ => {}
    }
}

fn handle_key(key: KeyEvent, components: &mut Components, context: &mut Context<'_>) {
    components.hints.dismiss(context.model.now());
    let name = commands::name_of(key);
    let held = components.pending_key.take();
    if let Some(command) = commands::bound(&[Scope::Question], &name)
        && !context.model.questions().is_empty()
    {
        components.hints.clear();
        return perform(command, components, context);
    }
    let has_window = components.has_window();
    let looks_like_an_answer = ["y", "Y", "n", "N"].contains(&name.as_str()) && !components.focused().has_text();
    if looks_like_an_answer && !has_window && !context.model.questions().is_empty() {
        let [yes, no] = [Command::Allow, Command::Refuse].map(key_of);
        let hint = format!("A plain {name} does not answer the question. Press {yes} for yes, or {no} for no.");
        components.hints.warn(hint, context.model.now());
        // In an editor it may be the start of some code.
        if commands::bound(components.focused().scopes(), &name).is_some() {
            return;
        }
    }
    let scopes = components.focused().scopes();
    let in_notebook = !has_window && components.tab() == Tab::Notebook;
    if in_notebook && components.notebook.complete_with(key) {
        return;
    }
    let sequence = held.and_then(|first| commands::bound(scopes, &format!("{first} {name}")));
    let anywhere = commands::bound(&[Scope::Anywhere], &name)
        .filter(|command| !has_window || matches!(command, Command::Quit | Command::Suspend));
    let unlisted = match name.as_str() {
        "?" if !has_window && !components.focused().has_text() => Some(Command::Help),
        "Ctrl+D" if in_notebook && components.notebook.is_in_empty_draft() => Some(Command::Quit),
        _ => None,
    };
    match sequence.or(commands::bound(scopes, &name)).or(anywhere).or(unlisted) {
        Some(command) => perform(command, components, context),
        None if commands::starts_sequence(scopes, &name) => components.pending_key = Some(name),
        None => components.focused_mut().type_key(key, context),
    }
}

fn handle_mouse(mouse: MouseEvent, components: &mut Components, context: &mut Context<'_>) {
    let place = Position::new(mouse.column, mouse.row);
    match mouse.kind {
        MouseEventKind::ScrollUp => components.focused_mut().scroll(-WHEEL_ROWS, place, context),
        MouseEventKind::ScrollDown => components.focused_mut().scroll(WHEEL_ROWS, place, context),
        MouseEventKind::Down(MouseButton::Left) => {
            components.hints.dismiss(context.model.now());
            if let Some(command) = components.click(place, context) {
                perform(command, components, context);
            }
        }
        _ => {}
    }
}

/// Carries out the commands about the screen as a whole, and passes the others on.
pub fn perform(command: Command, components: &mut Components, context: &mut Context<'_>) {
    if components.has_window() && commands::has(components.focused().scopes(), command) {
        return components.focused_mut().perform(command, context);
    }
    if let Some(tab) = Tab::opened_by(command) {
        return components.switch_to(if tab == components.tab() { Tab::Notebook } else { tab }, context);
    }
    if matches!(command, Command::Save | Command::SaveAs | Command::Replay | Command::ReplayLive | Command::Quit) {
        components.notebook.commit(context);
    }
    match command {
        Command::Interrupt if context.model.status().busy => context.send(Op::Interrupt),
        Command::Interrupt => context.say(format!("Nothing is running. {} quits.", key_of(Command::Quit))),
        Command::Restart => context.send(Op::Restart),
        Command::UndoCell => components.notebook.perform(command, context),
        Command::RedoCell => context.send(Op::Undo(UndoRequest { action: UndoAction::Redo, ..UndoRequest::default() })),
        Command::Pause if Access::pause_only_agent(context) => {}
        Command::Pause => components.switch_to(Tab::Access, context),
        Command::Sidebar => components.toggle_sidebar(context),
        Command::Sessions => context.emit(Effect::ListSessions),
        Command::Theme => context.emit(Effect::ListThemes),
        Command::Save | Command::SaveAs => match context.model.file() {
            Some(path) if command == Command::Save => context.emit(Effect::Save(path.into())),
            _ => dialogs::save_as("notebook.ipynb", Effect::Save, context),
        },
        Command::CopyEndpoint => match &context.model.startup().endpoint {
            Some(endpoint) => {
                let headers = json!({"Authorization": format!("Bearer {}", endpoint.key)});
                context
                    .emit(Effect::Copy(json!({"type": "http", "url": endpoint.url, "headers": headers}).to_string()));
            }
            None => context.say("This screen serves no HTTP. Its log says why."),
        },
        Command::Replay | Command::ReplayLive => {
            context.emit(Effect::Replay(replay::Scope { live: command == Command::ReplayLive, only: None }))
        }
        Command::Palette => dialogs::palette(components.active_pane().scopes(), context),
        Command::Help => dialogs::help(context),
        Command::Suspend => context.emit(Effect::Suspend),
        Command::Quit if components.top_purpose() == Some(WindowPurpose::Quitting) => context.emit(Effect::Quit),
        Command::Quit => context.emit(Effect::RequestQuit),
        _ if commands::has(&[Scope::Question], command) => {
            components.questions.perform(command, components.top_purpose(), context)
        }
        Command::PageUp | Command::PageDown => components.focused_mut().perform(command, context),
        _ if commands::has(components.active_pane().scopes(), command) => {
            components.focused_mut().perform(command, context)
        }
        _ => {
            components.switch_to(Tab::Notebook, context);
            components.notebook.perform(command, context);
        }
    }
}
