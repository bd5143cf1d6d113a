//! One of the user's servers: started at its first use, and again after it has gone.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use serde_json::{Map, Value};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::catalogue::Catalogue;
use super::failure::Failure;
use super::known_tools::KnownTools;
use super::log::Log;
use super::source::{ElicitationSender, LastCaller, ListKind, Operation, ToolSource};
use super::{mcp, openapi};
use crate::clients::discovery::{Launch, Spec};
use crate::config::{Paths, Settings};
use crate::protocol::ServerState;
use crate::util::{locked, secrets, text};

pub const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a search waits for a server's tools, and a call for a list that has changed.
const LISTING_WAIT: Duration = Duration::from_secs(10);
/// For this long after a failed start, searches leave the server alone. A call always tries.
const FAILURE_MEMORY: Duration = Duration::from_secs(120);
const QUOTED_LINES: usize = 10;

/// One for each server that may run at a time only to list its tools.
static LISTING_PERMITS: Semaphore = Semaphore::const_new(12);

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Use,
    Listing,
}

#[derive(Clone)]
struct StartAttempt {
    began: Instant,
    purpose: Purpose,
    outcome: Shared<BoxFuture<'static, Result<Arc<dyn ToolSource>, String>>>,
    task: tokio::task::AbortHandle,
}

/// Work that goes on although those who wait for it give up.
#[derive(Clone)]
struct SharedTask {
    done: Shared<BoxFuture<'static, ()>>,
    began: Instant,
}

impl SharedTask {
    /// The job in `slot` while it runs, else a new one that does `work`.
    fn join(slot: &Mutex<Option<Self>>, work: impl Future<Output = ()> + Send + 'static) -> Self {
        let mut slot = locked(slot);
        slot.take_if(|job| job.done.clone().now_or_never().is_some());
        slot.get_or_insert_with(|| Self { done: tokio::spawn(work).map(drop).boxed().shared(), began: Instant::now() })
            .clone()
    }
}

pub struct Server {
    pub spec: Spec,
    pub log: Arc<Log>,
    /// The shape of each tool's last result.
    pub shapes: Mutex<HashMap<String, String>>,
    pub(super) tools: Arc<KnownTools>,
    pub(super) paths: Paths,
    last_caller: LastCaller,
    attempt: Mutex<Option<StartAttempt>>,
    retired: OnceLock<String>,
    /// How many of the log's list changes the known tools take in.
    list_changes_seen: AtomicU64,
    relisting: Mutex<Option<SharedTask>>,
    listing_for_search: Mutex<Option<SharedTask>>,
    call_order: tokio::sync::Mutex<()>,
    changes: watch::Sender<()>,
}

impl Server {
    pub fn new(spec: Spec, settings: &Settings, changes: watch::Sender<()>) -> Self {
        Self {
            last_caller: LastCaller::default(),
            tools: Arc::new(KnownTools::new(&spec, settings)),
            spec,
            log: Arc::default(),
            shapes: Mutex::default(),
            paths: settings.paths.clone(),
            attempt: Mutex::default(),
            retired: OnceLock::new(),
            list_changes_seen: AtomicU64::new(0),
            relisting: Mutex::default(),
            listing_for_search: Mutex::default(),
            call_order: Default::default(),
            changes,
        }
    }

    /// With the reason, if it cannot be used.
    pub fn state(&self) -> (ServerState, Option<String>) {
        if let Err(error) = self.check_trust() {
            return (ServerState::Untrusted, Some(error.to_string()));
        }
        match locked(&self.attempt).as_ref().map(|attempt| attempt.outcome.clone().now_or_never()) {
            Some(None) => (ServerState::Starting, None),
            Some(Some(Err(reason))) => (ServerState::Failed, Some(reason)),
            Some(Some(Ok(connection))) if !connection.is_closed() => (ServerState::Ready, None),
            _ => (ServerState::Idle, None),
        }
    }

    pub(super) fn check_trust(&self) -> Result<()> {
        ensure!(
            self.spec.is_trusted(),
            "the server {} is from {}, and does not start until the user runs `sandbook trust` in {}",
            self.spec.name,
            self.paths.display(&self.spec.source),
            self.paths.display(&self.paths.workspace),
        );
        Ok(())
    }

