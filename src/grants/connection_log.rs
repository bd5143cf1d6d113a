//! What is known of one connection to a host. The proxy writes it, and the session records it and can break it off.

use std::net::IpAddr;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::util::{locked, text};

/// Paths, queries and headers often hold secrets, and are not here.
pub struct ConnectionLog {
    /// `CONNECT` for HTTPS through the proxy, and `TCP` for a socket.
    pub method: String,
    /// `HOST:PORT`.
    pub target: String,
    stats: Mutex<ConnectionStats>,
    failure: Mutex<Option<String>>,
    stop: CancellationToken,
}

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct ConnectionStats {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

impl ConnectionLog {
    pub fn new(method: &str, target: String) -> Self {
        let method = text::shorten(method, 20);
        Self { method, target, stats: Mutex::default(), failure: Mutex::default(), stop: CancellationToken::new() }
    }

    pub fn note(&self, change: impl FnOnce(&mut ConnectionStats)) {
        change(&mut locked(&self.stats));
    }

    /// What has passed so far, or why it failed.
    pub fn outcome(&self) -> Result<ConnectionStats, String> {
        locked(&self.failure).clone().map_or_else(|| Ok(locked(&self.stats).clone()), Err)
    }

    /// Breaks the connection off. The first reason stands.
    pub fn fail(&self, reason: String) {
        locked(&self.failure).get_or_insert(reason);
        self.stop.cancel();
    }

    /// Does the work unless the connection is broken off, and notes a failure.
    pub async fn run_unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = || anyhow!(self.outcome().err().unwrap_or_default());
        let outcome = self.stop.run_until_cancelled(work).await.ok_or_else(stopped).flatten();
        outcome.inspect_err(|error| self.fail(format!("{error:#}")))
    }
}
