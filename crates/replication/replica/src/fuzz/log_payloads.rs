//! The fuzz target for what the log's entries hold.

use bytes::Bytes;
use prost::Message;
use quorate_fuzz::{Choices, Outcome, Target, damage, damage_message};
use quorate_machine::{Command, Machine, MemberId, Origin, fuzz as samples};
use quorate_protocol::{Batch, Entry, LONGEST_LEASE_STEP, Nonce, Payload, Position, Round};

use super::saved_state::check_saving;

pub const LOG_PAYLOADS: Target = Target::of_samples("log_payloads", run);

fn round_of(command: Vec<u8>) -> Bytes {
    let batch = Batch { session: Nonce(5), number: 1, member: MemberId(1), commands: vec![command.into()] };
    let batches = vec![batch.encode_to_vec().into()];
    let round =
        Round { lease_step_ms: 500, unix_ms: 1 << 40, leader: MemberId(1), batches, slow_commit_ms: 0 };
    Entry { position: Position::default(), payload: Payload::Round(round.encoded()) }.into_stored().payload
}

/// A payload's only checksum is its frame's, so every change here is a forgery.
fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input);
    let commands = samples::commands();
    let at = choices.below(commands.len() + 4);
    let original = match commands.get(at) {
        Some(command) => round_of(command.encode_to_vec()),
        None => Entry::of_founding(&[1, 2, 3].map(samples::member)).into_stored().payload,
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
    let Some(entry) = Entry::from_stored(quorate_wal::Entry { position, payload: payload.into() }) else {
        return Outcome::Refused;
    };
    let stored = entry.clone().into_stored();
    assert_eq!(stored.position, position);
    assert_eq!(Entry::from_stored(stored.clone()).map(Entry::into_stored), Some(stored.clone()));
    if let Payload::Round(payload) = entry.payload {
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
    let origin = Origin { unix_ms: round.unix_ms, leader: round.leader.0, ..Origin::default() };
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
