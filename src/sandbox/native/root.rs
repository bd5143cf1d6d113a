//! Builds the sandbox's file system in its own mount namespace.

use std::ffi::CString;
use std::fs::{self, File, OpenOptions};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd;

use super::SANDBOX_ID;
use super::refusal::with_remedy;
use crate::sandbox::linux::host_paths::{DEVICES, SYSTEM};
use crate::sandbox::linux::plan::Plan;

const FOR_NETWORK: [&str; 8] = [
    "/etc/resolv.conf",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/certs",
    // Where the links in those lead on Fedora, Arch and openSUSE.
    "/etc/pki/ca-trust/extracted",
    "/etc/ca-certificates/extracted",
    "/var/lib/ca-certificates",
];
const DEVICE_LINKS: [(&str, &str); 4] = [("fd", "fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2")];
/// Any folder that every host has. The new root covers it, in this namespace only.
const STAGE: &str = "/tmp";
const NONE: Option<&str> = None;
const PLAIN: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = PLAIN | libc::MOUNT_ATTR_RDONLY;

/// A detached copy of a host path, and where it goes.
struct Bind {
    tree: File,
    guest: PathBuf,
}

/// A link of the host's that the sandbox has too. Python finds its prefix by following them.
struct Link {
    path: PathBuf,
    target: PathBuf,
}

pub struct Root<'a> {
    plan: &'a Plan,
    binds: Vec<Bind>,
    links: Vec<Link>,
}

impl<'a> Root<'a> {
    pub fn open(plan: &'a Plan) -> Result<Self> {
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).map_err(with_remedy)?;
        let network: &[&str] = if plan.layout.network { &FOR_NETWORK } else { &[] };
        let system = SYSTEM.iter().chain(network).map(Path::new).filter(|path| path.exists());
        let mut binds: Vec<Bind> = Vec::new();
        let mut links = Vec::new();
        let python: Vec<_> =
            plan.python.iter().filter(|path| path.exists()).map(|path| resolve(path, &mut links)).collect();
        for path in system.chain(python.iter().map(PathBuf::as_path)) {
            if !binds.iter().any(|bind| path.starts_with(&bind.guest)) {
                binds.push(Bind::new(path, path, READ_ONLY)?);
            }
        }
        for secret in &plan.secrets {
            // A device cannot be opened on such a mount.
            binds.push(Bind::new(Path::new("/dev/null"), secret, READ_ONLY)?);
        }
        for device in DEVICES.map(Path::new) {
            binds.push(Bind::new(device, device, libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY)?);
        }
        for mount in &plan.layout.mounts {
            binds.push(Bind::new(&mount.host, &mount.guest, if mount.writable { PLAIN } else { READ_ONLY })?);
        }
        binds.sort_by_key(|bind| bind.guest.components().count());
        links.retain(|link| !binds.iter().any(|bind| link.path.starts_with(&bind.guest)));
        Ok(Self { plan, binds, links })
    }

    /// `stays_root` is for a sandbox whose user may be the host's root, who owns the settings in `/proc`.
    pub fn build(self, stays_root: bool) -> Result<()> {
        mount_memory(Path::new(STAGE), "mode=755,size=1m").map_err(with_remedy)?;
        unistd::chdir(STAGE)?;
        fs::create_dir("proc")?;
        let mut flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
        flags.set(MsFlags::MS_RDONLY, stays_root);
        // Allowed only while the host's own /proc is still in sight.
        mount(Some("proc"), "proc", Some("proc"), flags, NONE)
            .context("cannot mount /proc, as happens inside a container. Use --sandbox docker there")?;
        unistd::pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)?;
        unistd::chdir("/")?;

        write_small_files()?;
        for (folder, size) in &self.plan.layout.scratch {
            fs::create_dir_all(folder)?;
            mount_memory(folder, &format!("mode=1777,size={size},nr_inodes={}", size / 2048))?;
        }
        mount_terminals().context("cannot mount /dev/pts")?;
        for bind in &self.binds {
            bind.attach().with_context(|| format!("cannot mount {} in the sandbox", bind.guest.display()))?;
        }
        for link in self.links.iter().filter(|link| link.path.symlink_metadata().is_err()) {
            link.path.parent().map(fs::create_dir_all).transpose()?;
            symlink(&link.target, &link.path).with_context(|| format!("cannot link {}", link.path.display()))?;
        }
        let root = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open("/")?;
        set_attributes(&root, READ_ONLY, 0)?;
        unistd::sethostname("sandbook")?;
        if !self.plan.layout.network {
            raise_loopback().context("cannot bring up the loopback interface")?;
        }
        Ok(())
    }
}

