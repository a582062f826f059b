//! The Services and the disruption budget, and who owns the pods and claims.

use serde_json::{Value, json};

use super::{
    addresses::{CLIENT_PORT, PEER_PORT},
    context::Cluster,
    objects::{HOLDS_DATA, holds_data},
    record::Stage,
};
use crate::{Error, api::Kind};

impl Cluster {
    pub(super) fn service_name(&self) -> String {
        format!("{}-client", self.name())
    }

    pub(super) async fn keep_supporting_objects(&self) -> Result<(), Error> {
        let (owner, selector) = (&self.owner, self.selector());
        let object = |name: &str, spec: Value| json!({"metadata": owner.metadata(name, selector.clone()), "spec": spec});
        let [client, peer] = [("client", CLIENT_PORT), ("peer", PEER_PORT)]
            .map(|(name, port)| json!({"name": name, "port": port}));
        let headless = json!({"selector": selector, "ports": [client, peer], "clusterIP": "None", "publishNotReadyAddresses": true});
        let for_clients = json!({"selector": selector, "ports": [client]});

        // The budget lets one member be evicted at a time. Of fewer than three, one without a claim could never rejoin,
        // so then it allows none.
        let voters = self.record.members.iter().filter(|entry| entry.stage == Stage::Member);
        let (count, all_have_claims) = (voters.clone().count(), voters.clone().all(|entry| entry.has_claim));
        let needed = if count > 2 || all_have_claims { count.saturating_sub(1) } else { count };
        let budget = json!({"selector": {"matchLabels": selector}, "minAvailable": needed, "unhealthyPodEvictionPolicy": "IfHealthyBudget"});
        // All are tried even if one fails, since the user may have taken one of the names.
        let outcomes = [
            self.keep_ownership().await,
            owner.ensure(Kind::SERVICE, object(self.name(), headless)).await,
            owner.ensure(Kind::SERVICE, object(&self.service_name(), for_clients)).await,
            owner.ensure(Kind::BUDGET, object(self.name(), budget)).await,
            self.keep_network_policy().await,
        ];
        outcomes.into_iter().collect()
    }

    async fn keep_ownership(&self) -> Result<(), Error> {
        let (api, references) = (&self.owner.api, self.owner.references());
        for (name, _) in
            self.objects.pods.iter().filter(|(_, pod)| pod["metadata"]["ownerReferences"].is_null())
        {
            api.patch_metadata(Kind::POD, name, json!({"ownerReferences": references})).await?;
        }
        for (name, claim) in &self.objects.claims {
            let has_voted = self.record.get(name).is_some_and(|entry| entry.stage == Stage::Member);
            if claim["metadata"]["ownerReferences"] != self.claim_owners() || has_voted != holds_data(claim) {
                let labels = json!({HOLDS_DATA: has_voted.then_some("true")});
                api.patch_metadata(
                    Kind::CLAIM,
                    name,
                    json!({"labels": labels, "ownerReferences": self.claim_owners()}),
                )
                .await?;
            }
        }
        Ok(())
    }
}
