//! Declaring a tool's arguments, and reading them.

use std::time::Duration;

use rmcp::model::{Tool, object};
use serde_json::{Map, Value, json};

use crate::config::parse_seconds;

pub type Arguments = Map<String, Value>;

pub fn describe_tool(name: &'static str, description: &'static str, properties: Value, required: &[&str]) -> Tool {
    Tool::new(name, description, object(json!({"type": "object", "properties": properties, "required": required})))
}

fn optional_text<'a>(arguments: &'a Arguments, name: &str) -> anyhow::Result<Option<&'a str>> {
    match arguments.get(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => anyhow::bail!("The argument `{name}` must be a string."),
    }
}

/// Empty counts as left out.
pub fn nonempty_text<'a>(arguments: &'a Arguments, name: &str) -> anyhow::Result<Option<&'a str>> {
    Ok(optional_text(arguments, name)?.filter(|text| !text.is_empty()))
}

pub fn required_text<'a>(arguments: &'a Arguments, name: &str) -> anyhow::Result<&'a str> {
    optional_text(arguments, name)?.ok_or_else(|| anyhow::anyhow!("The argument `{name}` is missing."))
}

fn seconds_text(arguments: &Arguments, name: &str) -> Option<String> {
    let value = arguments.get(name).filter(|value| !value.is_null())?;
    Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

pub fn timeout_of(arguments: &Arguments) -> anyhow::Result<Option<Duration>> {
    let timeout = seconds_text(arguments, "timeout").as_deref().map(parse_seconds).transpose();
    timeout.map_err(|error| anyhow::anyhow!("The argument `timeout` is wrong: {error}."))
}

/// Zero is allowed: the cell starts, and the reply comes at once.
pub fn wait_of(arguments: &Arguments) -> anyhow::Result<Option<Duration>> {
    let parse = |text: String| if text.trim().parse() == Ok(0.0) { Ok(Duration::ZERO) } else { parse_seconds(&text) };
    let wait = seconds_text(arguments, "wait").map(parse).transpose();
    wait.map_err(|_| anyhow::anyhow!("The argument `wait` is wrong: use a number of seconds."))
}
