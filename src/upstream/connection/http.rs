//! The HTTP client for remote servers: the config's headers, or an OAuth token that is refreshed when refused.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};
use sse_stream::{Error as SseError, Sse};

use super::MAX_MESSAGE;
use crate::upstream::oauth::Tokens;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_CONCURRENT: usize = 256;
const MAX_REDIRECTS: usize = 5;

pub type HttpError = StreamableHttpError<reqwest::Error>;
pub type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;

#[derive(Clone)]
pub struct Http {
    pub client: reqwest::Client,
    tokens: Option<Arc<Tokens>>,
}

impl Http {
    pub fn new(headers: &BTreeMap<String, String>, tokens: Tokens) -> Result<Self> {
        let header =
            |(name, value): (&String, &String)| Ok((HeaderName::try_from(name)?, HeaderValue::try_from(value)?));
        let headers: reqwest::header::HeaderMap = headers.iter().map(header).collect::<Result<_>>()?;
        // The headers hold keys, which must not follow a redirect to someone else.
        let redirects = reqwest::redirect::Policy::custom(|attempt| match attempt.previous() {
            all @ [first, ..] if all.len() <= MAX_REDIRECTS && first.origin() == attempt.url().origin() => {
                attempt.follow()
            }
            _ => attempt.stop(),
        });
        let tokens = (!headers.contains_key("authorization")).then(|| Arc::new(tokens));
        let builder = reqwest::Client::builder().user_agent(concat!("sandbook/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            client: builder.default_headers(headers).redirect(redirects).connect_timeout(CONNECT_TIMEOUT).build()?,
            tokens,
        })
    }

    pub fn streamable(&self, url: &str) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        (config.max_sse_event_size, config.max_json_response_size) = (MAX_MESSAGE, MAX_MESSAGE);
        config.max_concurrent_requests = MAX_CONCURRENT;
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }

    /// A request that is refused with 401 was not read, so it can go again with a new token.
    pub async fn authorized<T, F>(&self, send: impl Fn(Option<String>) -> F) -> Result<T, HttpError>
    where
        F: Future<Output = Result<T, HttpError>>,
    {
        let Some(tokens) = &self.tokens else { return send(None).await };
        let token = tokens.current();
        match (send(token.clone()).await, token) {
            (Err(error), Some(refused)) if status_of(&error) == Some(401) => match tokens.replace(refused).await {
                Some(fresh) => send(Some(fresh)).await,
                None => Err(error),
            },
            (result, _) => result,
        }
    }
}

pub fn status_of(error: &HttpError) -> Option<u16> {
    match error {
        HttpError::AuthRequired(_) => Some(401),
        HttpError::InsufficientScope(_) => Some(403),
        HttpError::SessionExpired => Some(404),
        HttpError::ServerDoesNotSupportSse => Some(405),
        HttpError::Client(error) => error.status().map(|status| status.as_u16()),
        HttpError::UnexpectedServerResponse(text) => text.strip_prefix("HTTP ")?.get(..3)?.parse().ok(),
        _ => None,
    }
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let mut limits = StreamableHttpResponseLimits::default();
        (limits.max_sse_event_size, limits.max_json_response_size) = (MAX_MESSAGE, MAX_MESSAGE);
        let post = |token| {
            self.client.post_message_with_response_limits(
                uri.clone(),
                message.clone(),
                session.clone(),
                token,
                headers.clone(),
                limits,
            )
        };
        self.authorized(post).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.authorized(|token| self.client.delete_session(uri.clone(), session.clone(), token, headers.clone())).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Result<Events, HttpError> {
        let get = |token| {
            let (uri, session, last_event) = (uri.clone(), session.clone(), last_event.clone());
            self.client.get_stream_with_max_sse_event_size(
                uri,
                session,
                last_event,
                token,
                headers.clone(),
                MAX_MESSAGE,
            )
        };
        self.authorized(get).await
    }
}
