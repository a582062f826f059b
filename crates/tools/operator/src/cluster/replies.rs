//! Asking the members themselves.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use quorate_client::{Access, Login, Member, Rpc};
use quorate_net::{Dialer, Endpoint};
use quorate_proto::{
    etcdserverpb::{self, MemberListRequest, StatusRequest},
    quoratepb::{OverviewRequest, OverviewResponse, SurveyRequest, SurveyResponse},
};
use tokio::time::timeout;

use super::{
    context::Cluster,
    record::{Entry, Stage},
};
use crate::{Error, api::text, error::invalid, pod::Condition, resources::Party, task::LOGIN_KEYS};

/// Short, because a member that has yet to join takes connections and does not answer.
const GREETING_LIMIT: Duration = Duration::from_millis(1500);
const CALL_LIMIT: Duration = Duration::from_secs(4);

/// What the members have told this pass.
#[derive(Default)]
pub(super) struct Replies {
    /// By name, the members that have answered and hold data, each with its connection.
    pub(super) answering: BTreeMap<String, (Member, SurveyResponse)>,
    /// Why a member that is alive, and may hold data, could not be asked. The quorum is then not recovered.
    pub(super) hindrance: Option<String>,
    /// Why a member has not answered at all.
    pub(super) silence: Option<String>,
    /// Whether the restored member leads and obeys the operator, or why not.
    pub(super) restored: Option<Result<(), String>>,
    /// The list of members as a majority has confirmed it, and the leader's id.
    pub(super) list: Option<(Vec<etcdserverpb::Member>, u64)>,
    /// What one member knows of all, with the verdict that `quorate status` shows.
    pub(super) overview: Option<OverviewResponse>,
}

enum Miss {
    Hindered(String),
    Silent(String),
}

impl Cluster {
    /// A dialer with the party's certificate, or `None` without TLS. Fails unless the Secret holds a certificate, its
    /// key and a CA.
    pub(super) async fn credentials(&self, party: Party) -> Result<Option<Dialer>, Error> {
        let Some(name) = self.spec.secret(self.name(), party) else { return Ok(None) };
        let (keys, texts) = (party.keys(), self.owner.api.secret(&name, party.keys()).await?);
        let dialer =
            Dialer::from_pem(&format!("the Secret {name}"), [0, 1, 2].map(|it| (keys[it], &texts[it][..])));
        dialer.map(Some).or_else(|error| invalid(error.to_string()))
    }

    pub(super) async fn ask_members(&self) -> Replies {
        let access = match self.access().await {
            Ok(access) => access,
            Err(error) => return Replies { hindrance: Some(error.to_string()), ..Replies::default() },
        };
        let is_asked = |entry: &&Entry| entry.stage.is_current() || entry.stage == Stage::Restoring;
        let asked = self.record.members.iter().filter(is_asked).filter_map(|entry| {
            let pod = self.objects.pods.get(&entry.name).filter(|pod| Condition::of(pod).has_run)?;
            let dialer = access.dialer.clone().at(text(&pod["status"]["podIP"]).parse().ok()?);
            let addressing = &self.record.addressing;
            let url = addressing.client_url_at(&addressing.host(&entry.name)).parse().ok()?;
            let access = Access { dialer, login: access.login.clone() };
            Some(async move { (entry.name.clone(), entry.stage, survey(&url, access).await) })
        });
        let mut replies = Replies::default();
        for (name, stage, answer) in join_all(Vec::from_iter(asked)).await {
            match answer {
                Ok((_, survey)) if stage == Stage::Restoring => {
                    replies.restored = survey.has_leader.then_some(Ok(()))
                }
                Err(Miss::Hindered(why) | Miss::Silent(why)) if stage == Stage::Restoring => {
                    replies.restored =
                        Some(Err(format!("the operator cannot ask the restored member: {why}")));
                }
                Ok(answer) if answer.1.birth != 0 => drop(replies.answering.insert(name, answer)),
                Ok(_) => {}
                Err(Miss::Hindered(why)) => replies.hindrance = Some(format!("{name}: {why}")),
                Err(Miss::Silent(why)) => replies.silence = Some(format!("{name}: {why}")),
            }
        }
        let (list, overview) = tokio::join!(replies.agreed_list(), replies.ask_for_overview());
        replies.overview = overview;
        match list {
            Ok(list) => replies.list = list,
            Err(hindrance) => replies.hindrance = Some(hindrance),
        }
        replies
    }

