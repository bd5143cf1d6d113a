//! One connection to a server, over any transport and in either protocol era.

mod handler;
mod http;
mod log;
mod sse;
mod stdio;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
pub use handler::{Asker, Elicitation, Handler};
use http::{Http, HttpError, status_of};
pub use log::Log;
use rmcp::model::{
    ClientRequest, ContentBlock, CustomRequest, ErrorCode, ProtocolVersion, ServerResult, SubscriptionFilter,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, PeerRequestOptions, RequestHandle, RunningService,
    serve_client_with_lifecycle,
};
use rmcp::transport::Transport;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};

use super::discovery::Launch;
use super::oauth::Tokens;
use crate::text;

pub const MAX_MESSAGE: usize = 80 << 20;
const MAX_PAGES: usize = 10_000;
const MAX_LISTED: usize = 50_000;
const MAX_INPUT_ROUNDS: usize = 10;

type Service = RunningService<RoleClient, Handler>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The server's own answer.
    #[error("{message}")]
    Answered { code: ErrorCode, message: String },
    /// The request certainly did not arrive, so it may be sent again.
    #[error("{0}")]
    Unread(String),
    #[error("it refused the credentials (HTTP 401)")]
    Unauthorized { challenge: Option<String> },
    #[error("{0}")]
    Broken(String),
}

pub struct Connection {
    service: Service,
    child: Option<stdio::Child>,
}

impl Connection {
    /// `initialize` goes first, because some older servers exit on anything else.
    pub async fn open(launch: &Launch, state: &Path, handler: &Handler, log: &Arc<Log>) -> Result<Self, Failure> {
        let broken = |error: anyhow::Error| Failure::Broken(format!("{error:#}"));
        let handshake = Handshake { handler, log };
        match launch {
            Launch::Stdio { command, args, env, cwd } => {
                let attempt = async |modern| {
                    let (child, pipes) = stdio::Child::start(command, args, env, cwd, log.clone()).map_err(broken)?;
                    match handshake.over(pipes, modern).await {
                        Ok(service) => Ok(Self { service, child: Some(child) }),
                        Err(Failure::Broken(reason) | Failure::Unread(reason)) => {
                            Err(Failure::Broken(exit_of(&child).await.unwrap_or(reason)))
                        }
                        Err(other) => Err(other),
                    }
                };
                match attempt(false).await {
                    Err(first @ Failure::Answered { .. }) => attempt(true).await.or(Err(first)),
                    opened => opened,
                }
            }
            Launch::Remote { url, headers, sse_first } => {
                let http = Http::new(headers, Tokens::of(state, url)).map_err(broken)?;
                Ok(Self { service: handshake.remote(&http, url, *sse_first).await?, child: None })
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.service.is_transport_closed()
    }

    pub fn close(&self) {
        self.service.cancellation_token().cancel();
    }

    /// Dropping the future cancels the request at the server.
    pub async fn request(
        &self,
        method: &str,
        mut params: Map<String, Value>,
        asker: Option<&Asker>,
    ) -> Result<Value, Failure> {
        for round in 0..MAX_INPUT_ROUNDS {
            let result = self.send(method, params.clone()).await.map_err(|failure| match failure {
                Failure::Unread(reason) if round > 0 => Failure::Broken(reason),
                other => other,
            })?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let mut answers = Map::new();
            for (key, request) in result["inputRequests"].as_object().into_iter().flatten() {
                if request["method"] != "elicitation/create" {
                    return Err(Failure::Broken(format!(
                        "it asked for {}, which sandbook does not offer",
                        request["method"]
                    )));
                }
                answers.insert(
                    key.clone(),
                    json!(self.service.service().elicit(asker.cloned(), request["params"].clone()).await),
                );
            }
            params.insert("inputResponses".into(), answers.into());
            params.shift_remove("requestState");
            params.extend(result.get("requestState").map(|state| ("requestState".into(), state.clone())));
        }
        Err(Failure::Broken(format!("it still asked for input after {MAX_INPUT_ROUNDS} rounds")))
    }

    async fn send(&self, method: &str, params: Map<String, Value>) -> Result<Value, Failure> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.into())));
        let handle = self.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let mut pending = Pending(Some(handle.map_err(|_| Failure::Unread("its connection had closed".into()))?));
        match pending.response().await {
            Ok(result) => Ok(into_json(result)),
            Err(ServiceError::McpError(error)) => Err(answered(error)),
            Err(ServiceError::TransportSend(error)) => Err(of_transport(&*error.error)),
            Err(ServiceError::ResponseTooLarge { .. }) => Err(Failure::Broken(format!(
                "its answer is larger than the limit of {}",
                text::size(MAX_MESSAGE as u64)
            ))),
            Err(ServiceError::TransportClosed) => {
                let exit = futures::future::OptionFuture::from(self.child.as_ref().map(exit_of)).await.flatten();
                Err(Failure::Broken(exit.unwrap_or("its connection closed".into()) + " during the call"))
            }
            Err(other) => Err(Failure::Broken(other.to_string())),
        }
    }

    /// Every page of a list. A server that does not know the method has nothing to list.
    pub async fn list(&self, method: &str, key: &str) -> Result<Vec<Value>, Failure> {
        let (mut items, mut cursors, mut params) = (Vec::new(), HashSet::new(), Map::new());
        let mut seen = HashSet::new();
        while cursors.len() < MAX_PAGES && items.len() < MAX_LISTED {
            let mut page = match self.request(method, params.clone(), None).await {
                Err(Failure::Answered { code: ErrorCode::METHOD_NOT_FOUND, .. }) => break,
                page => page?,
            };
            let before = items.len();
            let listed = page.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
            let was_empty = listed.is_empty();
            items.extend(listed.into_iter().filter(|item| seen.insert(json!([item["name"], item["uri"]]).to_string())));
            match page["nextCursor"].as_str().filter(|cursor| !cursor.is_empty()) {
                Some(cursor) if (was_empty || items.len() > before) && cursors.insert(cursor.to_owned()) => {
                    params.insert("cursor".into(), cursor.into());
                }
                _ => break,
            }
        }
        Ok(items)
    }
}

