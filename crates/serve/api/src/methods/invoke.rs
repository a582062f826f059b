//! What a call goes through whether it came as gRPC or as JSON.

use std::{sync::Arc, task::Poll};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, header};
use quorate_machine::{Refusal, Role};
use tokio::time::{Instant, sleep_until};

use super::{
    meter::{ClientVersion, Meter},
    method::{Handler, Method},
    stopwatch::Stopwatch,
};
use crate::{
    api::Api,
    authenticator::Credentials,
    call::{Call, CallTrace, Requests, Responses},
    limits::Ticket,
    message::Message,
    status::{Cause, Code, Status},
};

/// How many election timeouts a stream that requires a leader waits for one.
const LEADERLESS_TIMEOUTS: u32 = 3;

pub(crate) enum Answer {
    One(Message),
    Many(Responses),
}

pub(crate) struct Metadata {
    requires_leader: bool,
    pub(crate) credentials: Credentials,
    client_version: ClientVersion,
    traceparent: Option<HeaderValue>,
    pub(crate) deadline: Option<Instant>,
}

impl Metadata {
    /// `prefix` comes before the name of each item in its header.
    pub(crate) fn read(headers: &HeaderMap, prefix: &str, common_name: Option<Arc<str>>) -> Self {
        let get = |name: &str| {
            if prefix.is_empty() { headers.get(name) } else { headers.get(format!("{prefix}{name}")) }
        };
        let credentials = Credentials {
            is_status_page: false,
            token: get("token")
                .or_else(|| headers.get(header::AUTHORIZATION))
                .or_else(|| get("authorization"))
                .cloned(),
            // A JSON gateway in front of this member marks its calls so. Its certificate is not its clients'.
            common_name: common_name.filter(|_| !headers.contains_key("grpcgateway-accept")),
        };
        Self {
            credentials,
            deadline: None,
            traceparent: headers.get("traceparent").cloned(),
            requires_leader: get("hasleader").is_some_and(|value| value == "true"),
            client_version: ClientVersion::new(get("client-api-version").map(|value| value.as_bytes())),
        }
    }
}

pub(crate) async fn invoke(
    api: Arc<Api>,
    ticket: &Ticket,
    method: &'static Method,
    metadata: Metadata,
    requests: Requests,
) -> Result<Answer, Status> {
    let (meter, requires_leader) = (Meter::start(method, metadata.client_version), metadata.requires_leader);
    let is_old_client = metadata.client_version.is_before_3_6();
    if !metadata.credentials.is_status_page {
        ticket.account().activity.count_call();
    }
    let traceparent = metadata.traceparent.as_ref().map(HeaderValue::as_bytes);
    let trace = method
        .is_traced()
        .then(|| CallTrace::begin(&api, ticket, method.service, method.name, traceparent))
        .flatten();
    let call = Call {
        api: api.clone(),
        credentials: metadata.credentials,
        ticket: ticket.clone(),
        trace: trace.clone(),
    };
    let (deadline, mut stopwatch) = (metadata.deadline, Stopwatch::start(&api, ticket, method));
    let answer = tokio::select! {
        biased;
        answer = dispatch(call, method, requires_leader, requests, &meter, &mut stopwatch) => answer,
        status = expiry(deadline) => Err(status),
    };
    drop(stopwatch);
    if let Some(trace) = trace {
        let bytes = |answer: &Answer| if let Answer::One(message) = answer { message.len() } else { 0 };
        trace.ends(answer.as_ref().map(bytes).map_err(|status| &status.message[..]));
    }
    match answer {
        Ok(Answer::One(message)) => {
            meter.sent(message.len());
            meter.end(None);
            Ok(Answer::One(message))
        }
        Ok(Answer::Many(responses)) => {
            Ok(Answer::Many(until(responses, interruption(api, method, requires_leader, deadline), meter)))
        }
        Err(mut status) => {
            // etcd changed this code in 3.6, and a client moves on to another member only on the one it knows.
            if is_old_client && status.cause == Cause::Learner {
                status.code = Code::Unavailable;
            }
            meter.end(Some(status.code));
            Err(status)
        }
    }
}

