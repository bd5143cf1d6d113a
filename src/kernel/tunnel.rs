//! TCP connections inside the sandbox, carried as frames. `relay.py` is the other end.
//!
//! Each side may send one window of bytes that the other has not acknowledged, so a connection that nobody reads
//! holds up neither the others nor the kernel's own messages.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use anyhow::{Result, bail, ensure};
use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;

use super::handed_socket::HandedSocket;
use super::wire::{self, Frame};
use crate::sandbox::SideSocket;
use crate::util::locked;

/// From the sandbox, a new connection to the proxy. From the host, a port to connect to there.
const OPEN: u8 = 60;
const DATA: u8 = 61;
const ACKNOWLEDGE: u8 = 62;
/// No more data will come from this side.
const END: u8 = 63;
/// This side has let go. Without an `END` before it, the connection is broken off.
const CLOSE: u8 = 64;
/// From the sandbox: a process waits to connect to this `HOST:PORT`.
const CONNECT: u8 = 65;
/// This side has made its part of a connection that the other, or `CONNECT`, asked for.
const CONNECTED: u8 = 66;
/// Like `CONNECTED`, but the socket itself has come through the side socket, and no frames follow.
const HANDED: u8 = 67;

const WINDOW: usize = 1 << 20;
const MAX_DATA: usize = 256 << 10;
const MAX_TUNNELS: usize = 256;
/// Set in the ids that the host chooses.
const FROM_HOST: u64 = 1 << 63;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

#[derive(Default)]
struct Flow {
    received: BytesMut,
    /// Read by the tunnel's user since the last acknowledgement.
    consumed: usize,
    /// Written and not acknowledged.
    written: usize,
    /// The part of `written` that has left for the kernel. Only that can be acknowledged.
    sent: usize,
    is_open: bool,
    handed: Option<OwnedFd>,
    has_ended: bool,
    is_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl Flow {
    fn wake(&mut self) {
        for waker in [self.reader.take(), self.writer.take()].into_iter().flatten() {
            waker.wake();
        }
    }
}

#[derive(Default)]
struct Table {
    flows: HashMap<u64, Flow>,
    opened_by_host: u64,
}

/// The kernel's side of all tunnels. Dropping it breaks them off.
pub struct Tunnels {
    connector: Connector,
    outgoing: mpsc::UnboundedReceiver<Outgoing>,
    side_socket: Option<SideSocket>,
}

struct Outgoing {
    id: u64,
    data_bytes: usize,
    frame: Bytes,
}

/// Connects to servers that run inside the sandbox.
#[derive(Clone)]
pub struct Connector {
    table: Arc<Mutex<Table>>,
    outgoing: mpsc::UnboundedSender<Outgoing>,
}

pub struct Tunnel {
    id: u64,
    destination: Option<String>,
    connector: Connector,
}

impl Tunnels {
    pub fn new(side_socket: Option<SideSocket>) -> Self {
        let (sender, outgoing) = mpsc::unbounded_channel();
        Self { connector: Connector { table: Arc::default(), outgoing: sender }, outgoing, side_socket }
    }

    pub fn connector(&self) -> Connector {
        self.connector.clone()
    }

    pub fn carries(frame: &Frame) -> bool {
        (OPEN..=HANDED).contains(&frame.kind)
    }

