//! Runs uv or pip on the host, with the user's own settings and none of the workspace's.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use pep440_rs::Version;
use tokio::process::Command;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::lacking_wheels::LackingWheels;
use super::requirement::{HASH_OPTION, Requirement};
use super::target::Target;
use super::user_settings::{PipVariables, UserSettings};
use crate::config::Paths;
use crate::sandbox::Progress;
use crate::util::text;

const RUN_PIP: &str = include_str!("run_pip.py");
/// Compiling runs none of the code. Tests are much of some packages, and nobody imports them.
const COMPILE: &str = "import compileall, os, re, sys; os.nice(19); os.umask(0o22); \
    compileall.compile_dir(sys.argv[1], quiet=2, rx=re.compile('/tests/'))";
const TIME_LIMIT: Duration = Duration::from_secs(1800);
const LINES_KEPT: usize = 40;
/// These would lead an installer to an environment of the workspace's, whose `.pth` files a cell may have written.
const LEAD_TO_THE_WORKSPACE: [&str; 4] = ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "UV_PYTHON"];

pub struct Installer {
    variables: BTreeMap<OsString, OsString>,
    folders: OsString,
    /// The user's own files of constraints.
    constraints: Vec<String>,
    uv: Option<PathBuf>,
    /// Where pip looks for a source archive, in turn.
    sources: Vec<PipVariables>,
}

pub struct Job<'a> {
    pub target: &'a Target,
    pub python: &'a Version,
    pub requirements: Vec<String>,
    /// A file of `name==version` lines.
    pub constraints: &'a Path,
    pub upgrade: bool,
    pub destination: &'a Path,
    pub temporary: &'a Path,
    /// A folder, if it exists, of wheels that were built from source.
    pub built_wheels: &'a Path,
}

impl<'a> Job<'a> {
    /// For what sandbook or a build needs, apart from the workspace's packages.
    pub fn for_tools(&self, requirements: Vec<String>, destination: &'a Path) -> Self {
        Self { requirements, destination, constraints: Path::new("/dev/null"), upgrade: false, ..*self }
    }
}

pub struct Report {
    pub outcome: Result<(), Failed>,
    pub lacking_wheels: Vec<Requirement>,
}

/// The last lines of an installer that failed.
pub struct Failed(pub String);

impl Installer {
    pub fn find(paths: &Paths, mut variables: BTreeMap<OsString, OsString>) -> Self {
        variables.retain(|name, _| LEAD_TO_THE_WORKSPACE.iter().all(|other| name != other));
        variables.insert("XDG_CONFIG_HOME".into(), paths.user_config.clone().into());
        let folders = paths.without_workspace(&variables.remove(&OsString::from("PATH")).unwrap_or_default());
        let constraints = UserSettings::new(paths, &variables).constraints();
        let mut installer = Self { folders, variables, constraints, uv: None, sources: vec![PipVariables::new()] };
        if !UserSettings::new(paths, &installer.variables).need_pip(installer.program("python3").as_deref()) {
            installer.uv = installer.program("uv");
        }
        if installer.uv.is_some() {
            installer.sources = UserSettings::new(paths, &installer.variables).uv_sources();
        }
        installer
    }

