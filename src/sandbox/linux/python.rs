//! Finds the host's Python, and the folders that it needs.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::editable;
use super::host_paths::SYSTEM;
use crate::config::SandboxSettings;
use crate::sandbox::HostPython;
use crate::util::files;

const PROBE: &str = "import sys; print(sys.version_info >= (3, 9), sys.version, sys.executable, sys.path[-1], \
    sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix, sep='\\0', end='')";
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
const REMEDY: &str = "Install Python 3.9 or later, or name one with --python.";
/// A prefix can be a folder with much else in it, such as `~/.local`, so only these parts are shown.
const PARTS_OF_A_PREFIX: [&str; 6] = ["bin", "lib", "lib64", "include", "pyvenv.cfg", "share/zoneinfo"];
/// A virtual or conda environment holds nothing else, and its packages keep data in these parts too.
const PARTS_OF_AN_ENVIRONMENT: [&str; 4] = ["share", "ssl", "fonts", "etc/fonts"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Python {
    pub executable: PathBuf,
    version: String,
    prefixes: Vec<PathBuf>,
    /// What it needs outside them. Homebrew keeps the loader, each library and the packages in places of their own.
    elsewhere: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    stamp: String,
    python: Python,
}

impl Python {
    /// Unless it is named, it is never one of the workspace's, since it runs on the host too.
    pub async fn find(named: Option<&Path>, settings: &SandboxSettings) -> Result<Self> {
        let on_path = |name| which::which_in_global(name, Some(&settings.search_path)).ok()?.next();
        let program = match named {
            Some(environment) if environment.is_dir() => environment.join("bin/python"),
            Some(program) => program.to_owned(),
            None => on_path("python3").or_else(|| on_path("python")).unwrap_or_else(|| "python3".into()),
        };
        if let Some(python) = Self::remembered(&program, &settings.cache) {
            return Ok(python);
        }
        let search_path = if named.is_none() { Some(&settings.search_path) } else { None };
        let asked = Self::ask(&program, search_path, &settings.cache).await;
        asked.or_else(|error| bail!("cannot use {}: {error:#}. {REMEDY}", program.display()))
    }

    fn remembered(executable: &Path, cache: &Path) -> Option<Self> {
        let remembered: Remembered = files::load(&place_in(cache, executable).with_extension("json")).ok()??;
        (remembered.stamp == stamp(executable)?).then_some(remembered.python)
    }

    /// Under its own name, and never a shim's: that may lead to another Python the next time, with no change to itself.
    fn remember(&self, cache: &Path) {
        if let Some(stamp) = stamp(&self.executable) {
            let file = place_in(cache, &self.executable).with_extension("json");
            let remembered = Remembered { stamp, python: self.clone() };
            spawn_blocking(move || files::store(&file, &remembered));
        }
    }

    /// The program may be a version manager's shim, so the interpreter itself must say where it is.
    async fn ask(program: &Path, search_path: Option<&OsString>, cache: &Path) -> Result<Self> {
        let mut probe = tokio::process::Command::new(program);
        probe.envs(search_path.map(|folders| ("PATH", folders)));
        // Outside the workspace, whose files could steer a shim.
        // `site` can take longer than all the rest, and would add only the virtual environment, found below.
        probe.args(["-I", "-S", "-c", PROBE]).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        let answer = tokio::time::timeout(PROBE_TIMEOUT, probe.output()).await.ok().context("it did not answer")??;
        let text = String::from_utf8_lossy(&answer.stdout);
        let [recent, version, executable, extensions, prefixes @ ..] = &text.split('\0').collect::<Vec<_>>()[..] else {
            bail!("it is not a working Python 3 ({})", String::from_utf8_lossy(&answer.stderr).trim());
        };
        ensure!(recent.ends_with("True"), "it is older than 3.9");
        if let Some(python) = Self::remembered(Path::new(executable), cache) {
            return Ok(python);
        }
        let environment = Path::new(executable).ancestors().take(3).find(|folder| folder.join("pyvenv.cfg").exists());
        let mut prefixes: Vec<_> =
            environment.into_iter().chain(prefixes.iter().map(Path::new)).map(Path::to_owned).collect();
        prefixes.dedup();
        let mut elsewhere = libraries(Path::new(executable), Path::new(extensions)).await;
        elsewhere.push(Path::new(extensions).with_file_name("site-packages"));
        let shown: Vec<_> = prefixes.iter().map(|prefix| prefix.join("lib")).chain(SYSTEM.map(PathBuf::from)).collect();
        let is_shown = |path: &Path| shown.iter().any(|folder| path.starts_with(folder));
        elsewhere.retain(|path| path.canonicalize().is_ok_and(|real| !is_shown(path) || !is_shown(&real)));
        let python = Self { executable: executable.into(), version: (*version).into(), prefixes, elsewhere };
        python.remember(cache);
        Ok(python)
    }

    pub fn program(&self) -> Result<String> {
        Ok(self.executable.to_str().context("Python's path is not UTF-8")?.to_owned())
    }

    pub fn on_the_host(&self, cache: &Path) -> HostPython {
        let cache = place_in(cache, &self.executable);
        HostPython { program: self.executable.clone(), version: self.version.clone(), cache }
    }

    pub fn editable_sources(&self) -> Vec<PathBuf> {
        self.prefixes.first().map(|prefix| editable::sources(prefix)).unwrap_or_default()
    }

    /// The host paths that must appear in the sandbox under the same names.
    pub fn locations(&self) -> Vec<PathBuf> {
        let mut locations = Vec::new();
        for prefix in &self.prefixes {
            if prefix.join("conda-meta").exists() || prefix.join("pyvenv.cfg").exists() {
                locations.extend(PARTS_OF_AN_ENVIRONMENT.map(|part| prefix.join(part)));
            }
            locations.extend(PARTS_OF_A_PREFIX.map(|part| prefix.join(part)));
        }
        locations.extend(links_from(&self.executable));
        locations.extend(self.elsewhere.iter().cloned());
        locations.retain(|path| path.exists());
        locations
    }
}

/// The loader and the shared libraries of Python and of its extension modules, as glibc lists them without running any.
async fn libraries(executable: &Path, extensions: &Path) -> Vec<PathBuf> {
    let entries = extensions.read_dir().into_iter().flatten().flatten();
    // The list cannot hold the folder's name, which may have spaces.
    let modules: Vec<_> = entries.map(|entry| format!("./{}", entry.file_name().display())).collect();
    let mut listing = tokio::process::Command::new(executable);
    listing.args(["-I", "-S", "-c", ""]).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    listing.env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_PRELOAD", modules.join(":"));
    listing.current_dir(if modules.is_empty() { Path::new("/") } else { extensions });
    let Ok(Ok(output)) = tokio::time::timeout(PROBE_TIMEOUT, listing.output()).await else { return Vec::new() };
    // Each line is `name => path (address)` or `path (address)`.
    let text = String::from_utf8_lossy(&output.stdout);
    let names =
        text.lines().filter_map(|line| line.trim().rsplit_once(" (")).flat_map(|(names, _)| names.split(" => "));
    names.map(PathBuf::from).filter(|path| path.is_absolute()).collect()
}

fn place_in(cache: &Path, program: &Path) -> PathBuf {
    cache.join(files::digest(program.as_os_str().as_bytes()))
}

/// Changes when the program is replaced, moved or linked elsewhere, or when its virtual environment changes.
fn stamp(program: &Path) -> Option<String> {
    if !program.is_absolute() {
        return None;
    }
    let real = program.canonicalize().ok()?;
    let file = real.metadata().ok()?;
    let environments = program.ancestors().take(3).map(|folder| std::fs::read(folder.join("pyvenv.cfg")).ok());
    let identity = (file.dev(), file.ino(), file.size(), file.ctime(), file.ctime_nsec());
    Some(files::digest(format!("{:?}", (links_from(program), real, identity, environments.collect::<Vec<_>>()))))
}

/// A virtual environment's interpreter is a chain of links.
fn links_from(program: &Path) -> Vec<PathBuf> {
    let follow = |path: &PathBuf| Some(path.with_file_name("").join(path.read_link().ok()?));
    std::iter::successors(Some(program.to_owned()), follow).take(16).collect()
}
