//! Finding, starting, joining and ending sessions, for every command alike. Each session listens on a socket, in
//! this process or in a `host` process of its own.

mod directory;
pub mod host;
mod hosted;
mod own;
mod remote;
#[cfg(test)]
mod tests;
mod usage;
mod wire;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use directory::Claim;
pub use directory::Scope;
use host::Host;
use own::OwnSessions;
pub use own::TooMany;
pub use remote::{find, journal_of, stop};
use tokio::time::Instant;
pub use usage::Usage;
use wire::Request;
pub use wire::Running;

use crate::config::Settings;
use crate::protocol::{Hello, Role};
use crate::session::{Link, Resources};
use crate::util::locked;

pub const DEFAULT_MAX_NAMED: usize = 64;
/// How long a name may stay claimed by a session that is starting or ending.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(60);
const CLAIM_PAUSE: Duration = Duration::from_millis(20);

/// The command that this process runs. It decides where the sessions that it starts live.
#[derive(Clone, Copy, PartialEq)]
pub enum ProcessKind {
    Headless,
    /// Its sessions are in other processes, so that suspending it holds up no agent.
    Screen,
    /// The sessions that its clients name are in this process.
    Service {
        most_named: usize,
    },
    Run,
}

pub struct Registry {
    resources: Resources,
    process_kind: ProcessKind,
    own: OwnSessions,
    current: tokio::sync::Mutex<CurrentSessions>,
    remark: Mutex<Option<String>>,
    /// The sessions that have been told of `--resume`.
    resumed: Mutex<HashSet<PathBuf>>,
}

/// Sessions, each by its socket.
#[derive(Default)]
struct CurrentSessions {
    /// Where the agents of this process go, without `--session`.
    home: Option<PathBuf>,
    /// What the screen shows instead.
    away: Option<PathBuf>,
}

impl Registry {
    /// Starts and joins nothing until a link is asked for.
    pub fn new(resources: Resources, process_kind: ProcessKind) -> Arc<Self> {
        Arc::new(Self {
            resources,
            process_kind,
            own: OwnSessions::default(),
            current: Default::default(),
            remark: Mutex::default(),
            resumed: Mutex::default(),
        })
    }

    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    fn settings(&self) -> &Settings {
        &self.resources.settings
    }

    /// What the user should hear, once, of a session that was not joined.
    pub fn take_remark(&self) -> Option<String> {
        locked(&self.remark).take()
    }

    /// A link to the session of `--session`, else to the one that this process has joined or started.
    pub async fn link_as(&self, role: Role) -> Result<Link> {
        match &self.settings().session {
            Some(name) => Ok(self.link_named(name, role).await?.1),
            None => self.link_home(&mut self.current.lock().await.home, role).await,
        }
    }

    /// For an agent that may name a session of its own.
    pub async fn link_agent(&self, name: Option<&str>) -> Result<Link> {
        match name {
            Some(name) => Ok(self.link_named(name, Role::Agent).await?.1),
            None => self.link_as(Role::Agent).await,
        }
    }

    async fn link_home(&self, home: &mut Option<PathBuf>, role: Role) -> Result<Link> {
        if let Some(link) = self.link_if_running(home.as_deref(), role).await? {
            return Ok(link);
        }
        if self.process_kind == ProcessKind::Headless {
            // Only a session that a person is watching is shared.
            let demo = self.settings().demo;
            let mut others = find(&self.settings().paths, Scope::Workspace).await;
            others.retain(|other| other.status.screens > 0 && (other.status.demo || !demo));
            *home = self.joinable(others).into_iter().next();
            if let Some(link) = self.link_if_running(home.as_deref(), role).await? {
                return Ok(link);
            }
        }
        let socket = home.insert(self.start_own(&self.settings().paths.workspace).await?);
        self.link_if_running(Some(socket), role).await?.context("the session ended as it started")
    }

    fn refusal_of(&self, other: &Running) -> Option<String> {
        other.refusal(self.settings(), self.process_kind == ProcessKind::Headless)
    }

