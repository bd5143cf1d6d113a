//! The process that hosts a named session, or a screen's. It reads the command line of the one that started it.

use std::process::ExitCode;

use anyhow::Result;
use clap::FromArgMatches;

use super::{Cli, block_on, definition, logging, report_error};
use crate::config::Settings;
use crate::registry::host::{self, StartRequest};

pub fn main() -> ExitCode {
    let request = match host::read_start_request() {
        Ok(request) => request,
        Err(error) => return report_error(&error, 1),
    };
    let settings = settings_of(&request);
    if let Ok(settings) = &settings {
        let log = if request.name.is_some() { "sessions.log" } else { "screen.log" };
        logging::start(Some(settings.paths.state.join(log)), true);
    }
    block_on(false, async {
        let terminated = super::termination()?;
        host::serve(settings.and_then(|settings| super::resources(&settings)), request.name, terminated).await;
        crate::sandbox::finish().await;
        Ok(ExitCode::SUCCESS)
    })
}

fn settings_of(request: &StartRequest) -> Result<Settings> {
    let matches = definition().try_get_matches_from(&request.arguments)?;
    let mut settings = super::settings(&Cli::from_arg_matches(&matches)?, &matches)?;
    settings.move_to(request.workspace.as_ref());
    Ok(settings)
}
