//! The proxy's side of one connection to a host.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;
use tokio_util::io::{InspectReader, InspectWriter};

use super::route::Target;
use crate::grants::client::{GrantClient, GrantMessage, RequiredGrants};
use crate::grants::connection_log::ConnectionLog;
use crate::grants::variables::Secret;
use crate::protocol::Grant;

/// Dropping it tells the session that the connection has ended.
pub struct Connection {
    log: Arc<ConnectionLog>,
    grant_client: GrantClient,
    target: Target,
    was_refused: AtomicBool,
}

impl Connection {
    pub fn begin(method: &str, target: Target, grant_client: &GrantClient) -> Self {
        let log = Arc::new(ConnectionLog::new(method, target.to_string()));
        grant_client.tell(GrantMessage::Began(log.clone()));
        Self { log, grant_client: grant_client.clone(), target, was_refused: false.into() }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The session's, for any host.
    pub fn all_secrets(&self) -> watch::Receiver<Vec<Arc<Secret>>> {
        self.grant_client.variables().secrets()
    }

    /// For the cell's reply.
    pub fn warn(&self, warning: String) {
        self.grant_client.tell(GrantMessage::Warning(warning));
    }

    pub fn log(&self) -> &ConnectionLog {
        &self.log
    }

    /// Gives those of the grants that are held. If none is, the person is asked for the first.
    pub async fn need(&self, any_of: Vec<Grant>) -> Result<Vec<Grant>> {
        let held = self.grant_client.need(RequiredGrants::AnyOf(any_of, self.log.clone())).await;
        // A run from the record may be told of a failure that was no refusal.
        self.was_refused.store(held.is_err() && self.log.outcome().is_ok(), Ordering::Relaxed);
        held
    }

    pub fn was_refused(&self) -> bool {
        self.was_refused.load(Ordering::Relaxed)
    }

    /// A body that breaks off makes the connection a failure, whatever its status was.
    pub fn watching(self: Arc<Self>, body: Incoming) -> impl Body<Data = Bytes, Error = anyhow::Error> {
        body.map_err(move |error| {
            let error = anyhow::Error::from(error);
            self.log.fail(format!(
                "The answer of {} broke off before its end: {}",
                self.log.target,
                error.root_cause()
            ));
            error
        })
    }

    pub fn counting<T: AsyncRead + AsyncWrite>(&self, stream: T) -> impl AsyncRead + AsyncWrite + use<T> {
        let reading = self.log.clone();
        let writing = self.log.clone();
        let stream =
            InspectReader::new(stream, move |data| reading.note(|stats| stats.received_bytes += data.len() as u64));
        InspectWriter::new(stream, move |data| writing.note(|stats| stats.sent_bytes += data.len() as u64))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.grant_client.tell(GrantMessage::Ended(self.log.clone()));
    }
}
