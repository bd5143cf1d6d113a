//! Decides what an install must fetch, so that what is there already changes as little as it can.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use pep440_rs::Version;
use serde_json::{Value, json};

use super::requirement::{Requirement, Script, normal_name};
use super::site::Contents;
use super::target::Target;
use crate::protocol::InstallRequest;

const MAX_REQUIREMENTS: usize = 500;

/// A request that has been checked.
pub struct InstallPlan {
    pub target: Target,
    pub python: Version,
    pub upgrade: bool,
    requirements: Vec<Requirement>,
    constraints: Vec<Requirement>,
    own: BTreeMap<String, Version>,
    note: Option<String>,
}

/// One run of the installer.
#[derive(Debug, PartialEq)]
pub struct Attempt {
    pub requirements: Vec<String>,
    /// Constraints, such as `name==version`.
    pub pins: Vec<String>,
}

impl InstallPlan {
    pub fn new(request: InstallRequest) -> Result<Self> {
        let script: Script = toml::from_str(request.script.as_deref().unwrap_or_default())
            .context("the script's `# /// script` block is not valid")?;
        let texts = [request.requirements, script.dependencies].concat();
        ensure!(texts.len() <= MAX_REQUIREMENTS, "one install takes at most {MAX_REQUIREMENTS} requirements");
        let python: Version = request.python.parse().context("the sandbox's Python has no version")?;
        let own = request.own.iter().filter_map(|(name, version)| Some((normal_name(name)?, version.parse().ok()?)));
        let needed = &script.requires_python;
        Ok(Self {
            target: Target::parse(&request.interpreter)?,
            upgrade: request.upgrade,
            requirements: texts.iter().map(|text| Requirement::parse(text)).collect::<Result<_>>()?,
            constraints: request.constraints.iter().map(|text| Requirement::parse(text)).collect::<Result<_>>()?,
            own: own.collect(),
            note: (!needed.contains(&python))
                .then(|| format!("The script asks for Python {needed}, and this is {python}.")),
            python,
        })
    }

    /// The workspace's packages come before the interpreter's own on the path.
    fn versions<'a>(&'a self, site: &'a Contents) -> BTreeMap<&'a str, &'a Version> {
        let installed = site.distributions.iter().map(|(name, distribution)| (name, &distribution.version));
        self.own.iter().chain(installed).map(|(name, version)| (name.as_str(), version)).collect()
    }

    pub fn missing(&self, site: &Contents) -> Vec<&Requirement> {
        let versions = self.versions(site);
        let is_met = |requirement: &Requirement| {
            let version = versions.get(requirement.name());
            let was_asked_for = site.requirements.contains(&requirement.to_string());
            (was_asked_for || version.is_some_and(|version| requirement.is_met_by(version)))
                && version.is_none_or(|version| self.constraints_allow(requirement.name(), version))
        };
        self.requirements.iter().filter(|requirement| self.upgrade || !is_met(requirement)).collect()
    }

    fn constraints_allow(&self, name: &str, version: &Version) -> bool {
        self.constraints.iter().all(|constraint| constraint.name() != name || constraint.allows(version))
    }

    /// A wheel that was built earlier would hide a newer source archive, and has none of the given hashes.
    pub fn to_build_afresh(&self) -> Vec<String> {
        let wanted = self.requirements.iter().filter(|requirement| self.upgrade || requirement.has_hashes());
        wanted.map(|requirement| requirement.name().to_owned()).collect()
    }

    /// What the folder will answer for: the earlier requirements, each replaced by a new one of its name.
    pub fn all_requirements(&self, site: &Contents) -> Vec<String> {
        let missing = self.missing(site);
        let is_installed = |requirement: &Requirement| site.distributions.contains_key(requirement.name());
        let new: Vec<_> = self.requirements.iter().filter(|new| missing.contains(new) || is_installed(new)).collect();
        let earlier = site.requirements.iter().filter_map(|text| Requirement::parse(text).ok());
        let kept = earlier.filter(|old| new.iter().all(|new| new.name() != old.name()));
        kept.map(|old| old.to_string()).chain(new.iter().map(ToString::to_string)).collect()
    }

    /// First with every version that is there held as it is. If they conflict, with all requirements solved anew.
    pub fn attempts(&self, site: &Contents) -> Vec<Attempt> {
        let constraints: Vec<_> = self.constraints.iter().map(ToString::to_string).collect();
        // With hashes, the request must name all that it needs, and the installer takes nothing else.
        if self.requirements.iter().any(Requirement::has_hashes) {
            let requirements = self.requirements.iter().map(Requirement::with_hashes).collect();
            return vec![Attempt { requirements, pins: constraints }];
        }
        let missing = self.missing(site);
        let must_change = |name: &str, version: &Version| {
            missing.iter().any(|wanted| wanted.name() == name && (self.upgrade || !wanted.allows(version)))
                || !self.constraints_allow(name, version)
        };
        let held = self.versions(site).into_iter().filter(|(name, version)| !must_change(name, version));
        let all = self.all_requirements(site);
        // What depends on a package must have its say before that package changes.
        let replaces = site.distributions.iter().any(|(name, old)| must_change(name, &old.version));
        let first = Attempt {
            requirements: if replaces { all.clone() } else { missing.iter().map(ToString::to_string).collect() },
            pins: held.map(|(name, version)| format!("{name}=={version}")).chain(constraints.clone()).collect(),
        };
        vec![first, Attempt { requirements: all, pins: constraints }]
    }

    /// The same whether or not anything had to be fetched, so that a replay prints what the session did.
    pub fn answer(&self, site: &Contents) -> Value {
        let versions = self.versions(site);
        let names = self.requirements.iter().map(Requirement::name);
        let wanted = names.filter_map(|name| Some((name.to_owned(), versions.get(name)?.to_string().into())));
        json!({"versions": Value::Object(wanted.collect()), "note": self.note})
    }
}
