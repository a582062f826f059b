//! The steps that follow the proofs. Each may be cut short anywhere and taken again.

use std::path::PathBuf;

use tokio::time::sleep;

use super::{agreement, handover_lock::with_handover_lock, job::Job};
use crate::{
    error::{Error, Result, refuse},
    host::{
        files,
        manifests::POD_LOGS,
        progress::{POLL, SOON, WHENEVER, require, say, until},
        store::save_snapshot,
    },
    plan::{
        Goal, Journal, Step,
        pods::{ETCD, IDLE, STAND_IN},
    },
    task::{ETCDUTL, GATE_OPEN, GATE_PASSED},
};

pub(super) async fn swap(job: &Job<'_>, mut journal: Journal) -> Result<()> {
    loop {
        job.manifests.note(&journal)?;
        journal.step = match journal.step {
            Step::Agree => agree(job, &journal).await?,
            Step::Restore => restore(job, &mut journal).await?,
            Step::Stop => stop(job, &journal).await?,
            Step::HandOver => hand_over(job, &mut journal).await?,
            Step::Finish => return finish(job).await,
        };
    }
}

async fn agree(job: &Job<'_>, journal: &Journal) -> Result<Step> {
    // Once the others have gone ahead there is no API server to ask about the stand-in. It was already running before
    // they could.
    if !agreement::is_reached(job, journal).await? {
        say("Starting the stand-in, which waits for its turn.");
        job.write_stand_in()?;
        job.await_running(STAND_IN).await?;
    }
    agreement::reach(job, journal).await?;
    if !job.has_old_manifest()? {
        say("etcd.yaml has changed since this command began, and that change will be lost.");
    }
    Ok(if job.plan.goal == Goal::Revert { Step::Restore } else { Step::Stop })
}

async fn restore(job: &Job<'_>, journal: &mut Journal) -> Result<Step> {
    // The snapshot holds every write only if the fence has stood since before it.
    if !agreement::is_reached(job, journal).await? {
        return Ok(Step::Agree);
    }
    say("The store takes no more writes.");
    let restored = async {
        let (own, _) = job.store.greet(job.own_url()).await?;
        let snapshot = save_snapshot(&own, &job.plan, "last-of-quorate").await?;
        let members = Vec::from_iter(job.plan.masters().map(|master| &master.member));
        job.data.restore(&job.manifests.shared().join(ETCDUTL), &snapshot, &job.plan.own.member, &members)
    };
    match restored.await {
        Ok(()) => Ok(Step::Stop),
        Err(error) if job.plan.others.is_empty() => {
            journal.step = Step::Agree;
            job.manifests.note(journal)?;
            agreement::withdraw(job).await?;
            refuse(format!("{error}; quorate takes writes again"))
        }
        Err(error) => Err(error),
    }
}

async fn stop(job: &Job<'_>, journal: &Journal) -> Result<Step> {
    let (shared, product) = (job.manifests.shared(), job.plan.new_product());
    job.write_stand_in()?;
    if !shared.join(GATE_OPEN).exists() && job.plan.goal == Goal::Revert {
        require_fence(job, journal).await?;
        job.park(ETCD)?;
        job.await_stop().await?;
        let aside = job.data.put_restored_in_place(journal.proved_at_revision)?;
        say(format!("quorate's files are in {}. Remove them once all is well.", aside.display()));
    }
    // In this order an adoption goes on by itself, should the command die as soon as etcd has been stopped.
    files::write(&shared.join(GATE_OPEN), "")?;
    job.park(ETCD)?;
    say(format!("Stopping the old pod. Waiting for {product} to serve in the stand-in."));
    let serves = async || {
        require(shared.join(GATE_PASSED).exists(), "the old pod has not stopped; does the kubelet run?")?;
        let served = job.store.serving(job.own_url(), job.plan.goal).await;
        served.map_err(|error| Error(format!("{error}; {}", advice(job))))
    };
    until("the stand-in", WHENEVER, serves).await.map(|_| Step::HandOver)
}

/// Checks that the fence still stands. Somebody may have lifted it between two runs of the command, and the restore
/// would then lack the writes since.
async fn require_fence(job: &Job<'_>, journal: &Journal) -> Result<()> {
    if job.is_parked(ETCD)? || agreement::is_reached(job, journal).await? {
        return Ok(());
    }
    job.manifests.note(&Journal { step: Step::Agree, ..journal.clone() })?;
    refuse("the store has taken writes again since it was restored for etcd")
}

