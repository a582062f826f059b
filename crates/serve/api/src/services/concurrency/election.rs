//! The Election service.

use futures_util::{StreamExt, TryStreamExt, stream};
use quorate_proto::v3electionpb::{
    CampaignRequest, CampaignResponse, LeaderKey, LeaderRequest, LeaderResponse, ProclaimRequest,
    ProclaimResponse, ResignRequest, ResignResponse,
};
use quorate_store::Revision;

use super::{
    observer::Observer,
    place::{Acquired, Contender, Place},
    queue::Queue,
    relay::{lease_or_new, relayed},
};
use crate::{
    call::{Call, Responses},
    message::Message,
    status::{Code, Status},
};

const NOT_LEADER: Status = Status::fixed(Code::Unknown, "election: not leader");
const NO_LEADER: Status = Status::fixed(Code::Unknown, "election: no leader");
const NO_LEADER_KEY: Status = Status::fixed(Code::Unknown, r#""leader" field must be provided"#);

/// A candidate whose lease ends while it waits is refused. etcd tells it that it leads.
pub(crate) async fn campaign(call: &Call, request: CampaignRequest) -> Result<Message, Status> {
    let CampaignRequest { name, lease, value } = request;
    let contender = Contender { queue: Queue::named(&name), lease, value: Some(value), lost: NOT_LEADER };
    let Acquired { place: Place { key, created, lease }, joined, .. } = contender.acquire(call).await?;
    let leader = Some(LeaderKey { name, key, rev: created.0, lease });
    Ok(Message::of(&CampaignResponse { header: Some(call.api.header(joined)), leader }))
}

pub(crate) async fn proclaim(call: &Call, request: ProclaimRequest) -> Result<Message, Status> {
    let mut place = place_of(request.leader)?;
    place.lease = lease_or_new(call, place.lease).await?;
    let revision = place.set_value(call, request.value).await.map_err(relayed)?.ok_or(NOT_LEADER)?;
    Ok(Message::of(&ProclaimResponse { header: Some(call.api.header(revision)) }))
}

pub(crate) async fn resign(call: &Call, request: ResignRequest) -> Result<Message, Status> {
    let revision = place_of(request.leader)?.leave(call).await.map_err(relayed)?;
    Ok(Message::of(&ResignResponse { header: Some(call.api.header(revision)) }))
}

fn place_of(leader: Option<LeaderKey>) -> Result<Place, Status> {
    let LeaderKey { key, rev, lease, .. } = leader.ok_or(NO_LEADER_KEY)?;
    Ok(Place { key, created: Revision(rev), lease })
}

pub(crate) async fn leader(call: &Call, request: LeaderRequest) -> Result<Message, Status> {
    let queue = Queue::named(&request.name);
    let view = queue.read(call, false).await.map_err(relayed)?;
    let kv = queue.front(call, &view, view.revision()).await?.ok_or(NO_LEADER)?;
    Ok(Message::of(&LeaderResponse { header: Some(call.api.header(view.revision())), kv: Some(kv) }))
}

pub(crate) async fn observe(call: Call, request: LeaderRequest) -> Result<Responses, Status> {
    let observer = Observer::start(call, Queue::named(&request.name)).await.map_err(relayed)?;
    let leaders =
        stream::try_unfold(observer, async |mut observer| Ok(Some((observer.next().await?, observer))));
    Ok(leaders.map_ok(|response| Message::of(&response)).boxed())
}
