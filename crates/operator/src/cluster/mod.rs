//! `EtcdCluster` and `Cluster`. A pass observes, plans, acts and reports.

mod acceptance;
mod act;
mod addresses;
mod certificates;
mod clocks;
mod fixtures;
mod members;
mod objects;
mod observe;
mod plan;
mod pod;
mod record;
mod restore;
mod snapshots;
mod spec;
mod status;

use std::time::Duration;

pub(crate) use clocks::Clocks;
pub(crate) use restore::{note_missing_target, target as restore_target};
use serde_json::Value;
pub(crate) use spec::{MOST_MEMBERS, MOST_VALIDITY_HOURS};

use self::{objects::Objects, plan::Step, record::Record, spec::Spec};
use crate::{
    Error,
    owner::{LATER, Owner, SOON},
};

struct Cluster {
    owner: Owner,
    /// The one in the record.
    spec: Spec,
    image: String,
    record: Record,
    /// The record's ConfigMap as it was last read or written, or null.
    stored: Value,
    objects: Objects,
    /// Why the resource's own spec is not followed.
    objection: Option<String>,
}

/// Returns the time until the next.
pub(crate) async fn pass(mut owner: Owner, image: &str, clocks: &Clocks) -> Result<Duration, Error> {
    let mut cluster = match Cluster::open(owner.clone(), image).await {
        Err(Error::Invalid(reason)) => {
            return status::report_refusal(&mut owner, &reason).await.map(|()| LATER);
        }
        opened => opened?,
    };
    let is_paused = cluster.is_paused();
    let mut troubles = Vec::new();
    if !is_paused {
        cluster.save().await?;
        // Members need healing whatever has become of these.
        troubles.extend(cluster.issue_certificates().await.err());
        troubles.extend(cluster.keep_fixtures().await.err());
    }
    let orders = restore::Orders::read(&cluster).await?;
    let members = cluster.ask_members().await;
    let situation = cluster.assess(&members, &orders, clocks);
    let (steps, mut ledger) = (plan::plan(&situation), owner.status()[snapshots::STATUS].clone());
    if !is_paused {
        cluster.note(&situation).await?;
        for step in &steps {
            if let Err(error) = cluster.take(step, &members).await {
                troubles.push(error);
                // The others may count on it, unless it is one pod among several.
                if !matches!(step, Step::Start(_)) {
                    break;
                }
            }
        }
        troubles.extend(orders.report(&cluster, &situation, &members).await.err());
        troubles.extend(cluster.take_snapshots(&situation, &mut ledger).await.err());
    }
    let trouble = troubles.iter().find(|trouble| !trouble.is_conflict());
    cluster.report(&situation, trouble, is_paused, ledger).await?;
    let is_at_rest = is_paused || (steps.is_empty() && troubles.is_empty() && situation.is_settled());
    Ok(if is_at_rest { LATER } else { SOON })
}

impl Cluster {
    fn name(&self) -> &str {
        self.owner.name()
    }

    fn is_paused(&self) -> bool {
        self.owner.object["spec"]["paused"] == true
    }
}
