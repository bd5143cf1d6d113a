//! What a sandbox is given from outside: the workspace's files, packages, hosts, tools and variables.
//! It holds the record of what is granted, and the code on the host that carries out each kind of grant.

mod client;
mod connection_log;
mod coverage;
mod files;
mod ledger;
pub mod network;
mod packages;
mod remedy;
mod store;
mod variables;

pub use client::{GrantChange, GrantCheck, GrantClient, GrantMessage, RequiredGrants, TypedValue};
pub use connection_log::{ConnectionLog, ConnectionStats};
pub use coverage::covers;
pub use files::{CellChanges, Files, PathGuards, Treatment};
pub use ledger::Ledger;
pub use packages::Packages;
pub use remedy::{Refusal, Remedy, service_advice};
pub use store::{Remembered, Snapshot, Store, takes_back};
pub use variables::{Source, ValueSources, Values, no_value};
