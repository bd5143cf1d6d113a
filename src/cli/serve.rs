use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::output::note;
use crate::config::{Settings, Toolset, parse_address, variable};
use crate::server::http::{self, Key, Site};
use crate::server::{ContainerOptions, Containers, Pool, Tools};

const DEFAULT_PORT: &str = "3000";
/// Docker kills a container ten seconds after asking it to stop.
const GRACE: Duration = Duration::from_secs(5);
const LAST_ANSWERS: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// Answer /api/v1 with {"result": "<the response as a string>"}
    #[arg(long, env = "SANDBOOK_RESULT_AS_STRING", value_parser = clap::builder::FalseyValueParser::new())]
    result_as_string: bool,
    /// Named Python sessions at one time
    #[arg(long, value_name = "COUNT", default_value_t = 64, env = "SANDBOOK_MAX_SESSIONS")]
    max_sessions: usize,
    /// Do not serve: exit 0 if a service at this address is healthy
    #[arg(long)]
    check: bool,
}

pub async fn run(settings: &Settings, options: Options, containers: ContainerOptions) -> Result<()> {
    let port = || parse_address(&variable("PORT").unwrap_or(DEFAULT_PORT.into())).context("PORT is not valid");
    let address = settings.listen.map_or_else(port, Ok)?;
    if options.check {
        return check(address).await;
    }
    let terminated = super::termination()?;
    let is_open = variable("DISABLE_AUTH").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        && variable("HTTP_API_KEY").is_none();
    let key = (!is_open).then(|| Key::find(&settings.paths.state)).transpose()?;
    let resources = super::resources(settings)?;
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another with PORT or --listen"))?;
    note(format!("sandbook is serving on http://{}", listener.local_addr()?));
    note(match &key {
        None => "No key is required (DISABLE_AUTH=true): whoever can reach this address can run code.".into(),
        Some(Key { file: None, .. }) => "The key is HTTP_API_KEY.".into(),
        Some(Key { secret, file: Some(file) }) => {
            format!("Send `Authorization: Bearer {secret}`. The key is kept in {}.", settings.paths.display(file))
        }
    });

    let pool = Arc::new(Pool::new(resources.clone(), options.max_sessions, containers.idle_timeout));
    let containers = || Containers::new(resources.clone(), containers, pool.clone());
    let tools = Tools::new(pool.clone(), settings.toolset.unwrap_or(Toolset::All), containers);
    let site = Site { tools: tools.clone(), key, pool: Some(pool.clone()), result_as_string: options.result_as_string };
    let stopping = CancellationToken::new();
    let mut serving = tokio::spawn(http::serve(listener, site, stopping.clone()));
    terminated.await;

    tracing::info!("shutting down");
    stopping.cancel();
    let is_drained = tokio::time::timeout(GRACE, &mut serving).await.is_ok();
    tokio::join!(tools.close(), pool.close());
    resources.upstream.disconnect();
    if !is_drained {
        let _ = tokio::time::timeout(LAST_ANSWERS, serving).await;
    }
    Ok(())
}

/// For an image that has no curl.
async fn check(mut address: SocketAddr) -> Result<()> {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let mut status = [0; 12];
    let ask = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n").await?;
        stream.read_exact(&mut status).await
    };
    tokio::time::timeout(GRACE, ask).await?.with_context(|| format!("nothing answers on {address}"))?;
    ensure!(status.ends_with(b" 200"), "the service on {address} is not healthy");
    Ok(())
}
