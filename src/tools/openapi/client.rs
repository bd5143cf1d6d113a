//! Sends an API's requests. It follows redirects itself, so that no header goes to another host, and waits out a 429.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use reqwest::{Method, Request, RequestBuilder, Response, StatusCode, Url};
use url::Host;

use crate::tools::failure::Failure;
use crate::tools::http;
use crate::tools::log::Log;
use crate::util::text;

const MAX_REDIRECTS: usize = 10;
const MAX_RETRIES: usize = 4;
const MAX_WAIT: Duration = Duration::from_secs(60);

pub struct Client {
    /// Each is made at its first use, since that reads the system's certificates.
    direct: OnceLock<reqwest::Result<reqwest::Client>>,
    proxied: OnceLock<reqwest::Result<reqwest::Client>>,
    log: Arc<Log>,
}

pub fn web_address(text: &str) -> Result<Url> {
    let url = Url::parse(text).map_err(|error| anyhow!("it is no valid address: {error}"))?;
    ensure!(["http", "https"].contains(&url.scheme()), "it must start with http:// or https://");
    Ok(url)
}

impl Client {
    pub fn new(log: Arc<Log>) -> Self {
        Self { direct: OnceLock::new(), proxied: OnceLock::new(), log }
    }

    pub async fn send(&self, mut request: Request) -> Result<Response> {
        let mut redirects = 0;
        let mut retries = 0;
        loop {
            let response = self.send_once(request.try_clone().context("the request cannot be repeated")?).await?;
            if let Some(wait) = retry_after(&response)
                && retries < MAX_RETRIES
                && wait <= MAX_WAIT
            {
                retries += 1;
                tokio::time::sleep(wait).await;
            } else if let Some(target) = redirect_target(&response)? {
                redirects += 1;
                ensure!(redirects <= MAX_REDIRECTS, "it still redirects after {MAX_REDIRECTS} times");
                request = redirected(request, response.status(), target)?;
            } else {
                return Ok(response);
            }
        }
    }

    async fn send_once(&self, mut request: Request) -> Result<Response> {
        let url = request.url().clone();
        let slot = if http::bypasses_proxy(&url) { &self.direct } else { &self.proxied };
        let client = slot.get_or_init(|| http::client_for(&url).redirect(reqwest::redirect::Policy::none()).build());
        let client = client.as_ref().map_err(|error| anyhow!("{error}"))?;
        self.log.sent(format!("{} {}", request.method(), url.path()).as_bytes());
        // Only the builder turns a name and password in the address into a header.
        let addressed = client.request(request.method().clone(), url).headers(std::mem::take(request.headers_mut()));
        let whole = request.body_mut().take().into_iter().fold(addressed, RequestBuilder::body);
        let response = whole.send().await.map_err(Failure::of_request)?;
        self.log.received(response.status().to_string().as_bytes());
        Ok(response)
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    if response.status() != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let written = http::header_of(response, RETRY_AFTER.as_str())?.trim();
    match written.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => Some(httpdate::parse_http_date(written).ok()?.duration_since(SystemTime::now()).unwrap_or_default()),
    }
}

fn redirect_target(response: &Response) -> Result<Option<Url>> {
    if ![301, 302, 303, 307, 308].contains(&response.status().as_u16()) {
        return Ok(None);
    }
    let location = response.headers().get(LOCATION).context("it redirects, and does not say where")?;
    let target = response.url().join(&String::from_utf8_lossy(location.as_bytes()));
    Ok(Some(target.context("it redirects to no valid address")?))
}

fn redirected(mut request: Request, status: StatusCode, mut target: Url) -> Result<Request> {
    let from = request.url().clone();
    let points_to_the_result = match status {
        StatusCode::SEE_OTHER => request.method() != Method::HEAD,
        StatusCode::FOUND => request.method() == Method::POST,
        _ => false,
    };
    if points_to_the_result {
        *request.method_mut() = Method::GET;
        *request.body_mut() = None;
        request.headers_mut().remove(CONTENT_TYPE);
        request.headers_mut().remove(CONTENT_LENGTH);
    }
    if keeps_headers(&from, &target) {
        let _ = target.set_username(from.username());
        let _ = target.set_password(from.password());
        *request.url_mut() = target;
        return Ok(request);
    }
    // Downloads are often kept elsewhere. A remote API must not lead sandbook to a service of this machine or network.
    let is_safe_place = if is_local(&target) { is_local(&from) } else { target.scheme() == "https" };
    if !is_safe_place || ![Method::GET, Method::HEAD].contains(request.method()) {
        bail!(
            "it redirects (HTTP {status}) to {}, where this request is not sent",
            target.origin().ascii_serialization()
        );
    }
    Ok(Request::new(request.method().clone(), target))
}

/// Whether a redirect stays on its host and port, or only goes from HTTP to HTTPS there.
pub fn keeps_headers(from: &Url, to: &Url) -> bool {
    let is_upgrade = from.host() == to.host() && to.scheme() == "https" && from.port().or(to.port()).is_none();
    from.origin() == to.origin() || is_upgrade
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => false,
    }
}

pub fn too_large(limit: usize) -> anyhow::Error {
    anyhow!("it is larger than the limit of {}", text::size(limit as u64))
}

pub async fn body(response: Response, limit: usize) -> Result<Vec<u8>> {
    http::body_within(response, limit).await?.ok_or_else(|| too_large(limit))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the headers go along. `None` if the redirect is refused.
    fn sends_headers(method: Method, from: &str, to: &str) -> Option<bool> {
        let mut request = Request::new(method, from.parse().unwrap());
        request.headers_mut().insert("x-key", "key".parse().unwrap());
        let next = redirected(request, StatusCode::TEMPORARY_REDIRECT, to.parse().unwrap()).ok()?;
        Some(next.headers().contains_key("x-key"))
    }

    #[test]
    fn headers_stay_with_their_host() {
        for (method, from, to, expected) in [
            (Method::POST, "https://a.example/1", "https://a.example/2", Some(true)),
            (Method::POST, "http://a.example/", "https://a.example/", Some(true)),
            (Method::GET, "https://a.example/", "https://files.a.example/", Some(false)),
            (Method::GET, "https://a.example/", "https://a.example:8443/", Some(false)),
            (Method::POST, "https://a.example/", "https://b.example/", None),
            (Method::GET, "https://a.example/", "http://a.example/", None),
            (Method::GET, "https://a.example/", "https://localhost/", None),
        ] {
            assert_eq!(sends_headers(method, from, to), expected, "{from} {to}");
        }
    }
}
