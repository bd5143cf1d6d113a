//! The launcher's side of the mounter, whose own is `sandbook_mounter/launcher.py`. The mounter says what to share and
//! to mask, and is passed the calls that would change the user's files.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result};
use nix::errno::Errno;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Files;
use super::calls::PathArgument;
use super::found::Found;
use crate::sandbox::Mask;
use crate::sandbox::landlock::caller::{Answer, Caller};
use crate::sandbox::landlock::fd_passing;
use crate::sandbox::landlock::process_tree::ProcessTree;
use crate::util::locked;

/// Paths and contents are in hexadecimal.
#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Request {
    /// With a size for the layer, changes are thrown away.
    Workspace {
        folder: String,
        layer_size: Option<u64>,
    },
    Share {
        path: String,
    },
    /// A link of the host's that leads to something shared.
    Link {
        path: String,
    },
    /// The answer has every masked file.
    Mask {
        folder: String,
        masks: Vec<(String, Option<Substitute>)>,
    },
    Opened,
    /// The answer follows two descriptors: the filter's listener, and the socket for [`Changes`].
    Write,
}

#[derive(Deserialize)]
struct Substitute {
    content: String,
    is_executable: bool,
    is_reported: bool,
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
        Request::Workspace { folder, layer_size } => view.share_workspace(&decode(&folder)?, layer_size)?,
        Request::Share { path } => view.share(&decode(&path)?),
        Request::Link { path } => view.open_way_to(&decode(&path)?),
        Request::Mask { folder, masks } => {
            let folder = decode(&folder)?;
            for (name, substitute) in masks {
                let name = decode(&name)?;
                let masked = view.stand_ins.mask(&folder, &name, decode_mask(substitute)?);
                masked.with_context(|| format!("cannot mask {name:?}"))?;
            }
            return Ok(json!(view.stand_ins.all_masked()));
        }
        Request::Opened => {
            let opened = view.stand_ins.take_opened();
            return Ok(opened.iter().map(|path| hex::encode(path.as_os_str().as_bytes())).collect());
        }
        Request::Write => {
            let (changes, its_end) = UnixDatagram::pair()?;
            fd_passing::send(socket, listener.as_fd())?;
            fd_passing::send(socket, its_end.as_fd())?;
            files.changes = Some(Changes(changes));
        }
    }
    Ok(Value::Null)
}

fn decode(path: &str) -> Result<PathBuf> {
    Ok(OsString::from_vec(hex::decode(path)?).into())
}

fn decode_mask(substitute: Option<Substitute>) -> Result<Mask> {
    let Some(Substitute { content, is_executable, is_reported }) = substitute else { return Ok(Mask::Hidden) };
    Ok(Mask::Substitute { content: hex::decode(content)?, is_executable, is_reported })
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
