//! The sandbox's TCP. Landlock could open a port only on every address, so the sandbox never connects, binds or listens
//! by itself: the launcher makes each socket, and puts it in the place of the caller's.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use nix::errno::Errno;
use socket2::{Domain, Socket, Type};

use super::caller::{Answer, Caller, DONE};
use super::fd_passing;
use crate::util::locked;

/// What the supervisor says of a connection, in `connect_calls.py`. Any other byte is the error.
const SUCCEED: u8 = 0;
const STOP_HOLDING: u8 = 255;
const MAX_WAITING: usize = 512;
const SERVER_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const PAIRING_TIMEOUT: Duration = Duration::from_secs(1);
const HAS_PREFIX: u8 = 1;

/// Linux's `tcp_md5sig`.
#[repr(C)]
struct SignatureOption {
    family: u16,
    address: [u8; 126],
    flags: u8,
    prefix_length: u8,
    key_length: u16,
    interface: i32,
    key: [u8; libc::TCP_MD5SIG_MAXKEYLEN],
}

pub struct Network {
    supervisor: UnixStream,
    /// Where the sandbox's servers listen, so that they take no port of 127.0.0.1.
    address: Ipv4Addr,
    /// They hear only packets that are signed with this, so no other program of the host reaches them.
    key: [u8; 16],
    /// By port, the inode of the last server there.
    servers: Mutex<HashMap<u16, u64>>,
    /// Each thread that waits for the supervisor has a copy.
    waiting: Arc<()>,
}

impl Network {
    pub fn new(supervisor: UnixStream) -> io::Result<Self> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).or(Err(Errno::EIO))?;
        Ok(Self {
            supervisor,
            address: Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(..)),
            key,
            servers: Mutex::default(),
            waiting: Arc::default(),
        })
    }

    pub fn bind(&self, caller: &Caller) -> io::Result<Answer> {
        let wanted = address_of(caller)?;
        if !is_local(wanted) {
            return Err(Errno::EADDRNOTAVAIL.into());
        }
        let server = self.signing_socket()?;
        server.set_reuse_address(true)?;
        server.bind(&SocketAddrV4::new(self.address, wanted.port()).into())?;
        server.listen(libc::SOMAXCONN)?;
        locked(&self.servers).insert(port_of(&server)?, nix::sys::stat::fstat(&server)?.st_ino);
        replace_socket(caller, &server)
    }

    /// A socket that was bound listens already, and any other would listen on every address.
    pub fn listen(&self, caller: &Caller) -> io::Result<Answer> {
        let inode = fs::metadata(caller.thread().link_to(caller.number(0)))?.ino();
        let is_bound = locked(&self.servers).values().any(|server| *server == inode);
        if is_bound { DONE } else { Err(Errno::EPERM.into()) }
    }

    /// Answers from another thread, since the person may be asked. The supervisor itself reaches only servers inside.
    pub fn connect(&'static self, caller: &Caller, is_supervisor: bool) -> io::Result<Answer> {
        let destination = address_of(caller)?;
        if let Some(answer) = self.connect_inside(caller, destination) {
            return answer;
        }
        if is_supervisor || Arc::strong_count(&self.waiting) > MAX_WAITING {
            return Err(Errno::ECONNREFUSED.into());
        }
        let mut held = Some(caller.clone());
        let waiting = self.waiting.clone();
        thread::Builder::new().spawn(move || {
            let answer = self.ask_supervisor(&mut held, destination);
            if let Some(caller) = held {
                caller.answer(answer);
            }
            drop(waiting);
        })?;
        Ok(Answer::Elsewhere)
    }

    /// `None` unless a server of the sandbox's listens there.
    fn connect_inside(&self, caller: &Caller, destination: SocketAddrV4) -> Option<io::Result<Answer>> {
        let inode = locked(&self.servers).get(&destination.port())?.to_string();
        // Once it has closed, a server of the host's may have the port on every address.
        let sockets = fs::read_to_string("/proc/net/tcp").ok()?;
        let is_open = sockets.lines().any(|line| line.split_whitespace().nth(9) == Some(&inode));
        if !is_local(destination) || !is_open {
            return None;
        }
        let connect = || {
            let near = self.signing_socket()?;
            near.set_tcp_nodelay(true)?;
            near.connect_timeout(&SocketAddrV4::new(self.address, destination.port()).into(), PAIRING_TIMEOUT)?;
            replace_socket(caller, &near)
        };
        Some(connect())
    }

    /// It signs its packets as RFC 2385 says, and demands the same of every peer. The filter lets no cell undo that.
    fn signing_socket(&self) -> io::Result<Socket> {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        let mut option = SignatureOption {
            family: libc::AF_INET as u16,
            address: [0; 126],
            flags: HAS_PREFIX,
            prefix_length: 0,
            key_length: self.key.len() as u16,
            interface: 0,
            key: [0; libc::TCP_MD5SIG_MAXKEYLEN],
        };
        option.key[..self.key.len()].copy_from_slice(&self.key);
        set_option(&socket, libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, &option)?;
        Ok(socket)
    }

    /// Takes the caller out of `held` if it is answered before the end.
    fn ask_supervisor(&self, held: &mut Option<Caller>, destination: SocketAddrV4) -> io::Result<Answer> {
        let (mut channel, its_end) = UnixStream::pair()?;
        let family = (libc::AF_INET as u16).to_ne_bytes();
        channel.write_all(&[&family[..], &destination.port().to_be_bytes(), &destination.ip().octets()].concat())?;
        channel.set_read_timeout(Some(SERVER_CHECK_INTERVAL))?;
        fd_passing::send(&self.supervisor, its_end.as_fd()).or(Err(Errno::ECONNREFUSED))?;
        drop(its_end);
        let pair = SocketPair::new()?;
        loop {
            let mut verdict = [0];
            match channel.read_exact(&mut verdict).map(|()| verdict[0]) {
                Ok(SUCCEED) => {
                    fd_passing::send(&channel, pair.complete()?.as_fd())?;
                    return held.as_ref().map_or(DONE, |caller| replace_socket(caller, &pair.near));
                }
                Ok(STOP_HOLDING) => {
                    if let Some(caller) = held.take_if(|caller| flags_of(caller).is_ok_and(is_nonblocking)) {
                        let answer = replace_socket(&caller, &pair.near).and(Err(Errno::EINPROGRESS.into()));
                        caller.answer(answer);
                    }
                }
                Ok(error) => return Err(io::Error::from_raw_os_error(error.into())),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if let Some(answer) = held.as_ref().and_then(|caller| self.connect_inside(caller, destination)) {
                        return answer;
                    }
                }
                Err(_) => return Err(Errno::ECONNREFUSED.into()),
            }
        }
    }
}

