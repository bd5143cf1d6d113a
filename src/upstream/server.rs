//! One of the user's servers: started at its first use, and again after it has gone.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::time::Instant;

use super::catalogue::Catalogue;
use super::connection::{Asker, Connection, Failure, Handler, Log};
use super::discovery::{Launch, Spec};
use super::oauth::{OwnClient, Tokens};
use crate::config::Paths;
use crate::{files, locked, secrets, text};

const START_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a search waits for a server, counted from the server's start.
const SEARCH_PATIENCE: Duration = Duration::from_secs(10);
/// For this long after a failed start, searches leave the server alone. A call always tries.
const FAILURE_MEMORY: Duration = Duration::from_secs(120);
const MAX_CACHE_AGE: Duration = Duration::from_secs(7 * 24 * 3600);
const QUOTED_LINES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Untrusted,
    Idle,
    Starting,
    Ready,
    Failed,
}

impl State {
    pub fn word(self) -> &'static str {
        match self {
            Self::Untrusted => "untrusted",
            Self::Idle => "idle",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone)]
struct Attempt {
    began: Instant,
    outcome: Shared<BoxFuture<'static, Result<Arc<Connection>, String>>>,
    task: tokio::task::AbortHandle,
}

pub struct Server {
    pub spec: Spec,
    pub log: Arc<Log>,
    /// The shape of each tool's last result.
    pub shapes: Mutex<HashMap<String, String>>,
    paths: Paths,
    handler: Handler,
    attempt: Mutex<Option<Attempt>>,
    /// `None` until the cache has been looked at.
    catalogue: Mutex<Option<Option<Arc<Catalogue>>>>,
    listing: tokio::sync::Mutex<()>,
    changes: watch::Sender<()>,
}

impl Server {
    pub fn new(spec: Spec, paths: &Paths, changes: watch::Sender<()>) -> Self {
        Self {
            handler: Handler { server: spec.name.clone(), asker: Arc::default() },
            spec,
            log: Arc::default(),
            shapes: Mutex::default(),
            paths: paths.clone(),
            attempt: Mutex::default(),
            catalogue: Mutex::default(),
            listing: Default::default(),
            changes,
        }
    }

    /// With the reason, if it cannot be used.
    pub fn state(&self) -> (State, Option<String>) {
        if let Err(error) = self.check_trust() {
            return (State::Untrusted, Some(error.to_string()));
        }
        match locked(&self.attempt).as_ref().map(|attempt| attempt.outcome.clone().now_or_never()) {
            Some(None) => (State::Starting, None),
            Some(Some(Err(reason))) => (State::Failed, Some(reason)),
            Some(Some(Ok(connection))) if !connection.is_closed() => (State::Ready, None),
            _ => (State::Idle, None),
        }
    }

    fn check_trust(&self) -> Result<()> {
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
    fn attempt(self: &Arc<Self>, keep_failure_for: Duration) -> Result<Attempt> {
        self.check_trust()?;
        let mut slot = locked(&self.attempt);
        let holds = |attempt: &Attempt| match attempt.outcome.clone().now_or_never() {
            None => true,
            Some(Ok(connection)) => !connection.is_closed(),
            Some(Err(_)) => attempt.began.elapsed() < keep_failure_for,
        };
        if let Some(attempt) = slot.clone().filter(holds) {
            return Ok(attempt);
        }
        let (this, changes) = (self.clone(), self.changes.clone());
        let task = tokio::spawn(async move {
            let late = || Err(Failure::Broken(format!("it did not answer within {}", text::duration(START_TIMEOUT))));
            let started = tokio::time::timeout(START_TIMEOUT, this.start()).await.unwrap_or_else(|_| late());
            started.map_err(|failure| this.explain("could not start", failure).to_string())
        });
        let abort = task.abort_handle();
        let outcome = task
            .map(|joined| joined.unwrap_or_else(|_| Err("the server was stopped while it started".into())))
            .boxed()
            .shared();
        tokio::spawn(outcome.clone().map(move |_| changes.send_replace(())));
        self.changes.send_replace(());
        Ok(slot.insert(Attempt { began: Instant::now(), outcome, task: abort }).clone())
    }

    async fn start(&self) -> Result<Arc<Connection>, Failure> {
        self.log.stderr.clear();
        let connection = Connection::open(&self.spec.launch, &self.paths.state, &self.handler, &self.log).await?;
        self.list_tools(&connection).await?;
        Ok(Arc::new(connection))
    }

    async fn connect(self: &Arc<Self>) -> Result<Arc<Connection>> {
        self.attempt(Duration::ZERO)?.outcome.await.map_err(|reason| anyhow!(reason))
    }

    pub fn disconnect(&self) {
        if let Some(attempt) = locked(&self.attempt).take() {
            attempt.task.abort();
            attempt.outcome.now_or_never().into_iter().flatten().for_each(|connection| connection.close());
        }
        self.changes.send_replace(());
    }

    fn cache_file(&self) -> PathBuf {
        let launch = serde_json::to_vec(&self.spec.launch).unwrap_or_default();
        self.paths.state.join("catalogues").join(files::digest(launch) + ".json")
    }

    async fn list_tools(&self, connection: &Connection) -> Result<(), Failure> {
        self.log.tools_changed.store(false, Ordering::Relaxed);
        let definitions = connection.list("tools/list", "tools").await?;
        let redacted = secrets::known().redact_json(Value::from(definitions).to_string());
        let catalogue = Arc::new(Catalogue::new(serde_json::from_str(&redacted).unwrap_or_default()));
        *locked(&self.catalogue) = Some(Some(catalogue.clone()));
        self.changes.send_replace(());
        let file = self.cache_file();
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || files::store(&file, &catalogue.definitions())).await
        {
            tracing::warn!("the catalogue is not cached: {error:#}");
        }
        Ok(())
    }

