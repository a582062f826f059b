//! Sends one seeded sequence of requests, by changing users, to quorate and to etcd 3.5, 3.6 and 3.7, and compares
//! the answers.
//!
//! It stays clear of the differences that docs/guides/auth.md lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fmt::Debug,
};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use quorate_harness::{
    Client, Plan, Rpc, Status,
    request::{self, Operation},
};
use quorate_proto::{
    authpb::{Permission, UserAddOptions},
    etcdserverpb::*,
};

use crate::programs::{self, Release};

const STEPS: usize = 2000;
const USERS: [&str; 9] = ["root", "root", "ann", "ann", "ann", "bob", "bob", "eve", ""];
const ROLES: [&str; 8] = ["root", "red", "red", "red", "blue", "blue", "green", ""];
const KEYS: [&str; 5] = ["a", "a\0", "b", "c", "d"];
const PASSWORDS: [&str; 4] = ["usual", "usual", "usual", "other"];

/// The end of each text that a whole run must have met.
const REFUSALS: [&str; 16] = [
    "user name is empty",
    "user name already exists",
    "user name not found",
    "role name is empty",
    "role name already exists",
    "role name not found",
    "role is not granted to the user",
    "permission not given",
    "permission is not granted to the role",
    "root user does not exist",
    "invalid auth management",
    "authentication is not enabled",
    "invalid user ID or password",
    "no password user",
    "invalid auth token",
    "permission denied",
];

#[tokio::test]
async fn auth_with_simple_tokens_answers_as_etcd_does() {
    run(3, 1, "simple").await;
}

#[tokio::test]
async fn auth_with_jwts_answers_as_etcd_does() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&secret, "a secret of this test").unwrap();
    let seen = run(1, 2, &format!("jwt,sign-method=HS256,ttl=1h,priv-key={}", secret.path().display())).await;
    assert!(seen.contains("etcdserver: revision of auth store is old"));
}

async fn run(size: u16, usual_seed: u64, tokens: &str) -> BTreeSet<String> {
    let seed = env::var("QUORATE_TEST_SEED").map_or(usual_seed, |seed| seed.parse().unwrap());
    println!("QUORATE_TEST_SEED={seed}");
    let plan = |server, size| {
        let plan = Plan::new(server, size).flag("unsafe-no-fsync", true).flag("bcrypt-cost", 4);
        plan.flag("auth-token", tokens).flag("auth-token-ttl", 3600)
    };
    let references = programs::references(&Release::SINCE_3_5, |etcd| plan(etcd, 1));
    let (etcds, quorate) = tokio::join!(references, plan(programs::quorate(), size).start());
    let mut servers = Servers {
        etcds: etcds.iter().map(|(_, etcd)| etcd[0].client()).collect(),
        quorate: quorate.clients(),
        rng: Rng::with_seed(seed),
        is_jwt: tokens != "simple",
        sessions: BTreeMap::from([("invented", vec!["invented".into(); 1 + etcds.len()])]),
        caller: "",
        seen: BTreeSet::new(),
    };
    servers.compare(AuthEnableRequest {}).await;
    for _ in 0..STEPS {
        match servers.rng.u8(..10) {
            0 => servers.log_in().await,
            1..4 => servers.administer().await,
            _ => servers.use_keys().await,
        }
    }
    for refusal in REFUSALS {
        assert!(servers.seen.iter().any(|seen| seen.ends_with(refusal)), "no request met {refusal:?}");
    }
    servers.seen
}

struct Servers {
    /// In the order of [`Release::SINCE_3_5`].
    etcds: Vec<Client>,
    quorate: Vec<Client>,
    rng: Rng,
    is_jwt: bool,
    /// Each user's last token from quorate and from each etcd, dead or alive.
    sessions: BTreeMap<&'static str, Vec<String>>,
    /// Whose token the next request carries, if there is one.
    caller: &'static str,
    seen: BTreeSet<String>,
}

/// Leaves out headers, which name members, and what is random or follows a clock.
fn describe<T: Debug>(answer: &Result<T, Status>) -> String {
    let mut text = match answer {
        Ok(response) => format!("{response:?}"),
        Err(status) => return format!("{:?}: {}", status.code(), status.message()),
    };
    for (from, to) in [("header: Some(", ")"), ("token: ", " }"), (" ttl: ", ","), ("keys: [", "]")] {
        while let Some((before, rest)) = text.split_once(from) {
            text = format!("{before}{}", rest.split_once(to).map_or("", |(_, after)| after));
        }
    }
    text
}

