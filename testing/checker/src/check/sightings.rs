//! When each revision was first known to exist, by any client and in any way.

use crate::{History, Violation, history::Moment, keys::Revision};

/// The moments at which the highest revision seen rose, and to what.
pub(super) struct Sightings(Vec<(Moment, Revision)>);

impl Sightings {
    pub(super) fn of(history: &History) -> Self {
        let replies = history.calls.iter().filter_map(|call| Some((call.ended, call.reply()?.revision)));
        let creations = history.watches.iter().map(|watch| (watch.created, watch.created_revision));
        let news = history.watches.iter().flat_map(|watch| &watch.news);
        let news = news.filter_map(|(at, news)| Some((*at, news.reach()?)));
        let mut sightings: Vec<_> = replies.chain(creations).chain(news).collect();
        sightings.sort_unstable();
        sightings.dedup_by(|later, highest| later.1 <= highest.1);
        Self(sightings)
    }

    /// For a revision in the log, which the recorder at least has seen.
    pub(super) fn first(&self, revision: Revision) -> Moment {
        self.0[self.0.partition_point(|(_, seen)| *seen < revision)].0
    }

    /// No call is answered from before a revision that somebody had seen when it was sent.
    pub(super) fn check_order(&self, history: &History) -> Result<(), Violation> {
        for call in history.calls.iter().filter(|call| call.is_linearizable()) {
            let earlier = &self.0[..self.0.partition_point(|(at, _)| *at < call.sent)];
            if let (Some(reply), Some((at, seen))) = (call.reply(), earlier.last()) {
                let found = reply.revision - Revision::from(reply.made_revision());
                ensure!(
                    found >= *seen,
                    RevisionWentBack,
                    "revision {seen} was seen at {at}, and then came\n{call}"
                );
            }
        }
        Ok(())
    }
}
