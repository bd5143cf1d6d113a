//! Packages for cells: fetched on the host, and kept for the workspace. None of their code runs here.

mod build_sandbox;
mod copy;
mod installer;
mod lacking_wheels;
mod plan;
mod requirement;
mod site;
mod source;
mod target;
mod user_settings;

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use installer::{Installer, Job};
use plan::InstallPlan;
use serde_json::Value;
use site::{Contents, Staging};
use source::SourceBuilder;
use target::Target;
use tokio::task::spawn_blocking;

use super::client::GrantClient;
use crate::config::{Mount, Paths, SandboxSettings, Settings};
use crate::protocol::{Grant, InstallRequest, PackageRequest};
use crate::sandbox::{Progress, SandboxOptions};
use crate::util::{files, text};

const GUEST_FOLDER: &str = "/opt/sandbook/packages";

#[derive(Clone)]
pub struct Packages {
    paths: Paths,
    sandbox: SandboxSettings,
    /// It has a folder for each interpreter.
    folder: PathBuf,
}

impl Packages {
    pub fn new(settings: &Settings) -> Self {
        Self {
            paths: settings.paths.clone(),
            sandbox: settings.sandbox.clone(),
            folder: settings.workspace_state().join("packages"),
        }
    }

    /// Gives a new sandbox the folder, in which later installs appear too.
    pub async fn offer(&self, can_mount: bool, mut options: SandboxOptions) -> SandboxOptions {
        let folder = self.folder.clone();
        match spawn_blocking(move || prepare(&folder)).await.map_err(Into::into).flatten() {
            Ok(_) if can_mount => {
                options.mounts.push(Mount { host: self.folder.clone(), guest: GUEST_FOLDER.into(), writable: false });
                options.variables.insert("SANDBOOK_PACKAGES".into(), GUEST_FOLDER.into());
            }
            Ok(true) => {
                options.variables.insert("SANDBOOK_PACKAGES_TO_COPY".into(), "1".into());
            }
            Ok(false) => {}
            // Cells must run on a full or read-only disk too.
            Err(error) => tracing::warn!("the workspace's packages are not mounted: {error:#}"),
        }
        options
    }

    pub async fn answer(&self, request: PackageRequest, grant_client: &GrantClient) -> Result<Value> {
        let site_of = |interpreter: &str| Target::parse(interpreter).map(|target| self.folder.join(target.name()));
        match request {
            PackageRequest::Install(request) => self.install(request, grant_client).await,
            PackageRequest::PackageFiles { interpreter } => {
                let site = site_of(&interpreter)?;
                spawn_blocking(move || copy::listing(&site)).await?
            }
            PackageRequest::PackageData { interpreter, parts } => {
                let site = site_of(&interpreter)?;
                spawn_blocking(move || copy::data(&site, &parts)).await?
            }
        }
    }

    async fn install(&self, request: InstallRequest, grant_client: &GrantClient) -> Result<Value> {
        let plan = InstallPlan::new(request)?;
        let site = self.folder.join(plan.target.name());
        let contents = read(&site).await?;
        let missing = plan.missing(&contents);
        if missing.is_empty() {
            return Ok(plan.answer(&contents));
        }
        grant_client
            .require(missing.iter().map(|requirement| Grant::Package(requirement.name().into())).collect())
            .await?;
        let names = text::shorten(&missing.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "), 200);
        let hold = grant_client.hold(format!("installing {names}"));
        let fetched = self.fetch(&plan, &site, &|line| hold.show(format!("installing {names}: {line}"))).await;
        fetched.map_err(|error| anyhow!("Cannot install {names}: {error:#}\nThe earlier packages are unchanged."))?;
        Ok(plan.answer(&read(&site).await?))
    }

    async fn fetch(&self, plan: &InstallPlan, site: &Path, progress: Progress<'_>) -> Result<()> {
        let paths = self.paths.clone();
        let installer = spawn_blocking(move || Installer::find(&paths, std::env::vars_os().collect())).await?;
        let staging = Staging::claim(self.folder.with_file_name("installing")).await?;
        // Another session may have installed while this one waited.
        let contents = read(site).await?;
        if plan.missing(&contents).is_empty() {
            return Ok(());
        }
        let built_wheels = self.folder.with_file_name("wheels").join(plan.target.name());
        source::forget_wheels(built_wheels.clone(), plan.to_build_afresh()).await?;
        let builder = SourceBuilder { installer: &installer, sandbox: &self.sandbox, progress };
        let mut attempts = plan.attempts(&contents).into_iter().peekable();
        while let Some(attempt) = attempts.next() {
            let job = Job {
                target: &plan.target,
                python: &plan.python,
                requirements: attempt.requirements,
                constraints: &staging.prepare(attempt.pins.join("\n"), plan.all_requirements(&contents)).await?,
                upgrade: plan.upgrade,
                destination: &staging.next(),
                temporary: &staging.temporary(),
                built_wheels: &built_wheels,
            };
            match builder.install(job, 0).await? {
                Ok(()) => break,
                Err(failed) if attempts.peek().is_some() && !attempt.pins.is_empty() && failed.is_unsolved() => {}
                Err(failed) => bail!(failed.explain(&plan.target)),
            }
        }
        let folder = site.to_owned();
        spawn_blocking(move || staging.commit(&folder)).await??;
        installer.compile_in_background(site, &plan.target);
        Ok(())
    }
}

async fn read(site: &Path) -> Result<Contents> {
    let site = site.to_owned();
    spawn_blocking(move || Contents::read(&site)).await?
}

/// Returns whether there are any packages.
fn prepare(folder: &Path) -> Result<bool> {
    files::create_private_dir(folder)?;
    std::fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    let sites: Vec<_> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
    for earlier in sites.iter().filter(|path| path.extension() == Some("earlier".as_ref())) {
        site::recover(&earlier.with_extension(""));
    }
    Ok(!sites.is_empty())
}