impl Servers {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// One of quorate's, and then each etcd's.
    fn clients(&mut self) -> Vec<Client> {
        let clients = self.rng.choice(&self.quorate).into_iter().chain(&self.etcds);
        match self.sessions.get(self.caller) {
            Some(tokens) => clients.zip(tokens).map(|(client, token)| client.with_token(token)).collect(),
            None => clients.cloned().collect(),
        }
    }

    /// Returns all responses, if the request succeeded.
    async fn compare<R: Rpc<Response: Debug> + Clone + Debug>(
        &mut self,
        request: R,
    ) -> Option<Vec<R::Response>> {
        self.compare_with(&Release::SINCE_3_5, request).await
    }

    async fn compare_with<R: Rpc<Response: Debug> + Clone + Debug>(
        &mut self,
        releases: &[Release],
        request: R,
    ) -> Option<Vec<R::Response>> {
        let clients = self.clients();
        // Which refusal comes first may rightly depend on how far a member has applied the log.
        clients[0].try_call(request::get("any key")).await.ok();
        let answers = join_all(clients.iter().map(|client| client.try_call(request.clone()))).await;
        let actual = describe(&answers[0]);
        println!("{:?}: {request:?} -> {actual}", self.caller);
        let theirs = Release::SINCE_3_5.into_iter().zip(&answers[1..]);
        for (release, expected) in theirs.filter(|(release, _)| releases.contains(release)) {
            assert_eq!(actual, describe(expected), "{release:?}: {:?} sent {request:?}", self.caller);
        }
        self.seen.extend(answers[0].as_ref().err().map(|status| status.message().into()));
        answers.into_iter().map(Result::ok).collect()
    }

    async fn log_in(&mut self) {
        let user = self.pick(&USERS);
        let password = self.pick(&PASSWORDS);
        self.log_in_as(user, password).await;
    }

    async fn log_in_as(&mut self, user: &'static str, password: &str) {
        let login = AuthenticateRequest { name: user.into(), password: password.into() };
        if let Some(responses) = self.compare(login).await {
            self.sessions.insert(user, responses.into_iter().map(|response| response.token).collect());
        }
    }

    async fn administer(&mut self) {
        self.caller = self.pick(&["root", "root", "root", "root", "root", "ann", "", "invented"]);
        if self.rng.bool() {
            self.log_in_as("root", "usual").await;
        }
        let user = self.pick(&USERS);
        let (name, role) = (user.to_owned(), self.pick(&ROLES).to_owned());
        // Root must stay able to log in.
        let password = if user == "root" { "usual" } else { self.pick(&PASSWORDS) }.to_owned();
        let (key, range_end) = self.range();
        let mut ends_tokens = false;
        match self.rng.u8(..40) {
            0..3 => drop(self.compare(AuthEnableRequest {}).await),
            3 if self.rng.u8(..4) == 0 => {
                if self.compare(AuthDisableRequest {}).await.is_some() && self.is_jwt {
                    self.sessions.retain(|user, _| *user == "invented");
                }
            }
            // Older releases tell only root.
            3..5 => drop(self.compare_with(&[Release::V3_7], AuthStatusRequest {}).await),
            5..10 => {
                let options = (user == "eve").then_some(UserAddOptions { no_password: true });
                self.compare(AuthUserAddRequest { name, password, options, ..Default::default() }).await;
            }
            10 => ends_tokens = self.compare(AuthUserDeleteRequest { name }).await.is_some(),
            11 => {
                let change = AuthUserChangePasswordRequest { name, password, ..Default::default() };
                ends_tokens = self.compare(change).await.is_some();
            }
            12..19 => {
                // Few others become root, or little would be denied.
                let role = match (user, &role[..]) {
                    ("root", _) if self.rng.bool() => "root".into(),
                    ("ann", "root") => "red".into(),
                    _ => role,
                };
                self.compare(AuthUserGrantRoleRequest { user: name, role }).await;
            }
            19..21 => drop(self.compare(AuthUserRevokeRoleRequest { name, role }).await),
            21..24 => drop(self.compare(AuthRoleAddRequest { name: role }).await),
            24 => drop(self.compare(AuthRoleDeleteRequest { role }).await),
            25..32 => self.grant_permission(role, key, range_end).await,
            32..34 => drop(self.compare(AuthRoleRevokePermissionRequest { role, key, range_end }).await),
            34 => drop(self.compare(AuthUserListRequest {}).await),
            35 => drop(self.compare(AuthRoleListRequest {}).await),
            // Newer releases show a permission on all keys in place of those that this role was granted.
            36 | 37 if role == "root" => {
                drop(self.compare_with(&[Release::V3_5], AuthRoleGetRequest { role }).await)
            }
            36 | 37 => drop(self.compare(AuthRoleGetRequest { role }).await),
            _ if user.is_empty() => {}
            _ => drop(self.compare(AuthUserGetRequest { name }).await),
        }
        if ends_tokens && self.is_jwt {
            self.sessions.remove(user);
        }
    }

