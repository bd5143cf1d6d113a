//! Matches a server's replies with the requests that wait, on every transport.
//!
//! rmcp drops a reply that does not fit its types, and those fields of a result that it does not know. So the
//! outcome of a call waits here, and rmcp gets a well-formed stand-in that wakes the caller.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use rmcp::ErrorData;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorCode, JsonRpcMessage, RequestId,
    ServerJsonRpcMessage, ServerResult,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::message::{self, Channel, Message, Outcome};
use crate::tools::failure::Failure;
use crate::tools::log::Log;
use crate::util::locked;

/// Who needs a request's result.
#[derive(Clone, Copy, PartialEq)]
enum Recipient {
    Caller,
    Rmcp,
    /// rmcp learns from the list of tools which arguments go into HTTP headers.
    Both,
}

pub struct Inbox {
    log: Arc<Log>,
    requests: Mutex<Requests>,
}

#[derive(Default)]
struct Requests {
    waiting: BTreeMap<i64, Recipient>,
    outcomes: HashMap<i64, Outcome>,
    /// Failures without an id. They belong to requests that still wait, up to `newest_candidate`.
    unmatched_failures: Vec<Failure>,
    newest_candidate: i64,
    /// From the handshake's last notification until the next reply.
    awaits_first_reply: bool,
    cancellations: usize,
}

pub fn number_of(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => Some(*number),
        RequestId::String(_) => None,
    }
}

impl Inbox {
    pub fn new(log: Arc<Log>) -> Arc<Self> {
        Arc::new(Self { log, requests: Mutex::default() })
    }

    /// Takes note of a message that is about to go out, and gives it as JSON.
    pub fn prepare_to_send(&self, message: &ClientJsonRpcMessage) -> serde_json::Result<Vec<u8>> {
        let json = serde_json::to_vec(message)?;
        self.log.sent(&json);
        let mut requests = locked(&self.requests);
        match message {
            JsonRpcMessage::Request(request) => {
                let recipient = match &request.request {
                    ClientRequest::CustomRequest(custom) if custom.method == "tools/list" => Recipient::Both,
                    ClientRequest::CustomRequest(_) => Recipient::Caller,
                    ClientRequest::InitializeRequest(_) | ClientRequest::DiscoverRequest(_) => Recipient::Rmcp,
                    // A subscription waits for nothing.
                    _ => return Ok(json),
                };
                requests.waiting.extend(number_of(&request.id).map(|id| (id, recipient)));
            }
            JsonRpcMessage::Notification(notice) => match &notice.notification {
                ClientNotification::InitializedNotification(_) => requests.awaits_first_reply = true,
                ClientNotification::CancelledNotification(cancelled) => {
                    requests.cancellations += 1;
                    cancelled.params.request_id.as_ref().and_then(|id| requests.take(id));
                }
                _ => {}
            },
            _ => {}
        }
        Ok(json)
    }

    /// A request's outcome, if it came. It waits no longer.
    pub fn take(&self, id: &RequestId) -> Option<Outcome> {
        locked(&self.requests).take(id)
    }

    /// Reads a line, a body or an event. `owner` is the request that it answers, if the transport knows.
    pub fn read(&self, bytes: &[u8], channel: Channel, owner: Option<i64>) -> Vec<ServerJsonRpcMessage> {
        self.log.received(bytes);
        let own = |message| match (message, owner) {
            (Message::Reply { id, outcome }, Some(_)) if id != owner => {
                let outcome = outcome.and_then(|_| Err(Failure::unreadable("it has another request's id", bytes)));
                Message::Reply { id: owner, outcome }
            }
            (message, _) => message,
        };
        message::read(bytes, channel).into_iter().flat_map(|message| self.accept(own(message))).collect()
    }

    pub fn accept(&self, message: Message) -> Vec<ServerJsonRpcMessage> {
        match message {
            Message::FromServer(value) => {
                if value["method"] == "notifications/tools/list_changed" {
                    self.log.list_changes.fetch_add(1, Ordering::Relaxed);
                }
                typed(&value).into_iter().collect()
            }
            Message::Reply { id, outcome } => {
                let mut requests = locked(&self.requests);
                let mut stand_ins = Vec::new();
                match (id, outcome) {
                    (Some(id), outcome) => stand_ins.push(requests.answer(id, outcome)),
                    (None, Err(failure)) => requests.add_unmatched_failure(failure),
                    (None, Ok(_)) => {}
                }
                stand_ins.extend(requests.match_failures());
                stand_ins
            }
        }
    }

    /// Fails one request, or without an `owner` all that wait.
    pub fn fail(&self, owner: Option<i64>, failure: &Failure) -> Vec<ServerJsonRpcMessage> {
        let mut requests = locked(&self.requests);
        let failed: Vec<_> = requests.waiting.keys().copied().filter(|&id| owner.is_none_or(|own| own == id)).collect();
        failed.into_iter().map(|id| requests.answer(id, Err(failure.clone()))).collect()
    }
}

impl Requests {
    fn take(&mut self, id: &RequestId) -> Option<Outcome> {
        let id = number_of(id)?;
        // A stray failure may have been this one's, and must not fall on another.
        if self.waiting.remove(&id).is_some() && id <= self.newest_candidate {
            self.unmatched_failures.pop();
        }
        self.outcomes.remove(&id)
    }

    fn answer(&mut self, id: i64, outcome: Outcome) -> ServerJsonRpcMessage {
        self.awaits_first_reply = false;
        let recipient = self.waiting.remove(&id).unwrap_or(Recipient::Rmcp);
        let stand_in = match &outcome {
            Ok(result) => {
                let result = if recipient == Recipient::Caller { None } else { typed(result) };
                JsonRpcMessage::response(result.unwrap_or(ServerResult::empty(())), RequestId::Number(id))
            }
            Err(failure) => {
                let code = if let Failure::Answered { code, .. } = failure { *code } else { ErrorCode::PARSE_ERROR };
                JsonRpcMessage::error(ErrorData::new(code, failure.to_string(), None), Some(RequestId::Number(id)))
            }
        };
        if recipient != Recipient::Rmcp {
            self.outcomes.insert(id, outcome);
        }
        stand_in
    }

    /// Some servers answer a notification that they do not know with such an error, and serve on.
    fn add_unmatched_failure(&mut self, failure: Failure) {
        match failure {
            Failure::Answered { .. } if self.awaits_first_reply => self.awaits_first_reply = false,
            Failure::Answered { code: ErrorCode::METHOD_NOT_FOUND, .. } if self.cancellations > 0 => {
                self.cancellations -= 1;
            }
            _ => {
                if let Some((&newest, _)) = self.waiting.last_key_value() {
                    self.newest_candidate = newest;
                    self.unmatched_failures.push(failure);
                }
            }
        }
    }

    /// By elimination: once the other candidates have had their own replies.
    fn match_failures(&mut self) -> Vec<ServerJsonRpcMessage> {
        let candidates = || self.waiting.range(..=self.newest_candidate).map(|entry| *entry.0);
        if self.unmatched_failures.is_empty() || candidates().nth(self.unmatched_failures.len()).is_some() {
            return Vec::new();
        }
        let candidates: Vec<_> = candidates().collect();
        let unmatched_failures = std::mem::take(&mut self.unmatched_failures);
        candidates.into_iter().zip(unmatched_failures).map(|(id, failure)| self.answer(id, Err(failure))).collect()
    }
}

/// By way of text, from which rmcp reads numbers of any size.
fn typed<T: DeserializeOwned>(value: &Value) -> Option<T> {
    serde_json::from_str(&value.to_string()).ok()
}
