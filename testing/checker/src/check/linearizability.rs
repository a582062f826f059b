//! porcupine's search for an order of the calls that agrees with real time and with the model.

use std::{collections::BTreeMap, marker::PhantomData, time::Duration};

use porcupine_rs::{CheckResult, Model, Operation, check_operations_info_timeout, check_operations_timeout};

use super::{Log, Sightings, writes::Cause};
use crate::{
    History, Violation,
    history::{Moment, Outcome, Refusal},
    keys::Revision,
    model::Store,
};

/// It only turns a hang into a failure: the search has few choices.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const CALLS_SHOWN: usize = 5;

#[derive(Clone)]
struct Keys<'a>(PhantomData<&'a ()>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    store: Store,
    /// Those placed since the last write.
    reads: usize,
}

#[derive(Clone, Debug)]
struct Op<'a> {
    cause: Cause<'a>,
    place: Place,
    past: &'a [Store],
}

/// Where the revision of an operation puts it. This spares the search orders that are bound to fail.
#[derive(Clone, Copy, Debug)]
enum Place {
    /// The reads of one revision commute, so they may as well go in the order in which they were sent.
    Read {
        at: Revision,
        after_reads: usize,
    },
    /// It follows all the reads of the revision before.
    Write {
        makes: Revision,
        after_reads: usize,
    },
    Refusal,
}

impl<'a> Model for Keys<'a> {
    type State = State;
    type Op = Op<'a>;
    type Metadata = ();

    fn init() -> State {
        State { store: Store::new(), reads: 0 }
    }

    fn step(state: &State, op: &Op<'a>) -> (bool, State) {
        op.run(state).map_or_else(|| (false, state.clone()), |next| (true, next))
    }
}

impl Op<'_> {
    fn run(&self, State { store, reads }: &State) -> Option<State> {
        let reads = match self.place {
            Place::Read { at, after_reads } => {
                (at == store.revision && after_reads == *reads).then_some(reads + 1)?
            }
            Place::Write { makes, after_reads } => {
                (makes == store.revision + 1 && after_reads == *reads).then_some(0)?
            }
            Place::Refusal => *reads,
        };
        let store = match self.cause {
            Cause::LeaseEnd(lease) => {
                let mut after = store.clone();
                after.apply(&store.end_of(lease));
                after
            }
            Cause::Call(call) => match (store.run(call.txn()?, self.past), &call.outcome) {
                (Ok(effect), Outcome::Answered { reply, .. }) if effect.reply == *reply => effect.store,
                (Ok(effect), Outcome::Unknown(_)) => effect.store,
                (Err(due), Outcome::Refused(refusal)) if due == *refusal => store.clone(),
                _ => return None,
            },
        };
        Some(State { store, reads })
    }

    fn describe(&self, log: &Log) -> String {
        let (Cause::Call(call), place) = (self.cause, self.place) else { return format!("{:?}", self.cause) };
        let store = match place {
            Place::Read { at, .. } => log.store(at),
            Place::Write { makes, .. } => log.store(makes - 1),
            Place::Refusal => None,
        };
        let due = store.zip(call.txn()).and_then(|(store, txn)| store.run(txn, self.past).ok());
        match due.filter(|due| call.reply().is_some_and(|reply| *reply != due.reply)) {
            Some(due) => format!("{call}\n    at that revision it should have got {:?}", due.reply),
            None => call.to_string(),
        }
    }
}

pub(super) fn check(
    history: &History,
    log: &Log,
    sightings: &Sightings,
    unacknowledged: &[(Revision, Cause)],
) -> Result<(), Violation> {
    let operations = operations(history, log, sightings, unacknowledged);
    match check_operations_timeout(&operations, TIME_LIMIT) {
        CheckResult::Ok => Ok(()),
        CheckResult::Unknown => {
            Err(violation!(Undecided, "no verdict on {} calls in {TIME_LIMIT:?}", operations.len()))
        }
        CheckResult::Illegal => Err(violation!(NotLinearizable, "{}", explain(&operations, log))),
    }
}

fn operations<'a>(
    history: &'a History,
    log: &'a Log,
    sightings: &Sightings,
    unacknowledged: &[(Revision, Cause<'a>)],
) -> Vec<Operation<Keys<'a>>> {
    let calls = history.calls.iter().filter(|call| call.txn().is_some() && call.is_linearizable());
    let mut reads: BTreeMap<Revision, Vec<Moment>> = BTreeMap::new();
    for call in calls.clone() {
        if let Some(reply) = call.reply().filter(|reply| !reply.made_revision()) {
            reads.entry(reply.revision).or_default().push(call.sent);
        }
    }
    let read =
        |at, sent| Place::Read { at, after_reads: reads[&at].iter().filter(|other| **other < sent).count() };
    let write = |makes| Place::Write { makes, after_reads: reads.get(&(makes - 1)).map_or(0, Vec::len) };
    let operation = |cause, place, sent: Moment, ended: Moment| Operation {
        client_id: None,
        call_time: sent.tick,
        return_time: ended.tick,
        op: Op { cause, place, past: &log.stores },
        metadata: None,
    };
    let answered = calls.filter_map(|call| {
        let place = match &call.outcome {
            Outcome::Answered { reply, .. } if reply.made_revision() => write(reply.revision),
            Outcome::Answered { reply, .. } => read(reply.revision, call.sent),
            Outcome::Refused(Refusal::FutureRevision) => Place::Refusal,
            _ => return None,
        };
        Some(operation(Cause::Call(call), place, call.sent, call.ended))
    });
    // A write that nobody was told of was over, at the latest, when its revision was first seen.
    let settled = unacknowledged.iter().map(|&(revision, cause)| {
        let sent = if let Cause::Call(call) = cause { call.sent } else { Moment::default() };
        operation(cause, write(revision), sent, sightings.first(revision))
    });
    answered.chain(settled).collect()
}

/// Names the calls at which the longest legal order ends.
fn explain(operations: &[Operation<Keys>], log: &Log) -> String {
    let (_, info) = check_operations_info_timeout(operations, TIME_LIMIT);
    let mut longest =
        info.partial_linearizations.into_iter().flatten().max_by_key(Vec::len).unwrap_or_default();
    longest.sort_unstable();
    let all = info.partition_ops.iter().flatten().enumerate();
    let mut left: Vec<_> =
        all.filter(|(index, _)| longest.binary_search(index).is_err()).map(|(_, left)| left).collect();
    left.sort_by_key(|operation| match operation.op.place {
        Place::Refusal => (0, operation.call_time as usize),
        Place::Read { at, after_reads } => (at, after_reads),
        Place::Write { makes, after_reads } => (makes - 1, after_reads),
    });
    // Refusals have no revision to sort by, and only the first can be in the way.
    left.dedup_by(|next, first| matches!((next.op.place, first.op.place), (Place::Refusal, Place::Refusal)));
    left.retain(|operation| matches!(operation.op.cause, Cause::Call(_)));
    let shown: Vec<_> = left.iter().take(CALLS_SHOWN).map(|operation| operation.op.describe(log)).collect();
    format!("after {} calls, none of these can come next\n{}", longest.len(), shown.join("\n"))
}
