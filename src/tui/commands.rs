//! Every command, once. Keys, the hint bar, help, the palette and `docs/reference/keys.md` all come from here.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Command {
    Run,
    RunAndAdvance,
    RunAndInsert,
    RunAll,
    RunAbove,
    Interrupt,
    Restart,
    UndoCell,
    RedoCell,
    Diff,
    Explorer,
    Sidebar,
    Sessions,
    Save,
    SaveAs,
    Theme,
    CopyEndpoint,
    Replay,
    ReplayLive,
    ReplayCell,
    ReplayCellLive,
    PageUp,
    PageDown,
    Palette,
    Help,
    Suspend,
    Quit,
    Allow,
    AllowForCell,
    AllowAlways,
    AllowForWorkspace,
    Refuse,
    ReadQuestion,
    Leave,
    Complete,
    Dedent,
    UndoText,
    RedoText,
    ExternalEditor,
    Edit,
    Previous,
    Next,
    First,
    Last,
    InsertAbove,
    InsertBelow,
    Delete,
    Restore,
    Revert,
    Cut,
    Copy,
    Paste,
    MoveUp,
    MoveDown,
    ToMarkdown,
    ToCode,
    CopyToPrompt,
    CopyOutput,
    Fold,
    Unfold,
    Page,
    Browse,
    Calls,
    Search,
    SearchNext,
    SearchPrevious,
    Choose,
    Reconnect,
    Back,
    Notebook,
    Variables,
    RefuseWithReason,
    RefuseAll,
    Tabulate,
    CopyAsPython,
    NextFailure,
    PreviousFailure,
    Filter,
    Left,
    Right,
    Yes,
    Access,
    Pause,
    Amend,
    Resume,
    Add,
    Revoke,
    ShowReply,
    ShowVersions,
}

/// Where a command's keys work. A narrower scope wins over `Anywhere`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Anywhere,
    Editing,
    Cells,
    Explorer,
    Question,
    Amending,
    Variables,
    Access,
    Sessions,
    Window,
    Reading,
    Pager,
    Tree,
    Table,
    Confirm,
}

pub struct Entry {
    pub command: Command,
    /// Two keys in a row are written with a space.
    pub keys: &'static [&'static str],
    /// Its word in the hint bar, if it has a place there.
    pub hint: &'static str,
    pub description: &'static str,
}

const fn entry(
    command: Command,
    keys: &'static [&'static str],
    hint: &'static str,
    description: &'static str,
) -> Entry {
    Entry { command, keys, hint, description }
}

use Command as C;

