//! Where the person is in the notebook, and the commands that change and run cells from there.

use crossterm::event::{KeyCode, KeyEvent};

use crate::notebook::Cell;
use crate::protocol::{CellId, CellKind, Edit, Op, PERSON, Submission, SubmissionKind, new_cell_id};
use crate::tui::commands::Command;
use crate::tui::component::{Context, Effect};
use crate::tui::model::Model;
use crate::tui::widgets::Editor;

enum Focus {
    /// Typing in the new cell at the end.
    Draft,
    /// `None` is that new cell.
    Selected(Option<CellId>),
    Editing(CellId, Box<Editor>),
}

pub struct Cursor {
    focus: Focus,
    draft: Editor,
    /// How far back in the history the draft is, and the text that it had before.
    recall: Option<(usize, String)>,
    clipboard: Option<(CellKind, String)>,
}

impl Default for Cursor {
    fn default() -> Self {
        Self { focus: Focus::Draft, draft: Editor::new("", true), recall: None, clipboard: None }
    }
}

/// The cell after which something goes to be at `position`.
fn before(position: usize, model: &Model) -> Option<CellId> {
    let order = model.notebook().order();
    position.min(order.len()).checked_sub(1).map(|index| order[index])
}

fn submit(cell: CellId, source: String, chained: bool, context: &mut Context<'_>) {
    let kind = if chained { SubmissionKind::Chained } else { SubmissionKind::Single };
    context.send(Op::Run(Submission { cell, source, author: PERSON.into(), kind, ..Submission::default() }));
}

impl Cursor {
    /// `None` is the new cell at the end.
    pub fn selected(&self) -> Option<CellId> {
        match self.focus {
            Focus::Selected(Some(id)) | Focus::Editing(id, _) => Some(id),
            _ => None,
        }
    }

