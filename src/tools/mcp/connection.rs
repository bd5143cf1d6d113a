//! One connection to an MCP server, over any transport and in either protocol era.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::OptionFuture;
use rmcp::model::{ClientRequest, CustomRequest, ErrorCode, TASKS_EXTENSION_ID};
use rmcp::service::{PeerRequestOptions, RequestHandle};
use rmcp::{RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::handler::Handler;
use super::handshake::{Era, Established, Handshake};
use super::inbox::Inbox;
use super::transport::of_transport;
use super::{message, skills, stdio, tasks};
use crate::clients::discovery::Spec;
use crate::config::Paths;
use crate::tools::catalogue::{Listing, MAX_LISTED};
use crate::tools::failure::Failure;
use crate::tools::log::Log;
use crate::tools::source::{ElicitationSender, LastCaller, ListKind, Operation, ToolSource};
use crate::util::locked;

const MAX_PAGES: usize = 10_000;
const MAX_INPUT_ROUNDS: usize = 10;
const NEWER_PROTOCOL_WAIT: Duration = Duration::from_secs(20);

pub struct Connection {
    link: Established,
    log: Arc<Log>,
    special_tools: Mutex<SpecialTools>,
}

/// The listed tools that are not called in the plain way, by their names.
#[derive(Default)]
struct SpecialTools {
    needing_task: HashSet<String>,
    skill_uris: HashMap<String, String>,
}

#[async_trait]
impl ToolSource for Connection {
    async fn list_tools(&self) -> Result<Listing, Failure> {
        let mut tools = self.list_pages("tools/list", "tools").await?;
        let info = self.link.service.peer_info();
        let mut skills = Vec::new();
        if info.as_ref().is_some_and(|info| info.capabilities.supports_skills()) {
            match self.list_pages("skills/list", "skills").await {
                Ok(listed) => skills = listed,
                Err(failure) => tracing::warn!("a server's skills cannot be listed: {failure}"),
            }
        }
        let needing_task = tools.iter().filter(|tool| tasks::is_required_by(tool));
        let needing_task = needing_task.filter_map(|tool| tool["name"].as_str().map(str::to_owned)).collect();
        *locked(&self.special_tools) =
            SpecialTools { needing_task, skill_uris: skills::add_tools(&skills, &mut tools) };
        Ok(Listing { tools, instructions: info.and_then(|info| info.instructions.clone()) })
    }

    async fn list(&self, kind: ListKind) -> Result<Vec<Value>, Failure> {
        match kind {
            ListKind::Resources => self.list_pages("resources/list", "resources").await,
            ListKind::ResourceTemplates => self.list_pages("resources/templates/list", "resourceTemplates").await,
            ListKind::Prompts => self.list_pages("prompts/list", "prompts").await,
        }
    }

    async fn call(
        &self,
        operation: Operation<'_>,
        arguments: Map<String, Value>,
        elicitations: &ElicitationSender,
    ) -> Result<Value, Failure> {
        match operation {
            Operation::CallTool(name) => self.call_tool(name, arguments, elicitations).await,
            Operation::ReadResource => self.request("resources/read", arguments, Some(elicitations)).await,
            Operation::GetPrompt => self.request("prompts/get", arguments, Some(elicitations)).await,
        }
    }

    fn is_closed(&self) -> bool {
        self.link.service.is_transport_closed()
    }

    fn close(&self) {
        self.link.service.cancellation_token().cancel();
    }

    async fn close_and_wait(&self) {
        self.close();
        if let Some(child) = &self.link.child {
            child.stop().await;
        }
    }
}

impl Connection {
    pub async fn open(spec: &Spec, paths: &Paths, log: &Arc<Log>, last_caller: LastCaller) -> Result<Self, Failure> {
        let handler = &Handler::new(spec, paths, last_caller);
        let connect = async |first_era| {
            let link = Handshake { handler, log, first_era }.with(spec, &paths.state).await?;
            Ok(Self { link, log: log.clone(), special_tools: Mutex::default() })
        };
        if !log.needs_newer_protocol.load(Ordering::Relaxed) {
            let connection = connect(Era::Initialize).await?;
            if !connection.needs_newer_protocol().await? {
                return Ok(connection);
            }
            // Now, while the server has no state to lose.
            connection.close_and_wait().await;
        }
        match timeout(NEWER_PROTOCOL_WAIT, connect(Era::Discover)).await {
            Ok(Ok(connection)) => Ok(connection),
            _ => connect(Era::Initialize).await,
        }
    }

    /// The extension for tasks works only in the newer protocol.
    async fn needs_newer_protocol(&self) -> Result<bool, Failure> {
        let has_extension = self.link.service.peer_info().is_some_and(|info| info.capabilities.supports_tasks());
        if self.link.era == Era::Discover || !has_extension {
            return Ok(false);
        }
        Ok(self.list_pages("tools/list", "tools").await?.iter().any(tasks::is_required_by))
    }

    async fn call_tool(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        elicitations: &ElicitationSender,
    ) -> Result<Value, Failure> {
        let skill_uri = locked(&self.special_tools).skill_uris.get(name).cloned();
        if let Some(uri) = skill_uri {
            return skills::read(self, &uri, &arguments).await;
        }
        let is_older_protocol = self.link.era == Era::Initialize;
        let mut params = Map::from_iter([("name".into(), name.into()), ("arguments".into(), arguments.into())]);
        if is_older_protocol && locked(&self.special_tools).needing_task.contains(name) {
            params.insert("task".into(), Map::new().into());
        }
        match self.request("tools/call", params, Some(elicitations)).await {
            Ok(answer) => tasks::outcome(self, answer, elicitations).await,
            // The call was refused for want of tasks, so it goes again over a new connection.
            Err(Failure::Answered { code: ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY, message })
                if is_older_protocol && message.contains(TASKS_EXTENSION_ID) =>
            {
                self.log.needs_newer_protocol.store(true, Ordering::Relaxed);
                Err(Failure::Unread(message))
            }
            Err(failure) => Err(failure),
        }
    }

    pub(super) async fn request(
        &self,
        method: &str,
        mut params: Map<String, Value>,
        elicitations: Option<&ElicitationSender>,
    ) -> Result<Value, Failure> {
        for round in 0..MAX_INPUT_ROUNDS {
            let result = self.send(method, params.clone()).await.map_err(|failure| match failure {
                Failure::Unread(reason) if round > 0 => Failure::Broken(reason),
                other => other,
            })?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let requests = result["inputRequests"].as_object().cloned().unwrap_or_default();
            params.insert("inputResponses".into(), self.answers_to(&requests, elicitations).await?);
            params.shift_remove("requestState");
            params.extend(result.get("requestState").map(|state| ("requestState".into(), state.clone())));
        }
        Err(Failure::Broken(format!("it still asked for input after {MAX_INPUT_ROUNDS} rounds")))
    }

    pub(super) async fn answers_to(
        &self,
        requests: &Map<String, Value>,
        elicitations: Option<&ElicitationSender>,
    ) -> Result<Value, Failure> {
        let mut answers = Map::new();
        for (key, request) in requests {
            let unknown =
                || Failure::Broken(format!("it asked for {}, which sandbook does not offer", request["method"]));
            let answer = self.link.service.service().answer(request, elicitations).await;
            answers.insert(key.clone(), answer.ok_or_else(unknown)?);
        }
        Ok(answers.into())
    }

    /// Nothing waits for the reply.
    pub(super) fn send_in_background(&self, method: &str, params: Map<String, Value>) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.into())));
        let peer = self.link.service.peer().clone();
        let inbox = self.link.inbox.clone();
        runtime.spawn(async move {
            let handle = peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok();
            let _ = Pending { handle, inbox: &inbox }.reply().await;
        });
    }

    pub(super) async fn send(&self, method: &str, params: Map<String, Value>) -> Result<Value, Failure> {
        let request = ClientRequest::CustomRequest(CustomRequest::new(method, Some(params.into())));
        let handle = self.link.service.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let handle = Some(handle.map_err(|_| Failure::Unread("its connection had closed".into()))?);
        match (Pending { handle, inbox: &self.link.inbox }).reply().await {
            Ok(outcome) => outcome,
            Err(ServiceError::TransportSend(error)) => Err(of_transport(&*error.error)),
            Err(ServiceError::TransportClosed) => {
                let exit = OptionFuture::from(self.link.child.as_ref().map(stdio::Child::ending)).await.flatten();
                Err(Failure::Broken(exit.unwrap_or("its connection closed".into()) + " during the call"))
            }
            Err(other) => Err(Failure::Broken(other.to_string())),
        }
    }

    /// Every page of a list. A server that does not know the method has nothing to list.
    async fn list_pages(&self, method: &str, key: &str) -> Result<Vec<Value>, Failure> {
        let mut items = Vec::new();
        let mut cursors = HashSet::new();
        let mut params = Map::new();
        let mut seen = HashSet::new();
        loop {
            let mut page = match self.request(method, params.clone(), None).await {
                Err(Failure::Answered { code: ErrorCode::METHOD_NOT_FOUND, .. }) => break,
                // An empty cursor leads to the next page, but some servers mean by it that there is none.
                Err(Failure::Answered { .. }) if params.get("cursor").is_some_and(|cursor| cursor == "") => break,
                page => page?,
            };
            let before = items.len();
            let listed = page.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
            let was_empty = listed.is_empty();
            let identity = |item: &Value| json!([item["name"], item["uri"], item["uriTemplate"]]).to_string();
            items.extend(listed.into_iter().filter(|item| seen.insert(identity(item))));
            match page["nextCursor"].as_str() {
                Some(cursor) if (was_empty || items.len() > before) && cursors.insert(cursor.to_owned()) => {
                    params.insert("cursor".into(), cursor.into());
                }
                _ => break,
            }
            if cursors.len() >= MAX_PAGES || items.len() >= MAX_LISTED {
                return Err(Failure::Broken(format!("its list goes on past {MAX_LISTED} items or {MAX_PAGES} pages")));
            }
        }
        Ok(items)
    }
}

struct Pending<'a> {
    handle: Option<RequestHandle<RoleClient>>,
    inbox: &'a Inbox,
}

impl Pending<'_> {
    /// The server's reply, or why there is none.
    async fn reply(&mut self) -> Result<message::Outcome, ServiceError> {
        let Some(handle) = &mut self.handle else { return Err(ServiceError::TransportClosed) };
        let stand_in = (&mut handle.rx).await;
        let outcome = self.inbox.take(&handle.id);
        self.handle = None;
        outcome.ok_or_else(|| stand_in.ok().and_then(Result::err).unwrap_or(ServiceError::TransportClosed))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let (Some(handle), Ok(runtime)) = (self.handle.take(), tokio::runtime::Handle::try_current()) {
            self.inbox.take(&handle.id);
            runtime.spawn(handle.cancel(Some("the cell was interrupted".into())));
        }
    }
}
