//! The sessions of other processes: finding, joining and stopping them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::sync::mpsc;

use super::directory::{self, Scope};
use super::wire::{self, Reader, Request, Running, VERSION, Writer};
use crate::config::Paths;
use crate::protocol::{Hello, Notice, Role, Rules};
use crate::session::Link;

/// For a session that is only looked at, and for one that is needed.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// An engine may be slow to remove a container.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// Notices. The rest wait in the session, which bounds them by their size.
const READ_AHEAD: usize = 256;

struct Connection {
    running: Running,
    reader: Reader,
    writer: Writer,
}

/// `None` if the session has ended.
async fn greet(socket: &Path, timeout: Duration) -> Result<Option<Connection>> {
    let Some(stream) = directory::connect(socket).await? else { return Ok(None) };
    let process = stream.peer_cred()?.pid().map_or("its process".into(), |pid| format!("process {pid}"));
    let (mut reader, writer) = wire::halves(stream)?;
    let (running, obstacle) = match tokio::time::timeout(timeout, reader.read::<Running>()).await {
        Ok(Ok(None)) => return Ok(None),
        Ok(Ok(Some(running))) if running.version == VERSION => (running, None),
        Ok(greeting) => {
            let running = greeting.ok().flatten().unwrap_or_default();
            let theirs = if running.version.is_empty() { "unknown" } else { &running.version };
            let obstacle = format!("belongs to another version of sandbook ({theirs} in {process}; this is {VERSION})");
            (running, Some(obstacle))
        }
        Err(_) => (Running::default(), Some(format!("does not answer: {process} may be suspended"))),
    };
    Ok(Some(Connection { running: Running { socket: socket.into(), obstacle, ..running }, reader, writer }))
}

/// `None` if the session has ended.
pub async fn probe(socket: &Path) -> Option<Running> {
    Some(greet(socket, PROBE_TIMEOUT).await.ok()??.running)
}

/// The sessions of a scope, newest first.
pub async fn find(paths: &Paths, scope: Scope<'_>) -> Vec<Running> {
    let workspace = PathBuf::from(&*paths.workspace.to_string_lossy());
    let look = async |socket: PathBuf| {
        let is_needed = matches!(scope, Scope::Name { .. });
        let mut running = greet(&socket, if is_needed { CONNECT_TIMEOUT } else { PROBE_TIMEOUT }).await.ok()??.running;
        if running.version.is_empty() {
            // It has said nothing of itself, so only its socket's name can place it.
            running.workspace = directory::is_in(&socket, paths, Scope::Workspace).then(|| workspace.clone())?;
            return Some(running);
        }
        let belongs = match scope {
            Scope::Everywhere => true,
            _ if running.workspace != workspace => false,
            Scope::Workspace => true,
            Scope::Named => running.name.is_some(),
            Scope::Name { name, .. } => running.name.as_deref() == Some(name),
        };
        belongs.then_some(running)
    };
    let looks: Vec<_> = directory::sockets(paths, scope).into_iter().map(look).collect();
    let mut sessions: Vec<_> = join_all(looks).await.into_iter().flatten().collect();
    sessions.sort_by_key(|running| std::cmp::Reverse(running.started_ms));
    sessions
}

/// `None` if the session has ended.
pub async fn join(socket: &Path, request: &Request) -> Result<Option<Link>> {
    let Some(Connection { running, mut reader, mut writer }) = greet(socket, CONNECT_TIMEOUT).await? else {
        return Ok(None);
    };
    if let Some(obstacle) = running.obstacle {
        bail!("The session {obstacle}.");
    }
    if writer.write(request).await.is_err() {
        return Ok(None);
    }
    let (ops, mut outgoing) = mpsc::unbounded_channel();
    let (incoming, notices) = mpsc::channel(READ_AHEAD);
    tokio::spawn(async move {
        while let Some(op) = outgoing.recv().await {
            writer.write(&op).await?;
        }
        anyhow::Ok(())
    });
    tokio::spawn(async move {
        while let Some(notice) = reader.read().await? {
            incoming.send(notice).await?;
        }
        anyhow::Ok(())
    });
    Ok(Some(Link { ops, notices }))
}

/// The file in which a running session is recorded. It is made at the first cell.
pub async fn journal_of(socket: &Path) -> Result<PathBuf> {
    let hello = Hello { role: Role::Screen, rules: Rules::default(), resume: false };
    let link = join(socket, &Request::Join { hello, holds: false, idle_timeout: None }).await?;
    match link.context("That session has ended.")?.notices.recv().await {
        Some(Notice::History { journal, .. }) => Ok(journal),
        _ => bail!("That session has ended."),
    }
}

/// Returns when the session's sandbox is gone. An error is the rest of a sentence about the session.
pub async fn stop(socket: &Path) -> Result<()> {
    let Some(Connection { running, mut reader, mut writer }) = greet(socket, CONNECT_TIMEOUT).await? else {
        return Ok(());
    };
    if let Some(obstacle) = running.obstacle
        && running.version.is_empty()
    {
        bail!("{obstacle}. End that process instead");
    }
    // It may be ending already.
    let _ = writer.write(&Request::Stop).await;
    tokio::time::timeout(STOP_TIMEOUT, reader.read::<()>()).await.ok().context("has not ended yet")?.map(drop)
}
