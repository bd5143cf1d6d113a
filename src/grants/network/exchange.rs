//! HTTP between a cell and one server, with the secrets swapped on the way there and back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use futures::TryStreamExt;
use hyper::body::Incoming;
use hyper::client::conn::http1 as client;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1 as server;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio_util::io::{ReaderStream, StreamReader};

use super::connection::Connection;
use super::scrubber::Scrubber;
use super::swap::swap;
use crate::kernel::Stream;
use crate::util::{locked, text};

const MAX_REQUEST_LINE: u64 = 64 << 10;

/// Both ends of a connection that has switched to another protocol, such as WebSocket.
pub struct Upgrade {
    inside: OnUpgrade,
    outside: OnUpgrade,
    scrubber: Scrubber,
}

impl Upgrade {
    pub async fn carry(mut self) -> Result<()> {
        let mut inside = TokioIo::new(self.inside.await?);
        let (reader, writer) = tokio::io::split(TokioIo::new(self.outside.await?));
        // Nothing is withheld, since the end of a message could wait for ever.
        self.scrubber.keep_lengths();
        let pieces = ReaderStream::with_capacity(reader, 64 << 10);
        let reader = StreamReader::new(pieces.map_ok(|piece| bytes::Bytes::from(self.scrubber.scrub(&piece))));
        tokio::io::copy_bidirectional(&mut inside, &mut tokio::io::join(reader, writer)).await?;
        Ok(())
    }
}

/// Sends one request. `connection` is `None` for a server inside the sandbox.
pub async fn exchange(
    mut request: Request<Incoming>,
    sender: &mut client::SendRequest<Incoming>,
    connection: Option<&Arc<Connection>>,
    is_private: bool,
) -> Result<(Response<Body>, Option<Upgrade>)> {
    let mut scrubber = Scrubber::default();
    if let Some(connection) = connection {
        let swapped = swap(&mut request, &connection.all_secrets().borrow(), connection.target(), is_private)?;
        scrubber = swapped.scrubber;
        for warning in swapped.warnings {
            connection.warn(warning);
        }
    }
    let inside = hyper::upgrade::on(&mut request);
    sender.ready().await?;
    let mut response = sender.send_request(request).await?;
    if response.version() == Version::HTTP_10 {
        response.headers_mut().entry(header::CONNECTION).or_insert(HeaderValue::from_static("close"));
    }
    // In chunks, a body that is broken off cannot pass for a whole one.
    *response.version_mut() = Version::HTTP_11;
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    let is_upgraded = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    let upgrade =
        is_upgraded.then(|| Upgrade { inside, outside: hyper::upgrade::on(&mut response), scrubber: scrubber.clone() });
    let Some(connection) = connection else { return Ok((response.map(Body::new), upgrade)) };
    connection.log().note(|stats| stats.status = Some(response.status().as_u16()));
    let response = response.map(|body| Body::new(connection.clone().watching(body)));
    Ok((scrubber.scrub_response(response)?, upgrade))
}

/// Passes requests on until either side closes. Nobody but the server can read what is sent on `outside`.
pub async fn serve(inside: impl Stream, outside: impl Stream, connection: &Arc<Connection>) -> Result<()> {
    let (sender, driver) = lenient_client().handshake(TokioIo::new(outside)).await?;
    let sender = tokio::sync::Mutex::new(sender);
    let wants_upgrade = AtomicBool::new(false);
    let upgrade = Mutex::new(None);
    let service = service_fn(|mut request: Request<Incoming>| async {
        if let Err(error) = keep_to_target(&mut request, connection) {
            connection.warn(error.to_string());
            return Ok(failure(StatusCode::MISDIRECTED_REQUEST, &error));
        }
        wants_upgrade.store(request.headers().contains_key(header::UPGRADE), Ordering::Relaxed);
        match exchange(request, &mut *sender.lock().await, Some(connection), true).await {
            Ok((response, upgraded)) => {
                wants_upgrade.store(upgraded.is_some(), Ordering::Relaxed);
                *locked(&upgrade) = upgraded;
                Ok(response)
            }
            // The server hung up, so the client sees the same, and tries again if it would have.
            Err(error) if error.is::<hyper::Error>() => Err(error),
            Err(error) => {
                connection.warn(format!("A request to {} failed: {error:#}.", connection.target()));
                Ok(failure(StatusCode::BAD_GATEWAY, &error))
            }
        }
    });
    let mut driver = std::pin::pin!(driver.with_upgrades());
    let inside = tokio::select! {
        inside = with_first_line_escaped(inside) => inside?,
        _ = &mut driver => return Ok(()),
    };
    let mut serving = std::pin::pin!(lenient_server().serve_connection(TokioIo::new(inside), service).with_upgrades());
    tokio::select! {
        served = &mut serving => served?,
        _ = driver => {
            if !wants_upgrade.load(Ordering::Relaxed) {
                serving.as_mut().graceful_shutdown();
            }
            serving.await?
        }
    }
    let Some(upgrade) = locked(&upgrade).take() else { return Ok(()) };
    upgrade.carry().await
}

/// Many sites can share one address, and the request's own words choose among them.
fn keep_to_target<B>(request: &mut Request<B>, connection: &Connection) -> Result<()> {
    let target = connection.target();
    let hosts = request.headers().get_all(header::HOST).iter().map(|host| host.to_str().unwrap_or_default());
    let named: Vec<_> = hosts.chain(request.uri().authority().map(|authority| authority.as_str())).collect();
    ensure!(
        !named.is_empty() && named.iter().all(|host| target.is_called(host)),
        "A request on the connection to {target} was not sent: its Host header must name that host."
    );
    if request.uri().authority().is_some() {
        *request.uri_mut() = request.uri().path_and_query().context("The request has no path.")?.clone().into();
    }
    Ok(())
}

/// As lenient as the libraries that would otherwise read the answer themselves.
pub fn lenient_client() -> client::Builder {
    let mut builder = client::Builder::new();
    builder.preserve_header_case(true).ignore_invalid_headers_in_responses(true);
    builder.allow_spaces_after_header_name_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
    builder
}

pub fn lenient_server() -> server::Builder {
    let mut builder = server::Builder::new();
    // Without `writev`, hyper would copy each body into a buffer of its own first.
    builder.preserve_header_case(true).auto_date_header(false).writev(true);
    builder
}

/// urllib and curl send a URL as it was written, with quotes and all, which servers accept and hyper does not.
pub async fn with_first_line_escaped(tunnel: impl Stream) -> std::io::Result<impl Stream> {
    let (reader, writer) = tokio::io::split(tunnel);
    let mut reader = BufReader::new(reader);
    let mut line = Vec::new();
    let mut escaped = Vec::new();
    (&mut reader).take(MAX_REQUEST_LINE).read_until(b'\n', &mut line).await?;
    for byte in line {
        match byte {
            b'"' | b'<' | b'>' | b'`' => escaped.extend(format!("%{byte:02X}").bytes()),
            _ => escaped.push(byte),
        }
    }
    Ok(tokio::io::join(std::io::Cursor::new(escaped).chain(reader), writer))
}

/// Most libraries put the status line in their error, so the whole reason goes there too.
pub fn failure(status: StatusCode, error: &anyhow::Error) -> Response<Body> {
    let reason = text::one_line(&format!("{error:#}"));
    let mut response = Response::new(Body::from(format!("{reason}\n")));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    // They read it as Latin-1, which would spoil the command in it.
    if reason.is_ascii()
        && let Ok(phrase) = ReasonPhrase::try_from(reason)
    {
        response.extensions_mut().insert(phrase);
    }
    response
}
