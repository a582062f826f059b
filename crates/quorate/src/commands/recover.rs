//! `quorate recover`: choosing the survivor to go on from. That one does the work, as it starts again.

use std::{path::PathBuf, time::Duration};

use futures_util::StreamExt;
use quorate_client::{Hindrance, Member, most_advanced};
use quorate_lifecycle::order_recovery;
use quorate_proto::quoratepb::{RecoverRequest, SurveyRequest, SurveyResponse};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Output, WriteOut,
    connection::{Cluster, Connection, explain},
    stopped_member,
};
use crate::{Failure, print};

const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// For a leader that has lost its majority to notice.
const RESIGNATION_TIME: Duration = Duration::from_secs(5);
const RESTART_TIME: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Options {
    /// Use the member that is stopped on this folder, and ask no other. It recovers at its next start
    #[arg(long)]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    form: WriteOut,
    #[command(flatten)]
    connection: Connection,
}

type Survivor = (Member, SurveyResponse);

pub async fn run(options: Options) -> Result<(), Failure> {
    if let Some(path) = &options.data_dir {
        let order = order_recovery(&stopped_member(path, None)?)?;
        print(&match options.form.output {
            Output::Simple => format!(
                "This member goes on alone at its next start. Writes that only the others had may be lost.\n\
                 To call that off, remove the file {order:?}.\n"
            ),
            Output::Json => "{\"at_next_start\":true}\n".into(),
        })?;
        return Ok(());
    }
    let cluster = options.connection.prepare().await?;
    let (member, before) = choose(survivors(&cluster).await?)?;
    // A broken connection is what a restart looks like.
    if let Err(error) = member.call(RecoverRequest { birth: before.birth }).await
        && error.code().is_some()
    {
        return Err(explain(member.url(), &error).into());
    }
    let revision = await_recovery(&cluster, &before).await?;
    let is_lost = |name: &&String| **name != before.name && !before.survivors.contains(name);
    let (name, last, lost): (_, _, Vec<_>) =
        (&before.name, before.revision, before.voters.iter().filter(is_lost).collect());
    print(&match options.form.output {
        Output::Json => {
            format!("{}\n", json!({"from": name, "kept_revision": last, "revision": revision, "lost": lost}))
        }
        Output::Simple => {
            let loss = match before.is_standby {
                true => "It is a standby, and takes what it lacks from its source.".into(),
                false => format!(
                    "Writes after revision {last} may be lost. The revision has jumped to {revision}, so clients will list again."
                ),
            };
            let next = match lost.is_empty() {
                true => String::new(),
                false => {
                    let lost = Vec::from_iter(lost.iter().map(|name| format!("{name:?}"))).join(", ");
                    format!(" Start {lost} on empty folders, or drop them with `quorate member remove`.")
                }
            };
            format!("Recovered from {name:?}. {loss}\nOther survivors rejoin by themselves.{next}\n")
        }
    })?;
    Ok(())
}

async fn survivors(cluster: &Cluster) -> Result<Vec<Survivor>, Failure> {
    let began = Instant::now();
    loop {
        let (found, failures): (Vec<_>, Vec<_>) =
            cluster.answers::<SurveyRequest>().collect::<Vec<_>>().await.into_iter().partition(Result::is_ok);
        let found: Vec<Survivor> =
            found.into_iter().flatten().filter(|(_, survey)| survey.birth != 0).collect();
        match found.iter().find(|(_, survey)| survey.has_leader) {
            None if found.is_empty() => {
                let failures = Vec::from_iter(failures.into_iter().filter_map(Result::err)).join("; ");
                return Err(format!(
                    "no survivor answers ({failures}); start them, or stop one and give --data-dir"
                )
                .into());
            }
            None => return Ok(found),
            Some(_) if began.elapsed() < RESIGNATION_TIME => sleep(RETRY_INTERVAL).await,
            Some((member, _)) => {
                let remedy = "to replace a member, start another with --join";
                return Err(format!(
                    "{} has a leader, so there is nothing to recover; {remedy}",
                    member.url()
                )
                .into());
            }
        }
    }
}

fn choose(mut survivors: Vec<Survivor>) -> Result<Survivor, String> {
    let url = |place: usize| survivors[place].0.url();
    match most_advanced(&Vec::from_iter(survivors.iter().map(|(_, survey)| survey))) {
        Ok(Some(place)) => Ok(survivors.swap_remove(place)),
        Ok(None) => Err("no survivor".into()),
        Err(Hindrance::TwoClusters(place)) => {
            Err(format!("{} and {} are of two clusters; give --endpoints of one", url(place), url(0)))
        }
        Err(Hindrance::Majority(place)) => Err(format!(
            "{} reaches a majority, which needs no recovery; its log says why there is no leader",
            url(place)
        )),
        Err(Hindrance::Unasked(name)) => Err(format!(
            "member {name:?} has survived too, and may hold more; add it to --endpoints, or stop it to go on without"
        )),
    }
}

/// Returns the new revision.
async fn await_recovery(cluster: &Cluster, before: &SurveyResponse) -> Result<i64, String> {
    let began = Instant::now();
    while began.elapsed() < RESTART_TIME {
        let mut answers = cluster.answers::<SurveyRequest>();
        while let Some(answer) = answers.next().await {
            if let Ok((_, now)) = answer
                && now.name == before.name
                && now.birth != before.birth
                && now.has_leader
            {
                return Ok(now.revision);
            }
        }
        sleep(RETRY_INTERVAL).await;
    }
    Err(format!("member {:?} has begun the recovery, and has not come back; its log says why", before.name))
}
