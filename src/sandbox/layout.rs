//! What is inside one sandbox, whichever backend makes it: folders, mounts and variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Capabilities, time_zone};
use crate::config::{Mount, SandboxSettings};

/// What one sandbox gets beyond the settings.
#[derive(Clone, Default)]
pub struct SandboxOptions {
    /// A size for the backend's working directory, which then comes on top of the memory limit.
    pub disk: Option<u64>,
    pub network: bool,
    pub mounts: Vec<Mount>,
    /// A folder of the user's that may be [shared](super::Sandbox::start_mounter) with it later.
    pub may_share: Option<PathBuf>,
    /// Its first command should have [`super::SidePipes`], whose numbers are in `SANDBOOK_SIDE_PIPES`, and a
    /// [`super::SideSocket`].
    pub side_pipes: bool,
    /// These win over the usual ones.
    pub variables: BTreeMap<String, String>,
    /// Where commands start, instead of the backend's working directory. It must exist inside.
    pub working_directory: Option<PathBuf>,
    /// Hears of a start that takes long.
    pub progress: Option<Arc<dyn Fn(String) + Send + Sync>>,
    /// Ends such a start, where that leaves nothing behind.
    pub abandoned: CancellationToken,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub working_directory: PathBuf,
    /// The writable folders and their sizes. They live in memory, so together they stay under its limit.
    pub scratch: Vec<(PathBuf, u64)>,
    pub mounts: Vec<Mount>,
    pub uses_host_files: bool,
    pub variables: BTreeMap<String, String>,
    /// For all processes and scratch folders together.
    pub memory: u64,
    pub network: bool,
}

impl Layout {
    pub fn new(settings: &SandboxSettings, capabilities: &Capabilities, options: SandboxOptions) -> Result<Self> {
        ensure!(capabilities.mounts || options.mounts.is_empty(), "this sandbox cannot mount the host's folders");
        let mounts = [settings.mounts.clone(), options.mounts].concat();
        let uses_host_files = options.may_share.is_some() || !mounts.is_empty();
        let quarter = settings.memory / 4;
        let own_folder = (capabilities.working_directory.as_path(), options.disk.unwrap_or(quarter));
        let scratch = [(Path::new("/tmp"), quarter), own_folder, (Path::new("/dev/shm"), quarter / 2)]
            .into_iter()
            .filter(|(folder, _)| mounts.iter().all(|mount| mount.guest != *folder))
            .map(|(folder, size)| (folder.to_owned(), size))
            .collect();
        let working_directory = options.working_directory.unwrap_or_else(|| capabilities.working_directory.clone());
        let mut variables = usual_variables(&working_directory);
        variables.extend(options.variables);
        let memory = settings.memory + options.disk.unwrap_or(0);
        Ok(Self { working_directory, scratch, mounts, uses_host_files, variables, memory, network: options.network })
    }
}

fn usual_variables(working_directory: &Path) -> BTreeMap<String, String> {
    // Numeric libraries start a thread and a buffer for every core, which a large machine's would not fit.
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
    let usual = [
        ("HOME", "/tmp"),
        ("USER", "sandbox"),
        ("LANG", "C.UTF-8"),
        ("PYTHONUTF8", "1"),
        ("PYTHONUNBUFFERED", "1"),
        ("MPLBACKEND", "Agg"),
        ("OMP_NUM_THREADS", &threads.to_string()),
        ("PWD", &working_directory.to_string_lossy()),
    ];
    usual.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).chain(time_zone::variables()).collect()
}
