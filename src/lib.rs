//! sandbook is a program, not a library: [`main`] is the whole public interface.

mod cli;
mod clients;
mod config;
mod demo;
mod grants;
mod kernel;
mod notebook;
mod protocol;
mod registry;
mod sandbox;
mod search;
mod server;
mod session;
mod tools;
mod tui;
mod undo;
mod util;

/// Runs the command that the process's arguments name.
pub fn main() -> std::process::ExitCode {
    cli::main()
}
