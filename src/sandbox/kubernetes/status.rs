//! Reads the cluster's account of a pod. Each reason is worded to follow the pod's name.

use serde_json::Value;

use super::manifest::{CHECKER, REACHED};
use crate::sandbox::KILLED;
use crate::util::text;

const MAX_REASON: usize = 1000;

#[derive(Debug, PartialEq)]
pub enum Start {
    Done,
    Underway(String),
    /// It may yet go on.
    Stuck(String),
    Failed(String),
}

/// `event` is the latest about this pod. Some troubles, such as a network plugin's, are told nowhere else.
pub fn start(pod: &Value, event: Option<&Value>) -> Start {
    if let Some(reason) = ending(pod) {
        return Start::Failed(reason);
    }
    if pod["status"]["phase"] == "Running" {
        return Start::Done;
    }
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        return Start::Stuck(format!("cannot be scheduled ({})", reason(unscheduled)));
    }
    for container in containers(pod) {
        let waiting = &container["state"]["waiting"];
        let image = word(&container["image"]);
        match word(&waiting["reason"]) {
            "" | "ContainerCreating" | "PodInitializing" => {}
            trouble if trouble.contains("Image") => {
                return Start::Failed(format!("cannot pull the image {image} ({})", reason(waiting)));
            }
            _ => return Start::Stuck(format!("cannot start ({})", reason(waiting))),
        }
    }
    match event.filter(|event| event["reason"] != "FailedScheduling") {
        Some(event) if event["type"] == "Warning" => Start::Stuck(format!("cannot start ({})", reason(event))),
        Some(event) if event["reason"] == "Pulling" => Start::Underway(format!("waits ({})", word(&event["message"]))),
        _ => Start::Underway("is starting".into()),
    }
}

/// Why the pod is over, if it is.
pub fn ending(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let is_deleted = !pod["metadata"]["deletionTimestamp"].is_null();
    if !has_ended(pod) && !is_deleted {
        return None;
    }
    let failed = containers(pod).find(|container| container["state"]["terminated"]["exitCode"].as_i64() > Some(0));
    let failed = failed.map(|container| (word(&container["name"]), &container["state"]["terminated"]));
    Some(match (word(&status["reason"]), condition(pod, "DisruptionTarget", "True"), failed) {
        ("Evicted", ..) => format!("was evicted ({})", reason(status)),
        (_, Some(disruption), _) => format!("was evicted ({})", reason(disruption)),
        ("DeadlineExceeded", ..) => format!("has used up its --pod-lifetime ({})", reason(status)),
        ("", _, Some((_, end))) if end["reason"] == "OOMKilled" && !is_deleted => {
            "ran out of memory (OOMKilled)".into()
        }
        ("", ..) if is_deleted => "was deleted".into(),
        ("", _, Some((CHECKER, end))) if end["exitCode"] == REACHED => format!(
            "can reach the cluster's API service, so its network is open and it is refused. Run `kubectl apply \
             --namespace {} --filename deploy/kubernetes/network-policy.yaml`. If that is in place, the cluster's \
             network plugin does not enforce NetworkPolicy",
            word(&pod["metadata"]["namespace"])
        ),
        ("", _, Some((CHECKER, end))) => {
            format!("could not check its network, for which --image needs python3 ({})", reason(end))
        }
        ("", _, Some((_, end))) if end["exitCode"] == KILLED => format!("was killed ({})", reason(end)),
        ("", _, Some((_, end))) => format!("failed. Its image needs sh and timeout ({})", reason(end)),
        ("", ..) => "ended, because it had lost touch with sandbook".into(),
        _ => format!("was ended ({})", reason(status)),
    })
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(word(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

/// Of events that are listed in the order of their first occurrence.
pub fn latest(events: Vec<Value>) -> Option<Value> {
    events.into_iter().max_by(|one, other| word(&one["lastTimestamp"]).cmp(word(&other["lastTimestamp"])))
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn reason(of: &Value) -> String {
    let parts: Vec<_> =
        [word(&of["reason"]), word(&of["message"])].into_iter().filter(|part| !part.is_empty()).collect();
    // A container's message is whatever it chose to write.
    text::shorten(&text::one_line(&text::printable(&parts.join(": "))), MAX_REASON)
}

fn condition<'a>(pod: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    pod["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind && it["status"] == status)
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .filter_map(|list| pod["status"][list].as_array())
        .flatten()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The tests' cluster cannot bring these about.
    #[test]
    fn a_node_that_is_short_of_memory_or_kills_the_whole_container_is_named() {
        let failed = |why: Value, end: &str| {
            let container = json!({"name": "sandbox", "state": {"terminated": {"exitCode": 137, "reason": end}}});
            let status = json!({"phase": "Failed", "reason": why, "message": "Low\non memory.", "containerStatuses": [container]});
            ending(&json!({"status": status})).unwrap()
        };
        assert_eq!(failed("Evicted".into(), "Error"), "was evicted (Evicted: Low on memory.)");
        assert_eq!(failed("NodeShutdown".into(), "Error"), "was ended (NodeShutdown: Low on memory.)");
        assert_eq!(failed(Value::Null, "OOMKilled"), "ran out of memory (OOMKilled)");
    }

    #[test]
    fn a_warning_that_a_long_pull_followed_is_over() {
        let warning = json!({"type": "Warning", "reason": "FailedMount", "lastTimestamp": "2026-01-01T00:00:01Z"});
        let pull = json!({"reason": "Pulling", "message": "Pulling big", "lastTimestamp": "2026-01-01T00:00:02Z"});
        let after = |events| start(&json!({"status": {"phase": "Pending"}}), latest(events).as_ref());
        assert_eq!(after(vec![warning.clone()]), Start::Stuck("cannot start (FailedMount)".into()));
        assert_eq!(after(vec![pull, warning]), Start::Underway("waits (Pulling big)".into()));
    }
}
