//! The built program, used from outside as a person or an agent would. See `docs/testing.md`.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod support;

mod agents_cells;
mod allow;
mod approval;
mod calls;
mod catalogues;
mod clients;
mod commands;
mod containers;
mod discovery;
mod export;
mod file_guards;
mod files;
mod formats;
mod grants;
mod health;
mod hosts;
mod http;
mod isolation;
mod job;
mod kernel;
mod kubernetes;
mod launch;
mod layers;
mod long_cells;
mod macos;
mod manual;
mod meaning;
mod meeting;
mod memory;
mod named;
mod other_systems;
mod packages;
mod real_clients;
mod record;
mod remote;
mod replies;
mod resume;
mod resumed_values;
mod risky_tools;
mod rollback;
mod saving;
mod screen;
mod screen_panes;
mod screen_prompts;
mod search;
mod soak;
mod stdio;
mod takeover;
mod transfers;
mod unattended;
