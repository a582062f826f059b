//! Trying the new store out while the old one serves.
//!
//! The trials are static pods, like the store's: they pull their image with the same credentials, and see the same files.

use std::net::TcpListener;

use chrono::Utc;
use quorate_client::Member;
use serde_json::Value;

use super::job::Job;
use crate::{
    error::{Context, Error, Result, refuse},
    host::{
        files,
        progress::{SOON, WHENEVER, require, say, until},
        store::{self, Snapshot, save_snapshot},
    },
    plan::{
        self, Goal, Journal, Step,
        mirror::{Condition, condition},
        pods::{self, PROOF, STAND_IN},
    },
    task::ETCDUTL,
};

const TRIAL: &str = "quorate/trial";

/// Saves a snapshot and tries the new image out. Whether or not that works, the running store is left as it was.
pub(super) async fn prove(job: &Job<'_>) -> Result<Journal> {
    // An earlier run may have left these pods, still at work on the files that are removed next.
    job.retire(PROOF).await?;
    job.retire(STAND_IN).await?;
    job.clear()?;
    files::create_folder(&job.manifests.shared())?;
    let (member, _) = job.store.greet(job.own_url()).await?;
    let proved = match job.plan.goal {
        Goal::Adopt => try_quorate(job, &member).await,
        Goal::Revert => try_etcd(job, &member).await,
    };
    let snapshot = match proved {
        Ok(snapshot) => snapshot,
        Err(error) => {
            job.clear()?;
            return refuse(format!("{error}. The store is as it was"));
        }
    };
    files::remove(&job.data.scratch)?;
    Ok(Journal {
        plan: job.plan.clone(),
        step: Step::Agree,
        proved_at_unix: Utc::now().timestamp(),
        proved_at_revision: snapshot.revision,
        handovers: 0,
    })
}

async fn try_quorate(job: &Job<'_>, member: &Member) -> Result<Snapshot> {
    let (data, takes_over) = (&job.data, job.plan.changes_product);
    if takes_over {
        data.copy_etcd_log()?;
    }
    let snapshot = save_snapshot(member, &job.plan, "before-adopt").await?;
    if takes_over {
        data.complete_copy(&snapshot)?;
    }
    say(format!("Trying {} with this member's flags and files.", job.plan.image));
    run_to_end(job, &pods::quorate_proof(&job.new, takes_over.then_some(&data.scratch_in_pod))).await?;
    Ok(snapshot)
}

async fn try_etcd(job: &Job<'_>, member: &Member) -> Result<Snapshot> {
    let snapshot = save_snapshot(member, &job.plan, "before-revert").await?;
    say(format!("Trying {} with this member's flags, on a restore of that snapshot.", job.plan.image));
    let shared = job.manifests.shared();
    run_to_end(job, &pods::etcdutl_lender(&job.plan.quorate_image(), &shared)).await?;

    let [client_url, peer_url] = unused_urls()?;
    let alone = plan::Member { peer_urls: vec![peer_url.clone()], ..job.plan.own.member.clone() };
    job.data.restore(&shared.join(ETCDUTL), &snapshot, &alone, &[&alone])?;
    let pod = pods::etcd_proof(&job.new, &job.data.scratch_in_pod, &client_url, &peer_url);
    let answers = async || store::revision(&job.store.serving(&client_url, Goal::Revert).await?).await;
    let revision = run(job, &pod, SOON, async |_| answers().await).await?;
    require(revision >= snapshot.revision, "etcd starts on the restore, but at an earlier revision")?;
    Ok(snapshot)
}

async fn run_to_end(job: &Job<'_>, pod: &Value) -> Result<()> {
    run(job, pod, WHENEVER, async |found| require(found == Condition::Succeeded, "it is still at work")).await
}

/// Runs the pod until `is_done` passes, and removes it.
async fn run<T>(
    job: &Job<'_>,
    pod: &Value,
    limit: Option<std::time::Duration>,
    is_done: impl AsyncFn(Condition) -> Result<T>,
) -> Result<T> {
    // The kubelet may yet register a pod that an earlier run has left, whose success would prove nothing.
    let (mut pod, mark) = (pod.clone(), Utc::now().to_rfc3339());
    pod["metadata"]["annotations"][TRIAL] = mark.as_str().into();
    job.manifests.write(PROOF, &pod.to_string())?;
    let is_registered = async || {
        require(job.mirror(PROOF).await?["metadata"]["annotations"][TRIAL] == mark, "it has an earlier one")
    };
    until("the kubelet to start a static pod", SOON, is_registered).await?;
    let ends = async || match condition(&job.mirror(PROOF).await?) {
        Condition::Starting(reason) => refuse(reason),
        Condition::Failed(reason) => Ok(Err(reason)),
        found => is_done(found).await.map(Ok),
    };
    let outcome = until("the trial", limit, ends).await?;
    job.retire(PROOF).await?;
    let image = plan::yaml::text(&pod["spec"]["containers"][0]["image"]);
    outcome.map_err(|reason| Error(format!("the trial of {image} has failed: {reason}")))
}

/// Two URLs with free ports. They are on loopback, which kubeadm's certificates list.
fn unused_urls() -> Result<[String; 2]> {
    let bind = || TcpListener::bind("127.0.0.1:0").cannot("find an unused port");
    let url = |port: &TcpListener| {
        port.local_addr().map(|it| format!("https://{it}")).cannot("find an unused port")
    };
    let (first, second) = (bind()?, bind()?);
    Ok([url(&first)?, url(&second)?])
}