    /// Gives a connection that the sandbox has just made, or the reason why it was turned away.
    pub fn receive(&mut self, Frame { kind, id, mut payload }: Frame) -> Result<Option<Result<Tunnel>>> {
        if matches!(kind, OPEN | CONNECT) && id & FROM_HOST == 0 {
            let destination = (kind == CONNECT).then(|| String::from_utf8_lossy(&payload).into_owned());
            let added = self.connector.add(id, destination);
            return Ok(Some(added.inspect_err(|_| self.connector.send(CLOSE, id, &[]))));
        }
        let handed = if kind == HANDED { self.side_socket.as_ref().and_then(SideSocket::receive) } else { None };
        let mut table = locked(&self.connector.table);
        let Some(flow) = table.flows.get_mut(&id) else { return Ok(None) };
        match kind {
            CONNECTED => flow.is_open = true,
            HANDED if handed.is_some() => {
                flow.is_open = true;
                flow.handed = handed;
            }
            DATA => {
                ensure!(flow.received.len() + payload.len() <= WINDOW, "it sent more than a connection may hold");
                flow.received.extend_from_slice(&payload);
            }
            ACKNOWLEDGE => {
                let bytes = flow.sent.min(payload.try_get_u32()? as usize);
                flow.sent -= bytes;
                flow.written -= bytes;
            }
            END => flow.has_ended = true,
            _ => flow.is_closed = true,
        }
        flow.wake();
        Ok(None)
    }

    /// The next frame for the kernel. Safe to cancel.
    pub async fn next(&mut self) -> Option<Bytes> {
        let outgoing = self.outgoing.recv().await?;
        Some(self.mark_sent(outgoing))
    }

    /// The frames that wait for the kernel now.
    pub fn take_waiting(&mut self) -> Vec<Bytes> {
        std::iter::from_fn(|| self.outgoing.try_recv().ok().map(|outgoing| self.mark_sent(outgoing))).collect()
    }

    fn mark_sent(&self, Outgoing { id, data_bytes, frame }: Outgoing) -> Bytes {
        if let Some(flow) = locked(&self.connector.table).flows.get_mut(&id) {
            flow.sent += data_bytes;
        }
        frame
    }
}

impl Drop for Tunnels {
    fn drop(&mut self) {
        self.outgoing.close();
        for flow in locked(&self.connector.table).flows.values_mut() {
            flow.is_closed = true;
            flow.wake();
        }
    }
}

impl Connector {
    /// `None` if nothing listens on that port of the sandbox's own loopback.
    pub async fn connect(&self, port: u16) -> Option<Tunnel> {
        let id = {
            let mut table = locked(&self.table);
            table.opened_by_host += 1;
            table.opened_by_host | FROM_HOST
        };
        let tunnel = self.add(id, None).ok()?;
        self.send(OPEN, id, &port.to_be_bytes());
        tunnel.opens().await.then_some(tunnel)
    }

    fn add(&self, id: u64, destination: Option<String>) -> Result<Tunnel> {
        let mut table = locked(&self.table);
        // Each connection may need a second one, back into the sandbox.
        let alike = table.flows.keys().filter(|other| *other & FROM_HOST == id & FROM_HOST).count();
        if alike >= MAX_TUNNELS || table.flows.contains_key(&id) {
            bail!("A connection was turned away: {MAX_TUNNELS} may be open at once.");
        }
        table.flows.insert(id, Flow { is_closed: self.outgoing.is_closed(), ..Flow::default() });
        Ok(Tunnel { id, destination, connector: self.clone() })
    }

    fn send(&self, kind: u8, id: u64, payload: &[u8]) {
        let data_bytes = if kind == DATA { payload.len() } else { 0 };
        let _ = self.outgoing.send(Outgoing { id, data_bytes, frame: wire::encode(kind, id, payload) });
    }
}

impl Tunnel {
    pub fn connector(&self) -> Connector {
        self.connector.clone()
    }

    /// The `HOST:PORT` that a process waits to connect to. `None` for a connection to the proxy, which is open.
    pub fn destination(&self) -> Option<&str> {
        self.destination.as_deref()
    }

    /// Lets that process go on. Dropping the tunnel refuses it instead.
    pub async fn accept(self) -> io::Result<Box<dyn Stream>> {
        self.connector.send(CONNECTED, self.id, &[]);
        if !self.opens().await {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Ok(match self.with_flow(|flow| flow.handed.take()) {
            Some(socket) => Box::new(HandedSocket::new(socket, self)?),
            None => Box::new(self),
        })
    }

    /// Before it is accepted, this returns only when the process has given up.
    pub async fn opens(&self) -> bool {
        let poll = |context: &mut Context<'_>| {
            self.with_flow(|flow| {
                flow.reader = Some(context.waker().clone());
                if flow.is_open || flow.is_closed { Poll::Ready(flow.is_open) } else { Poll::Pending }
            })
        };
        std::future::poll_fn(poll).await
    }

