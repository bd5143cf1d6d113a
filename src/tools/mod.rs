//! The user's servers: starting them, calling their tools, and describing those. Each protocol is behind the trait in
//! `source`, and `known_tools` alone decides which tools are withheld.

mod argument_errors;
mod binding;
mod call;
pub mod catalogue;
mod cell_value;
pub mod docs;
mod failure;
mod http;
mod known_tools;
mod log;
mod mcp;
mod openapi;
mod report;
mod risk;
mod schema;
mod server;
mod source;
mod trusted_tools;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
pub use call::PreparedCall;
pub use cell_value::CellValue;
pub use mcp::{SignIn, janitor};
pub use risk::Risk;
pub use server::Server;
pub use source::{Elicitation, ElicitationSender, ListKind};
use tokio::sync::watch;

use crate::clients::discovery::{Discovery, Spec};
use crate::config::Settings;
use crate::util::{locked, python_syntax, secrets, text};

const REFRESH_INTERVAL: Duration = Duration::from_millis(20);

/// A server with the variable that cells know it by.
#[derive(Clone)]
pub struct NamedServer {
    pub server: Arc<Server>,
    pub variable: String,
}

pub struct Servers {
    settings: Settings,
    current: Mutex<Arc<ServerSet>>,
    /// Locked throughout a refresh, so that a slow reading of the files never replaces a later one.
    refreshing: Mutex<()>,
    refreshed_for_calls: tokio::sync::Mutex<Option<Instant>>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct ServerSet {
    discovery: Discovery,
    servers: Vec<NamedServer>,
    /// For names and aliases alike.
    variables: BTreeMap<String, String>,
}

impl Servers {
    pub fn discover(settings: &Settings) -> Result<Arc<Self>> {
        Ok(Self::new(settings, Discovery::run(settings)?))
    }

    pub fn of(settings: &Settings, specs: Vec<Spec>) -> Arc<Self> {
        Self::new(settings, Discovery::of(specs))
    }

    fn new(settings: &Settings, discovery: Discovery) -> Arc<Self> {
        let servers = Self {
            settings: settings.clone(),
            current: Mutex::default(),
            refreshing: Mutex::default(),
            refreshed_for_calls: Default::default(),
            changes: Default::default(),
        };
        servers.replace_servers(discovery);
        Arc::new(servers)
    }

    fn current(&self) -> Arc<ServerSet> {
        locked(&self.current).clone()
    }

    /// Reads the config files again if one has changed. Servers whose entries are the same keep running.
    /// It waits for the disk, and needs no runtime.
    pub fn refresh(&self) {
        let _one_at_a_time = locked(&self.refreshing);
        let current = self.current();
        for NamedServer { server, .. } in &current.servers {
            if server.tools.reload_trust() {
                self.changes.send_replace(());
            }
        }
        if current.discovery.is_outdated() {
            match current.discovery.run_again(&self.settings) {
                Ok(discovery) => self.replace_servers(discovery),
                Err(error) => tracing::warn!("keeping the servers as they were: {error:#}"),
            }
        }
    }

    /// Whether [`Self::refresh`] would change nothing. It reads only the files' times, which is quicker than waking
    /// another thread.
    pub fn is_up_to_date(&self) -> bool {
        let current = self.current();
        let is_settled = |named: &NamedServer| !named.server.tools.may_have_new_trust();
        // A refresh that is under way may not have retired the old servers yet.
        current.servers.iter().all(is_settled) && !current.discovery.is_outdated() && self.refreshing.try_lock().is_ok()
    }

    /// For calls, which may come by the thousand. The lock is fair, which keeps them in order.
    async fn refresh_throttled(self: &Arc<Self>) {
        let mut last = self.refreshed_for_calls.lock().await;
        if last.is_none_or(|last| last.elapsed() > REFRESH_INTERVAL) {
            if !self.is_up_to_date() {
                let servers = self.clone();
                let _ = tokio::task::spawn_blocking(move || servers.refresh()).await;
            }
            *last = Some(Instant::now());
        }
    }

    fn replace_servers(&self, mut discovery: Discovery) {
        let before = self.current();
        let specs = std::mem::take(&mut discovery.specs);
        for spec in specs.iter().filter(|spec| spec.is_trusted()) {
            secrets::remember(&spec.secrets);
        }
        let names: Vec<_> = specs
            .iter()
            .map(|spec| &spec.name)
            .chain(specs.iter().flat_map(|spec| &spec.aliases))
            .map(String::as_str)
            .collect();
        secrets::remember_names(names.iter().copied());
        let variables: BTreeMap<_, _> =
            names.iter().map(|&name| name.to_owned()).zip(python_syntax::server_variables(&names)).collect();
        let named = |spec: Spec| {
            let variable = variables.get(&spec.name).cloned().unwrap_or_default();
            let running = before.servers.iter().find(|old| old.server.spec == spec).map(|old| old.server.clone());
            NamedServer {
                server: running.unwrap_or_else(|| Arc::new(Server::new(spec, &self.settings, self.changes.clone()))),
                variable,
            }
        };
        let servers = specs.into_iter().map(named).collect();
        *locked(&self.current) = Arc::new(ServerSet { discovery, servers, variables });
        for NamedServer { server, .. } in &before.servers {
            match self.find(&server.spec.name) {
                Ok(now) if Arc::ptr_eq(&now.server, server) => {}
                Ok(_) => server.supersede(),
                Err(gone) => server.retire(gone.to_string()),
            }
        }
        self.changes.send_replace(());
    }

    /// Fires when a server's state or catalogue changes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn servers(&self) -> Vec<NamedServer> {
        self.current().servers.clone()
    }

    pub fn variables(&self) -> BTreeMap<String, String> {
        self.current().variables.clone()
    }

    /// By its name, an alias, or the Python spelling of either.
    pub fn find(&self, wanted: &str) -> Result<NamedServer> {
        let current = self.current();
        let by_variable = || {
            current
                .variables
                .iter()
                .find(|(_, variable)| *variable == wanted || variable.strip_prefix("mcp_") == Some(wanted))
        };
        let name = current.variables.get_key_value(wanted).or_else(by_variable).map(|pair| pair.0);
        let is_it = |named: &&NamedServer| {
            name.is_some_and(|name| named.server.spec.name == *name || named.server.spec.aliases.contains(name))
        };
        if let Some(named) = current.servers.iter().find(is_it) {
            return Ok(named.clone());
        }
        let missing = format!("there is no server {}", python_syntax::quoted(&text::shorten(wanted, 200)));
        if let Some(skipped) = current.discovery.skipped.iter().find(|skipped| skipped.name == wanted) {
            bail!("{missing}: its entry in {} is skipped ({})", skipped.source, skipped.reason);
        }
        let all = || current.variables.keys().map(String::as_str);
        let near = Some(text::nearest(wanted, all()))
            .filter(|near| !near.is_empty())
            .unwrap_or_else(|| all().take(30).collect());
        match &near.iter().map(|&name| format!("{name} ({})", current.variables[name])).collect::<Vec<_>>()[..] {
            [] => bail!("{missing}, and none is configured"),
            listed => bail!("{missing}. Nearest: {}", listed.join(", ")),
        }
    }

    pub fn disconnect(&self) {
        for named in &self.current().servers {
            named.server.disconnect();
        }
    }
}
