//! What the user's clients say about one server's tools.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::hooks::Hook;
use crate::util::json;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// The tools that a rule is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Tools {
    All,
    Named(String),
    /// Those whose name, after `prefix`, fits a pattern with `*` and `?`.
    Fitting {
        prefix: String,
        pattern: String,
    },
}

impl Tools {
    /// For a client that knows a server's tools as `prefix` and their name. `None` if the pattern fits none of them.
    pub fn fitting(prefix: &str, pattern: &str) -> Option<Self> {
        let head = pattern.split(['*', '?']).next().unwrap_or_default();
        if pattern.ends_with('*') && fits(pattern, prefix) {
            Some(Self::All)
        } else if head.starts_with(prefix) || (head != pattern && prefix.starts_with(head)) {
            Some(Self::Fitting { prefix: prefix.into(), pattern: pattern.into() })
        } else {
            None
        }
    }

    fn include(&self, tool: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(name) => name == tool,
            Self::Fitting { prefix, pattern } => {
                [tool, &plain_name(tool)].iter().any(|tool| fits(pattern, &format!("{prefix}{tool}")))
            }
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Rule {
    pub tools: Tools,
    pub verdict: Verdict,
    /// Where the user wrote it, such as `disabled_tools in ~/.codex/config.toml`.
    pub origin: String,
}

/// In each list of rules, the last that fits decides. `tool` is always a tool's exact name.
#[derive(Clone, Default, PartialEq)]
pub struct ToolRules {
    /// The strictest list wins.
    restrictions: Vec<Vec<Rule>>,
    hooks: Vec<Hook>,
    /// From the user's own settings, and never from a workspace's.
    allowances: Vec<Vec<Rule>>,
}

impl ToolRules {
    pub fn restrict(&mut self, list: Vec<Rule>) {
        if list.iter().any(|rule| rule.verdict != Verdict::Allow) && !self.restrictions.contains(&list) {
            self.restrictions.push(list);
        }
    }

    pub fn guard(&mut self, hook: Hook) {
        if !self.hooks.contains(&hook) {
            self.hooks.push(hook);
        }
    }

    pub fn allow(&mut self, list: Vec<Rule>) {
        if list.iter().any(|rule| rule.verdict == Verdict::Allow) && !self.allowances.contains(&list) {
            self.allowances.push(list);
        }
    }

    pub fn add_restrictions_of(&mut self, other: &Self) {
        other.restrictions.iter().for_each(|list| self.restrict(list.clone()));
        other.hooks.iter().for_each(|hook| self.guard(hook.clone()));
    }

    pub fn add_allowances_of(&mut self, other: &Self) {
        other.allowances.iter().for_each(|list| self.allow(list.clone()));
    }

    pub fn has_restrictions(&self) -> bool {
        !self.restrictions.is_empty() || !self.hooks.is_empty()
    }

    pub fn has_restrictions_of(&self, other: &Self) -> bool {
        other.restrictions.iter().all(|list| self.restrictions.contains(list))
            && other.hooks.iter().all(|hook| self.hooks.contains(hook))
    }

    /// Where the user wrote the rules that restrict.
    pub fn origins(&self) -> BTreeSet<String> {
        let rules = self.restrictions.iter().flatten().filter(|rule| rule.verdict != Verdict::Allow);
        rules.map(|rule| rule.origin.clone()).chain(self.hooks.iter().map(|hook| hook.origin().into())).collect()
    }

    fn strictest(&self, tool: &str) -> Option<&Rule> {
        self.restrictions.iter().filter_map(|list| deciding(list, tool)).max_by_key(|rule| rule.verdict)
    }

    /// Where the user switched this tool off, if they did.
    pub fn switched_off(&self, tool: &str) -> Option<&str> {
        self.strictest(tool).filter(|rule| rule.verdict == Verdict::Deny).map(|rule| rule.origin.as_str())
    }

    pub fn asks(&self, tool: &str) -> bool {
        self.strictest(tool).is_some_and(|rule| rule.verdict == Verdict::Ask)
    }

    /// What guards this tool in a client that sandbook cannot run, such as `the hook under … in FILE`.
    pub fn needs_person(&self, tool: &str) -> Option<&str> {
        self.hooks.iter().find(|hook| hook.guards(tool)).map(Hook::origin)
    }

    /// Whether a client of the user's runs this tool without a question. Every deny and ask rule outranks that.
    pub fn allowed_by_user(&self, tool: &str) -> bool {
        let allows = |rule: &Rule| rule.verdict == Verdict::Allow;
        self.strictest(tool).is_none_or(allows)
            && self.allowances.iter().any(|list| deciding(list, tool).is_some_and(allows))
    }
}

fn deciding<'a>(list: &'a [Rule], tool: &str) -> Option<&'a Rule> {
    list.iter().rfind(|rule| rule.tools.include(tool))
}

