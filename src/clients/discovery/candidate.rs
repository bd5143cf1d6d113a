//! An entry that has been read, before it is weighed against the other entries and the clients' lists.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};

use super::client_rules::Subject;
use super::expand::Expander;
use super::listing::{Listed, has_launch};
use super::reader::Reader;
use super::spec::{Launch, Spec, WorkspaceEntry};
use super::{entry, rules, trust};
use crate::clients::Client;
use crate::config::variable;
use crate::util::json;
use crate::util::secrets::Secrets;

pub struct Candidate {
    pub listed: Listed,
    pub spec: Result<Spec>,
    /// Those that were met, even if it turned out to be broken.
    pub secrets: Secrets,
    /// The variables that it names, set or not.
    pub variables: BTreeSet<String>,
}

impl Candidate {
    pub fn read(listed: Listed, trusted: &BTreeSet<String>, reader: &mut Reader<'_>) -> Self {
        let paths = reader.paths;
        let source = &listed.source;
        let given = listed.plugin.as_ref().map_or(&[][..], |plugin| &plugin.values);
        let environment = |name: &str| match given.iter().find(|(key, _)| key == name) {
            Some((_, value)) => Some(value.clone()),
            None => std::env::var(name).ok(),
        };
        let folder = source.path.parent().unwrap_or(&source.path);
        let mut expander = Expander::new(paths, folder, source.client.bare_variables, &environment);
        let spec = parse(&listed, trusted, &mut expander);
        let spec = spec.map_err(|error| anyhow!(expander.secrets.redact(&format!("{error:#}"))));
        let Expander { secrets, unset, mut variables, files, .. } = expander;
        for file in files {
            reader.snapshot.watch(&file);
        }
        // Another client may have the same server, which must not go without these rules.
        if let Err(error) = &spec
            && !listed.needs_trust
            && listed.has_rules()
        {
            reader.reports.add_unreadable_entry(&listed, error);
        }
        variables.retain(|name| given.iter().all(|(key, _)| key != name));
        Self { spec: spec.map(|spec| Spec { secrets: secrets.clone(), unset, ..spec }), secrets, variables, listed }
    }

    /// Until a workspace's entry is trusted, it changes nothing for any other server.
    pub fn counts(&self) -> bool {
        !self.listed.needs_trust || self.spec.as_ref().is_ok_and(Spec::is_trusted)
    }

    pub fn is_sandbook(&self) -> bool {
        self.listed.name == "sandbook" || self.spec.as_ref().is_ok_and(|spec| spec.launch.is_sandbook())
    }

    pub fn is_zed_extension(&self) -> bool {
        self.listed.source.client.id == "zed" && self.listed.entry.is_object() && !has_launch(&self.listed.entry)
    }

    pub fn as_seen_by(&self, client: &'static Client) -> Subject<'_> {
        let is_the_clients_own = client == self.listed.origin.0;
        Subject {
            client,
            name: if self.listed.plugin.is_some() && !is_the_clients_own {
                &self.listed.name
            } else {
                &self.listed.origin.1
            },
            launch: self.spec.as_ref().ok().map(|spec| &spec.launch),
            file: &self.listed.source.path,
            in_workspace: self.listed.source.in_workspace,
            is_the_clients_own,
        }
    }
}

fn parse(listed: &Listed, trusted: &BTreeSet<String>, expander: &mut Expander<'_>) -> Result<Spec> {
    let Listed { name, entry, source, plugin, .. } = listed;
    let (launch, auth) = entry::parse(listed, expander)?;
    let workspace_entry = listed.needs_trust.then(|| {
        let fingerprint = trust::fingerprint(entry, &launch);
        WorkspaceEntry { trusted: trusted.contains(&fingerprint), fingerprint, written: entry.clone() }
    });
    let mut spec = Spec { auth, workspace_entry, ..Spec::new(name, source.path.clone(), launch) };
    spec.rules = rules::in_entry(entry, &source.shown)?;
    if source.is_users_own && plugin.is_none() {
        spec.rules.add_allowances_of(&rules::allowed_in_entry(entry, &source.shown));
    }
    // In VS Code's files, null unsets a variable.
    let variables = json::fields(&entry["env"]).filter(|(_, value)| value.is_null());
    spec.withheld = variables.map(|(name, _)| name.clone()).collect();
    if let (Launch::Stdio { env, .. }, "vscode") = (&mut spec.launch, listed.origin.0.id)
        && let Some((own, inherited)) = env.get_mut("PATH").zip(variable("PATH"))
        && !own.contains(&inherited)
    {
        // VS Code adds an entry's PATH to its own.
        *own = format!("{inherited}:{own}");
    }
    let of_plugin = plugin.iter().flat_map(|plugin| &plugin.values).filter(|(key, _)| key.starts_with("CLAUDE_"));
    match (&mut spec.launch, &mut spec.auth.headers_helper) {
        (Launch::Stdio { env, .. }, _) => env.extend(of_plugin.cloned()),
        (_, Some(helper)) => helper.env.extend(of_plugin.cloned()),
        _ => {}
    }
    Ok(spec)
}
