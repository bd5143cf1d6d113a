//! Settings: a flag, else a `SANDBOOK_<NAME>` variable, else the user's `config.toml`, else a default.
//! `table` declares them, `layers` merges their sources, and the rest parses their values or finds their defaults.

mod grants;
mod layers;
mod machine;
mod paths;
mod pods;
mod program;
mod proxy;
mod rules;
pub mod search_path;
mod table;
mod values;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
pub use grants::{GrantSettings, HostName, HostPattern, Ports, SecretPattern, parse_grant};
use layers::Layers;
pub use paths::Paths;
pub use pods::PodSettings;
pub use program::{is_cached, is_this_program, lasting_program, own_program, program_file, take_cache_off_path};
pub use proxy::{bypasses_proxy, proxy_for};
pub use table::flags;
pub use values::{
    ChangedTools, Mount, SandboxKind, SearchMode, Toolset, check_printable_name, parse_address, parse_memory,
    parse_object_name, parse_seconds,
};

pub const DEFAULT_IMAGE: &str = "python:3.12-slim";

/// An environment variable's value. Empty counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub paths: Paths,
    /// Other paths that the user may know the workspace by, if they lead to it through a link.
    pub workspace_names: Vec<PathBuf>,
    /// With a file here, there is no discovery.
    pub config: Option<PathBuf>,
    pub sandbox: SandboxSettings,
    pub grants: GrantSettings,
    pub timeout: Duration,
    pub max_timeout: Duration,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    pub changed_tools: ChangedTools,
    pub search: SearchMode,
    pub max_calls: usize,
    pub undo_size: u64,
    pub session: Option<String>,
    pub resume: bool,
    pub reply_within: Option<Duration>,
    pub idle_timeout: Duration,
    pub theme: String,
    pub listen: Option<SocketAddr>,
    pub toolset: Option<Toolset>,
    pub demo: bool,
    /// The names of the settings that the user gave.
    pub given: Vec<&'static str>,
}

#[derive(Clone, Debug)]
pub struct SandboxSettings {
    pub kind: SandboxKind,
    pub image: Option<String>,
    pub python: Option<PathBuf>,
    /// Where to look for a Python if none is named.
    pub search_path: OsString,
    pub memory: u64,
    pub pids: u64,
    pub cpus: Option<f64>,
    pub mounts: Vec<Mount>,
    /// The folder for what is known of the host's Pythons and engines.
    pub cache: PathBuf,
    pub pods: PodSettings,
    /// The names of the settings that the user gave. A backend may lack a default limit, but not one of these.
    pub given: Vec<&'static str>,
}

impl Settings {
    pub fn load(matches: &clap::ArgMatches) -> Result<Self> {
        let workspace = matches.get_one::<String>("workspace").cloned().or_else(|| variable("SANDBOOK_WORKSPACE"));
        let mut settings = Self::read(matches, Paths::new(workspace.as_deref())?)?;
        if workspace.is_some() {
            settings.given.push("workspace");
        }
        let named = settings.paths.expand_home(workspace.as_deref().unwrap_or("."));
        // The shell's own account of where it is keeps the links.
        let starts = std::env::current_dir().into_iter().chain(variable("PWD").map(PathBuf::from));
        settings.workspace_names = starts.map(|start| start.join(&named).components().collect()).collect();
        Ok(settings)
    }

    /// For a workspace that is named later, as a client's root is.
    pub fn move_to(&mut self, workspace: &Path) {
        self.paths.workspace = workspace.canonicalize().unwrap_or(workspace.into());
        self.workspace_names.push(workspace.into());
        self.sandbox.search_path = self.paths.search_path();
    }

    /// With `folder` as the home folder and the workspace.
    #[cfg(test)]
    pub fn for_tests(folder: &Path, words: &[&str]) -> Self {
        let matches = clap::Command::new("sandbook").no_binary_name(true).args(flags()).get_matches_from(words);
        let home = folder.into();
        let workspace = folder.into();
        Self::read(
            &matches,
            Paths { home, workspace, user_config: folder.join(".config"), state: folder.join("state") },
        )
        .unwrap()
    }

