//! The grants that are remembered for a workspace. Every function here waits on the disk.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::coverage::covers;
use super::variables::{ValueStates, Variables};
use crate::config::Paths;
use crate::protocol::{FileAccess, Grant};
use crate::util::{files, locked};

const MAX_REVOCATIONS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub granted: BTreeSet<Grant>,
    /// The latest, in order, so that running sessions also lose what they were given once.
    #[serde(default)]
    pub revoked: Vec<Revocation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revocation {
    pub grant: Grant,
    /// Each is later than the one before, whatever the clock does.
    pub at_ms: u64,
}

/// One reading of the store.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// Readings may overtake each other on their way. A higher number is newer.
    pub serial: u64,
    pub remembered: Remembered,
    /// Why the store could not be read, in which case nothing is remembered.
    pub damage: Option<String>,
    /// Of the session's granted variables.
    pub variables: ValueStates,
}

#[derive(Clone)]
pub struct Store {
    file: PathBuf,
    paths: Arc<Paths>,
    readings: Arc<Mutex<u64>>,
    variables: Arc<Variables>,
}

impl Store {
    pub fn of(paths: &Paths) -> Self {
        Self {
            file: paths.with_trusted_state().workspace_state().join("grants.json"),
            paths: paths.clone().into(),
            readings: Arc::default(),
            variables: Variables::new(paths).into(),
        }
    }

    pub fn variables(&self) -> &Arc<Variables> {
        &self.variables
    }

    /// It differs after each change.
    pub fn stamp(&self) -> Option<(u64, SystemTime)> {
        let found = self.file.metadata().ok()?;
        Some((found.ino(), found.modified().ok()?))
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut readings = locked(&self.readings);
        *readings += 1;
        let read = self.read();
        let damage = read.as_ref().err().map(|error| format!("{error:#}"));
        let remembered = read.unwrap_or_default();
        self.variables.add_names(&remembered.granted);
        Snapshot { serial: *readings, remembered, damage, variables: self.variables.load() }
    }

    /// What the person has typed is kept as long as the grant is.
    pub fn give_value(&self, name: &str, value: &str) -> Result<()> {
        if self.read()?.uses(name) {
            return self.variables.sources().keep_typed(name, value);
        }
        self.variables.add_typed(name, value);
        Ok(())
    }

    pub fn check_possible(&self, grants: &[Grant]) -> Result<()> {
        grants.iter().try_for_each(|grant| check_possible(grant, &self.paths))
    }

    pub fn read(&self) -> Result<Remembered> {
        Ok(files::load(&self.file)?.unwrap_or_default())
    }

    pub fn allow(&self, grants: &[Grant]) -> Result<Remembered> {
        self.check_possible(grants)?;
        let _lock = self.lock()?;
        let mut remembered = self.read()?;
        for grant in grants {
            if *grant == Grant::Files(FileAccess::Read) {
                remembered.revoke(&Grant::Files(FileAccess::Write));
            }
            remembered.granted.insert(grant.clone());
        }
        files::store(&self.file, &remembered)?;
        Ok(remembered)
    }

    /// Makes the file, so that what a session is given once can be revoked after the disk has filled.
    pub fn create(&self) -> Result<()> {
        let _lock = self.lock()?;
        if self.file.exists() { Ok(()) } else { files::store(&self.file, &Remembered::default()) }
    }

    pub fn revoke(&self, grants: &[Grant]) -> Result<Remembered> {
        let _lock = self.lock()?;
        let mut remembered = self.read()?;
        for grant in grants {
            remembered.revoke(grant);
        }
        let remembered = match files::store(&self.file, &remembered) {
            Err(error) if files::is_disk_full(&error) && self.file.exists() => self.store_on_full_disk(remembered),
            stored => stored.map(|()| remembered),
        }?;
        for name in grants.iter().filter_map(Grant::variable).filter(|name| !remembered.uses(name)) {
            self.variables.sources().forget_typed(name)?;
        }
        Ok(remembered)
    }

    /// The oldest revocations make way. Where nothing at all can be written, every grant goes with the file.
    fn store_on_full_disk(&self, mut remembered: Remembered) -> Result<Remembered> {
        loop {
            match files::store_in_place(&self.file, &remembered) {
                Ok(true) => return Ok(remembered),
                Ok(false) if !remembered.revoked.is_empty() => drop(remembered.revoked.remove(0)),
                _ => break,
            }
        }
        std::fs::remove_file(&self.file).with_context(|| format!("cannot change {}", self.file.display()))?;
        // Removing the file may have made room for it.
        Ok(if files::store(&self.file, &remembered).is_ok() { remembered } else { Remembered::default() })
    }

    fn lock(&self) -> Result<File> {
        files::lock(&self.file.with_extension("lock"))
    }
}

impl Remembered {
    pub fn last_revocation_ms(&self) -> u64 {
        self.revoked.last().map_or(0, |revocation| revocation.at_ms)
    }

    fn uses(&self, name: &str) -> bool {
        self.granted.iter().any(|grant| grant.variable() == Some(name))
    }

    fn revoke(&mut self, grant: &Grant) {
        let at_ms = files::unix_milliseconds().max(self.last_revocation_ms().saturating_add(1));
        self.granted.retain(|held| !takes_back(grant, held));
        self.revoked.retain(|earlier| earlier.grant != *grant);
        self.revoked.push(Revocation { grant: grant.clone(), at_ms });
        self.revoked.drain(..self.revoked.len().saturating_sub(MAX_REVOCATIONS));
    }
}

/// Whether revoking the first ends the second. A glob ends all that it covers, and nobody writes without reading.
pub fn takes_back(revoked: &Grant, held: &Grant) -> bool {
    match revoked {
        Grant::Files(_) => covers(held, revoked),
        _ => revoked.kind() == held.kind() && covers(revoked, held),
    }
}

/// Fails for a grant that nobody can give in this workspace.
pub fn check_possible(grant: &Grant, paths: &Paths) -> Result<()> {
    ensure!(
        !matches!(grant, Grant::Files(_)) || !paths.is_no_project(),
        "files cannot be granted in the workspace {}, which holds the whole home folder. Start sandbook in a \
        project's folder, or name one with --workspace",
        paths.workspace.display()
    );
    Ok(())
}
