//! `quorate doctor`.

mod founding;
mod local_member;

use quorate_config::Config;
use quorate_health::problem;
use quorate_kubeadm::master::Readiness;
use quorate_proto::quoratepb::Finding;
use serde_json::Value;

use super::{
    Output,
    connection::Unanswered,
    insight::{Common, Informant, describe_finding, finding_to_json},
};
use crate::{Failure, print};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    common: Common,
    /// A member's flags, for a cluster that will not form. Without them, those of the one on this machine are used
    #[arg(last = true, value_name = "MEMBER FLAGS")]
    flags: Vec<String>,
}

pub async fn run(Options { common, flags }: Options) -> Result<(), Failure> {
    let given = local_member::from_flags(&flags)?;
    let cluster = common.connection.prepare_or(given.as_ref().map_or(&[], local_member::client_urls)).await?;
    let (ports, Readiness { switch, backup }) = (cluster.local_ports(), cluster.readiness().await);
    let overview = async { Informant::find(cluster).await?.overview().await };
    let mut findings = match overview.await {
        Ok((_, verdict)) => verdict.findings,
        Err(failure) if failure.is_leaderless => vec![quorate_health::explain_leaderless_login()],
        Err(failure) => examine_silence(failure, || given.or_else(|| local_member::running(&ports))).await,
    };
    findings.retain(|it| it.check != "no-backup" || backup.is_none());
    let all_is_well =
        if switch.is_some() { "all is well, and a switch would work now\n" } else { "all is well\n" };
    for (check, obstacles) in [("switch", switch), ("stale-backup", backup)] {
        findings.extend(obstacles.into_iter().flatten().map(|it| problem(check, it.cause, it.remedy)));
    }
    findings.sort_by_key(|finding| !finding.is_problem);
    if common.form.output == Output::Json {
        print(&format!("{}\n", Value::from_iter(findings.iter().map(finding_to_json))))?;
    } else {
        let text = Vec::from_iter(findings.iter().map(describe_finding)).join("\n");
        print(if text.is_empty() { all_is_well } else { &text })?;
    }
    match findings.iter().filter(|finding| finding.is_problem).count() {
        0 => Ok(()),
        1 => Err("found a problem".into()),
        count => Err(format!("found {count} problems").into()),
    }
}

async fn examine_silence(failure: Unanswered, member: impl FnOnce() -> Option<Config>) -> Vec<Finding> {
    // A member that turns this command away has formed its cluster, and its founding flags may be long outdated.
    let (remedy, findings) = match failure.is_silence.then(member) {
        None => ("correct this command's --endpoints, --cacert, --cert, --key or --user", Vec::new()),
        Some(None) => (
            "check --endpoints; or run this on a member's machine, or with a member's flags after --",
            Vec::new(),
        ),
        Some(Some(config)) => (
            "a member answers once its cluster has formed; its log says what it waits for",
            founding::examine(&config).await,
        ),
    };
    [problem("no-answer", failure.to_string(), remedy)].into_iter().chain(findings).collect()
}
