//! The one thread that changes the state.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use prost::Message;
use quorate_disk::Fault;
use quorate_machine::{Command, Level, Lineage, Machine, Operation, Origin, Outcome};
use quorate_planted::planted;
use quorate_protocol::{Batch, Entry, Nonce, Payload, Round, Term};
use quorate_wal::CommitHint;
use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::Instant,
};
use tracing::{info, warn};

use crate::{
    applied::{AppliedState, Published},
    feed::Feed,
    fingerprints::Fingerprints,
    metrics::{METRICS, count_slow_apply},
    sessions::{Fate, Sessions},
    slow_log::SlowLog,
    upkeep::Upkeep,
};

const UNKNOWN: Fault = Fault::Unknown("a command");

pub(crate) enum Task {
    Apply(Vec<Entry>),
    Install(Box<AppliedState>, oneshot::Sender<()>),
    Inspect(Box<dyn FnOnce(&Machine) + Send>),
    Reclaim { thorough: bool, done: oneshot::Sender<()> },
}

/// Where the results go.
pub(crate) struct Outlets {
    pub(crate) hint: CommitHint,
    pub(crate) published: watch::Sender<Arc<Published>>,
    pub(crate) lineage: watch::Sender<Arc<Lineage>>,
    pub(crate) feed: Arc<Feed>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) fingerprints: Arc<Fingerprints>,
    pub(crate) members_changed: Arc<Notify>,
}

struct Applier {
    state: AppliedState,
    upkeep: Upkeep,
    outlets: Outlets,
    lease_clock_moved: Instant,
    highest_level: Level,
    slow_apply: Duration,
    slow_log: SlowLog,
}

/// What sessions are told, once readers can see it.
enum News {
    Term(Term),
    Batch { session: Nonce, number: u64, outcomes: Vec<Outcome> },
}

pub(crate) async fn run(
    state: AppliedState,
    mut tasks: mpsc::Receiver<Task>,
    upkeep: Upkeep,
    outlets: Outlets,
    highest_level: Level,
    slow_apply: Duration,
) -> Result<(), Fault> {
    let mut applier = Applier {
        state,
        upkeep,
        outlets,
        lease_clock_moved: Instant::now(),
        highest_level,
        slow_apply,
        slow_log: SlowLog::new(),
    };
    applier.record_fingerprint();
    loop {
        if applier.upkeep.step(&mut applier.state)? {
            applier.publish(false);
        }
        let sweeping = applier.state.machine.store().can_sweep();
        tokio::select! {
            biased;
            Some(finished) = applier.upkeep.finished() => {
                applier.upkeep.accept(finished, &mut applier.state);
                applier.publish(false);
            }
            task = tasks.recv() => match task {
                Some(task) => applier.perform(task)?,
                None => return Ok(()),
            },
            () = std::future::ready(()), if sweeping => {}
        }
    }
}

impl Applier {
    fn perform(&mut self, task: Task) -> Result<(), Fault> {
        match task {
            Task::Apply(entries) => self.apply_entries(entries)?,
            Task::Install(received, done) => {
                let old = std::mem::replace(&mut self.state, *received);
                self.state.machine.supersede(old.machine);
                self.upkeep.checkpoint(&mut self.state, Some(done))?;
                self.record_fingerprint();
                self.publish(true);
                let (term, numbers) = (self.state.term(), &self.state.batch_numbers);
                let skipped = |session: Nonce| Fate::Skipped {
                    term,
                    number: numbers.get(&session.0).copied().unwrap_or(0),
                };
                self.outlets.sessions.tell_all(skipped);
                info!(revision = self.state.machine.store().view().revision().0, "installed a snapshot");
            }
            Task::Inspect(look) => look(&self.state.machine),
            Task::Reclaim { thorough, done } => self.upkeep.report_when_reclaimed(thorough, done),
        }
        Ok(())
    }

    fn apply_entries(&mut self, entries: Vec<Entry>) -> Result<(), Fault> {
        let (local_sessions, mut news) = (self.outlets.sessions.ids(), Vec::new());
        for Entry { position, payload } in entries {
            let expected = self.state.coverage.applied.map_or(0, |applied| applied.index.0 + 1);
            assert_eq!(position.index.0, expected, "entries are applied without gaps");
            if position.term > self.state.term() {
                self.state.batch_numbers.clear();
                news.push(News::Term(position.term));
            }
            match payload {
                Payload::Blank => {}
                Payload::Round(round) => self.apply_round(round.body(), &local_sessions, &mut news)?,
                Payload::Configuration(new) => self.state.coverage.configuration = Some((position, new)),
            }
            self.state.coverage.applied = Some(position);
            self.state.fingerprint = self.state.machine.extend_fingerprint(self.state.fingerprint);
            self.record_fingerprint();
        }
        if let Some(applied) = self.state.coverage.applied {
            self.outlets.hint.write(applied.into())?;
        }
        let replaced = self.state.machine.take_new_history();
        self.publish(replaced);
        for item in news {
            match item {
                News::Term(term) => self.outlets.sessions.tell_all(|_| Fate::NewTerm(term)),
                News::Batch { session, number, outcomes } => {
                    self.outlets.sessions.tell(session, Fate::Applied { number, outcomes });
                }
            }
        }
        Ok(())
    }

