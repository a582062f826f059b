//! Histories of a flawless server, made one call at a time.

use std::time::Duration;

use crate::{
    History,
    history::{
        Answer, Call, Ending, Event, Get, Interest, Moment, News, Outcome, Refusal, Reply, Request, Step,
        Txn, Watch,
    },
    keys::{Entry, Key, LeaseId, Revision, Span, Value},
    model::Store,
};

/// The recorder hears of each change as the call that made it ends.
pub(super) struct Script {
    pub(super) history: History,
    stores: Vec<Store>,
    events: Vec<Vec<Event>>,
    compacted: Revision,
    now: Moment,
}

pub(super) fn put(key: Key, id: u32) -> Step {
    Step::Put { key, value: Value { id, bytes: Value::SMALLEST }, lease: None, previous: true }
}

pub(super) fn delete(span: Span) -> Step {
    Step::Delete { span, previous: false }
}

pub(super) fn get(revision: Option<Revision>, serializable: bool) -> Step {
    Step::Get(Get { revision, serializable, ..Get::of(Span::All) })
}

pub(super) fn unknown() -> Outcome {
    Outcome::Unknown("gave up".to_owned())
}

impl Script {
    pub(super) fn new() -> Self {
        let (history, stores) = (History::default(), vec![Store::new()]);
        let mut script =
            Self { history, stores, events: vec![Vec::new()], compacted: 0, now: Moment::default() };
        script.watch(1, []).client = Watch::RECORDER;
        script
    }

    fn store(&self) -> &Store {
        self.stores.last().unwrap()
    }

    fn tick(&mut self) -> Moment {
        self.now.tick += 1;
        self.now
    }

    pub(super) fn wait(&mut self, millis: u64) {
        self.now.elapsed += Duration::from_millis(millis);
    }

    /// Records a call that changes nothing.
    pub(super) fn call(&mut self, request: Request, outcome: Outcome) -> &mut Call {
        let (sent, ended) = (self.tick(), self.tick());
        self.history.calls.push_mut(Call { client: 1, sent, ended, request, outcome })
    }

    pub(super) fn answer(&mut self, request: Request, answers: Vec<Answer>) {
        let reply = Reply { revision: self.store().revision, guard_failed: false, answers };
        self.call(request, Outcome::Answered { member: 1, reply });
    }

    pub(super) fn refuse(&mut self, steps: impl Into<Vec<Step>>, refusal: Refusal) {
        self.call(Request::Keys(Txn::of(steps)), Outcome::Refused(refusal));
    }

    pub(super) fn run(&mut self, steps: impl Into<Vec<Step>>) -> &mut Call {
        self.run_at(self.store().revision, steps)
    }

    /// As a member would that is at `revision`. Only the newest takes changes.
    pub(super) fn run_at(&mut self, revision: Revision, steps: impl Into<Vec<Step>>) -> &mut Call {
        let txn = Txn::of(steps);
        let effect = self.stores[revision as usize - 1].run(&txn, &self.stores).unwrap();
        self.call(Request::Keys(txn), Outcome::Answered { member: 1, reply: effect.reply });
        if revision == self.store().revision {
            self.change(&effect.changes);
        }
        self.history.calls.last_mut().unwrap()
    }

    /// Makes the changes of these steps with no call.
    pub(super) fn run_unasked(&mut self, steps: impl Into<Vec<Step>>) {
        self.run(steps);
        self.history.calls.pop();
    }

    pub(super) fn change(&mut self, changes: &[Entry]) {
        if changes.is_empty() {
            return;
        }
        let mut store = self.store().clone();
        self.events
            .push(changes.iter().map(|&entry| Event { entry, previous: store.get(entry.key) }).collect());
        store.apply(changes);
        self.stores.push(store);
        let news = (self.tick(), News::Events(self.events(self.store().revision)));
        self.history.watches[0].news.push(news);
    }

    pub(super) fn events(&self, revision: Revision) -> Vec<Event> {
        self.events[revision as usize - 1].clone()
    }

    pub(super) fn compact(&mut self, revision: Revision) {
        self.compacted = revision;
        self.answer(Request::Compact(revision), Vec::new());
    }

    /// For two seconds, with its anchor.
    pub(super) fn grant(&mut self, lease: LeaseId) {
        self.answer(Request::Grant { lease, seconds: 2 }, vec![Answer::Lives { seconds: 2 }]);
        self.attach(Key::anchor(lease), lease);
    }

    pub(super) fn attach(&mut self, key: Key, lease: LeaseId) {
        let value = Value { id: 1000 + self.now.tick as u32, bytes: Value::SMALLEST };
        self.run([Step::Put { key, value, lease: Some(lease), previous: false }]);
    }

    pub(super) fn renew(&mut self, lease: LeaseId) {
        self.answer(Request::Renew(lease), vec![Answer::Lives { seconds: 2 }]);
    }

    pub(super) fn end_lease(&mut self, lease: LeaseId) {
        self.change(&self.store().end_of(lease));
    }

    /// Of all keys, with their previous values.
    pub(super) fn watch(&mut self, start: Revision, news: impl IntoIterator<Item = News>) -> &mut Watch {
        let interest = Interest { span: Span::All, start: Some(start), previous: true, notices: true };
        let (created, created_revision) = (self.tick(), self.store().revision);
        let news = news.into_iter().map(|news| (self.tick(), news)).collect();
        self.history.watches.push_mut(Watch {
            client: 1,
            member: 1,
            interest,
            created,
            created_revision,
            news,
        })
    }

    /// With the final states of two members.
    pub(super) fn end(self) -> History {
        let (revision, entries) = (self.store().revision, self.store().range(Span::All));
        let ending = Ending { revision, compacted: self.compacted, hash: 7, entries, leases: Vec::new() };
        History { endings: vec![ending; 2], ..self.history }
    }
}
