//! The `run_python` tool.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::request::Parts;
use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ElicitRequest, Tool};
use rmcp::service::{PeerRequestOptions, RequestContext, RequestHandle};
use serde_json::{Value, json};

use super::agent::{Agent, OpenQuestion, SubmittedCell, Update};
use super::arguments::{Arguments, describe_tool, required_text, timeout_of, wait_of};
use super::questions::{form_for, is_yes, op_for_answer};
use crate::protocol::{Submission, SubmissionKind, new_cell_id};
use crate::tools::Servers;
use crate::util::{files, locked, text};

pub const NAME: &str = "run_python";
/// For the list of tools as JSON, and the instructions.
const MAX_BYTES: usize = 1200;
pub const INSTRUCTIONS: &str = "run_python reaches all the user's MCP servers.";
const DESCRIPTION: &str = "\
Run Python in a sandbox that keeps its variables. Top-level await works.
1. Search MCP tools: await runtime.search_tool_docs('what you need')
2. Docs, result shape: await runtime.query_tool_docs(server, tool)
3. Call: await mcp_<server>.<tool>(arg=value)
Results are plain values; errors raise. Loop, filter and asyncio.gather in one cell; print only what you need. \
Also !shell, display(image), save_memory. Workspace files, HTTP and %pip install work once granted: just try. \
Guide: runtime.capability_summary()";
const APPROVAL_KEY: &str = "approval";
const MAX_PENDING_TIME: Duration = Duration::from_secs(600);

/// After a refusal the cell usually fails, which withdraws its other questions.
const AFTER_REFUSAL: Duration = Duration::from_millis(300);

/// Cells that wait for a stateless client to come back with its user's answer.
pub type PendingApprovals = Arc<Mutex<HashMap<String, (SubmittedCell, OpenQuestion)>>>;

/// Its description names as many servers as fit, since a model may look for a tool by its server's name.
pub fn tool(servers: &Servers) -> Tool {
    let servers = servers.servers();
    // A workspace's file must not write to the model before it is trusted.
    let trusted = servers.iter().map(|named| &named.server.spec).filter(|spec| spec.is_trusted());
    let names: Vec<_> = trusted.map(|spec| text::one_line(&text::printable(&spec.name))).collect();
    let mut tool = bare_tool();
    let used = json!({"tools": [&tool]}).to_string().len() + INSTRUCTIONS.len();
    tool.description = Some(format!("{DESCRIPTION}{}", server_line(&names, MAX_BYTES.saturating_sub(used))).into());
    tool
}

fn server_line(names: &[String], room: usize) -> String {
    let line = |listed: &[&str]| match names.len() - listed.len() {
        0 => format!("\nServers: {}", listed.join(", ")),
        others => format!("\nServers: {} and {others} more", listed.join(", ")),
    };
    let all: Vec<_> = names.iter().map(String::as_str).collect();
    let mut listed = Vec::new();
    if size_in_json(&line(&all)) <= room {
        listed = all;
    } else {
        for name in all {
            listed.push(name);
            if size_in_json(&line(&listed)) > room {
                listed.pop();
            }
        }
    }
    if listed.is_empty() { String::new() } else { line(&listed) }
}

/// At most, since a client may escape every character beyond ASCII.
fn size_in_json(text: &str) -> usize {
    let size = |character: char| match character {
        '"' | '\\' | '\n' => 2,
        ' '..='~' => 1,
        _ => 6 * character.len_utf16(),
    };
    text.chars().map(size).sum()
}

fn bare_tool() -> Tool {
    let properties = json!({
        "code": {"type": "string"},
        "timeout": {"type": "number", "description": "seconds"},
        "wait": {"type": "number", "description": "seconds until an early reply"},
    });
    let mut tool = describe_tool(NAME, DESCRIPTION, properties, &["code"]);
    // Claude Code would otherwise hide it behind its tool search.
    tool.meta = serde_json::from_value(json!({"anthropic/alwaysLoad": true})).ok();
    tool
}

pub async fn run(
    agent: &Agent,
    pending: &PendingApprovals,
    request: CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<CallToolResponse> {
    let mut submitted = match &request.request_state {
        None => agent.run(submission(&request.arguments.unwrap_or_default(), context)?).await?,
        Some(state) => {
            let (submitted, asked) =
                locked(pending).remove(state).context("That cell no longer waits for an answer. Run it again.")?;
            let answer = request.input_responses.as_ref().and_then(|answers| answers.get(APPROVAL_KEY));
            let answer = answer.unwrap_or(&Value::Null);
            asked.answer(op_for_answer(asked.question(), answer));
            if !is_yes(answer) {
                tokio::time::sleep(AFTER_REFUSAL).await;
            }
            submitted
        }
    };
    loop {
        let asked = match submitted.next().await {
            Update::Replied(reply) => return Ok(super::result_of(reply)),
            Update::Asked(asked) => asked,
        };
        if asked.is_settled() {
            continue;
        }
        let Some(form) = form_for(&asked.question().about) else { continue };
        if super::is_stateless(context) {
            return ask_and_suspend(pending, submitted, asked, form);
        }
        let request = ElicitRequest::new(serde_json::from_value(form)?).into();
        let sent = context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await?;
        // It stays open after an early reply, since the user may be reading it.
        tokio::spawn(await_answer(sent, asked));
    }
}

async fn await_answer(mut sent: RequestHandle<RoleServer>, asked: OpenQuestion) {
    tokio::select! {
        answer = &mut sent.rx => {
            let answer = if let Ok(Ok(result)) = answer { json!(result) } else { Value::Null };
            asked.answer(op_for_answer(asked.question(), &answer));
        }
        () = asked.settled() => drop(sent.cancel(Some("It no longer needs an answer.".into())).await),
    }
}

fn submission(arguments: &Arguments, context: &RequestContext<RoleServer>) -> Result<Submission> {
    let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    Ok(Submission {
        cell: new_cell_id(),
        source: required_text(arguments, "code")?.to_owned(),
        author: context.client_info().map(|client| client.name).unwrap_or_default(),
        timeout: timeout_of(arguments)?,
        wait: wait_of(arguments)?,
        kind: SubmissionKind::Agent {
            // Over HTTP without a session, each request has a handler of its own.
            is_stateless: context
                .extensions
                .get::<Parts>()
                .is_some_and(|http| !http.headers.contains_key("mcp-session-id")),
            can_ask: elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none()),
        },
        invocation: None,
    })
}

fn ask_and_suspend(
    pending: &PendingApprovals,
    submitted: SubmittedCell,
    asked: OpenQuestion,
    form: Value,
) -> Result<CallToolResponse> {
    let state = files::new_secret()?;
    let requests = json!({APPROVAL_KEY: {"method": "elicitation/create", "params": form}});
    let result = json!({"resultType": "input_required", "inputRequests": requests, "requestState": state});
    locked(pending).insert(state.clone(), (submitted, asked));
    let pending = pending.clone();
    tokio::spawn(async move {
        tokio::time::sleep(MAX_PENDING_TIME).await;
        locked(&pending).remove(&state);
    });
    Ok(CallToolResponse::InputRequired(serde_json::from_value(result)?))
}