    fn with_flow<T>(&self, act: impl FnOnce(&mut Flow) -> T) -> T {
        act(locked(&self.connector.table).flows.entry(self.id).or_default())
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        locked(&self.connector.table).flows.remove(&self.id);
        self.connector.send(CLOSE, self.id, &[]);
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.with_flow(|flow| {
            if flow.received.is_empty() && !flow.has_ended {
                flow.reader = Some(context.waker().clone());
                return if flow.is_closed {
                    Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()))
                } else {
                    Poll::Pending
                };
            }
            let bytes = flow.received.len().min(buffer.remaining());
            buffer.put_slice(&flow.received[..bytes]);
            flow.received.advance(bytes);
            flow.consumed += bytes;
            if flow.consumed >= WINDOW / 4 {
                self.connector.send(ACKNOWLEDGE, self.id, &(std::mem::take(&mut flow.consumed) as u32).to_be_bytes());
            }
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        self.with_flow(|flow| {
            if flow.is_closed {
                return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
            }
            if flow.written == WINDOW {
                flow.writer = Some(context.waker().clone());
                return Poll::Pending;
            }
            let bytes = data.len().min(MAX_DATA).min(WINDOW - flow.written);
            flow.written += bytes;
            self.connector.send(DATA, self.id, &data[..bytes]);
            Poll::Ready(Ok(bytes))
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connector.send(END, self.id, &[]);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    fn frame(kind: u8, id: u64, payload: &[u8]) -> Frame {
        Frame { kind, id, payload: Bytes::copy_from_slice(payload) }
    }

    fn open(tunnels: &mut Tunnels, id: u64) -> Result<Tunnel> {
        tunnels.receive(frame(OPEN, id, &[])).unwrap().unwrap()
    }

    #[tokio::test]
    async fn writing_waits_for_the_acknowledgement_of_what_really_left() {
        let mut tunnels = Tunnels::new(None);
        let mut tunnel = open(&mut tunnels, 1).unwrap();
        tunnel.write_all(&vec![0; WINDOW]).await.unwrap();
        for has_left in [false, true] {
            if has_left {
                tunnels.next().await;
            }
            tunnels.receive(frame(ACKNOWLEDGE, 1, &[0xff; 4])).unwrap();
            assert_eq!(tunnel.write(b"more").now_or_never().is_some(), has_left);
        }
    }

    #[test]
    fn the_sandbox_is_held_to_its_window_and_its_count() {
        let mut tunnels = Tunnels::new(None);
        let opened: Vec<_> = (0..=MAX_TUNNELS as u64).map(|id| open(&mut tunnels, id)).collect();
        assert_eq!(opened.iter().position(Result::is_err), Some(MAX_TUNNELS));
        assert!(tunnels.receive(frame(DATA, 0, &vec![0; WINDOW])).is_ok());
        assert!(tunnels.receive(frame(DATA, 0, b"x")).is_err());
    }

    #[tokio::test]
    async fn a_broken_connection_is_not_mistaken_for_its_end() {
        for (last, is_whole) in [(END, true), (CLOSE, false)] {
            let mut tunnels = Tunnels::new(None);
            let mut tunnel = open(&mut tunnels, 1).unwrap();
            tunnels.receive(frame(DATA, 1, b"abc")).unwrap();
            tunnels.receive(frame(last, 1, &[])).unwrap();
            let mut text = Vec::new();
            assert_eq!(tunnel.read_to_end(&mut text).await.is_ok(), is_whole);
            assert_eq!(text, b"abc");
        }
    }
}
