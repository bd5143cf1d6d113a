//! The HTTP service's Python sessions: a default one, and those that clients name.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use crate::locked;
use crate::session::socket::{self, Listener};
use crate::session::{Hello, Link, Resources, Role, Rules, Session, Sessions};

type Hosted = (Session, Option<Listener>);

pub struct Pool {
    resources: Resources,
    pub default: Session,
    _default_listener: Option<Listener>,
    named: Arc<Mutex<HashMap<String, Hosted>>>,
    most: usize,
    idle: Duration,
}

fn host(resources: &Resources, name: Option<&str>) -> Hosted {
    let session = Session::start(resources.clone());
    let listener = socket::listen(&session, &resources.settings, name);
    (session, listener.inspect_err(|error| tracing::warn!("no screen can attach: {error:#}")).ok())
}

impl Pool {
    pub fn new(resources: Resources, most: usize, idle: Duration) -> Self {
        let (default, _default_listener) = host(&resources, None);
        Self { resources, default, _default_listener, named: Arc::default(), most, idle }
    }

    pub fn session(&self, name: Option<&str>) -> Result<Session> {
        let Some(name) = name else { return Ok(self.default.clone()) };
        let mut named = locked(&self.named);
        if let Some((session, _)) = named.get(name) {
            return Ok(session.clone());
        }
        ensure!(
            named.len() < self.most,
            "There are {} named sessions already (--max-sessions). Use one of them, or wait until one is idle.",
            self.most
        );
        let hosted = host(&self.resources, Some(name));
        tokio::spawn(reap_when_idle(hosted.0.clone(), name.to_owned(), Arc::downgrade(&self.named), self.idle));
        Ok(named.entry(name.to_owned()).or_insert(hosted).0.clone())
    }

    pub fn count(&self) -> usize {
        locked(&self.named).len() + 1
    }

    pub async fn close(&self) {
        let named: Vec<_> = locked(&self.named).drain().map(|(_, (session, _))| session).collect();
        futures::future::join_all(named.iter().chain([&self.default]).map(Session::stop)).await;
    }
}

async fn reap_when_idle(session: Session, name: String, named: Weak<Mutex<HashMap<String, Hosted>>>, idle: Duration) {
    let mut status = session.status.clone();
    loop {
        match tokio::time::timeout(idle, status.changed()).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => return,
            Err(_) if status.borrow().busy || status.borrow().screens > 0 => {}
            Err(_) => break,
        }
    }
    tracing::info!("removing the idle session {name:?}");
    named.upgrade().map(|named| locked(&named).remove(&name));
    session.stop().await;
}

#[async_trait]
impl Sessions for Pool {
    async fn link(&self, name: Option<&str>) -> Result<Link> {
        Ok(self.session(name)?.link(Hello { role: Role::Agent, rules: Rules::default() }))
    }
}
