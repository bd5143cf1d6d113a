//! What sandbook answers when a server asks.

use std::path::PathBuf;

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability,
    FormElicitationCapability, Implementation, ProtocolVersion, TASKS_EXTENSION_ID, UrlElicitationCapability,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::clients::discovery::{Launch, Spec};
use crate::config::Paths;
use crate::tools::source::{Elicitation, ElicitationSender, LastCaller};
use crate::util::locked;

#[derive(Clone)]
pub struct Handler {
    server: String,
    roots: Vec<PathBuf>,
    last_caller: LastCaller,
}

impl Handler {
    pub fn new(spec: &Spec, paths: &Paths, last_caller: LastCaller) -> Self {
        Self { server: spec.name.clone(), roots: roots(&spec.launch, paths), last_caller }
    }

    /// Answers a request that came inside a result, as those of newer servers do.
    pub async fn answer(&self, request: &Value, elicitations: Option<&ElicitationSender>) -> Option<Value> {
        match request["method"].as_str()? {
            "elicitation/create" => Some(json!(self.elicit(elicitations.cloned(), request["params"].clone()).await)),
            "roots/list" => Some(self.listed_roots()),
            _ => None,
        }
    }

    fn listed_roots(&self) -> Value {
        let root = |folder: &PathBuf| {
            let uri = reqwest::Url::from_file_path(folder).ok()?;
            Some(json!({"uri": uri.as_str(), "name": folder.file_name().unwrap_or_default().to_string_lossy()}))
        };
        json!({"roots": self.roots.iter().filter_map(root).collect::<Value>()})
    }

    async fn elicit(&self, elicitations: Option<ElicitationSender>, params: Value) -> ElicitResult {
        let (answer, content) = oneshot::channel();
        let question = Elicitation { server: self.server.clone(), params, answer };
        // Without a session to take it, the question is dropped, which declines.
        drop(elicitations.map(|elicitations| elicitations.send(question)));
        match content.await {
            Ok(content) => ElicitResult::new(ElicitationAction::Accept).with_content(content),
            Err(_) => ElicitResult::new(ElicitationAction::Decline),
        }
    }
}

/// A server lets its roots replace the folders that its command ends with, so those follow the workspace.
/// There are none if the workspace holds the home folder: that would open all of the user's files to the server.
fn roots(launch: &Launch, paths: &Paths) -> Vec<PathBuf> {
    if paths.is_no_project() {
        return Vec::new();
    }
    let mut roots = vec![paths.workspace.clone()];
    if let Launch::Stdio { args, cwd, .. } = launch {
        let folder =
            |word: &String| cwd.join(word).canonicalize().ok().filter(|path| !word.is_empty() && path.is_dir());
        let named = args.iter().rev().map_while(folder).filter(|folder| !folder.starts_with(&paths.workspace));
        roots.extend(named);
        roots[1..].reverse();
    }
    roots
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("sandbook", env!("CARGO_PKG_VERSION"));
        let modes = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        info.capabilities.elicitation = Some(modes.with_url(UrlElicitationCapability::new()));
        info.capabilities.roots = (!self.roots.is_empty()).then(Default::default);
        info.capabilities.extensions = Some([(TASKS_EXTENSION_ID.into(), Default::default())].into());
        info
    }

    #[expect(deprecated, reason = "servers still ask for roots")]
    async fn list_roots(&self, _: RequestContext<RoleClient>) -> Result<rmcp::model::ListRootsResult, ErrorData> {
        serde_json::from_value(self.listed_roots()).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let elicitations = locked(&self.last_caller).clone();
        let answer = context.ct.run_until_cancelled(self.elicit(elicitations, json!(params))).await;
        Ok(answer.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)))
    }
}
