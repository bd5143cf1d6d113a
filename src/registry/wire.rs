//! What crosses a session's socket, as JSON lines: its greeting, one [`Request`], and after a join, ops and notices.
//!
//! Every version of sandbook must be able to read every other's greeting, and to ask it to stop.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::clients;
use crate::config::{Settings, variable};
use crate::protocol::{Hello, Status};
use crate::util::files;

/// Both ends of a join must be this version: one that skipped a field it does not know could be skipping a rule.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/4");
const EXTRA_SERVERS: &str = "MCP_SERVERS_CONFIG";

/// A running session, as it greets whoever connects.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Running {
    pub version: String,
    pub socket: PathBuf,
    pub workspace: PathBuf,
    pub name: Option<String>,
    pub started_ms: u64,
    #[serde(deserialize_with = "or_default")]
    pub status: Status,
    pub settings: BTreeMap<String, String>,
    /// Why it cannot be joined, as the rest of a sentence about it.
    #[serde(skip)]
    pub obstacle: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Join {
        hello: Hello,
        /// The session is not idle while this link lasts.
        holds: bool,
        /// From now on, if the session is named.
        idle_timeout: Option<Duration>,
    },
    /// The connection closes when the session has ended.
    Stop,
}

fn or_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Status, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

/// The variables that are set here and lead to servers or their rules, as digests, since some hold whole configs.
fn discovery_variables(with_clients: bool) -> impl Iterator<Item = (String, String)> {
    // Every process finds the folder that `XDG_CONFIG_HOME` once named.
    let of_clients =
        clients::place_variables().into_iter().filter(move |&name| with_clients && name != "XDG_CONFIG_HOME");
    let names = of_clients.filter(|&name| name != EXTRA_SERVERS).chain([EXTRA_SERVERS]);
    names.filter_map(|name| Some((name.to_owned(), files::digest(variable(name)?))))
}

impl Running {
    pub fn new(socket: PathBuf, name: Option<String>, settings: &Settings) -> Self {
        Self {
            version: VERSION.into(),
            socket,
            workspace: settings.paths.workspace.to_string_lossy().into_owned().into(),
            name,
            started_ms: files::unix_milliseconds(),
            settings: settings.of_session().into_iter().chain(discovery_variables(true)).collect(),
            ..Self::default()
        }
    }

    /// Why a process with these settings cannot join, as the rest of a sentence about the session. For one that
    /// `serves_a_client`, the session must also see that client's rules.
    pub fn refusal(&self, settings: &Settings, serves_a_client: bool) -> Option<String> {
        let differs = |(name, value): &(String, String)| self.settings.get(name) != Some(value);
        let given = settings.of_session().into_iter().filter(|(name, _)| settings.given.contains(&name.as_str()));
        let flags = given.filter(differs).map(|(name, _)| format!("--{name}"));
        let variables = discovery_variables(serves_a_client).filter(differs).map(|(name, _)| name);
        let ignored: Vec<_> = flags.chain(variables).collect();
        let conflict = || format!("runs with another {} than this process was given", ignored.join(" and "));
        self.obstacle.clone().or_else(|| (!ignored.is_empty()).then(conflict))
    }
}

pub struct Reader(BufReader<OwnedReadHalf>);
pub struct Writer(OwnedWriteHalf);

pub fn halves(stream: UnixStream) -> Result<(Reader, Writer)> {
    ensure!(stream.peer_cred()?.uid() == nix::unistd::geteuid().as_raw(), "the other end belongs to another user");
    let (reader, writer) = stream.into_split();
    Ok((Reader(BufReader::new(reader)), Writer(writer)))
}

impl Reader {
    /// `None` once the other end has gone, even in the middle of a line.
    pub async fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut line = Vec::new();
        let is_whole = self.0.read_until(b'\n', &mut line).await.is_ok() && line.ends_with(b"\n");
        Ok(is_whole.then(|| serde_json::from_slice(&line)).transpose()?)
    }
}

impl Writer {
    pub async fn write(&mut self, message: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        Ok(self.0.write_all(&line).await?)
    }
}
