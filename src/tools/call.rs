//! A call with its names resolved and its arguments bound: what policy judges, and what is then sent.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value, json};

use super::catalogue::Tool;
use super::source::Operation;
use super::{CellValue, ElicitationSender, NamedServer, Risk, Servers, argument_errors, binding, openapi};
use crate::clients::discovery::Launch;
use crate::protocol::{CallRequest, ToolCall};
use crate::util::python_syntax::spelling;
use crate::util::{locked, secrets};

const READ_RESOURCE: &str = "resources/read";
const GET_PROMPT: &str = "prompts/get";

pub struct PreparedCall {
    servers: Arc<Servers>,
    target: NamedServer,
    kind: Kind,
    /// The exact name, or the MCP method for a resource or a prompt.
    pub tool: String,
    pub arguments: Map<String, Value>,
}

enum Kind {
    Tool { tool: Arc<Tool>, raw: bool },
    Resource,
    Prompt,
}

impl CallRequest {
    /// Reading a resource or a prompt is a call too, as far as policy and the record go.
    pub fn into_call(self) -> ToolCall {
        let (server, tool, kwargs) = match self {
            Self::Call(call) => return call,
            Self::ReadResource { server, uri } => (server, READ_RESOURCE, json!({"uri": uri})),
            Self::GetPrompt { server, name, arguments } => {
                let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let arguments: Map<_, _> =
                    arguments.iter().map(|(key, value)| (key.clone(), as_text(value).into())).collect();
                (server, GET_PROMPT, json!({"name": name, "arguments": arguments}))
            }
        };
        let kwargs = kwargs.as_object().cloned().unwrap_or_default();
        ToolCall { server, tool: tool.into(), kwargs, ..ToolCall::default() }
    }
}

impl Servers {
    /// Starts the server if it must. `is_tool` is false for a resource or a prompt.
    pub async fn prepare(self: &Arc<Self>, call: &ToolCall, is_tool: bool) -> Result<PreparedCall> {
        self.refresh_throttled().await;
        let target = self.find(&call.server)?;
        self.ensure_rules_are_readable(&target)?;
        if !is_tool {
            let kind = if call.tool == READ_RESOURCE { Kind::Resource } else { Kind::Prompt };
            return Ok(PreparedCall {
                servers: self.clone(),
                target,
                kind,
                tool: call.tool.clone(),
                arguments: call.kwargs.clone(),
            });
        }
        let catalogue = target.server.live_catalogue().await?;
        let tool = catalogue.find(&call.tool, &target.variable)?;
        let is_api = matches!(target.server.spec.launch, Launch::Api(_));
        let call = if is_api { with_raw_as_option(call, tool) } else { Cow::Borrowed(call) };
        let arguments = binding::bind(tool, &target.variable, &call)?;
        if !is_api && let Some((name, _)) = arguments.iter().find(|(_, value)| openapi::holds_bytes(value)) {
            bail!("{name} holds bytes, which cannot be sent as JSON: decode them, or encode them as base64");
        }
        let kind = Kind::Tool { tool: tool.clone(), raw: call.raw };
        Ok(PreparedCall { servers: self.clone(), target, kind, tool: tool.exact_name.clone(), arguments })
    }
}

impl PreparedCall {
    pub fn server(&self) -> &str {
        &self.target.server.spec.name
    }

    /// Every `server.tool` by which a rule might mean this call.
    pub fn spellings(&self) -> Vec<String> {
        let spec = &self.target.server.spec;
        let names = [&spec.name].into_iter().chain(&spec.aliases).chain(&spec.renamed_from);
        let servers = names.flat_map(|name| [name.clone(), spelling(name)]).chain([self.target.variable.clone()]);
        let python_name = match &self.kind {
            Kind::Tool { tool, .. } => &tool.python_name,
            _ => &self.tool,
        };
        servers.flat_map(|server| [&self.tool, python_name].map(|tool| format!("{server}.{tool}"))).collect()
    }

    /// Whether one of the user's clients asks before this call.
    pub fn needs_approval(&self) -> bool {
        self.target.server.spec.rules.asks(&self.tool)
    }

    pub fn risk(&self) -> Option<Risk> {
        let Kind::Tool { tool, .. } = &self.kind else { return None };
        let NamedServer { server, variable } = &self.target;
        // Unlike a rule, a grant must not reach a server that only shares a name with the one that was meant.
        let names = || {
            let written = [&server.spec.name].into_iter().chain(&server.spec.aliases).map(String::as_str);
            let servers = written.chain(variable.strip_prefix("mcp_")).chain([variable.as_str()]);
            servers.flat_map(|server| [&self.tool, &tool.python_name].map(|tool| format!("{server}.{tool}"))).collect()
        };
        Risk::of(tool, &server.spec.rules, names)
    }

    pub async fn send(self, elicitations: &ElicitationSender) -> Result<CellValue> {
        // The user may have switched it off while it waited for approval.
        self.servers.refresh_throttled().await;
        self.servers.ensure_rules_are_readable(&self.target)?;
        let NamedServer { server, variable } = &self.target;
        let (tool, raw) = match self.kind {
            Kind::Tool { tool, raw } => (tool, raw),
            Kind::Resource => {
                return server
                    .call(Operation::ReadResource, self.arguments, elicitations, || Ok(()))
                    .await
                    .map(resource_value);
            }
            Kind::Prompt => {
                return server
                    .call(Operation::GetPrompt, self.arguments, elicitations, || Ok(()))
                    .await
                    .map(CellValue::received);
            }
        };
        // The server may be a new one by now, with a tool that is held.
        let is_still_offered = || server.known_catalogue().unwrap_or_default().find(&tool.name, variable).map(drop);
        let result = server.call(Operation::CallTool(&self.tool), self.arguments, elicitations, is_still_offered).await;
        let value = match result {
            Ok(result) if raw => return Ok(CellValue::received(result)),
            Ok(result) if matches!(server.spec.launch, Launch::Api(_)) => Ok(openapi::plain_value(result)),
            other => other.and_then(|result| CellValue::from_tool_result(result, &tool.path(variable))),
        };
        let value = value.map_err(|error| {
            let words = secrets::known().redact(&error.to_string());
            if argument_errors::is_about_arguments(&error) {
                anyhow!("{}\nThe signature is\n  {}", argument_errors::condensed(&words), tool.signature(variable))
            } else {
                anyhow!(words)
            }
        })?;
        locked(&server.shapes).insert(tool.name.clone(), value.shape());
        Ok(value)
    }
}

/// An API's tool takes `raw=True` itself, unless it has a parameter of that name.
fn with_raw_as_option<'a>(call: &'a ToolCall, tool: &Tool) -> Cow<'a, ToolCall> {
    let mut call = Cow::Borrowed(call);
    if let Some(&Value::Bool(raw)) = call.kwargs.get("raw")
        && !call.lenient
        && tool.parameters().listed.iter().all(|parameter| parameter.name != "raw")
    {
        call.to_mut().kwargs.shift_remove("raw");
        call.to_mut().raw = raw;
    }
    call
}

fn resource_value(mut result: Value) -> CellValue {
    match result.get_mut("contents").and_then(Value::as_array_mut).map(std::mem::take) {
        Some(parts) => CellValue::several(parts.into_iter().map(|part| CellValue::content("resource", part)).collect()),
        None => CellValue::received(result),
    }
}
