//! The facts that a plan is made of.

use crate::{
    cluster::record::{Restore, Stage},
    pod::Condition,
    resources::Recovery,
    task::Source,
};

#[derive(Clone, Debug, Default)]
pub(in crate::cluster) struct Situation {
    pub size: usize,
    pub is_founded: bool,
    pub recovery: Recovery,
    /// All members in the record, the oldest first.
    pub members: Vec<MemberState>,
    pub quorum: Quorum,
    /// The restore that is under way.
    pub restore: Option<Restore>,
    /// What an `EtcdRestore` asks for.
    pub order: Option<Restore>,
    /// The name of an `EtcdRestore` for this cluster that has not succeeded.
    pub failed_order: Option<String>,
    /// The snapshot that `spec.restore` asks a new cluster to be made from.
    pub first_source: Option<Source>,
    /// The cluster's own latest backup, for a recovery without survivors.
    pub backup: Option<Source>,
}

#[derive(Clone, Debug)]
pub(in crate::cluster) enum Quorum {
    /// Strays are in the cluster's list and not in the record. Each has its id.
    Seen {
        voters: usize,
        strays: Vec<(String, u64)>,
    },
    /// The cluster has a quorum, but the operator cannot get its list of members. Holds the reason, if that is known.
    Hidden(Option<String>),
    Lost {
        is_overdue: bool,
        survival: Survival,
    },
}

impl Default for Quorum {
    fn default() -> Self {
        Self::Lost { is_overdue: false, survival: Survival::None }
    }
}

/// Which member a cluster without a quorum could go on from.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::cluster) enum Survival {
    None,
    Best(String),
    Unclear(String),
}

/// All that is known of one member: from the record, its pod, its claim and the cluster's list.
#[derive(Clone, Debug, Default)]
pub(in crate::cluster) struct MemberState {
    pub name: String,
    pub stage: Stage,
    pub pod: Option<Condition>,
    /// Its pod is in no Service.
    pub is_hidden: bool,
    /// Its pod is not what the spec makes.
    pub is_outdated: bool,
    pub volume: Volume,
    pub listing: Listing,
    pub is_leader: bool,
    /// It has answered the operator, and holds data.
    pub answers: bool,
    pub is_healthy: bool,
    /// It answers neither the operator nor a member that has a quorum.
    pub is_dead: bool,
    /// It has not been healthy for too long.
    pub is_lost: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::cluster) enum Volume {
    Ephemeral {
        is_wanted: bool,
    },
    #[default]
    Sound,
    Missing,
    Outdated,
    Terminating,
}

/// What the cluster's own list of members says of a member.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::cluster) enum Listing {
    #[default]
    Unknown,
    Absent,
    Learner,
    Voter,
}

impl MemberState {
    pub fn is_ready(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.is_ready)
    }

    pub fn is_running(&self) -> bool {
        self.pod.as_ref().is_some_and(|pod| pod.is_running)
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self.volume, Volume::Ephemeral { .. })
    }

    /// Why its pod does not run, if that is known.
    pub fn trouble(&self) -> Option<String> {
        self.pod
            .as_ref()
            .filter(|pod| !pod.trouble.is_empty())
            .map(|pod| format!("{}: {}", self.name, pod.trouble))
    }
}

impl Situation {
    pub fn current(&self) -> impl DoubleEndedIterator<Item = &MemberState> + Clone {
        self.members.iter().filter(|member| member.stage.is_current())
    }

    pub fn restored_member(&self) -> Option<&MemberState> {
        self.members.iter().find(|member| member.stage == Stage::Restoring)
    }

    pub fn has_quorum(&self) -> bool {
        !matches!(self.quorum, Quorum::Lost { .. })
    }

    pub fn healthy(&self) -> usize {
        self.current().filter(|member| member.is_healthy).count()
    }

    /// Whether a restart cannot give the member what the spec asks for. That includes any change to a member without a
    /// claim in a cluster of fewer than three, where one that restarts empty cannot rejoin.
    pub fn needs_replacing(&self, member: &MemberState) -> bool {
        match member.volume {
            Volume::Ephemeral { is_wanted } => !is_wanted || (member.is_outdated && self.size < 3),
            Volume::Outdated | Volume::Terminating => true,
            Volume::Sound | Volume::Missing => false,
        }
    }

    pub fn is_up_to_date(&self) -> bool {
        self.current().all(|member| !member.is_outdated && !self.needs_replacing(member))
    }

    pub fn is_settled(&self) -> bool {
        self.members.len() == self.size && self.healthy() == self.size && self.is_up_to_date()
    }
}
