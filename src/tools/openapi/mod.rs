//! The [`ToolSource`] for a REST API that an OpenAPI or Swagger document describes. Each operation is a tool.

mod body;
mod client;
mod document;
mod keywords;
mod operations;
mod request;
mod response;
mod schemas;
mod style;
mod swagger;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
pub use body::holds_bytes;
use client::Client;
use request::Route;
use reqwest::header::HeaderMap;
use reqwest::{Method, Request, StatusCode, Url};
pub use response::plain_value;
use rmcp::model::ErrorCode;
use serde_json::{Map, Value};

use super::catalogue::Listing;
use super::failure::Failure;
use super::http;
use super::log::{Log, excerpt};
use super::source::{ElicitationSender, ListKind, Operation, ToolSource};
use crate::clients::discovery::ApiEntry;
use crate::util::secrets::Secrets;
use crate::util::{locked, text};

const MAX_DOCUMENT: usize = 40 << 20;
/// A cookie of this length is a key, whatever its name.
const MIN_SESSION_ID: usize = 16;

pub struct Api {
    client: Client,
    headers: HeaderMap,
    /// Hidden where an answer repeats them, so that a cell never holds them.
    credentials: Secrets,
    routes: HashMap<String, Route>,
    /// Handed over once, since an API announces no changes.
    listing: Mutex<Listing>,
}

impl Api {
    /// `unset` are the variables that the entry names and the environment lacks.
    pub async fn open(entry: &ApiEntry, unset: &[String], log: Arc<Log>) -> Result<Self> {
        ensure!(unset.is_empty(), "a variable is missing ({})", unset.join(", "));
        let client = Client::new(log);
        let headers = http::header_map(&entry.headers)?;
        let base_url = entry.base_url.as_deref().map(client::web_address).transpose().context("baseUrl")?;
        let unreadable = || format!("cannot read its document {}", entry.document);
        let (bytes, location) = match entry.document_file() {
            Some(path) => (read_file(path).await.with_context(unreadable)?, None),
            None => {
                let download = download(&client, &entry.document, base_url.as_ref(), &headers);
                let (bytes, location) = download.await.with_context(unreadable)?;
                (bytes, Some(location))
            }
        };
        let connection = operations::Connection { location, base_url, headers: headers.clone() };
        let read = move || document::read(&bytes, |document| operations::read(document, &connection));
        let read = tokio::task::spawn_blocking(read).await?;
        let (listing, routes) = read.with_context(|| format!("its document {} cannot be used", entry.document))?;
        Ok(Self { client, headers, credentials: credentials_in(entry), routes, listing: Mutex::new(listing) })
    }
}

#[async_trait]
impl ToolSource for Api {
    async fn list_tools(&self) -> Result<Listing, Failure> {
        Ok(std::mem::take(&mut locked(&self.listing)))
    }

    async fn list(&self, _: ListKind) -> Result<Vec<Value>, Failure> {
        Ok(Vec::new())
    }

    async fn call(
        &self,
        operation: Operation<'_>,
        arguments: Map<String, Value>,
        _: &ElicitationSender,
    ) -> Result<Value, Failure> {
        let Operation::CallTool(name) = operation else {
            return Err(Failure::Broken("an API has no resources or prompts".into()));
        };
        let route = self.routes.get(name).ok_or_else(|| Failure::Broken(format!("it has no operation {name}")))?;
        let invalid = |error| Failure::Answered { code: ErrorCode::INVALID_PARAMS, message: format!("{error:#}") };
        let request = route.request(arguments, &self.headers).map_err(invalid)?;
        let response = self.client.send(request).await.map_err(Failure::broken)?;
        response::read(response, &self.credentials).await
    }

    fn is_closed(&self) -> bool {
        false
    }

    fn close(&self) {}

    async fn close_and_wait(&self) {}
}

/// The keys that requests carry. An address's path is left out, since answers are full of the ids that stand there.
fn credentials_in(entry: &ApiEntry) -> Secrets {
    let mut credentials = Secrets::default();
    for (name, value) in &entry.headers {
        credentials.add_from(name, value);
        if name.eq_ignore_ascii_case("cookie") {
            for (name, value) in value.split(';').filter_map(|cookie| cookie.trim().split_once('=')) {
                credentials.add_from(if value.len() >= MIN_SESSION_ID { "cookie" } else { name }, value);
            }
        }
    }
    for mut url in entry.base_url.iter().chain([&entry.document]).filter_map(|url| client::web_address(url).ok()) {
        url.set_path("");
        credentials.add_from("", url.as_str());
    }
    credentials
}

async fn read_file(path: &Path) -> Result<Vec<u8>> {
    let metadata = tokio::fs::metadata(path).await?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MAX_DOCUMENT as u64, client::too_large(MAX_DOCUMENT));
    Ok(tokio::fs::read(path).await?)
}

/// With the address that it came from. A host that only stores the document does not get the API's headers.
async fn download(client: &Client, url: &str, base_url: Option<&Url>, headers: &HeaderMap) -> Result<(Vec<u8>, Url)> {
    let url = client::web_address(url)?;
    let get = |headers: HeaderMap| {
        let mut request = Request::new(Method::GET, url.clone());
        *request.headers_mut() = headers;
        client.send(request)
    };
    let is_the_apis_host = base_url.is_some_and(|base_url| base_url.origin() == url.origin());
    let mut response = get(if is_the_apis_host { headers.clone() } else { HeaderMap::new() }).await?;
    // Without a baseUrl, this host decides where the headers go in any case.
    if base_url.is_none() && [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN].contains(&response.status()) {
        response = get(headers.clone()).await?;
    }
    let status = response.status();
    // A relative server starts here, and gets the headers.
    let location = if client::keeps_headers(&url, response.url()) { response.url() } else { &url }.clone();
    let bytes = client::body(response, MAX_DOCUMENT).await?;
    ensure!(status.is_success(), "HTTP {status}: {}", text::one_line(&excerpt(&bytes)));
    Ok((bytes, location))
}
