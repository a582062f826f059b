//! This member's connection to each other member, made when there is something to say.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use quorate_machine::{Level, Member, MemberId};
use quorate_proto::quoratepb::PeerTime;
use quorate_protocol::{Body, Frame, Hello, Outdated};
use quorate_replica::{Halt, Replica};
use quorate_runtime::{Spawner, next_tick};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tracing::{info, warn};

use super::{
    awaited::Awaited,
    failure::{at_url, classify},
    framing::{Channel, invalid},
    handshake::greet,
};
use crate::{
    births::Births,
    budget::{Budget, Share},
    metrics::METRICS,
    settings::Settings,
};

/// A connection that owes answers and stays silent this long is given up, as TCP would take minutes.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// The pause after a failure that the other side logs too, such as a refused certificate.
const LONG_PAUSE: Duration = Duration::from_millis(500);
const PING_INTERVAL: Duration = Duration::from_secs(5);
const QUEUE_LENGTH: usize = 1024;
const WRITE_BYTES: usize = 256 << 10;

/// Gives this member's greeting to a callee, passes included.
pub type Greeter = Box<dyn Fn(MemberId) -> Hello + Send + Sync>;

/// The calling end of every link.
pub(crate) struct Origin {
    pub(crate) settings: Arc<Settings>,
    pub(crate) greeter: Greeter,
    pub(crate) births: Births,
    pub(crate) replica: Replica,
    pub(crate) halt: Halt,
}

pub struct Links {
    origin: Arc<Origin>,
    pub(crate) runtime: Spawner,
    links: Mutex<BTreeMap<MemberId, Arc<Link>>>,
}

pub struct Link {
    pub(crate) origin: Arc<Origin>,
    pub(crate) member: MemberId,
    /// Tried beside the URLs of the member's record, which may be missing or old while this member lags.
    suggested_urls: Mutex<Vec<String>>,
    /// Where it has just been seen. Tried first, since a former address may swallow a call for seconds.
    found_at: Mutex<Vec<String>>,
    outbox: mpsc::Sender<Outgoing>,
    /// It bounds the messages that want no answer. Calls are bounded by their callers, who wait for the answers.
    budget: Budget,
    connected: AtomicBool,
    /// How long the last ping took, or 0.
    round_trip_us: AtomicU64,
    /// The last failure since it had a connection.
    failure: Mutex<Option<(PeerTime, Instant)>>,
    /// From the member's answer to the last try to connect.
    highest_level: Mutex<Option<Level>>,
    pub(crate) awaited: Arc<Awaited>,
}

type Answer = oneshot::Sender<Body>;

struct Outgoing {
    body: Body,
    answer: Option<Answer>,
    share: Option<Share>,
}

impl Links {
    /// The links run on the calling runtime, whichever thread uses them.
    pub(crate) fn new(origin: Origin) -> Self {
        let links = Self { origin: Arc::new(origin), runtime: Spawner::current(), links: Mutex::default() };
        let Settings { known_members, me, .. } = &*links.origin.settings;
        let others = known_members.iter().filter(|member| member.id != me.member.0);
        others.for_each(|member| links.suggest(MemberId(member.id), &member.peer_urls));
        links
    }

    pub fn to(&self, member: MemberId) -> Arc<Link> {
        let start = || {
            let (outbox, queue) = mpsc::channel(QUEUE_LENGTH);
            let origin = self.origin.clone();
            let link = Arc::new(Link {
                budget: Budget::new(origin.settings.peer_queue_bytes()),
                origin,
                member,
                suggested_urls: Mutex::default(),
                found_at: Mutex::default(),
                outbox,
                connected: false.into(),
                round_trip_us: 0.into(),
                failure: Mutex::default(),
                highest_level: Mutex::default(),
                awaited: Arc::default(),
            });
            self.runtime.spawn(link.clone().run(queue));
            link
        };
        self.links.lock().entry(member).or_insert_with(start).clone()
    }

    pub fn suggest(&self, member: MemberId, peer_urls: &[String]) {
        *self.to(member).suggested_urls.lock() = peer_urls.to_vec();
    }

    /// For a member that has moved to these URLs, which its record does not show yet.
    pub fn follow(&self, member: MemberId, peer_urls: &[String]) {
        *self.to(member).found_at.lock() = peer_urls.to_vec();
    }

    /// All members that this one has called or been called by since it started.
    pub fn members(&self) -> Vec<MemberId> {
        self.links.lock().keys().copied().collect()
    }

    /// Only for the members that it is connected to, or has just failed to reach. Followers seldom call each other.
    pub fn peer_times(&self) -> Vec<PeerTime> {
        let describe = |link: &Arc<Link>| {
            let time = PeerTime { member: link.member.0, ..PeerTime::default() };
            if link.connected.load(Ordering::Relaxed) {
                return Some(PeerTime { round_trip_us: link.round_trip_us.load(Ordering::Relaxed), ..time });
            }
            let (failure, _) =
                link.failure.lock().clone().filter(|(_, at)| at.elapsed() < 2 * SILENCE_LIMIT)?;
            Some(failure)
        };
        self.links.lock().values().filter_map(describe).collect()
    }

