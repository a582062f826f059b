//! `quorate promote`. The standby's leader does the work, so this only asks, and can be run again at any time.

use std::time::Duration;

use quorate_backup::format_time;
use quorate_client::{Code, Error};
use quorate_proto::quoratepb::{PromoteRequest, PromoteResponse, ReportResponse, Role};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Output, WriteOut,
    connection::{Cluster, Connection, Unanswered, explain},
};
use crate::{Failure, print};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// For the standby to have a leader again.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Options {
    /// Take over even if the source does not answer. Its last writes may be lost, so the revision jumps ahead
    #[arg(long)]
    force: bool,
    /// With --force: even if another cluster has been promoted in this one's place. What that has written is lost
    #[arg(long, requires = "force")]
    overrule: bool,
    #[command(flatten)]
    form: WriteOut,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let request = PromoteRequest { force: options.force, overrule: options.overrule };
    let done = promote(&options.connection.prepare().await?, request).await?;
    let in_step_at = (done.in_step_unix_ms != 0).then(|| format_time(done.in_step_unix_ms));
    print(&match options.form.output {
        Output::Simple => describe(&done, in_step_at),
        Output::Json => {
            let outcome = json!({
                "was_primary": done.was_primary, "epoch": done.epoch, "revision": done.revision,
                "copied_revision": done.copied_revision, "lossless": done.is_lossless, "forced": done.was_forced,
                "in_step_at": in_step_at, "source_told": done.source_is_told,
            });
            format!("{outcome}\n")
        }
    })?;
    Ok(())
}

async fn promote(cluster: &Cluster, request: PromoteRequest) -> Result<PromoteResponse, Failure> {
    let birth = Some(cluster.sole_birth().await?);
    let (mut found, mut trouble_since) = (Ok(cluster.report(birth).await?), None);
    loop {
        let trouble = match found {
            Ok((_, report)) if is_taking_first_copy(&report) => None,
            Ok((member, _)) => match member.call_slow(request).await {
                Ok(done) => return Ok(done),
                Err(error) if matches!(error.code(), None | Some(Code::ABORTED | Code::UNAVAILABLE)) => {
                    Some(explain(member.url(), &error))
                }
                Err(ref error @ Error::Refused { code: Code::FAILED_PRECONDITION, ref message }) => {
                    return Err(format!("not promoted: {}", error.own_reason().unwrap_or(message)).into());
                }
                Err(error) => return Err(explain(member.url(), &error).into()),
            },
            Err(failure) => Some(Unanswered::to_string(&failure)),
        };
        trouble_since = trouble_since.filter(|_| trouble.is_some());
        if let Some(trouble) = trouble
            && trouble_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
        {
            return Err(format!(
                "cannot tell whether the standby was promoted: {trouble}; run this again once it has a leader"
            )
            .into());
        }
        sleep(RETRY_INTERVAL).await;
        found = cluster.report(birth).await;
    }
}

fn is_taking_first_copy(report: &ReportResponse) -> bool {
    let progress = report.duties.as_ref().and_then(|duties| duties.standby.as_ref());
    report.standing.is_some_and(|standing| standing.role() == Role::Standby)
        && progress.is_some_and(|progress| progress.copied_revision == 0 && progress.problem.is_empty())
}

fn describe(done: &PromoteResponse, in_step_at: Option<String>) -> String {
    let PromoteResponse { epoch, revision, copied_revision, .. } = done;
    let mut lines = vec![match done.was_primary {
        true => format!("This cluster has already been promoted, to epoch {epoch}."),
        false => format!("Promoted to epoch {epoch}, and taking writes."),
    }];
    lines.push(match (done.is_lossless, in_step_at) {
        (true, _) => format!("It has all that the source wrote, up to revision {copied_revision}."),
        (false, None) => format!("Whatever the source wrote after revision {copied_revision} may be lost."),
        (false, Some(time)) => format!(
            "Whatever the source wrote after revision {copied_revision} may be lost. They were last in step at {time}."
        ),
    });
    if done.was_forced {
        lines.push(format!("The revision has jumped to {revision}, so clients will list again."));
    }
    lines.push(match done.is_lossless || done.source_is_told {
        true => {
            "The source takes no more writes. Stop it, or, if it is quorate, make it this cluster's standby."
                .into()
        }
        false => {
            "The source has not been told. Keep it from starting, or keep --standby-of here so that it is."
                .into()
        }
    });
    lines.join("\n") + "\n"
}