    /// The sockets of those that can be joined.
    fn joinable(&self, others: Vec<Running>) -> Vec<PathBuf> {
        let mut sockets = Vec::new();
        for other in others {
            let Some(refusal) = self.refusal_of(&other) else {
                sockets.push(other.socket);
                continue;
            };
            let remark = format!("A session of this workspace was not joined: it {refusal}.");
            tracing::warn!("{remark}");
            // An agent with settings of its own is meant to be apart.
            if self.process_kind == ProcessKind::Screen || other.obstacle.is_some() {
                *locked(&self.remark) = Some(remark);
            }
        }
        if !sockets.is_empty() {
            self.take_remark();
        }
        sockets
    }

    async fn start_own(&self, workspace: &Path) -> Result<PathBuf> {
        if self.process_kind == ProcessKind::Screen {
            match self.own.start_in_child(workspace).await {
                // With a full disk there is no socket to be had, and the notebook still opens.
                Err(error) if workspace == self.settings().paths.workspace => {
                    tracing::warn!("hosting the session in the screen's process: {error:#}");
                }
                started => return started,
            }
        }
        self.own.start_here(&self.resources, self.process_kind == ProcessKind::Run)
    }

    async fn link_if_running(&self, socket: Option<&Path>, role: Role) -> Result<Option<Link>> {
        let Some(socket) = socket else { return Ok(None) };
        let settings = self.settings();
        let hello = Hello { role, rules: settings.rules(), resume: self.asks_to_resume(socket) };
        if let Some(hosted) = self.own.here(|hosted| hosted.socket() == socket).pop() {
            return Ok(Some(hosted.link(hello)));
        }
        // A client over HTTP seldom says that it has left.
        let holds = role != Role::Agent || self.process_kind == ProcessKind::Headless;
        let idle_timeout = settings.given.contains(&"idle-timeout").then_some(settings.idle_timeout);
        remote::join(socket, &Request::Join { hello, holds, idle_timeout }).await
    }

    /// Once of each session. A screen asks only its first, since the person chooses what the later ones hold.
    fn asks_to_resume(&self, socket: &Path) -> bool {
        let mut resumed = locked(&self.resumed);
        self.settings().resume
            && (self.process_kind != ProcessKind::Screen || resumed.is_empty())
            && resumed.insert(socket.into())
    }

    async fn link_named(&self, name: &str, role: Role) -> Result<(PathBuf, Link)> {
        let deadline = Instant::now() + CLAIM_TIMEOUT;
        let mut started = None;
        loop {
            let socket = self.locate(name).await?;
            if let Some(link) = self.link_if_running(socket.as_deref(), role).await? {
                // Until now this kept a session with a short idle timeout from ending.
                drop(started);
                return Ok((socket.unwrap_or_default(), link));
            }
            ensure!(Instant::now() < deadline, "The session {name:?} is claimed by a process that does not answer.");
            match self.start_named(name).await? {
                Start::InProcess => {}
                Start::InHost(host) => started = Some(host),
                Start::Claimed => tokio::time::sleep(CLAIM_PAUSE).await,
            }
        }
    }

    /// The socket of a named session. It is an error if it runs and cannot be joined.
    async fn locate(&self, name: &str) -> Result<Option<PathBuf>> {
        if let Some(hosted) = self.own.here(|hosted| hosted.name() == Some(name)).pop() {
            return Ok(Some(hosted.socket().into()));
        }
        let settings = self.settings();
        let Some(running) = find(&settings.paths, Scope::Name { name, demo: settings.demo }).await.pop() else {
            return Ok(None);
        };
        if let Some(refusal) = self.refusal_of(&running) {
            let word = shlex::try_quote(name).unwrap_or_default();
            bail!("The session {name:?} {refusal}. Choose another name, or end it with `sandbook stop {word}`.");
        }
        Ok(Some(running.socket))
    }

    async fn start_named(&self, name: &str) -> Result<Start> {
        let settings = self.settings();
        let is_a_clients = settings.session.as_deref() != Some(name);
        let claim = match Claim::take(settings, name) {
            Ok(None) => return Ok(Start::Claimed),
            taken => taken,
        };
        if is_a_clients && let ProcessKind::Service { most_named } = self.process_kind {
            // A service whose home folder is read-only still has names, for its own clients.
            self.own.start_named(&self.resources, name, claim.unwrap_or_default(), most_named)?;
            return Ok(Start::InProcess);
        }
        let failed = || format!("cannot start the session {name:?}");
        drop(claim.with_context(failed)?);
        if is_a_clients {
            ensure!(find(&settings.paths, Scope::Named).await.len() < DEFAULT_MAX_NAMED, TooMany(DEFAULT_MAX_NAMED));
        }
        let host = Host::launch(&settings.paths.workspace, Some(name)).await.with_context(failed)?;
        Ok(host.map_or(Start::Claimed, Start::InHost))
    }