/// Each scope with its title and its commands.
#[rustfmt::skip]
pub const TABLE: &[(Scope, &str, &[Entry])] = &[
    (Scope::Anywhere, "Anywhere", &[
        entry(C::Run, &["Ctrl+R", "Ctrl+Enter"], "run", "Run the cell"),
        entry(C::RunAndAdvance, &["Shift+Enter"], "", "Run the cell and go to the next"),
        entry(C::RunAndInsert, &["Alt+Enter"], "", "Run the cell and insert one below"),
        entry(C::Interrupt, &["Ctrl+C"], "interrupt", "Interrupt the running cell"),
        entry(C::Explorer, &["Ctrl+T"], "tools", "Explore servers and tools"),
        entry(C::Variables, &["F2"], "variables", "Inspect the variables"),
        entry(C::Access, &["F3"], "access", "See, add and revoke grants and rules"),
        entry(C::Pause, &["F4"], "pause", "Pause the agent, or let it go on"),
        entry(C::Sidebar, &["Alt+V"], "", "Show or hide the servers and variables"),
        entry(C::Sessions, &["Ctrl+O"], "", "Attach to, read, resume or export a session"),
        entry(C::Save, &["Ctrl+S"], "", "Save the notebook"),
        entry(C::SaveAs, &[], "", "Save or export as .ipynb, .py or .md"),
        entry(C::Replay, &[], "", "Replay the session from the record"),
        entry(C::ReplayLive, &[], "", "Replay the session live, calling the servers"),
        entry(C::Theme, &[], "", "Choose a theme"),
        entry(C::CopyEndpoint, &[], "", "Copy a client entry with the HTTP address and key"),
        entry(C::PageUp, &["PageUp"], "", "Scroll up"),
        entry(C::PageDown, &["PageDown"], "", "Scroll down"),
        entry(C::Palette, &["Ctrl+P"], "commands", "Find a command"),
        entry(C::Help, &["F1"], "keys", "Show all keys; so does ? outside text"),
        entry(C::Suspend, &["Ctrl+Z"], "", "Suspend sandbook"),
        entry(C::Quit, &["Ctrl+Q"], "quit", "Quit"),
    ]),
    (Scope::Editing, "While editing", &[
        entry(C::Leave, &["Esc"], "cells", "Stop editing and select cells"),
        entry(C::Complete, &["Tab"], "complete", "Complete a name or a tool, or indent"),
        entry(C::Dedent, &["Shift+Tab"], "", "Remove an indent"),
        entry(C::UndoText, &["Ctrl+U"], "", "Undo typing"),
        entry(C::RedoText, &["Ctrl+Y"], "", "Redo typing"),
        entry(C::ExternalEditor, &["Ctrl+G"], "", "Edit in $VISUAL or $EDITOR"),
    ]),
    (Scope::Cells, "On a selected cell", &[
        entry(C::Edit, &["Enter"], "edit", "Edit the cell"),
        entry(C::Revert, &["U"], "undo edit", "Undo the agent's edit of the cell, or remove a cell that it added"),
        entry(C::Previous, &["Up", "k"], "", "Select the cell above"),
        entry(C::Next, &["Down", "j"], "", "Select the cell below"),
        entry(C::First, &["Home", "g"], "", "Select the first cell"),
        entry(C::Last, &["End", "G"], "", "Go to the new cell at the end, and follow"),
        entry(C::InsertAbove, &["a"], "", "Insert a cell above"),
        entry(C::InsertBelow, &["b"], "", "Insert a cell below"),
        entry(C::Delete, &["d d"], "", "Delete the cell"),
        entry(C::Restore, &["z"], "", "Bring back the last deleted cell"),
        entry(C::Cut, &["x"], "", "Cut the cell"),
        entry(C::Copy, &["c"], "", "Copy the cell, to the clipboard too"),
        entry(C::Paste, &["v"], "", "Paste a cell below"),
        entry(C::MoveUp, &["K"], "", "Move the cell up"),
        entry(C::MoveDown, &["J"], "", "Move the cell down"),
        entry(C::ToMarkdown, &["m"], "", "Make it a Markdown cell"),
        entry(C::ToCode, &["y"], "", "Make it a code cell"),
        entry(C::CopyToPrompt, &["e"], "", "Edit a copy in the new cell"),
        entry(C::CopyOutput, &["C"], "", "Copy the output to the clipboard"),
        entry(C::CopyAsPython, &["Y"], "", "Copy the cell's calls as Python"),
        entry(C::Fold, &["o"], "", "Hide or show the output"),
        entry(C::Unfold, &["O"], "", "Show more or less of a long cell"),
        entry(C::Page, &["p"], "output", "Read the output in the pager"),
        entry(C::Browse, &["t"], "tree", "Browse the cell's value as a tree, or a string as text"),
        entry(C::Tabulate, &["T"], "table", "Browse the cell's value as a table"),
        entry(C::Calls, &["l"], "calls", "List the cell's calls, to open one"),
        entry(C::Diff, &["D"], "diff", "Show what the cell changed in files"),
        entry(C::ShowReply, &["w"], "reply", "Show what the agent was told, exactly"),
        entry(C::ShowVersions, &["h"], "versions", "Show the cell's earlier versions"),
        entry(C::Search, &["/"], "search", "Search code, output and calls"),
        entry(C::SearchNext, &["n"], "", "Go to the next match"),
        entry(C::SearchPrevious, &["N"], "", "Go to the previous match"),
        entry(C::NextFailure, &["]"], "", "Go to the next failure"),
        entry(C::PreviousFailure, &["["], "", "Go to the previous failure"),
        entry(C::Filter, &["f"], "filter", "Filter the cells by author, server or failure"),
        entry(C::Back, &["Esc"], "clear", "Clear the search and the filter"),
        entry(C::Variables, &["V"], "", "Inspect the variables"),
        entry(C::Access, &["S"], "", "See, add and revoke grants and rules"),
        entry(C::Pause, &["P"], "", "Pause the agent, or let it go on"),
        entry(C::RunAll, &["R"], "", "Run all cells"),
        entry(C::RunAbove, &["A"], "", "Run the cells above"),
        entry(C::ReplayCell, &["r"], "", "Replay the cell from the record, in a fresh sandbox"),
        entry(C::ReplayCellLive, &[], "", "Replay the cell live, in a fresh sandbox"),
        entry(C::UndoCell, &["u"], "", "Undo the last cell's changes to files and variables, or the selected cell's"),
        entry(C::RedoCell, &["Ctrl+Y"], "", "Redo the changes to files that were undone last"),
        entry(C::Interrupt, &["i i"], "", "Interrupt the running cell"),
        entry(C::Restart, &["0 0"], "", "Restart the sandbox, dropping all variables"),
        entry(C::Quit, &["q"], "", "Quit"),
    ]),
    (Scope::Explorer, "In the explorer", &[
        entry(C::Choose, &["Enter"], "open or insert", "List a server's tools, insert a call to a tool, or trust a changed one"),
        entry(C::Previous, &["Up"], "", "Select the row above"),
        entry(C::Next, &["Down"], "", "Select the row below"),
        entry(C::Reconnect, &["Ctrl+R"], "reconnect", "Start the server again"),
        entry(C::Back, &["Esc"], "back", "Clear the search, or go back to the notebook"),
    ]),
    (Scope::Question, "When a question waits for you", &[
        entry(C::Allow, &["Alt+Y"], "", "Allow the call or the grant, run the cell, or answer the server"),
        entry(C::Refuse, &["Alt+N"], "", "Refuse, or decline to answer"),
        entry(C::AllowForCell, &["Alt+C"], "", "Allow the tool for the rest of this cell"),
        entry(C::AllowAlways, &["Alt+A"], "", "Allow the tool for the session, or the grant for the workspace"),
        entry(C::AllowForWorkspace, &["Alt+K"], "", "Keep the tool allowed in this workspace"),
        entry(C::Amend, &["Alt+E"], "", "Edit a paused agent's cell before it runs"),
        entry(C::RefuseWithReason, &["Alt+R"], "", "Refuse, and tell the agent why"),
        entry(C::RefuseAll, &["Alt+X"], "", "Refuse all that wait, and those tools for the rest of the cell"),
        entry(C::ReadQuestion, &["Alt+W"], "", "Read the whole question in the pager"),
    ]),
    (Scope::Amending, "While editing a paused agent's cell", &[
        entry(C::Run, &["Ctrl+R", "Ctrl+Enter"], "run this instead", "Run the edited code in place of the agent's"),
        entry(C::Back, &["Esc"], "back", "Drop the changes; the cell goes on waiting"),
    ]),
    (Scope::Variables, "In the variables", &[
        entry(C::Choose, &["Enter"], "open", "Open the value as a table, a tree or text"),
        entry(C::Browse, &["t"], "tree", "Open the value as a tree"),
        entry(C::Copy, &["c"], "copy name", "Copy the variable's name"),
    ]),
    (Scope::Access, "In the grants and rules", &[
        entry(C::Add, &["a"], "add", "Add a grant or a rule"),
        entry(C::Revoke, &["d", "Delete"], "revoke", "Revoke the grant or remove the rule"),
        entry(C::Choose, &["Enter"], "pause or go on", "Pause the selected agent, or let it go on"),
    ]),
    (Scope::Sessions, "In the list of sessions", &[
        entry(C::Choose, &["Enter"], "attach or read", "Attach to a running session, or read a stored one"),
        entry(C::Resume, &["Ctrl+R"], "resume", "Bring back a stored session's variables"),
        entry(C::SaveAs, &["Ctrl+S"], "export", "Export the session as .ipynb, .py or .md"),
    ]),
    (Scope::Window, "In any window", &[
        entry(C::Choose, &["Enter"], "ok", "Choose, or accept what was typed"),
        entry(C::Previous, &["Up", "Ctrl+P"], "", "Go up"),
        entry(C::Next, &["Down", "Ctrl+N"], "", "Go down"),
        entry(C::PageUp, &["PageUp"], "", "Go up a page"),
        entry(C::PageDown, &["PageDown"], "", "Go down a page"),
        entry(C::First, &["Home"], "", "Go to the start"),
        entry(C::Last, &["End"], "", "Go to the end"),
        entry(C::Back, &["Esc", "Ctrl+C"], "close", "Close the window"),
    ]),
    (Scope::Reading, "In a window or list that takes no text", &[
        entry(C::Previous, &["k", "Up"], "", "Go up"),
        entry(C::Next, &["j", "Down"], "", "Go down"),
        entry(C::PageUp, &["b"], "", "Go up a page"),
        entry(C::PageDown, &["Space"], "", "Go down a page"),
        entry(C::First, &["g", "Home"], "", "Go to the start"),
        entry(C::Last, &["G", "End"], "", "Go to the end"),
        entry(C::Back, &["Esc", "q"], "close", "Close it"),
    ]),
    (Scope::Pager, "In the pager", &[
        entry(C::Search, &["/"], "search", "Search the text"),
        entry(C::SearchNext, &["n"], "next", "Go to the next match"),
        entry(C::SearchPrevious, &["N"], "", "Go to the previous match"),
        entry(C::Copy, &["c"], "copy", "Copy the text"),
        entry(C::Back, &["?", "F1"], "", "Close the pager"),
    ]),
    (Scope::Tree, "In a tree", &[
        entry(C::Choose, &["Enter"], "open", "Open or close a branch, or read a string as text"),
        entry(C::Right, &["Right", "l"], "", "Open the branch"),
        entry(C::Left, &["Left", "h"], "", "Close the branch, or go to its parent"),
        entry(C::Tabulate, &["T"], "table", "Open a list of dicts as a table"),
        entry(C::Copy, &["c"], "copy", "Copy the value as JSON or text"),
        entry(C::CopyAsPython, &["Y"], "copy as Python", "Copy the call, or else the value, as Python"),
    ]),
    (Scope::Table, "In a table", &[
        entry(C::Choose, &["Enter"], "open row", "Open the row as a tree"),
        entry(C::Left, &["Left", "h"], "", "Scroll a column to the left"),
        entry(C::Right, &["Right", "l"], "more columns", "Scroll a column to the right"),
        entry(C::Copy, &["c"], "copy", "Copy the table, with tabs between its columns"),
    ]),
    (Scope::Confirm, "When asked if you are sure", &[
        entry(C::Yes, &["y", "Y"], "yes", "Go ahead"),
        entry(C::Back, &["n", "N"], "no", "Leave it"),
    ]),
];