    pub fn highest_level_of(&self, member: MemberId) -> Option<Level> {
        *self.links.lock().get(&member)?.highest_level.lock()
    }

    pub fn is_connected(&self, member: MemberId) -> bool {
        self.links.lock().get(&member).is_some_and(|link| link.connected.load(Ordering::Relaxed))
    }
}

impl Link {
    /// Calls are sent in the order they are made, whenever their futures are polled. `None` where the call
    /// was lost or refused.
    pub fn call(&self, body: Body) -> impl Future<Output = Option<Body>> + use<> {
        let (answer, answered) = oneshot::channel();
        self.outbox.try_send(Outgoing { body, answer: Some(answer), share: None }).ok();
        async { answered.await.ok() }
    }

    /// Sends a message that may be lost.
    pub fn tell(&self, body: Body) {
        if let Some(share) = self.budget.take(body.encoded_len()) {
            self.outbox.try_send(Outgoing { body, answer: None, share: Some(share) }).ok();
        }
    }

    /// A new connection to the member, at the first of its URLs where it answers.
    pub(crate) async fn connect(&self) -> io::Result<Channel> {
        if self.member == self.origin.settings.me.member {
            return Err(io::Error::other("that is the seat of this member's earlier disk"));
        }
        let members = self.origin.replica.members();
        let mut urls = members.get(self.member).map(|member| member.peer_urls.clone()).unwrap_or_default();
        let others: Vec<String> =
            self.suggested_urls.lock().iter().filter(|url| !urls.contains(url)).cloned().collect();
        // A replica says where it is itself, and its old address may swallow a call for seconds.
        let at = if self.origin.settings.addresses_change { 0 } else { urls.len() };
        urls.splice(at..at, others);
        let found_at = self.found_at.lock().clone();
        urls.retain(|url| !found_at.contains(url));
        urls.splice(..0, found_at);
        let mut failure = io::Error::other("its address is not known");
        for url in urls {
            let ours = (self.origin.greeter)(self.member);
            let error = match greet(&self.origin.settings.dialer, &url, ours.clone()).await {
                Ok((mut channel, theirs)) => match ours.mismatch(&theirs) {
                    Some(mismatch) => io::Error::new(io::ErrorKind::InvalidData, mismatch),
                    None if theirs.is_left_over(&members, ours.applied) => {
                        invalid("a folder that the member has moved away from answers there")
                    }
                    None if theirs.member == Some(self.member) => {
                        *self.highest_level.lock() = Some(theirs.highest_level);
                        if let Err(error) = Outdated::check(&ours, &theirs) {
                            self.origin.halt.report(error);
                            return Err(io::Error::other(error));
                        }
                        // A member that is too old must be tried again soon, and not after the long pause for
                        // invalid data. Should it be wiped, it has to be called before it founds a cluster.
                        channel.writer.rise_to(self.origin.replica.level()).map_err(io::Error::other)?;
                        await_admission(&mut channel, theirs.listed(self.origin.settings.me.member)).await?;
                        channel.open_to(self.member, self.origin.settings.longest_frame_bytes());
                        return Ok(channel);
                    }
                    None => match theirs.member {
                        None => io::Error::new(io::ErrorKind::NotConnected, "it is still starting"),
                        Some(other) => invalid(format!("member {other} answers there")),
                    },
                },
                Err(error) => error,
            };
            self.found_at.lock().retain(|found| *found != url);
            failure = at_url(url, error);
        }
        // Where a second connection fails, the first one's greeting still holds.
        if !self.connected.load(Ordering::Relaxed) {
            *self.highest_level.lock() = None;
        }
        Err(failure)
    }

    /// Makes one call on a connection of its own, for an answer that can take longer than a link may stay silent.
    pub async fn call_apart(&self, body: Body, patience: Duration) -> Option<Body> {
        let connect = tokio::time::timeout(self.origin.settings.timing.election_timeout, self.connect());
        let mut channel = connect.await.ok()?.ok()?;
        channel.writer.push(Frame::call(1, self.origin.births.known(), body));
        channel.writer.flush().await.ok()?;
        tokio::time::timeout(patience, channel.reader.next()).await.ok()?.ok()?.body
    }

    /// It times pings rather than appends, which also wait for a disk.
    async fn measure_round_trips(&self) -> Infallible {
        let seconds = METRICS.peer_round_trip_seconds.with_label_values(&[self.member.to_string()]);
        loop {
            let sent = Instant::now();
            if self.call(Body::Ping(())).await.is_some() {
                seconds.observe(sent.elapsed().as_secs_f64());
                self.round_trip_us.store(sent.elapsed().as_micros() as u64, Ordering::Relaxed);
            }
            tokio::time::sleep(PING_INTERVAL).await;
        }
    }

