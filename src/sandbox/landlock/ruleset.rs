//! The Landlock rules: what may be read and written. No TCP port is open.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;

use super::handles::{handle, path_to};
use super::request::LaunchRequest;
use crate::sandbox::linux::host_paths::{DEVICES, SYSTEM};
use crate::util::files::entries;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_DEVICES: u64 = 1 << 6 | 1 << 11;
/// Every right that version 4 knows. Later ones are about calls that the seccomp filter refuses.
const EVERY_FILE_RIGHT: u64 = (1 << 15) - 1;
const BIND_AND_CONNECT: u64 = 0b11;
const ABSTRACT_SOCKETS_AND_SIGNALS: u64 = 0b11;
const FIRST_ABI_WITH_SCOPES: u32 = 6;
const ASK_FOR_VERSION: libc::c_long = 1;
const PATH_BENEATH: libc::c_long = 1;

const PARTS_OF_USR: [&str; 8] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share", "include"];

/// Libraries do without these where they are missing, but fail where they exist and cannot be read.
const EXPECTED: [&str; 14] = [
    "/etc/apache2/mime.types",
    "/etc/httpd/conf/mime.types",
    "/etc/os-release",
    "/etc/debian_version",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/openssl.cnf",
    "/etc/ssl/certs",
    "/etc/timezone",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup/cpu.max",
    "/sys/fs/cgroup/cpu/cpu.cfs_period_us",
    "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
];

#[repr(C)]
struct Handled {
    files: u64,
    network: u64,
    scopes: u64,
}

#[repr(C, packed)]
struct PathBeneath {
    rights: u64,
    fd: i32,
}

/// Zero without Landlock.
pub fn abi() -> u32 {
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_FOR_VERSION) }
        .try_into()
        .unwrap_or(0)
}

pub struct Ruleset {
    fd: OwnedFd,
    rules: Vec<Rule>,
}

struct Rule {
    /// With no link in it.
    path: PathBuf,
    rights: u64,
    /// A rule for a file in `/proc` or `/sys` lasts only while the file is open.
    _file: File,
}

impl Ruleset {
    pub fn new(request: &LaunchRequest) -> Result<Self> {
        let scopes = if request.abi >= FIRST_ABI_WITH_SCOPES { ABSTRACT_SOCKETS_AND_SIGNALS } else { 0 };
        let handled = Handled { files: EVERY_FILE_RIGHT, network: BIND_AND_CONNECT, scopes };
        // SAFETY: the structure outlives the call, and the size is its own.
        let fd = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, &handled, size_of_val(&handled), 0_usize) };
        let fd = Errno::result(fd).context("the system refused Landlock")?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let mut ruleset = Self { fd: unsafe { OwnedFd::from_raw_fd(fd as i32) }, rules: Vec::new() };

        // Images often keep the project in `/usr/src/app`, and what a rule has opened cannot be masked.
        let workspace = request.workspace.iter().filter(|workspace| !may_hold_system_files(workspace));
        let closed_in_usr: Vec<_> = request.plan.secrets.iter().chain(workspace).cloned().collect();
        let readable = readable_paths(request).flat_map(|path| {
            let closed = if path == Path::new("/usr") { &closed_in_usr } else { &request.plan.secrets };
            readable(path, closed)
        });
        // The only terminal that can control a process of the sandbox is one that the sandbox has made.
        let devices = DEVICES.iter().chain(&["/dev/tty"]).map(|device| (device.into(), READ_FILE | WRITE_FILE));
        let private = request.folders.all().map(|folder| (folder, EVERY_FILE_RIGHT & !MAKE_DEVICES));
        for (path, rights) in readable.chain(devices).chain(private) {
            if let Ok(file) = handle(&path, 0) {
                ruleset
                    .allow(file, rights)
                    .with_context(|| format!("cannot open {} to the sandbox", path.display()))?;
            }
        }
        Ok(ruleset)
    }

    fn allow(&mut self, file: File, rights: u64) -> io::Result<()> {
        let rights = if file.metadata()?.is_dir() { rights } else { rights & !READ_DIR };
        let rule = PathBeneath { rights, fd: file.as_raw_fd() };
        // SAFETY: the rule outlives the call.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, self.fd.as_raw_fd(), PATH_BENEATH, &rule, 0)
        })?;
        self.rules.push(Rule { path: fs::read_link(path_to(&file))?, rights, _file: file });
        Ok(())
    }

    /// Of all that it opens.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.rules.iter().map(|rule| rule.path.as_path())
    }

    /// Whether the sandbox could open what is at this path, which has no link in it.
    pub fn lets_open(&self, path: &Path, is_folder: bool, writes: bool) -> bool {
        let reading = if is_folder { READ_DIR } else { READ_FILE };
        let needed = if writes { reading | WRITE_FILE } else { reading };
        self.rules.iter().any(|rule| rule.rights & needed == needed && path.starts_with(&rule.path))
    }

    pub fn enforce(&self) -> nix::Result<()> {
        nix::sys::prctl::set_no_new_privs()?;
        // SAFETY: the call takes no pointers.
        Errno::result(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.fd.as_raw_fd(), 0) }).map(drop)
    }
}

pub fn readable_paths(request: &LaunchRequest) -> impl Iterator<Item = PathBuf> {
    let system = SYSTEM.iter().chain(&EXPECTED).map(PathBuf::from).chain(python_settings());
    system.chain(request.plan.python.clone()).chain([request.folders.stand_ins()])
}

/// For a folder in `/usr`.
fn may_hold_system_files(folder: &Path) -> bool {
    let inside = folder.strip_prefix("/usr/local").or(folder.strip_prefix("/usr")).unwrap_or(folder);
    inside.iter().next().is_none_or(|name| PARTS_OF_USR.iter().any(|part| name == *part))
}

/// The rules that open a path but for the secrets below it. No rule can close part of what another opens.
fn readable(path: PathBuf, secrets: &[PathBuf]) -> Vec<(PathBuf, u64)> {
    if secrets.contains(&path) {
        return Vec::new();
    }
    if !secrets.iter().any(|secret| secret.starts_with(&path)) {
        return vec![(path, EXECUTE | READ_FILE | READ_DIR)];
    }
    let inner = entries(&path).filter(|entry| !entry.is_symlink()).flat_map(|entry| readable(entry, secrets));
    inner.chain([(path.clone(), READ_DIR)]).collect()
}

/// Debian's Pythons link to files in folders such as `/etc/python3.12`.
fn python_settings() -> impl Iterator<Item = PathBuf> {
    entries(Path::new("/etc")).filter(|path| path.as_os_str().as_encoded_bytes().starts_with(b"/etc/python3"))
}
