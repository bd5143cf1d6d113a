//! From a name to a socket: check the name, resolve it, check the address, and connect to that same address.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::FutureExt;
use hyper::Uri;
use hyper_util::client::proxy::matcher::Intercept;
use tokio::net::TcpStream;

use super::connection::Connection;
use crate::config::{HostName, HostPattern, Ports, proxy_for};
use crate::grants::coverage::{LOCALHOST, host_covers, is_public};
use crate::protocol::Grant;

const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Before the next address is tried beside one that does not answer.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Target {
    name: HostName,
    pub port: u16,
    way: Way,
}

/// How the cell asked for it.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    PlainRequest,
    Tunnel,
    /// A `connect` that knew nothing of the proxy.
    Socket,
}

impl Target {
    pub fn of(uri: &Uri, is_tunnel: bool) -> Result<Self> {
        let is_plain = matches!(uri.scheme_str(), Some("http" | "ws"));
        ensure!(is_tunnel || is_plain, "The proxy takes http:// URLs, and CONNECT for HTTPS.");
        let name = uri.host().filter(|host| !host.contains('*')).and_then(HostName::parse);
        let port = match uri.host().and_then(|host| host_and_port(uri).strip_prefix(host)) {
            Some("" | ":") => Some(if is_tunnel { 443 } else { 80 }),
            _ => uri.port_u16().filter(|&port| port > 0),
        };
        let (name, port) = name.zip(port).context("The request has no valid host and port.")?;
        Ok(Self { name, port, way: if is_tunnel { Way::Tunnel } else { Way::PlainRequest } })
    }

    pub fn of_socket(destination: &str) -> Result<Self> {
        Ok(Self { way: Way::Socket, ..Self::of(&destination.parse()?, true)? })
    }

    /// What the cell may have called it. A socket does not tell `localhost` from its addresses.
    pub fn names(&self) -> Vec<HostName> {
        let mut names = vec![self.name.clone()];
        if self.way == Way::Socket && self.name == HostName::Domain(LOCALHOST.into()) {
            names.extend(LOOPBACK.map(HostName::Address));
        }
        names
    }

    /// The first of its names that the pattern covers, at its port.
    pub fn name_within(&self, pattern: &HostPattern) -> Option<HostName> {
        let is_covered =
            |name: &HostName| host_covers(pattern, &HostPattern { name: name.clone(), ports: Ports::One(self.port) });
        self.names().into_iter().find(is_covered)
    }

    /// Whether a `Host` header means this target, and nothing else.
    pub fn is_called(&self, host: &str) -> bool {
        HostPattern::parse(host).is_ok_and(|named| {
            self.names().contains(&named.name) && [Ports::Web, Ports::One(self.port)].contains(&named.ports)
        })
    }

    /// Whether, said inside the sandbox, it could mean the sandbox itself.
    pub fn is_loopback(&self) -> bool {
        match &self.name {
            HostName::Address(address) => address.is_loopback() || address.is_unspecified(),
            HostName::Domain(name) => name == LOCALHOST,
        }
    }

    /// The grants that give this name at this port. One for both of the web's ports comes first, for redirects.
    fn grants_for(&self, name: &HostName) -> Vec<Grant> {
        let grant = |ports| Grant::Host(HostPattern { name: name.clone(), ports }.to_string());
        match self.port {
            80 | 443 => vec![grant(Ports::Web), grant(Ports::One(self.port))],
            port => vec![grant(Ports::One(port))],
        }
    }

    /// With the user's own proxy, if the socket leads there.
    pub async fn reach(&self, connection: &Connection) -> Result<(TcpStream, Option<Intercept>)> {
        // A look-up is itself a message to the outside, so it too waits for the grant.
        let held = connection.need(self.names().iter().flat_map(|name| self.grants_for(name)).collect()).await?;
        let is_held = |name: &HostName| self.grants_for(name).iter().any(|grant| held.contains(grant));
        let proxy = match self.way {
            Way::PlainRequest => proxy_for(&format!("http://{self}").parse()?)?,
            // A database's client would not use a web proxy on the host either.
            Way::Socket if self.port != 443 => None,
            Way::Tunnel | Way::Socket => proxy_for(&format!("https://{self}").parse()?)?,
        };
        let addresses = match &self.name {
            HostName::Address(address) => vec![*address],
            HostName::Domain(name) if name == LOCALHOST => LOOPBACK
                .into_iter()
                .filter(|&address| is_held(&self.name) || is_held(&HostName::Address(address)))
                .collect(),
            HostName::Domain(name) => match resolve(name).await {
                // Behind a proxy, outside names often resolve only there.
                Err(_) if proxy.is_some() => Vec::new(),
                resolved => self.permitted(resolved?, connection).await?,
            },
        };
        let socket = match &proxy {
            Some(proxy) => connect_to_proxy(proxy.uri()).await?,
            None => {
                let socket =
                    connect(&addresses, self.port).await.with_context(|| format!("Cannot connect to {self}"))?;
                connection.log().note(|stats| stats.address = socket.peer_addr().ok().map(|peer| peer.ip()));
                socket
            }
        };
        socket.set_nodelay(true)?;
        Ok((socket, proxy))
    }

