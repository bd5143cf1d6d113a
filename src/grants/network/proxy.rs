//! Serves one of the sandbox's connections: a socket on its way to a host, or a request to the HTTP proxy. Each is
//! judged by itself.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http1 as client;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::connection::Connection;
use super::exchange::{exchange, failure, lenient_client, lenient_server, with_first_line_escaped};
use super::route::{Target, host_and_port};
use super::transfer;
use crate::grants::client::GrantClient;
use crate::kernel::{Connector, Stream, Tunnel};

/// These are about one hop, and are not passed on.
const HOP_HEADERS: [&str; 5] = ["connection", "keep-alive", "proxy-connection", "proxy-authorization", "te"];

/// The far end of one request.
struct Peer {
    stream: Box<dyn Stream>,
    /// The user's own proxy, if the stream goes through it.
    proxy: Option<Intercept>,
    /// `None` for a server inside the sandbox.
    connection: Option<Arc<Connection>>,
}

pub async fn serve(tunnel: Tunnel, grant_client: GrantClient) {
    match tunnel.destination().map(Target::of_socket) {
        None => serve_requests(tunnel, grant_client).await,
        Some(Ok(target)) => serve_socket(tunnel, Connection::begin("TCP", target, &grant_client).into()).await,
        Some(Err(error)) => tracing::debug!("a connection from the sandbox was refused: {error}"),
    }
}

async fn serve_socket(tunnel: Tunnel, connection: Arc<Connection>) {
    let reached = tokio::select! {
        reached = connection.log().run_unless_stopped(reach(&connection, true)) => reached,
        _ = tunnel.opens() => return,
    };
    let Ok(Peer { stream, proxy, .. }) = reached else { return };
    spawn_transfer(Some(connection.clone()), async move {
        transfer::carry(tunnel.accept().await?, stream, &connection, proxy.is_some()).await
    });
}

