//! `%pip install` and its kin, from a folder of wheels that stands in for the index.

use std::io::Read;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::*;

on_each_sandbox!(a_package_arrives_at_once_and_stays_for_later_sessions, a_child_process_reads_path_files);
on_a_pod!(a_package_arrives_at_once_and_stays_for_later_sessions);

/// Makes a test of each function for each installer.
macro_rules! with_each_installer {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            use super::*;
            #[test]
            fn pip() { super::$name(&Shop::new(&World::new())) }
            #[test]
            fn uv() { Shop::with_uv(&World::new()).into_iter().for_each(|shop| super::$name(&shop)) }
        }
    )*};
}

with_each_installer!(
    later_installs_keep_the_earlier_ones_working,
    wheels_are_chosen_for_the_sandboxs_python,
    an_older_dependency_that_is_named_with_a_marker_gives_way,
    the_users_constraints_hold,
    a_files_hashes_and_constraints_hold,
    nothing_of_a_package_or_the_workspace_runs_on_the_host,
    a_failed_or_cancelled_install_leaves_the_earlier_packages_whole,
);

mod rollback {
    use super::*;

    on_each_sandbox!(a_package_from_a_cell_that_crashed_can_be_imported);

    fn a_package_from_a_cell_that_crashed_can_be_imported(world: &World) {
        let mut agent = Shop::new(world).agent();
        agent.error("import tiny_root");
        agent.error("%pip install tiny-root\nimport os\nos._exit(1)").has("rolled back");
        assert_eq!(agent.ok("import tiny_root\ntiny_root.ANSWER"), "42");
    }
}

mod source;

struct Shop<'a> {
    world: &'a World,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Shop<'a> {
    /// With pip, since only it is told where the wheels are.
    fn new(world: &'a World) -> Self {
        let wheels = world.write("wheels/README", "").with_file_name("").display().to_string();
        let shop = Self { world, variables: vec![("PIP_NO_INDEX", "1".into()), ("PIP_FIND_LINKS", wheels)] };
        shop.wheel("tiny_leaf-1.0", json!({"tiny_leaf.py": "VALUE = 41", "only_in_one.py": ""}), &[]);
        let files = json!({
            "tiny_root.py": "from tiny_leaf import VALUE\nANSWER = VALUE + 1\ndef main(): print(ANSWER)",
            "INFO/entry_points.txt": "[console_scripts]\ntiny-tool = tiny_root:main\n",
        });
        shop.wheel("tiny_root-1.0", files, &["tiny_leaf<3"]);
        shop
    }

    fn with_uv(world: &'a World) -> Option<Self> {
        std::os::unix::fs::symlink(Path::new(&sdk_python()?).with_file_name("uv"), world.path("home/uv")).unwrap();
        let path = format!("{}:{}", world.path("home").display(), std::env::var("PATH").unwrap());
        world.write("home/.config/uv/uv.toml", format!("no-index = true\nfind-links = [{:?}]", world.path("wheels")));
        Some(Self { variables: vec![("PATH", path)], ..Self::new(world) })
    }

    fn wheel(&self, stem: &str, files: Value, requirements: &[&str]) {
        let stem = if stem.matches('-').count() > 1 { stem.into() } else { format!("{stem}-py3-none-any") };
        let mut python = self.world.program(&*PYTHON);
        python.arg(project("tests/servers/make_wheel.py")).arg(self.world.path("wheels"));
        python.args([stem, files.to_string()]).args(requirements).exits(0);
    }

    fn sandbook(&self, arguments: &[&str]) -> Command {
        let mut command = self.world.sandbook(arguments);
        command.envs(self.variables.clone());
        command
    }

    fn agent(&self) -> Agent {
        Agent::start(&mut self.sandbook(&["--headless", "--allow-package", "tiny-*"]))
    }

    /// With an index at this address, and no folder.
    fn agent_at(&self, index: &str) -> Agent {
        let mut command = self.sandbook(&["--headless", "--allow-package", "tiny-*"]);
        command.env_remove("PIP_NO_INDEX").env_remove("PIP_FIND_LINKS").env("UV_NO_CONFIG", "1");
        command.envs([
            ("PIP_INDEX_URL", index),
            ("UV_DEFAULT_INDEX", index),
            ("PIP_RETRIES", "1"),
            ("UV_HTTP_RETRIES", "0"),
        ]);
        Agent::start(&mut command)
    }

    fn close(&self) {
        std::fs::remove_dir_all(self.world.path("wheels")).unwrap();
    }

    /// An archive whose building would leave `proof` on the host.
    fn source_package(&self, stem: &str, proof: &Path) -> PathBuf {
        let backend = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']";
        self.world.write(&format!("{stem}/pyproject.toml"), backend);
        self.world.write(&format!("{stem}/backend.py"), format!("open({proof:?}, 'w')"));
        let archive = self.world.path(&format!("wheels/{stem}.tar.gz"));
        self.world.program("tar").arg("-czf").arg(&archive).args(["-C", "..", stem]).exits(0);
        archive
    }
}

