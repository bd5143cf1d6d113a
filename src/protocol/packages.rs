//! What a cell asks about packages. `packages.py` is the other end.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PackageRequest {
    Install(InstallRequest),
    /// For a sandbox that cannot mount the packages, and so copies them.
    PackageFiles {
        interpreter: String,
    },
    /// Each part is a file, an offset and a length.
    PackageData {
        interpreter: String,
        parts: Vec<(PathBuf, u64, u64)>,
    },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstallRequest {
    /// Each may end with `--hash=` options.
    pub requirements: Vec<String>,
    /// Limits on the versions of whatever is installed.
    #[serde(default)]
    pub constraints: Vec<String>,
    /// The TOML of a PEP 723 block, whose dependencies are required too.
    pub script: Option<String>,
    pub upgrade: bool,
    /// Such as `cpython3.12-x86_64-glibc2.36`.
    pub interpreter: String,
    /// Such as `3.12.4`.
    pub python: String,
    /// The distributions that the sandbox's Python has of its own, with their versions.
    pub own: BTreeMap<String, String>,
}
