//! Counts outcomes, so that a generator that stops reaching the interesting ones fails the test.

use std::{collections::BTreeMap, fmt};

use quorate_proto::{
    etcdserverpb::{RangeRequest, RangeResponse, TxnResponse, response_op::Response},
    mvccpb::{Event, event::EventType},
};

use super::{answer::Answer, generator::Step};

const AT_LEAST: usize = 3;

const REQUIRED: &[&str] = &[
    "Range: cut by its limit",
    "Range: filtered by revision",
    "Range: of history",
    "Range: sorted out of key order",
    "Range: etcdserver: key is not provided",
    "Range: etcdserver: mvcc: required revision has been compacted",
    "Range: etcdserver: mvcc: required revision is a future revision",
    "Put: with the previous value",
    "Put: keeping the value or lease",
    "Put: etcdserver: key not found",
    "Put: etcdserver: lease is provided",
    "Put: etcdserver: value is provided",
    "Put: etcdserver: requested lease not found",
    "Delete: of nothing",
    "Delete: of several keys",
    "Txn: succeeded",
    "Txn: failed",
    "Txn: nested",
    "Txn: nested twice",
    "Txn: reading after a write",
    "Txn: etcdserver: duplicate key given in txn request",
    "Txn: etcdserver: too many operations in txn request",
    "Txn: etcdserver: key not found",
    "Txn: etcdserver: requested lease not found",
    "Txn: etcdserver: mvcc: required revision has been compacted",
    "Txn: etcdserver: mvcc: required revision is a future revision",
    "Compact: done",
    "Compact: etcdserver: mvcc: required revision has been compacted",
    "Compact: etcdserver: mvcc: required revision is a future revision",
    "Grant: etcdserver: lease already exists",
    "Grant: etcdserver: too large lease TTL",
    "GrantBriefly: with its TTL raised",
    "Revoke: deleting keys",
    "Revoke: etcdserver: requested lease not found",
    "KeepAlive: of a live lease",
    "KeepAlive: of an unknown lease",
    "TimeToLive: with several keys",
    "TimeToLive: of an unknown lease",
    "Leases: several",
    "CreateWatch: in the past",
    "CreateWatch: in the future",
    "CreateWatch: mvcc: duplicate watch ID provided on the WatchStream",
    "CreateWatch: mvcc: watcher range is empty",
    "CancelWatch: answered",
    "WatchCompacted: canceled",
    "CollectEvents: a delete",
    "CollectEvents: a leased key",
    "CollectEvents: a previous value",
    "CollectEvents: several of one revision",
];

#[derive(Default)]
pub struct Coverage {
    counts: BTreeMap<String, usize>,
    revision: i64,
}

impl Coverage {
    pub fn count(&mut self, step: &Step, answer: &Answer) {
        let variant: String = format!("{step:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        for (outcome, _) in outcomes(step, answer, self.revision).into_iter().filter(|&(_, seen)| seen) {
            *self.counts.entry(format!("{variant}: {outcome}")).or_default() += 1;
        }
        self.revision = self.revision.max(answer.revision());
    }

    pub fn assert_complete(&self) {
        let rare: Vec<_> =
            REQUIRED.iter().filter(|&&outcome| self.counts.get(outcome) < Some(&AT_LEAST)).collect();
        assert!(rare.is_empty(), "the generator hardly reached {rare:#?}");
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(outcome, count)| writeln!(out, "{count:>7} {outcome}"))
    }
}

/// The outcomes that a step of this kind can have, and whether it had each. `revision` is from before it.
fn outcomes<'a>(step: &Step, answer: &'a Answer, revision: i64) -> Vec<(&'a str, bool)> {
    match (step, answer) {
        (_, Answer::Refused(_, message)) => vec![(message, true)],
        (Step::Range(request), Answer::Range(range)) => range_outcomes(request, range, revision),
        (Step::Put(request), Answer::Put(put)) => vec![
            ("with the previous value", put.prev_kv.is_some()),
            ("keeping the value or lease", request.ignore_value || request.ignore_lease),
        ],
        (_, Answer::Delete(delete)) => {
            vec![("of nothing", delete.deleted == 0), ("of several keys", delete.deleted > 1)]
        }
        (_, Answer::Txn(txn)) => vec![
            ("succeeded", txn.succeeded),
            ("failed", !txn.succeeded),
            ("nested", depth(txn) > 1),
            ("nested twice", depth(txn) > 2),
            ("reading after a write", reads_its_own_write(txn, revision)),
        ],
        (_, Answer::Compact(_)) => vec![("done", true)],
        (Step::GrantBriefly { ttl }, Answer::Grant(lease)) => vec![("with its TTL raised", lease.ttl > *ttl)],
        (_, Answer::Revoke(_)) => vec![("deleting keys", answer.revision() > revision)],
        (_, Answer::KeepAlive(lease)) => {
            vec![("of a live lease", lease.ttl > 0), ("of an unknown lease", lease.ttl == 0)]
        }
        (_, Answer::TimeToLive(lease)) => {
            vec![("with several keys", lease.keys.len() > 1), ("of an unknown lease", lease.ttl == -1)]
        }
        (_, Answer::Leases(list)) => vec![("several", list.leases.len() > 1)],
        (Step::CreateWatch(_), Answer::Watch(responses)) if responses[0].canceled => {
            vec![(&responses[0].cancel_reason, true)]
        }
        (Step::CreateWatch(create), _) => vec![
            ("in the past", (1..=revision).contains(&create.start_revision)),
            ("in the future", create.start_revision > revision + 1),
        ],
        (Step::CancelWatch(_), Answer::Watch(responses)) => vec![("answered", !responses.is_empty())],
        (Step::WatchCompacted(_), Answer::Watch(responses)) => vec![("canceled", responses.len() == 2)],
        (_, Answer::Events(by_watch)) => {
            let events = || by_watch.values().flatten();
            let mut neighbours = by_watch.values().flat_map(|events| events.windows(2));
            let revision_of = |event: &Event| event.kv.as_ref().unwrap().mod_revision;
            vec![
                ("a delete", events().any(|event| event.r#type() == EventType::Delete)),
                ("a leased key", events().any(|event| event.kv.as_ref().unwrap().lease != 0)),
                ("a previous value", events().any(|event| event.prev_kv.is_some())),
                (
                    "several of one revision",
                    neighbours.any(|pair| revision_of(&pair[0]) == revision_of(&pair[1])),
                ),
            ]
        }
        _ => Vec::new(),
    }
}

fn range_outcomes(request: &RangeRequest, range: &RangeResponse, revision: i64) -> Vec<(&'static str, bool)> {
    let found = range.kvs.len() as i64;
    vec![
        ("cut by its limit", range.more),
        ("filtered by revision", !range.more && (1..range.count).contains(&found)),
        ("of history", found > 0 && (1..revision).contains(&request.revision)),
        ("sorted out of key order", request.sort_target != 0 && !range.kvs.is_sorted_by_key(|kv| &kv.key)),
    ]
}

fn depth(txn: &TxnResponse) -> usize {
    let depths = txn.responses.iter().map(|operation| match &operation.response {
        Some(Response::ResponseTxn(nested)) => depth(nested),
        _ => 0,
    });
    1 + depths.max().unwrap_or(0)
}

fn reads_its_own_write(txn: &TxnResponse, revision_before: i64) -> bool {
    txn.responses.iter().any(|operation| match &operation.response {
        Some(Response::ResponseRange(range)) => range.kvs.iter().any(|kv| kv.mod_revision > revision_before),
        _ => false,
    })
}
