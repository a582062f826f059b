//! A caller of a peer port that is no member: the least of the peer protocol, written out a second time.

use std::io;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use prost::Message;
use quorate_proto::etcdserverpb::PutRequest;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const OPENING: &[u8; 12] = b"QRT-PEER\x01\0\0\0";
const PASS: &[u8] = b"a pass of its own making";

#[derive(Clone, PartialEq, Message)]
struct Frame {
    #[prost(uint64, tag = 1)]
    call: u64,
    #[prost(message, optional, tag = 2)]
    hello: Option<Hello>,
    #[prost(message, optional, tag = 10)]
    done: Option<()>,
    #[prost(message, optional, tag = 11)]
    propose: Option<Proposal>,
    #[prost(message, optional, tag = 17)]
    ping: Option<()>,
    /// A field that members skip.
    #[prost(bytes = "vec", tag = 999)]
    padding: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Hello {
    #[prost(fixed64, tag = 1)]
    cluster_id: u64,
    #[prost(fixed64, tag = 3)]
    member_id: u64,
    #[prost(string, repeated, tag = 4)]
    peer_urls: Vec<String>,
    #[prost(uint32, tag = 14)]
    highest_level: u32,
    #[prost(bytes = "bytes", tag = 16)]
    pass: Bytes,
    #[prost(bytes = "bytes", tag = 17)]
    cluster_pass: Bytes,
    #[prost(bytes = "vec", tag = 19)]
    pass_digest: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct Proposal {
    #[prost(uint64, tag = 1)]
    term: u64,
    #[prost(message, required, tag = 2)]
    batch: Batch,
}

#[derive(Clone, PartialEq, Message)]
struct Batch {
    #[prost(fixed64, tag = 1)]
    session: u64,
    #[prost(uint64, tag = 2)]
    number: u64,
    #[prost(fixed64, tag = 3)]
    member: u64,
    #[prost(bytes = "vec", tag = 4)]
    command: Vec<u8>,
}

/// Without a caller, so no permission is checked.
#[derive(Clone, PartialEq, Message)]
struct Command {
    #[prost(message, optional, tag = 1)]
    put: Option<PutRequest>,
}

/// Who it says it is.
#[derive(Clone)]
pub struct Claim {
    pub cluster_id: u64,
    pub member_id: u64,
    pub peer_url: String,
    /// 0 as from release 0.1.
    pub highest_level: u32,
}

impl Claim {
    fn hello(&self) -> Hello {
        Hello {
            cluster_id: self.cluster_id,
            member_id: self.member_id,
            peer_urls: vec![self.peer_url.clone()],
            highest_level: self.highest_level,
            pass: PASS.into(),
            cluster_pass: PASS.into(),
            pass_digest: digest(&SHA256, PASS).as_ref().into(),
        }
    }

    /// Answers one who has called at [`Claim::peer_url`], as a member would.
    pub async fn uphold(&self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        Stranger::greet(stream, self).await.ok();
    }
}

pub struct Stranger<S> {
    stream: S,
    member_id: u64,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stranger<S> {
    pub async fn greet(mut stream: S, claim: &Claim) -> io::Result<Self> {
        stream.write_all(OPENING).await?;
        let mut stranger = Self { stream, member_id: claim.member_id };
        stranger.send(Frame { hello: Some(claim.hello()), ..Frame::default() }).await?;
        stranger.stream.read_exact(&mut [0; OPENING.len()]).await?;
        stranger.receive().await.map(|_| stranger)
    }

    /// Whether a call of about that length is answered.
    pub async fn is_answered(&mut self, bytes: usize) -> bool {
        let ping = Frame { call: 1, ping: Some(()), padding: vec![0; bytes], ..Frame::default() };
        self.send(ping).await.is_ok() && self.receive().await.is_ok_and(|answer| answer.done.is_some())
    }

    pub async fn propose_put(&mut self, term: u64, put: PutRequest) {
        self.propose(term, Command { put: Some(put) }.encode_to_vec()).await
    }

    /// Nothing tells whether it was taken.
    pub async fn propose(&mut self, term: u64, command: Vec<u8>) {
        let batch = Batch { session: fastrand::u64(1..), number: 1, member: self.member_id, command };
        self.send(Frame { propose: Some(Proposal { term, batch }), ..Frame::default() }).await.ok();
    }

    async fn send(&mut self, frame: Frame) -> io::Result<()> {
        let body = frame.encode_to_vec();
        let (length, checksum) = (body.len() as u32, crc32c::crc32c(&body));
        self.stream.write_all(&[&length.to_le_bytes()[..], &checksum.to_le_bytes(), &body].concat()).await
    }

    async fn receive(&mut self) -> io::Result<Frame> {
        let (length, checksum) = (self.stream.read_u32_le().await?, self.stream.read_u32_le().await?);
        let mut body = vec![0; length as usize];
        self.stream.read_exact(&mut body).await?;
        assert_eq!(crc32c::crc32c(&body), checksum);
        Ok(Frame::decode(&body[..])?)
    }
}
