//! The fuzz target for what the log's entries hold, and the way to this crate's other targets.

use bytes::Bytes;
use openraft::EntryPayload;
use prost::Message;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message};
use quorate_machine::{Command, Machine, Origin, fuzz as samples};

pub use crate::{peer::fuzz::PEER_FRAMES, replica::fuzz::SAVED_STATE};
use crate::{
    raft::{Payload, founding_entry, from_stored, to_stored},
    replica::fuzz::check_saving,
    sequencer::{Batch, LONGEST_LEASE_STEP, Round},
};

pub const LOG_PAYLOADS: Target = Target::of_samples("log_payloads", run);

pub(crate) fn round_of(command: Vec<u8>) -> Bytes {
    let batch = Batch { session: 5, number: 1, member: 1, commands: vec![command.into()] };
    let batches = vec![batch.encode_to_vec().into()];
    Payload::encode(&Round { lease_step_ms: 500, unix_ms: 1 << 40, leader: 1, batches, slow_commit_ms: 0 }).0
}

/// A payload's only checksum is its frame's, so every change here is a forgery.
fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let commands = samples::commands();
    let at = choices.below(commands.len() + 4);
    let original = match commands.get(at) {
        Some(command) => round_of(command.encode_to_vec()),
        None => founding_entry(&[1, 2, 3].map(samples::member)).payload,
    };
    let mut payload = original.to_vec();
    match (choices.below(4), commands.get(at)) {
        (0, _) => choices.edits(|choices| damage(&mut payload, choices)),
        (2.., Some(command)) => {
            let mut command = command.encode_to_vec();
            choices.edits(|choices| damage_message(&mut command, choices));
            payload = round_of(command).into();
        }
        _ => {
            let mut message = payload.split_off(1);
            choices.edits(|choices| damage_message(&mut message, choices));
            payload.extend(message);
        }
    }

    let position = quorate_wal::Position { term: choices.number(), index: choices.number() };
    let Some(entry) = from_stored(quorate_wal::Entry { position, payload: payload.into() }) else {
        return Outcome::Refused;
    };
    let stored = to_stored(&entry);
    assert_eq!(stored.position, position);
    assert_eq!(from_stored(stored.clone()).map(|again| to_stored(&again)), Some(stored.clone()));
    if let EntryPayload::Normal(payload) = entry.payload {
        let mut machine = samples::machine(at + choices.below(commands.len()) * choices.below(2));
        if apply(&mut machine, payload.body()).is_none() {
            return Outcome::Refused;
        }
        check_saving(machine);
    }
    Outcome::of(&stored.payload, &original, true)
}

fn decode<M: Message + Default + PartialEq>(encoded: Bytes) -> Option<M> {
    let message = M::decode(encoded).ok()?;
    assert!(M::decode(&message.encode_to_vec()[..]).unwrap() == message);
    Some(message)
}

/// `None` where a member would stop, or no leader would have logged the round.
fn apply(machine: &mut Machine, round: Bytes) -> Option<()> {
    let round: Round = decode(round)?;
    let longest_step_ms = LONGEST_LEASE_STEP.as_millis() as u64;
    if round.lease_step_ms > longest_step_ms || round.slow_commit_ms > u32::MAX.into() {
        return None;
    }
    let origin = Origin { unix_ms: round.unix_ms, leader: round.leader, ..Origin::default() };
    machine.advance_lease_clock(round.lease_step_ms, round.slow_commit_ms);
    machine.set_origin(&origin);
    for batch in round.batches {
        for command in decode::<Batch>(batch)?.commands {
            match samples::apply(machine, decode::<Command>(command)?) {
                Ok(applied) => applied?,
                Err(fault) if fault.to_string().contains("newer quorate") => return None,
                Err(fault) => panic!("{fault}"),
            };
        }
    }
    machine.expire_leases(origin).unwrap();
    Some(())
}
