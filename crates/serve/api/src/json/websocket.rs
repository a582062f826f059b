//! The JSON gateway over a WebSocket, for clients that cannot send and receive on one HTTP/1.1 request.
//!
//! The client's messages are the body of a POST to the same path, and each line of the answer is a message.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Poll, ready},
};

use bytes::Bytes;
use futures_util::{
    SinkExt, StreamExt,
    stream::{self, SplitSink, SplitStream},
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version, header, request::Parts};
use http_body_util::BodyExt;
use hyper::{body::Body as _, upgrade::Upgraded};
use hyper_util::rt::TokioIo;
use quorate_runtime::spawn;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message,
        handshake::derive_accept_key,
        protocol::{
            CloseFrame, Role, WebSocketConfig,
            frame::{
                Frame,
                coding::{CloseCode, Data, OpCode},
            },
        },
    },
};

use super::{gateway, input};
use crate::{
    api::Api,
    http::{Accounted, Body, PendingMessage, Request, Response, text},
    limits::{FREE_BYTES, Ticket},
    status::Status,
};

const VERSION: HeaderValue = HeaderValue::from_static("13");
const BEARER: &str = "Bearer";
/// The library's default is 128 KiB, which every idle watcher would hold.
const READ_BUFFER_BYTES: usize = 4 << 10;
/// The library keeps a buffer as large as the largest frame that it has sent.
const FRAME_BYTES: usize = 64 << 10;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub(crate) fn is_upgrade(request: &Request) -> bool {
    let lists = |name: HeaderName, word: &str| {
        let values = request.headers().get_all(name).iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).any(|item| item.trim().eq_ignore_ascii_case(word))
    };
    request.version() == Version::HTTP_11
        && lists(header::CONNECTION, "upgrade")
        && lists(header::UPGRADE, "websocket")
}

pub(crate) fn accept_websocket(api: Arc<Api>, ticket: Ticket, mut request: Request) -> Response {
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut head, _) = request.into_parts();
    let key = head.headers.get(header::SEC_WEBSOCKET_KEY);
    let is_valid =
        head.method == http::Method::GET && head.headers.get(header::SEC_WEBSOCKET_VERSION) == Some(&VERSION);
    let Some(key) = key.filter(|_| is_valid) else {
        let reason = "a WebSocket needs GET, Sec-WebSocket-Version 13 and a Sec-WebSocket-Key\n";
        let mut refusal = text(StatusCode::BAD_REQUEST, reason);
        refusal.headers_mut().insert(header::SEC_WEBSOCKET_VERSION, VERSION);
        return refusal;
    };

    let mut response = Response::new(Body::Whole(Bytes::new()));
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    let headers = response.headers_mut();
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    let proof = HeaderValue::try_from(derive_accept_key(key.as_bytes()));
    headers.extend(proof.map(|proof| (header::SEC_WEBSOCKET_ACCEPT, proof)));
    headers.extend(adopt_token(&mut head.headers).map(|chosen| (header::SEC_WEBSOCKET_PROTOCOL, chosen)));
    head.method = http::Method::POST;

    spawn(async move {
        let Ok(connection) = upgrade.await else { return };
        let longest = Some(input::longest_text(&api.options));
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(longest)
            .max_frame_size(longest);
        let socket = Socket::from_raw_socket(TokioIo::new(connection), Role::Server, Some(limits)).await;
        tokio::select! {
            biased;
            ended = converse(api, &ticket, head, socket) => if let Err(error) = ended {
                tracing::debug!(%error, "a client's WebSocket ended");
            },
            () = ticket.account().stalled() => {}
        }
    });
    response
}

/// A browser cannot set `Authorization`, so it offers the protocols `Bearer` and the token. Clients of
/// older etcd offer the token alone. Returns the protocol to answer with.
fn adopt_token(headers: &mut HeaderMap) -> Option<HeaderValue> {
    let offer = headers.get(header::SEC_WEBSOCKET_PROTOCOL)?.to_str().ok()?;
    let after_bearer = offer.strip_prefix(BEARER).map(|rest| rest.trim_start_matches([',', ' ']));
    let chosen = after_bearer.map(|_| HeaderValue::from_static(BEARER));
    let mut token = HeaderValue::from_str(after_bearer.unwrap_or(offer)).ok()?;
    token.set_sensitive(true);
    if !token.is_empty() {
        headers.entry(header::AUTHORIZATION).or_insert(token);
    }
    chosen
}

