//! What becomes of connections while this member does not serve yet.
//!
//! Probes are told why. Clients wait unanswered, since a gRPC client sends its share of calls to every member that
//! completes a connection. A spare passes both on to a member.

use std::{convert::Infallible, time::Duration};

use futures_util::future::select_all;
use quorate_lifecycle::Waiting;
use quorate_net::{Incoming, Listener};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

use crate::{pages::serve_while_waiting, tunnel::Forwarder};

const MOST_PROBES: usize = 64;
const PROBE_TIME: Duration = Duration::from_secs(5);

pub struct Lobby {
    forwarder: Forwarder,
    waiting: Waiting,
    /// Under TLS a probe looks like any HTTP client, so on the client ports probes too wait unanswered for this long,
    /// which is about as long as a start may take.
    patience: Duration,
    probes: JoinSet<()>,
}

impl Lobby {
    pub fn new(forwarder: Forwarder, waiting: Waiting, patience: Duration) -> Self {
        Self { forwarder, waiting, patience, probes: JoinSet::new() }
    }

    /// `probe_ports` serve nothing else.
    pub async fn attend(
        &mut self,
        mut client_ports: Vec<&mut Listener>,
        probe_ports: &mut [Listener],
    ) -> Infallible {
        let mut patient_until = Instant::now() + self.patience;
        loop {
            let client_probe = async {
                sleep_until(patient_until).await;
                first(client_ports.iter_mut().map(|port| port.accept_probe())).await
            };
            let probe = tokio::select! {
                biased;
                () = self.forwarder.has_members() => None,
                probe = first(probe_ports.iter_mut().map(Listener::accept)) => Some(probe),
                probe = client_probe => Some(probe),
            };
            match probe {
                Some(probe) => self.answer(probe),
                None => {
                    let ports = client_ports.iter_mut().map(|port| &mut **port).chain(&mut *probe_ports);
                    self.forwarder.forward(ports.collect()).await;
                    patient_until = Instant::now() + self.patience;
                }
            }
        }
    }

    fn answer(&mut self, probe: Incoming) {
        while self.probes.try_join_next().is_some() {}
        let waiting = self.waiting.clone();
        let answer = async move {
            if let Ok(connection) = probe.establish().await {
                serve_while_waiting(waiting, connection).await;
            }
        };
        if self.probes.len() < MOST_PROBES {
            self.probes.spawn(async move { drop(timeout(PROBE_TIME, answer).await) });
        }
    }

    /// Probes and tunnels that are under way may finish.
    pub fn close(mut self) {
        self.probes.detach_all();
        self.forwarder.close();
    }
}

/// Never returns where there are none.
async fn first(accepts: impl Iterator<Item = impl Future<Output = Incoming>>) -> Incoming {
    let accepts = Vec::from_iter(accepts.map(Box::pin));
    if accepts.is_empty() { std::future::pending().await } else { select_all(accepts).await.0 }
}
