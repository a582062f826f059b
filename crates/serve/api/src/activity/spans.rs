//! Calls as OpenTelemetry spans.

use bytes::Bytes;
use quorate_proto::{
    otlp::{Attribute, Span, Status, span::Kind, status::Code, value::Kind as Value},
    quoratepb::TracedRequest,
};
use tokio::sync::mpsc;

/// Where spans are sent for export. A span is dropped if the channel is full.
pub struct Spans {
    pub outlet: mpsc::Sender<Span>,
    /// The sampling rate for calls that carry no valid `traceparent` header.
    pub sampled_per_million: u32,
}

/// The position of a sampled call in its distributed trace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sampled {
    trace: u128,
    /// 0 where the trace begins here.
    parent: u64,
}

impl Spans {
    /// Decides whether to export a call. As in etcd, the sampling flag in the client's `traceparent` overrides our
    /// rate.
    pub(crate) fn sample(&self, traceparent: Option<&[u8]>) -> Option<Sampled> {
        match traceparent.and_then(parse) {
            Some((sampled, is_kept)) => is_kept.then_some(sampled),
            None if fastrand::u32(..1_000_000) < self.sampled_per_million => {
                Some(Sampled { trace: fastrand::u128(1..), parent: 0 })
            }
            None => None,
        }
    }

    /// `quorum_began_us` counts from the start of the call.
    pub(crate) fn export(&self, at: Sampled, service: &str, request: &TracedRequest, quorum_began_us: u64) {
        let span = |name: String, parent: u64, id: u64, from_us: u64, lasted_us: u64| Span {
            trace_id: Bytes::copy_from_slice(&at.trace.to_be_bytes()),
            span_id: Bytes::copy_from_slice(&id.to_be_bytes()),
            parent_span_id: if parent == 0 {
                Bytes::new()
            } else {
                Bytes::copy_from_slice(&parent.to_be_bytes())
            },
            name,
            kind: Kind::Internal.into(),
            start_unix_ns: (request.unix_us + from_us) * 1000,
            end_unix_ns: (request.unix_us + from_us + lasted_us) * 1000,
            ..Span::default()
        };
        let (id, total_us) = (fastrand::u64(1..), request.receive_us + request.quorum_us + request.local_us);
        let failure = Status { message: request.error.clone(), code: Code::Error.into() };
        let call = Span {
            kind: Kind::Server.into(),
            attributes: attributes(service, request),
            status: Some(failure).filter(|it| !it.message.is_empty()),
            ..span(format!("{service}/{}", request.method), at.parent, id, 0, total_us)
        };
        self.outlet.try_send(call).ok();
        if request.quorum_us > 0 {
            self.outlet
                .try_send(span("quorum".into(), id, fastrand::u64(1..), quorum_began_us, request.quorum_us))
                .ok();
        }
    }
}

fn attributes(service: &str, request: &TracedRequest) -> Vec<Attribute> {
    let text = |text: &str| Some(Value::Text(text.into())).filter(|_| !text.is_empty());
    let all = [
        ("rpc.system", text("grpc")),
        ("rpc.service", text(service)),
        ("rpc.method", text(&request.method)),
        ("client.address", request.client.as_ref().and_then(|client| text(&client.address))),
        ("quorate.key", request.keys.first().and_then(|span| text(&String::from_utf8_lossy(&span.key)))),
        ("quorate.leader", text(&request.leader)),
        ("quorate.forwarded", Some(Value::Flag(request.is_forwarded))),
        ("quorate.revision", (request.revision > 0).then_some(Value::Number(request.revision))),
    ];
    all.into_iter().filter_map(|(key, value)| Some(Attribute::new(key, value?))).collect()
}

/// Parses W3C's `VERSION-TRACE-PARENT-FLAGS`. The boolean is the client's sampling flag.
fn parse(header: &[u8]) -> Option<(Sampled, bool)> {
    let mut parts = header.split(|byte| *byte == b'-');
    let mut number = |digits: usize| {
        let part =
            parts.next().filter(|part| part.len() == digits && part.iter().all(u8::is_ascii_hexdigit))?;
        u128::from_str_radix(str::from_utf8(part).ok()?, 16).ok()
    };
    let (version, trace, parent, flags) = (number(2)?, number(32)?, number(16)? as u64, number(2)?);
    (version != 0xff && trace != 0 && parent != 0).then_some((Sampled { trace, parent }, flags & 1 == 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_decides_and_otherwise_the_rate() {
        let [never, always] = [0, 1_000_000]
            .map(|sampled_per_million| Spans { outlet: mpsc::channel(1).0, sampled_per_million });
        let header =
            |trace: u128, flags: &str| format!("00-{trace:032x}-00000000000000b7-{flags}").into_bytes();
        assert_eq!(never.sample(Some(&header(9, "03"))), Some(Sampled { trace: 9, parent: 0xb7 }));
        assert_eq!(always.sample(Some(&header(9, "00"))), None);
        for undecided in [None, Some(header(0, "01")), Some(header(9, "+1")), Some(b"\xff".into())] {
            assert_eq!(never.sample(undecided.as_deref()), None);
            assert_eq!(always.sample(undecided.as_deref()).unwrap().parent, 0);
        }
    }
}
