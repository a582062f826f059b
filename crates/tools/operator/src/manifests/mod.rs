//! What `quorate operator manifests` prints.

mod definitions;
mod monitoring;

use serde_json::{Value, json};

use crate::{
    Error, OPERATOR_NAME as NAME,
    api::Kind,
    pod::{NODE_LABEL, Policy},
    scope::Scope,
};

const RBAC: &str = "rbac.authorization.k8s.io";
const PROBE_PORT: u16 = 8080;

pub struct Installation {
    /// Where the operator itself runs.
    pub namespace: String,
    pub image: String,
    /// The only namespaces that it serves and has rights in. Empty for all.
    pub served: Vec<String>,
    /// Whether to add resources for the Prometheus operator.
    pub is_monitored: bool,
}

impl Installation {
    /// YAML for `kubectl apply`, with each object after those that it needs.
    pub fn manifests(&self) -> Result<String, Error> {
        let metadata = json!({"name": NAME, "namespace": self.namespace});
        let mut objects = definitions::definitions();
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}));
        objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        for scope in Scope::of(&self.served) {
            let mut local = election_rules();
            match scope {
                Scope::Everywhere => {
                    objects.extend(self.grant("ClusterRole", json!({"name": NAME}), rules()))
                }
                Scope::Namespace(_) => local.extend(rules()),
            }
            objects.extend(self.grant(
                "Role",
                json!({"name": NAME, "namespace": scope.lease_namespace()}),
                local,
            ));
        }
        objects.push(self.deployment(&metadata));
        objects.push(json!({
            "apiVersion": Kind::BUDGET.api_version(), "kind": Kind::BUDGET.name, "metadata": metadata,
            "spec": {"selector": {"matchLabels": labels()}, "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"},
        }));
        if self.is_monitored {
            objects.extend(monitoring::objects(&self.namespace, &labels(), &self.served)?);
        }
        let documents =
            objects.iter().map(|object| serde_saphyr::to_string(object).map(|text| format!("---\n{text}")));
        documents.collect::<Result<_, _>>().map_err(|error| Error::failed("write YAML", error))
    }

    /// A role, and its binding to the operator.
    fn grant(&self, kind: &str, metadata: Value, rules: Vec<Value>) -> [Value; 2] {
        let version = format!("{RBAC}/v1");
        let binding = json!({
            "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": self.namespace}],
        });
        [json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}), binding]
    }

    fn deployment(&self, metadata: &Value) -> Value {
        let (policy, labels, image) = (Policy::default(), labels(), &self.image);
        let mut arguments = vec![
            "operator".into(),
            format!("--image={image}"),
            format!("--listen-metrics-urls=http://0.0.0.0:{PROBE_PORT}"),
        ];
        arguments.extend(self.served.iter().map(|name| format!("--watch-namespace={name}")));
        let mut container = policy.container("operator", image, &arguments);
        let probe = |path: &str| json!({"httpGet": {"path": path, "port": "metrics"}, "periodSeconds": 5, "timeoutSeconds": 5, "failureThreshold": 6});
        (container["livenessProbe"], container["readinessProbe"]) = (probe("/livez"), probe("/readyz"));
        container["ports"] = json!([{"name": "metrics", "containerPort": PROBE_PORT}]);
        container["resources"] = json!({"requests": {"cpu": "20m", "memory": "64Mi"}});
        let apart = json!({"labelSelector": {"matchLabels": labels}, "topologyKey": NODE_LABEL});
        let mut spec = policy.spec();
        spec["affinity"] = json!({"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]}});
        (spec["serviceAccountName"], spec["automountServiceAccountToken"]) = (NAME.into(), true.into());
        spec["containers"] = json!([container]);
        // The old pods go first, since new ones that serve other namespaces take other leases. `Recreate` would wait for ever
        // for a pod on a dead node.
        let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}});
        // Two, since the node that takes a member with it may take the operator too.
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
            "spec": {
                "replicas": 2, "strategy": strategy, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        })
    }
}

/// Of the operator's own pods. The members' network policy admits it by these.
pub(crate) fn labels() -> Value {
    json!({"app.kubernetes.io/name": NAME})
}

fn rule(group: &str, resources: &[&str], verbs: &str) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": Vec::from_iter(verbs.split(' '))})
}

fn rules() -> Vec<Value> {
    let mut rules = vec![
        rule("", &["pods"], "get list watch create patch delete"),
        rule("", &["persistentvolumeclaims"], "get list create patch delete"),
        rule("", &["pods/eviction", "events"], "create"),
        rule("", &["pods/status"], "patch"),
        rule(Kind::NETWORK_POLICY.group, &[Kind::NETWORK_POLICY.plural], "get create patch delete"),
        rule("", &["services"], "get create patch"),
        rule("", &["configmaps", "secrets"], "get create update"),
        rule(Kind::BUDGET.group, &[Kind::BUDGET.plural], "get create patch"),
    ];
    for kind in Kind::CUSTOM {
        rules.push(rule(kind.group, &[kind.plural], "get list watch"));
        rules.push(rule(kind.group, &[&format!("{}/status", kind.plural)], "update"));
    }
    rules
}

/// The right to create cannot be limited to a name.
fn election_rules() -> Vec<Value> {
    let mut own = rule(Kind::LEASE.group, &[Kind::LEASE.plural], "get update");
    own["resourceNames"] = json!([NAME]);
    vec![own, rule(Kind::LEASE.group, &[Kind::LEASE.plural], "create")]
}
