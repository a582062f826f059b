//! How a connection starts: each side says who it is, and each decides whether to go on.

use std::{
    io::{
        self,
        ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof},
    },
    time::Duration,
};

use quorate_net::{Connection, Dialer, Endpoint};
use quorate_protocol::{Body, Frame, Hello};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::framing::{Channel, invalid};

const MAGIC: [u8; 8] = *b"QRT-PEER";
/// The version of the framing and the greeting. What may follow those depends on the cluster level.
const VERSION: u32 = 1;
pub const GREETING_LIMIT: Duration = Duration::from_secs(5);
/// The error of a peer that took the connection and then did not greet.
pub const SILENT: io::ErrorKind = io::ErrorKind::ResourceBusy;

/// Connects and exchanges greetings.
pub async fn greet(dialer: &Dialer, url: &str, ours: Hello) -> io::Result<(Channel, Hello)> {
    let endpoint: Endpoint = url.parse().map_err(io::Error::other)?;
    let connection = tokio::time::timeout(GREETING_LIMIT, dialer.connect(&endpoint)).await??;
    let mut channel = Channel::new(BufReader::with_capacity(1, connection));
    let theirs = in_time(async {
        send_greeting(&mut channel, ours).await?;
        receive_greeting(&mut channel).await
    })
    .await;
    match theirs {
        Err(error) if matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) => {
            Err(dialer.diagnose(&endpoint).await.unwrap_or(error))
        }
        theirs => Ok((channel, theirs?)),
    }
}

/// Whether a caller is a member rather than a tool. It consumes none of the connection's bytes.
pub async fn speaks_the_protocol(connection: &mut BufReader<Connection>) -> io::Result<bool> {
    Ok(tokio::time::timeout(GREETING_LIMIT, connection.fill_buf()).await?? == &MAGIC[..1])
}

/// Whether the port answers HTTP. etcd's peer port does, and that of a quorate which is still starting does not.
pub async fn answers_http(dialer: &Dialer, url: &str) -> bool {
    let ask = async {
        let mut connection = dialer.connect(&url.parse().map_err(io::Error::other)?).await?;
        connection.write_all(b"GET /version HTTP/1.0\r\n\r\n").await?;
        connection.flush().await?;
        let mut start = [0; 5];
        connection.read_exact(&mut start).await.map(|_| start == *b"HTTP/")
    };
    matches!(tokio::time::timeout(GREETING_LIMIT, ask).await, Ok(Ok(true)))
}

/// The callee's side. It listens first, since its greeting depends on the caller's. Returns its own, then the caller's.
pub async fn greet_back(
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
    let ended = tokio::time::timeout(GREETING_LIMIT, exchange).await;
    ended.map_err(|_| io::Error::new(SILENT, "it took the connection but does not answer"))?
}

async fn send_greeting(channel: &mut Channel, ours: Hello) -> io::Result<()> {
    channel.writer.level = channel.writer.level.max(ours.level);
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
            if their_version >= VERSION && !theirs.is_too_long() =>
        {
            *theirs
        }
        _ => return Err(invalid("its greeting is not valid")),
    };
    channel.writer.level = channel.writer.level.max(theirs.level);
    channel.writer.peers_highest_level = theirs.highest_level;
    Ok(theirs)
}
