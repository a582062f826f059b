//! The commands that look inside a cluster, and change nothing.

mod copies;
pub mod history;
pub mod status;
pub mod top;
pub mod trace;

use quorate_client::{Member, Rpc};
use quorate_proto::quoratepb::{Finding, KeySpan, OverviewRequest, OverviewResponse, Requester, Verdict};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{
    WriteOut,
    connection::{Cluster, Connection, Unanswered, birth_of},
    text::printable,
};

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    pub(super) form: WriteOut,
    #[command(flatten)]
    pub(super) connection: Connection,
}

/// The member that is asked about all.
pub(super) struct Informant {
    cluster: Cluster,
    birth: u64,
    member: Mutex<Member>,
}

impl Informant {
    pub(super) async fn find(cluster: Cluster) -> Result<Self, Unanswered> {
        let (member, report) = cluster.report(None).await?;
        Ok(Self { cluster, birth: birth_of(&report), member: member.into() })
    }

    pub(super) async fn overview(&self) -> Result<(OverviewResponse, Verdict), Unanswered> {
        let mut overview = self.ask(OverviewRequest {}).await?;
        // During an upgrade the member may be of release 0.1, which gives only the facts.
        let verdict = overview.verdict.take().unwrap_or_else(|| {
            overview.members.iter_mut().for_each(|member| member.is_seated_voter = !member.is_learner);
            quorate_health::judge(&overview, quorate_runtime::unix_ms())
        });
        Ok((overview, verdict))
    }

    /// If the member is gone, it turns to another of the same cluster.
    pub(super) async fn ask<R: Rpc + Clone>(&self, request: R) -> Result<R::Response, Unanswered> {
        let mut member = self.member.lock().await;
        let mut answer = member.call(request.clone()).await;
        if answer.as_ref().is_err_and(|error| error.code().is_none())
            && let Ok((other, _)) = self.cluster.report(Some(self.birth)).await
        {
            *member = other;
            answer = member.call(request).await;
        }
        answer.map_err(|error| Unanswered::of(member.url(), &error))
    }
}

fn severity(finding: &Finding) -> &'static str {
    if finding.is_problem { "problem" } else { "advice" }
}

pub(super) fn describe_finding(it: &Finding) -> String {
    format!("{:9}{}\n{:9}{}\n", severity(it), printable(&it.cause), "", printable(&it.remedy))
}

pub(super) fn finding_to_json(it: &Finding) -> Value {
    json!({"severity": severity(it), "check": it.check, "cause": it.cause, "remedy": it.remedy})
}

/// Such as `alice (laptop) 10.0.0.7:50312`.
fn describe_client(user: &str, certificate: &str, address: &str) -> String {
    let certificate = if user.is_empty() || certificate.is_empty() {
        certificate.into()
    } else {
        format!("({certificate})")
    };
    let parts = [user, &certificate, if address.is_empty() { "unix" } else { address }];
    printable(Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" "))
}

fn describe_requester(client: Option<&Requester>) -> Option<String> {
    client
        .filter(|it| **it != Requester::default())
        .map(|it| describe_client(&it.user, &it.certificate, &it.address))
}

/// `client`, as people are shown it, and its parts.
fn with_client(mut row: Value, client: Option<&Requester>) -> Value {
    let part = |get: fn(&Requester) -> &String| json!(client.map(get).filter(|text| !text.is_empty()));
    row["client"] = json!(describe_requester(client));
    (row["address"], row["certificate"], row["user"]) =
        (part(|it| &it.address), part(|it| &it.certificate), part(|it| &it.user));
    row
}

fn describe_span(KeySpan { key, range_end }: &KeySpan) -> String {
    let after_prefix =
        key.split_last().and_then(|(last, rest)| Some([rest, &[last.checked_add(1)?]].concat()));
    match &range_end[..] {
        [] => printable(key),
        [0] => format!("{}..", printable(key)),
        end if after_prefix.as_deref() == Some(end) => format!("{}*", printable(key)),
        end => format!("{}..{}", printable(key), printable(end)),
    }
}

fn span_to_json(span: &KeySpan) -> Value {
    json!({"key": String::from_utf8_lossy(&span.key), "range_end": String::from_utf8_lossy(&span.range_end)})
}

fn or_null(text: &str) -> Value {
    json!(Some(text).filter(|text| !text.is_empty()))
}
