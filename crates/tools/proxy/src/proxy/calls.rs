//! Passing on one client's gRPC calls, over a connection that is its alone.

use std::{future::ready, time::Duration};

use bytes::{BufMut, Bytes};
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    client::conn::http2::{self, SendRequest},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prost::Message;
use quorate_client::Rpc;
use quorate_net::Endpoint;
use quorate_proto::etcdserverpb::{Member, MemberListRequest, MemberListResponse};
use tokio::sync::Mutex;

use super::Body;
use crate::chooser::Chooser;

pub(super) const STREAM_WINDOW_BYTES: u32 = 256 << 10;
/// So that streams which are not being read do not hold up the client's other calls.
pub(super) const CONNECTION_WINDOW_BYTES: u32 = 256 * STREAM_WINDOW_BYTES;
/// Pings free the connection to a member that stays frozen. etcd counts faster ones against a client.
const PING_INTERVAL: Duration = Duration::from_secs(30);

const NO_MEMBER: &str = "the proxy can reach no member; its log says why";
const LOST_MEMBER: &str = "the proxy has lost its member; the call may or may not have taken effect";

type Link = (Endpoint, SendRequest<Incoming>);

pub(super) struct Calls {
    chooser: Chooser,
    advertised: Option<Member>,
    link: Mutex<Option<Link>>,
}

impl Calls {
    pub(super) fn new(chooser: Chooser, advertised: Option<Member>) -> Self {
        Self { chooser, advertised, link: Mutex::default() }
    }

    pub(super) async fn answer(&self, request: Request<Incoming>) -> Response<Body> {
        match &self.advertised {
            Some(proxy) if request.uri().path() == MemberListRequest::PATH => {
                // Answering a request that has not ended would reset its stream.
                let mut body = request.into_body();
                while let Some(Ok(_)) = body.frame().await {}
                list_of(proxy.clone())
            }
            _ => self
                .pass_on(request)
                .await
                .unwrap_or_else(|reason| reply(unavailable(reason), Body::default())),
        }
    }

    async fn pass_on(&self, mut request: Request<Incoming>) -> Result<Response<Body>, &'static str> {
        // A connection that is closing hands back what it has not sent, which is safe to send again.
        for _ in 0..2 {
            let (url, mut sender) = self.link().await.ok_or(NO_MEMBER)?;
            let mut leaving = Box::pin(self.chooser.time_to_leave(url));
            let sent = tokio::select! {
                sent = sender.try_send_request(request) => sent,
                () = &mut leaving => break,
            };
            match sent {
                Ok(refusal) if refusal.headers().contains_key("grpc-status") => {
                    return Ok(refusal.map(|_| Body::default()));
                }
                Ok(response) => return Ok(response.map(|body| ending_in_a_status(body, leaving))),
                Err(mut error) => request = error.take_message().ok_or(LOST_MEMBER)?,
            }
        }
        Err(LOST_MEMBER)
    }

    async fn link(&self) -> Option<Link> {
        let mut link = self.link.lock().await;
        link.take_if(|(url, sender)| sender.is_closed() || self.chooser.should_leave(url));
        if link.is_none() {
            let (url, member) = self.chooser.connect(true).await?;
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(PING_INTERVAL)
                .keep_alive_timeout(PING_INTERVAL)
                .initial_stream_window_size(STREAM_WINDOW_BYTES)
                .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
            let (sender, connection) = builder.handshake(TokioIo::new(member)).await.ok()?;
            // It ends once the sender and its calls are gone.
            tokio::spawn(connection);
            *link = Some((url, sender));
        }
        link.clone()
    }
}

/// Clients call again after UNAVAILABLE, where a reset stream would be an internal error to them.
fn ending_in_a_status(body: Incoming, leaving: impl Future<Output = ()> + Send + 'static) -> Body {
    let frames = BodyStream::new(body).take_until(leaving).scan((), |(), frame| ready(frame.ok()));
    // Nothing is read after trailers, so these go out only where the member's have not.
    body_of(frames.chain(stream::once(async { Frame::trailers(unavailable(LOST_MEMBER)) })))
}

fn list_of(proxy: Member) -> Response<Body> {
    let list = MemberListResponse { header: Some(Default::default()), members: vec![proxy] };
    let mut message = vec![0];
    message.put_u32(list.encoded_len() as u32);
    message.extend(list.encode_to_vec());
    let frames = [Frame::data(message.into()), Frame::trailers(status("0"))];
    reply(HeaderMap::new(), body_of(stream::iter(frames)))
}

fn body_of(frames: impl Stream<Item = Frame<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(frames.map(Ok)).boxed_unsync()
}

fn reply(mut headers: HeaderMap, body: Body) -> Response<Body> {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    let mut response = Response::new(body);
    *response.headers_mut() = headers;
    response
}

fn status(code: &'static str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", HeaderValue::from_static(code));
    headers
}

fn unavailable(reason: &'static str) -> HeaderMap {
    let mut headers = status("14");
    headers.insert("grpc-message", HeaderValue::from_static(reason));
    headers
}
