//! What members' pods and backups' pods share: where and how they run, and what has become of them.

use std::collections::BTreeMap;

use chrono::Utc;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    api::{is_deleted, items, text, time},
    schema::AnyObject,
};

const PROGRAM: &str = "/usr/local/bin/quorate";
pub(crate) const NODE_LABEL: &str = "kubernetes.io/hostname";
/// The user that the image runs as.
const USER_ID: u32 = 65532;

/// `spec.pod`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Policy {
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    #[schemars(with = "AnyObject")]
    affinity: Value,
    pub(crate) anti_affinity: bool,
    #[schemars(with = "Vec<AnyObject>")]
    pub(crate) etcd_env: Vec<Value>,
    #[schemars(with = "AnyObject")]
    pub(crate) persistent_volume_claim_spec: Value,
    #[serde(rename = "ClusterDomain")]
    pub(crate) cluster_domain: String,
    #[schemars(with = "AnyObject")]
    resources: Value,
    #[schemars(with = "AnyObject")]
    security_context: Value,
    #[serde(flatten)]
    passed_on: PassedOn,
    /// This and the next have no effect. They set up the earlier operator's init container, which waited for DNS.
    busybox_image: String,
    #[serde(rename = "DNSTimeoutInSecond")]
    dns_timeout_in_second: u64,
}

/// The fields of `spec.pod` that are copied into a pod's spec as they are.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct PassedOn {
    node_selector: Option<BTreeMap<String, String>>,
    #[schemars(with = "Vec<AnyObject>")]
    tolerations: Option<Vec<Value>>,
    #[schemars(with = "Vec<AnyObject>")]
    topology_spread_constraints: Option<Vec<Value>>,
    priority_class_name: Option<String>,
    service_account_name: Option<String>,
    automount_service_account_token: Option<bool>,
    #[schemars(with = "Vec<AnyObject>")]
    image_pull_secrets: Option<Vec<Value>>,
}

impl Policy {
    /// A pod's spec, without its containers.
    pub(crate) fn spec(&self) -> Value {
        let restricted = json!({
            "runAsNonRoot": true, "runAsUser": USER_ID, "fsGroup": USER_ID, "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        });
        let mut context =
            if self.security_context.is_object() { self.security_context.clone() } else { restricted };
        // etcd's image ran as root, so manifests for it need not say who may write to the volume.
        if context["fsGroup"].is_null() && context["runAsUser"].is_null() {
            context["fsGroup"] = USER_ID.into();
        }
        // Service links are off, because members would take the variables of a Service called etcd for flags.
        let mut spec = json!({
            "securityContext": context,
            "affinity": self.affinity, "enableServiceLinks": false, "automountServiceAccountToken": false,
        });
        let passed_on = json!(self.passed_on);
        for (name, value) in passed_on.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            spec[name] = value.clone();
        }
        spec
    }

    pub(crate) fn container(&self, name: &str, image: &str, arguments: &[String]) -> Value {
        json!({
            "name": name, "image": image, "command": [PROGRAM], "resources": self.resources,
            "args": Vec::from_iter(arguments.iter().map(|argument| literally(argument))),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]},
            },
        })
    }
}

/// Escapes `text`, so that the kubelet expands no `$(VARIABLE)` in it.
pub(crate) fn literally(text: &str) -> String {
    text.replace('$', "$$")
}

/// Adds the volume to the pod's spec, unless it has it, and its mount to the container.
pub(crate) fn mount(spec: &mut Value, container: &mut Value, path: &str, mut source: Value) {
    let name = path.rsplit('/').next().unwrap_or_default();
    if items(&spec["volumes"]).iter().all(|volume| volume["name"] != name) {
        source["name"] = name.into();
        push(&mut spec["volumes"], source);
    }
    push(&mut container["volumeMounts"], json!({"name": name, "mountPath": path}));
}

pub(crate) fn secret_volume(name: &str) -> Value {
    json!({"secret": {"secretName": name}})
}

pub(crate) fn claim_volume(name: &str) -> Value {
    json!({"persistentVolumeClaim": {"claimName": name}})
}

pub(crate) fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(list) => list.push(item),
        None => *list = json!([item]),
    }
}