/// The restrictions in a server's entry. One that cannot be read is an error, lest it lapse unseen.
pub fn in_entry(entry: &Value, file: &str) -> Result<ToolRules> {
    let mut rules = ToolRules::default();
    for key in ["disabled_tools", "excludeTools", "disabledTools"] {
        rules.restrict(named_tools(entry, key, Verdict::Deny, file)?);
    }
    // Copilot's `tools` is such a list, and Codex's is a table.
    let is_list_of_names = entry["tools"].as_array().is_some_and(|items| items.iter().all(Value::is_string));
    for key in ["enabled_tools", "includeTools", "tools"] {
        if !entry[key].is_null() && (key != "tools" || is_list_of_names) {
            let others = Rule { tools: Tools::All, verdict: Verdict::Deny, origin: format!("{key} in {file}") };
            rules.restrict([vec![others], named_tools(entry, key, Verdict::Allow, file)?].concat());
        }
    }
    rules.restrict(approval_modes(entry, &["auto", "approve"], file)?);
    Ok(rules)
}

/// What an entry lets run without a question. A list that cannot be read allows nothing.
pub fn allowed_in_entry(entry: &Value, file: &str) -> ToolRules {
    let mut rules = ToolRules::default();
    for key in ["autoApprove", "alwaysAllow"] {
        rules.allow(named_tools(entry, key, Verdict::Allow, file).unwrap_or_default());
    }
    rules.allow(approval_modes(entry, &["approve"], file).unwrap_or_default());
    if entry["trust"] == true {
        rules.allow(vec![Rule { tools: Tools::All, verdict: Verdict::Allow, origin: format!("trust in {file}") }]);
    }
    rules
}

fn named_tools(entry: &Value, key: &str, verdict: Verdict, file: &str) -> Result<Vec<Rule>> {
    let rule = |name: &Value| {
        // Gemini CLI takes `name(arguments)` for `name`.
        let tools = match name.as_str()?.split('(').next()? {
            "*" => Tools::All,
            name => Tools::Named(name.into()),
        };
        Some(Rule { tools, verdict, origin: format!("{key} in {file}") })
    };
    let rules: Option<_> = json::one_or_many(&entry[key]).iter().filter(|name| !name.is_null()).map(rule).collect();
    rules.with_context(|| format!("{key} must be a list of tools' names"))
}

/// Codex's modes. Those that are not among `allowing` ask.
fn approval_modes(entry: &Value, allowing: &[&str], file: &str) -> Result<Vec<Rule>> {
    let mut modes = vec![(Tools::All, &entry["default_tools_approval_mode"])];
    for (name, settings) in json::fields(&entry["tools"]) {
        modes.push((Tools::Named(name.clone()), &settings["approval_mode"]));
    }
    let mut rules = Vec::new();
    for (tools, mode) in modes.into_iter().filter(|(_, mode)| !mode.is_null()) {
        ensure!(mode.is_string(), "approval_mode must be a word such as prompt");
        let verdict = if allowing.iter().any(|word| mode == word) { Verdict::Allow } else { Verdict::Ask };
        rules.push(Rule { tools, verdict, origin: format!("approval_mode in {file}") });
    }
    Ok(rules)
}

/// A name as model APIs take it, which is how clients spell it in their rules.
pub fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// `*` stands for any text and `?` for one character. Nothing else is special, as it would be in a path's glob.
pub fn fits(pattern: &str, text: &str) -> bool {
    let text: Vec<_> = text.chars().collect();
    // Whether the pattern so far fits the first so many characters.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    for wanted in pattern.chars() {
        if wanted == '*' {
            let first = reached.iter().position(|&is| is).unwrap_or(reached.len());
            reached[first..].fill(true);
        } else {
            for end in (0..text.len()).rev() {
                reached[end + 1] = reached[end] && (wanted == '?' || wanted == text[end]);
            }
            reached[0] = false;
        }
    }
    reached[text.len()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn patterns_fit_as_globs_do(pattern in "([ab?]|\\*[ab?]){0,4}\\*?", text in "[ab]{0,6}") {
            let glob = globset::Glob::new(&pattern).unwrap().compile_matcher();
            prop_assert_eq!(fits(&pattern, &text), glob.is_match(&text));
        }

        #[test]
        fn narrowing_a_pattern_to_one_server_loses_no_tool(pattern in "[ab_*?]{0,6}", tool in "[ab_]{1,3}") {
            let includes = Tools::fitting("a_", &pattern).is_some_and(|tools| tools.include(&tool));
            prop_assert_eq!(includes, fits(&pattern, &format!("a_{tool}")));
        }
    }
}
