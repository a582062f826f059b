//! What a cluster that is no standby does with `--standby-of`: it becomes one, or tells its old source to give way.

use std::{convert::Infallible, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_machine::{Move, Promoted};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    decide::meeting::{self, Meeting},
    leader::{Leader, RETRY_INTERVAL},
    problem::Problem,
    source::{GREETING_LIMIT, Source},
};

/// Once nothing is left but to notice that the old source has been promoted in its turn.
const IDLE_INTERVAL: Duration = Duration::from_secs(2);

impl Leader<'_> {
    pub(crate) async fn mind_relatives(&self) -> Infallible {
        self.node.report_duties(|duties| duties.standby = None);
        let Some(source) = &self.standby.source else { return std::future::pending().await };
        tokio::select! {
            never = self.keep_meeting() => never,
            never = self.fence_on_sight(source) => never,
        }
    }

    /// An old primary that comes back waits only a moment for its fence. So no try waits for an earlier one, or for
    /// another member, either of which may be at a machine that is off.
    async fn fence_on_sight(&self, source: &Source) -> Infallible {
        let fence = async |url, token| {
            let (link, epoch) = (source.connect(url).await?, self.lineage().epoch);
            let is_older = link.standing.cluster_id == self.node.cluster_id() && link.standing.epoch < epoch;
            if is_older { link.announce_successor(token, epoch).await } else { Ok(()) }
        };
        let mut tries = FuturesUnordered::new();
        while let Some(Promoted { attempt, is_announced: false, .. }) = self.lineage().promoted {
            tries.extend(source.urls.iter().map(|url| timeout(GREETING_LIMIT, fence(url, attempt.token))));
            let next_round = Instant::now() + RETRY_INTERVAL;
            // `meet` reports what goes wrong, and logs the success.
            while let Ok(Some(_)) = timeout_at(next_round, tries.next()).await {}
            sleep_until(next_round).await;
        }
        drop(tries);
        std::future::pending().await
    }

    async fn keep_meeting(&self) -> Infallible {
        loop {
            if self.node.state().is_unused() {
                self.log(Move::Follow(0)).await.ok();
            }
            let met = self.meet().await;
            match (self.lineage().promoted, met) {
                (Some(promoted), _) if promoted.is_announced => {
                    self.node.report_duties(|duties| duties.standby = None);
                    sleep(IDLE_INTERVAL).await;
                }
                (Some(_), Err(problem)) => self.report_problem(&Problem::Other(format!(
                    "the old primary has not been told of this one, and takes writes if it comes back: {problem}"
                ))),
                (None, Err(problem)) => self.report_problem(&problem),
                (_, Ok(())) => {}
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn meet(&self) -> Result<(), Problem> {
        let (link, ours) = (self.link().await?, self.lineage());
        let (theirs, url) = (&link.standing, link.member.url());
        match meeting::meet(&ours, self.node.cluster_id(), theirs) {
            Meeting::Follow { epoch } => {
                warn!(successor = %url, epoch, "this cluster has been succeeded, and becomes a standby");
                self.log(Move::Follow(epoch)).await
            }
            Meeting::Announce { token } => {
                link.announce_successor(token, ours.epoch).await?;
                info!(source = %url, "the old primary takes no more writes");
                self.log(Move::Announce(())).await
            }
            Meeting::AlreadyFollows => self.log(Move::Announce(())).await,
            Meeting::Settled => Ok(()),
            Meeting::BothPromoted => Err(Problem::Other(format!(
                "{url} has been promoted too, to epoch {}; stop one of the two",
                theirs.epoch
            ))),
            Meeting::OtherCluster => Err(Problem::Other(format!("{url} is of another cluster"))),
            Meeting::NoSuccessor => Err(Problem::Other(format!(
                "this cluster has data of its own, and {url} is not its successor; to take writes remove \
                 --standby-of, and to follow that cluster start on empty folders"
            ))),
        }
    }
}
