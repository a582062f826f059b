//! The definitions of the four resources. They name every field, so that a mistyped one is refused and not ignored.

use serde_json::{Map, Value, json};

use crate::{
    api::Kind,
    cluster::{MOST_MEMBERS, MOST_VALIDITY_HOURS},
    pod::Policy,
};

pub(super) fn definitions() -> Vec<Value> {
    let of_cluster = [("Size", "integer", ".status.size"), ("Phase", "string", ".status.phase")];
    let available = ("Available", "string", ".status.conditions[?(@.type==\"Available\")].status");
    let reason = ("Reason", "string", ".status.reason");
    let of_backup = [
        ("Succeeded", "boolean", ".status.succeeded"),
        ("Last", "date", ".status.lastSuccessDate"),
        ("Reason", "string", ".status.Reason"),
    ];
    vec![
        definition(Kind::ETCD_CLUSTER, cluster(), &[&of_cluster[..], &[available, reason]].concat()),
        definition(Kind::CLUSTER, cluster(), &[&of_cluster[..], &[reason]].concat()),
        definition(Kind::ETCD_BACKUP, backup(), &of_backup),
        definition(Kind::ETCD_RESTORE, restore(), &[of_cluster[1], reason]),
    ]
}

fn definition(kind: Kind, spec: Value, columns: &[(&str, &str, &str)]) -> Value {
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
    let schema = requiring("spec", object([("spec", spec), ("status", anything())]));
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

fn cluster() -> Value {
    let member = object([("peerSecret clientSecret serverSecret", string())]);
    let tls = object([
        ("static", object([("member", member), ("operatorSecret", string())])),
        ("issued", object([("validityHours", between(1, MOST_VALIDITY_HOURS))])),
    ]);
    let snapshots = object([
        ("pod", pod()),
        ("storageType", string()),
        ("pv", object([("volumeSizeInMB", count()), ("storageClass", string())])),
        ("s3", object([("s3Bucket prefix awsSecret endpoint", string()), ("forcePathStyle", boolean())])),
        ("abs", object([("absContainer absSecret", string())])),
        ("backupIntervalInSecond maxBackups timeoutInSecond", count()),
        ("autoDelete cleanupBackupsOnClusterDelete", boolean()),
    ]);
    let spec = object([
        ("size", between(1, MOST_MEMBERS as u64)),
        ("version repository baseImage image rootSecret", string()),
        ("paused deleteVolumes", boolean()),
        ("pod", pod()),
        ("TLS", tls),
        ("recovery", json!({"type": "string", "enum": ["Never", "Survivor", "SurvivorOrBackup"]})),
        ("lostAfterSeconds", between(5, u32::MAX.into())),
        ("continuousBackup", continuous()),
        ("backup", snapshots),
        ("restore", object([("backupClusterName storageType", string())])),
        ("selfHosted", anything()),
    ]);
    requiring("size", spec)
}

fn pod() -> Value {
    let [selector, tolerations, spread, priority, account, token, pull_secrets] = Policy::PASSED_ON;
    let strings = json!({"type": "object", "additionalProperties": string()});
    object([
        (&format!("labels annotations {selector}")[..], strings),
        ("affinity resources persistentVolumeClaimSpec securityContext", anything()),
        (
            &format!("etcdEnv {tolerations} {spread} {pull_secrets}"),
            json!({"type": "array", "items": anything()}),
        ),
        (&format!("ClusterDomain busyboxImage {priority} {account}"), string()),
        (&format!("antiAffinity {token}"), boolean()),
        ("DNSTimeoutInSecond", count()),
    ])
}

fn backup() -> Value {
    let own = [
        ("etcdEndpoints", json!({"type": "array", "items": string()})),
        ("clientTLSSecret rootSecret storageType image", string()),
        ("backupPolicy", object([("timeoutInSecond backupIntervalInSecond maxBackups", count())])),
        ("pod", pod()),
    ];
    object(own.into_iter().chain(stores()))
}

fn restore() -> Value {
    let own = [
        ("etcdCluster", requiring("name", object([("name", string())]))),
        ("backupStorageType time history", string()),
        ("revision", count()),
        ("continuousBackup", continuous()),
    ];
    requiring("etcdCluster", object(own.into_iter().chain(stores())))
}

fn stores() -> [(&'static str, Value); 4] {
    [
        ("s3", object([("path awsSecret endpoint", string()), ("forcePathStyle", boolean())])),
        ("abs", object([("path absSecret", string())])),
        ("gcs", object([("path gcpSecret", string())])),
        ("oss", object([("path ossSecret endpoint", string())])),
    ]
}

fn continuous() -> Value {
    requiring("url", object([("url secret keySecret", string())]))
}

/// Fields of one type are given together, with spaces between their names.
fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let each = |(names, schema): (&'a str, Value)| {
        names.split(' ').map(move |name| (name.to_owned(), schema.clone()))
    };
    json!({"type": "object", "properties": Map::from_iter(fields.into_iter().flat_map(each))})
}

fn requiring(field: &str, mut object: Value) -> Value {
    object["required"] = json!([field]);
    object
}

/// The API server checks these when the operator rehearses a pod.
fn anything() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn string() -> Value {
    json!({"type": "string"})
}

fn boolean() -> Value {
    json!({"type": "boolean"})
}

fn count() -> Value {
    json!({"type": "integer", "format": "int64", "minimum": 0})
}

fn between(least: u64, most: u64) -> Value {
    json!({"type": "integer", "minimum": least, "maximum": most})
}
