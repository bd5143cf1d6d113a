//! Whether a cell came out as it did before.

use std::time::Duration;

use crate::notebook::Cell;
use crate::notebook::session_magics::undo_request;
use crate::protocol::{Failure, FailureKind};
use crate::util::{line_diff, text};

/// Follows a `NameError`. It depends on what else is stored, so it is no part of a cell's outcome.
pub const RESUME_HINT: &str = "\nThe last session defined it. To bring back its variables, run a cell with: %resume";
/// Starts the last line of an error over a file. That depends on what is granted, so it is no part of an outcome either.
pub const WORKSPACE_HINT: &str = "\nHint: ";
const USUAL_TIMEOUT: Duration = Duration::from_secs(120);

/// A unified diff, if the outputs are not the same.
pub fn difference(before: &Cell, after: &Cell) -> Option<String> {
    if before.was_updated_later && before.failure.as_ref().map(summary) == after.failure.as_ref().map(summary) {
        return None;
    }
    // Its output tells of files, which are not changed a second time.
    if undo_request(&before.source).is_some() {
        return None;
    }
    let old = comparable(before);
    let new = comparable(after);
    (old != new).then(|| format!("--- recorded\n+++ replayed\n{}", line_diff::between(&old, &new)))
}

/// The error without its traceback, which holds cell numbers and differs among versions of Python.
pub fn summary(Failure { kind, text }: &Failure) -> &str {
    if *kind == FailureKind::Timeout {
        return kind.name();
    }
    let Some(start) = text.rfind(&format!("{}: ", kind.name())) else { return kind.name() };
    let error = text[start..].trim_end_matches(RESUME_HINT);
    error.rsplit_once(WORKSPACE_HINT).map_or(error, |(error, _)| error)
}

fn comparable(cell: &Cell) -> String {
    let failure = cell.failure.as_ref().map(|failure| Failure::new(failure.kind.clone(), summary(failure)));
    let text = cell.output_text_with(failure.as_ref());
    let mut parts = text.split("<cell ");
    let head = parts.next().unwrap_or_default().to_owned();
    parts.fold(head, |text, part| text + "<cell" + part.trim_start_matches(|c: char| c.is_ascii_digit()))
}

/// The time to give it again, if not the usual. Its own limit is not recorded, but what it did with it is.
pub fn timeout_for(cell: &Cell) -> Option<Duration> {
    let took = Duration::from_micros(cell.micros?);
    let timed_out = cell.failure.as_ref().is_some_and(|failure| failure.kind == FailureKind::Timeout);
    if timed_out { Some(took) } else { Some(took * 3).filter(|time| *time > USUAL_TIMEOUT) }
}

/// Such as `cell 3: import json`.
pub fn title(number: u64, cell: &Cell) -> String {
    format!("cell {number}: {}", text::shorten(cell.source.trim().lines().next().unwrap_or_default(), 60))
}
