//! A member's pod and its claim.

use serde_json::{Value, json};

use super::{
    addresses::{CLIENT_PORT, PEER_PORT, PROBE_PORT},
    context::Cluster,
    objects::{CLUSTER, PEER_URL, SERVES},
    record::{self, Entry, STATE_KEY, Stage},
};
use crate::{
    api::{digest, text},
    owner::DIGEST,
    pod::{NODE_LABEL, claim_volume, mount, push, secret_volume},
    resources::Party,
    task::{DATA_DIR, Task, VOLUME_DIR},
};

/// By [`Party`]. These are the earlier operator's paths, which users' scripts expect.
const TLS_DIRS: [&str; 3] =
    ["/etc/etcdtls/member/peer-tls", "/etc/etcdtls/member/server-tls", "/etc/etcdtls/operator/etcd-tls"];

impl Cluster {
    /// The labels that the Services select pods by.
    pub(super) fn selector(&self) -> Value {
        json!({"app": "etcd", SERVES: self.name()})
    }

    /// [`Cluster::pod`] with `--initial-cluster` added. That flag is left out of the pod's digest, so that a change of
    /// members does not make every pod outdated.
    pub(super) fn pod_to_start(&self, entry: &Entry) -> Value {
        let (mut pod, addressing) = (self.pod(entry), &self.record.addressing);
        let members =
            if entry.stage == Stage::Restoring { vec![entry] } else { self.record.current().collect() };
        let urls =
            Vec::from_iter(members.iter().map(|it| format!("{}={}", it.name, addressing.peer_url(&it.name))));
        push(
            &mut pod["spec"]["containers"][0]["args"],
            format!("--initial-cluster={}", urls.join(",")).into(),
        );
        pod
    }

    /// The pod that the spec asks for. One that is being restored is in no Service and ships no backup, since it may
    /// yet be given up.
    pub(super) fn pod(&self, entry: &Entry) -> Value {
        let (policy, name, is_restoring) = (&self.spec.pod, &entry.name, entry.stage == Stage::Restoring);
        let backup = self.spec.continuous_backup.as_ref().filter(|_| !is_restoring);
        let mut arguments = self.arguments(name);
        arguments.extend(backup.map(|backup| format!("--backup-to={}", backup.url)));
        arguments.extend(backup.and_then(|backup| backup.key_flag()));

        let (mut spec, mut container) = (policy.spec(), policy.container("etcd", self.image(), &arguments));
        let volume = if entry.has_claim { claim_volume(name) } else { json!({"emptyDir": {}}) };
        mount(&mut spec, &mut container, VOLUME_DIR, volume.clone());
        for party in Party::ALL {
            if let Some(secret) = self.spec.secret(self.name(), party) {
                mount(&mut spec, &mut container, TLS_DIRS[party as usize], secret_volume(&secret));
            }
        }
        backup.iter().for_each(|backup| backup.equip(&mut spec, &mut container));
        container["env"] = self.environment();
        container["ports"] = json!([
            {"name": "client", "containerPort": CLIENT_PORT}, {"name": "server", "containerPort": PEER_PORT},
            {"name": "metrics", "containerPort": PROBE_PORT},
        ]);
        // `/livez` needs no quorum, so only a process that hangs is restarted: after two minutes, and not before it has
        // first answered, since a large store starts slowly.
        let alive = json!({"path": "/livez", "port": PROBE_PORT});
        container["startupProbe"] =
            json!({"httpGet": alive, "periodSeconds": 1, "timeoutSeconds": 5, "failureThreshold": 86400});
        container["livenessProbe"] =
            json!({"httpGet": alive, "periodSeconds": 10, "timeoutSeconds": 10, "failureThreshold": 12});
        // Without requests, a member is the first pod that a node starves or evicts.
        if container["resources"].is_null() {
            container["resources"] = json!({"requests": {"cpu": "100m", "memory": "128Mi"}});
        }
        container["readinessProbe"] = json!({"httpGet": {"path": "/readyz", "port": PROBE_PORT}, "periodSeconds": 2, "timeoutSeconds": 2});
        spec["containers"] = json!([container]);
        (spec["hostname"], spec["subdomain"]) = (name[..].into(), self.name().into());

        let mut labels = json!(policy.labels);
        (labels["app"], labels["etcd_node"], labels[CLUSTER]) =
            ("etcd".into(), name[..].into(), self.name().into());
        if let Some(restore) = self.record.restore.as_ref().filter(|_| is_restoring) {
            let mut task = Task::Restore(restore.source.clone()).container(policy, self.image(), &mut spec);
            mount(&mut spec, &mut task, VOLUME_DIR, volume);
            spec["initContainers"] = json!([task]);
            // The old members keep their nodes until this one is ready, so it must be able to share a node with them.
            spec["affinity"]["podAntiAffinity"] = Value::Null;
        } else {
            labels[SERVES] = self.name().into();
            self.spread(&mut spec);
        }
        let mut annotations = json!(policy.annotations);
        annotations["etcd.version"] = self.spec.version().into();
        annotations[DIGEST] = digest(&json!([labels, annotations, spec])).into();
        let mut metadata = self.owner.metadata(name, labels);
        metadata["annotations"] = annotations;
        json!({"metadata": metadata, "spec": spec})
    }

