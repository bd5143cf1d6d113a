//! The HTTP+SSE transport of MCP 2024-11-05: one long GET for the server's messages, a POST for each of ours.

use futures::StreamExt;
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::StreamableHttpClient;

use super::http::{Events, Http, HttpError};

pub struct LegacySse {
    http: Http,
    endpoint: Url,
    events: Events,
}

impl LegacySse {
    pub async fn open(http: Http, url: &str) -> Result<Self, HttpError> {
        let mut events = http.get_stream(url.into(), None, None, None, Default::default()).await?;
        let endpoint = endpoint(url, &mut events).await?;
        Ok(Self { http, endpoint, events })
    }
}

async fn endpoint(url: &str, events: &mut Events) -> Result<Url, HttpError> {
    while let Some(event) = events.next().await.transpose()? {
        if event.event.as_deref() == Some("endpoint") {
            let resolve =
                |base: Url| base.join(event.data?.trim()).ok().filter(|endpoint| endpoint.origin() == base.origin());
            let elsewhere = || HttpError::UnexpectedServerResponse("its endpoint is not on the same host".into());
            return Url::parse(url).ok().and_then(resolve).ok_or_else(elsewhere);
        }
    }
    Err(HttpError::UnexpectedEndOfStream)
}

async fn next_message(events: &mut Events) -> Option<ServerJsonRpcMessage> {
    loop {
        let event = events.next().await?.ok()?;
        let data = event.data.filter(|_| event.event.as_deref().is_none_or(|kind| kind == "message"));
        if let Some(message) = data.and_then(|data| serde_json::from_str(&data).ok()) {
            return Some(message);
        }
    }
}

impl Transport<RoleClient> for LegacySse {
    type Error = HttpError;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (http, endpoint) = (self.http.clone(), self.endpoint.clone());
        async move {
            let post = |token: Option<String>| {
                let request =
                    token.iter().fold(http.client.post(endpoint.clone()), |request, token| request.bearer_auth(token));
                let response = request.json(&message).send();
                async { Ok(response.await?.error_for_status().map(drop)?) }
            };
            http.authorized(post).await
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        next_message(&mut self.events).await
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;

    fn events(text: &str, size: usize) -> Events {
        let chunks: Vec<_> = text
            .as_bytes()
            .chunks(size)
            .map(|chunk| Ok::<_, std::io::Error>(bytes::Bytes::from(chunk.to_vec())))
            .collect();
        sse_stream::SseStream::from_bytes_stream(futures::stream::iter(chunks)).boxed()
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn messages_are_found_among_junk(junk in "[^\r\n]{0,40}", size in 1..50usize, end in "\n|\r\n") {
            let ping = r#"data: {"jsonrpc":"2.0","id":7,"method":"ping"}"#;
            let text = format!(": {junk}\n\nevent: endpoint\ndata: /m?s=1\n\ndata: x{junk}\n\nevent: other\n{ping}\n\n{ping}\n\n");
            let mut events = events(&text.replace('\n', &end), size);
            prop_assert_eq!(block_on(endpoint("http://host/sse", &mut events)).unwrap().to_string(), "http://host/m?s=1");
            prop_assert!(block_on(next_message(&mut events)).is_some());
            prop_assert!(block_on(next_message(&mut events)).is_none());
        }
    }

    #[test]
    fn an_endpoint_on_another_host_is_refused() {
        assert!(block_on(endpoint("http://host/sse", &mut events("event: endpoint\ndata: //other/m\n\n", 9))).is_err());
    }
}