    fn read(matches: &clap::ArgMatches, mut paths: Paths) -> Result<Self> {
        let layers = Layers::read(matches, &paths)?;
        if let Some(state) = layers.path("state-dir")? {
            paths.state = state;
        }
        let mounts = layers.all("mount", |text, base| Mount::parse(text, base, &paths.home))?;
        Ok(Self {
            workspace_names: Vec::new(),
            config: layers.path("config")?.map(|path| path.canonicalize().unwrap_or(path)),
            sandbox: SandboxSettings {
                kind: layers.value("sandbox", values::parse_choice)?,
                image: layers.optional("image", |text| Ok(text.to_owned()))?,
                python: layers.name_or_path("python")?,
                search_path: paths.search_path(),
                memory: layers.optional("memory", values::parse_memory)?.unwrap_or_else(machine::default_memory),
                pids: layers
                    .optional("pids", |text| values::parse_count(text, 8))?
                    .unwrap_or_else(machine::default_pids),
                cpus: layers.optional("cpus", values::parse_cpus)?,
                mounts,
                cache: paths.with_trusted_state().state.join("launch"),
                pods: PodSettings::read(&layers)?,
                given: layers.given_names(),
            },
            grants: GrantSettings::read(&layers)?,
            timeout: layers.value("timeout", parse_seconds)?,
            max_timeout: layers.value("max-timeout", parse_seconds)?,
            deny: layers.all("deny", |text, _| values::parse_glob(text))?,
            ask: layers.all("ask", |text, _| values::parse_glob(text))?,
            search: layers.value("search", values::parse_choice)?,
            changed_tools: layers.value("changed-tools", values::parse_choice)?,
            max_calls: layers.value("max-calls", |text| values::parse_count(text, 0))? as usize,
            undo_size: layers.value("undo-size", values::parse_undo_size)?,
            session: layers.optional("session", values::parse_session_name)?,
            resume: layers.optional("resume", values::parse_switch)?.unwrap_or(false),
            reply_within: layers.optional("reply-within", parse_seconds)?,
            idle_timeout: layers.value("idle-timeout", parse_seconds)?,
            theme: layers.name_or_path("theme")?.map_or_else(|| "default".into(), |theme| theme.display().to_string()),
            listen: layers.optional("listen", values::parse_address)?,
            toolset: layers.optional("toolset", values::parse_choice)?,
            demo: false,
            given: layers.given_names(),
            paths,
        })
    }

    /// Applies what is different for `sandbook serve`.
    pub fn adapt_to_service(&mut self) {
        self.grants.are_final = true;
        if !self.given.contains(&"memory") {
            self.sandbox.memory = machine::SERVICE_MEMORY;
        }
    }

    /// The settings that belong to a whole session, in a form that another process can compare.
    pub fn of_session(&self) -> BTreeMap<String, String> {
        let sandbox = &self.sandbox;
        let values = [
            ("config", format!("{:?}", self.config)),
            ("state-dir", format!("{:?}", self.paths.state)),
            ("search", format!("{:?}", self.search)),
            ("changed-tools", format!("{:?}", self.changed_tools)),
            ("sandbox", format!("{:?}", sandbox.kind)),
            ("image", sandbox.image().to_owned()),
            ("python", format!("{:?}", sandbox.python)),
            ("memory", sandbox.memory.to_string()),
            ("pids", sandbox.pids.to_string()),
            ("cpus", format!("{:?}", sandbox.cpus)),
            ("mount", format!("{:?}", sandbox.mounts)),
            ("namespace", format!("{:?}", sandbox.pods.namespace)),
            ("runtime-class", format!("{:?}", sandbox.pods.runtime_class)),
            ("pod-lifetime", format!("{:?}", sandbox.pods.lifetime)),
            ("undo-size", self.undo_size.to_string()),
            ("files", self.grants.summary("files")),
            ("allow-git", self.grants.granted.contains(&crate::protocol::Grant::Git).to_string()),
            ("allow-package", self.grants.summary("package")),
            ("allow-host", self.grants.summary("host")),
            ("allow-tool", self.grants.summary("tool")),
            ("allow-secret", self.grants.summary("secret")),
            ("allow-env", self.grants.summary("env")),
            ("allow-port", self.grants.summary("port")),
        ];
        values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// The time that a cell gets when its caller asks for `wanted`.
    pub fn timeout_for(&self, wanted: Option<Duration>) -> Duration {
        wanted.unwrap_or(self.timeout).min(self.max_timeout)
    }

    /// Where this workspace's memory, saved tools and sessions are kept.
    pub fn workspace_state(&self) -> PathBuf {
        self.paths.workspace_state().join(if self.demo { "demo" } else { "" })
    }
}

impl SandboxSettings {
    pub fn image(&self) -> &str {
        self.image.as_deref().unwrap_or(DEFAULT_IMAGE)
    }
}