    pub(super) fn claim(&self, entry: &Entry) -> Value {
        let spec = &self.spec.pod.persistent_volume_claim_spec;
        let mut metadata = self.owner.metadata(&entry.name, self.selector());
        metadata["labels"][CLUSTER] = self.name().into();
        metadata["annotations"] =
            json!({DIGEST: digest(spec), PEER_URL: self.record.addressing.peer_url(&entry.name)});
        metadata["ownerReferences"] = self.claim_owners();
        json!({"metadata": metadata, "spec": spec})
    }

    pub(super) fn claim_owners(&self) -> Value {
        if self.spec.delete_volumes { self.owner.references() } else { Value::Null }
    }

    pub(super) fn image(&self) -> &str {
        self.spec.image.as_deref().unwrap_or(&self.image)
    }

    fn arguments(&self, name: &str) -> Vec<String> {
        let (addressing, mut arguments) = (&self.record.addressing, Vec::new());
        let mut flag = |name: &str, value: &str| arguments.push(format!("--{name}={value}"));
        flag("name", name);
        flag("data-dir", DATA_DIR);
        flag("listen-peer-urls", &addressing.peer_url_at("0.0.0.0"));
        flag("listen-client-urls", &addressing.client_url_at("0.0.0.0"));
        flag("initial-advertise-peer-urls", &addressing.peer_url(name));
        flag("advertise-client-urls", &addressing.client_url_at(&addressing.host(name)));
        flag("initial-cluster-token", &format!("{}/{}", self.owner.api.name, self.name()));
        for (party, prefix) in [(Party::Peer, "peer-"), (Party::Server, "")] {
            if self.spec.secret(self.name(), party).is_some() {
                for (name, key) in ["cert-file", "key-file", "trusted-ca-file"].iter().zip(party.keys()) {
                    flag(&format!("{prefix}{name}"), &format!("{}/{key}", TLS_DIRS[party as usize]));
                }
                flag(&format!("{prefix}client-cert-auth"), "true");
            }
        }
        // All members share one certificate, so a caller is checked for that certificate's name. Checking its address
        // would need a reverse lookup, which lags behind a new pod.
        if self.spec.secret(self.name(), Party::Peer).is_some() {
            flag("peer-skip-client-san-verification", "true");
            flag("peer-cert-allowed-hostname", &addressing.host(name));
        }
        arguments
    }

    fn environment(&self) -> Value {
        let state = json!({"configMapKeyRef": {"name": record::name(self.name()), "key": STATE_KEY}});
        let mut variables = self.spec.pod.etcd_env.clone();
        variables.push(json!({"name": "ETCD_INITIAL_CLUSTER_STATE", "valueFrom": state}));
        if self.spec.serves_v2() == Some(true) && variables.iter().all(|it| it["name"] != "ETCD_ENABLE_V2") {
            variables.push(json!({"name": "ETCD_ENABLE_V2", "value": "true"}));
        }
        let (name, probes) = ("ETCD_LISTEN_METRICS_URLS", format!("http://0.0.0.0:{PROBE_PORT}"));
        let theirs = variables.extract_if(.., |it| it["name"] == name).last().unwrap_or_default();
        let is_apart = |url: &&str| !url.is_empty() && !url.ends_with(&format!(":{PROBE_PORT}"));
        let urls = Vec::from_iter(text(&theirs["value"]).split(',').filter(is_apart).chain([&probes[..]]));
        variables.push(json!({"name": name, "value": urls.join(",")}));
        variables.into()
    }

    fn spread(&self, spec: &mut Value) {
        if !spec["affinity"]["podAntiAffinity"].is_null() {
            return;
        }
        let apart =
            |key: &str| json!({"labelSelector": {"matchLabels": self.selector()}, "topologyKey": key});
        let preferred = [(100, NODE_LABEL), (50, "topology.kubernetes.io/zone")]
            .map(|(weight, key)| json!({"weight": weight, "podAffinityTerm": apart(key)}));
        spec["affinity"]["podAntiAffinity"] = json!({
            "preferredDuringSchedulingIgnoredDuringExecution": preferred,
            "requiredDuringSchedulingIgnoredDuringExecution": self.spec.pod.anti_affinity.then(|| [apart(NODE_LABEL)]),
        });
    }
}
