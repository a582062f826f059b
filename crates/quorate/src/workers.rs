//! The threads that serve clients. A connection stays on one, so that its calls wake no other.

use std::{
    io,
    num::NonZero,
    sync::Arc,
    thread::{self, available_parallelism},
};

use quorate_api::{Server, Slot, Surface, Worker};
use quorate_net::{Incoming, Listener};
use tokio::{
    runtime::{Builder, Runtime},
    sync::mpsc,
    task::JoinSet,
};

const MOST_WORKERS: usize = 16;
/// For each worker's long scans and large reads.
const SCAN_THREADS: usize = 4;

pub fn start_thread<T>(name: &str, work: impl AsyncFnOnce() -> T + Send + 'static) -> io::Result<()> {
    let runtime = runtime()?;
    thread::Builder::new().name(name.into()).spawn(move || drop(runtime.block_on(work()))).map(drop)
}

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().max_blocking_threads(SCAN_THREADS).build()
}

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
            let (runtime, server, working) = (runtime()?, server.clone(), working.clone());
            thread::Builder::new().name("clients".into()).spawn(move || {
                runtime.block_on(work(server, connections));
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
        tokio::spawn(async move {
            worker.attend(incoming, surface, slot).await;
            drop(open);
        });
    }
    drop(open);
    all_closed.recv().await;
}
