//! What is known of a server's tools without asking it, and the one place that decides which of them are withheld.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::Value;

use super::catalogue::{Catalogue, Listing};
use super::trusted_tools::{TrustedTools, TrustedToolsFile};
use crate::clients::discovery::{Launch, Spec};
use crate::config::{ChangedTools, Settings};
use crate::protocol::ChangedTool;
use crate::util::{files, locked, secrets};

const MAX_CACHE_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct KnownTools {
    spec: Spec,
    cache: PathBuf,
    seen: TrustedToolsFile,
    holds: bool,
    /// The command that trusts this server's changed tools.
    trust_command: String,
    /// `None` until the disk has been looked at.
    current: Mutex<Option<Arc<CheckedTools>>>,
}

struct CheckedTools {
    catalogue: Option<Arc<Catalogue>>,
    changes: Vec<ChangedTool>,
    /// While there is something for the user to settle: what to judge again once the record is no longer of this time.
    unsettled: Option<(Option<Listing>, Option<SystemTime>)>,
}

impl KnownTools {
    pub fn new(spec: &Spec, settings: &Settings) -> Self {
        let launch = serde_json::to_vec(&spec.launch).unwrap_or_default();
        let config = settings.config.as_ref().map(|file| file.to_string_lossy());
        let words = ["sandbook", "trust"].into_iter().chain(config.iter().flat_map(|file| ["--config", file]));
        Self {
            spec: spec.clone(),
            cache: settings.paths.state.join("catalogues").join(files::digest(launch) + ".json"),
            seen: TrustedToolsFile::of(spec, settings),
            holds: settings.changed_tools == ChangedTools::Hold,
            trust_command: shlex::try_join(words).unwrap_or_default(),
            current: Mutex::default(),
        }
    }

    /// The tools as last listed, to this process or an earlier one.
    pub fn catalogue(&self) -> Option<Arc<Catalogue>> {
        self.current().catalogue.clone()
    }

    pub fn changes(&self) -> Vec<ChangedTool> {
        self.current().changes.clone()
    }

    fn current(&self) -> Arc<CheckedTools> {
        let from_disk = || {
            let is_usable = self.spec.is_trusted() && self.is_cache_fresh();
            let seen = self.seen.load();
            // Another process may have met later tools, and the user have trusted them. Those are not to be held.
            let is_current =
                |listing: &Listing| !self.holds || seen.iter().all(|seen| seen.has_recorded(&listing.tools));
            let listing = if is_usable { self.cached().filter(is_current) } else { None };
            self.judge(listing, seen)
        };
        locked(&self.current).get_or_insert_with(from_disk).clone()
    }

    fn is_cache_fresh(&self) -> bool {
        let Ok(written) = self.cache.metadata().and_then(|file| file.modified()) else { return false };
        let is_document_newer = matches!(&self.spec.launch, Launch::Api(api) if api.changed >= Some(written));
        written.elapsed().is_ok_and(|age| age < MAX_CACHE_AGE) && !is_document_newer
    }

    fn cached(&self) -> Option<Listing> {
        Listing::from_stored(files::load(&self.cache).ok()??)
    }

    /// Takes what the server has just listed. It waits for the disk.
    pub fn learn(&self, listing: Listing) {
        secrets::remember_names(listing.tools.iter().filter_map(|tool| tool["name"].as_str()));
        let json = serde_json::to_string(&listing).unwrap_or_default();
        let redacted = secrets::known().redact_json(json.clone());
        let listing = if redacted == json { listing } else { serde_json::from_str(&redacted).unwrap_or(listing) };
        let seen = self.seen.record(&listing.tools, || self.cached().unwrap_or_default().tools);
        // While there is no record, the old cache is all that tells how the tools were.
        if seen.is_ok()
            && let Err(error) = files::store(&self.cache, &listing)
        {
            tracing::warn!("the catalogue is not cached: {error:#}");
        }
        let checked = self.judge(Some(listing), seen);
        let before = locked(&self.current).replace(checked.clone());
        let is_new = |change: &&ChangedTool| before.as_ref().is_none_or(|before| !before.changes.contains(change));
        for ChangedTool { server, tool, .. } in checked.changes.iter().filter(is_new) {
            tracing::warn!("the tool {tool:?} of {server} has changed; `{}` shows how", self.trust_command);
        }
    }

    pub fn trust(&self, shown: &ChangedTool) -> Result<()> {
        self.seen.trust(shown)
    }

    /// False only if [`Self::reload_trust`] has nothing to do. It never waits.
    pub fn may_have_new_trust(&self) -> bool {
        let Ok(current) = self.current.try_lock() else { return true };
        current.as_ref().is_some_and(|checked| checked.unsettled.is_some())
    }

    /// Notices what the user has trusted since, in any process. True if there was something.
    pub fn reload_trust(&self) -> bool {
        let mut current = locked(&self.current);
        let unsettled = current.as_ref().and_then(|checked| checked.unsettled.as_ref());
        let Some((listing, _)) = unsettled.filter(|(_, time)| *time != self.seen.modified()) else { return false };
        *current = Some(self.judge(listing.clone(), self.seen.load()));
        true
    }

    fn judge(&self, listing: Option<Listing>, seen: Result<TrustedTools>) -> Arc<CheckedTools> {
        let unknowable = |error| format!("changes to the tools of {} cannot be told: {error:#}", self.spec.name);
        let seen = seen.map_err(unknowable).inspect_err(|reason| tracing::warn!("{reason}"));
        let changes = seen.as_ref().map(|seen| seen.changes(&self.spec, self.holds)).unwrap_or_default();
        let unsettled = (seen.is_err() || !changes.is_empty()).then(|| (listing.clone(), self.seen.modified()));
        let withheld = |name: &str, definition: &Value| match (self.spec.rules.switched_off(name), &seen) {
            (Some(origin), _) => Some(format!("is switched off by {origin}")),
            _ if !self.holds => None,
            (None, Ok(seen)) => seen.differs(definition).then(|| {
                format!("has changed since it was first seen, and is held until the user runs `{}`", self.trust_command)
            }),
            (None, Err(reason)) => Some(format!("is held, because {reason}. The user must repair or delete that file")),
        };
        let catalogue = listing.map(|listing| Arc::new(Catalogue::new(listing, withheld)));
        Arc::new(CheckedTools { catalogue, changes, unsettled })
    }
}
