//! Taking the calls of a member that is believed.

use std::{io, sync::Arc};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use quorate_machine::MemberId;

use super::{
    answer::answer,
    framing::Channel,
    snapshot::receive_snapshot,
    wire::{Body, Frame},
};
use crate::node::Core;

const MOST_CALLS_AT_ONCE: usize = 256;

pub(super) async fn answer_calls(mut channel: Channel, core: &Arc<Core>, caller: MemberId) -> io::Result<()> {
    // Polled first in the order they are pushed, which keeps pipelined appends in order.
    let (mut answers, link) = (FuturesUnordered::new(), core.links.to(caller));
    let (mut held_bytes, most_bytes) = (0, core.settings.peer_queue_bytes());
    loop {
        let frame = tokio::select! {
            biased;
            Some(first) = answers.next() => {
                let mut ready: Option<(Frame, usize)> = Some(first);
                while let Some((frame, call_bytes)) = ready {
                    held_bytes -= call_bytes;
                    if frame.call != 0 {
                        channel.writer.push(frame);
                    }
                    ready = answers.next().now_or_never().flatten();
                }
                channel.writer.flush().await?;
                continue;
            }
            frame = channel.reader.next(), if answers.len() < MOST_CALLS_AT_ONCE && held_bytes < most_bytes => frame?,
        };
        if core.has_dismissed(caller) {
            return see_off(channel, frame).await;
        }
        channel.writer.rise_to(core.level()).map_err(io::Error::other)?;
        match frame {
            frame if is_foreign(&frame, core.birth()) => {
                channel.writer.push(Frame { body: None, ..frame });
                channel.writer.flush().await?;
            }
            Frame { body: Some(Body::Snapshot(offer)), .. } => {
                return receive_snapshot(channel, core, offer).await;
            }
            Frame { body: Some(Body::Propose(proposal)), .. } => {
                link.hurry();
                core.propose(caller, proposal);
            }
            Frame { call, body, .. } => {
                let bytes = body.as_ref().map_or(0, Body::encoded_len);
                held_bytes += bytes;
                answers
                    .push(answer(core, caller, body).map(move |body| (Frame { call, birth: 0, body }, bytes)))
            }
        }
    }
}

/// For a member that has been removed. It may still ask for a seat, and is told so.
pub(super) async fn see_off(mut channel: Channel, mut frame: Frame) -> io::Result<()> {
    loop {
        if frame.call != 0 {
            let body =
                matches!(frame.body, Some(Body::Ping(()) | Body::WantSeat(_))).then_some(Body::Done(()));
            channel.writer.push(Frame { call: frame.call, birth: 0, body });
            channel.writer.flush().await?;
        }
        frame = channel.reader.next().await?;
    }
}

/// Two clusters founded with the same flags have the same Raft ids and log positions. So a member that
/// knows its birth id lets nobody near its log or vote who cannot name it.
fn is_foreign(frame: &Frame, birth: u64) -> bool {
    let is_raft = matches!(
        frame.body,
        Some(Body::Append(_) | Body::Canvass(_) | Body::Handover(_) | Body::Snapshot(_))
    );
    birth != 0 && frame.birth != birth && (is_raft || frame.birth != 0)
}
