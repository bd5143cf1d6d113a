//! The notebook as cells read and change it, with `runtime.cells`, `add_cell` and `edit_cell`.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::notebook::storage::journal;
use crate::notebook::{Cell, Notebook, ipynb};
use crate::protocol::{Edit, Event, NotebookRequest, new_cell_id};
use crate::session::state::cells::queue::check_size;
use crate::util::{secrets, text};

/// About how much output is held.
const MAX_WEIGHT: usize = 32 << 20;
/// Without a limit, a cell that prints them all would double the next answer.
const MAX_OUTPUT_CHARACTERS: usize = 20_000;
const MAX_EDITS: usize = 10_000;
const MAX_WRITTEN: usize = 64 << 20;

#[derive(Default)]
pub struct OpenNotebook {
    notebook: Notebook,
    edits: usize,
    written_bytes: usize,
}

impl OpenNotebook {
    pub fn load(journal: &Path) -> Result<Self> {
        let mut open = Self::default();
        for event in journal::read(journal, u64::MAX)?.1 {
            open.apply(event);
        }
        Ok(open)
    }

    pub fn apply(&mut self, event: Event) {
        self.notebook.apply(event.abridged());
        self.notebook.trim_to(MAX_WEIGHT);
    }

    /// The value for the cell, and the edit that it asks for.
    pub fn answer(&mut self, request: NotebookRequest) -> Result<(Value, Option<Edit>)> {
        match request {
            NotebookRequest::Cells {} => {
                let cells: Value = self.cells_with_ids().map(|(id, cell)| describe(id, cell)).collect();
                Ok((serde_json::from_str(&secrets::known().redact_json(cells.to_string()))?, None))
            }
            NotebookRequest::AddCell { source, kind, after } => {
                let after = match after {
                    Some(id) => Some(self.find(&id)?.id),
                    None => self.notebook.order().last().copied(),
                };
                self.count(&source)?;
                let cell = new_cell_id();
                let id = ipynb::id_in_file(&Cell { id: cell, ..Cell::default() }, &mut HashSet::new());
                Ok((id.into(), Some(Edit::Inserted { cell, after, kind, source })))
            }
            NotebookRequest::EditCell { id, source } => {
                let cell = self.find(&id)?;
                ensure!(!cell.is_busy(), "the cell {id:?} is running or waits to run, so it cannot be edited");
                if cell.source == source {
                    return Ok((Value::Null, None));
                }
                let edit = Edit::Written { cell: cell.id, kind: cell.kind, source: source.clone() };
                self.count(&source)?;
                Ok((Value::Null, Some(edit)))
            }
        }
    }

    /// The ids are those of the saved file, so they hold when it is opened again.
    fn cells_with_ids(&self) -> impl Iterator<Item = (String, &Cell)> {
        let mut taken = HashSet::new();
        self.notebook.cells().map(move |cell| (ipynb::id_in_file(cell, &mut taken), cell))
    }

    fn find(&self, id: &str) -> Result<&Cell> {
        let found = self.cells_with_ids().find(|(other, _)| other == id).map(|(_, cell)| cell);
        found.with_context(|| format!("no cell has the id {:?}. runtime.cells() gives the ids", text::shorten(id, 100)))
    }

    fn count(&mut self, source: &str) -> Result<()> {
        check_size(source)?;
        ensure!(
            self.edits < MAX_EDITS && self.written_bytes + source.len() <= MAX_WRITTEN,
            "a session's code may add or edit cells {} times, with {} in all",
            text::grouped(MAX_EDITS as u64),
            text::size(MAX_WRITTEN as u64)
        );
        self.edits += 1;
        self.written_bytes += source.len();
        Ok(())
    }
}

fn describe(id: String, cell: &Cell) -> Value {
    // Before it is cut, which could leave half a secret.
    let mut output = secrets::known().redact(&text::printable(&cell.output_text()));
    let characters = output.chars().count();
    if characters > MAX_OUTPUT_CHARACTERS {
        let head: String = output.chars().take(MAX_OUTPUT_CHARACTERS / 2).collect();
        let tail: String = output.chars().skip(characters - MAX_OUTPUT_CHARACTERS / 2).collect();
        let cut = text::grouped((characters - MAX_OUTPUT_CHARACTERS) as u64);
        output = format!("{head}\n[{cut} characters cut]\n{tail}");
    }
    json!({"id": id, "kind": cell.kind, "source": cell.source, "output": output})
}
