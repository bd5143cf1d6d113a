//! Jupyter's notebook format. Whatever sandbook does not understand is carried through as JSON.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::storage::migration;
use super::{Cell, CellState, Notebook, Output, non_finite};
use crate::protocol::{Call, CellId, CellKind, Edit, Failure, FailureKind, Image, Lookup, Rule, Shown};
use crate::util::files;

const VERSION: u64 = 2;
/// The latest minor version of nbformat 4 whose cell types are all known here.
const KNOWN_MINOR: u64 = 5;
const MAX_FILE: u64 = 1 << 30;
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// `metadata.sandbook` of a notebook.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct NotebookRecord {
    version: u64,
    servers: BTreeMap<String, String>,
    tools: BTreeMap<String, String>,
    hash_seed: Option<u32>,
}

/// `metadata.sandbook` of a cell.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CellRecord {
    author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    written_by: Option<String>,
    micros: Option<u64>,
    undone: bool,
    calls: Vec<Call>,
    lookups: Vec<Lookup>,
    /// Its place among the runs. It holds only while `execution_count` is the same.
    number: Option<u64>,
    /// Its error is an exception, whatever its name.
    raised: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    updated_later: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unrecorded_input: bool,
    rules: Vec<Rule>,
    /// The runs before this one, each as a cell.
    earlier: Vec<Value>,
}

pub fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// Checks a notebook file, and gives the edit that opens it.
pub fn open(path: &Path) -> Result<Edit> {
    let read = || {
        ensure!(path.metadata()?.len() <= MAX_FILE, "it is larger than {}", crate::util::text::size(MAX_FILE));
        let text = files::read_text(path)?.unwrap_or_default();
        opening(serde_json::from_str(&non_finite::disguise(&text)).context("it is not a JSON object")?)
    };
    read().with_context(|| format!("cannot open the notebook {}", path.display()))
}

/// The edit that opens a copy of these cells in another session.
pub fn reopening(notebook: &Notebook) -> Result<Edit> {
    opening(to_json(notebook))
}

pub fn opening(file: Map<String, Value>) -> Result<Edit> {
    match file.get("nbformat").and_then(Value::as_u64) {
        Some(4) => {}
        Some(old @ ..4) => bail!(
            "it is nbformat {old}, and sandbook reads 4. Convert it with `jupyter nbconvert --to notebook --nbformat 4 FILE`."
        ),
        Some(later) => bail!("it is nbformat {later}, and this sandbook reads only 4"),
        None => bail!("it has no nbformat number"),
    }
    let record: NotebookRecord = record_of(&file).context("metadata.sandbook is damaged")?;
    ensure!(record.version <= VERSION, "its record has version {}, which needs a newer sandbook", record.version);
    let cells = file.get("cells").and_then(Value::as_array).context("it has no list of cells")?;
    let may_add_types = file.get("nbformat_minor").and_then(Value::as_u64) > Some(KNOWN_MINOR);
    for (index, cell) in cells.iter().enumerate() {
        if !(may_add_types && is_unknown_type(&cell["cell_type"])) {
            check_cell(cell).with_context(|| format!("cell {}", index + 1))?;
        }
    }
    let ids = cells.iter().map(|_| crate::protocol::new_cell_id()).collect();
    Ok(Edit::Opened { file, ids })
}

/// Such a cell shows as raw text, never runs, and is saved as it came.
fn is_unknown_type(cell_type: &Value) -> bool {
    cell_type.is_string() && CellKind::deserialize(cell_type).is_err()
}

fn check_cell(cell: &Value) -> Result<()> {
    let fields = cell.as_object().context("it is not an object")?;
    CellKind::deserialize(&cell["cell_type"]).context("cell_type is wrong")?;
    joined(&cell["source"]).context("source is not text")?;
    ensure!(cell["outputs"].is_null() || cell["outputs"].is_array(), "outputs is not a list");
    record_of::<CellRecord>(fields).context("metadata.sandbook is damaged").map(drop)
}

