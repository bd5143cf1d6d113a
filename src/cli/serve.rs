use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::output::note;
use crate::config::{Settings, Toolset};
use crate::protocol::Role;
use crate::registry::{DEFAULT_MAX_NAMED, ProcessKind, Registry};
use crate::server::http::{HttpOptions, Key};
use crate::server::{ContainerOptions, Tools, service};

#[derive(clap::Args)]
pub struct Options {
    /// Answer /api/v1 with {"result": "<the response as a string>"}
    #[arg(long, env = "SANDBOOK_RESULT_AS_STRING", value_parser = clap::builder::FalseyValueParser::new())]
    result_as_string: bool,
    /// Named Python sessions at one time
    #[arg(long, value_name = "COUNT", default_value_t = DEFAULT_MAX_NAMED, env = "SANDBOOK_MAX_SESSIONS")]
    max_sessions: usize,
    /// Do not serve: exit 0 if a service at this address is healthy
    #[arg(long)]
    check: bool,
}

pub async fn run(settings: &Settings, options: Options, containers: ContainerOptions) -> Result<()> {
    let address = service::address(settings)?;
    if options.check {
        return service::check(address).await;
    }
    let terminated = super::termination()?;
    let key = service::key(settings)?;
    let registry =
        Registry::new(super::resources(settings)?, ProcessKind::Service { most_named: options.max_sessions });
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another with PORT or --listen"))?;
    // This starts the default session, or tells why the one of `--session` cannot be joined.
    drop(registry.link_as(Role::Agent).await?);
    note(format!("sandbook is serving on http://{}", listener.local_addr()?));
    note(match &key {
        None => "No key is required (DISABLE_AUTH=true): whoever can reach this address can run code.".into(),
        Some(Key { file: None, .. }) => "The key is HTTP_API_KEY.".into(),
        Some(Key { secret, file: Some(file) }) => {
            format!("Send `Authorization: Bearer {secret}`. The key is kept in {}.", settings.paths.display(file))
        }
    });
    let tools = Tools::new(registry.clone(), None, settings.toolset.unwrap_or(Toolset::All), containers);
    let http = HttpOptions { tools, key, registry, result_as_string: options.result_as_string };
    service::run(listener, http, terminated).await;
    Ok(())
}
