//! What a mirror pod says about its static pod.

use serde_json::Value;

use super::yaml::{list, text};

#[derive(Debug, PartialEq)]
pub(crate) enum Condition {
    /// With what the kubelet is doing.
    Starting(String),
    /// One of its containers runs, which may be an init container.
    Running,
    Succeeded,
    Failed(String),
}

pub(crate) fn condition(mirror: &Value) -> Condition {
    let status = &mirror["status"];
    let explain = |it: &Value| format!("{}: {}", text(&it["reason"]), text(&it["message"]).trim());
    let containers = list(&status["initContainerStatuses"]).iter().chain(list(&status["containerStatuses"]));
    let mut doing = "the kubelet has not reported on it";
    for state in containers.map(|container| &container["state"]) {
        let (waiting, ended) = (&state["waiting"], &state["terminated"]);
        match text(&waiting["reason"]) {
            _ if state["running"].is_object() => return Condition::Running,
            _ if ended.is_object() && ended["exitCode"] != 0 => {
                return Condition::Failed(
                    last_words(text(&ended["message"])).unwrap_or_else(|| explain(ended)),
                );
            }
            "" => {}
            reason @ ("ContainerCreating" | "PodInitializing") => doing = reason,
            _ => return Condition::Failed(explain(waiting)),
        }
    }
    match text(&status["phase"]) {
        "Succeeded" => Condition::Succeeded,
        "Failed" => Condition::Failed(explain(status)),
        _ => Condition::Starting(doing.into()),
    }
}

/// The line of a failed container's output that says why. That is the last, except that etcd follows an unknown flag
/// with its usage.
fn last_words(output: &str) -> Option<String> {
    let lines = || output.lines().map(str::trim).filter(|line| !line.is_empty());
    let line = lines().find(|line| line.starts_with("flag provided but")).or_else(|| lines().next_back())?;
    Some(line.trim_start_matches("quorate: ").replace(char::is_control, " "))
}
