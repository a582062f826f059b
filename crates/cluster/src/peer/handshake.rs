//! How a connection starts: each side says who it is, and each decides whether to go on.

use std::{io, time::Duration};

use quorate_net::{Connection, Dialer, Endpoint};

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};

use super::{
    framing::{Channel, invalid},
    wire::{Body, Frame, Hello},
};

pub(super) const MAGIC: [u8; 8] = *b"QRT-PEER";
/// Of the framing and the greeting. What may follow those depends on the cluster level.
const VERSION: u32 = 1;
/// In the lists of a greeting, which is kept for a while before its sender is believed.
const MOST_ITEMS: usize = 4096;
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The error of a peer that took the connection and then did not greet.
pub(crate) const SILENT: io::ErrorKind = io::ErrorKind::ResourceBusy;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error("cluster ID mismatch: it belongs to cluster {theirs:x} and this member to {ours:x}")]
    Cluster { ours: u64, theirs: u64 },
    #[error(
        "it belongs to another cluster that was founded with the same flags; after `quorate restore`, start all but \
         one on empty folders, and after `quorate recover`, empty those of the side that you give up"
    )]
    Birth,
    #[error(
        "it and this member were not restored from the same snapshot with the same options; after `quorate restore`, \
         start all but one on empty folders"
    )]
    Seed,
}

impl Hello {
    fn items(&self) -> usize {
        let members = self.members.iter().map(|member| 1 + member.peer_urls.len() + member.client_urls.len());
        members.sum::<usize>() + self.peer_urls.len() + self.subject_urls.len() + self.recoveries.len()
    }

    pub(crate) fn mismatch(&self, theirs: &Self) -> Option<Mismatch> {
        let differ = |ours: u64, theirs: u64| ours != 0 && theirs != 0 && ours != theirs;
        if differ(self.cluster_id, theirs.cluster_id) {
            return Some(Mismatch::Cluster { ours: self.cluster_id, theirs: theirs.cluster_id });
        }
        // One that has data but no cluster id cannot read whose data that is.
        let is_blank = |hello: &Self| {
            hello.member_id == 0 && hello.restored_from == 0 && (!hello.founded || hello.cluster_id == 0)
        };
        if self.restored_from != theirs.restored_from && !is_blank(self) && !is_blank(theirs) {
            return Some(Mismatch::Seed);
        }
        differ(self.birth, theirs.birth).then_some(Mismatch::Birth)
    }
}

/// Connects and exchanges greetings.
pub(crate) async fn greet(dialer: &Dialer, url: &str, ours: Hello) -> io::Result<(Channel, Hello)> {
    let endpoint: Endpoint = url.parse().map_err(io::Error::other)?;
    let connection = tokio::time::timeout(TIME_LIMIT, dialer.connect(&endpoint)).await??;
    let mut channel = Channel::new(BufReader::with_capacity(1, connection));
    let theirs = in_time(async {
        send_greeting(&mut channel, ours).await?;
        receive_greeting(&mut channel).await
    })
    .await?;
    Ok((channel, theirs))
}

/// Greets as nobody, which changes nothing there. Returns the id of the cluster that it has or would found.
pub async fn sound_peer(dialer: &Dialer, url: &Endpoint) -> io::Result<Option<u64>> {
    let (_, theirs) = greet(dialer, &url.to_string(), Hello::default()).await?;
    Ok(Some(theirs.cluster_id).filter(|id| *id != 0))
}

/// etcd's peer port does, and that of a quorate which is still starting does not.
pub(crate) async fn answers_http(dialer: &Dialer, url: &str) -> bool {
    let ask = async {
        let mut connection = dialer.connect(&url.parse().map_err(io::Error::other)?).await?;
        connection.write_all(b"GET /version HTTP/1.0\r\n\r\n").await?;
        connection.flush().await?;
        let mut start = [0; 5];
        connection.read_exact(&mut start).await.map(|_| start == *b"HTTP/")
    };
    matches!(tokio::time::timeout(TIME_LIMIT, ask).await, Ok(Ok(true)))
}

/// The callee's side. It listens first, since its greeting depends on the caller's. Returns its own, then the caller's.
pub(super) async fn greet_back(
    connection: BufReader<Connection>,
    reply: impl FnOnce(&Hello) -> Hello,
) -> io::Result<(Channel, Hello, Hello)> {
    let mut channel = Channel::new(connection);
    let (ours, theirs) = in_time(async {
        let theirs = receive_greeting(&mut channel).await?;
        let ours = reply(&theirs);
        send_greeting(&mut channel, ours.clone()).await.map(|()| (ours, theirs))
    })
    .await?;
    Ok((channel, ours, theirs))
}

async fn in_time<T>(exchange: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let ended = tokio::time::timeout(TIME_LIMIT, exchange).await;
    ended.map_err(|_| io::Error::new(SILENT, "it took the connection but does not answer"))?
}

async fn send_greeting(channel: &mut Channel, ours: Hello) -> io::Result<()> {
    channel.writer.level = channel.writer.level.max(ours.level());
    channel.writer.buffer.extend(MAGIC.into_iter().chain(VERSION.to_le_bytes()));
    channel.writer.send(ours.birth, Body::Hello(Box::new(ours))).await
}

async fn receive_greeting(channel: &mut Channel) -> io::Result<Hello> {
    if channel.reader.bytes().await? != MAGIC {
        return Err(invalid("it is not quorate; etcd and quorate members cannot share a cluster"));
    }
    let their_version = u32::from_le_bytes(channel.reader.bytes().await?);
    let theirs = match channel.reader.next().await? {
        Frame { body: Some(Body::Hello(theirs)), .. }
            if their_version >= VERSION && theirs.items() <= MOST_ITEMS =>
        {
            *theirs
        }
        _ => return Err(invalid("its greeting is not valid")),
    };
    channel.writer.level = channel.writer.level.max(theirs.level());
    channel.writer.peers_highest_level = theirs.highest_level();
    Ok(theirs)
}
