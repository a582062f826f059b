//! A gRPC client that never retries, so that tests see every error. It shares no transport code with the server.

use std::{io, marker::PhantomData};

use bytes::{Buf, BufMut, Bytes};
use http::uri::PathAndQuery;
use hyper_util::rt::TokioIo;
use prost::Message;
use quorate_proto::{etcdserverpb::*, health, mvccpb::Event, quoratepb, v3electionpb::*, v3lockpb::*};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::mpsc,
};
use tonic::{
    Request, Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    transport::Channel,
};

use crate::{Endpoint, patiently, ports::loopback, request};

/// A request, and the method that takes it.
pub trait Rpc: Message {
    const PATH: &str;
    type Response: Message + Default;
}

macro_rules! methods {
    ($($path:literal: $request:ty => $response:ty,)*) => {$(
        impl Rpc for $request {
            const PATH: &str = $path;
            type Response = $response;
        }
    )*};
}

methods! {
    "/quoratepb.Insight/Trace": quoratepb::TraceRequest => quoratepb::TraceResponse,
    "/quoratepb.Roster/Join": quoratepb::JoinRequest => quoratepb::JoinResponse,
    "/quoratepb.Roster/Survey": quoratepb::SurveyRequest => quoratepb::SurveyResponse,
    "/quoratepb.Succession/Standing": quoratepb::StandingRequest => quoratepb::StandingResponse,
    "/quoratepb.Roster/Recover": quoratepb::RecoverRequest => quoratepb::RecoverResponse,
    "/etcdserverpb.KV/Range": RangeRequest => RangeResponse,
    "/etcdserverpb.KV/Put": PutRequest => PutResponse,
    "/etcdserverpb.KV/DeleteRange": DeleteRangeRequest => DeleteRangeResponse,
    "/etcdserverpb.KV/Txn": TxnRequest => TxnResponse,
    "/etcdserverpb.KV/Compact": CompactionRequest => CompactionResponse,
    "/etcdserverpb.Watch/Watch": WatchRequest => WatchResponse,
    "/etcdserverpb.Lease/LeaseGrant": LeaseGrantRequest => LeaseGrantResponse,
    "/etcdserverpb.Lease/LeaseRevoke": LeaseRevokeRequest => LeaseRevokeResponse,
    "/etcdserverpb.Lease/LeaseKeepAlive": LeaseKeepAliveRequest => LeaseKeepAliveResponse,
    "/etcdserverpb.Lease/LeaseTimeToLive": LeaseTimeToLiveRequest => LeaseTimeToLiveResponse,
    "/etcdserverpb.Lease/LeaseLeases": LeaseLeasesRequest => LeaseLeasesResponse,
    "/etcdserverpb.Auth/Authenticate": AuthenticateRequest => AuthenticateResponse,
    "/etcdserverpb.Auth/AuthEnable": AuthEnableRequest => AuthEnableResponse,
    "/etcdserverpb.Auth/AuthDisable": AuthDisableRequest => AuthDisableResponse,
    "/etcdserverpb.Auth/AuthStatus": AuthStatusRequest => AuthStatusResponse,
    "/etcdserverpb.Auth/UserAdd": AuthUserAddRequest => AuthUserAddResponse,
    "/etcdserverpb.Auth/UserGet": AuthUserGetRequest => AuthUserGetResponse,
    "/etcdserverpb.Auth/UserList": AuthUserListRequest => AuthUserListResponse,
    "/etcdserverpb.Auth/UserDelete": AuthUserDeleteRequest => AuthUserDeleteResponse,
    "/etcdserverpb.Auth/UserChangePassword": AuthUserChangePasswordRequest => AuthUserChangePasswordResponse,
    "/etcdserverpb.Auth/UserGrantRole": AuthUserGrantRoleRequest => AuthUserGrantRoleResponse,
    "/etcdserverpb.Auth/UserRevokeRole": AuthUserRevokeRoleRequest => AuthUserRevokeRoleResponse,
    "/etcdserverpb.Auth/RoleAdd": AuthRoleAddRequest => AuthRoleAddResponse,
    "/etcdserverpb.Auth/RoleGet": AuthRoleGetRequest => AuthRoleGetResponse,
    "/etcdserverpb.Auth/RoleList": AuthRoleListRequest => AuthRoleListResponse,
    "/etcdserverpb.Auth/RoleDelete": AuthRoleDeleteRequest => AuthRoleDeleteResponse,
    "/etcdserverpb.Auth/RoleGrantPermission": AuthRoleGrantPermissionRequest => AuthRoleGrantPermissionResponse,
    "/etcdserverpb.Auth/RoleRevokePermission": AuthRoleRevokePermissionRequest => AuthRoleRevokePermissionResponse,
    "/etcdserverpb.Cluster/MemberList": MemberListRequest => MemberListResponse,
    "/etcdserverpb.Cluster/MemberAdd": MemberAddRequest => MemberAddResponse,
    "/etcdserverpb.Cluster/MemberRemove": MemberRemoveRequest => MemberRemoveResponse,
    "/etcdserverpb.Cluster/MemberUpdate": MemberUpdateRequest => MemberUpdateResponse,
    "/etcdserverpb.Cluster/MemberPromote": MemberPromoteRequest => MemberPromoteResponse,
    "/etcdserverpb.Maintenance/Alarm": AlarmRequest => AlarmResponse,
    "/etcdserverpb.Maintenance/Defragment": DefragmentRequest => DefragmentResponse,
    "/etcdserverpb.Maintenance/MoveLeader": MoveLeaderRequest => MoveLeaderResponse,
    "/etcdserverpb.Maintenance/Downgrade": DowngradeRequest => DowngradeResponse,
    "/etcdserverpb.Maintenance/Status": StatusRequest => StatusResponse,
    "/v3lockpb.Lock/Lock": LockRequest => LockResponse,
    "/v3lockpb.Lock/Unlock": UnlockRequest => UnlockResponse,
    "/v3electionpb.Election/Campaign": CampaignRequest => CampaignResponse,
    "/v3electionpb.Election/Proclaim": ProclaimRequest => ProclaimResponse,
    "/v3electionpb.Election/Leader": LeaderRequest => LeaderResponse,
    "/v3electionpb.Election/Resign": ResignRequest => ResignResponse,
    "/etcdserverpb.Maintenance/Snapshot": SnapshotRequest => SnapshotResponse,
    "/etcdserverpb.Maintenance/Hash": HashRequest => HashResponse,
    "/etcdserverpb.Maintenance/HashKV": HashKvRequest => HashKvResponse,
    "/grpc.health.v1.Health/Check": health::HealthCheckRequest => health::HealthCheckResponse,
}

