//! Hides the values of granted variables in what peers are told. A cell's printed output has lost them already, since it
//! comes in pieces and is cut to length.

use crate::protocol::{Event, Notice, RawBytes, ScriptNotice};
use crate::util::secrets::{self, GrantedFilter, hide_granted};

/// For one peer's notices, in order.
#[derive(Default)]
pub struct NoticeFilter {
    /// A script gets its two streams as they were written.
    output: GrantedFilter,
    errors: GrantedFilter,
}

impl NoticeFilter {
    pub fn hide(&mut self, notices: Vec<Notice>) -> Vec<Notice> {
        if secrets::granted().is_none() {
            return notices;
        }
        let output = |bytes| Notice::Script(ScriptNotice::Output(RawBytes(bytes)));
        let errors = |bytes| Notice::Script(ScriptNotice::ErrorOutput(RawBytes(bytes)));
        let mut hidden = Vec::new();
        for notice in notices {
            match notice {
                Notice::Script(ScriptNotice::Output(bytes)) => hidden.push(output(self.output.push_bytes(&bytes.0))),
                Notice::Script(ScriptNotice::ErrorOutput(bytes)) => {
                    hidden.push(errors(self.errors.push_bytes(&bytes.0)))
                }
                Notice::Script(_) | Notice::Event(Event::Finished { .. }) => {
                    hidden.extend([output(self.output.finish().into()), errors(self.errors.finish().into())]);
                    hidden.extend(without_granted_values(notice));
                }
                _ => hidden.extend(without_granted_values(notice)),
            }
        }
        hidden.retain(|notice| {
            !matches!(notice, Notice::Script(ScriptNotice::Output(bytes) | ScriptNotice::ErrorOutput(bytes)) if bytes.0.is_empty())
        });
        hidden
    }
}

/// `None` if nothing of it can be shown.
fn without_granted_values(mut notice: Notice) -> Option<Notice> {
    match &mut notice {
        Notice::Event(event) => *event = secrets::known().redact_fields(event)?,
        Notice::Asked(question) => *question = secrets::known().redact_fields(question)?,
        Notice::Message(text) => *text = secrets::known().redact(text),
        Notice::Reply { reply, .. } => reply.text = secrets::known().redact(&reply.text),
        Notice::Names { names, .. } => {
            for name in names {
                name.detail = hide_granted(std::mem::take(&mut name.detail));
            }
        }
        _ => {}
    }
    Some(notice)
}