/// What the kubelet says of a pod.
#[derive(Clone, Debug, Default)]
pub(crate) struct Condition {
    pub(crate) is_ready: bool,
    pub(crate) is_running: bool,
    pub(crate) has_run: bool,
    /// Its init container runs.
    pub(crate) is_preparing: bool,
    /// It will never run again.
    pub(crate) is_finished: bool,
    pub(crate) is_terminating: bool,
    /// It should have ended by now, so its node is gone.
    pub(crate) is_overdue: bool,
    pub(crate) failed_inits: u64,
    /// Why it does not run, or empty.
    pub(crate) trouble: String,
}

impl Condition {
    pub(crate) fn of(pod: &Value) -> Self {
        let (status, is_terminating) = (&pod["status"], is_deleted(pod));
        let condition = |name: &str| items(&status["conditions"]).iter().find(|it| it["type"] == name);
        let (main, init) =
            (own_container(status, "containerStatuses"), own_container(status, "initContainerStatuses"));
        let is_running = !is_terminating && !main["state"]["running"].is_null();
        let failure = |container: &Value| {
            let ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
            let end = ends.into_iter().find(|end| !end.is_null()).filter(|end| end["exitCode"] != 0)?;
            let last = text(&end["message"]).trim().lines().last().unwrap_or(text(&end["reason"]));
            // A member's log is JSON.
            Some(last.parse::<Value>().unwrap_or_default()["msg"].as_str().unwrap_or(last).to_owned())
        };
        let unscheduled = condition("PodScheduled").map_or("", |it| text(&it["message"]));
        let waits = [init, main].map(|it| &it["state"]["waiting"]).map(|it| text(&it["message"]));
        let others = [text(&status["message"]), unscheduled].into_iter().chain(waits).map(str::to_owned);
        let mut troubles = failure(init).into_iter().chain(failure(main)).chain(others);
        Self {
            is_ready: is_running && condition("Ready").is_some_and(|it| it["status"] == "True"),
            is_running,
            has_run: ["running", "terminated"].iter().any(|state| !main["state"][state].is_null())
                || !main["lastState"]["terminated"].is_null(),
            is_preparing: !init["state"]["running"].is_null(),
            is_finished: ["Succeeded", "Failed"].contains(&text(&status["phase"])),
            is_terminating,
            is_overdue: time(&pod["metadata"]["deletionTimestamp"]).is_some_and(|due| due < Utc::now()),
            failed_inits: failure(init).map_or(0, |_| 1 + init["restartCount"].as_u64().unwrap_or_default()),
            trouble: troubles.find(|it| !is_running && !it.is_empty()).unwrap_or_default(),
        }
    }
}

/// The status of the operator's container in one of a pod's lists, to which webhooks may have added others.
pub(crate) fn own_container<'a>(status: &'a Value, list: &str) -> &'a Value {
    let is_own = |container: &&Value| ["etcd", "task"].contains(&text(&container["name"]));
    items(&status[list]).iter().find(is_own).unwrap_or(&Value::Null)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Any other field in the pod would change its digest, and restart every member.
    #[test]
    fn what_users_write_passes_through_and_nothing_is_added() {
        let given = json!({
            "nodeSelector": {"disk": "ssd"}, "tolerations": [{"ofALaterKubernetes": [1]}], "imagePullSecrets": [],
            "affinity": {"ofALaterKubernetes": {}}, "securityContext": {"runAsUser": 7}, "priorityClassName": "",
        });
        let mut expected = given.clone();
        (expected["enableServiceLinks"], expected["automountServiceAccountToken"]) =
            (false.into(), false.into());
        assert_eq!(serde_json::from_value::<Policy>(given).unwrap().spec(), expected);
    }

    #[test]
    fn the_trouble_of_a_pod_that_has_failed_is_its_last_words() {
        for last in ["cannot write", r#"{"level":"fatal","msg":"cannot write"}"#] {
            let end = json!({"terminated": {"exitCode": 1, "message": format!("starting\n{last}\n")}});
            let pod = json!({"status": {"containerStatuses": [{"name": "etcd", "lastState": end}]}});
            assert_eq!(Condition::of(&pod).trouble, "cannot write");
        }
    }

    #[test]
    fn a_pod_has_a_token_only_if_it_asks_for_one() {
        let field = "automountServiceAccountToken";
        let spec = |policy| serde_json::from_value::<Policy>(policy).unwrap().spec()[field].clone();
        assert_eq!([spec(json!({})), spec(json!({field: true}))], [false, true]);
    }
}
