//! The session's questions as a client's forms, and what their answers mean.

use serde_json::{Value, json};

use crate::protocol::{Decision, Op, Question, Subject};

const SCOPES: [(&str, &str); 4] = [
    ("call", "This call"),
    ("cell", "Every call of this tool in this cell"),
    ("session", "This tool, until the session ends"),
    ("workspace", "This tool, always in this workspace"),
];

pub fn form_for(subject: &Subject) -> Option<Value> {
    // It is required and has no default, because some clients accept a form by themselves, with its defaults.
    let allow = json!({"type": "boolean", "title": "Allow"});
    let (message, properties) = match subject {
        Subject::Approval { call, arguments, reason, grant } => {
            let offered = SCOPES.into_iter().filter(|(scope, _)| *scope != "workspace" || grant.is_some());
            let (scopes, titles): (Vec<_>, Vec<_>) = offered.unzip();
            let scope =
                json!({"type": "string", "title": "For", "enum": scopes, "enumNames": titles, "default": "call"});
            let message = format!(
                "Allow the call {call} with these arguments?\n{arguments}\n\
                You are asked because {reason}. Declining refuses this tool for the rest of the cell."
            );
            (message, json!({"allow": allow, "scope": scope}))
        }
        Subject::Grant { grants } => {
            let meanings: Vec<_> = grants.iter().map(|grant| grant.meaning()).collect();
            let remember = json!({
                "type": "boolean",
                "title": "Remember for this workspace",
                "description": "Otherwise it lasts until this session ends.",
                "default": false,
            });
            let message = format!("May sandbook's cells {}?", meanings.join(", and "));
            (message, json!({"allow": allow, "remember": remember}))
        }
        Subject::Form { .. } | Subject::Input { .. } | Subject::Value { .. } | Subject::Cell { .. } => return None,
    };
    let schema = json!({"type": "object", "properties": properties, "required": ["allow"]});
    Some(json!({"mode": "form", "message": message, "requestedSchema": schema}))
}

/// `answer` is the result of `elicitation/create`, or null if there was none.
pub fn is_yes(answer: &Value) -> bool {
    answer["action"] == "accept" && answer["content"]["allow"] == true
}

pub fn op_for_answer(Question { id, about, .. }: &Question, answer: &Value) -> Op {
    let question = *id;
    let content = &answer["content"];
    if answer["action"] == "decline" {
        return Op::DecideForCell { question, decision: Decision::Refused };
    }
    if answer["action"] == "accept" && content["allow"] == false {
        return Op::Decide { question, decision: Decision::Refused };
    }
    if !is_yes(answer) {
        return Op::DecideForCell { question, decision: Decision::Unattended };
    }
    match (about, content["scope"].as_str()) {
        (Subject::Grant { grants }, _) => Op::Allow { grants: grants.clone(), remember: content["remember"] == true },
        (Subject::Approval { grant: Some(grant), .. }, Some(scope @ ("session" | "workspace"))) => {
            Op::Allow { grants: vec![grant.clone()], remember: scope == "workspace" }
        }
        (_, Some("session")) => Op::Decide { question, decision: Decision::AllowedForSession },
        (_, Some("cell")) => Op::DecideForCell { question, decision: Decision::Allowed },
        _ => Op::Decide { question, decision: Decision::Allowed },
    }
}
