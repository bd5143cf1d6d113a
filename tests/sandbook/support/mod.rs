mod agent;
mod cluster;
mod databases;
mod risky;
mod scripted;
mod service;
mod terminal;
mod web;
mod world;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub use agent::{Agent, Reply};
pub use cluster::Namespace;
pub use databases::Databases;
pub use scripted::Scripted;
pub use serde_json::{Value, json};
pub use service::{KEY, Service};
pub use terminal::Terminal;
pub use web::Web;
pub use world::{PYTHON, Sandbox, World};

/// Only a test that is about to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Makes a test of each function for each kind of sandbox.
macro_rules! on_each_sandbox {
    ($($name:ident),* $(,)?) => {
        on_these_sandboxes!($($name: [native Native, landlock Landlock, docker Docker, podman Podman])*);
    };
}

/// For what needs mounts, a `/proc` or a loopback of the sandbox's own.
macro_rules! on_each_sandbox_with_namespaces {
    ($($name:ident),* $(,)?) => {
        on_these_sandboxes!($($name: [native Native, docker Docker, podman Podman])*);
    };
}

/// A pod takes seconds to start, so only a few tests run on one too.
macro_rules! on_a_pod {
    ($($name:ident),* $(,)?) => {
        mod kubernetes {
            use crate::support::{Sandbox, World};
            $(
                #[test]
                fn $name() { World::on(Sandbox::Kubernetes).into_iter().for_each(|world| super::$name(&world)) }
            )*
        }
    };
}

macro_rules! on_these_sandboxes {
    ($($name:ident: [$($test:ident $sandbox:ident),*])*) => {$(
        mod $name {
            use crate::support::{Sandbox, World};
            $(
                #[test]
                fn $test() { World::on(Sandbox::$sandbox).into_iter().for_each(|world| super::$name(&world)) }
            )*
        }
    )*};
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Says that the running test cannot run here, or fails it where nothing may be skipped.
pub fn skip<T>(missing: &str) -> Option<T> {
    use std::io::Write;
    assert!(std::env::var_os("SANDBOOK_TEST_REQUIRE_ALL").is_none(), "this test needs {missing}");
    // Written directly, because the harness hides what a passing test prints.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("skipped {test}: it needs {missing}\n").as_bytes()).unwrap();
    None
}

pub fn provided(variable: &str, what: &str) -> Option<String> {
    std::env::var(variable).ok().or_else(|| skip(&format!("{what} in {variable}")))
}

pub fn installed(program: &str) -> Option<PathBuf> {
    which::which(program).ok().or_else(|| skip(program))
}

pub fn sdk_python() -> Option<String> {
    provided("SANDBOOK_TEST_SDK", "a Python with tests/requirements.txt")
}

#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    assert!(comes_true(holds), "it never happened that {what}");
}

fn comes_true(mut holds: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Whether any process has this word in its command line.
pub fn is_running(word: &str) -> bool {
    let listing = Command::new("ps").args(["-A", "-ww", "-o", "args"]).output().unwrap();
    String::from_utf8_lossy(&listing.stdout).contains(word)
}

/// Fails if there is none, so that a loop over them checks something.
#[track_caller]
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let files = any_files_under(folder);
    assert!(!files.is_empty(), "{} holds no file", folder.display());
    files
}

/// For a folder that may be empty.
pub fn any_files_under(folder: &Path) -> Vec<PathBuf> {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// The text in any file. The state folder also holds compiled code.
pub fn legible(file: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

pub trait Text: AsRef<str> {
    #[track_caller]
    fn has(&self, part: &str) -> &Self {
        assert!(self.as_ref().contains(part), "no {part:?} in:\n{}", self.as_ref());
        self
    }

    #[track_caller]
    fn lacks(&self, part: &str) -> &Self {
        assert!(!self.as_ref().contains(part), "{part:?} is in:\n{}", self.as_ref());
        self
    }
}

impl<T: AsRef<str>> Text for T {}

pub trait Finish {
    /// Runs to the end, checks the exit code, and gives stdout followed by stderr.
    fn exits(&mut self, code: i32) -> String;
    fn json(&mut self) -> Value;
}

impl Finish for Command {
    #[track_caller]
    fn exits(&mut self, code: i32) -> String {
        let output = self.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{text}");
        text
    }

    #[track_caller]
    fn json(&mut self) -> Value {
        let output = self.stderr(Stdio::inherit()).output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

/// A child that is ended with the test.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&mut self, signal: nix::sys::signal::Signal) -> std::process::ExitStatus {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.0.id() as i32), signal).unwrap();
        self.0.wait().unwrap()
    }

    /// A line of `/proc/<pid>/status`, in kilobytes.
    pub fn kilobytes(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if matches!(self.0.try_wait(), Ok(None)) {
            self.signal(nix::sys::signal::SIGTERM);
        }
    }
}