    /// Of the addresses that the name resolved to, the public ones, else one that is granted itself.
    async fn permitted(&self, addresses: Vec<IpAddr>, connection: &Connection) -> Result<Vec<IpAddr>> {
        let (public, local): (Vec<_>, Vec<_>) = addresses.into_iter().partition(|address| is_public(*address));
        if !public.is_empty() {
            return Ok(public);
        }
        let grants_for = |address: &IpAddr| self.grants_for(&HostName::Address(*address));
        let held = connection.need(local.iter().flat_map(grants_for).collect()).await.map_err(|refusal| {
            anyhow!("{} resolves to a local or private address, which needs a grant of its own. {refusal}", self.name)
        })?;
        Ok(local.into_iter().filter(|address| grants_for(address).iter().any(|grant| held.contains(grant))).collect())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.name, self.port)
    }
}

/// As the URL spells them, without a login.
pub fn host_and_port(uri: &Uri) -> &str {
    uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

async fn resolve(name: &str) -> Result<Vec<IpAddr>> {
    let found = tokio::net::lookup_host((name, 0)).await.with_context(|| format!("Cannot resolve {name}"))?;
    let addresses: Vec<_> = found.map(|address| address.ip().to_canonical()).collect();
    ensure!(!addresses.is_empty(), "{name} has no address");
    Ok(addresses)
}

async fn connect(addresses: &[IpAddr], port: u16) -> Result<TcpStream> {
    ensure!(!addresses.is_empty(), "it has no address");
    let attempts = (0..).zip(addresses).map(|(place, &address)| {
        async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            TcpStream::connect((address, port)).await
        }
        .boxed()
    });
    let first = tokio::time::timeout(CONNECT_TIMEOUT, futures::future::select_ok(attempts)).await;
    Ok(first.map_err(|_| anyhow!("no answer within {} s", CONNECT_TIMEOUT.as_secs()))??.0)
}

async fn connect_to_proxy(proxy: &Uri) -> Result<TcpStream> {
    ensure!(proxy.scheme_str() == Some("http"), "The user's proxy {proxy} cannot be used: only http:// proxies can.");
    let name = proxy.host().unwrap_or_default().trim_matches(['[', ']']);
    let connected = async { connect(&resolve(name).await?, proxy.port_u16().unwrap_or(80)).await };
    connected.await.with_context(|| format!("Cannot connect to the user's proxy {proxy}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::grants::coverage::covers;
    use crate::grants::{GrantCheck, GrantClient, GrantMessage, Store};

    /// What a name with these addresses may connect to, under this grant. Nothing is resolved or opened.
    async fn permitted(addresses: &[&str], held: &str) -> Result<Vec<String>> {
        let folder = tempfile::tempdir()?;
        let (grant_client, mut receiver) = GrantClient::new(Store::of(&Settings::for_tests(folder.path(), &[]).paths));
        let held = Grant::Host(held.into());
        tokio::spawn(async move {
            while let Some(message) = receiver.recv().await {
                if let GrantMessage::Needed(GrantCheck { wanted, answer }) = message {
                    let given: Vec<_> = wanted.grants().iter().filter(|grant| covers(&held, grant)).cloned().collect();
                    answer
                        .send(if given.is_empty() { Err(wanted.grants()[0].to_string()) } else { Ok(given) })
                        .unwrap();
                }
            }
        });
        let target = Target::of(&"a.example:443".parse()?, true)?;
        let addresses = addresses.iter().map(|address| address.parse().unwrap()).collect();
        let permitted =
            target.permitted(addresses, &Connection::begin("CONNECT", target.clone(), &grant_client)).await?;
        Ok(permitted.iter().map(IpAddr::to_string).collect())
    }

    #[tokio::test]
    async fn a_name_leads_to_a_private_address_only_if_that_is_granted_too() {
        assert_eq!(permitted(&["10.0.0.1", "203.0.113.7"], "a.example").await.unwrap(), ["203.0.113.7"]);
        assert_eq!(permitted(&["10.0.0.1", "10.0.0.2"], "10.0.0.2").await.unwrap(), ["10.0.0.2"]);
        for held in ["a.example", "*:*", "localhost", "127.0.0.1:22"] {
            let refusal = permitted(&["127.0.0.1", "169.254.1.1"], held).await.unwrap_err().to_string();
            assert!(refusal.ends_with("host 127.0.0.1"), "{refusal}");
        }
    }

    #[test]
    fn a_target_is_one_host_and_one_port() {
        let target = |uri: &str| Some(Target::of(&uri.parse().ok()?, false).ok()?.to_string());
        assert_eq!(target("http://user:word@A.example./x?y").as_deref(), Some("a.example:80"));
        assert_eq!(target("http://[::ffff:127.0.0.1]:81/").as_deref(), Some("127.0.0.1:81"));
        assert_eq!(target("http://0:8000/").as_deref(), Some("0.0.0.0:8000"));
        for uri in ["/path", "ftp://a.example/", "http://*.example/", "http://a.example:0/", "http://a.example:70000/"]
        {
            assert_eq!(target(uri), None, "{uri}");
        }
    }
}
