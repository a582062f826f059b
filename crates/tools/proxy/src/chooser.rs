//! Choosing a member for a client, and telling when to leave it.

use quorate_net::{Connection, Dialer, Endpoint};
use tokio::{sync::watch, time::timeout};
use tracing::warn;

use crate::{probe::TIME_LIMIT, routes::Routes};

#[derive(Clone)]
pub(crate) struct Chooser {
    pub(crate) routes: watch::Receiver<Routes>,
    pub(crate) dialer: Dialer,
    pub(crate) originates_tls: bool,
}

impl Chooser {
    /// To the best member that takes a connection. Logs its own failure.
    pub(crate) async fn connect(&self, is_http2: bool) -> Option<(Endpoint, Connection)> {
        let dialer = if is_http2 { self.dialer.clone() } else { self.dialer.clone().for_http1() };
        // Just after the start, the first endpoint to answer may be an old primary. And a fence is soon over.
        self.wait_briefly(|routes| routes.has_heard_all() && routes.has_a_live_one()).await;

        let (ranked, mut failures) = (self.routes.borrow().ranked(), Vec::new());
        for url in ranked {
            let address: Endpoint = if self.originates_tls { url.clone() } else { url.without_tls() };
            match timeout(TIME_LIMIT, dialer.connect(&address)).await.unwrap_or_else(|late| Err(late.into()))
            {
                Ok(member) => return Some((url, member)),
                Err(error) => failures.push(format!("{url}: {error}")),
            }
        }
        warn!(
            failures = failures.join("; "),
            "turned a client away, since no member of a primary can be reached"
        );
        None
    }

    pub(crate) async fn has_a_serving_member(&self) -> bool {
        self.wait_briefly(|routes| routes.has_heard_all() || routes.has_a_serving_one()).await;
        self.routes.borrow().has_a_serving_one()
    }

    pub(crate) fn should_leave(&self, url: &Endpoint) -> bool {
        self.routes.borrow().should_leave(url)
    }

    pub(crate) fn time_to_leave(&self, url: Endpoint) -> impl Future<Output = ()> + use<> {
        let mut routes = self.routes.clone();
        async move { drop(routes.wait_for(|routes| routes.should_leave(&url)).await) }
    }

    async fn wait_briefly(&self, condition: impl FnMut(&Routes) -> bool) {
        timeout(TIME_LIMIT, self.routes.clone().wait_for(condition)).await.ok();
    }
}
