//! Writes a notebook to a file, in the format that its extension names.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::{Cell, CellState, Notebook, Output, UNRECORDED_INPUT, ipynb, script};
use crate::protocol::{CellKind, Shown};
use crate::util::files;

/// With the earlier versions of its cells, which a replay needs. Returns warnings of what will not run again as it did.
pub fn write(notebook: &Notebook, path: &Path) -> Result<Vec<String>> {
    let format = Format::of(path)?;
    format.write(notebook, path)?;
    Ok(format.warnings(notebook))
}

/// Like [`write`], with only what the screen shows.
pub fn save(notebook: &Notebook, path: &Path) -> Result<Vec<String>> {
    let format = Format::of(path)?;
    format.write(&notebook.without_history(), path)?;
    Ok(format.warnings(notebook))
}

/// Fails as [`write`] would for this path, and writes nothing.
pub fn check_writable(path: &Path) -> Result<()> {
    Format::of(path)?.check_replaceable(path)?;
    let whole = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    tempfile::tempfile_in(whole.parent().unwrap_or(&whole))
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(())
}

#[derive(Clone, Copy)]
enum Format {
    Notebook,
    Script,
    Markdown,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("ipynb") => Ok(Self::Notebook),
            Some("py") => Ok(Self::Script),
            Some("md") => Ok(Self::Markdown),
            _ => bail!("{} must end in .ipynb, .py or .md", path.display()),
        }
    }

    fn check_replaceable(self, path: &Path) -> Result<()> {
        if let Ok(existing) = path.metadata() {
            ensure!(!existing.is_dir(), "{} is a folder; choose another name", path.display());
            // Replacing a file takes no right to write to it.
            ensure!(!existing.permissions().readonly(), "{} is read-only; choose another name", path.display());
            if matches!(self, Self::Notebook) && existing.len() > 0 {
                ipynb::open(path).context("not overwriting a notebook that cannot be read; choose another name")?;
            }
        }
        Ok(())
    }

    fn write(self, notebook: &Notebook, path: &Path) -> Result<()> {
        self.check_replaceable(path)?;
        let bytes = match self {
            Self::Notebook => ipynb::to_bytes(notebook)?,
            Self::Script => script::of(notebook).into(),
            Self::Markdown => notebook.cells().map(markdown).collect::<Vec<_>>().join("\n").into(),
        };
        files::replace(path, &bytes)
    }

    fn warnings(self, notebook: &Notebook) -> Vec<String> {
        match self {
            Self::Notebook => replay_warnings(notebook),
            Self::Script => script::warnings(notebook),
            Self::Markdown => Vec::new(),
        }
    }
}

fn replay_warnings(notebook: &Notebook) -> Vec<String> {
    let doubt = |run: &Cell| {
        let reason = match &run.failure {
            _ if run.state == CellState::Undone => return None,
            // One that never began did nothing.
            Some(failure) if failure.was_stopped() && run.micros != Some(0) => {
                "did not finish, and a replay leaves it out"
            }
            _ if run.had_unrecorded_input => UNRECORDED_INPUT,
            _ if run.ran_source.is_some() => "was edited after it ran, so its output is not that of its code",
            _ => return None,
        };
        Some(format!("Cell {} {reason}.", run.number?))
    };
    notebook.runs().into_iter().filter_map(doubt).chain(script::deletions(notebook)).collect()
}

fn markdown(cell: &Cell) -> String {
    if cell.kind != CellKind::Code {
        return format!("{}\n", cell.source.trim_end());
    }
    let mut parts = Vec::new();
    if cell.number.is_some() {
        parts.push(format!("{}\n", code_span(&script::heading(cell))));
    }
    parts.push(fenced("python", &cell.source));
    if !cell.calls.is_empty() {
        let mut names: Vec<_> = cell.calls.iter().map(|call| code_span(&call.name())).collect();
        names.dedup();
        parts.push(format!("Calls: {}\n", names.join(", ")));
    }
    if !cell.outputs.is_empty() || cell.failure.is_some() {
        parts.push(fenced("text", &cell.output_text()));
    }
    for output in &cell.outputs {
        if let Output::Shown(Shown::Image(image)) = output {
            parts.push(format!("![output](data:{};base64,{})\n", image.mime_type, image.base64));
        }
    }
    parts.join("\n")
}

/// More backticks in a row than `text` has.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(str::len).max().map_or(least, |longest| least.max(longest + 1)))
}

fn fenced(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

fn code_span(text: &str) -> String {
    let fence = fence(text, 1);
    let pad = if text.contains('`') { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", crate::util::text::one_line(text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Answer, Call, Callee, Edit, Event, Lookup};

    fn run(cell: u64, number: u64, source: &str) -> Vec<Event> {
        let call = Call::new(number, Callee::Tool { server: "s".into(), tool: "t".into() }, source.into(), 0);
        let lookup = Lookup { request: source.into(), answer: Answer::Error(String::new()), after_repeats: 0 };
        vec![
            Event::Queued { cell, number, author: "you".into(), source: source.into() },
            Event::CallStarted { cell, call },
            Event::LookedUp { cell, lookup },
            Event::Finished { cell, micros: 1, failure: None, reply_bytes: 0 },
        ]
    }

    fn edit(cell: u64, kind: CellKind, source: &str) -> Event {
        Event::Edited(Edit::Written { cell, kind, source: source.into() })
    }

    #[test]
    fn a_saved_file_has_no_text_that_was_taken_out_and_an_export_has_the_earlier_runs() {
        let tools = [("helper".to_owned(), "def helper(): 'GONE'".to_owned())].into();
        let events = [
            vec![Event::SetUp { servers: Default::default(), tools, hash_seed: None }],
            run(1, 1, "GONE by a second run"),
            run(2, 2, "GONE by an edit"),
            run(3, 3, "def helper(): 'GONE with its cell'"),
            run(1, 4, "helper()"),
            vec![edit(2, CellKind::Code, "edited"), Event::Edited(Edit::Deleted { cell: 3 })],
        ];
        let notebook: Notebook = events.into_iter().flatten().collect();
        let folder = tempfile::tempdir().unwrap();
        for name in ["a.ipynb", "a.py", "a.md"] {
            let path = folder.path().join(name);
            save(&notebook, &path).unwrap();
            let text = std::fs::read_to_string(path).unwrap();
            assert!(!text.contains("GONE") && text.contains("helper()") && text.contains("edited"), "{text}");
        }

        let path = folder.path().join("a.ipynb");
        let reopen = || Notebook::from_iter([Event::Edited(ipynb::open(&path).unwrap())]);
        let runs: Vec<_> = reopen().runs().iter().map(|run| (run.source.clone(), run.calls.len())).collect();
        assert_eq!(runs, [("helper()".into(), 1), ("edited".into(), 0)]);

        write(&notebook, &path).unwrap();
        let mut exported = reopen();
        assert_eq!(exported.runs()[0].source, "GONE by a second run");
        exported.apply(edit(exported.order()[0], CellKind::Markdown, "text"));
        save(&exported, &path).unwrap();
        assert!(!std::fs::read_to_string(&path).unwrap().contains("second run"));
    }
}
