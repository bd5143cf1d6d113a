//! The sessions that a workspace has on disk, and how long they are kept.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};

use super::{Event, Notebook, journal};
use crate::text;

const MAX_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_SESSIONS: usize = 100;
const MAX_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
pub struct StoredSession {
    pub id: String,
    pub folder: PathBuf,
    pub modified: SystemTime,
    pub bytes: u64,
}

pub fn folder(workspace_state: &Path) -> PathBuf {
    workspace_state.join("sessions")
}

/// Such as `20260105-143000-9f2c41d07be3`, in UTC. A service starts many sessions within one second.
pub fn new_id() -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    format!("{}-{:012x}", time.replace(['-', ':', 'Z'], "").replace('T', "-"), fastrand::u64(..1 << 48))
}

/// The one that changed last comes first.
pub fn list(workspace_state: &Path) -> Vec<StoredSession> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut sessions: Vec<_> = entries(folder(workspace_state))
        .filter_map(|entry| {
            let folder = entry.path();
            let journal = folder.join(journal::FILE_NAME).metadata().ok()?;
            let saved: u64 = entries(folder.join("files")).filter_map(|file| Some(file.metadata().ok()?.len())).sum();
            let id = entry.file_name().into_string().ok()?;
            Some(StoredSession { id, folder, modified: journal.modified().ok()?, bytes: journal.len() + saved })
        })
        .collect();
    sessions.sort_by(|a, b| (b.modified, &b.id).cmp(&(a.modified, &a.id)));
    sessions
}

/// The session whose id starts or ends with `part`.
pub fn find(workspace_state: &Path, part: &str) -> Result<StoredSession> {
    let mut found = list(workspace_state);
    found.retain(|session| !part.is_empty() && (session.id.starts_with(part) || session.id.ends_with(part)));
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => bail!("this workspace has no session {part}. See `sandbook sessions`."),
        count => bail!("{count} sessions match {part}. Give more of the id."),
    }
}

/// Removes the sessions that are past the limits of age, number or total size.
pub fn prune(workspace_state: &Path) {
    let mut total = 0;
    for (index, session) in list(workspace_state).into_iter().enumerate() {
        total += session.bytes;
        if index >= MAX_SESSIONS || total > MAX_BYTES || session.modified.elapsed().is_ok_and(|age| age > MAX_AGE) {
            let _ = session.remove();
        }
    }
}

impl StoredSession {
    pub fn load(&self) -> Result<Notebook> {
        journal::load(&self.folder.join(journal::FILE_NAME))
    }

    /// Such as `running` or `3 h ago`.
    pub fn last_use(&self) -> String {
        match self.modified.elapsed().unwrap_or_default().as_secs() / 60 {
            _ if self.is_running() => "running".into(),
            minutes @ 0..120 => format!("{minutes} min ago"),
            minutes @ 120..2880 => format!("{} h ago", minutes / 60),
            minutes => format!("{} days ago", minutes / 1440),
        }
    }

    /// The start of the first cell that was run, to tell sessions apart.
    pub fn first_line(&self) -> String {
        let events = journal::read(&self.folder.join(journal::FILE_NAME), 1 << 20).map(|(_, events)| events);
        let mut sources = events.into_iter().flatten().filter_map(|event| match event {
            Event::Queued { source, .. } => Some(source),
            _ => None,
        });
        text::shorten(&text::one_line(&sources.next().unwrap_or_default()), 60)
    }

    pub fn is_running(&self) -> bool {
        let journal = File::open(self.folder.join(journal::FILE_NAME));
        journal.is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }

    pub fn remove(&self) -> Result<()> {
        ensure!(!self.is_running(), "the session {} is still running", self.id);
        fs::remove_dir_all(&self.folder).with_context(|| format!("cannot remove {}", self.folder.display()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sessions_that_start_together_get_different_ids() {
        fastrand::seed(1);
        let ids: std::collections::HashSet<_> = (0..10_000).map(|_| super::new_id()).collect();
        assert_eq!(ids.len(), 10_000);
    }
}
