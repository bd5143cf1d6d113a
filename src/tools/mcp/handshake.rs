//! Finds the transport and the protocol era that a server speaks.

use std::path::Path;
use std::sync::Arc;

use rmcp::model::{ProtocolVersion, SubscriptionFilter};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::{RoleClient, ServiceError};
use serde_json::json;

use super::handler::Handler;
use super::http::Http;
use super::inbox::Inbox;
use super::sse::LegacySse;
use super::stdio::Child;
use super::streamable::Streamable;
use super::transport::{AnyTransport, of_transport};
use crate::clients::discovery::{Launch, Spec};
use crate::tools::failure::Failure;
use crate::tools::log::Log;
use crate::util::text;

pub struct Established {
    pub service: RunningService<RoleClient, Handler>,
    pub inbox: Arc<Inbox>,
    pub child: Option<Child>,
    pub era: Era,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    /// It usually goes first, because some older servers exit on anything else.
    Initialize,
    Discover,
}

pub struct Handshake<'a> {
    pub handler: &'a Handler,
    pub log: &'a Arc<Log>,
    pub first_era: Era,
}

impl Handshake<'_> {
    pub async fn with(&self, spec: &Spec, state: &Path) -> Result<Established, Failure> {
        match &spec.launch {
            Launch::Stdio { command, args, env, cwd } => {
                let attempt = async |era| {
                    let inbox = Inbox::new(self.log.clone());
                    let (child, pipes) =
                        Child::start(command, args, env, &spec.withheld, cwd, self.log.clone(), inbox.clone())
                            .map_err(Failure::broken)?;
                    match self.over(AnyTransport::Stdio(pipes), inbox, era).await {
                        Ok(established) => Ok(Established { child: Some(child), ..established }),
                        Err(Failure::Broken(reason) | Failure::Unread(reason)) => {
                            Err(Failure::Broken(child.ending().await.unwrap_or(reason)))
                        }
                        Err(other) => Err(other),
                    }
                };
                match attempt(self.first_era).await {
                    Err(first @ Failure::Answered { .. }) if self.first_era == Era::Initialize => {
                        attempt(Era::Discover).await.or(Err(first))
                    }
                    established => established,
                }
            }
            Launch::Api(_) => Err(Failure::Broken("it is no MCP server".into())),
            Launch::Remote { url, headers, sse_first } => {
                let attempt = async || {
                    let http = Http::new(url, headers, spec, state).await.map_err(Failure::broken)?;
                    self.remote(&http, *sse_first).await
                };
                match attempt().await {
                    Err(Failure::Unauthorized { .. }) if spec.auth.headers_helper.is_some() => attempt().await,
                    established => established,
                }
            }
        }
    }

    async fn over(&self, transport: AnyTransport, inbox: Arc<Inbox>, era: Era) -> Result<Established, Failure> {
        let mode = match era {
            Era::Discover => ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] },
            Era::Initialize => ClientLifecycleMode::Initialize,
        };
        let service = serve_client_with_lifecycle(self.handler.clone(), transport, mode).await;
        let service = service.map_err(|error| match error {
            ClientInitializeError::JsonRpcError(error) => Failure::answered(&json!(error)),
            ClientInitializeError::TransportError { error, .. } => of_transport(&*error.error),
            other => Failure::Broken(text::shorten(&other.to_string(), 500)),
        })?;
        if era == Era::Discover {
            // These servers announce changes only to a subscriber. The inbox is what takes note of them.
            let peer = service.peer().clone();
            tokio::spawn(async move {
                let mut changes = peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await?;
                while changes.next().await?.is_some() {}
                Ok::<_, ServiceError>(())
            });
        }
        Ok(Established { service, inbox, child: None, era })
    }

    /// Configs often name the wrong transport or none, so each is tried. The first failure is the one reported.
    async fn remote(&self, http: &Http, sse_first: bool) -> Result<Established, Failure> {
        let streamable_in = async |era| {
            let inbox = Inbox::new(self.log.clone());
            let transport = Streamable::transport(http.clone(), inbox.clone());
            self.over(AnyTransport::Streamable(transport), inbox, era).await
        };
        let streamable = async || match streamable_in(self.first_era).await {
            Err(first @ (Failure::Answered { .. } | Failure::Broken(_))) if self.first_era == Era::Initialize => {
                streamable_in(Era::Discover).await.or(Err(first))
            }
            established => established,
        };
        let legacy = async || {
            let inbox = Inbox::new(self.log.clone());
            let transport = LegacySse::open(http.clone(), inbox.clone()).await?;
            self.over(AnyTransport::LegacySse(transport), inbox, Era::Initialize).await
        };
        let first = match if sse_first { legacy().await } else { streamable().await } {
            Err(failure) if !matches!(failure, Failure::Unauthorized { .. }) => failure,
            settled => return settled,
        };
        let second = if sse_first { streamable().await } else { legacy().await };
        second.map_err(|second| if matches!(second, Failure::Unauthorized { .. }) { second } else { first })
    }
}
