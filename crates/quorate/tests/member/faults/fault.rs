//! The kinds of fault.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillFollower,
    KillLeader,
    KillAll,
    /// SIGTERM.
    Terminate,
    /// SIGSTOP.
    PauseFollower,
    PauseLeader,
    /// A member's connections are reset, and its port refuses new ones.
    Isolate,
    /// A member's packets vanish, both ways.
    BlackHole,
    /// A member can speak but not hear, or the reverse.
    OneWay,
    /// Two members lose each other, and the rest reach both.
    Partial,
    /// The leader's side is the largest minority.
    Split,
    /// A member is killed and comes back with an empty disk.
    Wipe,
}

impl Fault {
    pub const ALL: [Self; 12] = [
        Self::KillFollower,
        Self::KillLeader,
        Self::KillAll,
        Self::Terminate,
        Self::PauseFollower,
        Self::PauseLeader,
        Self::Isolate,
        Self::BlackHole,
        Self::OneWay,
        Self::Partial,
        Self::Split,
        Self::Wipe,
    ];

    pub fn needs_peers(self) -> bool {
        !matches!(self, Self::KillLeader | Self::Terminate | Self::PauseLeader)
    }
}
