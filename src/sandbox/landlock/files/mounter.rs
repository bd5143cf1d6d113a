//! The launcher's side of the mounter, whose own is `sandbook_mounter/launcher.py`. The mounter says what to share and
//! to mask, and is passed the calls that would change the user's files.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use nix::errno::Errno;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Files;
use super::calls::PathArgument;
use super::found::Found;
use super::view::View;
use crate::sandbox::Mask;
use crate::sandbox::landlock::caller::{Answer, Caller};
use crate::sandbox::landlock::fd_passing;
use crate::sandbox::landlock::process_tree::ProcessTree;
use crate::util::hex_path::HexPath;
use crate::util::locked;

type Masks = Vec<(HexPath, Mask)>;

/// Those of [`crate::sandbox::Mounter`], with what the mounter knows from its setup. The answer has every masked file.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Request {
    Mount {
        folder: HexPath,
        is_throwaway: bool,
        throwaway_size: u64,
        masks: Masks,
    },
    Mask {
        folder: HexPath,
        masks: Masks,
    },
    Show {
        trees: Vec<(HexPath, Masks)>,
        links: Vec<(HexPath, Option<HexPath>)>,
    },
    /// The answer has those paths instead.
    Opened,
    /// The answer follows two descriptors: the filter's listener, and the socket for [`Changes`].
    Write,
}

/// Answers each line with a line.
pub fn serve(mut socket: &UnixStream, files: &Mutex<Files>, tree: &Mutex<ProcessTree>, listener: &OwnedFd) {
    for line in BufReader::new(socket).lines().map_while(Result::ok) {
        let answer = || {
            let request = serde_json::from_str(&line)?;
            if matches!(request, Request::Write) {
                locked(tree).allow_any_file_size();
            }
            answer(request, &mut locked(files), socket, listener)
        };
        let answer =
            answer().map_or_else(|error| json!({"error": format!("{error:#}")}), |value| json!({"value": value}));
        let _ = socket.write_all(format!("{answer}\n").as_bytes());
    }
}

fn answer(request: Request, files: &mut Files, socket: &UnixStream, listener: &OwnedFd) -> Result<Value> {
    let view = &mut files.view;
    match request {
        Request::Mount { folder, is_throwaway, throwaway_size, masks } => {
            mask(view, &folder.0, masks)?;
            view.share_workspace(&folder.0, is_throwaway.then_some(throwaway_size))?;
        }
        Request::Mask { folder, masks } => mask(view, &folder.0, masks)?,
        Request::Show { trees, links } => {
            for (HexPath(path), masks) in trees {
                mask(view, &path, masks)?;
                view.share(&path);
            }
            for (HexPath(path), _) in links {
                view.open_way_to(&path);
            }
        }
        Request::Opened => {
            return Ok(view.stand_ins.take_opened().into_iter().map(|path| json!(HexPath(path))).collect());
        }
        Request::Write => {
            let (changes, its_end) = UnixDatagram::pair()?;
            fd_passing::send(socket, listener.as_fd())?;
            fd_passing::send(socket, its_end.as_fd())?;
            files.changes = Some(Changes(changes));
        }
    }
    Ok(json!(view.stand_ins.all_masked()))
}

fn mask(view: &mut View, folder: &Path, masks: Masks) -> Result<()> {
    for (HexPath(name), mask) in masks {
        view.stand_ins.mask(folder, &name, mask).with_context(|| format!("cannot mask {name:?}"))?;
    }
    Ok(())
}

/// Takes calls to the mounter's broker, which answers them itself. A process can have only one listener.
pub struct Changes(UnixDatagram);

impl Changes {
    /// A message is the notice, a byte for the error if the broker declines, and for each path a digit, the path and a
    /// zero. The digit is the argument's number from 1, or 0 for an open file. With it goes the caller's memory, which
    /// Yama lets only an ancestor open.
    pub fn pass_on(
        &self,
        caller: &Caller,
        paths: &[(PathArgument, &Found)],
        error: Option<Errno>,
    ) -> io::Result<Answer> {
        let mut message = caller.notice().to_vec();
        message.push(error.map_or(0, |error| error as u8));
        for (argument, found) in paths {
            message.push(argument.text.map_or(b'0', |(place, _)| b'1' + place as u8));
            let path = match found.folder {
                None => found.path.join("."),
                Some(_) if found.ends_in_slash => found.path.join(""),
                Some(_) => found.path.clone(),
            };
            message.extend(path.as_os_str().as_bytes());
            message.push(0);
        }
        match fd_passing::send_with(&self.0, caller.thread().memory()?.as_fd(), &mut message) {
            Ok(()) => Ok(Answer::Elsewhere),
            // The mounter has ended, and undo would not know of the change.
            Err(_) => Err(Errno::EROFS.into()),
        }
    }
}
