//! `POST /api/v1`: one JSON-RPC request in a JSON envelope, with no handshake.

use anyhow::{Context, Result};
use rmcp::RoleServer;
use rmcp::model::{ClientConfig, ClientJsonRpcMessage, GetExtensions, Implementation, JsonRpcMessage, ProtocolVersion};
use rmcp::transport::OneshotTransport;
use serde_json::{Value, json};

use crate::server::Handler;

/// JSON in which strings may hold raw line breaks and tabs, as they do when typed into curl.
fn parse_typed(text: &str) -> serde_json::Result<Value> {
    let mut strict = String::with_capacity(text.len());
    let mut in_string = false;
    let mut is_escaped = false;
    for character in text.trim_start_matches('\u{feff}').chars() {
        match character {
            '\n' | '\r' | '\t' if in_string => strict += &format!("\\u{:04x}", character as u32),
            _ => strict.push(character),
        }
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
    }
    serde_json::from_str(&strict)
}

pub fn command_of(body: &[u8]) -> Result<Value> {
    let mut envelope =
        parse_typed(std::str::from_utf8(body).context("The body is not UTF-8")?).context("The body is not JSON")?;
    let command = match envelope.get_mut("command").map(Value::take) {
        Some(Value::String(text)) => parse_typed(&text).context("The command is not JSON")?,
        other => other.context(r#"The body must be {"command": "<a JSON-RPC request>"}"#)?,
    };
    command["method"].as_str().context("The command is not a JSON-RPC request: it has no method")?;
    Ok(command)
}

/// `None` for a notification. Dropping the future cancels the request.
pub async fn answer(handler: Handler, mut command: Value) -> Result<Option<Value>> {
    command["jsonrpc"] = "2.0".into();
    if command["id"].is_null() {
        if command["method"].as_str().is_some_and(|method| method.starts_with("notifications/")) {
            return Ok(None);
        }
        command["id"] = 0.into();
    }
    // From bytes, as everywhere else, since the parser of these types is compiled again for each kind of input.
    let mut message: ClientJsonRpcMessage = serde_json::from_slice(command.to_string().as_bytes())
        .context("The command is not a valid JSON-RPC request")?;
    let JsonRpcMessage::Request(request) = &mut message else {
        anyhow::bail!("The command is not a JSON-RPC request: its id must be a string or a whole number");
    };
    // As for any other request over HTTP without a session.
    request.request.extensions_mut().insert(axum::http::Request::new(()).into_parts().0);
    let (transport, mut messages) = OneshotTransport::<RoleServer>::new(message);
    let mut client = ClientConfig::default();
    client.client_info = Implementation::new("http", "1");
    client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    let _serving = rmcp::service::serve_directly(handler, transport, Some(client));
    loop {
        if let response @ (JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)) =
            messages.recv().await.context("There was no answer")?
        {
            return Ok(Some(json!(response)));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded())]
        #[test]
        fn every_way_of_writing_a_command_gives_the_same(code in "(.|\n|\t|\"|\\\\)*") {
            let command = json!({"method": "tools/call", "params": {"code": code}});
            let typed = format!("{{\"command\": \"{}\"}}", format!("{command:#}").replace('\\', "\\\\").replace('"', "\\\""));
            for body in [json!({"command": command}).to_string(), json!({"command": command.to_string()}).to_string(), typed] {
                prop_assert_eq!(&command_of(body.as_bytes()).unwrap(), &command);
            }
        }

        #[test]
        fn junk_is_refused(junk in any::<Vec<u8>>(), text in "[{}\"\\\\:a-z\n]{0,30}") {
            let wrapped = format!("{{\"command\": \"{text}\"}}");
            prop_assert!(command_of(&junk).is_err() && command_of(wrapped.as_bytes()).is_err());
        }
    }
}
