//! The member whose data a folder already holds, as those who find other files beside it need to know it.

use std::path::PathBuf;

use quorate_disk::{Dir, Fault};
use quorate_machine::MemberId;
use quorate_protocol::{ClusterId, Position, StateDigest};

use crate::{identity::Identity, initial_state::InitialState, layout::IDENTITY, takeover_vote};

pub struct Occupant {
    pub founded_on: Option<StateDigest>,
    /// A file that was written when the folder was set up.
    pub file: PathBuf,
    /// Where etcd's log ended when this member took over from it.
    pub etcd_log_end: Option<Position>,
    pub(crate) has_served: bool,
    ids: (ClusterId, MemberId),
}

impl Occupant {
    pub fn of(dir: &Dir) -> Result<Option<Self>, Fault> {
        Ok(Identity::read(dir)?.map(|identity| Self {
            founded_on: identity.founded_on,
            file: dir.path().join(IDENTITY),
            has_served: identity.has_served,
            etcd_log_end: takeover_vote::load(dir).ok().flatten().map(|vote| vote.log_end),
            ids: (identity.cluster_id, identity.member),
        }))
    }

    pub fn grew_from(&self, initial: &InitialState) -> bool {
        (self.founded_on, self.ids) == (Some(initial.digest), (initial.cluster_id, initial.member))
    }
}