    fn program(&self, name: &str) -> Option<PathBuf> {
        which::which_in_global(name, Some(&self.folders)).ok()?.next()
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).env("PATH", &self.folders).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        command
    }

    fn uv_command(&self, job: &Job<'_>) -> Option<Command> {
        let mut command = self.command(self.uv.as_ref()?);
        command.args(["pip", "install", "--color=never", "--python-platform", &job.target.uv_platform()?]);
        // A link into uv's cache would lead nowhere in the sandbox.
        command.arg("--link-mode=hardlink");
        // Its log tells what it found no wheel for.
        command.env("RUST_LOG", "uv_resolver=debug");
        // A folder on the command line would replace these.
        let links = self.variables.get(&OsString::from("UV_FIND_LINKS")).and_then(|links| links.to_str());
        for link in links.unwrap_or_default().split(',').filter(|link| !link.is_empty()) {
            command.arg(format!("--find-links={link}"));
        }
        Some(command)
    }

    fn pip_command(&self, action: &str, job: &Job<'_>) -> Result<Command> {
        let python = self.program("python3").context("packages need uv, or python3 with pip, on the host's PATH")?;
        let mut command = self.command(&python);
        command.args(["-u", "-c", RUN_PIP, &job.target.markers(job.python).to_string(), action]);
        command.args(["--no-input", "--no-color"]);
        command.args(["--progress-bar=off", "--disable-pip-version-check", "--implementation=cp"]);
        command.args(["--abi", &job.target.pip_abi()]);
        command.args(job.target.pip_platforms().iter().map(|platform| format!("--platform={platform}")));
        command.envs([("PIP_REQUIRE_VIRTUALENV", "no"), ("PIP_ROOT_USER_ACTION", "ignore")]);
        if action == "install" {
            command.args(["--no-user", "--no-compile", "--no-warn-conflicts"]);
        }
        Ok(command)
    }

    /// Installs the requirements, with all that they need, into an empty folder.
    pub async fn run(&self, job: &Job<'_>, progress: Progress<'_>) -> Result<Report> {
        let mut command = self.uv_command(job).map_or_else(|| self.pip_command("install", job), Ok)?;
        command.args(["--only-binary=:all:", "--python-version", &job.python.only_release().to_string()]);
        if job.upgrade {
            command.arg("--upgrade");
        }
        if job.built_wheels.exists() {
            command.arg("--find-links").arg(job.built_wheels);
        }
        command.arg("--target").arg(job.destination);
        command.args(self.constraints.iter().map(|file| format!("--constraint={file}")));
        command.arg("--constraint").arg(job.constraints);
        if job.requirements.iter().any(|requirement| requirement.contains(HASH_OPTION)) {
            let file = job.constraints.with_file_name("requirements.txt");
            tokio::fs::write(&file, job.requirements.join("\n")).await?;
            command.args(["--require-hashes", "--requirement"]).arg(file);
        } else {
            command.arg("--").args(&job.requirements);
        }
        let mut lacking = LackingWheels::default();
        let mut last_lines = VecDeque::new();
        let read_line = |line: String| {
            if !lacking.read(&line) {
                progress(line.clone());
                last_lines.push_back(line);
                last_lines.drain(..last_lines.len().saturating_sub(LINES_KEPT));
            }
        };
        let has_succeeded = run_to_end(command, job, read_line).await?;
        let outcome = if has_succeeded { Ok(()) } else { Err(Failed(Vec::from(last_lines).join("\n"))) };
        Ok(Report { outcome, lacking_wheels: lacking.finish(has_succeeded) })
    }

    /// The newest source archive that meets the requirement, unopened. uv cannot download without building, so this
    /// takes pip.
    pub async fn download_source(
        &self,
        requirement: &Requirement,
        job: &Job<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Vec<u8>>> {
        progress(format!("looking for the source of {}", requirement.name()));
        let folder = tempfile::tempdir_in(job.temporary)?;
        let archive = folder.path().join("archive");
        let own_pip = folder.path().join("pip");
        if self.uv.is_some() && !self.has_pip().await {
            let fetched = self.run(&job.for_tools(vec!["pip".into()], &own_pip), progress).await?;
            if fetched.outcome.is_err() {
                return Ok(None);
            }
        }
        for source in &self.sources {
            let mut command = self.pip_command("download", job)?;
            command.envs(source).env("PYTHONPATH", &own_pip).env("SANDBOOK_KEEP_ARCHIVE", &archive);
            command.args(["-vv", "--no-deps", "--no-binary=:all:", "--dest"]).arg(folder.path());
            command.args(["--python-version", &job.python.only_release().to_string(), "--", &requirement.to_string()]);
            let mut is_unknown_there = false;
            let read_line = |line: String| is_unknown_there |= line.contains("404 Client Error");
            if run_to_end(command, job, read_line).await? {
                return Ok(Some(tokio::fs::read(archive).await.context("pip kept no source archive")?));
            }
            // After any other failure, the next index might give a private package's namesake.
            if !is_unknown_there {
                break;
            }
        }
        Ok(None)
    }

    async fn has_pip(&self) -> bool {
        let Some(python) = self.program("python3") else { return false };
        self.command(&python).args(["-c", "import pip"]).output().await.is_ok_and(|output| output.status.success())
    }

    /// The folder is read-only in the sandbox, which would compile each module again in every session.
    pub fn compile_in_background(&self, folder: &Path, target: &Target) {
        if let Some(python) = self.program(&format!("python{}", target.python())) {
            let mut command = self.command(&python);
            command.args(["-I", "-S", "-c", COMPILE]).arg(folder);
            tokio::spawn(async move { command.output().await });
        }
    }
}