    pub fn cell<'a>(&self, model: &'a Model) -> Option<&'a Cell> {
        model.cell(self.selected()?)
    }

    pub fn is_in_draft(&self) -> bool {
        matches!(self.focus, Focus::Draft)
    }

    pub fn draft(&self) -> &Editor {
        &self.draft
    }

    pub fn draft_mut(&mut self) -> &mut Editor {
        &mut self.draft
    }

    /// The one that has the keys.
    pub fn editor(&self) -> Option<&Editor> {
        match &self.focus {
            Focus::Draft => Some(&self.draft),
            Focus::Editing(_, editor) => Some(editor),
            Focus::Selected(_) => None,
        }
    }

    pub fn editor_mut(&mut self) -> Option<&mut Editor> {
        match &mut self.focus {
            Focus::Draft => Some(&mut self.draft),
            Focus::Editing(_, editor) => Some(editor),
            Focus::Selected(_) => None,
        }
    }

    /// Types into the open editor, or else into the new cell.
    pub fn insert_text(&mut self, text: &str) {
        match &mut self.focus {
            Focus::Editing(_, editor) => editor.insert(text),
            focus => {
                *focus = Focus::Draft;
                self.draft.insert(text);
            }
        }
    }

    /// Another screen may delete the cell that this one is on.
    pub fn repair_selection(&mut self, model: &Model) {
        match &self.focus {
            _ if self.cell(model).is_some() => {}
            Focus::Editing(_, editor) => {
                self.draft.insert(&editor.text());
                self.focus = Focus::Draft;
            }
            Focus::Selected(_) => self.focus = Focus::Selected(None),
            Focus::Draft => {}
        }
    }

    /// To be called before code's edit of a cell is applied. What the person has typed there stays.
    pub fn follow_edit(&mut self, id: CellId, source: &str, context: &mut Context<'_>) {
        let (Focus::Editing(edited, editor), Some(cell)) = (&mut self.focus, context.model.cell(id)) else { return };
        if *edited != id {
            return;
        }
        if editor.text() == cell.source.replace("\r\n", "\n") {
            **editor = Editor::new(source, cell.kind == CellKind::Code);
        } else {
            context.say("The agent has edited this cell too. What you typed will replace its text.");
        }
    }

    /// Keeps what was typed into a cell.
    pub fn commit(&self, context: &mut Context<'_>) {
        if let (Focus::Editing(_, editor), Some(cell)) = (&self.focus, self.cell(context.model))
            && editor.text() != cell.source.replace("\r\n", "\n")
        {
            context.edit(Edit::Written { cell: cell.id, kind: cell.kind, source: editor.text() });
        }
    }

    pub fn select(&mut self, cell: Option<CellId>, context: &mut Context<'_>) {
        self.commit(context);
        self.focus = Focus::Selected(cell);
    }

    pub fn go_to_draft(&mut self, context: &mut Context<'_>) {
        self.commit(context);
        self.focus = Focus::Draft;
    }

    pub fn type_key(&mut self, key: KeyEvent, model: &Model) {
        if self.editor_mut().is_some_and(|editor| !editor.key(key)) && self.is_in_draft() {
            self.recall_history(key.code == KeyCode::Up, model);
        }
    }

    fn recall_history(&mut self, earlier: bool, model: &Model) {
        let own = model.notebook().cells().rev().filter(|cell| cell.author.as_deref() == Some(PERSON));
        let mut history: Vec<_> = own.map(|cell| cell.source.as_str()).collect();
        history.dedup();
        let (steps, typed) = self.recall.take().unwrap_or((0, self.draft.text()));
        let next = if earlier { (steps + 1).min(history.len()) } else { steps.saturating_sub(1) };
        if next != steps {
            self.draft.replace(next.checked_sub(1).and_then(|index| history.get(index).copied()).unwrap_or(&typed));
        }
        self.recall = (next > 0).then_some((next, typed));
    }

    /// The new cell at the end comes after all others.
    fn position(&self, model: &Model) -> usize {
        let notebook = model.notebook();
        self.selected().and_then(|id| notebook.position(id)).unwrap_or(notebook.order().len())
    }

    fn select_at(&mut self, position: usize, context: &mut Context<'_>) {
        self.select(context.model.notebook().order().get(position).copied(), context);
    }

    fn insert_cell(&mut self, position: usize, kind: CellKind, source: String, context: &mut Context<'_>) -> CellId {
        let cell = new_cell_id();
        context.edit(Edit::Inserted { cell, after: before(position, context.model), kind, source });
        self.select(Some(cell), context);
        cell
    }

    fn take_draft(&mut self) -> String {
        self.recall = None;
        std::mem::replace(&mut self.draft, Editor::new("", true)).text()
    }

    fn start_editing(&mut self, model: &Model) {
        match self.cell(model) {
            _ if matches!(self.focus, Focus::Editing(..)) => {}
            Some(cell) => {
                self.focus = Focus::Editing(cell.id, Editor::new(&cell.source, cell.kind == CellKind::Code).into())
            }
            None => self.focus = Focus::Draft,
        }
    }

    fn run(&mut self, context: &mut Context<'_>) {
        self.commit(context);
        match self.cell(context.model) {
            Some(cell) if cell.is_shell() => context.say("This is a container's command, not Python."),
            Some(cell) if cell.kind == CellKind::Code => submit(cell.id, cell.source.clone(), false, context),
            Some(cell) => self.focus = Focus::Selected(Some(cell.id)),
            None if self.draft.text().trim().is_empty() => {}
            None => {
                // Inserted first, so that the text is kept even if the session refuses to run it.
                let source = self.take_draft();
                let cell = self.insert_cell(usize::MAX, CellKind::Code, source.clone(), context);
                submit(cell, source, false, context);
                self.focus = Focus::Draft;
            }
        }
    }

    fn run_first(&self, count: usize, context: &mut Context<'_>) {
        self.commit(context);
        let is_runnable = |cell: &&Cell| {
            cell.kind == CellKind::Code && !cell.is_busy() && !cell.is_shell() && !cell.source.trim().is_empty()
        };
        let runnable = context.model.notebook().cells().take(count).filter(is_runnable);
        for (cell, source) in runnable.map(|cell| (cell.id, cell.source.clone())).collect::<Vec<_>>() {
            submit(cell, source, true, context);
        }
    }

    /// False if the command is not one that it can carry out from here.
    pub fn perform(&mut self, command: Command, context: &mut Context<'_>) -> bool {
        let position = self.position(context.model);
        match command {
            Command::Run => self.run(context),
            Command::RunAndAdvance | Command::RunAndInsert if self.selected().is_none() => self.run(context),
            Command::RunAndAdvance => {
                self.run(context);
                self.select_at(position + 1, context);
                if self.selected().is_none() {
                    self.focus = Focus::Draft;
                }
            }
            Command::RunAndInsert => {
                self.run(context);
                self.insert_cell(position + 1, CellKind::Code, String::new(), context);
                self.start_editing(context.model);
            }
            Command::RunAll => self.run_first(usize::MAX, context),
            Command::RunAbove => self.run_first(position, context),
            Command::Edit => self.start_editing(context.model),
            Command::Leave => self.select(self.selected(), context),
            Command::Last => self.go_to_draft(context),
            Command::InsertAbove | Command::InsertBelow => {
                let position = position + usize::from(command == Command::InsertBelow);
                self.insert_cell(position, CellKind::Code, String::new(), context);
            }
            Command::Paste => {
                if let Some((kind, source)) = self.clipboard.clone() {
                    self.insert_cell(position + 1, kind, source, context);
                }
            }
            Command::Restore => {
                if let Some(cell) = context.model.notebook().last_deleted() {
                    context.edit(Edit::Restored);
                    self.select(Some(cell), context);
                }
            }
            Command::ToMarkdown if self.selected().is_none() => {
                let source = self.take_draft();
                self.insert_cell(position, CellKind::Markdown, source, context);
            }
            _ => return self.change_selected(command, position, context),
        }
        true
    }

    fn change_selected(&mut self, command: Command, position: usize, context: &mut Context<'_>) -> bool {
        self.commit(context);
        let Some(cell) = self.cell(context.model) else { return false };
        let id = cell.id;
        let kind = cell.kind;
        let source = cell.source.clone();
        let is_busy = cell.is_busy();
        let can_revert = cell.can_revert();
        let count = context.model.notebook().order().len();
        match command {
            Command::Delete | Command::Cut => {
                if command == Command::Cut {
                    self.clipboard = Some((kind, source));
                }
                context.edit(Edit::Deleted { cell: id });
                self.select_at(position.min(count.saturating_sub(2)), context);
            }
            Command::Revert if can_revert && !is_busy => {
                self.focus = Focus::Selected(Some(id));
                context.edit(Edit::Reverted { cell: id });
                self.select_at(position.min(context.model.notebook().order().len().saturating_sub(1)), context);
            }
            Command::Revert => context.say("This cell has no edit of the agent's to undo."),
            Command::Copy => {
                self.clipboard = Some((kind, source.clone()));
                context.emit(Effect::Copy(source));
            }
            Command::CopyToPrompt => {
                self.focus = Focus::Draft;
                self.draft.replace(&source);
            }
            Command::MoveUp if position > 0 => {
                context.edit(Edit::Moved { cell: id, after: before(position - 1, context.model) })
            }
            Command::MoveDown if position + 1 < count => {
                context.edit(Edit::Moved { cell: id, after: before(position + 2, context.model) })
            }
            Command::ToMarkdown | Command::ToCode if !is_busy => {
                self.focus = Focus::Selected(Some(id));
                let kind = if command == Command::ToCode { CellKind::Code } else { CellKind::Markdown };
                context.edit(Edit::Written { cell: id, kind, source });
            }
            _ => return false,
        }
        true
    }
}
