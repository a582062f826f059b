//! The threads that serve clients. A connection stays on one, so that its calls wake no other.

use std::{io, num::NonZero, sync::Arc, thread::available_parallelism};

use quorate_net::{Incoming, Listener};
use quorate_runtime::{spawn, start_thread};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{
    limits::Slot,
    server::{Server, Worker},
    surface::Surface,
};

const MOST_WORKERS: usize = 16;

type Inbox = mpsc::Sender<(Incoming, Surface, Slot)>;

pub struct Workers {
    server: Arc<Server>,
    inboxes: Vec<Inbox>,
    acceptors: JoinSet<()>,
    /// Closes when the last worker has no connection left.
    busy: mpsc::Receiver<()>,
}

impl Workers {
    pub fn start(server: &Arc<Server>) -> io::Result<Self> {
        // The other half of the cores is for Raft, the log and the applier.
        let count = (available_parallelism().map_or(1, NonZero::get) / 2).clamp(1, MOST_WORKERS);
        let (working, busy) = mpsc::channel(1);
        let start_one = |_| {
            let (inbox, connections) = mpsc::channel(256);
            let (server, working) = (server.clone(), working.clone());
            start_thread("clients", async move || {
                work(server, connections).await;
                drop(working);
            })?;
            Ok(inbox)
        };
        Ok(Self {
            server: server.clone(),
            inboxes: (0..count).map(start_one).collect::<io::Result<_>>()?,
            acceptors: JoinSet::new(),
            busy,
        })
    }

    pub fn accept_from(&mut self, listeners: Vec<Listener>, surface: Surface) {
        for mut listener in listeners {
            let (inboxes, server) = (self.inboxes.clone(), self.server.clone());
            self.acceptors.spawn(async move {
                for inbox in inboxes.iter().cycle() {
                    let incoming = listener.accept().await;
                    inbox.send((incoming, surface, server.slot(surface).await)).await.ok();
                }
            });
        }
    }

    /// Closes the ports, and returns when every connection has closed.
    pub async fn drain(mut self) {
        self.acceptors.shutdown().await;
        self.inboxes.clear();
        self.busy.recv().await;
    }
}

async fn work(server: Arc<Server>, mut connections: mpsc::Receiver<(Incoming, Surface, Slot)>) {
    let worker = Worker::new(&server);
    let (open, mut all_closed) = mpsc::channel::<()>(1);
    while let Some((incoming, surface, slot)) = connections.recv().await {
        let (worker, open) = (worker.clone(), open.clone());
        spawn(async move {
            worker.attend(incoming, surface, slot).await;
            drop(open);
        });
    }
    drop(open);
    all_closed.recv().await;
}