async fn dispatch(
    call: Call,
    method: &Method,
    requires_leader: bool,
    mut requests: Requests,
    meter: &Meter,
    stopwatch: &mut Stopwatch<'_>,
) -> Result<Answer, Status> {
    let api = &call.api;
    if api.node.is_halted() {
        return Err(Status::STOPPED);
    }
    if requires_leader && !api.has_leader() {
        return Err(Status::NO_LEADER);
    }
    if api.node.is_learner() && !method.is_served_by_learners() {
        return Err(Status::NOT_FOR_LEARNER);
    }
    if method.needs_data() {
        api.node.check_has_data()?;
    }
    // Permissions are checked after the message has arrived, since a client could hold that back until long after it
    // has lost its rights.
    let mut admitted_request = async || {
        let request = requests
            .next()
            .await
            .ok_or(Status::fixed(Code::Internal, "grpc: the call has no request message"))??;
        meter.received().inc();
        stopwatch.received(&request);
        call.note(|trace| trace.received(&request));
        call.admit(method.access).await.map(|()| request)
    };
    let responses = match method.handler {
        Handler::Unary(handle) => {
            let request = admitted_request().await?;
            return handle(call, request).await.map(Answer::One);
        }
        Handler::ServerStream(handle) => {
            let request = admitted_request().await?;
            handle(call, request).await?
        }
        Handler::BothStreams(handle) => {
            call.admit(method.access).await?;
            let received = meter.received();
            handle(call, requests.inspect_ok(|_| received.inc()).boxed())
        }
    };
    Ok(Answer::Many(responses))
}

async fn expiry(deadline: Option<Instant>) -> Status {
    let Some(deadline) = deadline else { return std::future::pending().await };
    sleep_until(deadline).await;
    Status::fixed(Code::DeadlineExceeded, "context deadline exceeded")
}

async fn interruption(
    api: Arc<Api>,
    method: &Method,
    requires_leader: bool,
    deadline: Option<Instant>,
) -> Status {
    let mut lineage = api.node.lineage().clone();
    tokio::select! {
        biased;
        () = api.stopping() => Status::STOPPED,
        status = expiry(deadline) => status,
        () = long_without_leader(&api), if requires_leader => Status::NO_LEADER,
        Ok(_) = lineage.wait_for(|now| now.role() == Role::Superseded), if method.follows_changes() => {
            Refusal::Superseded.into()
        }
    }
}

/// Returns once this member has long had no leader. Ending its streams then lets watchers leave a member that is cut
/// off.
async fn long_without_leader(api: &Api) {
    let (mut leadership, patience) =
        (api.node.leadership().clone(), LEADERLESS_TIMEOUTS * api.node.election_timeout());
    while leadership.wait_for(|now| now.leader.is_none()).await.is_ok() {
        if tokio::time::timeout(patience, leadership.wait_for(|now| now.leader.is_some())).await.is_err() {
            return;
        }
    }
}

/// Passes on `responses` until they fail or `interruption` comes, and meters them.
fn until(
    responses: Responses,
    interruption: impl Future<Output = Status> + Send + 'static,
    meter: Meter,
) -> Responses {
    let mut open = Some((responses, interruption.boxed(), meter));
    let guarded = stream::poll_fn(move |context| {
        let Some((responses, interruption, meter)) = &mut open else { return Poll::Ready(None) };
        let next = match responses.poll_next_unpin(context) {
            Poll::Pending => interruption.poll_unpin(context).map(|status| Some(Err(status))),
            ready => ready,
        };
        match &next {
            Poll::Ready(Some(Ok(message))) => meter.sent(message.len()),
            Poll::Ready(last) => {
                let failure = last.as_ref().and_then(|last| last.as_ref().err()).map(|status| status.code);
                open.take().into_iter().for_each(|(_, _, meter)| meter.end(failure));
            }
            Poll::Pending => {}
        }
        next
    });
    guarded.boxed()
}
