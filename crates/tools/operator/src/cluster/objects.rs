//! The pods and volume claims of a cluster, and the labels that they are found by.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    addresses::Addressing,
    record::{Entry, Record, Stage},
};
use crate::{
    Error,
    api::{Kind, name_of, text},
    error::invalid,
    owner::{MANAGED_BY, Owner},
};

/// A label, with the cluster's name.
pub(super) const CLUSTER: &str = "quorate/cluster";
/// The label that the Services select by.
pub(super) const SERVES: &str = "etcd_cluster";
/// A label of a claim whose member has voted.
pub(super) const HOLDS_DATA: &str = "quorate/holds-data";
/// A label in the place of [`CLUSTER`], on a claim that is kept for the user.
pub(super) const SET_ASIDE: &str = "quorate/set-aside-from";
/// An annotation of a claim: the peer URL by which the other members know its member.
pub(super) const PEER_URL: &str = "quorate/peer-url";

/// Each pod and claim by its name, which is that of its member.
#[derive(Default)]
pub(super) struct Objects {
    pub(super) pods: BTreeMap<String, Value>,
    pub(super) claims: BTreeMap<String, Value>,
}

impl Objects {
    pub(super) async fn read(owner: &Owner) -> Result<Self, Error> {
        let list = async |kind| {
            let found = owner.api.list(kind, &format!("{CLUSTER}={}", owner.name())).await?;
            found.iter().try_for_each(|object| owner.check_claim_to(kind, object))?;
            Ok::<_, Error>(BTreeMap::from_iter(found.into_iter().map(|it| (name_of(&it).to_owned(), it))))
        };
        let (pods, claims) = tokio::try_join!(list(Kind::POD), list(Kind::CLAIM))?;
        Ok(Self { pods, claims })
    }

    /// Makes the first record of a cluster. It takes in the pods and claims that an earlier resource of the same name
    /// has left.
    pub(super) async fn adopt(&self, owner: &Owner, addressing: &Addressing) -> Result<Record, Error> {
        let labels = serving_selector(owner.name());
        let (serving, claims) =
            tokio::try_join!(owner.api.list(Kind::POD, &labels), owner.api.list(Kind::CLAIM, &labels))?;
        // The Service may be all that is left of another operator's cluster without volumes. A Service that the user
        // has made has no owner, and is no sign of one.
        let service = owner.api.get(Kind::SERVICE, owner.name()).await?;
        let service = service.filter(|it| it["metadata"]["ownerReferences"][0]["uid"] == owner.uid());
        let is_foreign = |object: &&Value| object["metadata"]["labels"][MANAGED_BY.0] != MANAGED_BY.1;
        for (kind, objects) in [("pod", &serving[..]), ("claim", &claims), ("Service", service.as_slice())] {
            if let Some(other) = objects.iter().find(is_foreign).map(name_of) {
                return invalid(format!(
                    "the {kind} {other:?} is of a cluster of this name that another operator has made; give this one \
                     another name, and restore it from an EtcdBackup of that"
                ));
            }
        }
        let mut stages = BTreeMap::from_iter(serving.iter().map(|pod| (name_of(pod), Stage::Joining)));
        for (name, claim) in self.claims.iter().filter(|(_, claim)| holds_data(claim)) {
            let known_as = text(&claim["metadata"]["annotations"][PEER_URL]);
            if known_as != addressing.peer_url(name) {
                return invalid(format!(
                    "the claim {name:?} holds a member at {known_as}; give the kind, TLS and ClusterDomain that it had, or \
                     delete the claims with the label {CLUSTER}={}",
                    owner.name()
                ));
            }
            stages.insert(name, Stage::Member);
        }
        let entry = |(name, stage): (&str, _)| Entry {
            name: name.into(),
            stage,
            has_claim: self.claims.contains_key(name),
        };
        let members = Vec::from_iter(stages.into_iter().map(entry));
        Ok(Record { is_founded: !members.is_empty(), members, ..Record::default() })
    }
}

/// What the Services select by, as the text of a selector.
pub(super) fn serving_selector(cluster: &str) -> String {
    format!("app=etcd,{SERVES}={cluster}")
}

pub(super) fn holds_data(claim: &Value) -> bool {
    claim["metadata"]["labels"][HOLDS_DATA] == "true"
}