    /// Starts the session of this name, unless it is running.
    pub async fn provide(&self, name: &str) -> Result<()> {
        match self.locate(name).await? {
            Some(_) => Ok(()),
            None => self.link_named(name, Role::Agent).await.map(drop),
        }
    }

    /// Makes an unnamed session of the workspace the screen's home, if one suits. Returns how many did.
    pub async fn join_running_session(&self) -> usize {
        let mut others = find(&self.settings().paths, Scope::Workspace).await;
        let named = others.iter().find_map(|other| other.name.clone());
        others.retain(|other| other.name.is_none() && !other.status.demo);
        let sockets = self.joinable(others);
        if sockets.is_empty()
            && let Some(name) = named
        {
            locked(&self.remark).get_or_insert(format!("The session {name:?} is running too. Ctrl+O attaches to it."));
        }
        self.current.lock().await.home = sockets.first().cloned();
        sockets.len()
    }

    /// The screen's link to the session that it shows, or if that has ended, to a new one of its own.
    pub async fn watch(&self) -> Result<Link> {
        let CurrentSessions { home, away } = &mut *self.current.lock().await;
        match (away, &self.settings().session) {
            (None, None) => self.link_home(home, Role::Screen).await,
            (away @ None, Some(name)) => {
                let (socket, link) = self.link_named(name, Role::Screen).await?;
                *away = Some(socket);
                Ok(link)
            }
            // A named session is not started again here, or it could not be stopped while a screen shows it.
            (Some(socket), _) => match self.link_if_running(Some(socket), Role::Screen).await? {
                Some(link) => Ok(link),
                None => {
                    *socket = self.start_own(&self.settings().paths.workspace).await?;
                    self.link_if_running(Some(socket), Role::Screen).await?.context("the session ended as it started")
                }
            },
        }
    }

    /// The socket of the session that the screen shows.
    pub async fn watched(&self) -> Option<PathBuf> {
        let current = self.current.lock().await;
        current.away.clone().or(current.home.clone())
    }

    /// From its next [`Self::watch`], the screen shows this running session.
    pub async fn attach(&self, socket: &Path) -> Result<()> {
        if self.own.here(|hosted| hosted.socket() == socket).is_empty()
            && let Some(obstacle) = remote::probe(socket).await.context("That session has ended.")?.obstacle
        {
            bail!("That session {obstacle}.");
        }
        self.switch_to(socket.into()).await;
        Ok(())
    }

    /// From its next [`Self::watch`], the screen shows a new session.
    pub async fn open(&self, workspace: &Path) -> Result<()> {
        self.switch_to(self.start_own(workspace).await?).await;
        Ok(())
    }

    /// Home stays, with its variables and the HTTP endpoint. Any other session that the screen made is let go.
    async fn switch_to(&self, socket: PathBuf) {
        let mut current = self.current.lock().await;
        let away = Some(socket).filter(|socket| current.home.as_ref() != Some(socket));
        if let Some(left) =
            std::mem::replace(&mut current.away, away.clone()).filter(|left| Some(left) != away.as_ref())
        {
            self.own.release(&left).await;
        }
    }

    /// The agents that would lose their variables if this process ended.
    pub async fn dependants(&self) -> Vec<String> {
        let mut sessions: Vec<_> = self.own.here(|_| true).iter().map(hosted::Hosted::describe).collect();
        for socket in self.own.in_children().await {
            sessions.extend(remote::probe(&socket).await);
        }
        sessions.into_iter().flat_map(|running| running.status.agents).collect()
    }

    /// How many sessions this process has, or 1 if it only uses another's.
    pub fn count(&self) -> usize {
        self.own.here(|_| true).len().max(1)
    }

    /// Ends the sessions that belong to this process, and lets go of its servers.
    pub async fn close(&self) {
        self.own.close().await;
        self.resources.upstream.disconnect();
    }
}

enum Start {
    InProcess,
    InHost(Host),
    /// Another is starting or ending a session of that name.
    Claimed,
}
