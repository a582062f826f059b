//! The JSON gateway over a WebSocket, for clients that cannot send and receive on one HTTP/1.1 request.
//!
//! The client's messages are the body of a POST to the same path, and each line of the answer is a message.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, Version, header, request::Parts};
use http_body_util::BodyExt;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use quorate_runtime::spawn;
use tokio::sync::mpsc;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Error, Message, Utf8Bytes,
        handshake::derive_accept_key,
        protocol::{CloseFrame, Role, WebSocketConfig, frame::coding::CloseCode},
    },
};

use super::{Body, Request, Response, json, json_input, text};
use crate::Api;

const VERSION: HeaderValue = HeaderValue::from_static("13");
const BEARER: &str = "Bearer";
/// The library's default is 128 KiB, which every idle watcher would hold.
const READ_BUFFER_BYTES: usize = 4 << 10;

type Socket = WebSocketStream<TokioIo<Upgraded>>;

pub(super) fn is_upgrade(request: &Request) -> bool {
    let lists = |name: HeaderName, word: &str| {
        let values = request.headers().get_all(name).iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).any(|item| item.trim().eq_ignore_ascii_case(word))
    };
    request.version() == Version::HTTP_11
        && lists(header::CONNECTION, "upgrade")
        && lists(header::UPGRADE, "websocket")
}

pub(super) fn accept(api: Arc<Api>, mut request: Request) -> Response {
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
        let longest = Some(json_input::longest_text(&api.options));
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(longest)
            .max_frame_size(longest);
        let socket = Socket::from_raw_socket(TokioIo::new(connection), Role::Server, Some(limits)).await;
        if let Err(error) = converse(api, head, socket).await {
            tracing::debug!(%error, "a client's WebSocket ended");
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

async fn converse(api: Arc<Api>, head: Parts, socket: Socket) -> Result<(), Error> {
    let (mut outgoing, mut incoming) = socket.split();
    let (requests, mut unread) = mpsc::channel(1);
    // Reads on after the call has all it needs: that answers pings, and shows when the client leaves.
    let receive = async {
        while let Some(message) = incoming.try_next().await? {
            if message.is_text() || message.is_binary() {
                requests.send(Ok(message.into_data())).await.ok();
            }
        }
        Ok(())
    };
    let answer = async {
        let body = stream::poll_fn(move |context| unread.poll_recv(context)).boxed();
        let mut lines = json::respond_to(api, &head, body).await.into_body().into_data_stream();
        while let Some(Ok(line)) = lines.next().await {
            let line = Utf8Bytes::try_from(line.slice_ref(line.trim_ascii_end()))?;
            outgoing.send(Message::Text(line)).await?;
        }
        outgoing.close().await
    };
    let ended = tokio::select! {
        ended = answer => ended,
        ended = receive => ended,
    };
    let Err(Error::Capacity(error)) = ended else { return ended };
    let reason = error.to_string().into();
    outgoing.send(Message::Close(Some(CloseFrame { code: CloseCode::Size, reason }))).await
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
