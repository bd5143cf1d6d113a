//! Where `sandbook allow` finds a variable's value, and how it asks for one that it cannot find.

use std::io::{IsTerminal, Write};

use anyhow::{Result, bail, ensure};
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal;

use crate::grants::{Source, ValueSources, no_value};

/// Gives a sentence on where the value comes from.
pub fn find_or_ask(name: &str, sources: &ValueSources) -> Result<String> {
    let source = match sources.find(name)? {
        Some((_, source)) => source,
        None => {
            ensure!(std::io::stdin().is_terminal(), "nothing was granted: {}", no_value(name));
            let value = ask(name)?;
            ensure!(!value.is_empty(), "nothing was granted, since no value was typed for {name}");
            sources.keep_typed(name, &value)?;
            Source::Typed
        }
    };
    Ok(match source {
        Source::Environment => {
            format!("{name} comes from the environment, so whatever starts sandbook must have it too.")
        }
        Source::EnvFile => format!("{name} comes from the workspace's .env."),
        Source::Typed => format!("{name} is kept outside the workspace until you revoke it."),
    })
}

fn ask(name: &str) -> Result<String> {
    terminal::enable_raw_mode()?;
    let _ = write!(std::io::stderr(), "The value of {name} (not shown): ");
    let value = read_line();
    terminal::disable_raw_mode()?;
    let _ = writeln!(std::io::stderr());
    value
}

fn read_line() -> Result<String> {
    let mut line = String::new();
    loop {
        let Event::Key(key) = event::read()? else { continue };
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) | (KeyCode::Char('j' | 'd'), true) => return Ok(line.trim().into()),
            (KeyCode::Esc, _) | (KeyCode::Char('c'), true) => bail!("cancelled"),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(line.pop()),
            (KeyCode::Char('u'), true) => line.clear(),
            (KeyCode::Char(character), false) => line.push(character),
            _ => {}
        }
    }
}