impl Bind {
    fn new(host: &Path, guest: &Path, attributes: u64) -> Result<Self> {
        let copy = || -> Result<File> {
            let path = CString::new(host.as_os_str().as_bytes())?;
            let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as u32;
            // SAFETY: the path outlives the call.
            let fd =
                Errno::result(unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags) })?;
            // SAFETY: the descriptor is new, so nothing else owns it.
            let tree = File::from(unsafe { OwnedFd::from_raw_fd(fd as i32) });
            set_attributes(&tree, attributes, libc::AT_RECURSIVE).map_err(with_remedy)?;
            Ok(tree)
        };
        Ok(Self { tree: copy().with_context(|| format!("cannot mount {}", host.display()))?, guest: guest.into() })
    }

    fn attach(&self) -> Result<()> {
        if self.tree.metadata()?.is_dir() {
            fs::create_dir_all(&self.guest)?;
        } else if !self.guest.exists() {
            self.guest.parent().map(fs::create_dir_all).transpose()?;
            File::create(&self.guest)?;
        }
        let target = CString::new(self.guest.as_os_str().as_bytes())?;
        let tree = self.tree.as_raw_fd();
        let flags = libc::MOVE_MOUNT_F_EMPTY_PATH;
        // SAFETY: both paths outlive the call.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_move_mount, tree, c"".as_ptr(), libc::AT_FDCWD, target.as_ptr(), flags)
        })?;
        Ok(())
    }
}

/// The real name of a path that exists. `links` gets each link on the way there.
fn resolve(path: &Path, links: &mut Vec<Link>) -> PathBuf {
    let mut real = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(component);
        if let Ok(target) = real.read_link() {
            let next = real.with_file_name(&target);
            links.push(Link { path: real, target });
            real = resolve(&next, links);
        }
    }
    real
}

fn set_attributes(tree: &impl AsFd, attributes: u64, flags: i32) -> nix::Result<()> {
    let change = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let fd = tree.as_fd().as_raw_fd();
    let flags = flags | libc::AT_EMPTY_PATH;
    // SAFETY: the path and the structure outlive the call, and the size is the structure's.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, fd, c"".as_ptr(), flags, &change, size_of_val(&change)) };
    Errno::result(result).map(drop)
}

fn mount_memory(folder: &Path, options: &str) -> nix::Result<()> {
    mount(Some("tmpfs"), folder, Some("tmpfs"), MsFlags::MS_NOSUID | MsFlags::MS_NODEV, Some(options))
}

/// The sandbox's own pseudo-terminals. The host's are not among them.
fn mount_terminals() -> std::io::Result<()> {
    fs::create_dir("/dev/pts")?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
    mount(Some("devpts"), "/dev/pts", Some("devpts"), flags, Some("newinstance,ptmxmode=666,max=128"))?;
    symlink("pts/ptmx", "/dev/ptmx")
}

fn write_small_files() -> std::io::Result<()> {
    fs::create_dir("/etc")?;
    fs::write("/etc/passwd", format!("sandbox:x:{SANDBOX_ID}:{SANDBOX_ID}::/tmp:/bin/sh\n"))?;
    fs::write("/etc/group", format!("sandbox:x:{SANDBOX_ID}:\n"))?;
    fs::write("/etc/hosts", "127.0.0.1 localhost sandbook\n::1 localhost\n")?;
    fs::create_dir("/dev")?;
    DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(format!("/proc/self/{target}"), format!("/dev/{name}")))
}

fn raise_loopback() -> nix::Result<()> {
    let handle = socket(AddressFamily::Inet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`, and the request reads only that structure.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        Errno::result(libc::ioctl(handle.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
