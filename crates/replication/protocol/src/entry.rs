//! What the log's entries hold: rounds of batches of commands, and Raft's own business.

use std::{fmt, time::Duration};

use bytes::Bytes;
use prost::Message;
use quorate_machine::{Command, Member, MemberId, Operation};

use crate::{configuration::Configuration, ids::Nonce, message, position::Position};

/// The most that one round moves the lease clock. A leader that was paused must not charge the pause to holders who
/// could not renew.
pub const LONGEST_LEASE_STEP: Duration = Duration::from_secs(1);

// The first byte of a stored payload. A blank one has no bytes at all.
const ROUND: u8 = 1;
const CONFIGURATION: u8 = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub position: Position,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Payload {
    /// A new leader's first entry.
    Blank,
    Round(EncodedRound),
    Configuration(Configuration),
}

impl Entry {
    /// The entry that every founder starts its log with. They all compute the same one from their flags.
    pub fn of_founding(members: &[Member]) -> Self {
        Self {
            position: Position::new(0, 0),
            payload: Payload::Configuration(Configuration::of_founders(members)),
        }
    }

    pub fn into_stored(self) -> quorate_wal::Entry {
        let payload = match self.payload {
            Payload::Blank => Bytes::new(),
            Payload::Round(round) => round.0,
            Payload::Configuration(configuration) => {
                [vec![CONFIGURATION], configuration.encode_to_vec()].concat().into()
            }
        };
        quorate_wal::Entry { position: self.position.into(), payload }
    }

    /// `None` for a payload that this release cannot read.
    pub fn from_stored(quorate_wal::Entry { position, payload }: quorate_wal::Entry) -> Option<Self> {
        let payload = match payload.first() {
            None => Payload::Blank,
            Some(&ROUND) => Payload::Round(EncodedRound(payload)),
            Some(&CONFIGURATION) => Payload::Configuration(
                Configuration::decode(&payload[1..]).ok().filter(Configuration::is_valid)?,
            ),
            Some(_) => return None,
        };
        Some(Self { position: position.into(), payload })
    }
}

/// A [`Round`] as it is stored and sent. It is printed only by its size, since it holds users' data.
#[derive(Clone, PartialEq)]
pub struct EncodedRound(Bytes);

impl EncodedRound {
    pub fn body(&self) -> Bytes {
        self.0.slice(1..)
    }

    /// The members whose clients' writes it holds.
    pub fn proposers(&self) -> Vec<MemberId> {
        let batches = Round::decode(self.body()).map(|round| round.batches).unwrap_or_default();
        batches.into_iter().filter_map(|batch| Some(BatchOrigin::decode(batch).ok()?.member)).collect()
    }

    pub fn stored_bytes(&self) -> usize {
        self.0.len()
    }
}

impl fmt::Display for EncodedRound {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

impl fmt::Debug for EncodedRound {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

message! {
    /// All the batches that were waiting at the leader at one moment, with that leader's clocks.
    pub struct Round {
        /// How far the lease clock moves before the batches are applied.
        1 => lease_step_ms: u64,
        2 => unix_ms: u64,
        3 => leader: MemberId,
        /// Encoded [`Batch`]es.
        4 => batches: Vec<Bytes>,
        /// If an entry has been slow to commit since the last round, how long it took. Leases get that much grace.
        5 => slow_commit_ms: u64,
    }
}

impl Round {
    pub fn encoded(&self) -> EncodedRound {
        let mut bytes = Vec::with_capacity(1 + self.encoded_len());
        bytes.push(ROUND);
        self.encode_raw(&mut bytes);
        EncodedRound(bytes.into())
    }

    /// `None` for an entry of Raft's own.
    pub fn of_entry(entry: quorate_wal::Entry) -> Option<Self> {
        let Payload::Round(round) = Entry::from_stored(entry)?.payload else { return None };
        Self::decode(round.body()).ok()
    }

    /// For searching the log. It leaves out what it cannot read, so the applier must not use it.
    pub fn operations(self) -> impl Iterator<Item = Operation> {
        let batches = self.batches.into_iter().filter_map(|batch| Batch::decode(batch).ok());
        batches
            .flat_map(|batch| batch.commands)
            .filter_map(|command| Command::decode(command).ok()?.operation)
    }
}

message! {
    /// Commands from one session.
    ///
    /// A batch takes effect only if its number is above all that its session has had applied in this term.
    /// So it can be sent again freely, and one that is overtaken is known to be void.
    pub struct Batch {
        1 => session: Nonce,
        2 => number: u64,
        /// The member that took the commands from its clients.
        3 => member: MemberId,
        /// Encoded `Command`s.
        4 => commands: Vec<Bytes>,
    }
}

message! {
    /// A [`Batch`] without its commands, which take long to decode.
    pub struct BatchOrigin {
        3 => member: MemberId,
    }
}

impl Batch {
    /// The only batch of `session`, for what a member does of its own accord.
    pub fn of_operations(
        session: Nonce,
        member: MemberId,
        operations: impl IntoIterator<Item = Operation>,
    ) -> Self {
        let encode = |operation| Command::from(operation).encode_to_vec().into();
        Self { session, number: 1, member, commands: operations.into_iter().map(encode).collect() }
    }
}
