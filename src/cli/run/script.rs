//! Runs a file, or the code of `-c`, as `python` would.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::stat::fstat;

use super::runner::Runner;
use crate::protocol::{FailureKind, Invocation, PERSON, RawBytes, Submission, new_cell_id};

pub struct Script {
    source: String,
    /// All of `sys.argv`.
    arguments: Vec<OsString>,
    file: Option<PathBuf>,
}

impl Script {
    pub fn read(path: Option<&Path>, code: Option<String>, mut arguments: Vec<OsString>) -> Result<Self> {
        arguments.insert(0, path.unwrap_or(Path::new("-c")).into());
        let mut file = None;
        let source = match path {
            None => code.unwrap_or_default(),
            Some(path) if path.as_os_str() == "-" => {
                io::read_to_string(io::stdin()).context("cannot read standard input")?
            }
            Some(path) => {
                // The sandbox has the workspace at its real path.
                file = Some(path.canonicalize().or_else(|_| std::path::absolute(path))?);
                std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?
            }
        };
        Ok(Self { source, arguments, file })
    }

    /// Gives the exit status. `is_last` if the session ends with it.
    pub async fn run(self, runner: &mut Runner, is_last: bool) -> Result<u8> {
        // A file of cells, as `export` writes, is still a notebook.
        let shows_result = self.file.is_none() || self.source.lines().any(|line| line.starts_with("# %%"));
        let raw = |text: OsString| RawBytes(text.into_vec());
        let invocation = Invocation {
            arguments: self.arguments.into_iter().map(raw).collect(),
            file: self.file.map(|file| raw(file.into())),
            input_is_terminal: io::stdin().is_terminal(),
            merges_errors: has_one_output(),
            is_last,
        };
        let submission = Submission {
            cell: new_cell_id(),
            source: self.source,
            author: PERSON.into(),
            invocation: Some(invocation),
            ..Submission::default()
        };
        let ending = runner.run(submission, shows_result, drop).await?;
        // In a session that goes on, it matters what `os._exit` did to the variables.
        if let Some(failure) = &ending.failure
            && (ending.exit.is_none() || (!is_last && failure.kind == FailureKind::Crash))
            && !ending.was_cut_off()
        {
            runner.note(&failure.text);
        }
        Ok(ending.stop.or(ending.exit).unwrap_or(ending.failure.is_some().into()))
    }
}

fn has_one_output() -> bool {
    match (fstat(io::stdout()), fstat(io::stderr())) {
        (Ok(stdout), Ok(stderr)) => stdout.st_dev == stderr.st_dev && stdout.st_ino == stderr.st_ino,
        _ => false,
    }
}
