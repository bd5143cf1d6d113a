//! The lists of allowed and denied servers, in the form that Claude Code and VS Code share.

use crate::clients::discovery::rules::fits;
use crate::clients::discovery::{ClientRules, Launch, Setting, Subject};

/// How a list points at a server.
enum Server {
    Name(String),
    Command(Vec<String>),
    Url(String),
}

pub fn deny(rules: &mut ClientRules, list: &Setting<'_>) {
    for server in servers(list) {
        rules.ban(list.origin(), move |subject| server.is(subject));
    }
}

/// The lists that are set add up. An empty one allows nothing.
pub fn allow_only(rules: &mut ClientRules, lists: &[Setting<'_>]) {
    let Some(first) = lists.iter().find(|list| list.is_set()) else { return };
    let allowed: Vec<_> = lists.iter().flat_map(servers).collect();
    rules.ban_all_but(first.origin(), move |subject| is_allowed(&allowed, subject));
}

fn servers(list: &Setting<'_>) -> Vec<Server> {
    list.items().iter().filter_map(server).collect()
}

fn server(item: &Setting<'_>) -> Option<Server> {
    if let Some(name) = item.value().as_str().or_else(|| item.get("serverName").text()) {
        Some(Server::Name(name.into()))
    } else if let Some(url) = item.get("serverUrl").text() {
        Some(Server::Url(url.into()))
    } else if item.get("serverCommand").is_set() {
        Some(Server::Command(item.get("serverCommand").texts().into_iter().map(Into::into).collect()))
    } else {
        item.reject("a list of objects with serverName, serverCommand or serverUrl");
        None
    }
}

impl Server {
    fn is(&self, subject: &Subject<'_>) -> bool {
        match (self, subject.launch) {
            (Self::Name(name), _) => subject.is_named(name),
            (Self::Command(words), Some(Launch::Stdio { command, args, cwd, .. })) => {
                let is_the_program = |first: &String| first == command || cwd.join(first) == **command;
                words.split_first().is_some_and(|(first, rest)| is_the_program(first) && rest == args)
            }
            (Self::Url(pattern), Some(launch)) if let Some(url) = launch.url() => {
                [url, url.trim_end_matches('/')].iter().any(|url| fits(&pattern.to_lowercase(), &url.to_lowercase()))
            }
            _ => false,
        }
    }
}

/// A name is not enough where the list has commands, or addresses, for servers of this kind.
fn is_allowed(allowed: &[Server], subject: &Subject<'_>) -> bool {
    let is_of_its_kind = |server: &Server| {
        matches!(
            (server, subject.launch),
            (Server::Command(_), Some(Launch::Stdio { .. }))
                | (Server::Url(_), Some(Launch::Remote { .. } | Launch::Api(_)))
        )
    };
    let names_count = !allowed.iter().any(is_of_its_kind);
    allowed.iter().any(|server| (names_count || is_of_its_kind(server)) && server.is(subject))
}
