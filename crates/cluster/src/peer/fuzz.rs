//! The fuzz target for frames from a peer.

use std::{io::ErrorKind, sync::LazyLock};

use futures_util::FutureExt;
use prost::Message;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message};
use quorate_machine::fuzz as samples;
use tokio::io::AsyncReadExt;

use super::{
    framing::{Reader, put_frame},
    wire::{Append, Body, Canvass, Entry, Frame, HashQuery, Hello, Proposal, Snapshot},
};
use crate::{
    fuzz::round_of,
    raft::{Position, Vote},
};

pub const PEER_FRAMES: Target = Target {
    outcomes: &[Outcome::Refused, Outcome::Original, Outcome::Shortened, Outcome::Accepted],
    ..Target::of_samples("peer_frames", run)
};

static SAMPLE: LazyLock<Vec<Frame>> = LazyLock::new(|| {
    let (vote, last) = (Vote { term: 2, candidate: 1, elected: true }, Some(Position { term: 2, index: 30 }));
    let hello = Hello { cluster_id: 4, member_id: 1, members: vec![samples::member(1)], ..Hello::default() };
    let entries = vec![Entry { term: 2, payload: round_of(samples::commands()[0].encode_to_vec()) }];
    let bodies = [
        Body::Hello(Box::new(hello)),
        Body::Canvass(Canvass { to: 3, vote, last, trial: true, handover: false }),
        Body::Append(Append {
            to: 3,
            vote,
            previous: last,
            entries,
            committed: last,
            has_lost_majority: false,
        }),
        Body::Propose(Proposal { term: 2, batch: "batch".into() }),
        Body::ReadIndex(30),
        Body::HashQuery(HashQuery { revision: 8, of_compaction: true }),
        Body::Snapshot(Snapshot { to: 3, vote, manifest: "manifest".into() }),
        Body::Chunk("chunk".into()),
        Body::Ping(()),
    ];
    (1..).zip(bodies).map(|(call, body)| Frame { call, birth: 9, body: Some(body) }).collect()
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
