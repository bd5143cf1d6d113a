//! Asking a client for its roots, in both protocol eras.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use reqwest::Url;
use rmcp::model::{CallToolRequestParams, CallToolResponse};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};
use tokio::time::Instant;

/// Some clients declare roots and never answer.
const TIMEOUT: Duration = Duration::from_secs(5);
const KEY: &str = "roots";

/// The first root that is a folder on this machine.
fn first_folder(result: &Value) -> Option<PathBuf> {
    let folder = |root: &Value| Url::parse(root["uri"].as_str()?).ok()?.to_file_path().ok();
    result["roots"].as_array()?.iter().filter_map(folder).find(|path| path.is_dir())
}

/// For a client that shook hands.
#[expect(deprecated, reason = "clients still offer roots, and nothing else tells their project")]
pub async fn ask(client: &Peer<RoleServer>) -> Option<PathBuf> {
    client.peer_info()?.capabilities.roots.as_ref()?;
    match tokio::time::timeout(TIMEOUT, client.list_roots()).await {
        Ok(Ok(result)) => return first_folder(&json!(result)),
        Ok(Err(error)) => tracing::warn!("the client did not give its roots: {error}"),
        Err(_) => tracing::warn!("the client did not give its roots in time"),
    }
    None
}

/// For a stateless client, which is asked in place of a result and then sends its call again.
#[derive(Default)]
pub struct RootsRequest {
    first_asked: OnceLock<Instant>,
}

impl RootsRequest {
    /// `None` once the client has had its time to answer.
    pub fn question(&self) -> Result<Option<CallToolResponse>> {
        if self.first_asked.get_or_init(Instant::now).elapsed() > TIMEOUT {
            return Ok(None);
        }
        let requests = json!({KEY: {"method": "roots/list"}});
        let result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": KEY});
        Ok(Some(CallToolResponse::InputRequired(serde_json::from_value(result)?)))
    }
}

/// If the call brings the answer to an [`RootsRequest`], takes that out of it. The answer may be that there is no root.
pub fn take_answer(call: &mut CallToolRequestParams) -> Option<Option<PathBuf>> {
    call.request_state.take_if(|state| state == KEY)?;
    Some(call.input_responses.take().and_then(|answers| first_folder(answers.get(KEY)?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_that_are_no_folder_here_are_passed_over() {
        let base = tempfile::tempdir().unwrap();
        let folder = base.path().canonicalize().unwrap().join("my project é");
        std::fs::create_dir(&folder).unwrap();
        let uris = [
            "https://example.com/".into(),
            "file:///no/such".into(),
            Url::from_file_path(&folder).unwrap().to_string(),
        ];
        assert_eq!(first_folder(&json!({"roots": uris.map(|uri| json!({"uri": uri}))})), Some(folder));
        assert_eq!(first_folder(&json!({"roots": []})), None);
    }
}
