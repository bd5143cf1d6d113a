//! How work that runs beside a session asks it for grants. The store is read here, so the session never waits.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;

use super::connection_log::ConnectionLog;
use super::store::{Snapshot, Store};
use super::variables::Variables;
use crate::config::parse_grant;
use crate::protocol::{Grant, GrantRequest, HeldGrant};
use crate::util::secrets;

const ENDED: &str = "The session has ended.";
/// `sandbook allow` and `revoke` take effect within this time.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// For the proxy to close its unopened TLS connections to a host that has gained a secret, before a cell uses one again.
const CLOSING_TIME: Duration = Duration::from_millis(20);

pub enum GrantMessage {
    /// What the store holds, after a change if one was asked for.
    Stored {
        snapshot: Snapshot,
        once: Vec<Grant>,
        complaint: Option<String>,
    },
    Needed(GrantCheck),
    Listed(oneshot::Sender<Arc<[HeldGrant]>>),
    /// What the host is busy with on a cell's behalf. `None` when it is done.
    Holding {
        hold: u64,
        line: Option<String>,
    },
    Began(Arc<ConnectionLog>),
    Ended(Arc<ConnectionLog>),
    /// For the cell's reply.
    Warning(String),
}

pub struct GrantCheck {
    pub wanted: RequiredGrants,
    /// Gets the wanted grants that are held, or the words of the refusal.
    pub answer: oneshot::Sender<Result<Vec<Grant>, String>>,
}

pub enum RequiredGrants {
    All(Vec<Grant>),
    /// For a connection. The first is the one to ask for.
    AnyOf(Vec<Grant>, Arc<ConnectionLog>),
}

impl RequiredGrants {
    pub fn grants(&self) -> &[Grant] {
        let (Self::All(grants) | Self::AnyOf(grants, _)) = self;
        grants
    }
}

#[derive(Debug)]
pub enum GrantChange {
    /// Only looks for changes by other processes.
    None,
    Once(Vec<Grant>),
    Remember(Vec<Grant>),
    Revoke(Grant),
    /// What the person has typed for a variable.
    Value(String, TypedValue),
}

pub struct TypedValue(pub String);

impl fmt::Debug for TypedValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(secrets::MASK)
    }
}

#[derive(Clone)]
pub struct GrantClient {
    store: Store,
    sender: mpsc::UnboundedSender<GrantMessage>,
}

/// While it lasts, the cell's clock stands.
pub struct ClockPause {
    id: u64,
    grant_client: GrantClient,
}

impl GrantClient {
    pub fn new(store: Store) -> (Self, mpsc::UnboundedReceiver<GrantMessage>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { store, sender }, receiver)
    }

    /// Waits on the disk.
    pub fn snapshot(&self) -> Snapshot {
        self.store.snapshot()
    }

    pub fn variables(&self) -> &Arc<Variables> {
        self.store.variables()
    }

    /// Tells the session of changes by other processes. Never returns.
    pub async fn watch_store(self) {
        let mut last = None;
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let store = self.store.clone();
            let stamp = spawn_blocking(move || store.stamp()).await.ok().flatten();
            if std::mem::replace(&mut last, stamp) != stamp {
                self.change(GrantChange::None).await;
            }
        }
    }

    pub fn tell(&self, message: GrantMessage) {
        let _ = self.sender.send(message);
    }

    /// Asks the person, in one question, for those of the grants that are missing. They are of one kind.
    pub async fn require(&self, grants: Vec<Grant>) -> Result<()> {
        self.store.check_possible(&grants)?;
        self.need(RequiredGrants::All(grants)).await.map(drop)
    }

    pub async fn need(&self, wanted: RequiredGrants) -> Result<Vec<Grant>> {
        self.change(GrantChange::None).await;
        let (answer, answered) = oneshot::channel();
        self.tell(GrantMessage::Needed(GrantCheck { wanted, answer }));
        answered.await.context(ENDED)?.map_err(|refusal| anyhow!(refusal))
    }

    pub async fn change(&self, change: GrantChange) {
        let store = self.store.clone();
        if let Ok(message) = spawn_blocking(move || apply_change(change, &store)).await {
            self.tell(message);
        }
    }

    pub fn hold(&self, line: String) -> ClockPause {
        let hold = ClockPause { id: fastrand::u64(..), grant_client: self.clone() };
        hold.show(line);
        hold
    }

    pub async fn answer(&self, request: GrantRequest) -> Result<Value> {
        match request {
            GrantRequest::Allow { kind, what } => {
                let grant = parse_grant(&kind, &what).context("That cannot be granted")?;
                self.require(vec![grant.clone()]).await?;
                if matches!(grant, Grant::Secret(_)) {
                    tokio::time::sleep(CLOSING_TIME).await;
                }
                Ok(true.into())
            }
            GrantRequest::Granted {} => {
                let (answer, answered) = oneshot::channel();
                self.tell(GrantMessage::Listed(answer));
                Ok(answered.await.context(ENDED)?.iter().map(|held| json!(held.grant.to_string())).collect())
            }
        }
    }
}

fn apply_change(change: GrantChange, store: &Store) -> GrantMessage {
    let outcome = match &change {
        GrantChange::None => Ok(()),
        GrantChange::Once(grants) => store.check_possible(grants),
        GrantChange::Remember(grants) => store.allow(grants).map(drop).context("The grant is not remembered"),
        GrantChange::Revoke(grant) => {
            store.revoke(std::slice::from_ref(grant)).map(drop).context("It is still remembered")
        }
        GrantChange::Value(name, value) => store.give_value(name, &value.0).context("The value is not kept"),
    };
    let once = match change {
        GrantChange::Once(grants) if outcome.is_ok() => grants,
        // The person said yes, so the cell need not suffer for a full disk.
        GrantChange::Remember(grants) if outcome.is_err() && store.check_possible(&grants).is_ok() => grants,
        _ => Vec::new(),
    };
    store.variables().add_names(&once);
    if !once.is_empty()
        && let Err(error) = store.create()
    {
        tracing::warn!("{error:#}");
    }
    GrantMessage::Stored {
        snapshot: store.snapshot(),
        once,
        complaint: outcome.err().map(|error| format!("{error:#}")),
    }
}

impl ClockPause {
    /// Replaces the line in the status.
    pub fn show(&self, line: String) {
        self.grant_client.tell(GrantMessage::Holding { hold: self.id, line: Some(line) });
    }
}

impl Drop for ClockPause {
    fn drop(&mut self) {
        self.grant_client.tell(GrantMessage::Holding { hold: self.id, line: None });
    }
}
