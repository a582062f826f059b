//! Reaching the members that a command is given.

mod flags;

use std::{net::UdpSocket, time::Duration};

pub use flags::Connection;
use futures_util::{Stream, StreamExt, stream::FuturesUnordered};
use quorate_client::{Access, Error, EtcdError, Member, Rpc};
use quorate_kubeadm::master::{Readiness, readiness};
use quorate_net::Endpoint;
use quorate_proto::{
    etcdserverpb::{MemberListRequest, StatusRequest},
    quoratepb::{Finding, ReportRequest, ReportResponse},
};
use tokio::time::timeout;

use crate::Failure;

const KUBEADM_PORT: u16 = 2379;
const SECOND_LOOK_LIMIT: Duration = Duration::from_secs(1);

pub struct Cluster {
    urls: Vec<Endpoint>,
    access: Access,
    /// For connecting, and the first call.
    greeting_limit: Duration,
    call_limit: Option<Duration>,
}

/// Why no endpoint has given a usable answer.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Unanswered {
    reason: String,
    /// An endpoint gave no answer at all, rather than turning this command away.
    pub is_silence: bool,
    /// An endpoint has answered, but could check no password.
    pub is_leaderless: bool,
}

impl Unanswered {
    pub fn of(url: &Endpoint, error: &Error) -> Self {
        Self { reason: explain(url, error), is_silence: error.is_silence(), is_leaderless: false }
    }

    fn of_all(failures: &[Self]) -> Self {
        let reason = Vec::from_iter(failures.iter().map(|failure| &failure.reason[..])).join("; ");
        let any = |holds: fn(&Self) -> bool| failures.iter().any(holds);
        Self { reason, is_silence: any(|it| it.is_silence), is_leaderless: any(|it| it.is_leaderless) }
    }
}

impl Cluster {
    /// Of the endpoints that are on this machine, which is where their address can be bound.
    pub fn local_ports(&self) -> Vec<u16> {
        let is_local = |url: &&Endpoint| UdpSocket::bind((url.host(), 0)).is_ok();
        self.urls.iter().filter(is_local).filter_map(Endpoint::port).collect()
    }

    /// What `quorate kubeadm` has set up here, if this machine's store is the one that is asked.
    pub async fn readiness(&self) -> Readiness {
        if self.local_ports().contains(&KUBEADM_PORT) { readiness().await } else { Readiness::default() }
    }

    /// The first member to answer that has a leader, or else any. With a birth, of that cluster alone.
    pub async fn report(&self, birth: Option<u64>) -> Result<(Member, ReportResponse), Unanswered> {
        let (mut answers, mut leaderless, mut failures) = (self.ask_all::<ReportRequest>(), None, Vec::new());
        while let Some(answer) = answers.next().await {
            match answer {
                Ok((member, report)) if birth.is_some_and(|birth| birth != birth_of(&report)) => {
                    let reason = format!("{} is of another cluster", member.url());
                    failures.push(Unanswered { reason, is_silence: false, is_leaderless: false });
                }
                Ok(answer) if answer.1.duties.is_some() => return Ok(answer),
                Ok(answer) => leaderless = Some(answer),
                Err(failure) => failures.push(failure),
            }
        }
        leaderless.ok_or_else(|| Unanswered::of_all(&failures))
    }

    /// A member of quorate or etcd: the first to answer that votes and has a leader, or else any.
    pub async fn any(&self) -> Result<Member, Unanswered> {
        let greet = async |member: &Member| match member.call(StatusRequest {}).await {
            Ok(status) => Ok(status.leader != 0 && !status.is_learner),
            // Some releases of etcd tell their status only to root.
            Err(error) if error.is_denial() => Ok(true),
            Err(error) => Err(error),
        };
        let (mut answers, mut unfit, mut failures) = (self.greet_all(&greet), None, Vec::new());
        while let Some(answer) = answers.next().await {
            match answer {
                Ok((member, true)) => return Ok(member),
                Ok((member, false)) => unfit = Some(member),
                Err(failure) => failures.push(failure),
            }
        }
        unfit.ok_or_else(|| Unanswered::of_all(&failures))
    }

