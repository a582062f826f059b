//! A cluster's part in a succession, whichever product it is.

use quorate_proto::{
    etcdserverpb::StatusRequest,
    quoratepb::{Role, StandingRequest, StandingResponse, is_fence_token},
};

use crate::{Code, Error, Member};

impl Member {
    /// As far as this member has applied. An etcd is a primary of epoch 0, unless a standby's alarm has fenced it.
    pub async fn standing(&self) -> Result<StandingResponse, Error> {
        if !self.is_etcd() {
            match self.call(StandingRequest {}).await {
                Err(error) if error.code() == Some(Code::UNIMPLEMENTED) => self.is_etcd.get_or_init(|| ()),
                answer => return answer,
            };
        }
        // Unlike asking for the alarms, this writes nothing to etcd's log.
        let status = self.call(StatusRequest {}).await?;
        let fence =
            status.errors.iter().filter_map(|error| alarmed_member(error)).find(|id| is_fence_token(*id));
        Ok(StandingResponse {
            role: if fence.is_some() { Role::Fenced } else { Role::Primary }.into(),
            cluster_id: status.header.unwrap_or_default().cluster_id,
            fence: fence.unwrap_or_default(),
            ..StandingResponse::default()
        })
    }

    /// Known once [`Member::standing`] has been asked.
    pub fn is_etcd(&self) -> bool {
        self.is_etcd.get().is_some()
    }
}

/// From a line such as `memberID:7 alarm:CORRUPT`.
fn alarmed_member(error: &str) -> Option<u64> {
    error.strip_prefix("memberID:")?.split_whitespace().next()?.parse().ok()
}
