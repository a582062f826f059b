//! Connecting to the source, and doing what [`kinship`] decides about it.

use std::sync::atomic::Ordering::Relaxed;

use quorate_machine::{Lineage, Move};

use crate::{
    comparison::spot_check,
    decide::kinship::{self, Course, Likeness, Ours, Unfit},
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
        let likeness = match self.node.state().keys {
            _ if lineage.lacks_copy => Likeness::Unknown,
            keys if keys.revision() > head.revision => Likeness::Different,
            keys => spot_check(&link, keys).await?,
        };
        match kinship::course(&lineage, head.ancestor, likeness, self.needs_seed.load(Relaxed)) {
            Course::Resume => self.descend(head).await?,
            Course::Estrange => return Err(self.estrange(head).await),
            Course::Seed if may_seed => self.seed(&link, head.ancestor).await?,
            Course::Seed => return Err(Problem::NeedsSeed("it has compacted them")),
        }
        self.needs_seed.store(false, Relaxed);
        self.report_link(&link);
        Ok(link)
    }

    /// Logs what the source shows its clients, if that is news.
    pub(crate) async fn descend(&self, Head { ancestor, .. }: Head) -> Result<(), Problem> {
        if kinship::is_recorded(&self.lineage(), ancestor) {
            Ok(())
        } else {
            self.log(Move::Descend(ancestor)).await
        }
    }

    fn ours<'a>(&self, lineage: &'a Lineage) -> Ours<'a> {
        Ours { lineage, cluster_id: self.node.cluster_id(), birth: self.node.state().members.birth }
    }

    /// A rival is logged, since the source that tells of it may be gone when somebody forces this standby.
    async fn note_rival(&self, link: &Link) -> Result<(), Problem> {
        let rival = self.ours(&self.lineage()).new_rival(&link.standing);
        match rival {
            Some(epoch) => self.log(Move::GiveWay(epoch)).await,
            None => Ok(()),
        }
    }

    fn check_kinship(&self, Link { member, standing }: &Link) -> Result<(), Problem> {
        let url = member.url();
        let explain = |unfit| match unfit {
            Unfit::ThisCluster => {
                format!("{url} is a member of this very cluster; give --standby-of the URLs of another")
            }
            Unfit::Superseded => {
                format!("another standby has taken over from {url}; give --standby-of the URLs of that one")
            }
            Unfit::OtherCluster { theirs, ours } => format!(
                "{url} is of cluster {theirs:x}, and this standby holds a copy of {ours:x}; {WAYS_OUT}"
            ),
            Unfit::OlderEpoch { theirs, ours } => {
                format!("{url} is at epoch {theirs}, and this standby has met epoch {ours}; {WAYS_OUT}")
            }
        };
        self.ours(&self.node.state().lineage).check_source(standing).map_err(explain).map_err(Problem::Other)
    }

    /// The difference is logged, since a later compaction of the source would hide it.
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