    /// The tools as last seen, by this process or an earlier one. Starts nothing.
    pub fn known_catalogue(&self) -> Option<Arc<Catalogue>> {
        let cached = || {
            let file = self.cache_file();
            let is_fresh = file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age < MAX_CACHE_AGE);
            Some(Arc::new(Catalogue::new(files::load(&file).ok()?.filter(|_| is_fresh && self.spec.is_trusted())?)))
        };
        locked(&self.catalogue).get_or_insert_with(cached).clone()
    }

    /// The tools that the running server has now.
    pub async fn live_catalogue(self: &Arc<Self>) -> Result<Arc<Catalogue>> {
        let attempt = self.attempt(Duration::ZERO)?;
        // The lock is fair, so calls that wait for the start keep their order.
        let _one_at_a_time = self.listing.lock().await;
        let connection = attempt.outcome.await.map_err(|reason| anyhow!(reason))?;
        if self.log.tools_changed.load(Ordering::Relaxed) {
            // If this fails the old list serves, and a call will show what is wrong.
            let _ = tokio::time::timeout(SEARCH_PATIENCE, self.list_tools(&connection)).await;
        }
        Ok(self.known_catalogue().unwrap_or_default())
    }

    /// The tools, if they are known and no change has been announced.
    pub fn settled_catalogue(&self) -> Option<Arc<Catalogue>> {
        self.known_catalogue().filter(|_| !self.log.tools_changed.load(Ordering::Relaxed))
    }

    /// The tools, starting the server only if they are not known.
    pub async fn catalogue(self: &Arc<Self>) -> Result<Arc<Catalogue>> {
        match self.settled_catalogue() {
            Some(catalogue) => Ok(catalogue),
            None => self.live_catalogue().await,
        }
    }

    /// Like [`Self::catalogue`], but gives up on a slow or failing server.
    pub async fn catalogue_for_search(self: &Arc<Self>) -> Result<Arc<Catalogue>> {
        if self.known_catalogue().is_none() {
            let attempt = self.attempt(FAILURE_MEMORY)?;
            let outcome = tokio::time::timeout_at(attempt.began + SEARCH_PATIENCE, attempt.outcome).await;
            outcome?.map_err(|reason| anyhow!(reason))?;
        }
        self.catalogue().await
    }

    pub async fn request(self: &Arc<Self>, method: &str, params: Map<String, Value>, asker: &Asker) -> Result<Value> {
        *locked(&self.handler.asker) = Some(asker.clone());
        self.once_more_if_unread(|connection| {
            let params = params.clone();
            async move { connection.request(method, params, Some(asker)).await }
        })
        .await
    }

    pub async fn list(self: &Arc<Self>, method: &str, key: &str) -> Result<Vec<Value>> {
        self.once_more_if_unread(|connection| async move { connection.list(method, key).await }).await
    }

    async fn once_more_if_unread<T, F>(self: &Arc<Self>, send: impl Fn(Arc<Connection>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let connection = self.connect().await?;
        let mut result = send(connection.clone()).await;
        if let Err(Failure::Unread(_) | Failure::Unauthorized { .. }) = result {
            // Other calls may have met the same failure, and one of them connected again.
            locked(&self.attempt)
                .take_if(|attempt| matches!(attempt.outcome.peek(), Some(Ok(now)) if Arc::ptr_eq(now, &connection)));
            result = send(self.connect().await?).await;
        }
        result.map_err(|failure| match failure {
            Failure::Answered { message, .. } => anyhow!(secrets::known().redact(&message)),
            other => {
                self.changes.send_replace(());
                self.explain("failed", other)
            }
        })
    }

    fn explain(&self, what: &str, failure: Failure) -> anyhow::Error {
        let name = &self.spec.name;
        let mut message = format!("the server {name} {what}: {failure}");
        if let Failure::Unauthorized { .. } = failure {
            let name = shlex::try_quote(name).unwrap_or_default();
            message += &format!(". The user must run `sandbook login {name}`, or correct the entry's headers");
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

    pub async fn sign_in(self: &Arc<Self>, own: OwnClient, visit: impl FnOnce(&str)) -> Result<()> {
        self.check_trust()?;
        let Launch::Remote { url, headers, .. } = &self.spec.launch else {
            return Err(anyhow!("{} is a local program, and only remote servers have a sign-in", self.spec.name));
        };
        let has_own_key = headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"));
        ensure!(!has_own_key, "its entry has an Authorization header, which would be used instead. Remove that first");
        let challenge = match tokio::time::timeout(START_TIMEOUT, self.start()).await {
            Ok(Err(Failure::Unauthorized { challenge })) => challenge,
            _ => None,
        };
        Tokens::of(&self.paths.state, url).sign_in(challenge.as_deref(), own, visit).await
    }
}
