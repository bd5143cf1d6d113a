//! The grants that one session holds, from all their sources.

use std::collections::BTreeMap;

use super::coverage::covers;
use super::store::{Remembered, Snapshot, takes_back};
use super::variables::{ValueStates, no_value};
use crate::config::GrantSettings;
use crate::protocol::{FileAccess, Grant, GrantScope, HeldGrant};

/// These need no grant. `docs/reference/packages.md` lists them.
const WELL_KNOWN_PACKAGES: [&str; 17] = [
    "beautifulsoup4",
    "httpx",
    "ipython",
    "lxml",
    "matplotlib",
    "numpy",
    "openpyxl",
    "pandas",
    "pillow",
    "polars",
    "pyarrow",
    "pyyaml",
    "requests",
    "scikit-learn",
    "scipy",
    "seaborn",
    "tabulate",
];

#[derive(Default)]
pub struct Ledger {
    settings: GrantSettings,
    remembered: Remembered,
    /// Each with the time of the last revocation before it.
    once: BTreeMap<Grant, u64>,
    serial: u64,
    damage: Option<String>,
    /// `None` until they have been read.
    variables: Option<ValueStates>,
}

impl Ledger {
    pub fn new(settings: &GrantSettings) -> Self {
        Self { settings: settings.clone(), ..Self::default() }
    }

    pub fn held(&self) -> Vec<HeldGrant> {
        let by_setting = self.settings.granted.iter().map(|grant| (grant, GrantScope::Setting));
        let remembered = self.remembered.granted.iter().map(|grant| (grant, GrantScope::Workspace));
        let once = self.once.keys().map(|grant| (grant, GrantScope::Session));
        let given = remembered.chain(once).filter(|(grant, _)| self.can_be_given(grant));
        let mut held: Vec<_> =
            by_setting.chain(given).map(|(grant, scope)| HeldGrant { grant: grant.clone(), scope }).collect();
        held.sort();
        held
    }

    /// The grant that gives what is wanted, if there is one.
    pub fn giver_of(&self, wanted: &Grant) -> Option<HeldGrant> {
        self.held().into_iter().find(|held| covers(&held.grant, wanted))
    }

    pub fn gives(&self, wanted: &Grant) -> bool {
        let is_well_known = matches!(wanted, Grant::Package(name) if WELL_KNOWN_PACKAGES.contains(&name.as_str()));
        (is_well_known && self.can_be_given(wanted)) || self.giver_of(wanted).is_some()
    }

    pub fn files(&self) -> FileAccess {
        let is_held = |access: &FileAccess| self.gives(&Grant::Files(*access));
        [FileAccess::Write, FileAccess::Read].into_iter().find(is_held).unwrap_or_default()
    }

    pub fn lacks_value(&self, name: &str) -> bool {
        self.variables.as_ref().is_some_and(|states| states.get(name) != Some(&Ok(())))
    }

    pub fn why_no_value(&self, name: &str) -> String {
        let reason = self.variables.as_ref().and_then(|states| states.get(name)?.clone().err());
        reason.unwrap_or_else(|| no_value(name))
    }

    pub fn is_final(&self) -> bool {
        self.settings.are_final
    }

    /// False where the settings have the last word.
    pub fn can_be_given(&self, grant: &Grant) -> bool {
        !(self.settings.are_final || (self.settings.closes_files && matches!(grant, Grant::Files(_))))
    }

    pub fn give_once(&mut self, grant: Grant) {
        self.once.insert(grant, self.remembered.last_revocation_ms());
    }

    /// Ahead of the store, which may fail to be written.
    pub fn take_back(&mut self, revoked: &Grant) {
        self.once.retain(|grant, _| !takes_back(revoked, grant));
        self.remembered.granted.retain(|grant| !takes_back(revoked, grant));
    }

    /// Gives the store's damage, if that is new.
    pub fn take_in(&mut self, Snapshot { serial, remembered, damage, variables }: Snapshot) -> Option<String> {
        if serial < self.serial {
            return None;
        }
        self.serial = serial;
        self.variables = Some(variables);
        self.remember(remembered);
        if damage == self.damage {
            return None;
        }
        self.damage = damage;
        self.damage.clone()
    }

    pub fn remember(&mut self, remembered: Remembered) {
        self.once.retain(|grant, since_ms| {
            let mut later = remembered.revoked.iter().filter(|revocation| revocation.at_ms > *since_ms);
            !later.any(|revocation| takes_back(&revocation.grant, grant))
        });
        self.remembered = remembered;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grants::store::Revocation;

    const READ: Grant = Grant::Files(FileAccess::Read);
    const WRITE: Grant = Grant::Files(FileAccess::Write);

    fn stored(grant: Grant) -> Remembered {
        Remembered { granted: [grant].into(), revoked: Vec::new() }
    }

    #[test]
    fn the_documented_packages_need_no_grant_except_in_a_service() {
        let docs = crate::util::text::one_line(include_str!("../../docs/reference/packages.md"));
        assert!(docs.contains(&WELL_KNOWN_PACKAGES.join(", ")));
        let gives = |are_final, name: &str| {
            Ledger::new(&GrantSettings { are_final, ..Default::default() }).gives(&Grant::Package(name.into()))
        };
        assert_eq!([gives(false, "pandas"), gives(false, "panda"), gives(true, "pandas")], [true, false, false]);
    }

    #[test]
    fn sources_add_up() {
        let mut ledger = Ledger::new(&GrantSettings { granted: [READ].into(), ..Default::default() });
        assert_eq!(ledger.files(), FileAccess::Read);
        ledger.remember(stored(WRITE));
        assert_eq!(ledger.files(), FileAccess::Write);
        ledger.remember(Remembered::default());
        assert_eq!(ledger.files(), FileAccess::Read);
    }

    #[test]
    fn settings_that_have_the_last_word_keep_it() {
        let closed = GrantSettings { closes_files: true, ..Default::default() };
        for settings in [closed, GrantSettings { are_final: true, ..Default::default() }] {
            let mut ledger = Ledger::new(&settings);
            ledger.remember(stored(WRITE));
            ledger.give_once(READ);
            assert_eq!(ledger.held(), []);
        }
    }

    #[test]
    fn a_revocation_ends_only_what_was_given_before_it() {
        let mut ledger = Ledger::new(&GrantSettings::default());
        let revoked = |at_ms| Remembered { revoked: vec![Revocation { grant: READ, at_ms }], ..Default::default() };
        ledger.remember(revoked(10));
        ledger.give_once(WRITE);
        for (at_ms, left) in [(10, FileAccess::Write), (11, FileAccess::None)] {
            ledger.remember(revoked(at_ms));
            assert_eq!(ledger.files(), left);
        }
    }

    #[test]
    fn a_reading_that_was_overtaken_brings_nothing_back() {
        let mut ledger = Ledger::default();
        ledger.take_in(Snapshot { serial: 2, ..Default::default() });
        ledger.take_in(Snapshot { serial: 1, remembered: stored(READ), ..Default::default() });
        assert_eq!(ledger.held(), []);
    }
}
