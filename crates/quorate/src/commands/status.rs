//! `quorate status`.

use quorate_backup::format_time;
use quorate_proto::quoratepb::{Duties, Progress, ReportResponse};
use quorate_runtime::unix_time;
use serde_json::{Value, json};

use super::{Output, connection::Connection};
use crate::{Failure, print};

#[derive(clap::Args)]
pub struct Options {
    /// For people, or for programs
    #[arg(long = "write-out", short = 'w', value_enum, default_value = "simple")]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let (_, ReportResponse { standing, revision, leader, duties }) =
        options.connection.prepare()?.report(None).await?;
    let (standing, has_leader) = (standing.unwrap_or_default(), duties.is_some());
    let (role, cluster_id) =
        (standing.role().as_str_name().to_lowercase(), format!("{:x}", standing.cluster_id));
    let Duties { standby, backup } = duties.unwrap_or_default();
    if options.output == Output::Json {
        let status = json!({
            "role": role, "cluster_id": cluster_id, "epoch": standing.epoch, "revision": revision,
            "leader": has_leader.then_some(leader), "standby": standby.map(to_json), "backup": backup.map(to_json),
        });
        print(&format!("{status}\n"));
    } else {
        let mut text =
            format!("cluster  {cluster_id}: {role}, epoch {}, revision {revision}\n", standing.epoch);
        text += &format!(
            "leader   {}\n",
            if has_leader { leader.escape_debug().to_string() } else { "none".into() }
        );
        text.extend(standby.map(|progress| describe("source", &progress)));
        text.extend(backup.map(|progress| describe("backup", &progress)));
        print(&text);
    }
    if has_leader { Ok(()) } else { Err("the cluster has no leader; start a majority of its members".into()) }
}

/// In revisions, and in seconds if it has ever been in step.
fn lag(progress: &Progress) -> (i64, Option<f64>) {
    let since_ms = (unix_time().as_millis() as u64).saturating_sub(progress.in_step_unix_ms);
    let seconds = (progress.in_step_unix_ms != 0).then_some(since_ms as f64 / 1000.0);
    ((progress.wanted_revision - progress.copied_revision).max(0), seconds)
}

fn to_json(progress: Progress) -> Value {
    let (lag_revisions, lag_seconds) = lag(&progress);
    let gaps =
        progress.gaps.iter().map(|gap| json!({"first": gap.first_revision, "last": gap.last_revision}));
    json!({
        "url": progress.url, "revision": progress.copied_revision,
        "lag_revisions": lag_revisions, "lag_seconds": lag_seconds,
        "in_step_at": lag_seconds.map(|_| format_time(progress.in_step_unix_ms)),
        "problem": Some(&progress.problem).filter(|problem| !problem.is_empty()), "gaps": Vec::from_iter(gaps),
    })
}

fn describe(label: &str, progress: &Progress) -> String {
    let url = if progress.url.is_empty() { "not reached" } else { &progress.url };
    let mut text = match lag(progress) {
        (_, None) => format!("{label:9}{url}: not in step yet\n"),
        (revisions, Some(seconds)) => {
            format!(
                "{label:9}{url}: copied to revision {}, {revisions} behind, in step {seconds:.1} s ago\n",
                progress.copied_revision
            )
        }
    };
    text.extend(
        progress
            .gaps
            .iter()
            .map(|gap| format!("{:9}lacks revisions {} to {}\n", "", gap.first_revision, gap.last_revision)),
    );
    text.extend((!progress.problem.is_empty()).then(|| format!("{:9}{}\n", "", progress.problem)));
    text
}
