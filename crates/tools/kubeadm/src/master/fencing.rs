//! Keeping an old master from taking writes: the sentinel on that machine, and the guard on its successor.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use quorate_client::Member;
use quorate_proto::{
    etcdserverpb::{AlarmRequest, AlarmType, alarm_request::AlarmAction},
    quoratepb::{FenceRequest, Role, StandingResponse, fence_request::Action, fence_token},
};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::{
    control_plane::{API_SERVER, KUBERNETES},
    helpers::{BACKUP_POD, GUARD, SENTINEL},
    install::point_kubelet_at,
    record::{KUBELET_CONF, RETIRED},
};
use crate::{
    error::{Context, Result},
    host::{files, manifests, programs, progress::say, store::Store},
    plan::pods::ETCD,
};

const INTERVAL: Duration = Duration::from_millis(250);
/// Short, since a try that began while the machine was off would hold up the one that finds it.
const GREETING_TIME: Duration = Duration::from_secs(1);
/// For the successor to see the fence, and for the kubelet to act on a removal.
const PAUSE: Duration = Duration::from_secs(2);

pub struct Orders {
    /// Its own static pod, which it removes when it is done.
    pub pod: String,
    pub authority: PathBuf,
    pub old_url: String,
    pub new_url: String,
}

struct Meeting {
    old: Member,
    of_old: StandingResponse,
    of_new: StandingResponse,
}

impl Orders {
    /// Waits until both stores answer, and the new one takes writes.
    async fn meet(&self) -> Meeting {
        loop {
            let greet = async {
                // Anew each time, since certificates are renewed.
                let store = Store::trusting(&self.authority).ok()?;
                let of_new =
                    store.greet(&self.new_url).await.ok().filter(|(_, it)| it.role() == Role::Primary)?.1;
                let (old, of_old) = store.greet(&self.old_url).await.ok()?;
                Some(Meeting { old, of_old, of_new })
            };
            if let Ok(Some(meeting)) = timeout(GREETING_TIME, greet).await {
                return meeting;
            }
            sleep(INTERVAL).await;
        }
    }
}

impl Meeting {
    fn are_relatives(&self) -> bool {
        self.of_old.cluster_id == self.of_new.cluster_id
    }

    async fn fence(&self) -> Result<()> {
        let StandingResponse { cluster_id, epoch, .. } = self.of_old;
        let fenced = match self.old.is_etcd() {
            _ if self.of_old.role() != Role::Primary => Ok(()),
            true => {
                let (action, alarm) = (AlarmAction::Activate.into(), AlarmType::Corrupt.into());
                self.old.call(AlarmRequest { action, member_id: fence_token(0), alarm }).await.map(drop)
            }
            false => {
                // A restore has the epoch of its backup.
                let action = Some(Action::GiveWayToEpoch(self.of_new.epoch.max(epoch + 1)));
                self.old.call(FenceRequest { cluster_id, action }).await.map(drop)
            }
        };
        fenced.cannot("fence the old store")
    }
}

/// It ends at the first answer from that address. Whatever runs there later is meant to.
pub(super) async fn guard(orders: &Orders) -> Result<()> {
    loop {
        let meeting = orders.meet().await;
        let is_old = meeting.are_relatives() && meeting.of_old.epoch <= meeting.of_new.epoch;
        match if is_old { meeting.fence().await } else { Ok(()) } {
            Ok(()) => return files::remove(&manifests::path_of(&orders.pod)),
            Err(error) => say(error.0),
        }
        sleep(INTERVAL).await;
    }
}

/// Leaves the machine a worker of the cluster at `endpoint`.
pub(super) async fn stand_sentinel(orders: &Orders, endpoint: &str) -> Result<()> {
    let has_begun = || !manifests::path_of(API_SERVER).exists() && retired(API_SERVER).exists();
    while !has_begun() {
        let meeting = orders.meet().await;
        // A store that was itself promoted earlier turns standby unasked, and takes its successor's epoch.
        let is_succeeded =
            meeting.of_new.epoch > meeting.of_old.epoch || meeting.of_old.role() == Role::Standby;
        if meeting.are_relatives() && is_succeeded {
            say(format!("{} has taken over. Stopping this control plane.", orders.new_url));
            match meeting.fence().await {
                Ok(()) => KUBERNETES.into_iter().try_for_each(retire)?,
                Err(error) => say(error.0),
            }
        }
        sleep(PAUSE).await;
    }
    control_plane_pods()?.iter().filter(|pod| **pod != orders.pod).try_for_each(|pod| retire(pod))?;
    sleep(PAUSE).await;
    // kubeadm has a master's kubelet call that machine's own API server.
    point_kubelet_at(KUBELET_CONF.as_ref(), endpoint)?;
    programs::signal(Signal::TERM, |words| {
        words.first().is_some_and(|it| Path::new(it).ends_with("kubelet"))
    })?;
    files::remove(&manifests::path_of(&orders.pod))
}

/// With the helpers that only a master has.
pub(super) fn control_plane_pods() -> Result<Vec<String>> {
    let fixed = KUBERNETES.into_iter().chain([ETCD, BACKUP_POD, GUARD]);
    Ok(fixed.map(String::from).chain(manifests::named(SENTINEL)?).collect())
}

pub(super) fn retire(pod: &str) -> Result<()> {
    files::create_folder(RETIRED.as_ref())?;
    let path = manifests::path_of(pod);
    if path.exists() { files::rename(&path, &retired(pod)) } else { Ok(()) }
}

fn retired(pod: &str) -> PathBuf {
    Path::new(RETIRED).join(format!("{pod}.yaml"))
}
