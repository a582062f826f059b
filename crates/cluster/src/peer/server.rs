//! Accepting other members' connections.

use std::{
    collections::{BTreeMap, VecDeque},
    io,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use quorate_machine::MemberId;
use quorate_net::{Connection, Port};
use quorate_runtime::spawn;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    task::JoinHandle,
    time::{Instant, timeout},
};
use tracing::{debug, warn};

use super::{
    answer::answer,
    framing::Channel,
    handshake::{MAGIC, Mismatch, TIME_LIMIT, greet_back},
    snapshot::receive_snapshot,
    wire::{Body, Frame, Hello},
};
use crate::{
    discovery::{self, Seeker},
    level::TooOld,
    membership::{self, Heir},
    node::Core,
    repair,
    settings::to_strings,
};

const MOST_CALLS_AT_ONCE: usize = 256;
/// Connections that have not shown a member's greeting, of which a flood must not use up the descriptors.
const MOST_STRANGERS: usize = 32;
const MOST_CALLERS: usize = 64;

/// A connection to the peer port that does not speak the peer protocol, with none of its bytes consumed.
pub type Visitor = BufReader<Connection>;

/// A member answers greetings before it is running, since that is how founders find each other.
pub(crate) struct Host {
    hello_while_starting: Mutex<Hello>,
    /// Why no empty cluster may be founded.
    objection: Mutex<Option<String>>,
    pub(crate) core: OnceLock<Arc<Core>>,
    /// The running members, seekers and heirs to etcd that have called before then.
    pub(crate) callers: Callers,
}

/// The latest greeting of each.
#[derive(Default)]
pub(crate) struct Callers(Mutex<BTreeMap<u64, (Instant, Hello)>>);

impl Callers {
    pub(crate) fn within(&self, span: Duration) -> Vec<Hello> {
        let mut callers = self.0.lock();
        callers.retain(|_, (called, _)| called.elapsed() < span);
        callers.values().map(|(_, theirs)| theirs.clone()).collect()
    }

    pub(crate) fn note(&self, theirs: Hello) {
        let seeker = theirs.seeker.as_ref().map(|seeker| seeker.rank);
        let id = seeker.or(theirs.heir.map(|heir| heir.member_id)).unwrap_or(theirs.member_id);
        let mut callers = self.0.lock();
        if callers.len() < MOST_CALLERS || callers.contains_key(&id) {
            callers.insert(id, (Instant::now(), theirs));
        }
    }
}

impl Host {
    pub(crate) fn new(hello_while_starting: Hello) -> Self {
        Self {
            hello_while_starting: hello_while_starting.into(),
            objection: Mutex::default(),
            core: OnceLock::new(),
            callers: Callers::default(),
        }
    }

    pub(crate) fn hello_while_starting(&self) -> Hello {
        self.hello_while_starting.lock().clone()
    }

    pub(crate) fn objection(&self) -> Option<String> {
        self.objection.lock().clone()
    }

    pub(crate) fn object(&self, objection: Option<String>) {
        self.hello_while_starting.lock().objects = objection.is_some();
        *self.objection.lock() = objection;
    }

    pub(crate) fn announce(&self, heir: Option<Heir>) {
        self.hello_while_starting.lock().heir = heir;
    }