fn record_of<T: Default + for<'a> Deserialize<'a>>(owner: &Map<String, Value>) -> serde_json::Result<T> {
    owner.get("metadata").and_then(|metadata| metadata.get("sandbook")).map_or_else(|| Ok(T::default()), T::deserialize)
}

/// nbformat allows text to be a string or a list of lines.
fn joined(text: &Value) -> Option<String> {
    match text {
        Value::Array(lines) => lines.iter().map(Value::as_str).collect(),
        whole => whole.as_str().map(str::to_owned),
    }
}

pub(super) fn read(mut file: Map<String, Value>, ids: &[CellId]) -> (Notebook, Vec<Cell>) {
    let NotebookRecord { servers, tools, hash_seed, .. } = record_of(&file).unwrap_or_default();
    let cells = match file.shift_remove("cells") {
        Some(Value::Array(cells)) => cells.into_iter().zip(ids).map(|(cell, &id)| read_cell(cell, id)).collect(),
        _ => Vec::new(),
    };
    (Notebook { stored: file, servers, tools, hash_seed, ..Notebook::default() }, cells)
}

fn read_cell(json: Value, id: CellId) -> Cell {
    let mut cell = Cell {
        id,
        kind: CellKind::deserialize(&json["cell_type"]).unwrap_or(CellKind::Raw),
        source: joined(&json["source"]).unwrap_or_default(),
        number: json["execution_count"].as_u64(),
        ..Cell::default()
    };
    json["outputs"].as_array().into_iter().flatten().for_each(|output| read_output(output, &mut cell));
    if let Value::Object(stored) = json {
        let record: CellRecord = record_of(&stored).unwrap_or_default();
        if let Some(Failure { kind, .. }) = &mut cell.failure {
            *kind = FailureKind::named(kind.name().into(), record.raised || record.author.is_none());
        }
        cell.is_in_sequence = record.number.is_some() && record.number == cell.number;
        cell.earlier = record.earlier.into_iter().map(|run| read_cell(run, id)).collect();
        cell.rules = record.rules;
        cell.was_updated_later = record.updated_later;
        cell.had_unrecorded_input = record.unrecorded_input;
        cell.author = record.author;
        cell.written_by = record.written_by;
        cell.micros = record.micros;
        cell.calls = record.calls.into_iter().map(migration::upgrade_call).collect();
        cell.lookups = record.lookups;
        cell.state = if record.undone { CellState::Undone } else { CellState::Idle };
        cell.stored = stored;
    }
    cell
}

fn read_output(output: &Value, cell: &mut Cell) {
    let data = &output["data"];
    match output["output_type"].as_str() {
        Some("stream") => cell.push_text(&joined(&output["text"]).unwrap_or_default()),
        Some("error") => {
            let lines = output["traceback"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let name = output["ename"].as_str().unwrap_or("Error").to_owned();
            cell.failure = Some(Failure::new(FailureKind::Raised(name), lines.collect::<Vec<_>>().join("\n")));
        }
        kind => {
            let image = IMAGE_TYPES.iter().find_map(|&mime_type| {
                let base64 = joined(&data[mime_type])?.split_whitespace().collect::<String>().into();
                Some(Shown::Image(Image { mime_type: mime_type.into(), base64 }))
            });
            let types = || match data.as_object() {
                Some(data) => data.keys().cloned().collect::<Vec<_>>().join(", "),
                None => kind.unwrap_or("output").to_owned(),
            };
            cell.outputs.push(Output::Shown(image.unwrap_or_else(|| {
                Shown::Value {
                    text: joined(&data["text/plain"]).unwrap_or_else(|| format!("[{}]", types())),
                    data: (output["metadata"]["sandbook"]["data"].as_str().map(str::to_owned))
                        .or_else(|| data.get("application/json").map(|json| non_finite::as_text(&json.to_string()))),
                    markup: None,
                    last: kind == Some("execute_result"),
                }
            })));
        }
    }
}

pub fn to_json(notebook: &Notebook) -> Map<String, Value> {
    let mut ids = HashSet::new();
    let cells: Vec<_> = notebook.cells().map(|cell| write_cell(cell, &mut ids)).collect();
    let mut file = Map::from_iter([("cells".to_owned(), cells.into())]);
    file.extend(notebook.stored.clone());
    let metadata = metadata_of(&mut file);
    if notebook.stored.is_empty() {
        metadata["kernelspec"] = json!({"display_name": "Python 3", "language": "python", "name": "python3"});
        metadata["language_info"] = json!({"name": "python"});
    }
    // Saved tools that no cell names are nobody else's business.
    let mut tools = notebook.tools.clone();
    tools.retain(|name, _| notebook.runs().iter().any(|run| run.source.contains(name)));
    metadata["sandbook"] = json!(NotebookRecord {
        version: VERSION,
        servers: notebook.servers.clone(),
        tools,
        hash_seed: notebook.hash_seed
    });
    let minor = file.get("nbformat_minor").and_then(Value::as_u64).unwrap_or(0).max(KNOWN_MINOR);
    file.extend([("nbformat".to_owned(), 4.into()), ("nbformat_minor".to_owned(), minor.into())]);
    file
}

/// Laid out as Jupyter does, so that saving in either makes small diffs.
pub fn to_bytes(notebook: &Notebook) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(b" ");
    to_json(notebook).serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter))?;
    bytes.push(b'\n');
    Ok(non_finite::restore(std::str::from_utf8(&bytes)?).into())
}

