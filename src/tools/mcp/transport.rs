//! The three ways to a server as one type, since rmcp's whole client is compiled again for each type that it is given.

use futures::{FutureExt, TryFutureExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::{StreamableHttpClientTransport, Transport};

use super::sse::LegacySse;
use super::stdio::Pipes;
use super::streamable::{HttpError, Streamable};
use crate::tools::failure::Failure;

pub enum AnyTransport {
    Stdio(Pipes),
    Streamable(StreamableHttpClientTransport<Streamable>),
    LegacySse(LegacySse),
}

impl Transport<RoleClient> for AnyTransport {
    type Error = Failure;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Failure>> + Send + 'static {
        match self {
            // A line that could not be written to a pipe was not read.
            Self::Stdio(pipes) => pipes.send(message).map_err(|error| Failure::Unread(error.to_string())).boxed(),
            Self::Streamable(streamable) => streamable.send(message).map_err(failure_of).boxed(),
            Self::LegacySse(sse) => sse.send(message).boxed(),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self {
            Self::Stdio(pipes) => pipes.receive().await,
            Self::Streamable(streamable) => streamable.receive().await,
            Self::LegacySse(sse) => sse.receive().await,
        }
    }

    async fn close(&mut self) -> Result<(), Failure> {
        match self {
            Self::Streamable(streamable) => streamable.close().await.map_err(failure_of),
            // These close when rmcp drops them, which it does next.
            Self::Stdio(_) | Self::LegacySse(_) => Ok(()),
        }
    }
}

fn failure_of(error: HttpError) -> Failure {
    match error {
        HttpError::Client(failure) => failure,
        other => Failure::Broken(other.to_string()),
    }
}

/// rmcp hands a transport's error back without its type.
pub fn of_transport(error: &(dyn std::error::Error + Send + Sync + 'static)) -> Failure {
    error.downcast_ref::<Failure>().cloned().unwrap_or_else(|| Failure::Unread(error.to_string()))
}