/// Whether it succeeded.
async fn run_to_end(mut command: Command, job: &Job<'_>, mut read_line: impl FnMut(String)) -> Result<bool> {
    let mut child = command.env("TMPDIR", job.temporary).spawn().context("cannot start the installer")?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
    let lines = || AnyDelimiterCodec::new(b"\r\n".into(), Vec::new());
    let mut lines = futures::stream::select(FramedRead::new(stdout, lines()), FramedRead::new(stderr, lines()));
    let ending = async {
        while let Some(Ok(line)) = lines.next().await {
            let line = without_paths_of_urls(&String::from_utf8_lossy(&line));
            if !line.is_empty() {
                read_line(line);
            }
        }
        child.wait().await
    };
    let status = tokio::time::timeout(TIME_LIMIT, ending).await;
    Ok(status.map_err(|_| anyhow!("the installer took more than {}", text::duration(TIME_LIMIT)))??.success())
}

impl Failed {
    /// Whether other versions might do. The installers spell the ones that they tried in many ways.
    pub fn is_unsolved(&self) -> bool {
        ["No solution found", "ResolutionImpossible", "No matching distribution"]
            .iter()
            .any(|words| self.0.contains(words))
    }

    /// The cause in plain words, and then the installer's own.
    pub fn explain(&self, target: &Target) -> String {
        let text = text::one_line(&self.0).to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let cause = if says(&["no space left", "quota exceeded"]) {
            "the host's disk is full".into()
        } else if says(&["retrying", "failed to fetch", "failed to download", "timed out", "connection"]) {
            "the package index did not answer".into()
        } else if says(&["no matching distribution", "no usable wheels", "no wheels", "was not found", "no version"]) {
            format!("the index has no such wheel for {}, and no source archive that gives one", target.description())
        } else {
            "the installer failed".into()
        };
        let is_an_error = |line: &&str| line.to_lowercase().starts_with("error") || line.starts_with('×');
        let lines: Vec<_> = self.0.lines().collect();
        let start = lines.iter().position(is_an_error).unwrap_or(lines.len().saturating_sub(5));
        format!("{cause}.\n{}", text::shorten(&lines[start..].join("\n"), 1500))
    }
}

/// Private indexes keep tokens before the host's name, in the path and in the query.
fn without_paths_of_urls(line: &str) -> String {
    let shortened = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => {
            let authority = rest.split(['/', '?']).next().unwrap_or_default();
            format!("{scheme}://{}/…", authority.rsplit('@').next().unwrap_or_default())
        }
        None if word.starts_with('/') && line.contains("Retrying") => "/…".into(),
        None => word.to_owned(),
    };
    line.split_whitespace().map(shortened).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_indexs_token_is_never_quoted() {
        for (line, shown) in [
            ("Looking in: https://me:token@a.example/token/simple", "Looking in: https://a.example/…"),
            ("WARNING: Retrying after 'refused': /token/simple/a/", "WARNING: Retrying after 'refused': /…"),
        ] {
            assert_eq!(without_paths_of_urls(line), shown);
        }
    }
}
