//! Stopping the source's writes, and letting them go on.
//!
//! etcd has no fence but its CORRUPT alarm, which is raised here with an attempt's token for the member's id.

use quorate_client::Error;
use quorate_proto::{
    etcdserverpb::{AlarmMember, AlarmRequest, AlarmType, alarm_request::AlarmAction},
    quoratepb::{FenceRequest, StandingResponse, fence_request::Action, is_fence_token},
};
use tracing::warn;

use crate::{leader::Leader, problem::Problem, source::Link};

impl Link {
    /// Afterwards this member has applied the source's last write.
    pub(crate) async fn raise_fence(&self, token: u64) -> Result<(), Problem> {
        if !self.member.is_etcd() {
            return Ok(self.act(Action::Raise(token)).await?);
        }
        self.alarm(AlarmAction::Activate, token).await?;
        // Of two standbys that raise theirs at once, at least one sees the other's.
        match self.alarm(AlarmAction::Get, 0).await?.iter().find(|alarm| alarm.member_id != token) {
            None => Ok(()),
            Some(other) if is_fence_token(other.member_id) => Err(Problem::FencedByAnother),
            Some(other) => Err(Problem::Other(format!(
                "the source has a CORRUPT alarm for member {:x}; mend that first, or use --force",
                other.member_id
            ))),
        }
    }

    /// Fences it for good.
    pub(crate) async fn announce_successor(&self, token: u64, epoch: u64) -> Result<(), Error> {
        match self.member.is_etcd() {
            true => self.alarm(AlarmAction::Activate, token).await.map(drop),
            false => self.act(Action::GiveWayToEpoch(epoch)).await,
        }
    }

    /// The source then waits for a fence after each outage.
    pub(crate) async fn announce_standby(&self, standing: &StandingResponse) -> Result<(), Error> {
        if standing.would_note_standby { self.act(Action::NoteStandby(true)).await } else { Ok(()) }
    }

    async fn lift_fence(&self, token: u64) -> Result<(), Error> {
        match self.member.is_etcd() {
            true => self.alarm(AlarmAction::Deactivate, token).await.map(drop),
            false => self.act(Action::Lift(token)).await,
        }
    }

    async fn act(&self, action: Action) -> Result<(), Error> {
        self.member
            .call(FenceRequest { cluster_id: self.standing.cluster_id, action: Some(action) })
            .await
            .map(drop)
    }

    async fn alarm(&self, action: AlarmAction, member_id: u64) -> Result<Vec<AlarmMember>, Error> {
        let request = AlarmRequest { action: action.into(), member_id, alarm: AlarmType::Corrupt.into() };
        Ok(self.member.call(request).await?.alarms)
    }
}

impl Leader<'_> {
    /// Returns the source's standing afterwards, unless the fence is another standby's. It is called at every poll,
    /// since the fence of an attempt can arrive after that has been abandoned.
    pub(crate) async fn lift_stale_fence(&self, link: &Link) -> Result<StandingResponse, Problem> {
        loop {
            let (standing, ours) = (link.member.standing().await?, self.lineage());
            if standing.fence == 0 || ours.attempt.is_some_and(|attempt| attempt.token == standing.fence) {
                return Ok(standing);
            }
            ours.abandonment(standing.fence).ok_or(Problem::FencedByAnother)?;
            link.lift_fence(standing.fence).await?;
            warn!("lifted the fence of a promotion that did not finish; the source takes writes again");
        }
    }
}
