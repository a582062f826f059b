//! Deciding, on each new connection, whether the source's history goes on from this standby's.
//!
//! A source that has lost its disks starts empty under the same cluster id. The standby then has the only copy, and
//! must not take the source's state in its place.

use std::sync::atomic::Ordering::Relaxed;

use quorate_machine::{Move, Role};

use crate::{
    comparison::{Likeness, spot_check},
    leader::Leader,
    problem::Problem,
    source::{Head, Link},
};

const WAYS_OUT: &str = "to go on from this standby's data run `quorate promote --force`, and to follow that source \
                        start the standby on empty folders";

impl Leader<'_> {
    /// Returns a link whose changes follow this cluster's revision.
    pub(crate) async fn join(&self, may_seed: bool) -> Result<Link, Problem> {
        let mut link = self.link().await?;
        self.note_rival(&link).await?;
        self.check_kinship(&link)?;
        link.standing = self.lift_stale_fence(&link).await?;
        link.announce_standby(&link.standing).await?;
        let (head, lineage) = (link.head().await?, self.lineage());
        // A promotion has decided that the source's history is the one that counts.
        let is_successor = head.ancestor.epoch > lineage.epoch;
        let is_refounded = ![0, head.ancestor.birth].contains(&lineage.source_birth);
        let likeness = match self.node.state().keys {
            _ if lineage.lacks_copy => Likeness::Unknown,
            keys if keys.revision() > head.revision => Likeness::Different,
            keys => spot_check(&link, keys).await?,
        };
        match likeness {
            Likeness::Same if !self.needs_seed.load(Relaxed) => self.descend(head).await?,
            Likeness::Different if !is_successor => return Err(self.estrange(head).await),
            Likeness::Unknown if !is_successor && (lineage.is_estranged || is_refounded) => {
                return Err(self.estrange(head).await);
            }
            _ if may_seed => self.seed(&link, head.ancestor).await?,
            _ => return Err(Problem::NeedsSeed("it has compacted them")),
        }
        self.needs_seed.store(false, Relaxed);
        self.report_link(&link);
        Ok(link)
    }

    /// Logs what the source shows its clients, if that is news.
    pub(crate) async fn descend(&self, Head { ancestor, .. }: Head) -> Result<(), Problem> {
        let ours = self.lineage();
        let is_known = (ours.cluster_id, ours.epoch, ours.source_birth)
            == (ancestor.cluster_id, ancestor.epoch, ancestor.birth)
            && ours.term_offset >= ancestor.term
            && !ours.is_estranged;
        if is_known { Ok(()) } else { self.log(Move::Descend(ancestor)).await }
    }

    /// It is remembered, since the source that tells of it may be gone when somebody forces this standby.
    async fn note_rival(&self, Link { standing, .. }: &Link) -> Result<(), Problem> {
        let ours = self.lineage();
        let is_news = standing.role() == Role::Superseded
            && standing.cluster_id == self.node.cluster_id()
            && standing.rival_epoch > ours.highest_epoch();
        if is_news { self.log(Move::GiveWay(standing.rival_epoch)).await } else { Ok(()) }
    }

    fn check_kinship(&self, Link { member, standing }: &Link) -> Result<(), Problem> {
        let (url, state) = (member.url(), self.node.state());
        let epoch = state.lineage.highest_epoch();
        Err(Problem::Other(if standing.birth == state.members.birth {
            format!("{url} is a member of this very cluster; give --standby-of the URLs of another")
        } else if standing.role() == Role::Superseded {
            format!("another standby has taken over from {url}; give --standby-of the URLs of that one")
        } else if state.lineage.lacks_copy {
            return Ok(());
        } else if standing.cluster_id != self.node.cluster_id() {
            let (theirs, ours) = (standing.cluster_id, self.node.cluster_id());
            format!("{url} is of cluster {theirs:x}, and this standby holds a copy of {ours:x}; {WAYS_OUT}")
        } else if standing.epoch < epoch {
            format!(
                "{url} is at epoch {}, and this standby has met epoch {epoch}; {WAYS_OUT}",
                standing.epoch
            )
        } else {
            return Ok(());
        }))
    }

    /// It is remembered, since a later compaction of the source would hide the difference.
    async fn estrange(&self, head: Head) -> Problem {
        if !self.lineage().is_estranged
            && let Err(problem) = self.log(Move::Estrange(())).await
        {
            return problem;
        }
        let (theirs, ours) = (head.revision.0, self.revision().0);
        Problem::Other(format!(
            "the source, at revision {theirs}, has lost or changed what this standby holds at revision {ours}; {WAYS_OUT}"
        ))
    }
}
