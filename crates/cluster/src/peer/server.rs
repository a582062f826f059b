//! Accepting connections to the peer port, and finding out who calls.

use std::{collections::VecDeque, io, net::SocketAddr, sync::Arc};

use quorate_machine::MemberId;
use quorate_net::{Connection, Port};
use quorate_runtime::spawn;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tracing::{debug, warn};

use super::{
    Host,
    admission::{Belief, NOT_FOUND, belief_in, holds_cluster_key, inquire},
    calls::{answer_calls, see_off},
    framing::Channel,
    handshake::{MAGIC, Mismatch, TIME_LIMIT, greet_back},
    pass::digest_of,
    wire::{Frame, Hello},
};
use crate::{discovery, level::TooOld, membership, node::Core, repair};

/// Connections whose callers are not believed yet, of which a flood must not use up the descriptors.
const MOST_STRANGERS: usize = 32;

/// A connection to the peer port that does not speak the peer protocol, with none of its bytes consumed.
pub type Visitor = BufReader<Connection>;

/// One that has greeted.
struct Caller {
    claim: Hello,
    address: Option<SocketAddr>,
    /// A certificate makes its claim true.
    is_certified: bool,
}

pub(crate) async fn serve(mut port: impl Port, host: Arc<Host>) {
    let mut strangers: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let (incoming, host) = (port.next_caller().await, host.clone());
        strangers.retain(|stranger| !stranger.is_finished());
        // The oldest goes, not the newest: a member has shown who it is long before its turn comes.
        if strangers.len() == MOST_STRANGERS
            && let Some(oldest) = strangers.pop_front()
        {
            oldest.abort();
            // Until it has let go of its socket.
            oldest.await.ok();
        }
        strangers.push_back(spawn(async move { note_end(attend(incoming, &host).await) }));
    }
}

fn note_end(ended: io::Result<()>) {
    if let Err(error) = ended {
        debug!(%error, "a peer's connection ended");
    }
}

/// Returns once the caller is known to be a member, or has gone.
async fn attend(incoming: impl Future<Output = io::Result<Connection>>, host: &Host) -> io::Result<()> {
    let mut connection = BufReader::with_capacity(1, incoming.await?);
    let is_peer = timeout(TIME_LIMIT, connection.fill_buf()).await?? == &MAGIC[..1];
    let (address, is_certified) =
        (connection.get_ref().remote_address(), connection.get_ref().is_certified());
    let core = host.core.get();
    if !is_peer {
        if let Some(receive) = core.and_then(|core| core.receive_visitor.get()) {
            receive(connection).await;
        }
        return Ok(());
    }
    let (channel, ours, claim) =
        greet_back(connection, |claim| reply(host, core, claim, is_certified)).await?;
    let caller = Caller { claim, address, is_certified };
    if let Some(mismatch) = ours.mismatch(&caller.claim) {
        let peer_urls = format!("{:.200}", caller.claim.peer_urls.join(","));
        warn!(?address, peer_urls, reason = %mismatch, "refused a peer");
        if let (Mismatch::Birth | Mismatch::Seed, Some(core)) = (mismatch, core) {
            drop(channel);
            meet_relative(core, caller).await;
        }
        return Ok(());
    }
    let Caller { claim, .. } = &caller;
    let is_seeker = claim.seeker.is_some() && claim.flock == ours.flock;
    let is_member = claim.member_id != 0 && claim.cluster_id != 0;
    match core {
        Some(core) if is_seeker => discovery::note_seeker(core, caller.claim, is_certified),
        // Until a lone founder has its birth id, whoever calls is of an earlier cluster with the same Raft ids.
        Some(core) if core.identity.founded_alone && ours.birth == 0 => {}
        Some(core) if is_member => admit(core, channel, &ours, caller).await?,
        None if is_seeker || is_member || (claim.heir.is_some() && claim.cluster_id != 0) => {
            if is_certified { &host.callers } else { &host.claims }.note(caller.claim)
        }
        _ => {}
    }
    Ok(())
}