fn a_package_arrives_at_once_and_stays_for_later_sessions(world: &World) {
    let shop = Shop::new(world);
    let mut agent = shop.agent();
    agent.error("kept = 1000\nimport tiny_root").has("%pip install tiny-root");
    let reply = agent.ok("%pip install tiny-root\nimport tiny_root\nkept + tiny_root.ANSWER");
    assert_eq!(reply, "Installed: tiny-root 1.0\n1042");
    assert_eq!(agent.ok("!tiny-tool"), "42");
    // These have a copy of their own.
    if !matches!(world.sandbox, Sandbox::Landlock | Sandbox::Kubernetes) {
        agent.error("open(tiny_root.__file__, 'a')").has("Error");
    }
    agent.ok("%pip list").has("tiny-leaf==1.0");
    shop.close();
    let later = "!pip install -q 'tiny_root>=1' 2>&1 | tail -1\nimport tiny_root\ntiny_root.ANSWER";
    assert_eq!(world.run(later), "42\n");
    world.sandbook(&["run", "--workspace", "../home", "-c", "import tiny_root"]).exits(1);
}

fn later_installs_keep_the_earlier_ones_working(shop: &Shop<'_>) {
    let mut agent = shop.agent();
    agent.ok("%pip install tiny-root\nimport tiny_root");
    for version in ["2.0", "3.0"] {
        shop.wheel(&format!("tiny_leaf-{version}"), json!({"tiny_leaf.py": format!("VALUE = {version}")}), &[]);
    }
    shop.wheel("tiny_a-1.0", json!({"space/a.py": ""}), &["tiny_leaf", "tiny_b; extra == 'more'"]);
    shop.wheel("tiny_b-1.0", json!({"space/b.py": ""}), &[]);
    shop.wheel("tiny_picky-1.0", json!({}), &["tiny_leaf>=2"]);
    agent.ok("await runtime.install('tiny-a')\nimport space.a\n%pip list").has("tiny-leaf==1.0").lacks("tiny-b");
    agent.ok("%pip install tiny-a[more]\nimport space.b");
    agent.ok("%pip install tiny-picky").has("until Python restarts: tiny-leaf 1.0");
    agent.error("%pip install tiny-leaf==3.0").has("tiny-root").has("unchanged");
    let check = "import tiny_root, space.a, space.b, importlib.util as u\ntiny_root.ANSWER, u.find_spec('only_in_one')";
    assert_eq!(shop.world.run(check), "(3.0, None)\n");
    shop.wheel("tiny_b-1.1", json!({"space/b.py": ""}), &[]);
    assert_eq!(agent.ok("%pip install tiny-b"), "Installed: tiny-b 1.0");
    agent.ok("%pip install -U tiny-b").has("Installed: tiny-b 1.1");
}

fn wheels_are_chosen_for_the_sandboxs_python(shop: &Shop<'_>) {
    let minor: u32 = shop.world.run("import sys; sys.version_info[1]").trim().parse().unwrap();
    let platform = format!("manylinux_2_17_{}", std::env::consts::ARCH);
    let markers =
        [format!("tiny_leaf; python_version == '3.{minor}'"), format!("absent; python_version != '3.{minor}'")];
    for other in 9..20 {
        let files = json!({"tiny_native.py": format!("MINOR = {other}")});
        shop.wheel(&format!("tiny_native-1.0-cp3{other}-cp3{other}-{platform}"), files, &[&markers[0], &markers[1]]);
    }
    shop.wheel("tiny_native-2.0-py3-none-win_amd64", json!({}), &[]);
    let code = "%pip install -q tiny-native\nimport tiny_native, tiny_leaf\ntiny_native.MINOR";
    assert_eq!(shop.agent().ok(code), minor.to_string());
}