    async fn run(self: Arc<Self>, mut queue: mpsc::Receiver<Outgoing>) {
        while let Some(first) = queue.recv().await {
            let error = match self.connect().await {
                Ok(channel) => {
                    // Bitnami's start script waits for these words of etcd's.
                    info!(member = %self.member, "established TCP streaming connection with remote peer");
                    *self.failure.lock() = None;
                    self.connected.store(true, Ordering::Relaxed);
                    let error = tokio::select! {
                        biased;
                        error = converse(&self.origin, channel, first, &mut queue) => error,
                        never = self.measure_round_trips() => match never {},
                    };
                    self.connected.store(false, Ordering::Relaxed);
                    error
                }
                Err(error) => {
                    drop(first);
                    error
                }
            };
            METRICS.peer_send_failures.with_label_values(&[self.member.to_string()]).inc();
            // Senders try again with what is current by then.
            while queue.try_recv().is_ok() {}
            let complaint = error.to_string();
            let failure = PeerTime {
                member: self.member.0,
                round_trip_us: 0,
                problem: complaint.clone(),
                failure: classify(&error).into(),
            };
            let last = self.failure.lock().replace((failure, Instant::now()));
            if last.is_none_or(|(last, _)| last.problem != complaint) {
                warn!(member = %self.member, error = complaint, "cannot reach a peer");
            }
            match error.kind() {
                io::ErrorKind::InvalidData => tokio::time::sleep(LONG_PAUSE).await,
                // Each try costs the other an inquiry. Should it be wiped, it must still be called in time.
                io::ErrorKind::PermissionDenied => {
                    tokio::time::sleep(self.origin.settings.timing.listening_time() / 4).await
                }
                _ => {}
            }
        }
    }
}

/// The callee answers its first call once it has decided whether to believe this member.
async fn await_admission(channel: &mut Channel, listed: Option<&Member>) -> io::Result<()> {
    channel.writer.push(Frame::call(1, None, Body::Ping(())));
    channel.writer.flush().await?;
    match tokio::time::timeout(SILENCE_LIMIT, channel.reader.next()).await??.body {
        Some(_) => Ok(()),
        None => Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            format!(
                "it does not find this member at its listed peer URLs, {:.200}; if the member has moved there, keep this folder \
                 stopped; if it is here, run `etcdctl member update`; and otherwise open its peer port to the others",
                listed.map(|it| it.peer_urls.join(",")).unwrap_or_default()
            ),
        )),
    }
}

/// The calls that await an answer.
struct Owed {
    answers: BTreeMap<u64, Answer>,
    silent_since: Instant,
}

/// Runs until the connection fails. Dropping the unanswered calls then fails them.
async fn converse(
    origin: &Origin,
    mut channel: Channel,
    first: Outgoing,
    queue: &mut mpsc::Receiver<Outgoing>,
) -> io::Error {
    let owed = Mutex::new(Owed { answers: BTreeMap::new(), silent_since: Instant::now() });
    let write = async {
        let (mut next, mut calls) = (Some(first), 0);
        while let Some(Outgoing { body, answer, share }) = next {
            channel.writer.rise_to(origin.replica.level()).map_err(io::Error::other)?;
            let call = answer.map_or(0, |answer| {
                let mut owed = owed.lock();
                if owed.answers.is_empty() {
                    owed.silent_since = Instant::now();
                }
                calls += 1;
                owed.answers.insert(calls, answer);
                calls
            });
            channel.writer.push(Frame::call(call, origin.births.claimed(), body));
            if queue.is_empty() || channel.writer.buffer.len() >= WRITE_BYTES {
                channel.writer.flush().await?;
            }
            drop(share);
            next = queue.recv().await;
        }
        Err::<(), _>(io::Error::other("this member is stopping"))
    };
    let read = async {
        loop {
            let frame = channel.reader.next().await?;
            let mut owed = owed.lock();
            owed.silent_since = Instant::now();
            if let (Some(answer), Some(body)) = (owed.answers.remove(&frame.call), frame.body) {
                answer.send(body).ok();
            }
        }
    };
    let watch = async {
        loop {
            next_tick(SILENCE_LIMIT / 5).await;
            let owed = owed.lock();
            if !owed.answers.is_empty() && owed.silent_since.elapsed() > SILENCE_LIMIT {
                return io::Error::new(io::ErrorKind::TimedOut, "it has stopped answering");
            }
        }
    };
    tokio::select! {
        biased;
        Err::<(), io::Error>(error) = read => error,
        Err(error) = write => error,
        error = watch => error,
    }
}