    /// The start that is under way or has succeeded, else a new one. It goes on if its callers give up.
    fn attempt(self: &Arc<Self>, purpose: Purpose) -> Result<StartAttempt> {
        self.check_trust()?;
        let mut slot = locked(&self.attempt);
        if let Some(reason) = self.retired.get() {
            bail!("{reason}");
        }
        let is_usable = |attempt: &&mut StartAttempt| match attempt.outcome.clone().now_or_never() {
            None => true,
            Some(Ok(connection)) => !connection.is_closed(),
            Some(Err(_)) => purpose == Purpose::Listing && attempt.began.elapsed() < FAILURE_MEMORY,
        };
        if let Some(attempt) = slot.as_mut().filter(is_usable) {
            if purpose == Purpose::Use {
                attempt.purpose = purpose;
            }
            return Ok(attempt.clone());
        }
        let this = self.clone();
        let changes = self.changes.clone();
        let task = tokio::spawn(async move {
            let late = || Err(Failure::Broken(format!("it did not answer within {}", text::duration(START_TIMEOUT))));
            let started = timeout(START_TIMEOUT, this.start()).await.unwrap_or_else(|_| late());
            started.map_err(|failure| this.explain("could not start", failure).to_string())
        });
        let abort = task.abort_handle();
        let outcome = task
            .map(|joined| joined.unwrap_or_else(|_| Err("the server was stopped while it started".into())))
            .boxed()
            .shared();
        tokio::spawn(outcome.clone().map(move |_| changes.send_replace(())));
        self.changes.send_replace(());
        Ok(slot.insert(StartAttempt { began: Instant::now(), purpose, outcome, task: abort }).clone())
    }

    pub(super) async fn start(&self) -> Result<Arc<dyn ToolSource>, Failure> {
        self.log.stderr.clear();
        let connection: Arc<dyn ToolSource> = match &self.spec.launch {
            Launch::Api(entry) => {
                Arc::new(openapi::Api::open(entry, &self.spec.unset, self.log.clone()).await.map_err(Failure::broken)?)
            }
            _ => Arc::new(mcp::Connection::open(&self.spec, &self.paths, &self.log, self.last_caller.clone()).await?),
        };
        self.list_tools(&*connection).await?;
        Ok(connection)
    }

    async fn connect(self: &Arc<Self>) -> Result<Arc<dyn ToolSource>> {
        self.attempt(Purpose::Use)?.outcome.await.map_err(|reason| anyhow!(reason))
    }

    pub fn disconnect(&self) {
        if let Some(attempt) = locked(&self.attempt).take() {
            attempt.task.abort();
            if let Some(Ok(connection)) = attempt.outcome.now_or_never() {
                connection.close();
            }
        }
        self.changes.send_replace(());
    }

    /// Stops it for good. Whatever would start it again fails with the reason.
    pub fn retire(&self, reason: String) {
        let _ = self.retired.set(reason);
        self.disconnect();
    }

    /// For a server whose entry has changed: the calls under way finish, and no other goes out by the old rules.
    pub fn supersede(&self) {
        let _ =
            self.retired.set(format!("the entry of {} changed before the call was sent. Call again", self.spec.name));
        locked(&self.attempt).take();
    }

    async fn list_tools(&self, connection: &dyn ToolSource) -> Result<(), Failure> {
        let list_changes = self.log.list_changes.load(Ordering::Relaxed);
        let listing = connection.list_tools().await?;
        let known = self.tools.clone();
        let learned = tokio::task::spawn_blocking(move || known.learn(listing)).await;
        learned.map_err(|error| Failure::Broken(error.to_string()))?;
        self.list_changes_seen.store(list_changes, Ordering::Relaxed);
        self.changes.send_replace(());
        Ok(())
    }

    fn has_announced_a_change(&self) -> bool {
        self.log.list_changes.load(Ordering::Relaxed) != self.list_changes_seen.load(Ordering::Relaxed)
    }

    /// Until the new list has come, the old one serves and the announcement stands.
    async fn relist_if_changed(self: &Arc<Self>, connection: &Arc<dyn ToolSource>) {
        if self.has_announced_a_change() {
            let this = self.clone();
            let connection = connection.clone();
            let relist = async move { drop(timeout(START_TIMEOUT, this.list_tools(&*connection)).await) };
            let job = SharedTask::join(&self.relisting, relist);
            let _ = timeout_at(job.began + LISTING_WAIT, job.done).await;
        }
    }

    /// The tools as last seen, by this process or an earlier one. Starts nothing.
    pub fn known_catalogue(&self) -> Option<Arc<Catalogue>> {
        self.tools.catalogue()
    }

    /// The tools that the running server has now.
    pub async fn live_catalogue(self: &Arc<Self>) -> Result<Arc<Catalogue>> {
        let attempt = self.attempt(Purpose::Use)?;
        // The lock is fair, so calls that wait for the start keep their order.
        let _one_at_a_time = self.call_order.lock().await;
        self.relist_if_changed(&attempt.outcome.await.map_err(|reason| anyhow!(reason))?).await;
        Ok(self.known_catalogue().unwrap_or_default())
    }

