//! Carries a connection's bytes. Only on the way to a host that has a secret are they looked at, and is TLS opened.

use std::io;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::spawn_blocking;
use tokio_rustls::{TlsAcceptor, TlsConnector};
use tokio_util::io::{ReaderStream, StreamReader};

use super::connection::Connection;
use super::exchange;
use crate::config::HostName;
use crate::grants::variables::Secret;
use crate::kernel::{Authority, Stream, certificates};
use crate::util::self_signed::Verifier;

const COPY_SIZE: usize = 256 << 10;
const TLS_HANDSHAKE: u8 = 0x16;

/// It trusts what a cell would. Its first use waits on the disk.
static CLIENT_CONFIG: LazyLock<Option<Arc<ClientConfig>>> = LazyLock::new(|| {
    let authorities = CertificateDer::pem_slice_iter(certificates().as_bytes()).flatten().collect();
    let verifier = Arc::new(Verifier::new(authorities)?);
    let builder = ClientConfig::builder_with_provider(CryptoProvider::get_default()?.clone())
        .with_safe_default_protocol_versions();
    Some(builder.ok()?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth().into())
});

pub async fn copy(mut inside: impl Stream, mut outside: impl Stream) -> Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut inside, &mut outside, COPY_SIZE / 4, COPY_SIZE).await?;
    Ok(())
}

/// `is_proxied` says that `outside` goes through the user's own proxy.
pub async fn carry(
    inside: impl Stream,
    outside: impl Stream,
    connection: &Arc<Connection>,
    is_proxied: bool,
) -> Result<()> {
    let target = connection.target();
    let name_with_secret =
        |secrets: &Vec<Arc<Secret>>| secrets.iter().find_map(|secret| target.name_within(&secret.pattern.host));
    let mut secrets = connection.all_secrets();
    let Some(name) = name_with_secret(&secrets.borrow()) else {
        // A library would go on using this connection, and its stand-in would never be swapped.
        let has_gained_one = async { secrets.wait_for(|secrets| name_with_secret(secrets).is_some()).await.is_ok() };
        return tokio::select! {
            copied = copy(inside, outside) => copied,
            true = has_gained_one => Ok(()),
        };
    };
    let mut inside = BufReader::new(inside);
    let mut outside = BufReader::new(outside);
    let first_byte = tokio::select! {
        sent = inside.fill_buf() => sent?.first().copied(),
        _ = outside.fill_buf() => None,
    };
    match first_byte {
        Some(TLS_HANDSHAKE) => {
            let opened = open_tls(inside, outside, &name, connection).await;
            let (inside, outside) = opened.inspect_err(|error| connection.log().fail(format!("{error:#}")))?;
            exchange::serve(inside, outside, connection).await
        }
        Some(b'A'..=b'Z') if target.is_loopback() && !is_proxied => exchange::serve(inside, outside, connection).await,
        _ => copy(inside, outside).await,
    }
}

/// The server is checked first, so that a cell is never shown a good certificate for a bad one.
async fn open_tls<I: Stream, O: Stream>(
    inside: I,
    outside: O,
    name: &HostName,
    connection: &Connection,
) -> Result<(impl Stream + use<I, O>, impl Stream + use<I, O>)> {
    let target = connection.target();
    let config = spawn_blocking(|| CLIENT_CONFIG.clone()).await?;
    let config = config.context("No secret can be sent: the host has no certificates. Name them in SSL_CERT_FILE.")?;
    let outside = TlsConnector::from(config).connect(ServerName::try_from(in_certificate(name))?, outside).await;
    let outside = outside.with_context(|| format!("The TLS of {target} failed, so it got no secret"))?;
    let config = Authority::get()?.server_config(target.names().iter().map(in_certificate).collect())?;
    let inside = TlsAcceptor::from(config).accept(inside).await.map_err(|error| {
        anyhow!(
            "The client refused the TLS that sandbook opens to send {target} its secret ({error}). It must speak \
            HTTP/1.1, and trust the file that SSL_CERT_FILE names."
        )
    })?;
    Ok((inside, with_plain_end(outside)))
}

fn in_certificate(name: &HostName) -> String {
    name.to_string().trim_matches(['[', ']']).to_owned()
}

/// Many servers close without ending TLS, which clients accept and rustls calls an error.
fn with_plain_end(stream: impl Stream) -> impl Stream {
    let (reader, writer) = tokio::io::split(stream);
    let pieces = ReaderStream::with_capacity(reader, COPY_SIZE / 4).take_while(|piece| {
        std::future::ready(!piece.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof))
    });
    tokio::io::join(StreamReader::new(pieces), writer)
}