/// A caller that is too old gets a true greeting all the same, or it might found a second cluster.
fn reply(host: &Host, core: Option<&Arc<Core>>, claim: &Hello, is_certified: bool) -> Hello {
    let mut ours = match core {
        Some(core) => Hello { is_serving: would_serve(core, claim, is_certified), ..core.hello() },
        None => host.hello_while_starting(),
    };
    if let Some(inquiry) = claim.inquiry {
        ours.pass_digest = digest_of(&host.passes.pass_for(MemberId(inquiry.asker)));
        let urls = core.and_then(|core| core.roster().remove(&MemberId(inquiry.subject)));
        ours.subject_urls = urls.unwrap_or_default();
    }
    ours
}

/// A replica that can get no place must not pass for a spare. It would look ready, and a rollout would go on to stop
/// the members.
fn would_serve(core: &Core, claim: &Hello, is_certified: bool) -> bool {
    core.leadership.borrow().leader.is_some()
        && core.has_vote()
        && TooOld::check(claim.highest_level(), core.level()).is_ok()
        && (claim.seeker.is_none() || is_certified || core.surroundings.lists(claim))
}

/// For a caller of another cluster with the same id, which this member may have to give way to.
async fn meet_relative(core: &Core, Caller { claim, is_certified, .. }: Caller) {
    let heed = |theirs: &Hello| {
        membership::yield_to_recovered(core, theirs);
        membership::yield_to_restored(core, theirs);
        core.halt.is_reported()
    };
    if is_certified || holds_cluster_key(core, &claim) {
        heed(&claim);
    } else if claim.restored_from != 0 || !claim.recoveries.is_empty() {
        // Only what is said at a member's URL counts.
        inquire(core, MemberId(claim.member_id), heed).await;
    }
    repair::halt_if_twin(core, claim, is_certified);
}

/// Passes the connection on, if its caller is believed.
async fn admit(core: &Arc<Core>, mut channel: Channel, ours: &Hello, caller: Caller) -> io::Result<()> {
    let Caller { claim, address, is_certified } = caller;
    let member = MemberId(claim.member_id);
    if member == core.identity.member() {
        // A replica finds itself among the others.
        if ours.flock == 0 || claim.peer_urls != ours.peer_urls {
            warn!(
                ?address,
                "refused a peer that has this member's id; was its data folder copied from this one?"
            );
        }
        return Ok(());
    }
    // Many only greet.
    timeout(TIME_LIMIT, channel.reader.await_frame()).await??;
    if core.has_dismissed(member) {
        let first = channel.reader.next().await?;
        return see_off(channel, first).await;
    }
    if let Err(too_old) = TooOld::check(claim.highest_level(), core.level()) {
        core.admission.log_refusal(address, member, too_old);
        return Ok(());
    }
    let belief = if is_certified { Some(Belief::Firm) } else { belief_in(core, &claim).await };
    if belief.is_none() {
        core.admission.log_refusal(address, member, NOT_FOUND);
        let Frame { call, .. } = timeout(TIME_LIMIT, channel.reader.next()).await??;
        channel.writer.push(Frame { call, ..Frame::default() });
        return channel.writer.flush().await;
    }
    channel.open_to(member, core.settings.longest_frame_bytes());
    core.links.suggest(member, &claim.peer_urls);
    let core = core.clone();
    spawn(async move {
        let disbelieved = async {
            let mut belief = belief;
            while belief == Some(Belief::Provisional) {
                sleep(core.settings.retry_interval()).await;
                if core.knows_its_cluster() {
                    belief = belief_in(&core, &claim).await;
                }
            }
            if belief.is_some() {
                std::future::pending().await
            }
        };
        tokio::select! {
            biased;
            ended = answer_calls(channel, &core, member) => note_end(ended),
            () = disbelieved => core.admission.log_refusal(address, member, NOT_FOUND),
        }
        core.connection_ended(member);
    });
    Ok(())
}
