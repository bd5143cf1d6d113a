//! Writes a notebook to a file, in the format that its extension names.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Cell, CellKind, Notebook, Output, Shown, ipynb};
use crate::files;

pub fn write(notebook: &Notebook, path: &Path) -> Result<()> {
    let bytes = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "ipynb" => {
            if path.metadata().is_ok_and(|existing| existing.len() > 0) {
                ipynb::open(path).context("not overwriting a notebook that cannot be read; choose another name")?;
            }
            ipynb::to_bytes(notebook)?
        }
        Some(extension) if extension == "py" => join(notebook, script).into(),
        Some(extension) if extension == "md" => join(notebook, markdown).into(),
        _ => bail!("{} must end in .ipynb, .py or .md", path.display()),
    };
    files::replace(path, &bytes)
}

fn join(notebook: &Notebook, format: fn(&Cell) -> String) -> String {
    notebook.cells().map(format).collect::<Vec<_>>().join("\n")
}

fn heading(cell: &Cell) -> String {
    let author = crate::text::one_line(cell.author.as_deref().unwrap_or_default());
    cell.number.map(|number| format!("[{number}] {author}")).unwrap_or_default().trim().to_owned()
}

/// The "percent" format, which editors and Jupytext read as cells.
fn script(cell: &Cell) -> String {
    let commented = || cell.source.split(['\n', '\r']).map(|line| format!("# {line}").trim_end().to_owned() + "\n");
    match cell.kind {
        CellKind::Code if cell.is_shell() => format!("# %%\n{}", commented().collect::<String>()),
        CellKind::Code => format!("{}\n{}\n", format!("# %% {}", heading(cell)).trim_end(), cell.source.trim_end()),
        CellKind::Markdown => format!("# %% [markdown]\n{}", commented().collect::<String>()),
        CellKind::Raw => format!("# %% [raw]\n{}", commented().collect::<String>()),
    }
}

fn markdown(cell: &Cell) -> String {
    if cell.kind != CellKind::Code {
        return format!("{}\n", cell.source.trim_end());
    }
    let mut parts = Vec::new();
    if cell.number.is_some() {
        parts.push(format!("{}\n", code_span(&heading(cell))));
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
    let (fence, pad) = (fence(text, 1), if text.contains('`') { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", crate::text::one_line(text))
}
