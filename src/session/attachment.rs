//! Which session this process is in: another's if one suits, else its own.

use std::path::{Path, PathBuf};

use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::Mutex;

use super::socket::{self, Greeting, Listener};
use super::{Hello, Link, Resources, Role, Rules, Session, Sessions};

pub struct Attachment {
    pub resources: Resources,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    joined: Option<PathBuf>,
    /// It goes on for its agents while the screen looks at another.
    own: Option<(Session, Option<Listener>)>,
}

impl Attachment {
    /// Hosts a session when the first link is asked for.
    pub fn hosting(resources: Resources) -> Self {
        Self { resources, state: Mutex::default() }
    }

    /// Joins the newest session that suits and that `wanted` accepts. Also returns how many there were.
    pub async fn joining(resources: Resources, wanted: impl Fn(&Greeting) -> bool) -> (Self, usize) {
        let mut sessions = socket::live_sessions(&resources.settings).await;
        sessions.retain(|greeting| greeting.suits(&resources.settings) && wanted(greeting));
        let joined = sessions.first().map(|greeting| greeting.socket.clone());
        (Self { resources, state: Mutex::new(State { joined, own: None }) }, sessions.len())
    }

    /// Later links go to this session, or with `None`, to the process's own.
    pub async fn switch_to(&self, socket: Option<&Path>) {
        self.state.lock().await.joined = socket.map(Path::to_owned);
    }

    /// The socket of the session that links go to.
    pub async fn current(&self) -> Option<PathBuf> {
        let state = self.state.lock().await;
        state.joined.clone().or_else(|| Some(state.own.as_ref()?.1.as_ref()?.path.clone()))
    }

    /// The agents that would lose their variables if this process ended.
    pub async fn dependants(&self) -> Vec<String> {
        self.state.lock().await.own.iter().flat_map(|(session, _)| session.status.borrow().agents.clone()).collect()
    }

    /// If the joined session has gone, this process hosts one from then on.
    pub async fn link_as(&self, role: Role) -> Link {
        let hello = Hello { role, rules: Rules::of(&self.resources.settings) };
        let mut state = self.state.lock().await;
        if let Some(path) = &state.joined {
            match socket::join(path, &hello).await {
                Ok(link) => return link,
                Err(error) => tracing::info!("hosting a session, since the other cannot be joined: {error:#}"),
            }
            state.joined = None;
        }
        let host = || {
            let session = Session::start(self.resources.clone());
            let listener = socket::listen(&session, &self.resources.settings, None);
            (
                session,
                listener.inspect_err(|error| tracing::warn!("no other process can join this session: {error:#}")).ok(),
            )
        };
        state.own.get_or_insert_with(host).0.link(hello)
    }

    pub async fn close(&self) {
        if let Some((session, listener)) = self.state.lock().await.own.take() {
            drop(listener);
            session.stop().await;
        }
    }
}

#[async_trait]
impl Sessions for Attachment {
    async fn link(&self, name: Option<&str>) -> Result<Link> {
        anyhow::ensure!(name.is_none(), "only `sandbook serve` has named sessions");
        Ok(self.link_as(Role::Agent).await)
    }
}
