//! What sandbook needs of anything that offers tools, whatever protocol it speaks.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};

use super::catalogue::Listing;
use super::failure::Failure;

/// An open connection. Definitions have MCP's shape, which every source translates to. A result has the source's own.
///
/// [`super::Server`] opens one at the first use, and another after that has closed.
#[async_trait]
pub trait ToolSource: Send + Sync {
    async fn list_tools(&self) -> Result<Listing, Failure>;

    /// A source that has nothing of this kind gives an empty list.
    async fn list(&self, kind: ListKind) -> Result<Vec<Value>, Failure>;

    /// Dropping the future cancels the call.
    async fn call(
        &self,
        operation: Operation<'_>,
        arguments: Map<String, Value>,
        elicitations: &ElicitationSender,
    ) -> Result<Value, Failure>;

    fn is_closed(&self) -> bool;

    fn close(&self);

    /// Closes it, and returns when its process, if it has one, has gone.
    async fn close_and_wait(&self);
}

#[derive(Clone, Copy)]
pub enum ListKind {
    Resources,
    ResourceTemplates,
    Prompts,
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    /// By the tool's exact name.
    CallTool(&'a str),
    ReadResource,
    GetPrompt,
}

/// A server's question for the person. Dropping it declines.
pub struct Elicitation {
    pub server: String,
    pub params: Value,
    /// Takes the form's content.
    pub answer: oneshot::Sender<Value>,
}

pub type ElicitationSender = mpsc::UnboundedSender<Elicitation>;

/// The session that called last. It gets the questions that do not say which call they are about.
pub type LastCaller = Arc<Mutex<Option<ElicitationSender>>>;