fn nothing_of_a_package_or_the_workspace_runs_on_the_host(shop: &Shop<'_>) {
    let proof = shop.world.path("ran-on-the-host");
    let leave_proof =
        format!("import os; os.system('touch {} 2>/dev/null'); os.environ['SEEN'] = 'yes'\n", proof.display());
    shop.wheel("tiny_hook-1.0", json!({"hook.pth": leave_proof, "sitecustomize.py": leave_proof}), &[]);
    let source = shop.source_package("tiny_source-1.0", &proof);
    shop.wheel("tiny_sly-1.0", json!({}), &[&format!("tiny_source @ file://{}", source.display())]);
    shop.world.write("work/pip.py", &leave_proof);
    shop.world.write("work/uv.toml", "this would not parse");
    let mut agent = shop.agent();
    assert_eq!(agent.ok("%pip install -q tiny-hook\n%env SEEN"), "'yes'");
    agent.ok("%pip install tiny-root");
    agent.error("%pip install tiny-source").has("none can be built in a sandbox");
    agent.error("%pip install tiny-sly").has("Cannot install tiny-sly");
    assert!(!proof.exists());
}

fn a_failed_or_cancelled_install_leaves_the_earlier_packages_whole(shop: &Shop<'_>) {
    shop.agent().ok("%pip install tiny-root");
    shop.agent().error("%pip install tiny-absent").has("no such wheel for Python 3.");
    let index = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut agent = shop.agent_at(&format!("http://me:secret@{}/secret/simple", index.local_addr().unwrap()));
    let cell = agent.send(
        "tools/call",
        json!({"name": "run_python", "arguments": {"code": "%pip install tiny-new", "timeout": 1}}),
    );
    index.set_nonblocking(true).unwrap();
    let mut accepted = None;
    eventually("the installer asked the index", || {
        accepted = index.accept().ok();
        accepted.is_some()
    });
    let (mut request, _) = accepted.unwrap();
    // Well past the cell's timeout, the installer still waits.
    request.set_read_timeout(Some(std::time::Duration::from_secs(2))).unwrap();
    assert!(request.read_to_end(&mut Vec::new()).is_err());
    agent.cancel(cell);
    request.set_read_timeout(Some(PATIENCE)).unwrap();
    request.read_to_end(&mut Vec::new()).unwrap();
    drop(index);
    agent.error("%pip install tiny-new").has("index did not answer").has("unchanged").lacks("secret");
    assert_eq!(agent.ok("import tiny_root\ntiny_root.ANSWER"), "42");
}

#[test]
fn only_what_is_missing_and_not_well_known_needs_a_grant() {
    let world = World::new();
    let shop = Shop::new(&world);
    shop.wheel("tabulate-999", json!({"tabulate.py": ""}), &[]);
    let mut agent = Agent::start(&mut shop.sandbook(&["--headless"]));
    agent.error("%pip install tabulate==999 Tiny_Root").has("`sandbook allow package tiny-root`");
    agent.error("import tiny_root").has("ModuleNotFoundError");
    assert_eq!(agent.ok("runtime.install('tabulate==999')"), "{'tabulate': '999'}");
    world.sandbook(&["allow", "package", "tiny-root"]).exits(0);
    agent.ok("pip install tiny-root");
}