fn advice(job: &Job<'_>) -> String {
    let mut advice = format!("its log is in {POD_LOGS}/kube-system_{STAND_IN}-*");
    if job.plan.changes_product && !job.plan.others.is_empty() {
        advice += &format!("; on any master where it has ended, run `{}` again", job.plan.command());
    }
    advice
}

async fn hand_over(job: &Job<'_>, journal: &mut Journal) -> Result<Step> {
    if job.is_parked(STAND_IN)? {
        return Ok(Step::Finish);
    }
    say(format!("{} serves. Handing over to the pod etcd.", job.plan.new_product()));
    job.retire(ETCD).await?;
    let restart = async {
        // After an earlier try, the pod has been failing beside the stand-in, and the kubelet would back off for
        // minutes. A changed manifest ends that.
        let manifest = match journal.handovers {
            0 => job.new.text.clone(),
            _ => job.new.renewed(&files::timestamp())?,
        };
        journal.handovers += 1;
        job.manifests.note(journal)?;
        let earlier_logs = job.store_logs();
        job.manifests.write(ETCD, &manifest)?;
        await_start(job, &earlier_logs).await?;
        job.park(STAND_IN)?;
        await_serving(job).await
    };
    with_handover_lock(job, restart).await.map(|()| Step::Finish)
}

/// The kubelet starts the container about a second after it has made the mirror, and by then the stand-in has gone.
/// Where the API is slow to show the mirror, a new log shows that the container has started, and failed for now.
async fn await_start(job: &Job<'_>, earlier_logs: &[PathBuf]) -> Result<()> {
    let is_registered = async || {
        require(
            job.mirror(ETCD).await?["spec"]["containers"][0]["name"] != IDLE,
            "it is still the parked one",
        )
    };
    let has_log = async {
        while job.store_logs().iter().all(|log| earlier_logs.contains(log)) {
            sleep(POLL).await;
        }
    };
    tokio::select! {
        registered = until("the pod etcd", SOON, is_registered) => registered,
        () = has_log => Ok(()),
    }
}

async fn await_serving(job: &Job<'_>) -> Result<()> {
    let serves = async || job.store.serving(job.own_url(), job.plan.goal).await.map(drop);
    job.await_running(ETCD).await?;
    until("the pod etcd to serve", SOON, serves).await
}

async fn finish(job: &Job<'_>) -> Result<()> {
    await_serving(job).await?;
    // Only when the stand-in is known to be gone is it certain that an answer comes from the real pod.
    job.retire(STAND_IN).await?;
    await_serving(job).await?;
    record(job).await?;
    job.clear()
}

pub(super) async fn record(job: &Job<'_>) -> Result<()> {
    let write = async || match job.api.configuration().await?.recording(&job.plan)? {
        Some(config_map) => job.api.replace_configuration(&config_map).await,
        None => Ok(()),
    };
    until("kubeadm's configuration to be written", SOON, write).await?;
    say(format!("kubeadm's configuration names {}.", job.plan.image));
    Ok(())
}

/// Gives up an adoption in which the new image has not come to serve.
pub(super) async fn put_back(job: &Job<'_>) -> Result<()> {
    let too_late =
        || refuse(format!("quorate has taken over; run `{}`, and revert after that", job.plan.command()));
    let was_etcd = job.plan.changes_product;
    for other in job.plan.others.iter().filter(|_| was_etcd) {
        if job.store.serving(&other.member.client_url, Goal::Adopt).await.is_ok() {
            return too_late();
        }
    }
    // A run of either command after this must go through the step that starts the stand-in again.
    if let Some(journal) = job.manifests.journal()? {
        job.manifests.note(&Journal { step: Step::Stop, ..journal })?;
    }
    job.park(STAND_IN)?;
    job.park(ETCD)?;
    job.await_stop().await?;
    if was_etcd && !job.data.has_etcd_files() {
        job.write_stand_in()?;
        return too_late();
    }
    job.manifests.write(ETCD, &job.plan.old_manifest)?;
    say("Waiting for the pod etcd. With no API, the kubelet takes a minute or two to start it.");
    let product = if was_etcd { Goal::Revert } else { Goal::Adopt };
    let own =
        until("the pod etcd", WHENEVER, async || job.store.serving(job.own_url(), product).await).await?;
    agreement::forget(&own).await?;
    job.clear()
}
