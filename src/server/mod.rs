//! sandbook as an MCP server: the tools, on stdio and over HTTP. It reaches sessions as any agent does, through the
//! registry, and knows nothing of the screen.

mod agent;
mod arguments;
mod containers;
mod fit;
pub mod http;
mod oversized;
mod python;
mod questions;
mod roots;
pub mod service;
mod workspace;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent::Agent;
use anyhow::Context;
pub use containers::ContainerOptions;
use containers::Containers;
pub use python::tool as python_tool;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, Resource, ResourceContents, ResourceTemplate,
    ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, AsyncWrite};
use workspace::LazyWorkspace;
pub use workspace::RegistryFactory;

use crate::config::Toolset;
use crate::protocol::{Op, Reply};
use crate::registry::Registry;
use crate::util::terminal_codes::without_terminal_codes;
use crate::util::{locked, text};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

/// What all clients share.
pub struct Tools {
    toolset: Toolset,
    workspace: LazyWorkspace,
    roots_request: roots::RootsRequest,
    pending: python::PendingApprovals,
}

impl Tools {
    /// With `registry_factory`, the workspace is the first root of the first client, if it offers roots.
    pub fn new(
        registry: Arc<Registry>,
        registry_factory: Option<RegistryFactory>,
        toolset: Toolset,
        options: ContainerOptions,
    ) -> Arc<Self> {
        let workspace = LazyWorkspace::new(registry, registry_factory, toolset.has_containers().then_some(options));
        Arc::new(Self { toolset, workspace, roots_request: Default::default(), pending: Default::default() })
    }

    /// Serves one client on a pair of streams, until it leaves.
    pub async fn serve(
        self: Arc<Self>,
        input: Box<dyn AsyncRead + Send + Unpin>,
        output: Box<dyn AsyncWrite + Send + Unpin>,
    ) -> anyhow::Result<()> {
        let service = match self.handler().serve((oversized::bounded(input), output)).await {
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            service => service.context("the client did not open as an MCP client does")?,
        };
        service.waiting().await?;
        Ok(())
    }

    fn handler(self: &Arc<Self>) -> Handler {
        Handler { tools: self.clone(), agents: Mutex::default() }
    }

    /// Removes the containers and the sessions that belong to this process.
    pub async fn close(&self) {
        self.workspace.close().await;
    }

    fn containers(&self) -> Option<&Arc<Containers>> {
        self.workspace.get()?.containers.as_ref()
    }

    fn listed(&self) -> Vec<Tool> {
        let mut tools = Vec::new();
        if self.toolset.has_python() {
            tools.push(python::tool(self.workspace.servers()));
        }
        if self.toolset.has_containers() {
            tools.extend(containers::tools());
        }
        tools
    }
}

/// Serves one client, or one request of a stateless client.
pub struct Handler {
    tools: Arc<Tools>,
    agents: Mutex<HashMap<Option<String>, Arc<Agent>>>,
}

impl Handler {
    fn agent(&self, registry: &Arc<Registry>, extensions: &rmcp::model::Extensions) -> Arc<Agent> {
        let new = |name: &Option<String>| Arc::new(Agent::new(registry.clone(), name.clone()));
        locked(&self.agents).entry(http::session_name(extensions)).or_insert_with_key(new).clone()
    }

    async fn dispatch(
        &self,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let is_offered = if request.name == python::NAME {
            self.tools.toolset.has_python()
        } else {
            self.tools.toolset.has_containers() && containers::tools().iter().any(|tool| tool.name == request.name)
        };
        if !is_offered {
            let names: Vec<_> = self.tools.listed().into_iter().map(|tool| tool.name).collect();
            let unknown = text::shorten(&request.name, 100);
            let problem = format!("there is no tool {unknown:?}; use {}", names.join(", "));
            return Err(ErrorData::invalid_params(problem, None));
        }
        Ok(self.call(request, context).await.unwrap_or_else(|error| result_of(Reply::failure(format!("{error:#}")))))
    }

