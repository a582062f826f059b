//! A watch gets the log's events for its keys: each once, in order, and a revision's together.

use super::{Compactions, Log};
use crate::{
    Violation,
    history::{News, Watch},
};

pub(super) fn check(watch: &Watch, log: &Log, compactions: &Compactions) -> Result<(), Violation> {
    let (keys, start) = (watch.interest.span.keys(), watch.start());
    let mut due = log.changes_from(start).filter(|change| keys.contains(&change.key)).peekable();
    let (mut reached, mut has_ended) = (start - 1, false);
    let gone = compactions.done_at(watch.created_revision);
    for (at, news) in &watch.news {
        let context = || format!("\nat {at} in {watch}");
        ensure!(!has_ended, WatchEvents, "{news:?} came after the watch's end{}", context());
        match news {
            News::Events(events) => {
                ensure!(
                    start >= gone,
                    Compaction,
                    "all before revision {gone} was compacted, yet events came{}",
                    context()
                );
                for event in events {
                    let (entry, next) = (&event.entry, due.next());
                    ensure!(
                        next == Some(entry),
                        WatchEvents,
                        "{entry:?} came in place of {next:?}{}",
                        context()
                    );
                    reached = entry.modified;
                    let previous = log.before(reached).get(entry.key).filter(|_| watch.interest.previous);
                    let may_be_gone = || compactions.asked_before(*at).any(|compacted| compacted >= reached);
                    let is_right = event.previous == previous || event.previous.is_none() && may_be_gone();
                    ensure!(is_right, WatchEvents, "{event:?} should follow {previous:?}{}", context());
                }
                let parted = due.peek().filter(|next| next.modified == reached);
                ensure!(parted.is_none(), WatchEvents, "its revision came without {parted:?}{}", context());
            }
            News::Progress(revision) => {
                ensure!(
                    *revision >= reached,
                    WatchProgress,
                    "{news:?} came when the watch was past {reached}{}",
                    context()
                );
                let overtaken = due.peek().filter(|next| next.modified <= *revision);
                ensure!(
                    overtaken.is_none(),
                    WatchProgress,
                    "{news:?} came ahead of {overtaken:?}{}",
                    context()
                );
                ensure!(
                    *revision <= log.last(),
                    WatchProgress,
                    "{news:?} is beyond the log's end{}",
                    context()
                );
                reached = *revision;
            }
            News::Compacted(revision) => {
                let was_asked = compactions.asked_before(*at).any(|compacted| compacted == *revision);
                ensure!(was_asked, Compaction, "{news:?} came, which nobody had asked for{}", context());
                ensure!(
                    *revision > reached + 1,
                    Compaction,
                    "{news:?} ended a watch that was past {reached}{}",
                    context()
                );
                has_ended = true;
            }
        }
    }
    Ok(())
}