async fn serve_requests(tunnel: Tunnel, grant_client: GrantClient) {
    let connector = tunnel.connector();
    let Ok(tunnel) = with_first_line_escaped(tunnel).await else { return };
    let service = service_fn(|request: Request<Incoming>| async {
        let is_tunnel = request.method() == Method::CONNECT;
        let answered = answer(request, &connector, &grant_client).await;
        let is_upgraded =
            answered.as_ref().is_ok_and(|response| is_tunnel || response.status() == StatusCode::SWITCHING_PROTOCOLS);
        let mut response = answered.unwrap_or_else(|(status, error)| failure(status, &error));
        // Only a connection's first line can be escaped, so each request gets a connection of its own.
        if !is_upgraded {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        Ok::<_, Infallible>(response)
    });
    if let Err(error) = lenient_server().serve_connection(TokioIo::new(tunnel), service).with_upgrades().await {
        tracing::debug!("a connection from the sandbox broke: {error}");
    }
}

async fn answer(
    request: Request<Incoming>,
    connector: &Connector,
    grant_client: &GrantClient,
) -> Result<Response<Body>, (StatusCode, anyhow::Error)> {
    let is_tunnel = request.method() == Method::CONNECT;
    let target = Target::of(request.uri(), is_tunnel).map_err(|error| (StatusCode::BAD_REQUEST, error))?;
    if target.is_loopback()
        && let Some(inside) = connector.connect(target.port).await
    {
        let peer = Peer { stream: Box::new(inside), proxy: None, connection: None };
        return forward(request, peer).await.map_err(|error| (StatusCode::BAD_GATEWAY, error));
    }
    let connection = Arc::new(Connection::begin(request.method().as_str(), target, grant_client));
    let outcome = connection.log().run_unless_stopped(async {
        let passed = forward(request, reach(&connection, is_tunnel).await?).await;
        passed.with_context(|| format!("{} gave no answer that can be read", connection.target()))
    });
    outcome.await.map_err(|error| {
        (if connection.was_refused() { StatusCode::FORBIDDEN } else { StatusCode::BAD_GATEWAY }, error)
    })
}

async fn reach(connection: &Arc<Connection>, is_tunnel: bool) -> Result<Peer> {
    let target = connection.target();
    let (socket, proxy) = target.reach(connection).await?;
    let stream: Box<dyn Stream> = match &proxy {
        Some(proxy) if is_tunnel => Box::new(connection.counting(tunnel_through(proxy, socket, target).await?)),
        _ => Box::new(connection.counting(socket)),
    };
    Ok(Peer { stream, proxy, connection: Some(connection.clone()) })
}

async fn forward(mut request: Request<Incoming>, Peer { stream, proxy, connection }: Peer) -> Result<Response<Body>> {
    if request.method() == Method::CONNECT {
        spawn_transfer(connection.clone(), async move {
            let inside = TokioIo::new(hyper::upgrade::on(request).await?);
            match connection {
                Some(connection) => transfer::carry(inside, stream, &connection, proxy.is_some()).await,
                None => transfer::copy(inside, stream).await,
            }
        });
        return Ok(Response::new(Body::empty()));
    }
    rewrite_for_next_hop(&mut request, proxy.as_ref())?;
    let (mut sender, driver) = lenient_client().handshake(TokioIo::new(stream)).await?;
    spawn_transfer(connection.clone(), async { Ok(driver.with_upgrades().await?) });
    let is_private = proxy.is_none() && connection.as_ref().is_some_and(|connection| connection.target().is_loopback());
    let (mut response, upgrade) = exchange(request, &mut sender, connection.as_ref(), is_private).await?;
    match upgrade {
        Some(upgrade) => spawn_transfer(connection, upgrade.carry()),
        None => remove_hop_headers(response.headers_mut()),
    }
    Ok(response)
}

/// Moves the bytes until either side ends, or the connection is broken off.
fn spawn_transfer(connection: Option<Arc<Connection>>, work: impl Future<Output = Result<()>> + Send + 'static) {
    let work = async {
        // Clients and servers hang up without ceremony all the time, and the cell's library says when it matters.
        if let Err(error) = work.await {
            tracing::debug!("a connection broke: {error}");
        }
        Ok(())
    };
    tokio::spawn(async move {
        match connection {
            Some(connection) => connection.log().run_unless_stopped(work).await,
            None => work.await,
        }
    });
}

/// Makes a request to a proxy into one for the next hop, whose `Host` is the one that was judged.
fn rewrite_for_next_hop<B>(request: &mut Request<B>, proxy: Option<&Intercept>) -> Result<()> {
    let host = HeaderValue::from_str(host_and_port(request.uri()))?;
    if proxy.is_none() {
        let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
        *request.uri_mut() = format!("{}{query}", request.uri().path()).parse()?;
    }
    let headers = request.headers_mut();
    remove_hop_headers(headers);
    headers.insert(header::HOST, host);
    let purpose = if headers.contains_key(header::UPGRADE) { "upgrade" } else { "close" };
    headers.insert(header::CONNECTION, HeaderValue::from_static(purpose));
    headers.extend(proxy.and_then(Intercept::basic_auth).map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
    Ok(())
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

async fn tunnel_through(proxy: &Intercept, socket: TcpStream, target: &Target) -> Result<impl Stream + use<>> {
    let mut request = Request::connect(target.to_string()).header(header::HOST, target.to_string());
    if let Some(login) = proxy.basic_auth() {
        request = request.header(header::PROXY_AUTHORIZATION, login);
    }
    let (mut sender, driver) = client::Builder::new().title_case_headers(true).handshake(TokioIo::new(socket)).await?;
    tokio::spawn(driver.with_upgrades());
    let response =
        sender.send_request(request.body(Body::empty())?).await.context("The user's proxy gave no answer")?;
    ensure!(response.status().is_success(), "The user's proxy answered {} for {target}.", response.status());
    Ok(TokioIo::new(hyper::upgrade::on(response).await?))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use hyper::Uri;
    use proptest::prelude::*;
    use tokio::io::AsyncReadExt;

    use super::*;

    const LOGIN: &str = "([a-c0-9.]{1,5}(:[a-c0-9]{0,3})?@){0,2}";
    const HOST: &str = r"[a-cA-C]{1,3}\.example|[01]|127\.1|0x7f\.0\.0\.1|203\.0\.113\.[0-9]|\[2001:db8::[1-9]\]";
    const PORT: &str = "(:([1-9][01]{0,4})?)?";

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn the_host_that_is_judged_and_sent_is_the_one_that_a_url_parser_reads(
            login in LOGIN,
            host in HOST,
            port in PORT,
            path in r"/[a-c@:/]{0,6}(\?[a-c@:/?]{0,6})?",
        ) {
            let text = format!("http://{login}{host}{port}{path}");
            let target = Target::of(&text.parse().unwrap(), false).ok().map(|target| target.to_string());
            let expected = url::Url::parse(&text).ok();
            let expected = expected.map(|url| format!("{}:{}", url.host().unwrap(), url.port().unwrap_or(80)));
            prop_assert_eq!(target, expected);

            let request = Request::get(&text).header("host", "other.example").header("proxy-authorization", "secret");
            let mut request = request.body(()).unwrap();
            rewrite_for_next_hop(&mut request, None).unwrap();
            prop_assert_eq!(request.uri().to_string(), path);
            let hosts: Vec<_> = request.headers().get_all("host").iter().map(|host| host.to_str().unwrap()).collect();
            prop_assert_eq!(hosts, [format!("{host}{port}")]);
            prop_assert!(!request.headers().contains_key("proxy-authorization"));
        }

        #[test]
        fn junk_is_refused_or_names_one_host(junk in r"(http://)?[a0-9.:@*%/\[\]]{0,10}", is_tunnel: bool) {
            if let Ok(uri) = junk.parse::<Uri>()
                && let Ok(target) = Target::of(&uri, is_tunnel)
            {
                let spelled = target.to_string();
                prop_assert!(!spelled.contains(['*', '@', '/']) && target.port > 0);
                prop_assert_eq!(Target::of(&spelled.parse().unwrap(), true).unwrap().to_string(), spelled);
            }
        }

        #[test]
        fn only_the_first_line_is_escaped(line in "[a /?\"<>`]{0,20}", rest in "[a\r\n\"<>`]{0,20}") {
            let sent = std::io::Cursor::new(format!("{line}\r\n{rest}").into_bytes());
            let mut stream = with_first_line_escaped(sent).now_or_never().unwrap().unwrap();
            let mut received = String::new();
            stream.read_to_string(&mut received).now_or_never().unwrap().unwrap();
            let line = line.replace('"', "%22").replace('<', "%3C").replace('>', "%3E").replace('`', "%60");
            prop_assert_eq!(received, format!("{line}\r\n{rest}"));
        }
    }
}