    /// Gives each key one range in a role: among several, etcd may repeat one, and their order is arbitrary.
    async fn grant_permission(&mut self, name: String, key: Bytes, range_end: Bytes) {
        let ends = ["", "\0", "b", "c", "d", "e"];
        let fixed = ends[(name.len() + key.len() * 2 + usize::from(key[0])) % ends.len()].into();
        let is_invalid = range_end.len() == 1 && range_end != "\0" && range_end <= key;
        let range_end = if is_invalid { range_end } else { fixed };
        let perm =
            (self.rng.u8(..20) > 0).then(|| Permission { perm_type: self.rng.i32(0..4), key, range_end });
        self.compare(AuthRoleGrantPermissionRequest { name, perm }).await;
    }

    fn range(&mut self) -> (Bytes, Bytes) {
        (self.pick(&KEYS).into(), self.pick(&["", "", "", "", "\0", "a\0", "b", "c", "d", "e"]).into())
    }

    /// Whether etcd permits an empty range depends on the shape of its tree of permissions.
    fn filled_range(&mut self) -> (Bytes, Bytes) {
        let (key, end) = self.range();
        let end = if end == "\0" || end > key { end } else { Bytes::new() };
        (key, end)
    }

    fn get(&mut self) -> RangeRequest {
        let (key, range_end) = self.filled_range();
        RangeRequest { key, range_end, serializable: self.rng.bool(), ..Default::default() }
    }

    fn put(&mut self) -> PutRequest {
        let (prev_kv, lease) = (self.rng.bool(), self.pick(&[0, 0, 1, 2]));
        PutRequest { prev_kv, lease, ..request::put(self.pick(&KEYS), "value") }
    }

    fn delete(&mut self) -> DeleteRangeRequest {
        let (key, range_end) = self.filled_range();
        DeleteRangeRequest { key, range_end, prev_kv: self.rng.bool() }
    }

    fn txn(&mut self) -> TxnRequest {
        let (key, range_end) = self.filled_range();
        let target_union = Some(compare::TargetUnion::Version(0));
        let compare =
            self.rng.bool().then_some(Compare { key, range_end, target_union, ..Default::default() });
        // Never empty, since etcd takes an empty txn from anyone.
        let [success, failure] = [5, 8].map(|choices| match self.rng.u8(..choices) {
            0 | 1 => vec![self.get().op()],
            2 => vec![self.put().op()],
            3 => vec![self.delete().op()],
            4 => vec![self.txn().op()],
            _ => Vec::new(),
        });
        TxnRequest { compare: compare.into_iter().collect(), success, failure }
    }

    async fn use_keys(&mut self) {
        self.caller = self.pick(&["ann", "ann", "ann", "ann", "bob", "bob", "root", "", "invented"]);
        if self.is_jwt && self.rng.bool() {
            self.log_in_as(self.caller, "usual").await;
        }
        let (id, keys) = (self.rng.i64(1..3), self.rng.bool());
        let (get, put, delete, txn) = (self.get(), self.put(), self.delete(), self.txn());
        match self.rng.u8(..20) {
            0..3 => drop(self.compare(get).await),
            3..7 => drop(self.compare(put).await),
            7 => drop(self.compare(delete).await),
            8..13 => drop(self.compare(txn).await),
            13 => drop(self.compare(LeaseGrantRequest { id, ttl: 3600 }).await),
            14 => drop(self.compare(LeaseRevokeRequest { id }).await),
            15 => drop(self.compare(LeaseTimeToLiveRequest { id, keys }).await),
            16 => drop(self.compare(LeaseKeepAliveRequest { id }).await),
            17 => drop(self.compare(request::compact(i64::MAX)).await),
            _ if get.range_end == "\0" => {}
            _ => {
                let watch =
                    WatchCreateRequest { key: get.key, range_end: get.range_end, ..Default::default() };
                self.watch(watch).await;
            }
        }
    }

    async fn watch(&mut self, create: WatchCreateRequest) {
        let mut answers = Vec::new();
        for client in self.clients() {
            client.try_call(request::get("any key")).await.ok();
            let mut stream = client.open(request::create_watch(create.clone())).await.unwrap();
            answers.push(describe(&Ok(stream.next().await)));
        }
        for (release, expected) in Release::SINCE_3_5.iter().zip(&answers[1..]) {
            assert_eq!(&answers[0], expected, "{release:?}: {:?} watched {create:?}", self.caller);
        }
    }
}
