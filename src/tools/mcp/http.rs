//! The HTTP client for a remote server: its entry's headers, its cookies, and an OAuth token that is refreshed when refused.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::cookie::Jar;
use reqwest::{RequestBuilder, Response, StatusCode, Url, header};
use rmcp::transport::auth::WWWAuthenticateParams;
use serde_json::{Value, json};

use super::headers_helper;
use super::oauth::Tokens;
use crate::clients::discovery::{Spec, accounts};
use crate::tools::failure::{Failure, MAX_MESSAGE};
use crate::tools::http::{body_within, client_for, header_map, header_of};
use crate::tools::log::excerpt;
use crate::util::text;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 5;

#[derive(Clone)]
pub struct Http {
    pub client: reqwest::Client,
    pub url: Url,
    tokens: Option<Arc<Tokens>>,
    has_helper: bool,
}

impl Http {
    pub async fn new(url: &str, written: &BTreeMap<String, String>, spec: &Spec, state: &Path) -> Result<Self> {
        let auth = &spec.auth;
        let printed = match &auth.headers_helper {
            Some(helper) => headers_helper::headers(helper).await.context("its headersHelper failed")?,
            None => BTreeMap::new(),
        };
        let mut headers = header_map(written.iter().chain(&printed))?;
        let uses_oauth = !auth.oauth_is_off && !headers.contains_key(header::AUTHORIZATION);
        let tokens = uses_oauth.then(|| Arc::new(Tokens::of(accounts::file_in_use(state, url, spec), url)));
        // As a header, the entry's cookies would keep those that the server sets from going back.
        let url = Url::parse(url)?;
        let jar = Jar::default();
        if let Some(cookies) = headers.remove(header::COOKIE) {
            for cookie in String::from_utf8_lossy(cookies.as_bytes()).split(';') {
                jar.add_cookie_str(&format!("{cookie}; Path=/"), &url);
            }
        }
        // The headers hold keys, which must not follow a redirect to someone else.
        let redirects = reqwest::redirect::Policy::custom(|attempt| match attempt.previous() {
            all @ [first, ..] if all.len() <= MAX_REDIRECTS && first.origin() == attempt.url().origin() => {
                attempt.follow()
            }
            _ => attempt.stop(),
        });
        let client =
            client_for(&url).default_headers(headers).cookie_provider(Arc::new(jar)).redirect(redirects).build()?;
        Ok(Self { client, url, tokens, has_helper: auth.headers_helper.is_some() })
    }

    /// Any response but a refusal of the credentials.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let send = async |request: RequestBuilder, token: Option<&String>| {
            let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
            request.send().await.map_err(Failure::of_request)
        };
        let token = self.tokens.as_ref().and_then(|tokens| tokens.current());
        let again = request.try_clone();
        let mut response = send(request, token.as_ref()).await?;
        // A request that is refused with 401 was not read, so it can go again with a new token.
        if response.status() == StatusCode::UNAUTHORIZED
            && let (Some(tokens), Some(refused), Some(again)) = (&self.tokens, token, again)
            && let Some(fresh) = tokens.replace(refused).await
        {
            response = send(again, Some(&fresh)).await?;
        }
        self.check_credentials(response).await
    }

    async fn check_credentials(&self, response: Response) -> Result<Response, Failure> {
        let status = response.status().as_u16();
        if !matches!(status, 401 | 403) {
            return Ok(response);
        }
        let challenge = header_of(&response, header::WWW_AUTHENTICATE.as_str()).map(str::to_owned);
        let parsed = challenge.as_ref().map(|challenge| WWWAuthenticateParams::parse(challenge, &self.url));
        let lacking = (parsed.filter(WWWAuthenticateParams::is_insufficient_scope))
            .map(|parsed| parsed.scope.unwrap_or_default().split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        if let (Some(tokens), Some(lacking)) = (&self.tokens, &lacking) {
            tokens.remember_lacking(lacking.clone()).await;
        }
        if status == 401 || lacking.is_some() || self.has_helper {
            Err(Failure::Unauthorized { status, challenge, lacking })
        } else {
            Err(refusal(response).await)
        }
    }

    /// Many servers answer 400 for a session that they have lost, in words of their own, and a 400 may also be a
    /// verdict on a call that was read. Only with the session lost is a ping, sent through `post`, refused as well.
    pub async fn has_lost_session(&self, status: StatusCode, post: impl FnOnce() -> RequestBuilder) -> bool {
        if status != StatusCode::BAD_REQUEST {
            return status == StatusCode::NOT_FOUND;
        }
        let ping = post().json(&json!({"jsonrpc": "2.0", "id": -1, "method": "ping"})).timeout(PROBE_TIMEOUT);
        let Some(response) = self.send(ping).await.ok().filter(|response| response.status() == status) else {
            return false;
        };
        let answer: Value = serde_json::from_slice(&body(response).await.unwrap_or_default()).unwrap_or_default();
        answer["error"]["code"] != rmcp::model::ErrorCode::METHOD_NOT_FOUND.0
    }
}

pub fn is_event_stream(response: &Response) -> bool {
    header_of(response, "content-type").is_some_and(|kind| kind.to_lowercase().starts_with("text/event-stream"))
}

pub async fn body(response: Response) -> Result<Vec<u8>, Failure> {
    body_within(response, MAX_MESSAGE).await?.ok_or_else(Failure::too_large)
}

/// The failure for a response that holds no message.
pub async fn refusal(response: Response) -> Failure {
    refusal_with(response.status(), &body(response).await.unwrap_or_default())
}

pub fn refusal_with(status: StatusCode, body: &[u8]) -> Failure {
    let reason = format!("HTTP {status}: {}", text::one_line(&excerpt(body))).trim_end_matches(": ").to_owned();
    if status == StatusCode::NOT_FOUND { Failure::Unread(reason) } else { Failure::Broken(reason) }
}

pub fn with_json(request: RequestBuilder, json: Vec<u8>) -> RequestBuilder {
    request.header(header::CONTENT_TYPE, "application/json").body(json)
}

pub fn lost_session(status: StatusCode) -> Failure {
    Failure::Unread(format!("it no longer knows the session (HTTP {status})"))
}
