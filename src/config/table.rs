//! Every setting, declared once. Its flag, its variables, its key in `config.toml` and its help all come from here.

use Kind::{Cumulative, Defaults, List, Optional, Switch};
use clap::{Arg, ArgAction};

pub struct Setting {
    pub name: &'static str,
    value_name: &'static str,
    pub kind: Kind,
    help: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Optional,
    Defaults(&'static str),
    /// Its flag alone turns it on.
    Switch,
    List,
    /// A list to which every source adds, so that none can take a rule away.
    Cumulative,
}

const fn setting(name: &'static str, value_name: &'static str, kind: Kind, help: &'static str) -> Setting {
    Setting { name, value_name, kind, help }
}

/// It is needed before any file is read, so it is no key in one.
const WORKSPACE: Setting =
    setting("workspace", "DIR", Optional, "The project's folder [default: the working directory]");

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting("config", "FILE", Optional, "Use only this file's servers, instead of discovering them"),
    setting("sandbox", "KIND", Defaults("auto"), "auto, docker, podman, native, landlock or kubernetes"),
    setting("image", "IMAGE", Optional, "Container image with Python 3.9 or later [default: python:3.12-slim]"),
    setting("python", "PROGRAM", Optional, "Python for native and landlock; a virtual environment brings its packages"),
    setting("timeout", "SECONDS", Defaults("120"), "Time for each cell"),
    setting("max-timeout", "SECONDS", Defaults("3600"), "The most time that a caller may ask for"),
    setting("memory", "SIZE", Optional, "Memory for each sandbox [default: a quarter of the machine's, from 512m to 8g; 512m for serve]"),
    setting("pids", "COUNT", Optional, "Processes and threads for each sandbox [default: 32 for each processor, at least 128]"),
    setting("cpus", "COUNT", Optional, "Processors for each sandbox [default: no limit]"),
    setting("mount", "HOST[:GUEST][:rw]", List, "Show a host path in the sandbox, read-only unless rw"),
    setting("namespace", "NAME", Optional, "Where kubernetes makes its pods [default: the kubeconfig's]"),
    setting("runtime-class", "NAME", Optional, "The pods' RuntimeClass, such as gvisor"),
    setting("warm", "COUNT", Defaults("0"), "Pods to keep ready for new sessions"),
    setting("pod-lifetime", "SECONDS", Defaults("24h"), "The cluster ends a pod after this long, even one in use"),
    setting("files", "ACCESS", Optional, "Open the workspace's files to cells: read or write. none keeps them closed"),
    setting("allow-git", "true|false", Switch, "Let cells that have the files stage, commit and branch in your name"),
    setting("undo-size", "SIZE", Defaults("5g"), "The most that is kept of a workspace's files, for undo"),
    setting("allow-package", "GLOB", List, "Let cells install the packages that match"),
    setting("allow-host", "HOST[:PORT]", List, "Let cells reach this host, which may be a glob"),
    setting("allow-tool", "SERVER.TOOL", List, "Let agents call the tools that match unasked, though they may destroy"),
    setting("allow-secret", "NAME@HOST", List, "Let cells use this variable in requests to that host, without seeing it"),
    setting("allow-env", "NAME", List, "Let cells read this variable"),
    setting("allow-port", "PORT", List, "Open a cell's server on this port of the host's loopback"),
    setting("deny", "SERVER.TOOL", Cumulative, "Refuse calls that match this glob"),
    setting("ask", "SERVER.TOOL", Cumulative, "Ask the person before calls that match this glob"),
    setting("search", "MODE", Defaults("auto"), "Find tools by words, by meaning too, or auto: by meaning once the model is there"),
    setting("changed-tools", "WHAT", Defaults("tell"), "tell, or hold a tool that has changed until `sandbook trust`"),
    setting("max-calls", "COUNT", Defaults("10000"), "Tool calls for each cell"),
    setting("session", "NAME", Optional, "Use the session of this name, which outlives its clients. For export, also an id"),
    setting("reply-within", "SECONDS", Optional, "Answer an agent by then with the output so far, and let its cell go on"),
    setting("resume", "true|false", Switch, "Bring back the variables of the last session, without repeating its calls"),
    setting("idle-timeout", "SECONDS", Defaults("1800"), "End a named session or a container tool's sandbox after this long unused"),
    setting("state-dir", "DIR", Optional, "Where data is stored [default: ~/.local/state/sandbook]"),
    setting("theme", "NAME", Defaults("default"), "A theme's name or file"),
    setting("listen", "ADDRESS", Optional, "HTTP address, as HOST:PORT or PORT"),
    setting("toolset", "SET", Optional, "python, containers or all [default: python; all for serve]"),
];

impl Setting {
    pub fn is_repeatable(&self) -> bool {
        matches!(self.kind, List | Cumulative)
    }

    /// sandbook's own, then the Python code-execution bridge's.
    pub fn variables(&self) -> Vec<String> {
        let suffix = self.name.to_uppercase().replace('-', "_");
        let own = format!("SANDBOOK_{suffix}");
        match self.name {
            "sandbox" => vec![own, "MCP_BRIDGE_RUNTIME".into()],
            "image" | "timeout" | "max-timeout" | "memory" | "pids" | "cpus" | "state-dir" => {
                vec![own, format!("MCP_BRIDGE_{suffix}")]
            }
            _ => vec![own],
        }
    }
}

/// clap only collects their text. `layers` merges it with the other sources, and parses it.
pub fn flags() -> impl Iterator<Item = Arg> {
    [&WORKSPACE].into_iter().chain(SETTINGS).map(|&Setting { name, value_name, kind, help }| {
        let flag = Arg::new(name).long(name).value_name(value_name).global(true).help_heading("Settings");
        match kind {
            Optional => flag.help(help),
            Defaults(value) => flag.help(format!("{help} [default: {value}]")),
            Switch => flag.help(help).num_args(0..=1).require_equals(true).default_missing_value("true"),
            List | Cumulative => flag.help(format!("{help}; repeatable")).action(ArgAction::Append),
        }
    })
}