/// One connection, opened on first use and shared by clones.
#[derive(Clone)]
pub struct Client {
    channel: Channel,
    requires_leader: bool,
    token: Option<String>,
}

impl Client {
    pub fn new(endpoint: &Endpoint) -> Self {
        let endpoint = endpoint.clone();
        Self::over(endpoint.port, move || endpoint.clone().dial("h2"))
    }

    pub fn unix(socket: std::path::PathBuf) -> Self {
        Self::over(0, move || {
            let socket = socket.clone();
            async { tokio::net::UnixStream::connect(socket).await.map(TokioIo::new) }
        })
    }

    /// A client of whatever `dial` connects to. `port` only names it in requests.
    pub fn over<S, F>(port: u16, dial: impl Fn() -> F + Send + 'static) -> Self
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
        F: Future<Output = io::Result<TokioIo<S>>> + Send + 'static,
    {
        let origin = Channel::from_shared(format!("http://{}", loopback(port))).unwrap();
        let channel = origin.connect_with_connector_lazy(tower::service_fn(move |_| dial()));
        Self { channel, requires_leader: false, token: None }
    }

    /// A client whose calls carry `hasleader`.
    pub fn requiring_leader(&self) -> Self {
        Self { requires_leader: true, ..self.clone() }
    }

    /// A client whose calls carry this auth token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    /// Sends one request and reads one response, also where the method streams.
    pub async fn try_call<R: Rpc>(&self, request: R) -> Result<R::Response, Status> {
        Ok(decode(self.call_raw(R::PATH, request.encode_to_vec().into()).await?))
    }

    /// A call that must succeed.
    pub async fn call<R: Rpc>(&self, request: R) -> R::Response {
        self.try_call(request).await.unwrap_or_else(|status| panic!("{} failed: {status:?}", R::PATH))
    }

    /// Sends any bytes to any method.
    pub async fn call_raw(&self, path: &'static str, message: Bytes) -> Result<Bytes, Status> {
        patiently(path, self.unary(path, message)).await
    }

    /// A call that must succeed, and may take any time.
    pub async fn call_slow<R: Rpc>(&self, request: R) -> R::Response {
        let answer = self.unary(R::PATH, request.encode_to_vec().into()).await;
        decode(answer.unwrap_or_else(|status| panic!("{} failed: {status:?}", R::PATH)))
    }

    async fn unary(&self, path: &'static str, message: Bytes) -> Result<Bytes, Status> {
        let (request, path) = (self.with_metadata(message), PathAndQuery::from_static(path));
        Ok(self.ready().await?.unary(request, path, Verbatim).await?.into_inner())
    }

    /// Opens a stream. It takes the first request because servers may send no headers until they have one.
    pub async fn open<R: Rpc>(&self, first: R) -> Result<Stream<R, R::Response>, Status> {
        self.open_at(R::PATH, first, true).await
    }

    /// Every chunk of a RangeStream.
    pub async fn range_stream(&self, request: RangeRequest) -> Result<Vec<RangeResponse>, Status> {
        let mut stream: Stream<_, RangeStreamResponse> =
            self.open_at("/etcdserverpb.KV/RangeStream", request, false).await?;
        let mut chunks = Vec::new();
        while let Some(chunk) = stream.try_next().await? {
            chunks.push(chunk.range_response.expect("a chunk with a range"));
        }
        Ok(chunks)
    }

    /// Follows the election of this name.
    pub async fn observe(&self, name: &'static str) -> Stream<LeaderRequest, LeaderResponse> {
        self.open_at("/v3electionpb.Election/Observe", LeaderRequest { name: name.into() }, false)
            .await
            .unwrap()
    }

    /// Opens a stream with one watch, and returns once that is established.
    pub async fn watch(&self, create: WatchCreateRequest) -> Watch {
        let mut watch = self.open(request::create_watch(create)).await.unwrap();
        let first = watch.next().await;
        assert!(first.created && !first.canceled && first.events.is_empty(), "{first:?}");
        watch
    }

    /// The newest revision, read linearizably: afterwards this member has applied every acknowledged write.
    pub async fn revision(&self) -> i64 {
        self.call(request::get("any key")).await.header.unwrap().revision
    }

    /// The value of `key`, read linearizably.
    pub async fn value(&self, key: &str) -> Option<String> {
        let kv = self.call(request::get(key)).await.kvs.pop()?;
        Some(String::from_utf8(kv.value.into()).unwrap())
    }

    /// Returns the revision made.
    pub async fn put(&self, key: &str, value: impl AsRef<[u8]>) -> i64 {
        self.call(request::put(key, value)).await.header.unwrap().revision
    }

    async fn open_at<In: Message, Out>(
        &self,
        path: &'static str,
        first: In,
        more_follow: bool,
    ) -> Result<Stream<In, Out>, Status> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        sender.send(first.encode_to_vec().into()).unwrap();
        let requests = more_follow.then_some(sender);
        let outgoing = self.with_metadata(futures_util::stream::poll_fn(move |cx| receiver.poll_recv(cx)));
        patiently(path, async {
            let response =
                self.ready().await?.streaming(outgoing, PathAndQuery::from_static(path), Verbatim).await?;
            Ok(Stream { requests, responses: response.into_inner(), messages: PhantomData })
        })
        .await
    }