fn metadata_of(owner: &mut Map<String, Value>) -> &mut Value {
    let metadata = owner.entry("metadata").or_insert(Value::Null);
    if !metadata.is_object() {
        *metadata = json!({});
    }
    metadata
}

fn lines(text: &str) -> Value {
    text.split_inclusive('\n').collect()
}

/// The id that the cell came with, unless that is not valid or a cell above has `taken` it.
pub fn id_in_file(cell: &Cell, taken: &mut HashSet<String>) -> String {
    let is_valid =
        |id: &&str| (1..=64).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match cell.stored.get("id").and_then(Value::as_str).filter(is_valid) {
        Some(id) if taken.insert(id.to_owned()) => id.to_owned(),
        _ => format!("{:014x}", cell.id),
    }
}

fn write_cell(cell: &Cell, ids: &mut HashSet<String>) -> Value {
    let mut json = cell.stored.clone();
    if cell.kind != CellKind::Raw || !json.get("cell_type").is_some_and(is_unknown_type) {
        json.insert("cell_type".into(), json!(cell.kind));
    } else if cell.source == json.get("source").and_then(joined).unwrap_or_default() {
        return json.into();
    }
    json.insert("id".into(), id_in_file(cell, ids).into());
    let metadata = metadata_of(&mut json);
    if cell.kind == CellKind::Code && cell.author.is_some() {
        metadata["sandbook"] = json!(CellRecord {
            author: cell.author.clone(),
            written_by: cell.written_by.clone(),
            micros: cell.micros,
            undone: cell.state == CellState::Undone,
            calls: cell.calls.iter().map(migration::call_for_notebook).collect(),
            lookups: cell.lookups.clone(),
            number: if cell.is_in_sequence { cell.number } else { None },
            raised: cell.failure.as_ref().is_some_and(|failure| failure.kind.is_raised()),
            updated_later: cell.was_updated_later,
            unrecorded_input: cell.had_unrecorded_input,
            rules: cell.rules.clone(),
            earlier: cell.earlier.iter().map(|run| write_cell(run, &mut HashSet::new())).collect(),
        });
    } else if let Some(author) = &cell.written_by {
        metadata["sandbook"] = json!({"written_by": author});
    } else if let Some(metadata) = metadata.as_object_mut() {
        // It may have been code when the file was opened.
        metadata.shift_remove("sandbook");
    }
    json.insert("source".into(), lines(&cell.source));
    if cell.kind == CellKind::Code {
        json.shift_remove("attachments");
        json.entry("execution_count").or_insert(json!(cell.number));
        if !json.get("outputs").is_some_and(Value::is_array) {
            json.insert("outputs".into(), write_outputs(cell));
        }
    }
    json.into()
}