    /// The tools, if they are known and no change has been announced.
    pub fn settled_catalogue(&self) -> Option<Arc<Catalogue>> {
        if self.has_announced_a_change() { None } else { self.known_catalogue() }
    }

    /// The tools, starting the server only if they are not known.
    pub async fn catalogue(self: &Arc<Self>) -> Result<Arc<Catalogue>> {
        match self.settled_catalogue() {
            Some(catalogue) => Ok(catalogue),
            None => self.live_catalogue().await,
        }
    }

    /// Like [`Self::catalogue`], but gives up on a slow or failing server, and leaves none running that was not.
    pub async fn catalogue_for_search(self: &Arc<Self>) -> Option<Arc<Catalogue>> {
        let under_way = locked(&self.attempt).clone().filter(|attempt| attempt.outcome.peek().is_none());
        let deadline = under_way.map_or_else(Instant::now, |attempt| attempt.began) + LISTING_WAIT;
        let _ =
            timeout_at(deadline, SharedTask::join(&self.listing_for_search, self.clone().list_for_search()).done).await;
        self.known_catalogue()
    }

    async fn list_for_search(self: Arc<Self>) {
        // A server that runs already, or has just failed, need not wait behind the others.
        let _permit = match self.state().0 {
            ServerState::Idle => LISTING_PERMITS.acquire().await.ok(),
            _ => None,
        };
        if self.settled_catalogue().is_some() {
            return;
        }
        let Ok(attempt) = self.attempt(Purpose::Listing) else { return };
        let Ok(connection) = attempt.outcome.await else { return };
        self.relist_if_changed(&connection).await;
        let is_unused = |now: &mut StartAttempt| now.began == attempt.began && now.purpose == Purpose::Listing;
        if locked(&self.attempt).take_if(is_unused).is_some() {
            connection.close_and_wait().await;
            // Or one that announces a change after every list would be started for every search.
            self.list_changes_seen.store(self.log.list_changes.load(Ordering::Relaxed), Ordering::Relaxed);
            self.changes.send_replace(());
        }
    }

    /// `permit` is asked once the server runs, each time that the request is about to go out.
    pub async fn call(
        self: &Arc<Self>,
        operation: Operation<'_>,
        arguments: Map<String, Value>,
        elicitations: &ElicitationSender,
        permit: impl Fn() -> Result<()>,
    ) -> Result<Value> {
        *locked(&self.last_caller) = Some(elicitations.clone());
        self.send_with_one_retry(|connection| {
            permit()?;
            let arguments = arguments.clone();
            Ok(async move { connection.call(operation, arguments, elicitations).await })
        })
        .await
    }

    pub async fn list(self: &Arc<Self>, kind: ListKind) -> Result<Vec<Value>> {
        self.send_with_one_retry(|connection| Ok(async move { connection.list(kind).await })).await
    }

    async fn send_with_one_retry<T, F>(self: &Arc<Self>, send: impl Fn(Arc<dyn ToolSource>) -> Result<F>) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let connection = self.connect().await?;
        let mut result = send(connection.clone())?.await;
        if let Err(Failure::Unread(_) | Failure::Unauthorized { .. }) = result {
            // Other calls may have met the same failure, and one of them connected again.
            locked(&self.attempt)
                .take_if(|attempt| matches!(attempt.outcome.peek(), Some(Ok(now)) if Arc::ptr_eq(now, &connection)));
            result = send(self.connect().await?)?.await;
        }
        result.map_err(|failure| match failure {
            Failure::Answered { code, message } => {
                Failure::Answered { code, message: secrets::known().redact(&message) }.into()
            }
            other => {
                self.changes.send_replace(());
                self.explain("failed", other)
            }
        })
    }

    fn explain(&self, what: &str, failure: Failure) -> anyhow::Error {
        let name = &self.spec.name;
        let mut message = format!("the server {name} {what}: {failure}");
        if let Failure::Unauthorized { lacking, .. } = &failure {
            message += &format!(". {}", mcp::remedy_for_refusal(&self.spec, lacking.as_deref()));
        }
        if !self.spec.unset.is_empty() {
            message += &format!("\nIts entry names variables that are not set: {}", self.spec.unset.join(", "));
        }
        let stderr = self.log.stderr.last(QUOTED_LINES);
        if !stderr.is_empty() {
            message += &format!("\nIts last words:\n  {}", stderr.join("\n  "));
        }
        anyhow!(secrets::known().redact(&message))
    }
}
