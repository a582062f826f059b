//! The fuzz target for frames from a peer.

use std::{io::ErrorKind, sync::LazyLock};

use futures_util::FutureExt;
use prost::Message;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message};
use quorate_machine::{MemberId, fuzz as samples};
use quorate_protocol::{
    Append, Birth, Body, ClusterId, Frame, HashQuery, Hello, Position, Proposal, RaftId, RequestVote,
    SentEntry, SnapshotOffer, Term, Vote,
};
use tokio::io::AsyncReadExt;

use super::framing::{Reader, put_frame};

pub const PEER_FRAMES: Target = Target {
    outcomes: &[Outcome::Refused, Outcome::Original, Outcome::Shortened, Outcome::Accepted],
    ..Target::of_samples("peer_frames", run)
};

static SAMPLE: LazyLock<Vec<Frame>> = LazyLock::new(|| {
    let (to, term, last) = (RaftId(3), Term(2), Some(Position::new(2, 30)));
    let (vote, members) = (Vote { term, candidate: RaftId(1), elected: true }, vec![samples::member(1)]);
    let hello =
        Hello { cluster_id: Some(ClusterId(4)), member: Some(MemberId(1)), members, ..Hello::default() };
    let entries = vec![SentEntry { term, payload: samples::commands()[0].encode_to_vec().into() }];
    let bodies = [
        Body::Hello(Box::new(hello)),
        Body::RequestVote(RequestVote { to, vote, last, is_pre_vote: true, is_transfer: false }),
        Body::Append(Append { to, vote, previous: last, entries, committed: last, has_lost_majority: false }),
        Body::Propose(Proposal { term, batch: "batch".into() }),
        Body::ReadIndex(30),
        Body::HashQuery(HashQuery { revision: 8, of_compaction: true }),
        Body::Snapshot(SnapshotOffer { to, vote, manifest: "manifest".into() }),
        Body::Chunk("chunk".into()),
        Body::Ping(()),
    ];
    (1..).zip(bodies).map(|(call, body)| Frame::call(call, Some(Birth(9)), body)).collect()
});

fn stream_of(messages: &[Vec<u8>]) -> Vec<u8> {
    let mut stream = Vec::new();
    messages.iter().for_each(|message| put_frame(&mut stream, |out| out.extend(message)));
    stream
}

/// The frames before the first error, and its kind. The bytes arrive in two parts.
fn read(stream: &[u8], first_part: usize, longest_frame: usize) -> (Vec<Frame>, ErrorKind) {
    let (first, second) = stream.split_at(first_part);
    let (mut reader, mut frames) = (Reader::new(first.chain(second)), Vec::new());
    reader.longest_frame = longest_frame;
    loop {
        match reader.next().now_or_never().expect("memory is always ready") {
            Ok(frame) => frames.push(frame),
            Err(error) => return (frames, error.kind()),
        }
    }
}

fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let mut messages: Vec<Vec<u8>> = SAMPLE.iter().map(Frame::encode_to_vec).collect();
    let (mut stream, is_forged) = (stream_of(&messages), choices.flag());
    choices.edits(|choices| match is_forged {
        true => {
            damage_message(&mut messages[choices.below(SAMPLE.len())], choices);
            stream = stream_of(&messages);
        }
        false => damage(&mut stream, choices),
    });
    let longest = *choices.pick(&[u32::MAX as usize, 1 << 20]);
    let (mut frames, ending) = read(&stream, choices.below(stream.len()), longest);
    assert!(read(&stream, 0, longest) == (frames.clone(), ending), "how the bytes arrive made a difference");
    let again = stream_of(&frames.iter().map(Frame::encode_to_vec).collect::<Vec<_>>());
    assert!(read(&again, 0, longest) == (frames.clone(), ErrorKind::UnexpectedEof));

    if !is_forged {
        // Eight zeroes are a whole frame, which says nothing. Frames have no sequence number, so whole ones
        // can be dropped or repeated: that is TCP's to prevent.
        frames.retain(|frame| *frame != Frame::default());
        assert!(frames.iter().all(|frame| SAMPLE.contains(frame)), "damage gave another frame");
    }
    match ending {
        ErrorKind::InvalidData => Outcome::Refused,
        ErrorKind::UnexpectedEof if !is_forged && frames != *SAMPLE => Outcome::Shortened,
        ErrorKind::UnexpectedEof => Outcome::of(&frames, &SAMPLE, is_forged),
        other => panic!("{other}"),
    }
}
