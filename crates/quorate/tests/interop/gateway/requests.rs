//! Random requests over few keys and leases, so that they meet. None of them waits, or is one that etcd gets wrong.

use fastrand::Rng;

use super::spelling::Field::{self, *};

/// The last has different letters in base64's two alphabets.
const KEYS: [&[u8]; 5] = [b"a", b"ab", b"abc", b"b", b"\xfb\xff\xfe"];
/// The last is too large for a float to hold.
const LEASES: [i64; 4] = [1, 26, -3, i64::MAX - 1];
const ORDERS: &[&str] = &["NONE", "ASCEND", "DESCEND"];
const SORT_TARGETS: &[&str] = &["KEY", "VERSION", "CREATE", "MOD", "VALUE"];
const RESULTS: &[&str] = &["EQUAL", "GREATER", "LESS", "NOT_EQUAL"];
const COMPARE_TARGETS: &[&str] = &["VERSION", "CREATE", "MOD", "VALUE", "LEASE"];
const FILTERS: &[&str] = &["NOPUT", "NODELETE"];

pub struct Requests {
    pub rng: Rng,
    /// The store's, as last seen.
    pub revision: i64,
    /// The `LeaderKey` of the latest campaign, as key, revision and lease.
    pub leader: (Vec<u8>, i64, i64),
}

impl Requests {
    /// A route below the prefix, and its request.
    pub fn next(&mut self) -> (&'static str, Field) {
        let lease = self.lease();
        let id = ("ID", Integer(lease));
        // Each lease has names of its own, so it never waits for another.
        let name = |kind| ("name", Bytes(format!("{kind}{lease}").into()));
        match self.rng.u8(..32) {
            ..5 => ("kv/put", self.put()),
            5..10 => ("kv/range", self.range()),
            10 => ("kv/deleterange", self.delete()),
            11..16 => ("kv/txn", self.txn()),
            16 => ("kv/compaction", Message(vec![("revision", self.revision()), ("physical", Switch(true))])),
            17..20 => ("lease/grant", Message(vec![id, ("TTL", Integer(3600))])),
            20 => (self.one_of(["lease/revoke", "kv/lease/revoke"]), Message(vec![id])),
            21 => {
                let route = self.one_of(["lease/timetolive", "kv/lease/timetolive"]);
                (route, Message(vec![id, ("keys", self.switch())]))
            }
            22 => (self.one_of(["lease/leases", "kv/lease/leases"]), Message(Vec::new())),
            23 => ("lease/keepalive", Message(vec![id])),
            24 => ("lock/lock", Message(vec![name("lock"), ("lease", Integer(lease))])),
            25 => {
                let key = self.sometimes(Bytes(format!("lock{lease}/{lease:x}").into()));
                ("lock/unlock", Message(vec![("key", key)]))
            }
            26 | 27 => (
                "election/campaign",
                Message(vec![name("vote"), ("lease", Integer(lease)), ("value", self.value())]),
            ),
            28 => ("election/leader", Message(vec![name("vote")])),
            29 => {
                ("election/proclaim", Message(vec![("leader", self.leader_key()), ("value", self.value())]))
            }
            30 => ("election/resign", Message(vec![("leader", self.leader_key())])),
            _ => (self.one_of(["kv", "kv/get", "kv/range/", "KV/range"]), self.range()),
        }
    }

    /// A watch, and a put that it sees.
    pub fn watch(&mut self) -> (Field, Field) {
        let key = ("key", self.key());
        let create = vec![
            key.clone(),
            ("prev_kv", self.switch()),
            ("watch_id", self.sometimes(Integer(9))),
            ("start_revision", self.sometimes(Integer(self.revision + 1))),
            ("filters", self.sometimes(List(vec![Choice(FILTERS, 1)]))),
        ];
        (Message(vec![("create_request", Message(create))]), Message(vec![key, ("value", self.value())]))
    }

