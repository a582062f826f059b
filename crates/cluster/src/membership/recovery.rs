//! `quorate recover`: one survivor of a lost majority goes on alone, and the others follow it.

use futures_util::future::join_all;
use quorate_disk::{Dir, Fault, Format};
use quorate_machine::{Member, MemberId};
use quorate_runtime::blocking;
use tokio::time::timeout;

use crate::{
    Error, Node,
    error::Kind,
    identity,
    node::Core,
    peer::wire::{Body, Hello},
    raft,
};

const NAME: &str = "recover";
const FORMAT: Format = Format { magic: *b"QRT-RCV\n", version: 1 };

/// The file that makes a member's next start a recovery.
pub(crate) struct RecoveryOrder;

impl RecoveryOrder {
    pub(crate) fn stands(dir: &Dir) -> Result<bool, Fault> {
        Ok(dir.load(NAME, FORMAT)?.is_some())
    }

    pub(crate) fn withdraw(dir: &Dir) -> Result<(), Fault> {
        dir.remove(NAME)?;
        dir.sync()
    }
}

/// For the folder of a member that is not running, or is about to restart.
pub fn order_recovery(dir: &Dir) -> Result<(), Error> {
    if dir.open_if_present(identity::NAME)?.is_none() {
        return Err(Error::new(format!("the folder {:?} holds no member; correct --data-dir", dir.path())));
    }
    Ok(dir.save(NAME, FORMAT, &[])?)
}

/// What a member has left of its cluster.
pub struct Survival {
    /// The term and the index.
    pub log_end: (u64, u64),
    /// The other members that answer it, from the disks that its log knows.
    pub others: Vec<Member>,
}

impl Node {
    pub async fn survival(&self) -> Survival {
        let (core, members) = (&self.core, self.state().members);
        let seats = raft::metrics(&core.raft).membership_config;
        // One that has come back on an empty disk answers too, and is no help.
        let has_its_disk = async |member: &Member| {
            let asked = core.links.to(MemberId(member.id)).call(Body::AskStanding(()));
            let answer = timeout(core.settings.election_timeout, asked).await;
            matches!(answer, Ok(Some(Body::Standing(it))) if seats.membership().get_node(&it.raft_id).is_some())
                .then(|| member.clone())
        };
        let others = members.list.iter().filter(|member| member.id != core.identity.member_id);
        let asked: Vec<_> = others.map(has_its_disk).collect();
        let others = join_all(asked).await.into_iter().flatten().collect();
        Survival { log_end: core.log.last().map_or((0, 0), |last| (last.term, last.index)), others }
    }

    /// Has the member start afresh, as the only voter.
    pub async fn recover(&self) -> Result<(), Error> {
        let dir = self.core.settings.data_dir.clone();
        blocking(move || order_recovery(&dir)).await?;
        self.core
            .halt
            .report(Error::of_kind(Kind::Restart, "starting afresh, to recover the cluster".into()));
        Ok(())
    }
}

/// Members that have a leader were not lost after all, and may hold writes that nobody meant to give up.
pub(crate) fn yield_to_recovered(core: &Core, theirs: &Hello) {
    let birth = core.birth();
    if birth != 0 && theirs.former_births.contains(&birth) && core.leadership.borrow().leader.is_none() {
        let problem =
            format!("the cluster has been recovered without this member's data, at {:?}", theirs.peer_urls);
        core.halt.report(Error::of_kind(Kind::Outlived(Box::new(theirs.clone())), problem));
    }
}
