//! The far end of a connection that a cell made, where the sandbox can hand the host the socket itself.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::sys::socket::{MsgFlags, recv, send};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::tunnel::Tunnel;

/// The sandbox may have kept a copy and made it blocking, so each call says by itself that it must not wait.
pub struct HandedSocket {
    socket: TcpStream,
    has_ended: bool,
    /// It counts against the limit on connections.
    _tunnel: Tunnel,
}

impl HandedSocket {
    pub fn new(socket: OwnedFd, tunnel: Tunnel) -> io::Result<Self> {
        let socket = std::net::TcpStream::from(socket);
        // This fails for anything but a TCP socket.
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket: TcpStream::from_std(socket)?, has_ended: false, _tunnel: tunnel })
    }
}

impl Drop for HandedSocket {
    /// A connection that is broken off is reset, so that its reader does not take that for the end.
    fn drop(&mut self) {
        let _ = SockRef::from(&self.socket).set_linger(if self.has_ended { None } else { Some(Duration::ZERO) });
    }
}

impl AsyncRead for HandedSocket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.socket.poll_read_ready(context))?;
            let read = || Ok(recv(self.socket.as_raw_fd(), buffer.initialize_unfilled(), MsgFlags::MSG_DONTWAIT)?);
            match self.socket.try_io(Interest::READABLE, read) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome.map(|bytes| buffer.advance(bytes))),
            }
        }
    }
}

impl AsyncWrite for HandedSocket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.socket.poll_write_ready(context))?;
            let write = || Ok(send(self.socket.as_raw_fd(), data, MsgFlags::MSG_DONTWAIT)?);
            match self.socket.try_io(Interest::WRITABLE, write) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.has_ended = true;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
