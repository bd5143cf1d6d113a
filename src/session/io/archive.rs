//! Finds and reads the journal that a resume starts from.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use crate::notebook::storage::{journal, migration, stored};
use crate::session::state::cells::variables::listed;
use crate::session::state::effects::ResumeSource;
use crate::session::state::resume::history::{History, RecordedSession};

/// As many as there are sessions on disk. It only keeps journals that name each other from being read for ever.
const MAX_PARTIAL_COPIES: usize = 100;

/// A workspace's stored sessions, as one running session sees them. Everything here reads the disk.
pub struct Archive {
    workspace: PathBuf,
    own_id: String,
    own_name: Option<String>,
    last_names: OnceLock<HashSet<String>>,
}

impl Archive {
    pub fn new(workspace: &Path, own_id: &str, own_name: Option<&str>) -> Self {
        let own_id = own_id.into();
        let own_name = own_name.map(str::to_owned);
        Self { workspace: workspace.into(), own_id, own_name, last_names: OnceLock::new() }
    }

    pub fn own_id(&self) -> &str {
        &self.own_id
    }

    pub fn load(&self, source: &ResumeSource) -> Result<RecordedSession> {
        let session = match source {
            ResumeSource::Last => return self.last(),
            ResumeSource::Chosen(word) => {
                let named = self.others().find(|session| session.name().as_ref() == Some(word));
                named.map_or_else(|| stored::find(&self.workspace, word), Ok)?
            }
            ResumeSource::Own => stored::find(&self.workspace, &self.own_id)?,
        };
        anyhow::ensure!(*source == ResumeSource::Own || session.id != self.own_id, "{} is this session", session.id);
        self.read(&session, MAX_PARTIAL_COPIES)?
            .with_context(|| format!("no cell of the session {} succeeded", session.id))
    }

    fn others(&self) -> impl Iterator<Item = stored::StoredSession> {
        stored::list(&self.workspace).into_iter().filter(|session| session.id != self.own_id)
    }

    /// A session in which no cell succeeded does not count. A named one counts for another only if there is no other.
    fn last(&self) -> Result<RecordedSession> {
        let (mut sessions, rest): (Vec<_>, Vec<_>) = self.others().partition(|session| session.name() == self.own_name);
        if self.own_name.is_none() {
            sessions.extend(rest);
        }
        let named = self.own_name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        let recorded = sessions.iter().find_map(|session| self.read(session, MAX_PARTIAL_COPIES).transpose());
        recorded.with_context(|| format!("this workspace has no earlier session{named} in which a cell succeeded"))?
    }

    pub fn last_session_defined(&self, name: &str) -> bool {
        let read = || {
            self.last()
                .map(|recorded| recorded.runs.iter().flat_map(migration::names_set_by).collect())
                .unwrap_or_default()
        };
        self.last_names.get_or_init(read).contains(name)
    }

    /// `None` if there is nothing to bring back, and nothing to warn of. A partial copy is made whole from its origin.
    fn read(&self, session: &stored::StoredSession, origins_left: usize) -> Result<Option<RecordedSession>> {
        let mut history = History::default();
        let damaged = journal::read_checked(&session.journal(), session.is_running(), |event| history.apply(event))?;
        let is_own = session.id == self.own_id;
        let mut recorded = history.to_repeat(&session.id, is_own);
        let mut has_succeeded = history.has_succeeded();
        if let Some((from, numbers)) = history.partial_copy()
            && origins_left > 0
            && let Ok(origin) = stored::find(&self.workspace, from)
            && let Some(whole) = self.read(&origin, origins_left - 1)?
        {
            recorded.complete_from(whole, numbers.start);
            has_succeeded = true;
        } else if !is_own {
            // This session's own agents were told when it happened.
            recorded.warnings.splice(..0, history.cut_short_warnings());
        }
        if history.partial_copy().is_some() || journal::ends_early(&session.journal()) {
            recorded
                .warnings
                .insert(0, "Its journal ends early, so its last cells and their calls may be missing.".into());
        }
        if !damaged.is_empty() {
            let lines: Vec<_> = damaged.iter().map(usize::to_string).collect();
            recorded
                .warnings
                .insert(0, format!("Its journal is damaged, so cells may be missing (line {}).", listed(&lines)));
        }
        Ok((has_succeeded || !damaged.is_empty() || history.has_lost_calls() || is_own).then_some(recorded))
    }
}
