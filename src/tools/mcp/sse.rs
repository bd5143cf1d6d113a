//! The HTTP+SSE transport of MCP 2024-11-05: one long GET for the server's messages, a POST for each of ours.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::StreamExt;
use reqwest::Url;
use reqwest::header::ACCEPT;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};

use super::events::{self, Events, StreamError};
use super::http::{self, Http};
use super::inbox::Inbox;
use super::message::Channel;
use crate::tools::failure::Failure;

pub struct LegacySse {
    http: Http,
    endpoint: Url,
    events: Events,
    arrived: VecDeque<ServerJsonRpcMessage>,
    inbox: Arc<Inbox>,
}

impl LegacySse {
    pub async fn open(http: Http, inbox: Arc<Inbox>) -> Result<Self, Failure> {
        let response = http.send(http.client.get(http.url.clone()).header(ACCEPT, "text/event-stream")).await?;
        if !response.status().is_success() || !http::is_event_stream(&response) {
            return Err(http::refusal(response).await);
        }
        let mut events = events::parse(response.bytes_stream());
        let endpoint = endpoint(&http.url, &mut events).await?;
        Ok(Self { http, endpoint, events, arrived: VecDeque::new(), inbox })
    }

    pub fn send(&self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Failure>> + use<> {
        let json = self.inbox.prepare_to_send(&message);
        let http = self.http.clone();
        let endpoint = self.endpoint.clone();
        async move {
            let post = || http.client.post(endpoint.clone());
            let response =
                http.send(http::with_json(post(), json.map_err(|error| Failure::Broken(error.to_string()))?)).await?;
            match response.status() {
                status if status.is_success() => Ok(()),
                status if http.has_lost_session(status, post).await => Err(http::lost_session(status)),
                _ => Err(http::refusal(response).await),
            }
        }
    }

    pub async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.arrived.is_empty() {
            match self.events.next().await? {
                Ok(event) => {
                    let read = |bytes| self.inbox.read(bytes, Channel::Protocol, None);
                    self.arrived = events::message_in(&event).map(read).unwrap_or_default().into();
                }
                Err(StreamError::Unreadable(failure)) => {
                    self.arrived = self.inbox.fail(None, &failure).into();
                    self.events = futures::stream::empty().boxed();
                }
                Err(StreamError::Cut(_)) => return None,
            }
        }
        self.arrived.pop_front()
    }
}

async fn endpoint(url: &Url, events: &mut Events) -> Result<Url, Failure> {
    while let Some(event) = events.next().await {
        let event = event.map_err(|(StreamError::Cut(failure) | StreamError::Unreadable(failure))| failure)?;
        if event.event.as_deref() == Some("endpoint") {
            let endpoint = url.join(event.data.unwrap_or_default().trim()).ok();
            let elsewhere = || Failure::Broken("its endpoint is not on the same host".into());
            return endpoint.filter(|endpoint| endpoint.origin() == url.origin()).ok_or_else(elsewhere);
        }
    }
    Err(Failure::Broken("its stream ended before it named an endpoint".into()))
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;

    fn events(text: &str, size: usize) -> Events {
        let chunks: Vec<_> = text.as_bytes().chunks(size).map(|chunk| Ok(chunk.to_vec().into())).collect();
        events::parse(futures::stream::iter(chunks))
    }

    fn endpoint_in(events: &mut Events) -> Result<Url, Failure> {
        block_on(endpoint(&Url::parse("http://host/sse").unwrap(), events))
    }

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn messages_are_found_among_junk(junk in "[^\r\n]{0,40}", size in 1..50usize, end in "\n|\r\n") {
            let text = format!(": {junk}\n\nevent: endpoint\ndata: /m?s=1\n\nevent: other\ndata: no\n\ndata: é{junk}");
            let mut events = events(&text.replace('\n', &end), size);
            prop_assert_eq!(endpoint_in(&mut events).unwrap().to_string(), "http://host/m?s=1");
            let rest: Vec<_> = block_on(events.map(Result::unwrap).collect());
            let expected = format!("é{junk}");
            prop_assert_eq!(rest.iter().filter_map(events::message_in).collect::<Vec<_>>(), [expected.as_bytes()]);
        }
    }

    #[test]
    fn an_endpoint_on_another_host_is_refused() {
        assert!(endpoint_in(&mut events("event: endpoint\ndata: //other/m\n\n", 9)).is_err());
    }
}
