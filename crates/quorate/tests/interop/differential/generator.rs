//! Draws requests, mostly valid and aimed near the edges of what the store holds now.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use fastrand::Rng;
use quorate_harness::request::{self, Operation};
use quorate_proto::etcdserverpb::{compare::TargetUnion, *};

use super::{answer::Answer, etcd_bugs, keys};

/// Leases that keys are attached to. Their TTLs outlast any run, since expiry would not be simultaneous.
const LEASE_IDS: [i64; 6] = [1, 2, 3, 4, -5, i64::MAX];
const LONG_TTLS: [i64; 4] = [1_000_000, 2_000_000, 9_000_000_000, 9_000_000_001];
const MAX_TXN_DEPTH: u8 = 3;

#[derive(Clone, Debug)]
pub enum Step {
    Range(RangeRequest),
    Put(PutRequest),
    Delete(DeleteRangeRequest),
    Txn(TxnRequest),
    Compact(CompactionRequest),
    Grant(LeaseGrantRequest),
    /// Grants a lease whose id the server chooses and whose TTL it may raise, and revokes it at once.
    GrantBriefly {
        ttl: i64,
    },
    Revoke(i64),
    KeepAlive(i64),
    TimeToLive(LeaseTimeToLiveRequest),
    Leases,
    CreateWatch(WatchCreateRequest),
    CancelWatch(i64),
    /// Starts a watch below the compacted revision. It gets a stream of its own, because etcd answers no
    /// progress request on a stream that holds such a watch.
    WatchCompacted(WatchCreateRequest),
    /// Replaces the watch stream with one to a random member.
    ReopenWatches,
    /// Gathers the events that every watch is owed up to this revision.
    CollectEvents {
        revision: i64,
    },
}

