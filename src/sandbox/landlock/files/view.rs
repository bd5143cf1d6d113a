//! The file system as the sandbox sees it: the host's, with the folders that mounts would lay over it.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, readlinkat};

use super::calls::PathArgument;
use super::found::{Found, Zone, with_users_rights};
use super::layer::{self, Layer};
use super::stand_ins::StandIns;
use crate::sandbox::landlock::folders::Folders;
use crate::sandbox::landlock::handles::{handle, locate, path_to};
use crate::sandbox::landlock::request::LaunchRequest;
use crate::sandbox::landlock::ruleset::{self, Ruleset};
use crate::sandbox::landlock::thread::Thread;

const MAX_LINKS: u32 = 40;
/// The kernel adds this to the path of an open file that has been removed.
const REMOVED: &[u8] = b" (deleted)";

pub struct View {
    folders: Folders,
    is_roots: bool,
    /// By the sandbox's path, the zone and the real path of each folder that covers what is there.
    mounts: HashMap<PathBuf, (Zone, PathBuf)>,
    /// What the sandbox is meant to reach, and the folders above that. No private folder covers these.
    ways: HashSet<PathBuf>,
    /// Beside these, what they hold, and the ways, the host's files seem not to exist. That guards nothing, but
    /// programs that look for their settings in the folders above do without a file, and fail over a closed one.
    in_sight: HashSet<PathBuf>,
    /// What Landlock lets the sandbox read, and nothing covers.
    system: Vec<PathBuf>,
    workspace: Option<PathBuf>,
    layer: Option<Layer>,
    pub stand_ins: StandIns,
}

impl View {
    pub fn new(request: &LaunchRequest, ruleset: &Ruleset, is_roots: bool) -> io::Result<Self> {
        let folders = request.folders.clone();
        let mut mounts = HashMap::from(folders.all().map(|folder| (folder.clone(), (Zone::Private, folder))));
        mounts.extend(redirections(&folders).map(|(path, real)| (path.into(), (Zone::Private, real))));
        // The kernel's `proxy_setup.py` writes it.
        mounts.insert("/etc/gai.conf".into(), (Zone::Private, folders.shared_memory().join("sandbook-gai.conf")));
        mounts.insert(folders.root().into(), (Zone::Host, folders.root().into()));
        let mut system: Vec<_> = ruleset::readable_paths(request).collect();
        let in_sight: HashSet<_> = ruleset.paths().chain(["/dev", "/proc"].map(Path::new)).map(PathBuf::from).collect();
        let ways = system.iter().chain(&in_sight).flat_map(|path| path.ancestors()).map(PathBuf::from).collect();
        // Root's Python may be in a folder that is closed to nobody.
        system.retain(|path| !is_roots || !request.plan.python.contains(path) || path.exists());
        Ok(Self {
            is_roots,
            mounts,
            ways,
            in_sight,
            system,
            workspace: None,
            layer: None,
            stand_ins: StandIns::new(folders.stand_ins(), request.plan.layout.memory)?,
            folders,
        })
    }

    /// What the layer held so far is dropped.
    pub fn share_workspace(&mut self, folder: &Path, layer_size: Option<u64>) -> io::Result<()> {
        self.share(folder);
        self.mounts.retain(|path, (zone, _)| *zone != Zone::Shared || !path.starts_with(folder));
        self.workspace = Some(folder.into());
        self.layer = None;
        self.layer = layer_size.map(|size| Layer::new(self.folders.layer(), folder.into(), size)).transpose()?;
        let mount =
            if self.layer.is_some() { (Zone::Layer, self.folders.layer()) } else { (Zone::Shared, folder.into()) };
        self.mounts.insert(folder.into(), mount);
        Ok(())
    }

    pub fn share(&mut self, path: &Path) {
        self.open_way_to(path);
        self.system.retain(|system| !system.starts_with(path));
        if self.workspace.as_ref().is_none_or(|workspace| !path.starts_with(workspace)) {
            self.mounts.insert(path.into(), (Zone::Shared, path.into()));
        }
    }

    pub fn open_way_to(&mut self, path: &Path) {
        self.ways.extend(path.ancestors().map(PathBuf::from));
        self.system.retain(|system| !path.starts_with(system));
    }

    /// For a host folder on the way to something: one that holds only the names that lead on.
    pub fn listing_of(&mut self, folder: &Path) -> io::Result<Option<PathBuf>> {
        // To `ps` it would seem that nothing runs.
        if !self.ways.contains(folder) || folder == Path::new("/proc") {
            return Ok(None);
        }
        let listing = self.stand_ins.folder(folder)?;
        for way in self.ways.iter().filter(|way| way.parent() == Some(folder)) {
            if let (Some(name), Ok(status)) = (way.file_name(), with_users_rights(|| way.symlink_metadata())) {
                let entry = listing.join(name);
                // It fails for those that an earlier listing has made.
                let _ = match status.file_type() {
                    kind if kind.is_dir() => fs::create_dir(entry),
                    kind if kind.is_symlink() => symlink(".", entry),
                    _ => fs::File::create_new(entry).map(drop),
                };
            }
        }
        Ok(Some(listing))
    }

