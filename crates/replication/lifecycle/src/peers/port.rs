//! Accepting connections to the peer port, and sorting the callers by their greetings.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, OnceLock},
};

use quorate_consensus::{greet_back, speaks_the_protocol};
use quorate_machine::MemberId;
use quorate_net::{Connection, Port};
use quorate_protocol::{Hello, Mismatch, digest_of};
use quorate_runtime::spawn;
use tokio::{io::BufReader, task::JoinHandle};
use tracing::warn;

use super::gate::{Caller, Gate, note_end};
use crate::bootstrap::Starting;

/// Connections whose callers are not believed yet. A flood of them must not use up the descriptors.
const MOST_STRANGERS: usize = 32;

/// What stands behind the port: from the first moment `starting`, and once the member runs, its `gate`.
pub(crate) struct PeerPort {
    pub(crate) starting: Starting,
    pub(crate) gate: OnceLock<Arc<Gate>>,
}

/// What a caller's greeting claims.
#[derive(Debug, PartialEq)]
enum Kind {
    Foreign(Mismatch),
    Seeker,
    Member(MemberId),
    /// It has this member's own id.
    Double,
    /// It is choosing whose etcd log to take over from.
    TakeoverVoter,
    /// A tool, an inquiry, an empty member that is looking around, or a replica that has found itself in the lookup.
    Onlooker,
}

fn kind_of(ours: &Hello, claim: &Hello) -> Kind {
    if let Some(mismatch) = ours.mismatch(claim) {
        return Kind::Foreign(mismatch);
    }
    match claim.member {
        _ if claim.seeker.is_some() && claim.replica_set == ours.replica_set => Kind::Seeker,
        _ if claim.cluster_id.is_none() => Kind::Onlooker,
        Some(member) if ours.member != Some(member) => Kind::Member(member),
        Some(_) if ours.replica_set.is_some() && claim.peer_urls == ours.peer_urls => Kind::Onlooker,
        Some(_) => Kind::Double,
        None if claim.takeover_vote.is_some() => Kind::TakeoverVoter,
        None => Kind::Onlooker,
    }
}

pub(crate) async fn serve(mut listener: impl Port, port: Arc<PeerPort>) {
    let mut strangers: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let (incoming, port) = (listener.next_caller().await, port.clone());
        strangers.retain(|stranger| !stranger.is_finished());
        // The oldest goes, not the newest: a member has shown who it is long before it is the oldest.
        if strangers.len() == MOST_STRANGERS
            && let Some(oldest) = strangers.pop_front()
        {
            oldest.abort();
            // Wait until it has let go of its socket.
            oldest.await.ok();
        }
        strangers.push_back(spawn(async move { note_end(attend(incoming, &port).await) }));
    }
}

/// Returns once the caller is known to be a member, or has gone.
async fn attend(incoming: impl Future<Output = io::Result<Connection>>, port: &PeerPort) -> io::Result<()> {
    let mut connection = BufReader::with_capacity(1, incoming.await?);
    let is_peer = speaks_the_protocol(&mut connection).await?;
    let (address, is_certified) =
        (connection.get_ref().remote_address(), connection.get_ref().is_certified());
    let (starting, gate) = (&port.starting, port.gate.get());
    if !is_peer {
        if let Some(receive) = gate.and_then(|gate| gate.receive_visitor.get()) {
            receive(connection).await;
        }
        return Ok(());
    }
    let reply = |claim: &Hello| {
        let ours = gate.map_or_else(|| starting.hello(), |gate| gate.reply_to(claim, is_certified));
        let pass_digest = claim.inquiry.map(|inquiry| digest_of(&starting.passes.pass_for(inquiry.asker)));
        Hello { pass_digest: pass_digest.unwrap_or_default(), ..ours }
    };
    let (channel, ours, claim) = greet_back(connection, reply).await?;
    let (kind, caller) = (kind_of(&ours, &claim), Caller { claim, address, is_certified });
    match (kind, gate) {
        (Kind::Foreign(mismatch), gate) => {
            warn!(address = address.map(tracing::field::display), peer_urls = caller.claim.address(), reason = %mismatch, "refused a peer");
            drop(channel);
            if let (Mismatch::Birth | Mismatch::InitialState, Some(gate)) = (mismatch, gate) {
                gate.meet_other_cluster(caller).await;
            }
        }
        (Kind::Seeker | Kind::Member(_) | Kind::TakeoverVoter, None) => {
            if is_certified { &starting.callers } else { &starting.claims }.note(caller.claim)
        }
        (Kind::Seeker, Some(gate)) => gate.admission.surroundings.note_seeker(caller.claim, is_certified),
        // Until a lone founder has its birth, whoever calls is of an earlier cluster with the same Raft ids.
        (_, Some(gate)) if gate.admission.profile.identity.founded_alone && ours.birth.is_none() => {}
        (Kind::Member(member), Some(gate)) => gate.admit(channel, member, caller).await?,
        (Kind::Double, _) => warn!(
            address = address.map(tracing::field::display),
            "refused a peer that has this member's id; unless it is to replace this member, was its data folder copied from this one?"
        ),
        (Kind::TakeoverVoter | Kind::Onlooker, _) => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use quorate_protocol::{Birth, ReplicaSetId, Seeker};

    use super::*;
    use crate::samples::{empty, running, urls};

    #[test]
    fn only_another_running_member_of_this_cluster_may_go_on_to_make_calls() {
        let ours = running(1, &[1, 2]);
        assert_eq!(kind_of(&ours, &running(2, &[1, 2])), Kind::Member(MemberId(2)));
        assert_eq!(kind_of(&ours, &empty(2)), Kind::Onlooker);
        assert_eq!(kind_of(&ours, &Hello { cluster_id: None, ..running(2, &[]) }), Kind::Onlooker);
        assert_eq!(
            kind_of(&ours, &Hello { birth: Some(Birth(7)), ..running(2, &[]) }),
            Kind::Foreign(Mismatch::Birth)
        );
        assert_eq!(kind_of(&ours, &ours), Kind::Double);
    }

    #[test]
    fn a_replica_knows_itself_and_the_seekers_of_its_own_set() {
        let ours = Hello { replica_set: Some(ReplicaSetId(1)), ..running(1, &[1]) };
        let seeker = |set| Hello {
            seeker: Some(Seeker::default()),
            replica_set: Some(ReplicaSetId(set)),
            ..Hello::default()
        };
        assert_eq!([1, 2].map(|set| kind_of(&ours, &seeker(set))), [Kind::Seeker, Kind::Onlooker]);
        assert_eq!(kind_of(&ours, &ours), Kind::Onlooker);
        assert_eq!(kind_of(&ours, &Hello { peer_urls: urls(9), ..ours.clone() }), Kind::Double);
    }
}
