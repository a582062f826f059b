//! The whole cluster, from any one member.

use std::time::Duration;

use futures_util::future::join_all;
use quorate_machine::{Level, Member, MemberId};
use quorate_proto::{
    etcdserverpb::AlarmMember,
    quoratepb::{
        CertificateExpiry, MemberOverview, OverviewRequest, OverviewResponse, Spare, Vitals,
        question::Subject,
    },
};
use quorate_runtime::{unix_ms, unix_time};
use tokio::time::{Instant, timeout};

use super::{inquiry::ask, viewer::Viewer};
use crate::{
    api::{Api, Shared},
    call::Call,
    message::Message,
    metrics::METRICS,
    services::succession,
    status::Status,
    version::QUORATE_VERSION,
};

const MOST_CLIENTS: usize = 64;

pub(crate) async fn overview(call: &Call, _: OverviewRequest) -> Result<Message, Status> {
    let _permit = call.api.inquiries.acquire().await;
    let (mut overview, viewer) = (gather(&call.api).await, Viewer::of(call)?);
    if !viewer.is_root() {
        overview
            .members
            .iter_mut()
            .flat_map(|member| &mut member.vitals)
            .for_each(|vitals| vitals.clients.clear());
    }
    Ok(Message::of(&OverviewResponse { viewer: viewer.name(), ..overview }))
}

/// For `/metrics`, which anybody may ask for, and which must answer on the worst day. Scrapes that overlap share one
/// inquiry, and wait for nobody else's.
pub(crate) async fn for_scrape(api: &Api) -> Option<OverviewResponse> {
    let asked = Instant::now();
    let share = async {
        let mut last = api.scraped.lock().await;
        if last.as_ref().is_none_or(|(gathered, _)| *gathered < asked) {
            let overview = gather(api).await;
            *last = Some((Instant::now(), overview));
        }
        last.clone().map(|(_, overview)| overview)
    };
    timeout(api.node.election_timeout() + Duration::from_secs(1), share).await.ok()?
}

/// With the verdict, and all that root may see.
async fn gather(api: &Api) -> OverviewResponse {
    let (node, state) = (&api.node, api.node.state());
    let members = join_all(state.members.list.iter().map(|member| look_at(api, member)));
    let (report, mut members) = tokio::join!(succession::gather_report(api), members);
    members.sort_by(|one, other| one.name.cmp(&other.name));
    // This member's view of its peers is read again, since asking them has just shown why the silent ones fail.
    let own = members.iter_mut().filter(|member| member.id == node.member_id().0);
    own.flat_map(|member| &mut member.vitals).for_each(|vitals| vitals.peers = node.peer_times());
    let voters = members.iter().filter(|member| member.is_seated_voter);
    let sound = voters.clone().flat_map(|it| &it.vitals).filter(|vitals| vitals.votes && !vitals.is_stalled);
    let describe = |alarm: &AlarmMember| {
        let cause = if state.alarms.is_for_memory(alarm) { " (memory)" } else { "" };
        format!(
            "{} on {}{cause}",
            alarm.alarm().as_str_name(),
            state.members.name_of(MemberId(alarm.member_id))
        )
    };
    let spare = |(name, highest): (String, Level)| Spare { name, highest_level: highest.number() };
    let overview = OverviewResponse {
        report: Some(report),
        asked: state.members.name_of(node.member_id()),
        alarms: state.alarms.raised.iter().map(describe).collect(),
        alarm_is_for_memory: state
            .alarms
            .raised
            .iter()
            .map(|alarm| state.alarms.is_for_memory(alarm))
            .collect(),
        compacted_revision: state.keys.compacted().0.max(0),
        keys: state.keys.live_keys(),
        tolerated_failures: sound.count() as i32 - (voters.count() as i32 / 2 + 1),
        members,
        level: state.level.number(),
        spares: node.spares().into_iter().map(spare).collect(),
        ..OverviewResponse::default()
    };
    OverviewResponse { verdict: Some(quorate_health::judge(&overview, unix_ms())), ..overview }
}

async fn look_at(api: &Api, member: &Member) -> MemberOverview {
    let now_ms = || unix_time().as_millis() as i64;
    let asked_ms = now_ms();
    let vitals = ask(api, member, Subject::Vitals(OverviewRequest {})).await.and_then(|answer| answer.vitals);
    // The member read its clock between our question and its answer, so only time outside that span counts as skew.
    let skew = |theirs: i64| theirs.saturating_sub(theirs.min(now_ms()).max(asked_ms));
    let highest_level = api.node.highest_level_of(MemberId(member.id));
    let is_refused = highest_level.is_some_and(|highest| highest < api.node.state().level);
    MemberOverview {
        id: member.id,
        name: api.node.state().members.name_of(MemberId(member.id)),
        is_learner: member.is_learner,
        is_seated_voter: api.node.is_seated_voter(MemberId(member.id)),
        peer_urls: member.peer_urls.clone(),
        client_urls: member.client_urls.clone(),
        skew_ms: vitals.as_ref().map_or(0, |vitals| skew(vitals.unix_ms as i64)),
        role: if is_refused { "refused" } else { role(member, vitals.as_ref()) }.into(),
        highest_level: highest_level.filter(|_| is_refused || vitals.is_some()).map_or(0, Level::number),
        vitals,
    }
}

fn role(member: &Member, vitals: Option<&Vitals>) -> &'static str {
    match vitals {
        None => "silent",
        Some(vitals) if vitals.is_stalled => "stalled",
        Some(_) if member.is_learner => "learner",
        Some(vitals) if vitals.leader == member.id => "leader",
        Some(vitals) if !vitals.votes => "catching up",
        Some(vitals) if vitals.leader == 0 => "leaderless",
        Some(_) => "follower",
    }
}

pub(super) fn own_vitals(shared: &Shared) -> Vitals {
    let mut clients = shared.clients.list();
    let expiries = shared.options.certificates.iter().flat_map(|tls| tls.expiries());
    Vitals {
        version: QUORATE_VERSION.into(),
        capacity_bytes: shared.capacity_bytes(),
        certificates: expiries.map(|(flag, unix_seconds)| CertificateExpiry { flag, unix_seconds }).collect(),
        certificate_flaws: shared.options.certificates.iter().flat_map(|tls| tls.flaws()).collect(),
        connections: clients.iter().map(|client| client.connections).sum(),
        watchers: METRICS.watchers.get().max(0) as u64,
        calls_per_second: clients.iter().fold(0.0, |sum, client| sum + client.calls_per_second),
        clients: clients.drain(..).take(MOST_CLIENTS).collect(),
        ..shared.node.vitals()
    }
}
