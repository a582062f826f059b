//! What `quorate operator manifests` prints.

mod definitions;

use serde_json::{Value, json};

use crate::{
    Error,
    api::Kind,
    leadership::{LEASE_NAME, LEASE_NAMESPACE},
    pod::{NODE_LABEL, Policy},
};

const NAME: &str = "quorate-operator";
const RBAC: &str = "rbac.authorization.k8s.io";

/// YAML for `kubectl apply`, with each object after those that it needs.
pub fn manifests(namespace: &str, image: &str) -> Result<String, Error> {
    let metadata = json!({"name": NAME, "namespace": namespace});
    let mut objects = definitions::definitions();
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    let roles = [
        ("ClusterRole", json!({"name": NAME}), rules()),
        ("Role", json!({"name": NAME, "namespace": LEASE_NAMESPACE}), election_rules()),
    ];
    for (kind, metadata, rules) in roles {
        let version = format!("{RBAC}/v1");
        objects.push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}));
        objects.push(json!({
            "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        }));
    }
    objects.push(deployment(metadata, image));
    let documents =
        objects.iter().map(|object| serde_saphyr::to_string(object).map(|text| format!("---\n{text}")));
    documents.collect::<Result<_, _>>().map_err(|error| Error::failed("write YAML", error))
}

fn rule(group: &str, resources: &[&str], verbs: &str) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": Vec::from_iter(verbs.split(' '))})
}

fn rules() -> Value {
    let mut rules = vec![
        rule("", &["pods"], "get list watch create patch delete"),
        rule("", &["persistentvolumeclaims"], "get list create patch delete"),
        rule("", &["pods/eviction", "events"], "create"),
        rule("", &["services"], "get create patch"),
        rule("", &["configmaps", "secrets"], "get create update"),
        rule(Kind::BUDGET.group, &[Kind::BUDGET.plural], "get create patch"),
    ];
    for kind in Kind::CUSTOM {
        rules.push(rule(kind.group, &[kind.plural], "get list watch"));
        rules.push(rule(kind.group, &[&format!("{}/status", kind.plural)], "update"));
    }
    rules.into()
}

/// The right to create cannot be limited to a name.
fn election_rules() -> Value {
    let mut own = rule(Kind::LEASE.group, &[Kind::LEASE.plural], "get update");
    own["resourceNames"] = json!([LEASE_NAME]);
    json!([own, rule(Kind::LEASE.group, &[Kind::LEASE.plural], "create")])
}

fn deployment(metadata: Value, image: &str) -> Value {
    let (policy, labels) = (Policy::default(), json!({"app.kubernetes.io/name": NAME}));
    let mut container = policy.container("operator", image, &["operator".into(), format!("--image={image}")]);
    container["resources"] = json!({"requests": {"cpu": "20m", "memory": "64Mi"}});
    let apart = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": NODE_LABEL});
    let mut spec = policy.spec();
    spec["affinity"] = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}});
    (spec["serviceAccountName"], spec["automountServiceAccountToken"]) = (NAME.into(), true.into());
    spec["containers"] = json!([container]);
    // Two, since the node that takes a member with it may take the operator too.
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
        "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}},
    })
}
