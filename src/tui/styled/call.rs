//! A tool call in words.

use std::time::Duration;

use serde_json::{Map, Value};

use crate::protocol::{Answer, Call, Callee, Decision};
use crate::util::python_syntax::literal;
use crate::util::text;

const MAX_PARSED: usize = 32 << 10;

pub fn has_failed(call: &Call) -> bool {
    matches!(call.answer, Some(Answer::Error(_)))
}

pub fn outcome(call: &Call) -> String {
    match (call.decision, call.micros) {
        (Some(Decision::Denied), _) => "denied".into(),
        (Some(Decision::Refused | Decision::Unattended), _) => "refused".into(),
        (Some(Decision::Withdrawn), _) => "withdrawn".into(),
        (_, Some(micros)) => text::duration(Duration::from_micros(micros)),
        (_, None) => "waiting".into(),
    }
}

/// Long arguments stay JSON, which need not be parsed for every frame.
pub fn keywords(call: &Call) -> String {
    let start = &call.arguments[..call.arguments.floor_char_boundary(MAX_PARSED)];
    let Ok(fields) = serde_json::from_str::<Map<_, _>>(start) else { return start.into() };
    fields.iter().map(|(name, value)| format!("{name}={}", literal(value))).collect::<Vec<_>>().join(", ")
}

/// A line that makes the call again. `None` if the screen does not hold all of its arguments.
pub fn as_python(call: &Call) -> Option<String> {
    let Callee::Tool { server, tool } = &call.callee else { return None };
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    let [server, tool] = [server, tool].map(|name| literal(&name.as_str().into()));
    Some(format!("await runtime.call_tool({server}, {tool}, {})", literal(&arguments)))
}

/// What the server answered, as far as the screen holds it.
pub fn answer_text(call: &Call) -> &str {
    match &call.answer {
        Some(Answer::Value(text) | Answer::Text(text)) => text,
        Some(Answer::Error(text) | Answer::Abridged { head: text, .. }) => text,
        None => "",
    }
}