    fn apply_round(
        &mut self,
        encoded: Bytes,
        local_sessions: &[Nonce],
        news: &mut Vec<News>,
    ) -> Result<(), Fault> {
        let (bytes, mut commands) = (encoded.len(), 0);
        let round: Round = decode(encoded)?;
        let origin = Origin { unix_ms: round.unix_ms, leader: round.leader.0, ..Origin::default() };
        self.state.machine.advance_lease_clock(round.lease_step_ms, round.slow_commit_ms);
        self.lease_clock_moved = Instant::now();
        for encoded in round.batches {
            let Batch { session, number, member, commands: encoded } = decode(encoded)?;
            let highest = self.state.batch_numbers.entry(session.0).or_default();
            if number <= *highest && !planted!("apply-a-resent-write-twice") {
                continue;
            }
            *highest = number;
            commands += encoded.len() as u64;
            let (is_local, mut outcomes) = (local_sessions.contains(&session), Vec::new());
            // The client that the machine's origin names now. It seldom changes from one command to the next.
            let mut named: Option<Bytes> = None;
            for encoded in encoded {
                let Command { operation, caller, client } = self.understand(encoded)?;
                if named.as_ref() != Some(&client) {
                    let origin = Origin { member: member.0, client, ..origin };
                    self.state.machine.set_origin(&origin);
                    named = Some(origin.client);
                }
                let operation = operation.ok_or(UNKNOWN)?;
                // A standby's commands set origins of their own, or replace the store, so the next must set its anew.
                if matches!(operation, Operation::Succession(_)) {
                    named = None;
                }
                let outcome = self.state.machine.apply_for(caller.as_ref(), operation)?;
                outcomes.extend(is_local.then_some(outcome));
            }
            news.extend(is_local.then_some(News::Batch { session, number, outcomes }));
        }
        self.upkeep.count_entry(bytes, commands);
        self.state.machine.expire_leases(origin)?;
        let took = self.lease_clock_moved.elapsed();
        if took > self.slow_apply {
            count_slow_apply();
            if let Some(left_out) = self.slow_log.admit() {
                warn!(?took, "expected-duration" = ?self.slow_apply, commands, bytes, left_out, "apply request took too long");
            }
        }
        Ok(())
    }

    fn understand(&self, encoded: Bytes) -> Result<Command, Fault> {
        let command: Command = decode(encoded)?;
        match command.operation {
            _ if command.level() <= self.highest_level => Ok(command),
            Some(Operation::RaiseLevel(_)) => Err(Fault::Unknown("a rise of the cluster level")),
            _ => Err(UNKNOWN),
        }
    }

    fn record_fingerprint(&self) {
        if let Some(applied) = self.state.coverage.applied {
            self.outlets.fingerprints.record(applied, self.state.fingerprint);
        }
    }

    fn publish(&mut self, replaced: bool) {
        let published = Arc::new(self.state.published(self.lease_clock_moved));
        let touched = self.state.machine.store().take_touched();
        let deletes = touched.iter().filter(|touched| touched.deleted).count();
        METRICS.deletes.inc_by(deletes as u64);
        METRICS.puts.inc_by((touched.len() - deletes) as u64);
        let Outlets { feed, published: readers, lineage, members_changed, .. } = &self.outlets;
        // First, so that no revision is shown under the cluster id or the term of an earlier state.
        if !Arc::ptr_eq(&lineage.borrow(), &published.state.lineage) {
            lineage.send_replace(published.state.lineage.clone());
        }
        if published.state.level > readers.borrow().state.level {
            info!(cluster_level = published.state.level.number(), "the cluster level has risen");
        }
        let same_members = Arc::ptr_eq(&readers.borrow().state.members, &published.state.members);
        let pulse = self.state.machine.store().folder().pulse();
        let touched = touched.iter().inspect(|_| pulse.beat());
        // Together, so that no client sees a revision through one and an older one through the other.
        feed.advance(published.state.keys.clone(), (!replaced).then_some(touched), || {
            readers.send_replace(published)
        });
        if !same_members {
            members_changed.notify_one();
        }
    }
}

fn decode<M: Message + Default>(encoded: Bytes) -> Result<M, Fault> {
    M::decode(encoded).map_err(|_| UNKNOWN)
}