/// In the order of `scopes`.
pub fn entries(scopes: &[Scope]) -> impl Iterator<Item = &'static Entry> {
    scopes.iter().flat_map(|scope| TABLE.iter().filter(move |group| group.0 == *scope)).flat_map(|group| group.2)
}

/// The first entry of each command.
pub fn distinct(entries: impl Iterator<Item = &'static Entry>) -> Vec<&'static Entry> {
    let mut seen = std::collections::HashSet::new();
    entries.filter(|entry| seen.insert(entry.command)).collect()
}

pub fn bound(scopes: &[Scope], keys: &str) -> Option<Command> {
    entries(scopes).find(|entry| entry.keys.contains(&keys)).map(|entry| entry.command)
}

pub fn has(scopes: &[Scope], command: Command) -> bool {
    entries(scopes).any(|entry| entry.command == command)
}

pub fn starts_sequence(scopes: &[Scope], key: &str) -> bool {
    entries(scopes).flat_map(|entry| entry.keys).any(|keys| keys.split_once(' ').is_some_and(|(first, _)| first == key))
}

/// A command's first key, for text that mentions it.
pub fn key_of(command: Command) -> &'static str {
    let all = TABLE.iter().flat_map(|group| group.2);
    all.filter(|entry| entry.command == command).find_map(|entry| entry.keys.first().copied()).unwrap_or_default()
}

