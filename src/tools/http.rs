//! What the HTTP clients for remote servers and for APIs have in common.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{ClientBuilder, Response, Url};

use super::failure::Failure;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// reqwest knows fewer forms of `no_proxy`.
pub fn bypasses_proxy(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    format!("http://{host}:{port}").parse().is_ok_and(|address| crate::config::bypasses_proxy(&address))
}

pub fn client_for(url: &Url) -> ClientBuilder {
    // Some servers, GitHub's among them, refuse a request without a user agent.
    let builder = reqwest::Client::builder()
        .user_agent(concat!("sandbook/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT);
    if bypasses_proxy(url) { builder.no_proxy() } else { builder }
}

pub fn header_of<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Of two with one name, the later counts.
pub fn header_map<'a>(written: impl IntoIterator<Item = (&'a String, &'a String)>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in written {
        let invalid = || format!("the header {name} is not valid");
        let value = HeaderValue::try_from(value).with_context(invalid)?;
        headers.insert(HeaderName::try_from(name).with_context(invalid)?, value);
    }
    Ok(headers)
}

/// `None` if it has more than `limit` bytes.
pub async fn body_within(mut response: Response, limit: usize) -> Result<Option<Vec<u8>>, Failure> {
    if response.content_length().is_some_and(|length| length > limit as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(Failure::of_request)? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