struct Pending(Option<RequestHandle<RoleClient>>);

impl Pending {
    async fn response(&mut self) -> Result<ServerResult, ServiceError> {
        let Some(handle) = &mut self.0 else { return Err(ServiceError::TransportClosed) };
        let response = (&mut handle.rx).await;
        self.0 = None;
        response.unwrap_or(Err(ServiceError::TransportClosed))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(handle.cancel(Some("the cell was interrupted".into())));
        }
    }
}

struct Handshake<'a> {
    handler: &'a Handler,
    log: &'a Arc<Log>,
}

impl Handshake<'_> {
    async fn over(&self, transport: impl Transport<RoleClient> + 'static, modern: bool) -> Result<Service, Failure> {
        let mode = match modern {
            true => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
            false => ClientLifecycleMode::Initialize,
        };
        let service =
            serve_client_with_lifecycle(self.handler.clone(), log::Logged(transport, self.log.clone()), mode).await;
        let service = service.map_err(|error| match error {
            ClientInitializeError::JsonRpcError(error) => answered(error),
            ClientInitializeError::TransportError { error, .. } => of_transport(&*error.error),
            other => Failure::Broken(text::shorten(&other.to_string(), 500)),
        })?;
        if modern {
            // These servers announce changes only to a subscriber. The log is what takes note of them.
            let peer = service.peer().clone();
            tokio::spawn(async move {
                let mut changes = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await?;
                while changes.next().await?.is_some() {}
                Ok::<_, ServiceError>(())
            });
        }
        Ok(service)
    }

    /// Configs often name the wrong transport or none, so each is tried. The first failure is the one reported.
    async fn remote(&self, http: &Http, url: &str, sse_first: bool) -> Result<Service, Failure> {
        let streamable = async || match self.over(http.streamable(url), false).await {
            Err(first @ (Failure::Answered { .. } | Failure::Broken(_))) => {
                self.over(http.streamable(url), true).await.or(Err(first))
            }
            opened => opened,
        };
        let legacy = async || {
            self.over(sse::LegacySse::open(http.clone(), url).await.map_err(|error| of_transport(&error))?, false).await
        };
        let first = match if sse_first { legacy().await } else { streamable().await } {
            Err(failure) if !matches!(failure, Failure::Unauthorized { .. }) => failure,
            settled => return settled,
        };
        let second = if sse_first { streamable().await } else { legacy().await };
        second.map_err(|second| if matches!(second, Failure::Unauthorized { .. }) { second } else { first })
    }
}

/// A tool's result may be large, so its parts are moved instead of copied.
fn into_json(mut result: ServerResult) -> Value {
    let ServerResult::CallToolResult(parts) = &mut result else { return json!(result) };
    let structured = parts.structured_content.take();
    let take_text = |block: &mut ContentBlock| match block {
        ContentBlock::Text(block) => Some(std::mem::take(&mut block.text)),
        _ => None,
    };
    let texts: Vec<_> = parts.content.iter_mut().map(take_text).collect();
    let mut json = json!(result);
    for (place, text) in texts.into_iter().enumerate() {
        if let Some(text) = text {
            json["content"][place]["text"] = text.into();
        }
    }
    if let Some(structured) = structured {
        json["structuredContent"] = structured;
    }
    json
}

async fn exit_of(child: &stdio::Child) -> Option<String> {
    Some(format!("it ended ({})", child.exit_status().await?))
}

fn answered(error: rmcp::ErrorData) -> Failure {
    let data = error.data.map(|data| format!(" ({})", text::shorten(&data.to_string(), 1000))).unwrap_or_default();
    Failure::Answered { code: error.code, message: format!("{}{data}", error.message) }
}

fn of_transport(error: &(dyn std::error::Error + Send + Sync + 'static)) -> Failure {
    // A line that could not be written to a pipe was not read.
    let Some(error) = error.downcast_ref::<HttpError>() else { return Failure::Unread(error.to_string()) };
    let reason = match error {
        // reqwest's own message has the URL, and its cause does not.
        HttpError::Client(error) if error.status().is_none() => {
            let cause = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
            format!("the request failed: {}", cause.unwrap_or(error))
        }
        other => text::shorten(&other.to_string(), 500),
    };
    match (error, status_of(error)) {
        (HttpError::AuthRequired(required), _) => {
            Failure::Unauthorized { challenge: Some(required.www_authenticate_header.clone()) }
        }
        (_, Some(401)) => Failure::Unauthorized { challenge: None },
        (_, Some(404)) | (HttpError::ReinitializationFailed(_), _) => Failure::Unread(reason),
        (HttpError::Client(error), _) if error.is_connect() => Failure::Unread(reason),
        _ => Failure::Broken(reason),
    }
}