fn write_outputs(cell: &Cell) -> Value {
    let stream = |text: &str| json!({"output_type": "stream", "name": "stdout", "text": lines(text)});
    let outputs = cell.outputs.iter().map(|output| match output {
        Output::Text(text) => stream(text),
        Output::Gap(bytes) => stream(&format!("\n{}\n", super::gap_note(*bytes))),
        Output::Shown(Shown::Image(Image { mime_type, base64 })) => {
            json!({"output_type": "display_data", "data": {mime_type: base64}, "metadata": {}})
        }
        Output::Shown(Shown::Value { text, data, markup, last }) => {
            let metadata = data.as_ref().map_or(json!({}), |data| json!({"sandbook": {"data": data}}));
            let mut output =
                json!({"output_type": "display_data", "data": {"text/plain": lines(text)}, "metadata": metadata});
            let forms: Option<Map<String, Value>> = markup.as_ref().and_then(|json| serde_json::from_str(json).ok());
            // The format allows other values than text only for JSON.
            for (mime_type, form) in forms.into_iter().flatten() {
                if form.is_string() || mime_type == "application/json" || mime_type.ends_with("+json") {
                    output["data"][mime_type] = form;
                }
            }
            if *last {
                output["output_type"] = "execute_result".into();
                output["execution_count"] = json!(cell.number);
            }
            output
        }
    });
    let failure = cell.failure.iter().map(|Failure { kind, text }| {
        let name = kind.name();
        let summary = text.lines().rev().find_map(|line| line.split_once(&format!("{name}: "))).map_or("", |parts| parts.1);
        json!({"output_type": "error", "ename": name, "evalue": summary, "traceback": text.split('\n').collect::<Value>()})
    });
    outputs.chain(failure).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Event;

    fn opened(text: &str) -> Result<Notebook> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        // Through JSON, as the journal and the socket carry it.
        let event = serde_json::to_string(&Event::Edited(open(file.path())?)).unwrap();
        Ok(Notebook::from_iter([serde_json::from_str(&event).unwrap()]))
    }

    #[test]
    fn a_later_minor_version_keeps_what_it_added() {
        let file = |minor| {
            json!({"nbformat": 4, "nbformat_minor": minor, "metadata": {}, "cells": [
                {"cell_type": "sql", "id": "a", "metadata": {}, "source": "select 1", "dialect": "any"},
                {"cell_type": "drawing", "id": "b", "metadata": {}},
                {"cell_type": "code", "id": "c", "metadata": {}, "source": ["x"], "execution_count": 1,
                 "outputs": [{"output_type": "hologram"}]},
            ]})
        };
        let notebook = opened(&file(6).to_string()).unwrap();
        let kinds: Vec<_> = notebook.cells().map(|cell| cell.kind).collect();
        assert_eq!(kinds, [CellKind::Raw, CellKind::Raw, CellKind::Code]);
        assert_eq!(notebook.cells().last().unwrap().output_text(), "[hologram]\n");
        let saved = to_json(&notebook);
        assert_eq!((&saved["cells"], &saved["nbformat_minor"]), (&file(6)["cells"], &json!(6)));
        assert!(opened(&file(5).to_string()).is_err());
    }

    #[test]
    fn numbers_that_only_python_writes_are_saved_as_they_came() {
        let text = r#"{"nbformat": 4, "metadata": {"range": [NaN,-Infinity, Infinity, 10e-7897]},
            "cells": [{"cell_type": "markdown", "source": "a \"NaN\" and NaN \\"}]}"#;
        let notebook = opened(text).unwrap();
        assert_eq!(notebook.cells().next().unwrap().source, r#"a "NaN" and NaN \"#);
        let saved: String = String::from_utf8(to_bytes(&notebook).unwrap()).unwrap().split_whitespace().collect();
        assert!(saved.contains("[NaN,-Infinity,Infinity,10e-7897]"), "{saved}");
    }

    #[test]
    fn only_an_older_format_is_sent_to_nbconvert() {
        let problem = |major| format!("{:#}", opened(&json!({"nbformat": major}).to_string()).unwrap_err());
        assert!(problem(3).contains("nbconvert --to notebook") && !problem(5).contains("nbconvert"));
    }
}