    fn put(&mut self) -> Field {
        let lease = Integer(self.lease());
        let key = if self.rng.u8(..20) == 0 { Absent } else { self.key() };
        Message(vec![
            ("key", key),
            ("value", self.value()),
            ("lease", self.sometimes(lease)),
            ("prev_kv", self.switch()),
            ("ignore_lease", if self.rng.u8(..8) == 0 { Switch(true) } else { Absent }),
        ])
    }

    fn range(&mut self) -> Field {
        let (revision, limit) = (self.revision(), Integer(self.rng.i64(0..4)));
        let mut fields = vec![
            ("key", self.key()),
            ("range_end", self.sometimes(Bytes(b"c".into()))),
            ("limit", self.sometimes(limit)),
            ("revision", self.sometimes(revision)),
            ("keys_only", self.switch()),
            ("count_only", self.switch()),
            ("min_mod_revision", self.sometimes(Integer(self.revision / 2))),
        ];
        if self.rng.bool() {
            fields.push(("sort_order", Choice(ORDERS, self.rng.usize(1..3))));
            fields.push(("sort_target", Choice(SORT_TARGETS, self.rng.usize(..5))));
        }
        Message(fields)
    }

    fn delete(&mut self) -> Field {
        let end = self.sometimes(Bytes(b"b".into()));
        Message(vec![("key", self.key()), ("range_end", end), ("prev_kv", self.switch())])
    }

    fn txn(&mut self) -> Field {
        let compares = (0..self.rng.u8(..3)).map(|_| self.compare()).collect();
        let [success, failure] =
            [(); 2].map(|()| List((0..self.rng.u8(..3)).map(|_| self.operation()).collect()));
        Message(vec![("compare", List(compares)), ("success", success), ("failure", self.sometimes(failure))])
    }

    fn compare(&mut self) -> Field {
        let target = self.rng.usize(..5);
        let operand = match target {
            0 => ("version", Integer(self.rng.i64(0..3))),
            1 => ("create_revision", self.revision()),
            2 => ("mod_revision", self.revision()),
            3 => ("value", self.value()),
            _ => ("lease", Integer(self.lease())),
        };
        let result = ("result", Choice(RESULTS, self.rng.usize(..4)));
        Message(vec![("key", self.key()), ("target", Choice(COMPARE_TARGETS, target)), result, operand])
    }

    fn operation(&mut self) -> Field {
        let mut kinds = ["request_put", "request_range", "request_delete_range", "request_txn"]
            .map(|name| (name, Absent));
        match self.rng.u8(..8) {
            ..3 => kinds[0].1 = self.put(),
            3..6 => kinds[1].1 = self.range(),
            6 => kinds[2].1 = self.delete(),
            _ => {
                let read = Message(vec![("request_range", self.range())]);
                kinds[3].1 = Message(vec![("success", List(vec![read]))]);
            }
        }
        Message(kinds.into())
    }

    fn leader_key(&mut self) -> Field {
        let (key, revision, lease) = self.leader.clone();
        let leader =
            Message(vec![("key", Bytes(key)), ("rev", Integer(revision)), ("lease", Integer(lease))]);
        if self.rng.u8(..8) == 0 { Absent } else { leader }
    }

    fn key(&mut self) -> Field {
        Bytes(self.one_of(KEYS).into())
    }

    fn value(&mut self) -> Field {
        Bytes((0..self.rng.u8(..5)).map(|_| self.rng.u8(250..)).collect())
    }

    fn lease(&mut self) -> i64 {
        self.one_of(LEASES)
    }

    /// Mostly recent; sometimes compacted, or in the future.
    fn revision(&mut self) -> Field {
        Integer((self.revision + self.rng.i64(-8..2)).max(1))
    }

    fn switch(&mut self) -> Field {
        self.one_of([Switch(true), Switch(false), Absent, Absent])
    }

    fn sometimes(&mut self, field: Field) -> Field {
        self.one_of([field, Absent])
    }

    fn one_of<T, const N: usize>(&mut self, options: [T; N]) -> T {
        self.rng.choice(options).unwrap()
    }
}
