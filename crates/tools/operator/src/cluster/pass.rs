//! One pass over a cluster: observe, plan, act and report.

use std::{net::SocketAddr, time::Duration};

use super::{
    addresses::CLIENT_PORT,
    clocks::Clocks,
    context::Cluster,
    plan::{self, Step},
    restore, status,
};
use crate::{
    Error,
    api::text,
    owner::{LATER, Owner, SOON},
};

/// Returns the time until the next pass, and the members whose silence is to bring that forward.
pub(crate) async fn pass(
    mut owner: Owner,
    image: &str,
    clocks: &Clocks,
) -> Result<(Duration, Vec<SocketAddr>), Error> {
    let mut cluster = match Cluster::open(owner.clone(), image).await {
        Err(Error::Invalid(reason)) => {
            return status::report_refusal(&mut owner, &reason).await.map(|()| (LATER, Vec::new()));
        }
        opened => opened?,
    };
    let is_paused = cluster.is_paused();
    let mut troubles = Vec::new();
    if !is_paused {
        cluster.save().await?;
        // A failure of either is reported, and must not keep the pass from mending members.
        troubles.extend(cluster.issue_certificates().await.err());
        troubles.extend(cluster.keep_supporting_objects().await.err());
    }
    let orders = restore::Orders::read(&cluster).await?;
    let replies = cluster.ask_members().await;
    let situation = cluster.assess(&replies, &orders, clocks);
    let steps = plan::plan(&situation);
    let mut snapshots = status::stored(&owner).backup_service_status.unwrap_or_default();
    if !is_paused {
        cluster.note(&situation).await?;
        for step in &steps {
            if let Err(error) = cluster.take(step, &replies).await {
                troubles.push(error);
                // Later steps may depend on the one that failed. Only these two are independent.
                if !matches!(step, Step::Start(_) | Step::Withdraw(_)) {
                    break;
                }
            }
        }
        troubles.extend(orders.report(&cluster, &situation, &replies).await.err());
        troubles.extend(cluster.take_snapshots(&situation, &mut snapshots).await.err());
    }
    let trouble = troubles.iter().find(|trouble| !trouble.is_conflict());
    let verdict = replies.overview.and_then(|overview| overview.verdict);
    cluster.report(&situation, trouble, verdict, snapshots, clocks).await?;
    let is_at_rest = is_paused || (steps.is_empty() && troubles.is_empty() && situation.is_settled());
    let pods = replies.answering.keys().filter_map(|name| cluster.objects.pods.get(name));
    let addresses = pods.filter_map(|pod| text(&pod["status"]["podIP"]).parse().ok());
    Ok((
        if is_at_rest { LATER } else { SOON },
        addresses.map(|ip| SocketAddr::new(ip, CLIENT_PORT)).collect(),
    ))
}
