use std::io::IsTerminal;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::config::{Settings, Toolset};
use crate::notebook::ipynb;
use crate::notebook::storage::stored;
use crate::registry::{self, ProcessKind, Registry, Scope};
use crate::server::http::{self, HttpOptions, Key};
use crate::server::{self, ContainerOptions, Tools};
use crate::util::files;
use crate::{demo, tui};

pub async fn run(
    settings: &Settings,
    file: Option<PathBuf>,
    stored: Option<String>,
    options: ContainerOptions,
) -> Result<ExitCode> {
    let file_digest = file.as_deref().and_then(files::digest_of_file);
    let opening = match (&file, stored) {
        (Some(path), _) if path.exists() => Some(ipynb::open(path)?),
        (_, Some(id)) => Some(ipynb::reopening(&stored::find(&settings.workspace_state(), &id)?.load()?)?),
        _ => None,
    };
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
        super::output::note("sandbook: the notebook needs a terminal. For an MCP client, use `sandbook --headless`.");
        return Ok(ExitCode::from(2));
    }
    let has_notebook = file.is_some() || opening.is_some();
    if has_notebook && let Some(name) = &settings.session {
        let running = registry::find(&settings.paths, Scope::Name { name, demo: settings.demo }).await;
        ensure!(
            running.iter().all(|running| running.status.cells == 0),
            "the session {name:?} is running, and a notebook would replace its cells. Choose another name."
        );
    }
    let registry = Registry::new(super::resources(settings)?, ProcessKind::Screen);
    let address = settings.listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; choose another with --listen"))?;
    // With a full disk there is no key to be had, and the notebook still opens.
    let key = Key::find(&settings.paths.state).inspect_err(|error| tracing::warn!("not serving HTTP: {error:#}")).ok();

    let is_apart = settings.demo || settings.session.is_some() || has_notebook;
    let candidates = if is_apart { 0 } else { registry.join_running_session().await };
    let message = registry.take_remark();
    let tools = Tools::new(registry.clone(), None, settings.toolset.unwrap_or(Toolset::Python), options);
    let url = format!("http://{}/mcp", listener.local_addr()?);
    let endpoint = key.as_ref().map(|key| tui::Endpoint { url, key: key.secret.clone() });
    if key.is_some() {
        let options = HttpOptions { tools: tools.clone(), key, registry: registry.clone(), result_as_string: false };
        tokio::spawn(http::serve(listener, options, CancellationToken::new()));
    }
    if settings.demo {
        let (client_end, server_end) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(server_end);
        tokio::spawn(tools.clone().serve(Box::new(input), Box::new(output)));
        tokio::spawn(demo::script::play(client_end));
    }

    let tool_bytes = serde_json::to_vec(&server::python_tool(&registry.resources().upstream))?.len() as u64;
    let start = tui::Start {
        registry,
        message,
        endpoint,
        tool_bytes,
        file,
        file_digest,
        opening,
        offers_picker: candidates > 1,
    };
    let outcome = tui::run(start).await;
    tools.close().await;
    outcome.map(|()| ExitCode::SUCCESS)
}