pub struct Generator {
    rng: Rng,
    // All of the below is learned from etcd's answers, and serves only to aim.
    revision: i64,
    compacted: i64,
    unfit_for_compaction: BTreeSet<i64>,
    last_put: BTreeMap<Bytes, i64>,
    watch_ids: Vec<i64>,
    latest_watch_start: i64,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            revision: 1,
            compacted: 0,
            unfit_for_compaction: BTreeSet::new(),
            last_put: BTreeMap::new(),
            watch_ids: Vec::new(),
            latest_watch_start: 0,
        }
    }

    /// One request, after whatever must come first for its answer to be determined.
    pub fn next_steps(&mut self) -> Vec<Step> {
        let step = match self.rng.u16(..1000) {
            0..280 => Step::Put(self.put()),
            280..480 => Step::Range(self.draw(Self::range, etcd_bugs::affect_range)),
            480..520 => Step::Delete(self.delete()),
            520..780 => Step::Txn(self.draw(|this| this.txn(1), etcd_bugs::affect_txn)),
            780..820 => Step::Txn(self.compare_and_swap()),
            820..850 => Step::Grant(LeaseGrantRequest { id: self.lease(), ttl: self.pick(LONG_TTLS) }),
            850..855 => Step::GrantBriefly { ttl: self.pick([-1, 0, 1, 2, 3, 60]) },
            855..870 => Step::Revoke(self.lease()),
            870..885 => Step::KeepAlive(self.lease()),
            885..910 => Step::TimeToLive(LeaseTimeToLiveRequest { id: self.lease(), keys: self.percent(70) }),
            910..920 => Step::Leases,
            920..965 => self.create_watch(),
            965..982 => Step::CancelWatch(self.watch_id()),
            982..985 => Step::ReopenWatches,
            _ => Step::Compact(CompactionRequest {
                revision: self.compaction_revision(),
                physical: self.rng.bool(),
            }),
        };
        // Each of these would otherwise race with events that are still on their way.
        let races = matches!(step, Step::CancelWatch(_) | Step::ReopenWatches | Step::Compact(_));
        let mut steps = if races { self.settle() } else { Vec::new() };
        steps.push(step);
        steps
    }

    /// Brings every watch up to date. It makes a new revision, which no answer to an older progress request
    /// can name, and as many more as it takes for all watches to have started.
    pub fn settle(&mut self) -> Vec<Step> {
        let revision = self.latest_watch_start.max(self.revision + 1);
        let puts = (self.revision..revision).map(|_| Step::Put(request::put("settle", "")));
        puts.chain([Step::CollectEvents { revision }]).collect()
    }

    pub fn learn(&mut self, step: &Step, answer: &Answer) {
        self.revision = self.revision.max(answer.revision());
        match (step, answer) {
            (Step::Put(put), Answer::Put(_)) => _ = self.last_put.insert(put.key.clone(), self.revision),
            (Step::Txn(txn), Answer::Txn(_)) if etcd_bugs::may_change_a_key_twice(txn) => {
                self.unfit_for_compaction.insert(self.revision);
            }
            (Step::Compact(compaction), Answer::Compact(_)) => self.compacted = compaction.revision,
            (Step::CreateWatch(create), Answer::Watch(responses)) if !responses[0].canceled => {
                self.watch_ids.push(responses[0].watch_id);
                self.latest_watch_start = self.latest_watch_start.max(create.start_revision);
            }
            (Step::CancelWatch(canceled), _) => self.watch_ids.retain(|id| id != canceled),
            (Step::ReopenWatches, _) => self.watch_ids.clear(),
            _ => {}
        }
    }

    fn range(&mut self) -> RangeRequest {
        let sort_target = if self.percent(50) { self.rng.i32(1..=4) } else { 0 };
        let (key, range_end) = if sort_target == 0 {
            keys::span(&mut self.rng)
        } else {
            keys::span_in_one_family(&mut self.rng)
        };
        RangeRequest {
            key: self.rarely_empty(key),
            range_end,
            limit: self.pick([0, 0, 0, 0, 1, 1, 2, 3, 5, 20, -1, i64::MAX]),
            revision: if self.percent(30) { self.any_revision() } else { 0 },
            sort_order: self.rng.i32(0..=2),
            sort_target,
            serializable: self.percent(15),
            keys_only: self.percent(15),
            count_only: self.percent(10),
            min_mod_revision: self.revision_filter(),
            max_mod_revision: self.revision_filter(),
            min_create_revision: self.revision_filter(),
            max_create_revision: self.revision_filter(),
        }
    }

    fn put(&mut self) -> PutRequest {
        let (ignore_value, ignore_lease) = (self.percent(6), self.percent(6));
        let key = keys::key(&mut self.rng);
        PutRequest {
            key: self.rarely_empty(key),
            value: if ignore_value && self.percent(85) { Bytes::new() } else { self.value() },
            lease: if self.percent(20) { self.lease() } else { 0 },
            prev_kv: self.percent(40),
            ignore_value,
            ignore_lease,
        }
    }

    fn delete(&mut self) -> DeleteRangeRequest {
        // Mostly single keys, or the store would stay nearly empty.
        let (key, range_end) = if self.percent(30) {
            keys::span(&mut self.rng)
        } else {
            (keys::key(&mut self.rng), Bytes::new())
        };
        DeleteRangeRequest { key: self.rarely_empty(key), range_end, prev_kv: self.rng.bool() }
    }

    fn txn(&mut self, depth: u8) -> TxnRequest {
        if self.percent(1) {
            // A nested txn may hold only what its parents leave of the limit of 128 operations.
            return request::txn(vec![request::get("a").op(); self.rng.usize(124..=130)]);
        }
        TxnRequest {
            compare: (0..self.pick([0, 1, 1, 1, 2, 3])).map(|_| self.compare()).collect(),
            success: (0..self.rng.u8(..5)).map(|_| self.operation(depth)).collect(),
            failure: (0..self.rng.u8(..4)).map(|_| self.operation(depth)).collect(),
        }
    }

    fn operation(&mut self, depth: u8) -> RequestOp {
        match self.rng.u8(..200) {
            0 => RequestOp::default(),
            1..30 if depth < MAX_TXN_DEPTH => self.txn(depth + 1).op(),
            1..100 => self.range().op(),
            100..175 => self.put().op(),
            _ => self.delete().op(),
        }
    }

    fn compare(&mut self) -> Compare {
        let (key, range_end) = keys::span(&mut self.rng);
        let kind = self.rng.i32(0..=4);
        let operand = match kind {
            0 => TargetUnion::Version(self.rng.i64(0..4)),
            1 => TargetUnion::CreateRevision(self.revision_of(&key)),
            2 => TargetUnion::ModRevision(self.revision_of(&key)),
            3 => TargetUnion::Value(self.value()),
            _ => TargetUnion::Lease(if self.rng.bool() { self.lease() } else { 0 }),
        };
        Compare {
            key: self.rarely_empty(key),
            range_end,
            // Unknown enum values, and operands that are missing or of another kind, are all legal.
            result: if self.percent(2) { 99 } else { self.rng.i32(0..=3) },
            target: if self.percent(5) { self.pick([0, 1, 2, 3, 4, 99]) } else { kind },
            target_union: self.percent(97).then_some(operand),
        }
    }

    /// The shape of every write by kube-apiserver.
    fn compare_and_swap(&mut self) -> TxnRequest {
        let key = keys::key(&mut self.rng);
        let unchanged = Compare {
            key: key.clone(),
            target: compare::CompareTarget::Mod.into(),
            target_union: Some(TargetUnion::ModRevision(self.revision_of(&key))),
            ..Default::default()
        };
        TxnRequest {
            compare: vec![unchanged],
            success: vec![PutRequest { key: key.clone(), value: self.value(), ..Default::default() }.op()],
            failure: vec![RangeRequest { key, ..Default::default() }.op()],
        }
    }

    fn create_watch(&mut self) -> Step {
        let (key, range_end) = keys::span(&mut self.rng);
        let create = WatchCreateRequest {
            key: self.rarely_empty(key),
            range_end,
            start_revision: if self.percent(65) { self.any_revision() } else { 0 },
            filters: self.pick([&[][..], &[], &[], &[], &[0], &[1], &[0, 1], &[99]]).to_vec(),
            prev_kv: self.rng.bool(),
            watch_id: if self.percent(30) { self.watch_id() } else { 0 },
            // Where these two take effect is a matter of batching and timing.
            fragment: false,
            progress_notify: false,
        };
        if (1..self.compacted).contains(&create.start_revision) {
            Step::WatchCompacted(create)
        } else {
            Step::CreateWatch(create)
        }
    }

    /// Never 0, which is the watch that keeps progress requests answered.
    fn watch_id(&mut self) -> i64 {
        let in_use = self.rng.choice(&self.watch_ids).copied();
        in_use.filter(|_| self.percent(65)).unwrap_or_else(|| self.rng.i64(1..20))
    }

    fn any_revision(&mut self) -> i64 {
        match self.rng.u8(..20) {
            0 => self.pick([-1, -2, i64::MIN]),
            1..6 => self.compacted + self.rng.i64(-1..=1),
            6..10 => self.revision + self.rng.i64(-1..=3),
            _ => self.rng.i64(self.compacted..=self.revision),
        }
    }

    fn compaction_revision(&mut self) -> i64 {
        let revision = self.any_revision();
        // Further ahead than the revisions that settling adds.
        let future = self.revision + 10;
        if self.percent(12) || self.unfit_for_compaction.contains(&revision) { future } else { revision }
    }

    fn revision_filter(&mut self) -> i64 {
        if self.percent(8) { self.revision - self.rng.i64(0..80) } else { 0 }
    }

    fn revision_of(&mut self, key: &Bytes) -> i64 {
        let last_put = self.last_put.get(key).copied().unwrap_or(0);
        self.pick([0, last_put, last_put, last_put, last_put - 1, self.revision])
    }

    fn value(&mut self) -> Bytes {
        // Few values, so that compares match and sorts have ties.
        let common = self.pick([&b""[..], b"\0", b"x", b"xx", b"y", b"\xff"]);
        if self.percent(5) { vec![self.rng.u8(..); self.rng.usize(..600)].into() } else { common.into() }
    }

    fn lease(&mut self) -> i64 {
        self.pick(LEASE_IDS)
    }

    fn rarely_empty(&mut self, key: Bytes) -> Bytes {
        if self.rng.u8(..150) == 0 { Bytes::new() } else { key }
    }

    fn draw<T>(&mut self, make: impl Fn(&mut Self) -> T, unfit: impl Fn(&T) -> bool) -> T {
        std::iter::repeat_with(|| make(self)).find(|candidate| !unfit(candidate)).unwrap()
    }

    fn pick<T, const N: usize>(&mut self, choices: [T; N]) -> T {
        self.rng.choice(choices).unwrap()
    }

    fn percent(&mut self, chance: u8) -> bool {
        self.rng.u8(..100) < chance
    }
}
