//! What sandbook answers when a server asks.

use std::sync::{Arc, Mutex};

use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationCapability,
    FormElicitationCapability, Implementation, ProtocolVersion, UrlElicitationCapability,
};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::locked;

/// A server's question for the person. Dropping it declines.
pub struct Elicitation {
    pub server: String,
    pub params: Value,
    /// Takes the form's content.
    pub answer: oneshot::Sender<Value>,
}

pub type Asker = mpsc::UnboundedSender<Elicitation>;

#[derive(Clone)]
pub struct Handler {
    pub server: String,
    /// The session that called last, since an older server's question does not say which call it is about.
    pub asker: Arc<Mutex<Option<Asker>>>,
}

impl Handler {
    pub async fn elicit(&self, asker: Option<Asker>, params: Value) -> ElicitResult {
        let (answer, content) = oneshot::channel();
        let question = Elicitation { server: self.server.clone(), params, answer };
        drop(asker.map(|asker| asker.send(question)));
        match content.await {
            Ok(content) => ElicitResult::new(ElicitationAction::Accept).with_content(content),
            Err(_) => ElicitResult::new(ElicitationAction::Decline),
        }
    }
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info.client_info = Implementation::new("sandbook", env!("CARGO_PKG_VERSION"));
        let modes = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        info.capabilities.elicitation = Some(modes.with_url(UrlElicitationCapability::new()));
        info
    }

    async fn create_elicitation(
        &self,
        params: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let asker = locked(&self.asker).clone();
        let answer = context.ct.run_until_cancelled(self.elicit(asker, json!(params))).await;
        Ok(answer.unwrap_or(ElicitResult::new(ElicitationAction::Cancel)))
    }
}