    /// While the changes to the workspace are thrown away.
    pub fn layer(&self) -> Option<&Layer> {
        self.layer.as_ref()
    }

    /// `None` is for what the kernel had best look up itself: the system's files, a pipe, another process's folder.
    pub fn find(&self, thread: Thread, argument: PathArgument) -> io::Result<Option<Found>> {
        let Some((_, address)) = argument.text else { return self.find_open_file(thread, argument.start) };
        let path = thread.path(address)?;
        if path.as_os_str().is_empty() && argument.flags & libc::AT_EMPTY_PATH != 0 {
            return self.find_open_file(thread, argument.start);
        }
        let climbs = path.components().any(|part| part == Component::ParentDir);
        let is_below = |system: &PathBuf| is_below(&path, system);
        if !climbs && self.system.iter().any(is_below) {
            return Ok(None);
        }
        self.find_path(thread, argument.start, &path, argument.flags & libc::AT_SYMLINK_NOFOLLOW == 0)
    }

    pub fn find_path(&self, thread: Thread, start: i32, path: &Path, follows: bool) -> io::Result<Option<Found>> {
        if path.as_os_str().is_empty() {
            return Ok(None);
        } else if path.is_absolute() {
            return self.walk(thread, path, follows, true);
        }
        let real_start = fs::read_link(thread.link_to(start)).ok();
        let Some(start) = real_start.as_ref().and_then(|real| self.path_of(real)) else { return Ok(None) };
        self.walk(thread, &start.join(path), follows, Some(&start) == real_start.as_ref())
    }

    pub fn find_open_file(&self, thread: Thread, fd: i32) -> io::Result<Option<Found>> {
        let file = handle(&thread.link_to(fd), 0).or(Err(Errno::EBADF))?;
        let real_path = fs::read_link(path_to(&file))?;
        if self.folders.all().iter().any(|folder| real_path.starts_with(folder)) {
            // It may have no name.
            return Found::new(real_path.clone(), real_path, Zone::Private, Ok(file)).map(Some);
        }
        let Some(path) = self.path_of(&real_path) else { return Ok(None) };
        self.walk(thread, &path, false, path == real_path)
    }

    /// What the sandbox calls an open file, given what the kernel calls it. `None` if it has no path.
    pub fn path_of(&self, real: &Path) -> Option<PathBuf> {
        let before_removal = real.as_os_str().as_bytes().strip_suffix(REMOVED).map(OsStr::from_bytes).map(Path::new);
        let name = before_removal.unwrap_or(real);
        if let Some(path) = self.stand_ins.original_of(name) {
            return Some(path.into());
        } else if let (Ok(rest), Some(workspace)) = (name.strip_prefix(self.folders.layer()), &self.workspace) {
            return Some(joined(workspace, rest));
        } else if real.is_relative() || (before_removal.is_some() && with_users_rights(|| !real.exists())) {
            return None;
        }
        let redirected = redirections(&self.folders).into_iter().find_map(|(path, folder)| {
            let rest = real.strip_prefix(&folder).ok()?;
            // Else the workspace has taken that path.
            (self.mounts.get(Path::new(path))?.1 == folder).then(|| joined(Path::new(path), rest))
        });
        Some(redirected.unwrap_or_else(|| real.into()))
    }

    /// `None` for a link in `/proc` to what has no path.
    pub fn target_of(&self, link: &Found) -> io::Result<Option<PathBuf>> {
        let target = PathBuf::from(readlinkat(link.handle()?, "")?);
        Ok(if link.path.starts_with("/proc") { self.path_of(&target) } else { Some(target) })
    }

