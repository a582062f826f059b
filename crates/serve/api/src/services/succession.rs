//! The Succession service, which etcd lacks: what gateways, standbys and `quorate promote` ask of a member.

use prost::Message as _;
use quorate_machine::{Attempt, Level, Lineage, Move, Refusal, Role, State, Tables};
use quorate_proto::{
    etcdserverpb::AlarmType,
    quoratepb::{
        FenceRequest, FenceResponse, PromoteRequest, PromoteResponse, ReportRequest, ReportResponse,
        StandingRequest, StandingResponse, TablesRequest, TablesResponse, fence_request::Action, fence_token,
    },
};
use quorate_runtime::{blocking, random_id};
use tokio::time::timeout;

use crate::{
    api::Api,
    call::Call,
    message::Message,
    status::{Code, Status},
};

const NOT_A_STANDBY: Status = Status::fixed(
    Code::FailedPrecondition,
    "quorate: this cluster is not a standby; give --endpoints of one that was started with --standby-of",
);
const NO_ROOM: Status = Status::fixed(
    Code::FailedPrecondition,
    "quorate: this standby has no room for writes; free its disk, raise its --quota-backend-bytes or disarm its alarm",
);
/// `quorate promote` tries again on this code.
const INTERRUPTED: Status = Status::fixed(Code::Aborted, "quorate: the standby's leader has changed");

fn standing_of(api: &Api, state: &State) -> StandingResponse {
    let Lineage { role, epoch, fence, rival_epoch, .. } = *state.lineage;
    // A member that was started as a standby says so even before it has logged that role, so that no gateway sends it
    // clients.
    let role = if api.check_wants_writes().is_ok() { role } else { Role::Standby.into() };
    StandingResponse {
        role,
        cluster_id: api.node.cluster_id(),
        epoch,
        birth: state.members.birth,
        fence,
        rival_epoch,
        would_note_standby: !state.lineage.has_standby && state.level >= Level::TWO,
    }
}

pub(crate) async fn standing(call: &Call, _: StandingRequest) -> Result<Message, Status> {
    Ok(Message::of(&standing_of(&call.api, &call.api.node.state())))
}

/// Needs no quorum.
pub(crate) async fn report(call: &Call, _: ReportRequest) -> Result<Message, Status> {
    Ok(Message::of(&gather_report(&call.api).await))
}

pub(super) async fn gather_report(api: &Api) -> ReportResponse {
    let (leader, duties) = api.node.leaders_duties().await.unzip();
    let state = api.node.state();
    let leader = leader.and_then(|id| state.members.get(id)).map(|member| member.name.clone());
    ReportResponse {
        standing: Some(standing_of(api, &state)),
        revision: state.keys.revision().0,
        leader: leader.unwrap_or_default(),
        duties,
    }
}

pub(crate) async fn fence(call: &Call, request: FenceRequest) -> Result<Message, Status> {
    if request.cluster_id != call.api.node.cluster_id() {
        return Err(Status::fixed(
            Code::FailedPrecondition,
            "quorate: this is another cluster than was meant",
        ));
    }
    let r#move =
        match request.action.ok_or(Status::fixed(Code::InvalidArgument, "quorate: no action is given"))? {
            Action::Raise(token) => Move::Fence(token),
            Action::Lift(token) => Move::Unfence(token),
            Action::GiveWayToEpoch(epoch) => Move::GiveWay(epoch),
            Action::NoteStandby(_) => Move::GainStandby(()),
        };
    call.write(r#move.into()).await.map(|_| Message::of(&FenceResponse {}))
}

pub(crate) async fn tables(call: &Call, request: TablesRequest) -> Result<Message, Status> {
    let state = call.state(false).await?;
    let numbers =
        [state.members.birth, state.auth.is_enabled().into(), state.auth.revision(), state.v2.index()];
    // v2's users have no counter, and are few.
    let version = [numbers.map(u64::to_le_bytes).concat(), state.v2.auth().encode_to_vec()].concat();
    let tables = match version == request.known {
        true => None,
        false => Some(
            blocking(move || Tables::of_auth(&state.auth).with_v2_of(&state).encode_to_vec()).await.into(),
        ),
    };
    call.ticket.afford(Message::of(&TablesResponse { version: version.into(), tables }))
}

/// Logs the request for a promotion, and waits for its outcome. The leader does the work, and finishes it even if the
/// caller goes away.
pub(crate) async fn promote(call: &Call, request: PromoteRequest) -> Result<Message, Status> {
    let (api, lineage) = (&call.api, call.state(false).await?.lineage);
    let was_primary = lineage.role() == Role::Primary;
    let (force, overrule) = (request.force || request.overrule, request.overrule);
    if !was_primary {
        let attempt = match lineage.attempt {
            Some(running) => running,
            None if !force && !has_room(api) => return Err(NO_ROOM),
            None => ask(call, Attempt { token: fence_token(random_id()), force, overrule }).await?,
        };
        let is_over = |state: &State| state.lineage.attempt != Some(attempt);
        let lineage = api.node.state_when(is_over).await.ok_or(Status::STOPPED)?.lineage;
        if lineage.promoted.is_none_or(|promoted| promoted.attempt != attempt) {
            let own = lineage
                .abandonment(attempt.token)
                .filter(|_| (attempt.force, attempt.overrule) == (force, overrule));
            let reason = own.map(|abandoned| &abandoned.reason).filter(|reason| !reason.is_empty());
            return Err(reason.map_or(INTERRUPTED, |reason| Status::new(Code::FailedPrecondition, reason)));
        }
    }
    let is_settled =
        |state: &State| state.lineage.promoted.is_none_or(|it| it.is_announced || !it.is_lossless);
    timeout(api.node.election_timeout(), api.node.state_when(is_settled)).await.ok();
    let state = api.node.state();
    let promoted = state.lineage.promoted.ok_or_else(|| match api.check_wants_writes() {
        Ok(()) => NOT_A_STANDBY,
        Err(_) => Refusal::NoCopy.into(),
    })?;
    Ok(Message::of(&PromoteResponse {
        was_primary,
        epoch: state.lineage.epoch,
        revision: state.keys.revision().0,
        copied_revision: promoted.revision,
        is_lossless: promoted.is_lossless,
        was_forced: promoted.attempt.force,
        in_step_unix_ms: promoted.in_step_unix_ms,
        source_is_told: promoted.is_announced,
    }))
}

/// Copying obeys no quota, so a standby can be over its own.
fn has_room(api: &Api) -> bool {
    let state = api.node.state();
    let is_within = |quota: u64| state.keys.size().stored_bytes < quota - quota / 20;
    !api.node.lacks_space()
        && !state.alarms.has(AlarmType::Nospace)
        && api.options.quota_bytes.is_none_or(is_within)
}

async fn ask(call: &Call, attempt: Attempt) -> Result<Attempt, Status> {
    match call.submit(Move::Ask(attempt).into()).await?.result {
        Ok(_) => Ok(attempt),
        Err(Refusal::OutOfTurn) => Err(INTERRUPTED),
        Err(refusal @ Refusal::Auth(_)) => Err(refusal.into()),
        // Not Unavailable, on which the caller would try again.
        Err(refusal) => Err(Status::new(Code::FailedPrecondition, refusal)),
    }
}
