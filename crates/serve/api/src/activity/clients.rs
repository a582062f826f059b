//! Who is connected, and how busy each is.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use prost::Message;
use quorate_proto::quoratepb::{ClientActivity, Requester};
use tokio::time::Instant;

/// Once this many clients are remembered, those without a connection are forgotten.
const MOST_REMEMBERED: usize = 1024;
const MOST_USERS: usize = 8;
/// User and certificate names are cut to this length, since they are stored with each change.
const LONGEST_NAME_CHARS: usize = 64;
/// Call rates are averaged over this many whole seconds.
const WINDOW: u64 = 5;

/// A host and the name in a certificate.
type Identity = (Option<IpAddr>, String);

pub(crate) struct Clients {
    started: Instant,
    all: Mutex<BTreeMap<Identity, Arc<Activity>>>,
}

/// What one client has done lately. [`Clients`] holds one reference to it, and each connection another.
#[derive(Default)]
struct Activity {
    /// One counter for each recent second: the second's number in the upper 32 bits, and its calls in the lower.
    calls: [AtomicU64; WINDOW as usize + 1],
    users: RwLock<BTreeSet<String>>,
    /// Those that have made a call.
    connections: AtomicU64,
}

/// Counts one connection's calls towards its client, and names that client for history and traces.
pub(crate) struct ConnectionActivity {
    started: Instant,
    activity: Arc<Activity>,
    requester: Requester,
    encoded: Bytes,
    has_called: AtomicBool,
}

impl Clients {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), all: Mutex::default() }
    }

    pub(crate) fn register(
        &self,
        address: Option<SocketAddr>,
        certificate: Option<&str>,
    ) -> ConnectionActivity {
        let address = address.map(|it| SocketAddr::new(it.ip().to_canonical(), it.port()));
        let (certificate, mut all) = (shorten(certificate.unwrap_or_default()), self.all.lock());
        // Pruning only at each multiple of the limit spares a scan per connection when that many clients stay
        // connected.
        if all.len() % MOST_REMEMBERED == MOST_REMEMBERED - 1 {
            all.retain(|_, activity| Arc::strong_count(activity) > 1);
        }
        let activity = all.entry((address.map(|it| it.ip()), certificate.clone())).or_default().clone();
        let address = address.map(|it| it.to_string()).unwrap_or_default();
        let requester = Requester { address, certificate, user: String::new() };
        ConnectionActivity {
            started: self.started,
            activity,
            has_called: false.into(),
            encoded: requester.encode_to_vec().into(),
            requester,
        }
    }

    /// The clients that are connected or have just called, the busiest first.
    pub(crate) fn list(&self) -> Vec<ClientActivity> {
        let now = self.started.elapsed().as_secs();
        let describe = |((host, certificate), activity): (&Identity, &Arc<Activity>)| {
            let slots = activity.calls.iter().map(|slot| slot.load(Relaxed));
            let calls = slots.filter(|slot| (now.saturating_sub(WINDOW)..now).contains(&(slot >> 32)));
            ClientActivity {
                host: host.map(|host| host.to_string()).unwrap_or_default(),
                certificate: certificate.clone(),
                users: activity.users.read().iter().cloned().collect(),
                connections: activity.connections.load(Relaxed),
                calls_per_second: calls.map(|slot| f64::from(slot as u32)).sum::<f64>()
                    / now.clamp(1, WINDOW) as f64,
            }
        };
        let mut clients = Vec::from_iter(self.all.lock().iter().map(describe));
        clients.retain(|client| client.connections > 0 || client.calls_per_second > 0.0);
        clients.sort_by(|one, other| other.calls_per_second.total_cmp(&one.calls_per_second));
        clients
    }
}

impl ConnectionActivity {
    pub(crate) fn count_call(&self) {
        if !self.has_called.load(Relaxed) && !self.has_called.swap(true, Relaxed) {
            self.activity.connections.fetch_add(1, Relaxed);
        }
        let second = self.started.elapsed().as_secs();
        let slot = &self.activity.calls[second as usize % self.activity.calls.len()];
        slot.fetch_max(second << 32, Relaxed);
        slot.fetch_add(1, Relaxed);
    }

    pub(crate) fn note_user(&self, user: &str) {
        let is_news = |users: &BTreeSet<String>| users.len() < MOST_USERS && !users.contains(user);
        if !user.is_empty() && is_news(&self.activity.users.read()) {
            self.activity.users.write().insert(shorten(user));
        }
    }

    pub(crate) fn requester(&self, user: &str) -> Requester {
        let user = if user == self.requester.certificate { String::new() } else { shorten(user) };
        Requester { user, ..self.requester.clone() }
    }

    pub(crate) fn encoded(&self, user: &str) -> Bytes {
        match user.is_empty() || user == self.requester.certificate {
            true => self.encoded.clone(),
            false => self.requester(user).encode_to_vec().into(),
        }
    }
}

impl Drop for ConnectionActivity {
    fn drop(&mut self) {
        self.activity.connections.fetch_sub(self.has_called.load(Relaxed).into(), Relaxed);
    }
}

fn shorten(name: &str) -> String {
    name.chars().take(LONGEST_NAME_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_rate_is_over_the_last_whole_seconds_and_outlasts_its_connection() {
        let clients = Clients::new();
        let rates = || Vec::from_iter(clients.list().iter().map(|it| (it.connections, it.calls_per_second)));
        let connections =
            [1, 2].map(|port| clients.register(Some(([10, 0, 0, 1], port).into()), Some("api")));
        for second in 0..20 {
            (0..second).for_each(|call| connections[call % 2].count_call());
            tokio::time::advance(Duration::from_secs(1)).await;
        }
        assert_eq!(rates(), [(2, 17.0)]);
        drop(connections);
        assert_eq!(rates(), [(0, 17.0)]);
        tokio::time::advance(Duration::from_secs(WINDOW)).await;
        assert_eq!(rates(), []);
    }

    #[tokio::test]
    async fn those_that_have_left_are_forgotten() {
        let clients = Clients::new();
        let staying = clients.register(None, None);
        staying.count_call();
        (0..5000)
            .for_each(|host| drop(clients.register(Some((std::net::Ipv4Addr::from(host), 1).into()), None)));
        assert!(clients.all.lock().len() < MOST_REMEMBERED);
        assert_eq!(clients.list().len(), 1);
    }
}
