//! What mounts give the other sandboxes: a private `/tmp`, pseudo-terminals, and the user's folders with masks in them.
//!
//! Landlock keeps all of these closed for good. Each call that names a file reaches the launcher, which finds what the
//! path means in the sandbox's [`View`] and makes the call itself, or has the mounter make it if it changes the user's
//! files. Any other call goes on to the kernel, where Landlock judges it, so a cell gains nothing by a race.

mod actions;
mod calls;
mod found;
mod layer;
mod mounter;
mod rewriter;
mod stand_ins;
mod terminals;
mod view;

use std::fs::{self, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

pub use calls::FILE_CALLS;
use calls::{Action, PathArgument};
pub use found::with_users_rights;
use found::{Found, Zone};
use mounter::Changes;
pub use mounter::serve as serve_mounter;
use nix::errno::Errno;
pub use rewriter::{CALLS_TO_REWRITE, Rewriter};
use terminals::Terminals;
use view::View;

use super::caller::{Answer, Caller, PROCEED};
use super::handles::{open, path_to};
use super::request::LaunchRequest;
use super::ruleset::Ruleset;

const MOST_WAITING_PIPES: usize = 64;

pub struct Files {
    view: View,
    ruleset: Ruleset,
    terminals: Terminals,
    /// Once writing is allowed.
    changes: Option<Changes>,
    /// Each thread that waits for the other end of a named pipe holds a copy.
    waiting_pipes: Arc<()>,
}

impl Files {
    pub fn new(request: &LaunchRequest, ruleset: Ruleset, is_roots: bool) -> io::Result<Self> {
        let view = View::new(request, &ruleset, is_roots)?;
        Ok(Self { view, ruleset, terminals: Terminals::default(), changes: None, waiting_pipes: Arc::default() })
    }

    pub fn answer(&mut self, caller: &Caller) -> io::Result<Answer> {
        if caller.call() == libc::SYS_getcwd {
            return self.working_directory(caller);
        }
        let Some((path, action)) = calls::decode(caller.call(), caller.arguments()) else {
            // It writes to an open file, which undo may have to know.
            return self.changes.as_ref().map_or(PROCEED, |changes| changes.pass_on(caller, &[], None));
        };
        let found = self.view.find(caller.thread(), path)?;
        match (found, action) {
            (found, Action::Rename { to, .. } | Action::Link { to }) => {
                match (found, self.view.find(caller.thread(), to)?) {
                    (Some(old), Some(new)) => self.rename_or_link(caller, [(path, &old), (to, &new)], action),
                    (Some(found), None) | (None, Some(found)) if !found.is_direct => Err(Errno::EXDEV.into()),
                    _ => PROCEED,
                }
            }
            (None, _) if action.sets_attribute() => Err(Errno::EPERM.into()),
            (None, _) => PROCEED,
            (Some(found), _) if found.file.is_some() && action.needs_new_name() => Err(Errno::EEXIST.into()),
            (Some(found), _) if found.file.is_none() && !action.may_create() => Err(Errno::ENOENT.into()),
            (Some(found), Action::ReadLink { output, size }) => self.read_link(caller, &found, output, size),
            (Some(found), Action::Open { flags, .. }) if let Some(opened) = self.terminals.open(&found, flags) => {
                caller.answer_with(opened?.as_fd(), flags)
            }
            (Some(found), _) if action.is_change(found.file.is_some()) => self.change(caller, path, &found, action),
            (Some(found), Action::Open { flags, .. }) => self.open(caller, &found, flags, action),
            (Some(found), _) if found.is_direct => PROCEED,
            (Some(found), _) => actions::carry_out(caller, &found, action),
        }
    }

    /// For what exists, and for writing only where that is no change to the user's files.
    fn open(&mut self, caller: &Caller, found: &Found, flags: i32, action: Action) -> io::Result<Answer> {
        let only_names = flags & libc::O_PATH != 0;
        if found.zone == Zone::Host
            && found.is(Metadata::is_dir)
            && !calls::opens_for_writing(flags)
            && !(only_names && found.is_direct)
            && !self.ruleset.lets_open(&found.path, true, false)
            && let Some(listing) = self.view.listing_of(&found.path)?
        {
            return caller.answer_with(open(&listing, libc::O_DIRECTORY, 0)?.as_fd(), flags);
        }
        if found.is_direct && (only_names || found.zone != Zone::Shared) {
            return PROCEED;
        }
        let kind = found.status()?.file_type();
        let is_allowed = match found.zone {
            Zone::Host => self.ruleset.lets_open(&found.path, kind.is_dir(), calls::opens_for_writing(flags)),
            Zone::Private | Zone::Layer => true,
            Zone::Shared | Zone::Masked => kind.is_file() || kind.is_dir(),
        };
        if kind.is_symlink() {
            Err(if only_names { Errno::EOPNOTSUPP } else { Errno::ELOOP }.into())
        } else if !is_allowed {
            Err(Errno::EACCES.into())
        } else if kind.is_fifo() {
            self.open_pipe(caller, found, if only_names { flags & !libc::O_PATH | libc::O_NONBLOCK } else { flags })
        } else {
            self.view.stand_ins.note_opened(&found.real_path);
            actions::carry_out(caller, found, action)
        }
    }

    /// It waits for the other end, which the launcher must be free to open.
    fn open_pipe(&self, caller: &Caller, found: &Found, flags: i32) -> io::Result<Answer> {
        if Arc::strong_count(&self.waiting_pipes) > MOST_WAITING_PIPES {
            return Err(Errno::ENFILE.into());
        }
        let waiting = self.waiting_pipes.clone();
        let pipe = found.handle()?.try_clone()?;
        let caller = caller.clone();
        std::thread::Builder::new().spawn(move || {
            let opened = open(&path_to(&pipe), flags & !(libc::O_CREAT | libc::O_NOFOLLOW), 0);
            let answer = opened.and_then(|pipe| caller.answer_with(pipe.as_fd(), flags));
            caller.answer(answer);
            drop(waiting);
        })?;
        Ok(Answer::Elsewhere)
    }

    fn change(&mut self, caller: &Caller, path: PathArgument, found: &Found, action: Action) -> io::Result<Answer> {
        let is_own = found.zone == Zone::Private;
        let layer = self.view.layer().filter(|layer| layer.holds(found));
        match action {
            _ if found.zone == Zone::Host && action.sets_attribute() => Err(Errno::EPERM.into()),
            _ if found.is_direct && (is_own || found.zone == Zone::Host) && !action.sets_attribute() => PROCEED,
            Action::Open { flags, .. } if found.file.is_some() && (is_own || found.zone == Zone::Host) => {
                self.open(caller, found, flags, action)
            }
            _ if found.zone == Zone::Host => Err(Errno::EACCES.into()),
            _ if is_own => actions::carry_out(caller, found, action),
            Action::CheckAccess { .. } if layer.is_some() => actions::carry_out(caller, found, action),
            Action::Open { flags, .. } if found.is(Metadata::is_dir) && flags & libc::O_DIRECTORY == 0 => {
                Err(Errno::EISDIR.into())
            }
            Action::Open { flags, .. }
                if found.is(|status| status.file_type().is_fifo()) && found.zone == Zone::Layer =>
            {
                self.open_pipe(caller, found, flags)
            }
            _ if let Some(layer) = layer => actions::carry_out(caller, &layer.prepare(found, action)?, action),
            _ => self.change_shared(caller, &[(path, found)]),
        }
    }

    fn rename_or_link(
        &self,
        caller: &Caller,
        paths: [(PathArgument, &Found); 2],
        action: Action,
    ) -> io::Result<Answer> {
        let [(_, old), (_, new)] = paths;
        let carry_out = |old: &Found, new: &Found| match action {
            Action::Rename { flags, .. } => actions::rename(old, new, flags),
            _ => actions::link(old, new),
        };
        old.status()?;
        if let Some(layer) = self.view.layer().filter(|layer| layer.holds(old) && layer.holds(new)) {
            return carry_out(&layer.prepare(old, action)?, &layer.prepare(new, action)?);
        }
        match (old.zone, new.zone) {
            (Zone::Host | Zone::Private, Zone::Host | Zone::Private) if old.is_direct && new.is_direct => PROCEED,
            (Zone::Private, Zone::Private) => carry_out(old, new),
            (Zone::Shared | Zone::Masked, Zone::Shared | Zone::Masked) => self.change_shared(caller, &paths),
            _ => Err(Errno::EXDEV.into()),
        }
    }

    fn change_shared(&self, caller: &Caller, paths: &[(PathArgument, &Found)]) -> io::Result<Answer> {
        let is_masked = paths.iter().any(|(_, found)| found.zone == Zone::Masked);
        match &self.changes {
            Some(changes) if !is_masked && self.view.layer().is_none() => {
                changes.pass_on(caller, paths, Some(Errno::EROFS))
            }
            _ => Err(Errno::EROFS.into()),
        }
    }

    fn read_link(&self, caller: &Caller, found: &Found, output: u64, size: i32) -> io::Result<Answer> {
        if !found.is(Metadata::is_symlink) || size <= 0 {
            return Err(Errno::EINVAL.into());
        }
        let Some(target) = self.view.target_of(found)? else { return PROCEED };
        let target = target.as_os_str().as_bytes();
        let length = target.len().min(size as usize);
        caller.write(output, &target[..length])?;
        Ok(Answer::Done(length as i64))
    }

    fn working_directory(&self, caller: &Caller) -> io::Result<Answer> {
        let real = fs::read_link(caller.thread().link_to(libc::AT_FDCWD)).ok();
        let Some(path) = real.and_then(|real| self.view.path_of(&real)) else { return PROCEED };
        let text = [path.as_os_str().as_bytes(), &[0]].concat();
        let [output, size, ..] = caller.arguments();
        if text.len() as u64 > size {
            return Err(Errno::ERANGE.into());
        }
        caller.write(output, &text)?;
        Ok(Answer::Done(text.len() as i64))
    }
}