/// A connection on loopback whose `near` end stays in the state of connecting until it is completed. A pair of Unix
/// sockets would refuse the TCP options that clients set.
struct SocketPair {
    deaf_listener: Socket,
    near: Socket,
}

impl SocketPair {
    fn new() -> io::Result<Self> {
        let deaf_listener = shared_socket(0)?;
        // It drops the packets of `near`.
        set_option(&deaf_listener, libc::IPPROTO_IP, libc::IP_MINTTL, &255_i32)?;
        deaf_listener.listen(1)?;
        let near = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
        near.set_tcp_nodelay(true)?;
        match near.connect(&deaf_listener.local_addr()?) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(Self { deaf_listener, near }),
        }
    }

    /// Gives the far end. Two sockets that connect to each other need no listener.
    fn complete(&self) -> io::Result<Socket> {
        let far = shared_socket(port_of(&self.deaf_listener)?)?;
        far.connect_timeout(&self.near.local_addr()?, PAIRING_TIMEOUT)?;
        // If the caller has shut its end down, another program may have that port by now.
        if self.near.peer_addr()? == far.local_addr()? { Ok(far) } else { Err(Errno::ECONNRESET.into()) }
    }
}

impl Drop for SocketPair {
    /// The caller's copy must not go on trying a port that any program may now take.
    fn drop(&mut self) {
        if self.near.peer_addr().is_err() {
            let _ = self.near.shutdown(std::net::Shutdown::Both);
        }
    }
}

fn address_of(caller: &Caller) -> io::Result<SocketAddrV4> {
    let [family @ .., high, low, a, b, c, d] = caller.thread().read::<8>(caller.arguments()[1])?;
    if i32::from(u16::from_ne_bytes(family)) != libc::AF_INET {
        return Err(Errno::EAFNOSUPPORT.into());
    }
    Ok(SocketAddrV4::new([a, b, c, d].into(), u16::from_be_bytes([high, low])))
}

fn is_local(address: SocketAddrV4) -> bool {
    address.ip().is_loopback() || address.ip().is_unspecified()
}

fn flags_of(caller: &Caller) -> io::Result<i32> {
    caller.thread().flags_of(caller.number(0))
}

fn is_nonblocking(flags: i32) -> bool {
    flags & libc::O_NONBLOCK != 0
}

fn replace_socket(caller: &Caller, socket: &Socket) -> io::Result<Answer> {
    let flags = flags_of(caller)?;
    socket.set_nonblocking(is_nonblocking(flags))?;
    caller.replace(caller.number(0), socket.as_fd(), flags)?;
    DONE
}

/// Bound to a port of loopback that a second such socket may have too.
fn shared_socket(port: u16) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    socket.set_reuse_port(true)?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::LOCALHOST, port).into())?;
    Ok(socket)
}

fn port_of(socket: &Socket) -> io::Result<u16> {
    Ok(socket.local_addr()?.as_socket().ok_or(Errno::EAFNOSUPPORT)?.port())
}

fn set_option<T>(socket: &Socket, level: libc::c_int, name: libc::c_int, value: &T) -> io::Result<()> {
    let size = size_of_val(value) as libc::socklen_t;
    // SAFETY: the value outlives the call, and the size is its own.
    let set = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, std::ptr::from_ref(value).cast(), size) };
    Ok(Errno::result(set).map(drop)?)
}
