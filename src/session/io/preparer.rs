//! Reads, before each cell, the files that it depends on.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::store::Store;
use crate::grants::GrantClient;
use crate::kernel::Setup;
use crate::session::state::core::Input;
use crate::tools::Servers;
use crate::util::locked;

pub struct Preparer {
    upstream: Arc<Servers>,
    store: Store,
    gate: GrantClient,
    /// What a replayed notebook had.
    recorded: Option<Setup>,
    /// As they were last read.
    saved_tools: Mutex<Option<BTreeMap<String, String>>>,
}

impl Preparer {
    pub fn new(upstream: Arc<Servers>, store: Store, gate: GrantClient, recorded: Option<Setup>) -> Self {
        Self { upstream, store, gate, recorded, saved_tools: Mutex::default() }
    }

    pub fn forget_saved_tools(&self) {
        locked(&self.saved_tools).take();
    }

    /// `None` if a config file or the saved tools must be read first, which [`Self::prepare`] does.
    pub fn prepare_if_unchanged(&self) -> Option<Input> {
        let has_tools = self.recorded.is_some() || locked(&self.saved_tools).is_some();
        (has_tools && self.upstream.is_up_to_date()).then(|| self.prepared())
    }

    /// It waits for the disk, so it runs on a thread of the pool.
    pub fn prepare(&self) -> Input {
        self.upstream.refresh();
        self.prepared()
    }

    fn prepared(&self) -> Input {
        let mut servers = self.upstream.variables();
        let mut warnings = Vec::new();
        let tools = match &self.recorded {
            Some(recorded) => {
                servers.extend(recorded.servers.clone());
                recorded.tools.clone()
            }
            None => self.saved_tools(&mut warnings),
        };
        Input::Prepared { setup: Setup { servers, tools }, grants: self.gate.snapshot(), warnings }
    }

    fn saved_tools(&self, warnings: &mut Vec<String>) -> BTreeMap<String, String> {
        let known = locked(&self.saved_tools).clone();
        known.unwrap_or_else(|| {
            let read =
                self.store.saved_tools().inspect_err(|error| warnings.push(format!("No saved tools: {error:#}")));
            let tools = read.unwrap_or_default();
            *locked(&self.saved_tools) = Some(tools.clone());
            tools
        })
    }
}
