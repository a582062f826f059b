//! Noticing between two passes that a member has fallen silent. Kubernetes itself takes most of a minute to miss a node.

use std::{collections::HashMap, net::SocketAddr, time::Duration};

use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_util::future::try_join_all;
use kube::{api::DynamicObject, runtime::reflector::ObjectRef};
use parking_lot::Mutex;
use tokio::{
    net::TcpStream,
    task::AbortHandle,
    time::{sleep, timeout},
};

const INTERVAL: Duration = Duration::from_secs(1);

type Resource = ObjectRef<DynamicObject>;

pub(crate) struct Watchdog {
    alarms: UnboundedSender<Resource>,
    watches: Mutex<HashMap<Resource, AbortHandle>>,
}

impl Watchdog {
    /// With the stream of resources that need a pass now.
    pub(crate) fn new() -> (Self, UnboundedReceiver<Resource>) {
        let (alarms, raised) = unbounded();
        (Self { alarms, watches: Mutex::default() }, raised)
    }

    /// Dials each of `members` again and again for `span`, in place of any earlier watch over that resource.
    pub(crate) fn watch(&self, resource: Resource, members: Vec<SocketAddr>, span: Duration) {
        let (alarms, subject) = (self.alarms.clone(), resource.clone());
        let watch = async move {
            let dial = async |member| timeout(INTERVAL, TcpStream::connect(member)).await?;
            loop {
                sleep(INTERVAL).await;
                if try_join_all(members.iter().copied().map(dial)).await.is_err() {
                    return alarms.unbounded_send(subject).ok();
                }
            }
        };
        let mut watches = self.watches.lock();
        watches.retain(|_, watch| !watch.is_finished());
        if let Some(earlier) = watches.insert(resource, tokio::spawn(timeout(span, watch)).abort_handle()) {
            earlier.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;
    use tokio::net::TcpListener;

    use super::*;
    use crate::api::Kind;

    #[tokio::test]
    async fn only_a_resource_with_a_silent_member_is_named() {
        let (watchdog, mut alarms) = Watchdog::new();
        let member = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (alive, dead) = (member.local_addr().unwrap(), SocketAddr::from(([127, 0, 0, 1], 0)));
        let named = |name| Resource::new_with(name, Kind::ETCD_CLUSTER.resource());
        watchdog.watch(named("mended"), vec![dead], Duration::MAX);
        watchdog.watch(named("mended"), vec![alive], Duration::MAX);
        member.accept().await.unwrap();
        watchdog.watch(named("broken"), vec![alive, dead], Duration::MAX);
        assert_eq!(alarms.next().await.unwrap().name, "broken");
    }
}