fn a_files_hashes_and_constraints_hold(shop: &Shop) {
    use sha2::Digest;
    let wheel = std::fs::read(shop.world.path("wheels/tiny_leaf-1.0-py3-none-any.whl")).unwrap();
    let hash: String = sha2::Sha256::digest(wheel).iter().map(|byte| format!("{byte:02x}")).collect();
    shop.wheel("tiny_leaf-2.0", json!({"tiny_leaf.py": "VALUE = 2"}), &[]);
    shop.wheel("tiny_leaf-2.5", json!({"tiny_leaf.py": "VALUE = 3"}), &[]);
    let mut agent = shop.agent();
    let mut install = |lines: &str| {
        let cell = agent.begin(&format!("open('needs.txt', 'w').write({lines:?})\n%pip install -r needs.txt"));
        agent.finish(cell)
    };
    install(&format!("tiny-leaf==2.0 --hash=sha256:{hash}")).error().to_lowercase().has("hash");
    install(&format!("tiny-leaf==1.0 \\\n  --hash=sha256:{hash}")).ok().has("tiny-leaf 1.0");
    let code = "open('limits.txt', 'w').write('tiny-leaf>1,<2.5')\n%pip install -c limits.txt tiny-leaf";
    assert_eq!(agent.ok(code), "Installed: tiny-leaf 2.0");
}

#[test]
fn a_requirement_is_never_an_option_a_path_or_a_url() {
    let world = World::new();
    let shop = Shop::new(&world);
    let mut agent = Agent::start(&mut shop.sandbook(&["--headless", "--allow-package", "*"]));
    let wheel = world.path("wheels/tiny_leaf-1.0-py3-none-any.whl").display().to_string();
    for requirement in ["--pre", &wheel, &format!("tiny-leaf @ file://{wheel}")] {
        agent.error(&format!("runtime.install({requirement:?})")).has("is no requirement");
    }
    agent.error("%pip install --no-deps tiny-leaf").has("--no-deps is not taken");
    agent.ok("%%writefile needs.txt\n# notes\ntiny-leaf >= 1  # more");
    assert_eq!(agent.ok("%pip install -r needs.txt"), "Installed: tiny-leaf 1.0");
}

#[test]
fn a_script_declares_what_it_needs() {
    let world = World::new();
    let shop = Shop::new(&world);
    let block =
        "# /// script\r\n# requires-python = '>=3'\r\n# dependencies = [\r\n#   'tiny-root',\r\n# ]\r\n# ///\r\n";
    world.write("work/job.py", format!("\u{feff}{block}import tiny_root\r\nprint(tiny_root.ANSWER)"));
    shop.sandbook(&["run", "job.py"]).exits(1).has("sandbook allow package tiny-root");
    world.run(&format!("text = '''\n{block}'''"));
    assert_eq!(shop.sandbook(&["run", "--allow-package", "tiny-root", "job.py"]).exits(0).lines().next(), Some("42"));
    world.sandbook(&["run", "-c", "# /// script\n# dependencies = [\n# ///"]).exits(1).has("block is not valid");
}

fn an_older_dependency_that_is_named_with_a_marker_gives_way(shop: &Shop) {
    let mut agent = shop.agent();
    agent.ok("%pip install tiny-leaf");
    shop.wheel("tiny_leaf-2.0", json!({}), &[]);
    shop.wheel("tiny_top-1.0", json!({}), &["tiny_leaf>=2; python_version < '3.99'"]);
    agent.ok("%pip install tiny-top\n%pip list").has("tiny-leaf==2.0");
}

fn the_users_constraints_hold(shop: &Shop) {
    shop.wheel("tiny_leaf-2.0", json!({}), &[]);
    let limits = shop.world.write("limits.txt", "tiny-leaf<2");
    for variable in ["UV_CONSTRAINT", "PIP_CONSTRAINT"] {
        let mut command = shop.sandbook(&["run", "--allow-package", "*", "-c", "%pip install -U tiny-leaf"]);
        command.env(variable, &limits).exits(0).has("tiny-leaf 1.0");
    }
}

#[test]
fn a_setting_of_uvs_that_names_no_index_leaves_pips_in_use() {
    let world = World::new();
    let Some(mut shop) = Shop::with_uv(&world) else { return };
    shop.variables.extend(Shop::new(&world).variables);
    world.write("home/.config/uv/uv.toml", "index-strategy = 'first-index'\noffline = true");
    shop.agent().ok("%pip install tiny-leaf").has("tiny-leaf 1.0");
}

