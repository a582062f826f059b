//! `quorate doctor`.

mod founding;
mod local_member;
mod running;
mod symptoms;

use quorate_config::Config;
use quorate_kubeadm::master::Readiness;
use quorate_proto::quoratepb::OverviewRequest;
use quorate_runtime::unix_time;
use serde_json::{Value, json};

use super::{
    Output,
    connection::Unanswered,
    insight::{Common, Informant},
    text::printable,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    /// Something fails now, or soon will.
    Problem,
    Advice,
}

#[derive(Debug)]
struct Finding {
    severity: Severity,
    /// For programs.
    check: &'static str,
    cause: String,
    remedy: String,
}

impl Finding {
    fn problem(check: &'static str, cause: String, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Problem, check, cause, remedy: remedy.into() }
    }

    fn advice(check: &'static str, cause: String, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Advice, ..Self::problem(check, cause, remedy) }
    }

    fn label(&self) -> &'static str {
        if self.severity == Severity::Problem { "problem" } else { "advice" }
    }
}

pub async fn run(Options { common, flags }: Options) -> Result<(), Failure> {
    let given = local_member::from_flags(&flags)?;
    let cluster = common.connection.prepare_or(given.as_ref().map_or(&[], local_member::client_urls)).await?;
    let (ports, Readiness { switch, backup }) = (cluster.local_ports(), cluster.readiness().await);
    let overview = async { Informant::find(cluster).await?.ask(OverviewRequest {}).await };
    let mut findings = match overview.await {
        Ok(overview) => running::examine(&overview, unix_time()),
        Err(failure) => examine_silence(failure, || given.or_else(|| local_member::running(&ports))).await,
    };
    findings.retain(|it| it.check != "no-backup" || backup.is_none());
    let all_is_well =
        if switch.is_some() { "all is well, and a switch would work now\n" } else { "all is well\n" };
    for (check, obstacles) in [("switch", switch), ("stale-backup", backup)] {
        findings
            .extend(obstacles.into_iter().flatten().map(|it| Finding::problem(check, it.cause, it.remedy)));
    }
    findings.sort_by_key(|finding| finding.severity);
    if common.form.output == Output::Json {
        let row = |it: &Finding| json!({"severity": it.label(), "check": it.check, "cause": it.cause, "remedy": it.remedy});
        print(&format!("{}\n", Value::from_iter(findings.iter().map(row))))?;
    } else {
        let describe = |it: &Finding| {
            format!("{:9}{}\n{:9}{}\n", it.label(), printable(&it.cause), "", printable(&it.remedy))
        };
        let text = Vec::from_iter(findings.iter().map(describe)).join("\n");
        print(if text.is_empty() { all_is_well } else { &text })?;
    }
    match findings.iter().filter(|finding| finding.severity == Severity::Problem).count() {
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
    [Finding::problem("no-answer", failure.to_string(), remedy)].into_iter().chain(findings).collect()
}

fn explain_flaw(name: &str, flaw: &str) -> Finding {
    Finding::problem("certificate", format!("on {name}, {flaw}"), "replace the file; no restart is needed")
}

/// `None` while that is more than a month away.
fn explain_expiry(name: &str, flag: &str, seconds_left: i64) -> Option<Finding> {
    const DAY: i64 = 24 * 60 * 60;
    let when = match seconds_left {
        ..0 => "has expired".into(),
        0..DAY => "expires within a day".into(),
        _ => format!("expires in {} days", seconds_left / DAY),
    };
    let (cause, remedy) =
        (format!("the certificate of {flag} on {name} {when}"), "replace the file; no restart is needed");
    let finding = if seconds_left < 7 * DAY { Finding::problem } else { Finding::advice };
    (seconds_left < 30 * DAY).then(|| finding("certificate-expiry", cause, remedy))
}
