//! The programs that a client runs to judge a call. sandbook cannot run them, so a person judges in their place.

use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use fancy_regex::Regex;

use super::reader::Source;
use super::rules::plain_name;
use super::setting::Setting;

#[derive(Clone)]
pub struct Hook {
    /// A regular expression, searched for in the client's name for a tool.
    matcher: String,
    /// Compiled at the first call, which keeps the launch quick.
    regex: Arc<OnceLock<Option<Regex>>>,
    /// What the client puts before the names of one server's tools.
    prefixes: Vec<String>,
    origin: String,
}

/// How a client reads a matcher such as `Edit|Write`.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainMatcher {
    WholeNames,
    Regex,
}

impl Hook {
    fn new(matcher: String, origin: String) -> Self {
        Self { matcher, regex: Arc::default(), prefixes: Vec::new(), origin }
    }

    pub fn for_all_tools(origin: String) -> Self {
        Self::new(String::new(), origin)
    }

    /// Those that the files list under `hooks` for these events. An item is a hook, or a group of them with one matcher.
    pub fn in_files(files: &[Rc<Source>], events: &[&str], plain: PlainMatcher) -> Vec<Self> {
        let mut found = Vec::new();
        for event in files.iter().flat_map(|file| events.iter().map(|event| file.setting(&["hooks", event]))) {
            for item in event.items() {
                let matcher = as_regex(item.get("matcher").text().unwrap_or_default().trim(), plain);
                let group = item.get("hooks");
                let hooks = if group.is_set() { group.items() } else { vec![item] };
                if hooks.iter().any(may_stop_a_servers_tool) {
                    found.push(Self::new(matcher, format!("the hook under {}", event.origin())));
                }
            }
        }
        found
    }

    pub fn for_server(&self, prefixes: Vec<String>) -> Self {
        Self { prefixes, ..self.clone() }
    }

    pub fn spells(&self, text: &str) -> bool {
        self.matcher.contains(text)
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// A matcher that cannot be followed here guards every tool.
    pub fn guards(&self, tool: &str) -> bool {
        let Some(regex) = self.regex.get_or_init(|| Regex::new(&self.matcher).ok()) else { return true };
        self.prefixes.iter().any(|prefix| {
            let name = format!("{prefix}{tool}");
            let plain = plain_name(&name);
            [&name, &plain, &plain.replace('-', "_")].iter().any(|name| regex.is_match(name).unwrap_or(true))
        })
    }
}

impl PartialEq for Hook {
    fn eq(&self, other: &Self) -> bool {
        self.matcher == other.matcher && self.prefixes == other.prefixes && self.origin == other.origin
    }
}

fn as_regex(matcher: &str, plain: PlainMatcher) -> String {
    let is_plain = matcher.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c));
    if matcher.is_empty() || matcher == "*" {
        String::new()
    } else if is_plain && plain == PlainMatcher::WholeNames {
        format!("^(?:{})$", matcher.replace(' ', "").replace(',', "|"))
    } else {
        matcher.into()
    }
}

/// Nobody waits for one that runs in the background, and `if` narrows one to a tool such as `Bash(git *)`.
fn may_stop_a_servers_tool(hook: &Setting<'_>) -> bool {
    let is_for_servers = hook.get("if").text().is_none_or(|rule| rule.contains("mcp") || rule.starts_with('*'));
    hook.value().is_object() && is_for_servers && hook.get("async").flag() != Some(true)
}