    async fn call(
        &self,
        mut request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> anyhow::Result<CallToolResponse> {
        anyhow::ensure!(!oversized::is_placeholder(&request), oversized::explanation());
        let tools = &self.tools;
        let answer = roots::take_answer(&mut request);
        let is_stateless = is_stateless(context);
        if tools.workspace.get().is_none()
            && is_stateless
            && answer.is_none()
            && context.client_capabilities().is_some_and(|capabilities| capabilities.roots.is_some())
            && let Some(question) = tools.roots_request.question()?
        {
            return Ok(question);
        }
        let root = async { if is_stateless { answer.flatten() } else { roots::ask(&context.peer).await } };
        let services = tools.workspace.resolve(root).await?;
        if let Some(containers) = &services.containers
            && request.name != python::NAME
        {
            return containers.call(&request.name, &request.arguments.unwrap_or_default()).await.map(result_of);
        }
        let agent = self.agent(&services.registry, &context.extensions);
        let mut result = match python::run(&agent, &tools.pending, request, context).await? {
            CallToolResponse::Complete(result) => result,
            question => return Ok(question),
        };
        result.content.extend(services.registry.take_remark().map(|remark| ContentBlock::text(format!("[{remark}]"))));
        let limit = context.client_info().and_then(|client| fit::limit_of(&client.name));
        Ok(match limit.filter(|&limit| fit::size(&result) > limit) {
            Some(limit) => tokio::task::spawn_blocking(move || fit::within(result, limit)).await?.into(),
            None => result.into(),
        })
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.resources = self.tools.toolset.has_containers().then(Default::default);
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("sandbook", env!("CARGO_PKG_VERSION")))
            .with_instructions(python::INSTRUCTIONS)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let introduce = async {
            let registry = &self.tools.workspace.resolve(roots::ask(&context.peer)).await?.registry;
            let name = context.peer.peer_info().map(|client| client.client_info.name.clone()).unwrap_or_default();
            self.agent(registry, &context.extensions).send(Op::Introduce(name)).await
        };
        if let Err(error) = introduce.await {
            tracing::warn!("{error:#}");
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let servers = self.tools.workspace.servers().clone();
        let _ = tokio::task::spawn_blocking(move || servers.refresh()).await;
        Ok(ListToolsResult::with_all_items(self.tools.listed()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        tokio::select! {
            // Otherwise cells that were sent together could reach the queue in another order.
            biased;
            response = self.dispatch(request, &context) => response,
            () = context.ct.cancelled() => Ok(result_of(Reply::failure("Cancelled."))),
            never = report_progress(&context) => match never {},
        }
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let ids = self.tools.containers().into_iter().flat_map(|containers| containers.ids());
        let resource =
            |id| Resource::new(format!("containers://{id}/logs"), format!("logs of {id}")).with_mime_type("text/plain");
        Ok(ListResourcesResult::with_all_items(ids.map(resource).collect()))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        let template = ResourceTemplate::new("containers://{id}/logs", "A sandbox's commands and their output");
        let templates = if self.tools.toolset.has_containers() { vec![template] } else { Vec::new() };
        Ok(ListResourceTemplatesResult::with_all_items(templates))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let id = request.uri.strip_prefix("containers://").and_then(|rest| rest.strip_suffix("/logs"));
        let log = id.zip(self.tools.containers()).and_then(|(id, containers)| containers.log(id).ok());
        let missing = || {
            ErrorData::resource_not_found("there is no such resource", Some(serde_json::json!({"uri": request.uri})))
        };
        Ok(ReadResourceResult::new(vec![ResourceContents::text(log.ok_or_else(missing)?.text(), &request.uri)]).into())
    }
}

fn is_stateless(context: &RequestContext<RoleServer>) -> bool {
    context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28)
}

/// Keeps clients from giving up on a silent cell.
async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    let mut elapsed = Duration::ZERO;
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        elapsed += PROGRESS_INTERVAL;
        let progress = ProgressNotificationParam::new(token.clone(), elapsed.as_secs_f64());
        let _ =
            context.peer.notify_progress(progress.with_message(format!("running for {} s", elapsed.as_secs()))).await;
    }
}

fn result_of(Reply { text, images, failed }: Reply) -> CallToolResponse {
    let images = images.into_iter().map(|image| ContentBlock::image(&*image.base64, image.mime_type));
    let mut content =
        if text.is_empty() { Vec::new() } else { vec![ContentBlock::text(without_terminal_codes(&text))] };
    content.extend(images);
    if failed { CallToolResult::error(content) } else { CallToolResult::success(content) }.into()
}
