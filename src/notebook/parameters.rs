//! Makes a notebook ready for a run: no old outputs, and its parameters where papermill puts them.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};

use super::{Cell, Notebook, ipynb};
use crate::protocol::{CellKind, Edit, Event, new_cell_id};
use crate::util::python_syntax;

const DEFAULTS_TAG: &str = "parameters";
const INJECTED_TAG: &str = "injected-parameters";

pub fn open(path: &Path, values: &Map<String, Value>) -> Result<Notebook> {
    let mut notebook = Notebook::from_iter([Event::Edited(ipynb::open(path)?)]);
    let metadata = notebook.stored.get("metadata");
    let language = metadata.and_then(|metadata| metadata["kernelspec"]["language"].as_str()).unwrap_or("python");
    ensure!(
        language.to_lowercase().contains("python"),
        "{} is in {language}, and sandbook runs Python",
        path.display()
    );
    notebook.tools.clear();
    for cell in notebook.cells.values_mut() {
        cell.clear_run();
        cell.earlier.clear();
        cell.author = None;
    }
    if !values.is_empty() {
        inject(&mut notebook, values);
    }
    Ok(notebook)
}

/// False for a misspelt name, which would leave the default in place.
pub fn is_used(notebook: &Notebook, name: &str) -> bool {
    let own_code = notebook.cells().filter(|cell| cell.kind == CellKind::Code && !cell.has_tag(INJECTED_TAG));
    let mut words = own_code.flat_map(|cell| cell.source.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.any(|word| word == name)
}

fn inject(notebook: &mut Notebook, values: &Map<String, Value>) {
    let tagged = |tag| notebook.cells().position(|cell| cell.has_tag(tag));
    let earlier = tagged(INJECTED_TAG);
    let position = earlier.or(tagged(DEFAULTS_TAG).map(|position| position + 1)).unwrap_or(0);
    if let Some(position) = earlier {
        notebook.edit(Edit::Deleted { cell: notebook.order[position] });
    }
    let lines = values.iter().map(|(name, value)| format!("{name} = {}\n", python_syntax::literal(value)));
    let source = format!("# Parameters\n{}", lines.collect::<String>());
    let stored = Map::from_iter([("metadata".to_owned(), json!({"tags": [INJECTED_TAG]}))]);
    notebook.insert(position, Cell { id: new_cell_id(), kind: CellKind::Code, source, stored, ..Cell::default() });
}
