//! Learns from Linux what changes in a tree, so that the tree need not be walked again.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use cap_std::fs::Dir;
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};
use nix::sys::statfs::fstatfs;

/// A cell that writes without pause must not keep `take` from returning.
const MAX_EVENTS: usize = 100_000;
const APPEARED: Flags = Flags::IN_CREATE.union(Flags::IN_MOVED_TO);
const ALTERED: Flags = Flags::IN_MODIFY.union(Flags::IN_ATTRIB).union(Flags::IN_DELETE).union(Flags::IN_MOVED_FROM);
/// NFS, three kinds of SMB, 9P, Ceph, Lustre, AFS, and FUSE, which sshfs and virtual machines' shares use.
const NETWORK_FILE_SYSTEMS: [u32; 9] =
    [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x00c3_6400, 0x0bd0_0bd0, 0x5346_414f, 0x6573_5546];

pub struct Watch {
    inotify: Inotify,
    folders: HashMap<WatchDescriptor, PathBuf>,
}

impl Watch {
    pub fn new() -> io::Result<Self> {
        Ok(Self { inotify: Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?, folders: HashMap::new() })
    }

    /// Watches one folder's entries. Its events will bear this path.
    pub fn add(&mut self, folder: &Dir, path: &Path) -> io::Result<()> {
        if NETWORK_FILE_SYSTEMS.contains(&(fstatfs(folder)?.filesystem_type().0 as u32)) {
            return Err(io::Error::other("other machines can change it unseen"));
        }
        let by_descriptor = format!("/proc/self/fd/{}", folder.as_raw_fd());
        let watch = match self.inotify.add_watch(by_descriptor.as_str(), APPEARED | ALTERED | Flags::IN_CLOSE_WRITE) {
            Err(Errno::ENOSPC) => return Err(io::Error::other("fs.inotify.max_user_watches is too low")),
            watch => watch?,
        };
        self.folders.insert(watch, path.to_owned());
        Ok(())
    }

    /// Readable while there are events to take.
    pub fn signal(&self) -> io::Result<OwnedFd> {
        self.inotify.as_fd().try_clone_to_owned()
    }

    /// The paths where something has happened up to now, or `None` if some were lost.
    pub fn take(&mut self) -> Option<Vec<PathBuf>> {
        let mut events = Vec::new();
        let mut is_whole = true;
        while let Ok(batch) = self.inotify.read_events() {
            for raw in batch {
                is_whole &= !raw.mask.contains(Flags::IN_Q_OVERFLOW);
                if raw.mask.contains(Flags::IN_IGNORED) {
                    self.folders.remove(&raw.wd);
                }
                let Some((folder, name)) = self.folders.get(&raw.wd).zip(raw.name) else { continue };
                let path = folder.join(name);
                if raw.mask.contains(Flags::IN_MOVED_FROM | Flags::IN_ISDIR) {
                    for (watch, _) in self.folders.extract_if(|_, folder| folder.starts_with(&path)) {
                        let _ = self.inotify.rm_watch(watch);
                    }
                }
                events.push(path);
            }
            if events.len() > MAX_EVENTS {
                return None;
            }
        }
        is_whole.then_some(events)
    }
}
