//! Gathers the facts, and takes the steps.

mod agreement;
mod handover_lock;
mod job;
mod proof;
mod survey;
mod swap;

use std::path::PathBuf;

use chrono::Utc;
use job::Job;

use crate::{
    error::{Error, Result},
    host::{
        api::Api,
        manifests::Manifests,
        progress::{carry_out, say},
    },
    plan::{Findings, Goal, Image, Journal, Sequel, Step},
};

pub struct Options {
    pub goal: Goal,
    /// `None` stands for the etcd that kubeadm would run.
    pub image: Option<Image>,
    /// Without it, the plan is only printed.
    pub apply: bool,
    pub kubeconfig: PathBuf,
    pub snapshot_dir: PathBuf,
}

/// Prints the plan, and then its progress.
pub async fn run(options: Options) -> Result<()> {
    let manifests = Manifests::lock()?;
    let api = Api::new(&options.kubeconfig).await?;
    if let Some(journal) = manifests.journal()? {
        let job = Job::new(journal.plan.clone(), &manifests, &api)?;
        match journal.sequel(options.goal, options.image.as_ref(), findings(&job, &journal).await?)? {
            Sequel::GoOn => {
                let plan = job.plan.describe(Some(journal.step));
                return carry_out(options.apply, &plan, swap_and_tell(&job, journal)).await;
            }
            Sequel::PutBack => {
                let plan = match job.plan.changes_product {
                    true => "quorate has not taken over. The plan is to start etcd again on its own files.",
                    false => "The new image does not serve. The plan is to start the old one again.",
                };
                return carry_out(options.apply, plan, swap::put_back(&job)).await;
            }
            Sequel::StartOver if options.apply => job.clear()?,
            Sequel::StartOver => say("An earlier command has changed nothing yet, and would be called off."),
        }
    }
    let Some(plan) = survey::survey(&options, manifests.etcd()?, &api).await? else {
        say("There is nothing to do: this master is already as you ask.");
        return if options.apply { manifests.clear() } else { Ok(()) };
    };
    let job = Job::new(plan, &manifests, &api)?;
    let work = async {
        match job.plan.swaps_pod() {
            true => swap_and_tell(&job, proof::prove(&job).await?).await,
            false => swap::record(&job).await,
        }
    };
    carry_out(options.apply, &job.plan.describe(None), work).await
}

async fn swap_and_tell(job: &Job<'_>, journal: Journal) -> Result<()> {
    let unfinished = |error| Error(format!("{error}. To finish, run `{}` again", job.plan.command()));
    swap::swap(job, journal).await.map_err(unfinished)
}

async fn findings(job: &Job<'_>, journal: &Journal) -> Result<Findings> {
    Ok(Findings {
        is_agreed: journal.step > Step::Agree || agreement::is_reached(job, journal).await?,
        manifest_is_unchanged: job.has_old_manifest()?,
        has_etcd_files: job.data.has_etcd_files(),
        now_unix: Utc::now().timestamp(),
    })
}
