//! Standard input, for a script. One that never reads it must leave it alone, as in `while read x; do … done`. So the
//! first part is only looked at, and is taken when the script asks for more.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::AsFd;
use std::sync::mpsc;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::sync::mpsc::UnboundedSender;

use crate::cli::output;
use crate::protocol::{Op, RawBytes};

/// `script_pipes.py` can tell when this much has been read.
const FIRST_PART: usize = 4096;
const PART: usize = 1 << 20;

/// Each message to it has one more part sent to the session.
pub fn start(ops: &UnboundedSender<Op>) -> mpsc::Sender<()> {
    let (sender, requests) = mpsc::channel();
    let ops = ops.downgrade();
    std::thread::spawn(move || {
        let mut reader = Reader::default();
        for () in requests {
            let part = reader.next_part();
            let Some(ops) = ops.upgrade() else { return };
            let _ = ops.send(match part {
                Ok(part) => Op::Input(RawBytes(part)),
                // Its end would make a part of the input pass for the whole.
                Err(error) if reader.has_begun => {
                    output::note(format!("sandbook: cannot read standard input: {error}"));
                    Op::Interrupt
                }
                Err(_) => Op::Input(RawBytes(Vec::new())),
            });
        }
    });
    sender
}

#[derive(Default)]
struct Reader {
    has_begun: bool,
    /// How much has been sent and is still in the input.
    untaken: usize,
}

impl Reader {
    fn next_part(&mut self) -> io::Result<Vec<u8>> {
        // Without a buffer, which would read ahead.
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        input.read_exact(&mut vec![0; std::mem::take(&mut self.untaken)])?;
        // Another program may have made it non-blocking.
        let _ = poll(&mut [PollFd::new(input.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
        if !self.has_begun
            && !input.is_terminal()
            && let Ok(part) = peek(&mut input)
        {
            self.has_begun = true;
            self.untaken = part.len();
            return Ok(part);
        }
        let mut part = vec![0; PART];
        let length = input.read(&mut part)?;
        self.has_begun = true;
        part.truncate(length);
        Ok(part)
    }
}

fn peek(input: &mut File) -> io::Result<Vec<u8>> {
    let mut part = vec![0; FIRST_PART];
    let length = match input.stream_position() {
        Ok(position) => std::os::unix::fs::FileExt::read_at(input, &mut part, position)?,
        Err(_) => peek_at_pipe(input, &mut part)?,
    };
    part.truncate(length);
    Ok(part)
}

#[cfg(target_os = "linux")]
fn peek_at_pipe(input: &File, part: &mut [u8]) -> io::Result<usize> {
    use std::os::fd::AsRawFd;

    let (mut copy, writer) = io::pipe()?;
    // SAFETY: both descriptors are open, and the call takes no pointer.
    if unsafe { libc::tee(input.as_raw_fd(), writer.as_raw_fd(), part.len(), 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(writer);
    copy.read(part)
}

#[cfg(not(target_os = "linux"))]
fn peek_at_pipe(_: &File, _: &mut [u8]) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
