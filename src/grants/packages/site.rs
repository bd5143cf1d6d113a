//! The packages of one workspace and interpreter. An install builds the next folder aside, and then swaps it in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use pep440_rs::Version;

use super::requirement::normal_name;
use crate::util::files;

/// The requirements that were asked for. It is inside the folder, so that the two change together.
const MANIFEST: &str = "sandbook.json";
const LOCK_RETRY: Duration = Duration::from_millis(100);

pub struct Distribution {
    pub version: Version,
    info: PathBuf,
}

#[derive(Default)]
pub struct Contents {
    pub distributions: BTreeMap<String, Distribution>,
    pub requirements: Vec<String>,
}

impl Contents {
    pub fn read(folder: &Path) -> Result<Self> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            entries => entries.with_context(|| format!("cannot read {}", folder.display()))?,
        };
        let distributions = entries.flatten().filter_map(|entry| {
            let file_name = entry.file_name();
            let (name, version) = file_name.to_str()?.strip_suffix(".dist-info")?.rsplit_once('-')?;
            Some((normal_name(name)?, Distribution { version: version.parse().ok()?, info: entry.path() }))
        });
        let requirements = files::load(&folder.join(MANIFEST))
            .with_context(|| format!("the packages are damaged: remove {}, and install again", folder.display()))?;
        Ok(Self { distributions: distributions.collect(), requirements: requirements.unwrap_or_default() })
    }
}

impl Distribution {
    fn files(&self) -> Vec<PathBuf> {
        let record = fs::read_to_string(self.info.join("RECORD")).unwrap_or_default();
        let paths = record.lines().filter_map(|line| line.rsplitn(3, ',').last());
        // pip records scripts from where they lay before it moved them.
        paths.map(|path| path.trim_matches('"').trim_start_matches("../").into()).collect()
    }
}

/// The right to change a workspace's packages, with a folder to work in.
pub struct Staging {
    folder: PathBuf,
    lock: Option<File>,
}

impl Staging {
    pub async fn claim(folder: PathBuf) -> Result<Self> {
        let lock_path = folder.with_extension("lock");
        let lock = tokio::task::spawn_blocking(move || files::open_private_log(&lock_path)).await??;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder, lock: Some(lock) }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock the packages"),
            }
        }
    }

    pub fn next(&self) -> PathBuf {
        self.folder.join("next")
    }

    pub fn temporary(&self) -> PathBuf {
        self.folder.join("tmp")
    }

    /// Clears away an earlier attempt, and returns a file that holds `constraints`.
    pub async fn prepare(&self, constraints: String, requirements: Vec<String>) -> Result<PathBuf> {
        let folder = self.folder.clone();
        let next = self.next();
        let temporary = self.temporary();
        let prepared = tokio::task::spawn_blocking(move || -> Result<PathBuf> {
            let _ = fs::remove_dir_all(&folder);
            // Now, since syncing it after the install would wait for all the other files too.
            files::store(&folder.join(MANIFEST), &requirements)?;
            fs::create_dir(next)?;
            fs::create_dir(temporary)?;
            let path = folder.join("constraints.txt");
            fs::write(&path, constraints)?;
            Ok(path)
        });
        prepared.await?.with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    /// Adds to the next folder what it keeps of `site`, and puts it in its place.
    pub fn commit(self, site: &Path) -> Result<()> {
        let next = self.next();
        fix_scripts(&next.join("bin"))?;
        if site.exists() {
            carry_over(site, &next)?;
        }
        fs::rename(self.folder.join(MANIFEST), next.join(MANIFEST))?;
        // The folder's mode tells the umask, under which the installer made the rest.
        if next.metadata()?.permissions().mode() & 0o005 != 0o005 {
            open_to_all(&next)?;
        }
        let earlier = earlier_of(site);
        let _ = fs::remove_dir_all(&earlier);
        if site.exists() {
            fs::rename(site, &earlier)?;
        }
        fs::rename(&next, site).inspect_err(|_| recover(site))?;
        let _ = fs::rename(&earlier, self.folder.join("earlier"));
        Ok(())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.folder);
        let lock = self.lock.take();
        std::thread::spawn(move || {
            let _ = fs::remove_dir_all(folder);
            drop(lock);
        });
    }
}

fn earlier_of(site: &Path) -> PathBuf {
    site.with_added_extension("earlier")
}

/// Puts the earlier folder back, if an install ended between its two renames.
pub fn recover(site: &Path) {
    if !site.exists() {
        let _ = fs::rename(earlier_of(site), site);
    }
}

/// The files of a version that stays are the same files still, so their bytecode holds.
fn carry_over(site: &Path, next: &Path) -> Result<()> {
    let fetched = Contents::read(next)?.distributions;
    let mut kept = BTreeSet::new();
    let mut replaced = BTreeSet::new();
    for (name, old) in Contents::read(site)?.distributions {
        let stays = fetched.get(&name).is_none_or(|new| new.version == old.version);
        let files = if stays { &mut kept } else { &mut replaced };
        files.extend(old.files());
    }
    let changed_folders: BTreeSet<_> =
        replaced.iter().filter_map(|path| Some(path.parent()?.join("__pycache__"))).collect();
    for (path, _) in files_under(site)? {
        let is_stale = replaced.contains(&path) || path.parent().is_some_and(|folder| changed_folders.contains(folder));
        let copy = next.join(&path);
        let is_wanted =
            if copy.exists() { kept.contains(&path) && !is_stale } else { kept.contains(&path) || !is_stale };
        if is_wanted {
            let _ = fs::remove_file(&copy);
            copy.parent().map(fs::create_dir_all).transpose()?;
            fs::hard_link(site.join(&path), &copy).or_else(|_| fs::copy(site.join(&path), &copy).map(drop))?;
        }
    }
    Ok(())
}

/// Installers name the host's Python in a script's first line.
pub fn fix_scripts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry?.path();
        let script = fs::read_to_string(&path).unwrap_or_default();
        if let Some((first, rest)) = script.split_once('\n')
            && first.starts_with("#!")
            && first.contains("python")
        {
            // It may be a link to a file in uv's cache.
            fs::remove_file(&path)?;
            fs::write(&path, format!("#!/usr/bin/env python3\n{rest}"))?;
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

/// The sandbox's user is not always the owner. The state folder above keeps other users out.
fn open_to_all(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        let mode = metadata.permissions().mode();
        if metadata.is_dir() {
            open_to_all(&entry.path())?;
        } else if metadata.is_file() && mode & 0o004 == 0 {
            fs::set_permissions(entry.path(), Permissions::from_mode(if mode & 0o100 == 0 { 0o644 } else { 0o755 }))?;
        }
    }
    Ok(())
}

/// Regular files, by their paths from `root`.
pub fn files_under(root: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut files = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            // Bytecode is being written, under names that last a moment.
            match entry.metadata() {
                Ok(metadata) if metadata.is_dir() => folders.push(path),
                Ok(metadata) if metadata.is_file() && is_lasting(&path) => files.push((path, metadata)),
                _ => {}
            }
        }
    }
    Ok(files)
}

fn is_lasting(path: &Path) -> bool {
    !path.parent().is_some_and(|folder| folder.ends_with("__pycache__")) || path.extension() == Some("pyc".as_ref())
}