    async fn ready(&self) -> Result<Grpc<Channel>, Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(grpc)
    }

    fn with_metadata<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if self.requires_leader {
            request.metadata_mut().insert("hasleader", "true".parse().unwrap());
        }
        if let Some(token) = &self.token {
            request.metadata_mut().insert("token", token.parse().unwrap());
        }
        request
    }
}

/// Reads only when asked, so a test that does not read pushes back on the server.
pub struct Stream<In, Out> {
    requests: Option<mpsc::UnboundedSender<Bytes>>,
    responses: Streaming<Bytes>,
    messages: PhantomData<fn(In) -> Out>,
}

pub type Watch = Stream<WatchRequest, WatchResponse>;

impl<In: Message, Out: Message + Default> Stream<In, Out> {
    pub fn send(&self, request: In) {
        assert!(self.try_send(request), "the stream has ended");
    }

    /// Returns whether the stream was still open.
    pub fn try_send(&self, request: In) -> bool {
        let requests = self.requests.as_ref().expect("a stream that is not half-closed");
        requests.send(request.encode_to_vec().into()).is_ok()
    }

    pub fn half_close(&mut self) {
        self.requests = None;
    }

    /// `None` at a clean end. Safe to cancel.
    pub async fn try_next(&mut self) -> Result<Option<Out>, Status> {
        Ok(patiently("a message on a stream", self.responses.message()).await?.map(decode))
    }

    pub async fn next(&mut self) -> Out {
        self.try_next().await.expect("a healthy stream").expect("a stream that goes on")
    }
}

impl Watch {
    /// Reads until `count` events have come, however they are batched.
    pub async fn events(&mut self, count: usize) -> Vec<Event> {
        let mut events = Vec::new();
        while events.len() < count {
            let response = self.next().await;
            assert!(!response.canceled, "after {} of {count} events: {response:?}", events.len());
            events.extend(response.events);
        }
        assert_eq!(events.len(), count, "more events than expected");
        events
    }
}

fn decode<M: Message + Default>(bytes: Bytes) -> M {
    M::decode(bytes).expect("a well-formed response")
}

/// Leaves messages as bytes, so that malformed ones can be sent too.
struct Verbatim;

impl Codec for Verbatim {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, frame: &mut EncodeBuf<'_>) -> Result<(), Status> {
        frame.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, frame: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(frame.copy_to_bytes(frame.remaining())))
    }
}
