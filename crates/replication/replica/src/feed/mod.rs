//! Telling watchers that there is something for them in the history.
//!
//! A watcher is only a cursor. The feed carries no events: it says from which revision a watcher should
//! read. So a slow client costs no memory here, and one that keeps up is no different from one that lags.

mod ranges;

use std::{
    collections::{BTreeMap, HashMap},
    ops::RangeInclusive,
    sync::Arc,
};

use bytes::Bytes;
use parking_lot::Mutex;
use quorate_store::{KeyRange, Revision, Touched, View};
use ranges::Ranges;
use tokio::sync::Notify;

pub struct Feed(Mutex<Shared>);

struct Shared {
    view: View,
    groups: Ranges<Group>,
    watchers: Watchers,
    mailboxes: HashMap<u64, Mailbox>,
    next_subscription: u64,
    last_group: u64,
}

/// The watchers of one range.
#[derive(Default)]
struct Group {
    /// From 1.
    number: u64,
    woken_through: Revision,
}

/// By group, subscription and watch id, each with the collection of its mailbox in which it was last named. Most groups
/// have one watcher, so a map for each would be nearly empty.
type Watchers = BTreeMap<(u64, u64, i64), u64>;

struct Mailbox {
    unread_from: Vec<(i64, Revision)>,
    /// The number of the next collection, from 1. It names a watch once, however long it takes to come.
    collection: u64,
    arrived: Arc<Notify>,
    /// These are only for [`Feed::laggards`].
    owner: Bytes,
    sole_keys: Option<KeyRange>,
    behind_from: Option<Revision>,
}

/// A subscription that has changes waiting.
pub struct Laggard {
    pub owner: Bytes,
    /// Of its watch, if it has just one.
    pub keys: Option<KeyRange>,
    pub behind_revisions: i64,
}

impl Group {
    fn watchers(&self) -> RangeInclusive<(u64, u64, i64)> {
        (self.number, 0, i64::MIN)..=(self.number, u64::MAX, i64::MAX)
    }

    fn wake(
        &mut self,
        from: Revision,
        through: Revision,
        watchers: &mut Watchers,
        mailboxes: &mut HashMap<u64, Mailbox>,
    ) {
        if std::mem::replace(&mut self.woken_through, through) == through {
            return;
        }
        let mut watchers = watchers.range_mut(self.watchers()).peekable();
        while let Some(&(&(_, subscription, _), _)) = watchers.peek() {
            let mailbox = mailboxes.get_mut(&subscription).expect("a subscription outlasts its watches");
            if mailbox.unread_from.is_empty() {
                mailbox.arrived.notify_one();
            }
            while let Some(((_, _, watch), named_in)) =
                watchers.next_if(|((_, next, _), _)| *next == subscription)
            {
                if std::mem::replace(named_in, mailbox.collection) != mailbox.collection {
                    mailbox.unread_from.push((*watch, from));
                }
            }
        }
    }
}

/// A watch that is not named here has no change up to `view` that was not announced before.
pub struct Woken {
    pub view: View,
    pub unread_from: Vec<(i64, Revision)>,
}

impl Feed {
    pub(crate) fn new(view: View) -> Self {
        Self(Mutex::new(Shared {
            view,
            groups: Ranges::default(),
            mailboxes: HashMap::new(),
            next_subscription: 0,
            watchers: Watchers::new(),
            last_group: 0,
        }))
    }

