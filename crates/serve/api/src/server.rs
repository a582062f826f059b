//! What a program starts: one [`Server`] for the member, and a [`Worker`] on each client thread.

use std::sync::Arc;

use quorate_lifecycle::Node;
use quorate_net::{Connection, Incoming};
use tokio::time::timeout;

use crate::{
    api::{Api, Shared},
    connection,
    limits::{Slot, Slots},
    options::Options,
    router::Router,
    services::insight,
    surface::Surface,
    v2::{Local, V2Api},
};

/// A member's API, apart from the threads that serve it.
pub struct Server {
    shared: Arc<Shared>,
    v2: Arc<Local>,
    slots: Slots,
}

impl Server {
    /// From now on `node` also answers the other members' inquiries for the Insight service.
    pub fn new(node: Node, options: Options) -> Arc<Self> {
        let shared = Shared::new(node, options);
        let weak = Arc::downgrade(&shared);
        shared.node.answer_with(move |question| insight::answer(&*weak.upgrade()?, question));
        Arc::new(Self { slots: Slots::new(shared.budgets.clone()), v2: Arc::new(Local::new()), shared })
    }

    /// Counts a new connection against the limits. It waits only for a displaced connection to close.
    pub async fn slot(&self, surface: Surface) -> Slot {
        self.slots.take(surface).await
    }

    /// Ends all streams, and closes each connection once its calls are answered.
    pub fn stop(&self) {
        self.shared.stop();
    }
}

/// Serves the connections of one thread.
#[derive(Clone)]
pub struct Worker {
    api: Arc<Api>,
    v2: Arc<V2Api>,
}

impl Worker {
    /// Call it on the runtime that will serve the connections.
    pub fn new(server: &Server) -> Self {
        let api = Api::new(server.shared.clone());
        Self { v2: V2Api::new(api.clone(), server.v2.clone()), api }
    }

    /// Completes the handshake, and serves the connection until it closes or loses its slot. A connection beyond the
    /// limit gets one answer: a probe is served, and any other request is refused.
    pub async fn attend(self, incoming: Incoming, surface: Surface, mut slot: Slot) {
        let (is_surplus, patience) = (slot.is_surplus(), self.api.options.limits.timeout);
        let attend = async {
            match incoming.establish().await {
                Ok(connection) if is_surplus => {
                    drop(timeout(patience, self.run(connection, surface, true)).await)
                }
                Ok(connection) => self.serve(connection, surface).await,
                Err(_) => {}
            }
        };
        tokio::select! {
            biased;
            () = attend => {}
            () = slot.lost() => {}
        }
    }

    /// Serves a connection that needs no slot, and returns when it has closed.
    pub async fn serve(self, connection: Connection, surface: Surface) {
        self.run(connection, surface, false).await;
    }

    async fn run(self, connection: Connection, surface: Surface, is_surplus: bool) {
        connection::run(Router::new(self.api, self.v2, &connection, surface, is_surplus), connection).await;
    }
}
