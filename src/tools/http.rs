//! What the HTTP clients for remote servers and for APIs have in common.

use std::time::Duration;

use reqwest::{ClientBuilder, Response, Url};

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
