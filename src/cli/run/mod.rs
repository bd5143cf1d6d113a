//! `sandbook run`. `script` runs a Python file, `job` a notebook, and `runner` follows the cells of both.

mod input;
mod job;
mod parameters;
mod printer;
mod runner;
mod script;
mod wrong_folder;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use job::Job;
use parameters::Parameters;
use runner::Runner;
use script::Script;

use crate::config::Settings;
use crate::notebook::ipynb;
use crate::protocol::Role;
use crate::registry::{ProcessKind, Registry};

#[derive(clap::Args)]
pub struct Options {
    /// A Python file, a notebook, or - for standard input
    #[arg(required_unless_present = "code")]
    file: Option<PathBuf>,
    /// The code itself
    #[arg(short = 'c', long, value_name = "CODE", allow_hyphen_values = true, conflicts_with = "file")]
    code: Option<String>,
    #[command(flatten)]
    parameters: Parameters,
    /// Write the executed notebook here, whether it succeeds or fails
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The script's own arguments, for `sys.argv`
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

enum Work {
    Script(Script),
    Job(Box<Job>),
}

pub async fn run(settings: &Settings, options: Options) -> Result<ExitCode> {
    let Options { file, code, parameters, output, arguments } = options;
    let work = match &file {
        Some(path) if ipynb::has_extension(path) => {
            ensure!(arguments.is_empty(), "a notebook takes no arguments. Set its parameters with -p NAME VALUE");
            Work::Job(Job::read(path, parameters.values(), output)?.into())
        }
        _ => {
            ensure!(
                parameters.values().is_empty() && output.is_none(),
                "-p and --output are for a notebook. A script's own arguments go after --"
            );
            Work::Script(Script::read(file.as_deref(), code, arguments)?)
        }
    };
    let mut terminated = Box::pin(super::termination()?);
    let registry = Registry::new(super::resources(settings)?, ProcessKind::Run);
    let outcome = async {
        let link = tokio::select! {
            link = registry.link_as(Role::Script) => link?,
            () = &mut terminated => return Ok(runner::INTERRUPTED),
        };
        let mut runner = Runner::new(link, terminated);
        let status = match work {
            Work::Script(script) => script.run(&mut runner, settings.session.is_none()).await?,
            Work::Job(job) => job.run(&mut runner).await?,
        };
        if status != 0 {
            wrong_folder::explain(settings, file.as_deref(), runner.last_words());
        }
        Ok(status)
    }
    .await;
    registry.close().await;
    outcome.map(ExitCode::from)
}