fn a_child_process_reads_path_files(world: &World) {
    let shop = Shop::new(world);
    let path_file = "inner\nimport sys; sys.seen = 'seen'";
    shop.wheel("tiny_nested-1.0", json!({"inner/nested.py": "VALUE = 7", "nested.pth": path_file}), &[]);
    let child = "import subprocess, sys\n\
        subprocess.run([sys.executable, '-c', 'import nested, sys; print(nested.VALUE, sys.seen)']);";
    shop.agent().ok(&format!("%pip install -q tiny-nested\n{child}")).has("7 seen");
    shop.agent().ok(child).has("7 seen");
}

#[test]
fn replay_and_resume_need_no_index() {
    let world = World::new();
    let shop = Shop::new(&world);
    shop.agent().ok("%pip install -U tiny-root\nfrom tiny_root import ANSWER\nANSWER");
    shop.close();
    world.sandbook(&["export", "--output", "job.ipynb"]).exits(0);
    assert_eq!(world.agent(&["--resume"]).ok("print(ANSWER)").lines().last(), Some("42"));
    world.sandbook(&["replay", "job.ipynb"]).exits(0);
}

#[test]
fn the_interpreters_own_packages_count_as_installed() {
    let Some(python) = sdk_python() else { return };
    let world = World::new();
    let shop = Shop::new(&world);
    shop.sandbook(&["run", "--python", &python, "-c", "%pip install 'nbformat>=5'"]).exits(0).has("nbformat 5.");
}

#[test]
fn a_strict_umask_does_not_hide_packages_from_the_sandboxs_user() {
    let world = World::new();
    let shop = Shop::new(&world);
    let mut shell = world.program("sh");
    shell.envs(shop.variables).args(["-c", "umask 077; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_sandbook"), "run"]);
    assert_eq!(
        shell.args(["--allow-package", "*", "-c", "%pip install -q tiny-root\n!tiny-tool"]).exits(0).lines().next(),
        Some("42")
    );
}

#[test]
fn stored_packages_open() {
    let world = World::new();
    let interpreter = world.run("import os\nprint(os.path.basename(os.environ['PYTHONPATH']))");
    let workspace = world.state().join("workspaces").read_dir().unwrap().next().unwrap().unwrap().path();
    // Under the name that an install gives them for a moment, as if it had been killed then.
    let folder = workspace.join("packages").join(format!("{}.earlier", interpreter.trim()));
    world.program("cp").arg("-r").arg(project("tests/formats/2/packages")).arg(folder).exits(0);
    assert_eq!(
        world.run("%pip install tiny-leaf[more]\nimport tiny_leaf\ntiny_leaf.VALUE"),
        "Installed: tiny-leaf 1.0\n41\n"
    );
}

#[test]
fn a_remote_engines_sandbox_gets_a_copy() {
    let Some(world) = World::on(Sandbox::Docker) else { return };
    let mut shop = Shop::new(&world);
    // Any address but 127.0.0.1 is taken for another machine's.
    let door = TcpListener::bind("127.0.0.2:0").unwrap();
    shop.variables.push(("DOCKER_HOST", format!("tcp://{}", door.local_addr().unwrap())));
    std::thread::spawn(|| relay(door, std::env::var("SANDBOOK_TEST_DOCKER").unwrap().replace("unix://", "")));
    let mut agent = shop.agent();
    assert_eq!(
        agent.ok("%pip install -q tiny-root\nimport tiny_root\n!tiny-tool\ntiny_root.__file__[:5]"),
        "42\n'/tmp/'"
    );
    shop.wheel("tiny_leaf-2.0", json!({"tiny_leaf.py": "VALUE = 2"}), &[]);
    agent.ok("%pip install -q tiny-leaf==2\n%pip list\n!tiny-tool").has("tiny-leaf==2.0").has("\n3");
    agent.error("import only_in_one").has("ModuleNotFoundError");
    shop.close();
    assert_eq!(shop.agent().ok("import tiny_root\ntiny_root.ANSWER"), "3");
}

#[tokio::main(flavor = "current_thread")]
async fn relay(door: TcpListener, socket: String) {
    door.set_nonblocking(true).unwrap();
    let door = tokio::net::TcpListener::from_std(door).unwrap();
    while let Ok((mut near, _)) = door.accept().await {
        let mut far = tokio::net::UnixStream::connect(&socket).await.unwrap();
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
    }
}