    async fn access(&self) -> Result<Access, Error> {
        let dialer = self.credentials(Party::Client).await?.unwrap_or_else(|| Dialer::new(None));
        let Some(name) = &self.spec.root_secret else { return Ok(Access { dialer, login: None }) };
        let [user, password] = self.owner.api.secret(name, LOGIN_KEYS).await?;
        Ok(Access { dialer, login: Some(Login { user, password }) })
    }
}

/// Asks first without logging in: a member without a quorum cannot check a password, yet must not pass for dead.
async fn survey(url: &Endpoint, access: Access) -> Result<(Member, SurveyResponse), Miss> {
    let nameless = Access { dialer: access.dialer.clone(), login: None };
    let greeting = async { Member::connect(url, &nameless).await?.call(MemberListRequest::default()).await };
    match timeout(GREETING_LIMIT, greeting).await.unwrap_or(Err(late(GREETING_LIMIT))) {
        Err(error) if error.code().is_none() => return Err(Miss::Silent(error.to_string())),
        _ => {}
    }
    let asked = async {
        let member = Member::connect(url, &access).await?;
        member.call(SurveyRequest {}).await.map(|survey| (member, survey))
    };
    timeout(CALL_LIMIT, asked).await.unwrap_or(Err(late(CALL_LIMIT))).map_err(|error| {
        match error.is_denial() {
            true => Miss::Hindered(format!("{error}; give spec.rootSecret, or a client certificate of root")),
            false => Miss::Hindered(error.to_string()),
        }
    })
}

fn late(limit: Duration) -> quorate_client::Error {
    quorate_client::Error::Late(limit)
}

impl Replies {
    pub(super) fn has_leader(&self) -> bool {
        self.led().next().is_some()
    }

    fn led(&self) -> impl Iterator<Item = &(Member, SurveyResponse)> {
        let is_led_voter =
            |(_, survey): &&(_, SurveyResponse)| survey.has_leader && survey.voters.contains(&survey.name);
        self.answering.values().filter(is_led_voter)
    }

    /// Whether a member with a quorum has no answer from that one either.
    pub(super) fn is_known_dead(&self, name: &str) -> bool {
        let mut members = self.overview.iter().flat_map(|overview| &overview.members);
        self.list.is_some()
            && !self.answering.contains_key(name)
            && members.any(|it| it.name == name && it.vitals.is_none())
    }

    async fn ask_for_overview(&self) -> Option<OverviewResponse> {
        let (member, _) = self.led().chain(self.answering.values()).next()?;
        timeout(CALL_LIMIT, member.call(OverviewRequest {})).await.ok()?.ok()
    }

    async fn agreed_list(&self) -> Result<Option<(Vec<etcdserverpb::Member>, u64)>, String> {
        let Some((member, survey)) = self.led().next() else { return Ok(None) };
        let stranger = self.led().find(|(_, other)| other.birth != survey.birth);
        if let Some((_, other)) = stranger {
            let (one, other) = (&survey.name, &other.name);
            return Err(format!(
                "{one} and {other} are of two clusters; save a snapshot of each, and then delete the pods and claims of one"
            ));
        }
        let both = async {
            tokio::try_join!(
                member.call(MemberListRequest { linearizable: true }),
                member.call(StatusRequest {})
            )
        };
        match timeout(CALL_LIMIT, both).await.unwrap_or(Err(late(CALL_LIMIT))) {
            Ok((list, status)) => Ok(Some((list.members, status.leader))),
            Err(error) => Err(format!("{}: {error}", survey.name)),
        }
    }

    /// Sends a request about the member `subject` to another member, since `subject` may not live to answer it.
    pub(super) async fn call_about<R: Rpc>(
        &self,
        subject: &str,
        doing: &str,
        request: R,
    ) -> Result<(), Error> {
        let doing = format!("{doing} {subject}");
        match self.led().find(|(_, survey)| survey.name != subject) {
            Some((member, _)) => {
                member.call(request).await.map(drop).map_err(|error| Error::failed(&doing, error))
            }
            None => Err(Error::Failed(format!("cannot {doing}: no other member answers"))),
        }
    }
}