    /// From then on it greets as one that has no data, whatever its folder holds.
    pub(crate) fn seek_as(&self, seeker: Seeker, settings: &crate::Settings) -> Hello {
        let (flock, peer_urls) = (settings.flock(), to_strings(&settings.peer_urls));
        let highest_level = settings.highest_level.to_field();
        let hello = Hello { flock, peer_urls, seeker: Some(seeker), highest_level, ..Hello::default() };
        self.hello_while_starting.lock().clone_from(&hello);
        hello
    }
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
    let (address, core) = (connection.get_ref().remote_address(), host.core.get());
    if !is_peer {
        if let Some(receive) = core.and_then(|core| core.receive_visitor.get()) {
            receive(connection).await;
        }
        return Ok(());
    }
    // A caller that is too old gets a true greeting all the same, or it might found a second cluster.
    let reply = |theirs: &Hello| match core {
        Some(core) => Hello { is_serving: would_serve(core, theirs), ..core.hello() },
        None => host.hello_while_starting(),
    };
    let (mut channel, ours, theirs) = greet_back(connection, reply).await?;
    if let Some(mismatch) = ours.mismatch(&theirs) {
        warn!(?address, peer_urls = ?theirs.peer_urls, reason = %mismatch, "refused a peer");
        if let (Mismatch::Birth | Mismatch::Seed, Some(core)) = (mismatch, core) {
            membership::yield_to_recovered(core, &theirs);
            membership::yield_to_restored(core, &theirs);
            repair::halt_if_twin(core, theirs);
        }
        return Ok(());
    }
    if theirs.seeker.is_some() && theirs.flock == ours.flock {
        match core {
            Some(core) => discovery::note_seeker(core, theirs),
            None => host.callers.note(theirs),
        }
        return Ok(());
    }
    let is_between_heirs = theirs.heir.is_some() && core.is_none();
    if (theirs.member_id == 0 && !is_between_heirs) || theirs.cluster_id == 0 {
        return Ok(());
    }
    let Some(core) = core else {
        host.callers.note(theirs);
        return Ok(());
    };
    // Until a lone founder has its birth id, whoever calls is of an earlier cluster with the same Raft ids.
    if core.identity.founded_alone && ours.birth == 0 {
        return Ok(());
    }
    let caller = MemberId(theirs.member_id);
    if caller == core.identity.member() {
        // A replica finds itself among the others.
        if ours.flock == 0 || theirs.peer_urls != ours.peer_urls {
            warn!(
                ?address,
                "refused a peer that has this member's id; was its data folder copied from this one?"
            );
        }
        return Ok(());
    }
    channel.count_bytes_of(caller);
    core.links.suggest(caller, &theirs.peer_urls);
    let core = core.clone();
    spawn(async move {
        note_end(answer_calls(channel, &core, caller).await);
        core.connection_ended(caller);
    });
    Ok(())
}

/// A replica that is too old for a place must not pass for a spare. It would look ready, and a rollout of its release
/// would go on to stop the members.
fn would_serve(core: &Core, caller: &Hello) -> bool {
    core.leadership.borrow().leader.is_some()
        && core.has_vote()
        && TooOld::check(caller.highest_level(), core.level()).is_ok()
}

async fn answer_calls(mut channel: Channel, core: &Arc<Core>, caller: MemberId) -> io::Result<()> {
    // Polled first in the order they are pushed, which keeps pipelined appends in order.
    let (mut answers, link) = (FuturesUnordered::new(), core.links.to(caller));
    loop {
        let frame = tokio::select! {
            biased;
            Some(first) = answers.next() => {
                let mut ready: Option<Frame> = Some(first);
                while let Some(frame) = ready {
                    if frame.call != 0 {
                        channel.writer.push(frame);
                    }
                    ready = answers.next().now_or_never().flatten();
                }
                channel.writer.flush().await?;
                continue;
            }
            frame = channel.reader.next(), if answers.len() < MOST_CALLS_AT_ONCE => frame?,
        };
        // One that has been removed may still ask, and is told so.
        if let Err(too_old) = channel.writer.rise_to(core.level())
            && !core.has_dismissed(caller)
        {
            link.note_refusal(too_old);
            return Ok(());
        }
        match frame {
            frame if is_foreign(&frame, core.birth()) => {
                channel.writer.push(Frame { body: None, ..frame });
                channel.writer.flush().await?;
            }
            Frame { body: Some(Body::Snapshot(offer)), .. } => {
                return receive_snapshot(channel, core, offer).await;
            }
            Frame { body: Some(Body::Propose(proposal)), .. } => {
                link.hurry();
                core.sequencer.propose(proposal);
            }
            Frame { call, body, .. } => {
                answers.push(answer(core, caller, body).map(move |body| Frame { call, birth: 0, body }))
            }
        }
    }
}

/// Two clusters founded with the same flags have the same Raft ids and log positions. So a member that
/// knows its birth id lets nobody near its log or vote who cannot name it.
fn is_foreign(frame: &Frame, birth: u64) -> bool {
    let is_raft = matches!(
        frame.body,
        Some(Body::Append(_) | Body::Canvass(_) | Body::Handover(_) | Body::Snapshot(_))
    );
    birth != 0 && frame.birth != birth && (is_raft || frame.birth != 0)
}
