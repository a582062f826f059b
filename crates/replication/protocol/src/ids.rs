//! One type for each kind of number, since a founder's Raft id equals its member id and a swap would go unnoticed.
//!
//! Where an id can be unknown it is an `Option`, which is encoded as 0.

use std::fmt;

use quorate_machine::MemberId;

macro_rules! number {
    ($($(#[$meta:meta])* $name:ident, $format:literal;)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                write!(formatter, $format, self.0)
            }
        }
    )*};
}

number! {
    /// Names one disk of one member in Raft. A member that loses its disk draws a new one, so that it cannot vote twice.
    RaftId, "{:x}";
    /// Derived from the founders' flags as etcd does, so two foundings with the same flags share it.
    ClusterId, "{:x}";
    /// A random number that a cluster's first leader logs. It tells apart clusters that have the same [`ClusterId`].
    Birth, "{:x}";
    /// Names the restored or inherited state that a cluster was founded on.
    StateDigest, "{:x}";
    /// Shared by the replicas that have the same `--discover`.
    ReplicaSetId, "{:x}";
    /// A random number that is only ever compared.
    Nonce, "{:x}";
    /// Raft's term. No leader has term 0.
    Term, "{}";
    /// An entry's place in the log, from 0.
    LogIndex, "{}";
}

impl RaftId {
    /// All founders must compute the same first entry, so their Raft ids cannot be random.
    pub fn of_founder(member: MemberId) -> Self {
        Self(member.0)
    }
}

impl Birth {
    /// From the machine's field, which is 0 until a birth has been applied.
    pub fn known(number: u64) -> Option<Self> {
        (number != 0).then_some(Self(number))
    }
}

impl StateDigest {
    /// That of every cluster which has taken over from etcd, whose members' states all differ.
    pub const TAKEOVER: Self = Self(u64::from_be_bytes(*b"takeover"));

    /// The first half names the data. The second is random, since no two restores are quite equal.
    pub fn of_restore(checksum: u32, random: u64) -> Self {
        Self((u64::from(checksum) << 32 | random >> 32).max(1))
    }

    pub fn is_of_same_data(self, other: Self) -> bool {
        self.0 >> 32 == other.0 >> 32
    }
}
