//! What one client says, apart from its entries, about servers and their tools.
//!
//! A workspace's files count without trust, so what they say here can only restrict.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::entry::is_disabled;
use super::hooks::Hook;
use super::listing::Listed;
use super::rules::{self, Rule, ToolRules, Tools, Verdict, plain_name};
use super::setting::Setting;
use super::spec::Launch;
use crate::clients::Client;

#[derive(Default)]
pub struct ClientRules {
    bans: Vec<Ban>,
    /// The only file whose servers the client may use, if an administrator has made one.
    exclusive_file: Option<PathBuf>,
    lists: Vec<Vec<Pattern>>,
    allowances: Vec<Vec<Pattern>>,
    hooks: Vec<Hook>,
    /// From entries that only restrict a server that is defined elsewhere.
    restrictions: Vec<Restriction>,
}

struct Restriction {
    name: String,
    /// A workspace's entry is about its own client's server, and no other that has the name.
    reaches_other_clients: bool,
    ban: Option<String>,
    rules: ToolRules,
}

struct Ban {
    applies: Box<dyn Fn(&Subject<'_>) -> bool>,
    origin: String,
}

/// A rule, before it is known which servers it is about.
#[derive(Clone)]
pub struct Pattern {
    /// With a server here, `text` is about the tool's own name. Without, about the name that the client gives it.
    pub server: Option<String>,
    pub text: String,
    pub verdict: Verdict,
    pub origin: String,
}

/// A server, as one client's lists see it.
pub struct Subject<'a> {
    pub client: &'static Client,
    pub name: &'a str,
    pub launch: Option<&'a Launch>,
    pub file: &'a Path,
    pub in_workspace: bool,
    /// A server of another client's is hit only by rules that spell its name, never by "all servers".
    pub is_the_clients_own: bool,
}

impl ClientRules {
    /// Takes in an entry that switches off, or limits, the server that has its name.
    pub fn add_restriction(&mut self, listed: &Listed) -> Result<()> {
        let file = &listed.source.shown;
        self.restrictions.push(Restriction {
            name: listed.origin.1.clone(),
            reaches_other_clients: !listed.needs_trust,
            ban: is_disabled(&listed.entry).then(|| format!("its entry in {file}")),
            rules: rules::in_entry(&listed.entry, file)?,
        });
        Ok(())
    }