async fn converse(api: Arc<Api>, ticket: &Ticket, head: Parts, socket: Socket) -> Result<(), Error> {
    let (mut outgoing, mut incoming) = socket.split();
    let (requests, mut unread) = mpsc::channel(1);
    let mut pending = PendingMessage::new(api.clone());
    // Reads on after the call has all it needs: that answers pings, and shows when the client leaves.
    let receive = async {
        loop {
            match next_message(&mut incoming, &mut pending, ticket).await {
                Ok(Some(Ok(message))) => {
                    let is_data = message.is_text() || message.is_binary();
                    let data = pending.complete(message.into_data());
                    if is_data {
                        requests.send(Ok(data)).await.ok();
                    }
                }
                Ok(Some(Err(Error::Capacity(error)))) => {
                    return Ok(Some((CloseCode::Size, error.to_string())));
                }
                Ok(Some(Err(error))) => return Err(error),
                Ok(None) => return Ok(None),
                Err(refusal) => return Ok(Some((CloseCode::Again, refusal.message.into_owned()))),
            }
        }
    };
    let answer = async {
        let body = stream::poll_fn(move |context| unread.poll_recv(context)).boxed();
        let body = gateway::respond_to(api, ticket, &head, body).await.into_body();
        send_lines(&mut outgoing, Accounted { body, ticket: ticket.clone() }).await?;
        outgoing.close().await
    };
    let objection = tokio::select! {
        biased;
        ended = answer => return ended,
        ended = receive => ended?,
    };
    let Some((code, reason)) = objection else { return Ok(()) };
    outgoing.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await
}

/// tungstenite buffers a message where no budget sees it, so its size is estimated from the bytes read from the socket
/// meanwhile.
async fn next_message(
    incoming: &mut SplitStream<Socket>,
    pending: &mut PendingMessage,
    ticket: &Ticket,
) -> Result<Option<Result<Message, Error>>, Status> {
    let received = || ticket.account().received_bytes.load(Relaxed);
    let (before, mut deadline) = (received(), pin!(sleep_until(Instant::now())));
    poll_fn(|context| {
        let next = incoming.poll_next_unpin(context);
        pending.reach(received() - before)?;
        if next.is_ready() || received() - before <= FREE_BYTES {
            return next.map(Ok);
        }
        deadline.as_mut().reset(pending.expect());
        ready!(deadline.as_mut().poll(context));
        Poll::Ready(Err(pending.too_slow()))
    })
    .await
}

/// Each line is one message, in as many frames as it takes.
async fn send_lines(
    outgoing: &mut SplitSink<Socket, Message>,
    mut body: Accounted<Body>,
) -> Result<(), Error> {
    let mut kind = Data::Text;
    while let Some(Ok(frame)) = body.frame().await {
        let piece = frame.into_data().unwrap_or_default();
        let ends_line = piece.ends_with(b"\n") || body.is_end_stream();
        let mut rest = piece.slice(..piece.len() - usize::from(piece.ends_with(b"\n")));
        while !rest.is_empty() {
            let text = rest.split_to(rest.len().min(FRAME_BYTES));
            let is_final = ends_line && rest.is_empty();
            outgoing.send(Message::Frame(Frame::message(text, OpCode::Data(kind), is_final))).await?;
            kind = if is_final { Data::Text } else { Data::Continue };
        }
    }
    if kind == Data::Continue {
        outgoing.send(Message::Frame(Frame::message(Bytes::new(), OpCode::Data(kind), true))).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offered_protocols_carry_the_token() {
        for (offer, token, chosen) in [
            ("Bearer, abc.12", Some("abc.12"), Some(BEARER)),
            ("Bearer,abc.12", Some("abc.12"), Some(BEARER)),
            ("abc.12", Some("abc.12"), None),
            ("Bearer", None, Some(BEARER)),
        ] {
            let offered = (header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(offer));
            let mut headers = HeaderMap::from_iter([offered]);
            assert_eq!(adopt_token(&mut headers), chosen.map(HeaderValue::from_static), "{offer}");
            assert_eq!(headers.remove(header::AUTHORIZATION), token.map(HeaderValue::from_static), "{offer}");
        }
    }
}
