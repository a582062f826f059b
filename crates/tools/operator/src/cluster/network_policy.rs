//! Who may reach the members.
//!
//! There is a policy only where the spec asks for one. Policies add up, so one made unasked would open the client port in a
//! namespace that its owner has closed.

use serde_json::{Value, json};

use super::{
    addresses::{CLIENT_PORT, PEER_PORT, PROBE_PORT},
    context::Cluster,
    objects::CLUSTER,
};
use crate::{Error, api::Kind, manifests, owner::MANAGED_BY};

impl Cluster {
    pub(super) async fn keep_network_policy(&self) -> Result<(), Error> {
        let owner = &self.owner;
        match self.network_policy() {
            Some(policy) => owner.ensure(Kind::NETWORK_POLICY, policy).await,
            None => match owner.get_own(Kind::NETWORK_POLICY, &self.network_policy_name()).await? {
                Some(unwanted) => owner.api.delete(Kind::NETWORK_POLICY, &unwanted).await,
                None => Ok(()),
            },
        }
    }

    pub(super) fn network_policy(&self) -> Option<Value> {
        let members = json!({"matchLabels": {CLUSTER: self.name()}});
        let operator = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.owner.api.client.default_namespace()}},
            "podSelector": {"matchLabels": manifests::labels()},
        });
        // The pods that take snapshots.
        let tasks = json!({"podSelector": {"matchLabels": {MANAGED_BY.0: MANAGED_BY.1}}});
        let clients = [&self.spec.network_policy.as_ref()?.clients[..], &[operator, tasks]].concat();
        let ingress = json!([
            {"ports": [{"port": PEER_PORT}], "from": [{"podSelector": members}]},
            {"ports": [{"port": CLIENT_PORT}], "from": clients},
            {"ports": [{"port": PROBE_PORT}]},
        ]);
        let metadata = self.owner.metadata(&self.network_policy_name(), self.selector());
        Some(json!({"metadata": metadata, "spec": {"podSelector": members, "ingress": ingress}}))
    }

    /// Not the cluster's own name, which a user is likely to have given to a policy.
    fn network_policy_name(&self) -> String {
        format!("{}-quorate", self.name())
    }
}
