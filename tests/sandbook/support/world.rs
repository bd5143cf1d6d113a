//! An empty home and workspace for one test, and an environment that names nothing else.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Sandbox {
    Native,
    Landlock,
    Docker,
    Podman,
    Kubernetes,
}

pub struct World {
    pub sandbox: Sandbox,
    namespace: Option<Namespace>,
    root: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

/// The interpreter itself, since a version manager's stand-in needs the real home.
pub static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let python = std::env::var("SANDBOOK_TEST_PYTHON").unwrap_or("python3".into());
    Command::new(python).args(["-c", "import sys; print(sys.executable)"]).exits(0).trim().to_owned()
});

impl World {
    /// With the native sandbox.
    pub fn new() -> Self {
        // Short, because a socket's path is limited to about a hundred bytes.
        let root = tempfile::Builder::new().prefix("sb").tempdir_in("/tmp").unwrap();
        let mut world = Self { sandbox: Sandbox::Native, namespace: None, root, variables: Vec::new() };
        for folder in ["home", "work"] {
            std::fs::create_dir(world.path(folder)).unwrap();
        }
        let no_engine = format!("unix://{}", world.path("no-engine.sock").display());
        world.variables = vec![
            ("HOME", world.path("home").display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("SANDBOOK_SYSTEM_ROOT", world.path("system").display().to_string()),
            ("LANG", "C.UTF-8".into()),
            ("DOCKER_HOST", no_engine.clone()),
            ("CONTAINER_HOST", no_engine),
            ("SANDBOOK_SANDBOX", "native".into()),
            // Else a search would start to fetch the model.
            ("SANDBOOK_SEARCH", "words".into()),
            ("SANDBOOK_PYTHON", PYTHON.clone()),
        ];
        world
    }

    pub fn on(sandbox: Sandbox) -> Option<Self> {
        let (name, variable) = match sandbox {
            Sandbox::Native => return Some(Self::new()),
            Sandbox::Landlock => return Self::with_landlock(),
            Sandbox::Kubernetes => return Self::with_cluster(),
            Sandbox::Docker => ("docker", "SANDBOOK_TEST_DOCKER"),
            Sandbox::Podman => ("podman", "SANDBOOK_TEST_PODMAN"),
        };
        let address = provided(variable, "a container engine's address")?;
        let image = provided("SANDBOOK_TEST_IMAGE", "an image with Python")?;
        let mut world = Self { sandbox, ..Self::new() };
        world.variables.retain(|(name, _)| *name != "SANDBOOK_PYTHON");
        world.variables.extend([
            ("SANDBOOK_SANDBOX", name.into()),
            ("SANDBOOK_IMAGE", image),
            ("DOCKER_HOST", address.clone()),
            ("CONTAINER_HOST", address),
        ]);
        Some(world)
    }

    fn with_cluster() -> Option<Self> {
        let mut world = Self { sandbox: Sandbox::Kubernetes, ..Self::new() };
        std::fs::create_dir(world.path("home/.kube")).unwrap();
        world.namespace = Some(Namespace::new(world.marker().to_lowercase(), world.path("home"))?);
        world.variables.retain(|(name, _)| *name != "SANDBOOK_PYTHON");
        let image = "localhost/sandbook-python:test";
        world.variables.extend([("SANDBOOK_SANDBOX", "kubernetes".into()), ("SANDBOOK_IMAGE", image.into())]);
        Some(world)
    }

    pub fn namespace(&self) -> &Namespace {
        self.namespace.as_ref().unwrap()
    }

    fn with_landlock() -> Option<Self> {
        // SAFETY: with this flag, the call only tells Landlock's version.
        if unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, 1_usize) } < 4 {
            return skip("Landlock, from Linux 6.7");
        }
        let mut world = Self { sandbox: Sandbox::Landlock, ..Self::new() };
        // The oldest version leaves the most to the filter.
        world.variables.extend([("SANDBOOK_SANDBOX", "landlock".into()), ("SANDBOOK_LANDLOCK_ABI", "4".into())]);
        Some(world)
    }

    /// `home/…` and `work/…` are the home folder and the workspace.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join(relative)
    }

    pub fn state(&self) -> PathBuf {
        self.path("home/.local/state/sandbook")
    }

    /// A word that no other test uses.
    pub fn marker(&self) -> String {
        format!("marker-{}", self.root.path().file_name().unwrap().display())
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(self.variables.clone()).current_dir(self.path("work")).stdin(Stdio::null());
        command
    }

    pub fn sandbook(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_sandbook"));
        command.args(arguments);
        command
    }

    #[track_caller]
    pub fn run(&self, code: &str) -> String {
        self.sandbook(&["run", "-c", code]).exits(0)
    }

    pub fn agent(&self, flags: &[&str]) -> Agent {
        Agent::start(self.sandbook(&["--headless"]).args(flags))
    }

    /// A config entry for `tests/servers/mock.py`.
    pub fn mock(&self, flags: &[&str]) -> Value {
        let (script, log) = (project("tests/servers/mock.py"), self.path("mock.log"));
        let arguments = [&[script.to_str().unwrap(), "--log", log.to_str().unwrap()], flags].concat();
        json!({"command": *PYTHON, "args": arguments})
    }

    pub fn set_servers(&self, servers: Value) -> &Self {
        self.write("home/.config/sandbook/servers.json", json!({"mcpServers": servers}).to_string());
        self
    }

    /// Cells get `mcp_mock`.
    pub fn with_mock(&self) -> &Self {
        self.set_servers(json!({"mock": self.mock(&[])}))
    }

    /// How often the mocks received this method. Each `start` is counted too.
    pub fn mock_saw(&self, method: &str) -> usize {
        let entries = self.read("mock.log");
        entries.lines().filter(|line| serde_json::from_str::<Value>(line).is_ok_and(|m| m["method"] == method)).count()
    }

    /// The containers, running or not, that a sandbook process made.
    pub fn containers_of(&self, pid: u32) -> usize {
        if matches!(self.sandbox, Sandbox::Native | Sandbox::Landlock) {
            return 0;
        }
        let (_, address) = self.variables.iter().rfind(|(name, _)| *name == "DOCKER_HOST").unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let engine = bollard::Docker::connect_with_host(address).unwrap().negotiate_version().await.unwrap();
            let filters = [("label", vec![format!("sandbook.pid={pid}")])].into();
            let options = bollard::query_parameters::ListContainersOptionsBuilder::new().all(true).filters(&filters);
            engine.list_containers(Some(options.build())).await.unwrap().len()
        })
    }
}
