//! Asking a member how it is. Its standing says whose it is, and a `MemberList` that requires a leader the rest: etcd
//! and quorate check for a leader and for being a learner before they check who is asking.

use std::time::Duration;

use quorate_client::{Access, Code, Error, Member};
use quorate_net::{Dialer, Endpoint};
use quorate_proto::{
    etcdserverpb::{MemberListRequest, MemberListResponse},
    quoratepb::{Role, StandingResponse},
};
use tokio::time::{Instant, timeout};

pub(crate) const TIME_LIMIT: Duration = Duration::from_millis(1500);

pub(crate) struct Report {
    pub(crate) answer: Answer,
    /// Its cluster id is 0 where an etcd does not tell this caller.
    pub(crate) standing: Option<StandingResponse>,
    pub(crate) took: Duration,
}

pub(crate) enum Answer {
    Members(MemberListResponse),
    /// It has a leader, and does not tell this caller its members.
    Denied,
    /// It has no leader, or is a learner or a standby.
    Unfit(String),
    /// Something is running there, but this gateway cannot talk to it.
    Unclear(String),
    Silent(String),
}

pub(crate) struct Prober {
    url: Endpoint,
    access: Access,
    connection: Option<Member>,
}

impl Prober {
    pub(crate) fn new(url: &Endpoint, dialer: Option<Dialer>) -> Self {
        // Without a certificate, being turned away is the only sign of life to be had.
        let url = if dialer.is_some() { url.clone() } else { url.without_tls() };
        Self {
            url,
            access: Access { dialer: dialer.unwrap_or_else(|| Dialer::new(None)), login: None },
            connection: None,
        }
    }

    pub(crate) async fn probe(&mut self) -> Report {
        let began = Instant::now();
        let ask = async {
            match self.ask().await {
                Ok(told) => told,
                Err(error) => match self.access.dialer.connect(&self.url.without_tls()).await {
                    Ok(_) => (Answer::Unclear(error.to_string()), None),
                    Err(error) => (Answer::Silent(error.to_string()), None),
                },
            }
        };
        let late = |_| (Answer::Silent(Error::Late(TIME_LIMIT).to_string()), None);
        let (answer, standing) = timeout(TIME_LIMIT, ask).await.unwrap_or_else(late);
        Report { answer, standing, took: began.elapsed() }
    }

    /// Keeps the connection only if it has worked.
    async fn ask(&mut self) -> Result<(Answer, Option<StandingResponse>), Error> {
        let member = match self.connection.take().filter(|member| !member.is_closed()) {
            Some(kept) => kept,
            None => Member::connect(&self.url, &self.access).await?.requiring_leader(),
        };
        let told = match member.standing().await {
            Ok(standing) if standing.role() == Role::Standby => {
                (Answer::Unfit("it is a standby".into()), Some(standing))
            }
            Ok(standing) => (list(&member).await?, Some(standing)),
            Err(error) if error.is_denial() => (list(&member).await?, Some(StandingResponse::default())),
            Err(error) => (refusal(error)?, None),
        };
        self.connection = Some(member);
        Ok(told)
    }
}

async fn list(member: &Member) -> Result<Answer, Error> {
    member.call(MemberListRequest::default()).await.map(Answer::Members).or_else(refusal)
}

fn refusal(error: Error) -> Result<Answer, Error> {
    match error.code() {
        None => Err(error),
        _ if error.is_denial() => Ok(Answer::Denied),
        Some(Code::FAILED_PRECONDITION | Code::UNAVAILABLE) => Ok(Answer::Unfit(error.to_string())),
        Some(_) => Ok(Answer::Unclear(error.to_string())),
    }
}
