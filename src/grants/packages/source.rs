//! Installs what has no wheel. The host only downloads the source archive, and a sandbox builds a wheel of it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio::task::spawn_blocking;

use super::build_sandbox::BuildSandbox;
use super::installer::{Failed, Installer, Job};
use super::requirement::{HASH_OPTION, Requirement, normal_name};
use super::site;
use crate::config::SandboxSettings;
use crate::sandbox::Progress;
use crate::util::{files, text};

const TIME_LIMIT: Duration = Duration::from_secs(1800);
/// A build's own tools may have to be built, and so may theirs.
const MAX_NESTING: usize = 3;

pub struct SourceBuilder<'a> {
    pub installer: &'a Installer,
    pub sandbox: &'a SandboxSettings,
    pub progress: Progress<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ProjectFile {
    build_system: BuildSystem,
}

#[derive(Deserialize, Serialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: String,
    backend_path: Vec<String>,
}

impl Default for BuildSystem {
    /// As PEP 517 has it for a project with only a `setup.py`.
    fn default() -> Self {
        let requires = vec!["setuptools>=40.8.0".into()];
        Self { requires, build_backend: "setuptools.build_meta:__legacy__".into(), backend_path: Vec::new() }
    }
}

impl SourceBuilder<'_> {
    /// Like [`Installer::run`], but builds each package that the installer finds no wheel for, and runs it again.
    pub fn install<'a>(&'a self, mut job: Job<'a>, nesting: usize) -> BoxFuture<'a, Result<Result<(), Failed>>> {
        async move {
            let mut tried = HashSet::new();
            loop {
                let report = self.installer.run(&job, self.progress).await?;
                match self.build_first(&report.lacking_wheels, &mut tried, &mut job, nesting).await {
                    Ok(true) => {
                        tokio::fs::remove_dir_all(job.destination).await?;
                        tokio::fs::create_dir(job.destination).await?;
                    }
                    Ok(false) => return Ok(report.outcome),
                    Err(error) if report.outcome.is_err() => return Err(error),
                    // The installer got by with older versions, which do not need that package.
                    Err(error) => {
                        tracing::warn!("{error:#}");
                        return Ok(report.outcome);
                    }
                }
            }
        }
        .boxed()
    }

    /// False if none that is not `tried` yet has a source archive.
    async fn build_first(
        &self,
        lacking: &[Requirement],
        tried: &mut HashSet<String>,
        job: &mut Job<'_>,
        nesting: usize,
    ) -> Result<bool> {
        for requirement in lacking {
            if !tried.insert(requirement.name().to_owned()) {
                continue;
            }
            let Some(archive) = self.installer.download_source(requirement, job, self.progress).await? else {
                continue;
            };
            let name = requirement.name();
            ensure!(nesting < MAX_NESTING, "{name} has no wheel, and is needed by too long a chain of builds");
            let is_hashed = |line: &String| {
                Requirement::parse(line).is_ok_and(|written| written.has_hashes() && written.name() == name)
            };
            let hashed = job.requirements.iter().position(is_hashed);
            if let Some(index) = hashed {
                ensure!(
                    has_hash_of(&job.requirements[index], &archive),
                    "the source of {name} has none of the given hashes"
                );
            }
            (self.progress)(format!("building {name} in a sandbox"));
            let wheel = self.build(name, &archive, job, nesting).await;
            let wheel = wheel.with_context(|| format!("{name} has no wheel, and none can be built in a sandbox"))?;
            if let Some(index) = hashed {
                job.requirements[index] += &format!("{HASH_OPTION}sha256:{}", hex::encode(Sha256::digest(wheel)));
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Keeps the wheel where the installer finds it.
    async fn build(&self, name: &str, archive: &[u8], job: &Job<'_>, nesting: usize) -> Result<Vec<u8>> {
        let mut sandbox = BuildSandbox::start(self.sandbox, self.progress).await?;
        let built = tokio::time::timeout(TIME_LIMIT, self.build_in(&mut sandbox, archive, job, nesting)).await;
        sandbox.stop().await;
        let mut first_line = built.map_err(|_| anyhow!("it took more than {}", text::duration(TIME_LIMIT)))??;
        let end = first_line.iter().position(|&byte| byte == b'\n').context("it gave no wheel")?;
        let wheel = first_line.split_off(end + 1);
        let file_name = String::from_utf8_lossy(&first_line[..end]);
        // Under another package's name, it would be taken for that one by later installs.
        ensure!(package_of(&file_name).as_deref() == Some(name), "it gave {:?}", text::shorten(&file_name, 100));
        let path = job.built_wheels.join(&*file_name);
        spawn_blocking(move || {
            path.parent().map(files::create_private_dir).transpose()?;
            files::replace(&path, &wheel).map(|()| wheel)
        })
        .await?
    }

    async fn build_in(
        &self,
        sandbox: &mut BuildSandbox,
        archive: &[u8],
        job: &Job<'_>,
        nesting: usize,
    ) -> Result<Vec<u8>> {
        let settings = sandbox.run("add_source", archive).await?;
        let project: ProjectFile = toml::from_str(&String::from_utf8_lossy(&settings)).context("pyproject.toml")?;
        let mut tools = project.build_system.requires.clone();
        let build_system = serde_json::to_vec(&project.build_system)?;
        self.add_tools(sandbox, &tools, job, nesting).await?;
        let more: Vec<String> = serde_json::from_slice(&sandbox.run("list_needs", &build_system).await?)?;
        if !more.is_empty() {
            tools.extend(more);
            self.add_tools(sandbox, &tools, job, nesting).await?;
        }
        (self.progress)("building a wheel in a sandbox".into());
        sandbox.run("build", &build_system).await
    }

    /// The host fetches them as wheels, and the sandbox gets a copy.
    async fn add_tools(
        &self,
        sandbox: &mut BuildSandbox,
        tools: &[String],
        job: &Job<'_>,
        nesting: usize,
    ) -> Result<()> {
        if tools.is_empty() {
            return Ok(());
        }
        let requirements = tools.iter().map(|text| Ok(Requirement::parse(text)?.to_string())).collect::<Result<_>>()?;
        let folder = tempfile::tempdir_in(job.temporary)?;
        if let Err(failed) = self.install(job.for_tools(requirements, folder.path()), nesting + 1).await? {
            bail!("it needs {}: {}", tools.join(", "), failed.explain(job.target));
        }
        let archive = spawn_blocking(move || {
            site::fix_scripts(&folder.path().join("bin"))?;
            let mut archive = tar::Builder::new(Vec::new());
            archive.follow_symlinks(false);
            archive.append_dir_all(".", folder.path())?;
            archive.into_inner()
        });
        sandbox.run("add_tools", &archive.await??).await.map(drop)
    }
}

/// `line` is a requirement with its hashes.
fn has_hash_of(line: &str, archive: &[u8]) -> bool {
    let own = [
        format!("sha256:{}", hex::encode(Sha256::digest(archive))),
        format!("sha384:{}", hex::encode(Sha384::digest(archive))),
        format!("sha512:{}", hex::encode(Sha512::digest(archive))),
    ];
    line.split(HASH_OPTION).skip(1).any(|hash| own.iter().any(|own| own == hash))
}

/// `None` unless it is a plain name for a wheel's file.
fn package_of(file_name: &str) -> Option<String> {
    if !file_name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+!".contains(c)) {
        return None;
    }
    normal_name(file_name.strip_suffix(".whl")?.split('-').next()?)
}

/// Removes these packages' wheels, so that the next install looks at their source again.
pub async fn forget_wheels(folder: PathBuf, names: Vec<String>) -> Result<()> {
    let is_named = move |path: &Path| {
        package_of(&path.file_name().unwrap_or_default().to_string_lossy()).is_some_and(|name| names.contains(&name))
    };
    Ok(spawn_blocking(move || files::entries(&folder).filter(|path| is_named(path)).try_for_each(std::fs::remove_file))
        .await??)
}
