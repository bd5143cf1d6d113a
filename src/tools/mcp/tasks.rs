//! Waits for a call that a server runs as a task. Protocol 2025-11-25 has tasks, and 2026-07-28 has others, in an
//! extension.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Map, Value};

use super::connection::Connection;
use crate::tools::failure::Failure;
use crate::tools::source::ElicitationSender;

const USUAL_INTERVAL_MS: f64 = 500.0;
const MIN_INTERVAL_MS: f64 = 10.0;
const MAX_INTERVAL_MS: f64 = 60_000.0;
/// Servers suggest seconds for tasks that take far less. So the pauses start at this, and double up to the suggestion.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Dropping it cancels the task, unless that has ended.
struct RunningTask<'a> {
    connection: &'a Connection,
    id: Map<String, Value>,
    has_ended: bool,
}

/// Whether the tool refuses a call that does not ask for a task.
pub fn is_required_by(definition: &Value) -> bool {
    definition["execution"]["taskSupport"] == "required"
}

/// The call's own result. That is `answer`, unless it tells of a task.
pub async fn outcome(
    connection: &Connection,
    answer: Value,
    elicitations: &ElicitationSender,
) -> Result<Value, Failure> {
    let is_of_extension = answer["resultType"] == "task";
    let state = match &answer["task"]["taskId"] {
        _ if is_of_extension => &answer,
        Value::String(_) if answer["content"][0].is_null() && answer["structuredContent"].is_null() => &answer["task"],
        _ => return Ok(answer),
    };
    let id = Map::from_iter([("taskId".into(), state["taskId"].clone())]);
    let mut task = RunningTask { connection, id, has_ended: false };
    // The call has arrived, and must not be sent again whatever becomes of these requests.
    task.wait(is_of_extension, elicitations).await.map_err(|failure| match failure {
        Failure::Unread(_) | Failure::Unauthorized { .. } => Failure::Broken(format!("{failure}, while its task ran")),
        other => other,
    })
}

impl RunningTask<'_> {
    async fn wait(&mut self, is_of_extension: bool, elicitations: &ElicitationSender) -> Result<Value, Failure> {
        let mut answered = HashSet::new();
        let mut longest_pause = FIRST_PAUSE;
        loop {
            let mut state = self.connection.send("tasks/get", self.id.clone()).await?;
            let status = state["status"].as_str().unwrap_or_default().to_owned();
            self.has_ended = !["working", "input_required"].contains(&status.as_str());
            let reason = state["statusMessage"].as_str().map(|words| format!(": {words}")).unwrap_or_default();
            match status.as_str() {
                "working" => {}
                "cancelled" => return Err(Failure::Broken(format!("its task was cancelled{reason}"))),
                // This request brings the task's questions, and is answered when the task ends.
                "completed" | "failed" | "input_required" if !is_of_extension => {
                    let result = self.connection.send("tasks/result", self.id.clone()).await;
                    self.has_ended = true;
                    return match result {
                        Ok(mut result) if status == "failed" => {
                            result["isError"] = true.into();
                            Ok(result)
                        }
                        Err(error) if status == "failed" => {
                            Err(Failure::Broken(format!("its task failed{reason} ({error})")))
                        }
                        other => other,
                    };
                }
                "completed" if state["result"].is_object() => return Ok(state["result"].take()),
                "failed" if state["error"].is_null() => {
                    return Err(Failure::Broken(format!("its task failed{reason}")));
                }
                "failed" => return Err(Failure::answered(&state["error"])),
                "input_required" => {
                    let mut requests = state["inputRequests"].as_object().cloned().unwrap_or_default();
                    requests.retain(|key, _| answered.insert(key.clone()));
                    self.answer(&requests, elicitations).await?;
                }
                _ => return Err(Failure::unreadable("it is no state of a task", state.to_string().as_bytes())),
            }
            let suggested = state["pollIntervalMs"].as_f64().or(state["pollInterval"].as_f64());
            let milliseconds = suggested.unwrap_or(USUAL_INTERVAL_MS).clamp(MIN_INTERVAL_MS, MAX_INTERVAL_MS);
            tokio::time::sleep(Duration::from_millis(milliseconds as u64).min(longest_pause)).await;
            longest_pause = longest_pause.saturating_mul(2);
        }
    }

    async fn answer(&self, requests: &Map<String, Value>, elicitations: &ElicitationSender) -> Result<(), Failure> {
        if requests.is_empty() {
            return Ok(());
        }
        let mut params = self.id.clone();
        params.insert("inputResponses".into(), self.connection.answers_to(requests, Some(elicitations)).await?);
        self.connection.send("tasks/update", params).await.map(drop)
    }
}

impl Drop for RunningTask<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            self.connection.send_in_background("tasks/cancel", std::mem::take(&mut self.id));
        }
    }
}