    pub fn ban(&mut self, origin: String, applies: impl Fn(&Subject<'_>) -> bool + 'static) {
        self.bans.push(Ban { applies: Box::new(applies), origin });
    }

    pub fn ban_name(&mut self, name: &str, origin: String) {
        let name = name.to_owned();
        self.ban(origin, move |subject| subject.is_named(&name));
    }

    pub fn ban_names(&mut self, names: &Setting<'_>) {
        for name in names.texts() {
            self.ban_name(name, names.origin());
        }
    }

    /// Switches off the client's own servers that a list of allowed ones leaves out.
    pub fn ban_all_but(&mut self, origin: String, is_allowed: impl Fn(&Subject<'_>) -> bool + 'static) {
        self.ban(origin, move |subject| subject.is_the_clients_own && !is_allowed(subject));
    }

    pub fn make_exclusive(&mut self, file: PathBuf, shown: &str) {
        self.exclusive_file = Some(file.clone());
        self.ban_all_but(format!("{shown}, which lists the only allowed servers"), move |subject| subject.file == file);
    }

    pub fn is_exclusive(&self, file: &Path) -> bool {
        self.exclusive_file.as_deref() == Some(file)
    }

    /// The last pattern that fits decides. One that allows only makes an exception within its list.
    pub fn restrict(&mut self, list: Vec<Pattern>) {
        if !list.is_empty() {
            self.lists.push(list);
        }
    }

    /// A list from the user's own settings. A tool is allowed if the last pattern that fits it allows.
    pub fn allow(&mut self, list: Vec<Pattern>) {
        self.allowances.push(list);
    }

    pub fn guard(&mut self, hooks: impl IntoIterator<Item = Hook>) {
        self.hooks.extend(hooks);
    }

    pub fn restricts_anything(&self) -> bool {
        !(self.bans.is_empty() && self.lists.is_empty() && self.hooks.is_empty() && self.restrictions.is_empty())
    }

    /// Where the client switches the whole server off, if it does.
    pub fn server_ban(&self, subject: &Subject<'_>) -> Option<String> {
        let in_list = self.bans.iter().find(|ban| (ban.applies)(subject));
        let in_entry = || self.restrictions_for(subject).find_map(|restriction| restriction.ban.clone());
        in_list.map(|ban| ban.origin.clone()).or_else(in_entry)
    }

    /// Where the client's patterns leave the server no tool, if they do.
    pub fn ban_of_all_tools(&self, subject: &Subject<'_>) -> Option<String> {
        self.lists.iter().find_map(|list| {
            let rules = subject.rules_in(list);
            let mut last_denials = rules.into_iter().rev().take_while(|rule| rule.verdict == Verdict::Deny);
            last_denials.find(|rule| rule.tools == Tools::All).map(|rule| rule.origin)
        })
    }

    pub fn tool_rules(&self, subject: &Subject<'_>) -> ToolRules {
        let mut all = ToolRules::default();
        for list in &self.lists {
            all.restrict(subject.rules_in(list));
        }
        for restriction in self.restrictions_for(subject) {
            all.add_restrictions_of(&restriction.rules);
        }
        for hook in &self.hooks {
            if subject.is_the_clients_own || subject.prefixes().iter().any(|prefix| hook.spells(prefix)) {
                all.guard(hook.for_server(subject.prefixes_in_hooks()));
            }
        }
        if subject.is_the_clients_own {
            for list in &self.allowances {
                all.allow(subject.rules_in(list));
            }
        }
        all
    }

    fn restrictions_for(&self, subject: &Subject<'_>) -> impl Iterator<Item = &Restriction> {
        self.restrictions.iter().filter(|restriction| {
            (subject.is_the_clients_own || restriction.reaches_other_clients) && subject.is_named(&restriction.name)
        })
    }
}

impl Subject<'_> {
    pub fn is_named(&self, name: &str) -> bool {
        // Claude Code writes a plugin's server as `plugin:PLUGIN:SERVER` in some lists.
        name.replace(':', "_").eq_ignore_ascii_case(&self.name.replace(':', "_"))
    }

    /// What comes before a tool's own name in the client's name for it.
    fn prefixes(&self) -> Vec<String> {
        let names = [self.name, &plain_name(self.name)];
        let mut prefixes = names.map(|name| self.client.tool_prefix.replace("SERVER", name)).to_vec();
        prefixes.dedup();
        prefixes
    }

    fn prefixes_in_hooks(&self) -> Vec<String> {
        let others = self.client.other_tool_prefixes.iter().map(|prefix| prefix.replace("SERVER", self.name));
        self.prefixes().into_iter().chain(others).collect()
    }

    fn rules_in(&self, list: &[Pattern]) -> Vec<Rule> {
        list.iter().flat_map(|pattern| pattern.rules_for(self)).collect()
    }
}

impl Pattern {
    /// `server` is a name, or `*`.
    pub fn of_server(server: &str, tool: &str, verdict: Verdict, origin: String) -> Self {
        Self { server: Some(server.into()), text: tool.into(), verdict, origin }
    }

    /// For the names that the client gives to tools, which hold the server's.
    pub fn of_full_name(text: &str, verdict: Verdict, origin: String) -> Self {
        Self { server: None, text: text.into(), verdict, origin }
    }

    fn rules_for(&self, subject: &Subject<'_>) -> Vec<Rule> {
        let needs_no_name = subject.is_the_clients_own || self.verdict == Verdict::Allow;
        let prefixes = match &self.server {
            Some(server) if subject.is_named(server) || (server == "*" && needs_no_name) => vec![String::new()],
            Some(_) => Vec::new(),
            None => {
                subject.prefixes().into_iter().filter(|start| needs_no_name || self.text.starts_with(start)).collect()
            }
        };
        let tools = prefixes.iter().filter_map(|prefix| Tools::fitting(prefix, &self.text));
        tools.map(|tools| Rule { tools, verdict: self.verdict, origin: self.origin.clone() }).collect()
    }
}