    /// Each step starts from an open folder and follows no link, so no race can lead past a mask.
    fn walk(&self, thread: Thread, path: &Path, follows: bool, mut is_direct: bool) -> io::Result<Option<Found>> {
        let root = || Found::new("/".into(), "/".into(), Zone::Host, locate(AT_FDCWD, Path::new("/")));
        let mut steps = vec![root()?];
        let mut names = names_last_first(path);
        let mut ends_in_slash = path.as_os_str().as_bytes().ends_with(b"/");
        let mut has_own_name = false;
        let mut links = 0;
        while let (Some(name), Some(parent)) = (names.pop(), steps.last()) {
            if !parent.status()?.is_dir() {
                return Err(Errno::ENOTDIR.into());
            }
            has_own_name = false;
            if name == ".." {
                is_direct &= parent.is_direct;
                steps.truncate((steps.len() - 1).max(1));
            } else if name != "." {
                let Some(found) = self.step(thread, parent, &name)? else { return Ok(None) };
                if !found.is(Metadata::is_symlink) || (names.is_empty() && !follows && !ends_in_slash) {
                    has_own_name = !self.mounts.contains_key(&found.path);
                    steps.push(found);
                    continue;
                }
                links += 1;
                if links > MAX_LINKS {
                    return Err(Errno::ELOOP.into());
                }
                let Some(target) = self.target_of(&found)? else { return Ok(None) };
                is_direct &= found.is_direct;
                ends_in_slash |= names.is_empty() && target.as_os_str().as_bytes().ends_with(b"/");
                names.extend(names_last_first(&target));
                if target.is_absolute() {
                    steps.truncate(1);
                }
            }
        }
        let Some(mut found) = steps.pop() else { return Ok(None) };
        if ends_in_slash && found.is(|status| !status.is_dir()) {
            return Err(Errno::ENOTDIR.into());
        }
        if has_own_name {
            found.folder = steps.pop().and_then(|parent| Some(parent.file?.0));
        }
        found.ends_in_slash = ends_in_slash;
        found.is_direct &= is_direct;
        Ok(Some(found))
    }

    fn step(&self, thread: Thread, parent: &Found, name: &OsStr) -> io::Result<Option<Found>> {
        let path = parent.path.join(name);
        if parent.path == Path::new("/proc") {
            if name != "self" && name != "thread-self" {
                return Ok(None);
            }
            // To the launcher these names mean its own folder.
            let located = locate(AT_FDCWD, &thread.folder_in_proc());
            return Found::new(path.clone(), path, Zone::Host, located).map(Some);
        }
        let is_on_the_way = self.ways.contains(&path);
        let is_uncovered = is_on_the_way && parent.zone == Zone::Private;
        let mount = self.mounts.get(&path).cloned().or_else(|| is_uncovered.then(|| (Zone::Host, path.clone())));
        let is_mount = mount.is_some();
        let (zone, real_path) = mount.unwrap_or_else(|| (parent.zone, parent.real_path.join(name)));
        let look = || if is_mount { locate(AT_FDCWD, &real_path) } else { locate(parent.handle()?, name.as_ref()) };
        let needs_root = self.is_roots && (zone == Zone::Shared || (zone == Zone::Host && is_on_the_way));
        let located = if needs_root { with_users_rights(look) } else { look() };
        if zone == Zone::Host && !is_on_the_way && !path.ancestors().any(|above| self.in_sight.contains(above)) {
            // A link may be one of several on the way to a program.
            let link = located.ok().filter(|file| file.metadata().is_ok_and(|status| status.is_symlink()));
            let mut found = Found::new(path, real_path, zone, link.ok_or(Errno::ENOENT.into()))?;
            found.is_direct = parent.is_direct && found.file.is_some();
            return Ok(Some(found));
        }
        let mut found = Found::new(path, real_path, zone, located)?;
        let is_way_closed = needs_root && (zone == Zone::Shared || parent.is(|status| status.mode() & 1 == 0));
        if is_way_closed || (parent.zone == Zone::Host && !parent.is_direct) {
            found.is_direct = false;
        }

        if found.zone == Zone::Layer && found.is(layer::is_placeholder) {
            let located = with_users_rights(|| locate(AT_FDCWD, &found.path));
            found = Found::new(found.path.clone(), found.path, Zone::Shared, located)?;
            found.is_direct = !self.is_roots;
        }
        if let (Zone::Shared, Ok(status)) = (found.zone, found.status())
            && let Some(mask) = self.stand_ins.mask_of((status.dev(), status.ino()))
        {
            found = Found::new(found.path, mask.into(), Zone::Masked, locate(AT_FDCWD, mask))?;
        }
        Ok(Some(found))
    }
}

fn redirections(folders: &Folders) -> [(&'static str, PathBuf); 2] {
    [("/tmp", folders.temporary()), ("/dev/shm", folders.shared_memory())]
}

/// `Path::components` would drop the dots, and a dot at the end changes what a call does.
fn names_last_first(path: &Path) -> Vec<OsString> {
    let names = path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/');
    names.filter(|name| !name.is_empty()).map(|name| OsStr::from_bytes(name).into()).collect()
}

/// Faster than `starts_with`, and most calls of a program's start pass here.
fn is_below(path: &Path, folder: &Path) -> bool {
    let rest = path.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes());
    matches!(rest, Some([] | [b'/', ..]))
}

/// With no slash at the end if `rest` is empty.
fn joined(folder: &Path, rest: &Path) -> PathBuf {
    folder.iter().chain(rest).collect()
}
