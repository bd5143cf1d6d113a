//! Databases, whose files only make sense together, and must not change under a program that has them open.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};

use super::content;
use super::tree::Tree;

/// SQLite's, and DuckDB's log.
const COMPANIONS: [&str; 4] = ["-wal", "-journal", "-shm", ".wal"];
const EXTENSIONS: [&str; 8] = ["db", "sqlite", "sqlite3", "duckdb", "mdb", "ldb", "h5", "hdf5"];

fn without_suffix(path: &Path, suffix: &str) -> Option<PathBuf> {
    let stem = path.as_os_str().as_bytes().strip_suffix(suffix.as_bytes())?;
    (!stem.is_empty() && !stem.ends_with(b"/")).then(|| OsStr::from_bytes(stem).into())
}

/// The database of which this is the write-ahead log.
pub fn changed_through(path: &Path) -> Option<PathBuf> {
    without_suffix(path, "-wal").or_else(|| without_suffix(path, ".wal"))
}

/// The main file, if this is a database or belongs to one.
pub fn database_of(path: &Path, tree: &Tree) -> Option<PathBuf> {
    let main = COMPANIONS.iter().find_map(|suffix| without_suffix(path, suffix)).unwrap_or(path.to_owned());
    let has_extension = main.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known));
    let head =
        if tree.is_file(&main) { tree.read(&main).and_then(|file| content::read(&file, 0, 16)).ok() } else { None };
    let has_mark = head.is_some_and(|head| head == b"SQLite format 3\0" || &head[8..12] == b"DUCK");
    (has_extension || has_mark).then_some(main)
}

pub fn files_of(database: &Path) -> Vec<PathBuf> {
    let with_suffix = |suffix: &&str| {
        let mut name = database.as_os_str().to_owned();
        name.push(suffix);
        PathBuf::from(name)
    };
    [""].iter().chain(&COMPANIONS).map(with_suffix).collect()
}

/// The processes that have a file open, as far as the user may know them, and one that has a lock on it.
pub fn openers(path: &Path, tree: &Tree, workspace: &Path) -> BTreeSet<i32> {
    let mut processes = with_descriptor_on(&workspace.join(path));
    let mut lock =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
    if let Ok(file) = tree.read(path)
        && fcntl(&file, FcntlArg::F_GETLK(&mut lock)).is_ok()
        && lock.l_type != libc::F_UNLCK as libc::c_short
    {
        processes.insert(lock.l_pid);
    }
    processes
}

/// By inode, since a process in a container has another path for it.
#[cfg(target_os = "linux")]
fn with_descriptor_on(path: &Path) -> BTreeSet<i32> {
    use std::os::unix::fs::MetadataExt;

    use crate::util::files::entries;

    let Ok(file) = path.symlink_metadata() else { return BTreeSet::new() };
    let leads_to_file = |descriptor: PathBuf| {
        // The name comes first, because looking at a file on a network drive that has gone would hang.
        descriptor.read_link().is_ok_and(|target| target.file_name() == path.file_name())
            && descriptor.metadata().is_ok_and(|found| found.dev() == file.dev() && found.ino() == file.ino())
    };
    let opener = |process: PathBuf| {
        let id = process.file_name()?.to_str()?.parse().ok()?;
        entries(&process.join("fd")).any(leads_to_file).then_some(id)
    };
    entries(Path::new("/proc")).filter_map(opener).collect()
}

#[cfg(not(target_os = "linux"))]
fn with_descriptor_on(path: &Path) -> BTreeSet<i32> {
    let listing = std::process::Command::new("/usr/sbin/lsof").args(["-t", "--"]).arg(path).output();
    let listing = listing.map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).split_whitespace().flat_map(str::parse).collect()
}
