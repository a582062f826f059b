//! A gRPC relay that holds up one chosen call, so that a test can act at that very step of a conversation.

use std::{
    collections::VecDeque,
    error::Error,
    sync::{Arc, Mutex},
};

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming, client::conn::http2 as client, server::conn::http2 as server, service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{JoinHandle, JoinSet},
};

use crate::{Endpoint, Ports, patiently, ports::loopback};

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// It is delivered on release, even if its caller has died.
    Request,
    Response,
}

#[derive(Default)]
struct Trap {
    /// The methods that are still to come, in this order among all others, and what to hold of the last.
    awaited: Mutex<VecDeque<(&'static str, Option<Hold>)>>,
    is_holding: watch::Sender<bool>,
}

pub struct Tollgate {
    pub endpoint: Endpoint,
    trap: Arc<Trap>,
    acceptor: JoinHandle<()>,
    _ports: Ports,
}

impl Tollgate {
    /// Each caller gets a connection of its own to `target`, and loses its own with that.
    pub async fn start(target: &Endpoint) -> Self {
        let (ports, trap, target) = (Ports::reserve(1), Arc::<Trap>::default(), target.clone());
        let (listener, shared) = (TcpListener::bind(loopback(ports.get(0))).await.unwrap(), trap.clone());
        let acceptor = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                relays.spawn(relay(caller, target.clone(), shared.clone()));
            }
        });
        Self { endpoint: Endpoint::plain(ports.get(0)), trap, acceptor, _ports: ports }
    }

    /// Holds the last of these methods, once the others have been called in order.
    pub fn hold(&self, methods: &[&'static str], hold: Hold) {
        let mut awaited: VecDeque<_> = methods.iter().map(|method| (*method, None)).collect();
        awaited.back_mut().unwrap().1 = Some(hold);
        *self.trap.awaited.lock().unwrap() = awaited;
    }

    pub async fn caught(&self) {
        patiently("the call to hold", self.trap.is_holding.subscribe().wait_for(|holding| *holding))
            .await
            .unwrap();
    }

    pub fn release(&self) {
        self.trap.is_holding.send_replace(false);
    }
}

impl Drop for Tollgate {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

async fn relay(caller: TcpStream, target: Endpoint, trap: Arc<Trap>) -> Result<(), Failure> {
    caller.set_nodelay(true)?;
    let (sender, connection) = client::handshake(TokioExecutor::new(), target.dial("h2").await?).await?;
    let service = service_fn(|request| {
        let forwarded = tokio::spawn(forward(request, sender.clone(), trap.clone()));
        async { forwarded.await.expect("forwarding does not panic") }
    });
    tokio::select! {
        _ = server::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(caller), service) => Ok(()),
        // In a task of its own, which outlasts the caller for as long as a held request does.
        _ = tokio::spawn(connection) => Ok(()),
    }
}

async fn forward(
    request: Request<Incoming>,
    mut sender: client::SendRequest<Full<bytes::Bytes>>,
    trap: Arc<Trap>,
) -> hyper::Result<Response<Incoming>> {
    let (head, body) = request.into_parts();
    let body = Full::new(body.collect().await?.to_bytes());
    let is_next = |(method, _): &mut (&str, _)| head.uri.path().rsplit('/').next() == Some(method);
    let hold = trap.awaited.lock().unwrap().pop_front_if(is_next).and_then(|(_, hold)| hold);
    let wait_if = async |now: Hold| {
        if hold == Some(now) {
            trap.is_holding.send_replace(true);
            trap.is_holding.subscribe().wait_for(|holding| !holding).await.ok();
        }
    };
    wait_if(Hold::Request).await;
    let response = sender.send_request(Request::from_parts(head, body)).await?;
    wait_if(Hold::Response).await;
    Ok(response)
}
