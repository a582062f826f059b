//! The CustomResourceDefinitions of the four resources.

use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::{
    api::Kind,
    resources::{BackupSpec, BackupStatus, ClusterSpec, ClusterStatus, Observed, RestoreSpec, RestoreStatus},
    schema,
};

pub(super) fn definitions() -> Vec<Value> {
    let of_cluster = [
        ("Size", "integer", ".status.size"),
        ("Phase", "string", ".status.phase"),
        ("Ready", "string", ".status.ready"),
        ("Health", "string", ".status.health"),
    ];
    let available = ("Available", "string", ".status.conditions[?(@.type==\"Available\")].status");
    let reason = ("Reason", "string", ".status.reason");
    let of_backup = [
        ("Succeeded", "boolean", ".status.succeeded"),
        ("Last", "date", ".status.lastSuccessDate"),
        ("Reason", "string", ".status.Reason"),
    ];
    vec![
        definition::<ClusterSpec, ClusterStatus>(
            Kind::ETCD_CLUSTER,
            &[&of_cluster[..], &[available, reason]].concat(),
        ),
        definition::<ClusterSpec, ClusterStatus>(Kind::CLUSTER, &[&of_cluster[..], &[reason]].concat()),
        definition::<BackupSpec, BackupStatus>(Kind::ETCD_BACKUP, &of_backup),
        definition::<RestoreSpec, RestoreStatus>(Kind::ETCD_RESTORE, &[of_cluster[1], reason]),
    ]
}

fn definition<Spec: JsonSchema, Status: JsonSchema>(kind: Kind, columns: &[(&str, &str, &str)]) -> Value {
    let columns = columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp")]);
    let columns =
        Vec::from_iter(columns.map(|(name, of, path)| json!({"name": name, "type": of, "jsonPath": path})));
    let mut subresources = json!({"status": {}});
    let mut names = json!({"kind": kind.name, "plural": kind.plural, "singular": kind.name.to_lowercase()});
    if Kind::CLUSTERS.contains(&kind) {
        subresources["scale"] = json!({
            "specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size", "labelSelectorPath": ".status.selector",
        });
    }
    if kind == Kind::ETCD_CLUSTER {
        names["shortNames"] = json!(["etcd"]);
    }
    let fields =
        json!({"spec": schema::of_spec::<Spec>(), "status": schema::of_status::<Observed<Status>>()});
    let schema = json!({"type": "object", "properties": fields, "required": ["spec"]});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", kind.plural, kind.group)},
        "spec": {
            "group": kind.group, "names": names, "scope": "Namespaced",
            "versions": [{
                "name": kind.version, "served": true, "storage": true, "subresources": subresources,
                "additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// A line for each field: its path, and its keywords in order.
    fn describe(path: &str, schema: &Value, lines: &mut BTreeSet<String>) {
        let mut keywords = schema.as_object().unwrap().clone();
        if let Some(Value::Object(fields)) = keywords.remove("properties") {
            fields.iter().for_each(|(name, field)| describe(&format!("{path}.{name}"), field, lines));
        }
        if let Some(item) = keywords.remove("items") {
            describe(&format!("{path}[]"), &item, lines);
        }
        assert!(
            keywords.remove("format").is_none_or(|format| format == "int64" || format == "double"),
            "{path}"
        );
        assert!(keywords["type"].is_string(), "{path}");
        keywords.sort_keys();
        lines.insert(format!("{path} {}", Value::Object(keywords)));
    }

    fn describe_all(part: &str) -> BTreeSet<String> {
        let mut lines = BTreeSet::new();
        for definition in definitions() {
            let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part];
            // The two kinds of cluster must give the same lines.
            let kind = definition["spec"]["names"]["kind"].as_str().unwrap();
            describe(kind.trim_start_matches("Etcd"), schema, &mut lines);
        }
        lines
    }

    /// A field that is dropped or narrowed would refuse manifests that are in use.
    #[test]
    fn the_specs_have_the_listed_fields() {
        let listed = BTreeSet::from_iter(include_str!("spec-fields.txt").lines().map(str::to_owned));
        let differences = Vec::from_iter(describe_all("spec").symmetric_difference(&listed).cloned());
        assert!(differences.is_empty(), "{differences:#?}");
    }

    #[test]
    fn a_status_may_hold_what_an_earlier_operator_has_written() {
        let lines = describe_all("status");
        assert!(lines.contains(r#"Cluster.phase {"type":"string"}"#));
        assert!(lines.contains(r#"Backup.observedGeneration {"type":"integer"}"#));
        for line in lines.iter().filter(|line| line.contains(r#""type":"object""#)) {
            assert!(line.contains("x-kubernetes-preserve-unknown-fields"), "{line}");
        }
    }
}
