//! `%resume`, `%restart`, `%undo`, `%redo` and `%diff`, which the session carries out and Python never sees.

use std::ops::Range;

use crate::protocol::{UndoAction, UndoRequest};

const RESUME: &str = "%resume";
const RESTART: &str = "%restart";
const UNDO_MAGICS: [(&str, UndoAction); 3] =
    [("%undo", UndoAction::Undo), ("%redo", UndoAction::Redo), ("%diff", UndoAction::Diff)];

/// Where each line is that is not blank, a comment or a fence, without the space around it.
fn lines_of_code(source: &str) -> impl Iterator<Item = Range<usize>> {
    let is_space = |character: char| character.is_whitespace() || character == '\u{feff}';
    let mut line_end = 0;
    source.split_inclusive('\n').filter_map(move |line| {
        line_end += line.len();
        let start = line_end - line.trim_start_matches(is_space).len();
        let code = line.trim_matches(is_space);
        let is_code = !code.is_empty() && !code.starts_with('#') && !code.starts_with("```");
        is_code.then(|| start..start + code.len())
    })
}

/// A line's first word, and what follows that without a comment.
fn split_magic(line: &str) -> (&str, &str) {
    let code = line.split('#').next().unwrap_or_default().trim_end();
    code.split_once(char::is_whitespace).map_or((code, ""), |(magic, argument)| (magic, argument.trim_start()))
}

/// The first line of code, split as if it were a magic.
fn first_line(source: &str) -> (&str, &str) {
    split_magic(&source[lines_of_code(source).next().unwrap_or_default()])
}

/// What the first line of code asks for, if that is `%undo`, `%redo` or `%diff`. The error tells how to write it.
pub fn undo_request(source: &str) -> Option<Result<UndoRequest, String>> {
    let (magic, argument) = first_line(source);
    let (_, action) = UNDO_MAGICS.into_iter().find(|known| known.0 == magic)?;
    let mut request = UndoRequest { action, ..UndoRequest::default() };
    for word in argument.split_whitespace() {
        match (word, word.parse(), request.action, request.number) {
            ("--all", _, UndoAction::Diff, None) => request.action = UndoAction::DiffAll,
            ("--force", _, UndoAction::Undo | UndoAction::Redo, _) => request.force = true,
            (_, Ok(number), UndoAction::Undo | UndoAction::Redo | UndoAction::Diff, None) => {
                request.number = Some(number);
            }
            _ => {
                let rest = if action == UndoAction::Diff { "[CELL | --all]" } else { "[CELL] [--force]" };
                return Some(Err(format!("{magic} does not take {word:?} there. Write: {magic} {rest}")));
            }
        }
    }
    Some(Ok(request))
}

fn last_restart_line(source: &str) -> Option<Range<usize>> {
    if !source.contains(RESTART) {
        return None;
    }
    let mut lines = lines_of_code(source);
    let first = lines.next()?;
    let last = lines.last()?;
    let indent =
        |line: &Range<usize>| source[..line.start].chars().rev().take_while(|c| [' ', '\t'].contains(c)).count();
    // The rest of a cell such as `%%writefile` is its text, and an indented line may never be reached.
    let is_statement = !source[first.clone()].starts_with("%%") && indent(&last) == indent(&first);
    (is_statement && split_magic(&source[last.clone()]) == (RESTART, "")).then_some(last)
}

/// The word after `%resume`, which may be empty, if that is the first line of code.
pub fn session_to_resume(source: &str) -> Option<&str> {
    let (magic, argument) = first_line(source);
    (magic == RESUME).then_some(argument)
}

pub fn restarts_before(source: &str) -> bool {
    first_line(source) == (RESTART, "")
}

pub fn restarts_after(source: &str) -> bool {
    last_restart_line(source).is_some()
}

/// Whether anything is left for Python to run.
pub fn has_code(source: &str) -> bool {
    lines_of_code(&without_session_magics(source)).next().is_some()
}

/// The code that the kernel gets. The lines keep their numbers.
pub fn without_session_magics(source: &str) -> String {
    let starts_with_magic =
        session_to_resume(source).is_some() || restarts_before(source) || undo_request(source).is_some();
    let first = if starts_with_magic { lines_of_code(source).next() } else { None };
    let mut code = source.to_owned();
    for line in [last_restart_line(source), first].into_iter().flatten() {
        code.replace_range(line, "");
    }
    code
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resume_counts_on_the_first_line_of_code() {
        let source = "```python\r\n# back to work\r\n  %resume job  # mine\r\nprint(x)\r\n```";
        assert_eq!(session_to_resume(source), Some("job"));
        assert_eq!(without_session_magics(source), source.replace("%resume job  # mine", ""));
        for other in ["x = 1\n%resume", "%resumed", "'''\n%resume\n'''", ""] {
            assert_eq!((session_to_resume(other), without_session_magics(other)), (None, other.into()));
        }
    }

    #[test]
    fn restart_counts_on_the_first_or_the_last_line() {
        let when = |source| (restarts_before(source), restarts_after(source));
        assert_eq!(when("\u{feff}%restart # now"), (true, false));
        assert_eq!(when("%pip install -U x\r\n%restart\r\n# done\r\n"), (false, true));
        assert_eq!(without_session_magics("%restart\nx = 1\n%restart\n"), "\nx = 1\n\n");
        for other in
            ["a\n%restart\nb", "if a:\n    %restart", "%%writefile notes\n%restart", "%restart now", "%restarts"]
        {
            assert_eq!((when(other), without_session_magics(other)), ((false, false), other.into()));
        }
    }
}
