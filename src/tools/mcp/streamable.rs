//! The requests of Streamable HTTP. rmcp decides which to make; the inbox reads what comes back.

use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use reqwest::header::{ACCEPT, HeaderName, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::Sse;

use super::events::{self, Events, StreamError};
use super::http::{self, Http};
use super::inbox::{self, Inbox};
use super::message::Channel;
use crate::tools::failure::Failure;
use crate::tools::http::header_of;

const MAX_CONCURRENT: usize = 256;
const SESSION: &str = "mcp-session-id";

pub type HttpError = StreamableHttpError<Failure>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Relayed = Result<Sse, sse_stream::Error>;

#[derive(Clone)]
pub struct Streamable {
    http: Http,
    inbox: Arc<Inbox>,
}

impl Streamable {
    pub fn transport(http: Http, inbox: Arc<Inbox>) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(http.url.as_str());
        config.max_concurrent_requests = MAX_CONCURRENT;
        // A server that lost its session may have been replaced, so it is met anew and its tools are listed again.
        config.reinit_on_expired_session = false;
        StreamableHttpClientTransport::with_client(Self { http, inbox }, config)
    }

    fn request(&self, method: Method, session: Option<&str>, headers: &Headers) -> RequestBuilder {
        let request = self.http.client.request(method, self.http.url.clone());
        let request = request.header(ACCEPT, "text/event-stream, application/json");
        let request = request.headers(headers.clone().into_iter().collect());
        session.into_iter().fold(request, |request, session| request.header(SESSION, session))
    }

    async fn post(
        &self,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        headers: &Headers,
    ) -> Result<StreamableHttpPostResponse, Failure> {
        let json = self.inbox.prepare_to_send(message).map_err(|error| Failure::Broken(error.to_string()))?;
        let post = || self.request(Method::POST, session, headers);
        let response = self.http.send(http::with_json(post(), json)).await?;
        let status = response.status();
        let given_session = header_of(&response, SESSION).map(str::to_owned);
        if session.is_some() && self.http.has_lost_session(status, post).await {
            return Err(http::lost_session(status));
        }
        let owner = match message {
            JsonRpcMessage::Request(request) => inbox::number_of(&request.id),
            _ if status.is_success() => return Ok(StreamableHttpPostResponse::Accepted),
            _ => return Err(http::refusal(response).await),
        };
        if status.is_success() && http::is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(self.relay(response, owner, false), given_session));
        }
        let body = http::body(response).await?;
        let reply = self.inbox.read(&body, Channel::Protocol, owner).into_iter().find(is_reply);
        match reply {
            Some(reply) => Ok(StreamableHttpPostResponse::Json(reply, given_session)),
            // The reply may come on the session's own stream.
            None if status == StatusCode::ACCEPTED && session.is_some() => Ok(StreamableHttpPostResponse::Accepted),
            None if status.is_success() => Err(Failure::unreadable(format!("HTTP {status}, and no message"), &body)),
            None => Err(http::refusal_with(status, &body)),
        }
    }

    fn relay(&self, response: Response, owner: Option<i64>, is_resumed: bool) -> BoxStream<'static, Relayed> {
        let events = Some(events::parse(response.bytes_stream()));
        let relay = Relay { events, inbox: self.inbox.clone(), owner, is_resumed, can_resume: false, unread: None };
        stream::unfold(relay, async |mut relay| Some((stream::iter(relay.next().await?), relay))).flatten().boxed()
    }
}

fn is_reply(message: &ServerJsonRpcMessage) -> bool {
    matches!(message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_))
}

/// Hands a stream's events to rmcp, with the inbox's stand-ins for their messages.
struct Relay {
    events: Option<Events>,
    inbox: Arc<Inbox>,
    owner: Option<i64>,
    is_resumed: bool,
    can_resume: bool,
    /// About the last event that held no message, which was the reply if no other comes.
    unread: Option<Failure>,
}

impl Relay {
    async fn next(&mut self) -> Option<Vec<Relayed>> {
        let failure = match self.events.as_mut()?.next().await {
            Some(Ok(event)) => return Some(self.pass(event)),
            Some(Err(StreamError::Unreadable(failure))) => Some(failure),
            // rmcp asks for the rest.
            _ if self.can_resume || self.owner.is_none() => None,
            Some(Err(StreamError::Cut(failure))) => Some(failure),
            None => self.unread.take(),
        };
        self.events = None;
        // A stream of the session's own carries replies only when it resumes one that was cut.
        if self.owner.is_none() && !self.is_resumed {
            return None;
        }
        Some(as_events(self.inbox.fail(self.owner, &failure?)))
    }

    fn pass(&mut self, event: Sse) -> Vec<Relayed> {
        let mut messages = Vec::new();
        if let Some(bytes) = events::message_in(&event) {
            messages = self.inbox.read(bytes, Channel::Protocol, self.owner);
            if messages.is_empty() {
                self.unread = Some(Failure::unreadable("it is not a message", bytes));
            }
        }
        self.can_resume |= event.id.is_some();
        let mut relayed = as_events(messages);
        relayed.push(Ok(Sse { data: None, ..event }));
        relayed
    }
}

fn as_events(messages: Vec<ServerJsonRpcMessage>) -> Vec<Relayed> {
    messages.iter().map(|message| Ok(Sse { data: serde_json::to_string(message).ok(), ..Sse::default() })).collect()
}

impl StreamableHttpClient for Streamable {
    type Error = Failure;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        self.post(&message, session.as_deref(), &headers).await.map_err(HttpError::Client)
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        let request = self.request(Method::DELETE, Some(&session), &headers);
        self.http.send(request).await.map(drop).map_err(HttpError::Client)
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Relayed>, HttpError> {
        let request = self.request(Method::GET, session.as_deref(), &headers);
        let request = last_event.iter().fold(request, |request, id| request.header("last-event-id", id));
        // rmcp tries again after a `Client` error, and gives up after this one.
        let hopeless = HttpError::ServerDoesNotSupportSse;
        match self.http.send(request).await {
            Ok(response) if response.status().is_success() && http::is_event_stream(&response) => {
                Ok(self.relay(response, None, last_event.is_some()))
            }
            // 409 says that the stream which this one replaces still counts as open.
            Ok(response) if matches!(response.status().as_u16(), 408 | 409 | 429 | 500..) => {
                Err(HttpError::Client(http::refusal(response).await))
            }
            Ok(_) | Err(Failure::Unauthorized { .. }) => Err(hopeless),
            Err(failure) => Err(HttpError::Client(failure)),
        }
    }
}