    /// Hears every endpoint, so that what a command changes does not depend on which answers first.
    pub async fn sole_birth(&self) -> Result<u64, Failure> {
        let answers: Vec<_> = self.answers::<ReportRequest>().collect().await;
        let heard = answers.iter().flatten().map(|(member, report)| (member.url(), birth_of(report)));
        let mut heard = heard.filter(|(_, birth)| *birth != 0);
        let Some((url, birth)) = heard.next() else {
            let describe = |answer: Result<(Member, _), String>| {
                answer.map_or_else(
                    |failure| failure,
                    |(member, _)| format!("{} has no cluster yet", member.url()),
                )
            };
            return Err(Vec::from_iter(answers.into_iter().map(describe)).join("; ").into());
        };
        match heard.find(|(_, other)| *other != birth) {
            None => Ok(birth),
            Some((other, _)) => {
                Err(format!("{url} and {other} are of two clusters; give --endpoints of one").into())
            }
        }
    }

    /// Of every endpoint, as they come.
    pub fn answers<R: Rpc + Default>(&self) -> impl Stream<Item = Result<(Member, R::Response), String>> {
        self.ask_all::<R>().map(|answer| answer.map_err(|failure| failure.reason))
    }

    fn ask_all<R: Rpc + Default>(&self) -> impl Stream<Item = Result<(Member, R::Response), Unanswered>> {
        self.greet_all(&async |member: &Member| member.call(R::default()).await)
    }

    fn greet_all<'a, T>(
        &'a self,
        greet: &'a impl AsyncFn(&Member) -> Result<T, Error>,
    ) -> impl Stream<Item = Result<(Member, T), Unanswered>> {
        let ask = move |url| async move {
            let ask = async {
                let member = Member::connect(url, &self.access).await?.with_time_limit(self.call_limit);
                greet(&member).await.map(|answer| (member, answer))
            };
            match timeout(self.greeting_limit, ask).await.unwrap_or(Err(Error::Late(self.greeting_limit))) {
                Err(error)
                    if error.is_silence() && self.access.login.is_some() && self.is_leaderless(url).await =>
                {
                    let Finding { cause, remedy, .. } = quorate_health::explain_leaderless_login();
                    Err(Unanswered {
                        reason: format!("{url}: {cause}; {remedy}"),
                        is_silence: true,
                        is_leaderless: true,
                    })
                }
                answer => answer.map_err(|error| Unanswered::of(url, &error)),
            }
        };
        self.urls.iter().map(ask).collect::<FuturesUnordered<_>>()
    }

    /// A member refuses a call that requires a leader before it asks who calls.
    async fn is_leaderless(&self, url: &Endpoint) -> bool {
        let nameless = Access { dialer: self.access.dialer.clone(), login: None };
        let ask = async {
            Member::connect(url, &nameless).await?.requiring_leader().call(MemberListRequest::default()).await
        };
        matches!(timeout(SECOND_LOOK_LIMIT, ask).await, Ok(Err(error)) if error.is(EtcdError::NoLeader))
    }
}

pub fn birth_of(report: &ReportResponse) -> u64 {
    report.standing.unwrap_or_default().birth
}

pub fn explain(url: &Endpoint, error: &Error) -> String {
    match error.code() {
        Some(quorate_client::Code::UNIMPLEMENTED) => {
            format!("{url} is etcd; give --endpoints of a quorate cluster")
        }
        _ if error.is_denial() => {
            format!("{url}: {error}; give --user, or --cert, of a user who may do this")
        }
        _ => format!("{url}: {error}"),
    }
}

pub fn parse_url(flag: &str, scheme: &str, text: &str) -> Result<Endpoint, Failure> {
    let url = if text.contains("://") { text.to_owned() } else { format!("{scheme}://{}", text.trim()) };
    Ok(url.parse().map_err(|error| format!("invalid {flag}: {error}"))?)
}