    /// Moves on to `view`, running `meanwhile` at the same instant. Without `touched`, any key may have changed.
    pub(crate) fn advance<'a, T>(
        &self,
        view: View,
        touched: Option<impl Iterator<Item = &'a Touched>>,
        meanwhile: impl FnOnce() -> T,
    ) {
        let mut shared = self.0.lock();
        let result = meanwhile();
        let through = view.revision();
        let old = std::mem::replace(&mut shared.view, view);
        let Shared { groups, watchers, mailboxes, .. } = &mut *shared;
        match touched {
            Some(touched) => touched.for_each(|Touched { key, revision, .. }| {
                groups.containing(key, |group| group.wake(*revision, through, watchers, mailboxes));
            }),
            None => {
                groups.all().for_each(|group| group.wake(old.revision().next(), through, watchers, mailboxes))
            }
        }
        // The old view and `result` may be the last to hold much memory, which is freed outside the lock.
        drop(shared);
        drop((old, result));
    }

    /// Those that are furthest behind, in any order.
    pub fn laggards(&self, most: usize) -> Vec<Laggard> {
        let shared = self.0.lock();
        let waiting = shared.mailboxes.values().filter_map(|mailbox| {
            let unread_from = mailbox.unread_from.first().map(|(_, from)| *from);
            Some((mailbox.behind_from.into_iter().chain(unread_from).min()?, mailbox))
        });
        let mut waiting = Vec::from_iter(waiting);
        if waiting.len() > most {
            waiting.select_nth_unstable_by_key(most, |(from, _)| *from);
        }
        Vec::from_iter(waiting.iter().take(most).map(|(from, mailbox)| Laggard {
            owner: mailbox.owner.clone(),
            keys: mailbox.sole_keys.clone(),
            behind_revisions: shared.view.revision().next().0 - from.0,
        }))
    }

    /// `owner` says whose it is, should it fall behind.
    pub fn subscribe(self: &Arc<Self>, owner: Bytes) -> Subscription {
        let (mut shared, arrived) = (self.0.lock(), Arc::new(Notify::new()));
        shared.next_subscription += 1;
        let id = shared.next_subscription;
        shared.mailboxes.insert(
            id,
            Mailbox {
                unread_from: Vec::new(),
                collection: 1,
                arrived: arrived.clone(),
                owner,
                sole_keys: None,
                behind_from: None,
            },
        );
        Subscription { feed: self.clone(), id, arrived, watches: BTreeMap::new(), behind_from: None }
    }
}

/// The watches of one stream.
pub struct Subscription {
    feed: Arc<Feed>,
    id: u64,
    arrived: Arc<Notify>,
    watches: BTreeMap<i64, KeyRange>,
    behind_from: Option<Revision>,
}

impl Subscription {
    /// Returns the view after which changes to `keys` are announced.
    pub fn add(&mut self, watch: i64, keys: KeyRange) -> View {
        let mut shared = self.feed.0.lock();
        let Shared { groups, watchers, last_group, .. } = &mut *shared;
        let group = groups.entry(&keys);
        if group.number == 0 {
            *last_group += 1;
            group.number = *last_group;
        }
        watchers.insert((group.number, self.id, watch), 0);
        self.watches.insert(watch, keys);
        shared.mailboxes.entry(self.id).and_modify(|mailbox| mailbox.sole_keys = self.sole_keys());
        shared.view.clone()
    }

    pub fn remove(&mut self, watch: i64) {
        let Some(keys) = self.watches.remove(&watch) else { return };
        let mut shared = self.feed.0.lock();
        let Shared { groups, watchers, .. } = &mut *shared;
        let group = groups.entry(&keys);
        let named_in = watchers.remove(&(group.number, self.id, watch));
        if watchers.range(group.watchers()).next().is_none() {
            groups.remove(&keys);
        }
        let Some(mailbox) = shared.mailboxes.get_mut(&self.id) else { return };
        mailbox.sole_keys = self.sole_keys();
        if named_in == Some(mailbox.collection) {
            mailbox.unread_from.retain(|(named, _)| *named != watch);
        }
    }

    fn sole_keys(&self) -> Option<KeyRange> {
        self.watches.values().next().filter(|_| self.watches.len() == 1).cloned()
    }

    /// The oldest revision that it has taken and has yet to send.
    pub fn set_behind_from(&mut self, revision: Option<Revision>) {
        if std::mem::replace(&mut self.behind_from, revision) != revision {
            self.feed.0.lock().mailboxes.entry(self.id).and_modify(|mailbox| mailbox.behind_from = revision);
        }
    }

    /// Returns when [`Subscription::take`] may have something new.
    pub async fn arrival(&self) {
        self.arrived.notified().await;
    }

    pub fn take(&self) -> Woken {
        let mut shared = self.feed.0.lock();
        let unread_from = shared.mailboxes.get_mut(&self.id).map(|mailbox| {
            mailbox.collection += 1;
            std::mem::take(&mut mailbox.unread_from)
        });
        Woken { view: shared.view.clone(), unread_from: unread_from.unwrap_or_default() }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // So that the removals have nothing to search.
        drop(self.take());
        while let Some(watch) = self.watches.keys().next().copied() {
            self.remove(watch);
        }
        self.feed.0.lock().mailboxes.remove(&self.id);
    }
}