/// A key as the table writes it.
pub fn name_of(key: KeyEvent) -> String {
    let held = |modifier, name| if key.modifiers.contains(modifier) { name } else { "" };
    let prefix = [held(KeyModifiers::CONTROL, "Ctrl+"), held(KeyModifiers::ALT, "Alt+")].concat();
    match key.code {
        KeyCode::Char(' ') => format!("{prefix}Space"),
        KeyCode::Char(character) if prefix.is_empty() => character.into(),
        KeyCode::Char(character) => format!("{prefix}{}", character.to_ascii_uppercase()),
        KeyCode::BackTab => "Shift+Tab".into(),
        KeyCode::F(number) => format!("{prefix}F{number}"),
        code => format!("{prefix}{}{code:?}", held(KeyModifiers::SHIFT, "Shift+")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_page_lists_this_table() {
        let row = |entry: &Entry| {
            let keys: Vec<_> = entry.keys.iter().map(|keys| format!("`{keys}`")).collect();
            format!(
                "| {} | {} |\n",
                if keys.is_empty() { "palette".into() } else { keys.join(", ") },
                entry.description
            )
        };
        let section = |(_, title, entries): &(Scope, &str, &[Entry])| {
            format!("## {title}\n\n| Key | Does |\n|---|---|\n{}", entries.iter().map(row).collect::<String>())
        };
        let tables = TABLE.iter().map(section).collect::<Vec<_>>().join("\n");
        assert!(
            include_str!("../../docs/reference/keys.md").ends_with(&tables),
            "docs/reference/keys.md must end with:\n{tables}"
        );
    }

    #[test]
    fn no_key_is_bound_twice_in_a_scope() {
        for (scope, _, entries) in TABLE {
            let keys: Vec<_> = entries.iter().flat_map(|entry| entry.keys).collect();
            assert_eq!(keys.iter().collect::<std::collections::HashSet<_>>().len(), keys.len(), "{scope:?}");
        }
    }
}
