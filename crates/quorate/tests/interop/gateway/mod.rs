//! Posts one seeded sequence of JSON requests to quorate and to real etcd 3.5, 3.6 and 3.7, and compares statuses
//! and parsed bodies.

mod requests;
mod spelling;

use std::{collections::BTreeSet, path::PathBuf};

use base64::{Engine, engine::general_purpose::STANDARD};
use fastrand::Rng;
use futures_util::future::join_all;
use quorate_harness::{Cluster, Endpoint, Plan, setting};
use serde_json::{Value, json};

use self::{
    requests::Requests,
    spelling::{print, spell, spoil},
};
use crate::{
    differential::names_another_fault,
    programs::{self, Release},
};

const DEFAULT_STEPS: u64 = 1500;
/// Every route that is drawn, the three old ones included.
const ROUTES: usize = 19;
/// Errors that do not begin so are a JSON parser's own words.
const SERVER_ERRORS: [&str; 4] = ["etcdserver: ", "election: ", "\"leader\" field", "Not Found"];

fn plan(server: PathBuf) -> Plan {
    Plan::new(server, 1).flag("unsafe-no-fsync", true).flag("bcrypt-cost", 4)
}

#[tokio::test]
async fn json_is_answered_as_etcd_answers_it() {
    let seed = setting("QUORATE_TEST_SEED").unwrap_or(1);
    let steps = setting("QUORATE_TEST_STEPS").unwrap_or(DEFAULT_STEPS);
    println!("QUORATE_TEST_SEED={seed} QUORATE_TEST_STEPS={steps}");
    let (etcds, quorate) =
        tokio::join!(programs::references(&Release::SINCE_3_5, plan), plan(programs::quorate()).start());
    let (etcds, quorate) = (|| etcds.iter().map(|(_, etcd)| &etcd[0].endpoint), &quorate[0].endpoint);
    let mut requests = Requests { rng: Rng::with_seed(seed), revision: 1, leader: (b"none".into(), 1, 1) };
    let (mut rng, mut served, mut statuses) = (Rng::with_seed(!seed), BTreeSet::new(), BTreeSet::new());

    for step in 0..steps {
        let prefix = rng.choice(["/v3/", "/v3beta/", "/v3alpha/"]).unwrap();
        // etcd 3.5 has dropped the oldest prefix.
        let etcd_prefix = if prefix == "/v3alpha/" { "/v3/" } else { prefix };
        if step % 50 == 49 {
            let (create, put) = requests.watch();
            let [create, put] = [create, put].map(|request| print(&spell(&request, &mut rng), &mut rng));
            let theirs = join_all(etcds().map(|etcd| watch(etcd, etcd_prefix, &create, &put)));
            let (theirs, actual) = tokio::join!(theirs, watch(quorate, prefix, &create, &put));
            for (release, expected) in Release::SINCE_3_5.into_iter().zip(theirs) {
                assert_eq!(actual, expected, "{release:?}, step {step}: {create} and {put}");
            }
            requests.revision += 1;
            continue;
        }
        let (route, request) = requests.next();
        // etcd answers a stream that begins with bad JSON with silence.
        let body = match rng.u8(..8) {
            0 if route != "lease/keepalive" => spoil(&request, &mut rng),
            _ => print(&spell(&request, &mut rng), &mut rng),
        };
        let theirs = join_all(etcds().map(|etcd| post(etcd, etcd_prefix, route, &body)));
        let (theirs, (status, answer)) = tokio::join!(theirs, post(quorate, prefix, route, &body));
        for (release, mut expected) in Release::SINCE_3_5.into_iter().zip(theirs) {
            let [ours, theirs] =
                [&answer, &expected.1].map(|body| body["message"].as_str().unwrap_or_default());
            if route == "kv/txn" && names_another_fault(release, ours, theirs) {
                continue;
            }
            let mut actual = (status, answer.clone());
            if release >= Release::V3_7 {
                [&mut actual.1, &mut expected.1].into_iter().for_each(hide_leases_of_bare_keys);
            }
            assert_eq!(actual, expected, "{release:?}, step {step}: {prefix}{route} {body}");
        }
        learn(&mut requests, &answer);
        served.extend((status == 200).then_some(route));
        statuses.insert(status);
    }
    if steps >= DEFAULT_STEPS {
        assert_eq!(served.len(), ROUTES, "{served:?}");
        assert_eq!(statuses, [200, 400, 404, 500].into());
    }
}

#[tokio::test]
async fn a_stream_that_fails_at_once_has_an_object_for_its_error() {
    let (etcds, quorate) =
        tokio::join!(programs::references(&Release::SINCE_3_5, plan), plan(programs::quorate()).start());
    let refusal = async |cluster: &Cluster, route: &str| {
        let reply = cluster[0].endpoint.with_authorization("invented").post(route, "{}").await;
        let error = &reply.json()["error"];
        (reply.status, error["code"].clone(), error["message"].clone())
    };
    let expected = (401, json!(16), json!("etcdserver: invalid auth token"));
    quorate[0].client().enable_auth().await;
    for route in ["/v3/lease/keepalive", "/v3/maintenance/snapshot"] {
        assert_eq!(refusal(&quorate, route).await, expected, "{route}");
    }
    for (release, etcd) in &etcds {
        etcd[0].client().enable_auth().await;
        assert_eq!(refusal(etcd, "/v3/lease/keepalive").await, expected, "{release:?}");
        // etcd 3.5 has another code and text for a snapshot that it refuses.
        if *release > Release::V3_5 {
            assert_eq!(refusal(etcd, "/v3/maintenance/snapshot").await, expected, "{release:?}");
        }
    }
}

/// Spellings that the JSON parser of etcd's own 3.4 and 3.5 releases takes, though Debian's build has another.
#[tokio::test]
async fn base64_may_be_broken_into_lines() {
    let cluster = Plan::new(programs::quorate(), 1).start().await;
    let reply =
        cluster[0].endpoint.post("/v3/kv/put", json!({"key": "a2V5\n", "value": "b25l\r\ndHdv"})).await;
    assert_eq!(reply.status, 200, "{reply:?}");
    assert_eq!(cluster[0].client().value("key").await.unwrap(), "onetwo");
}

fn learn(requests: &mut Requests, answer: &Value) {
    let number = |value: &Value| value.as_str().map(|text| text.parse::<i64>().unwrap());
    requests.revision = number(&answer["header"]["revision"]).unwrap_or(requests.revision);
    let leader = &answer["leader"];
    if let (Some(key), Some(revision), Some(lease)) =
        (leader["key"].as_str(), number(&leader["rev"]), number(&leader["lease"]))
    {
        requests.leader = (STANDARD.decode(key).unwrap(), revision, lease);
    }
}

async fn post(endpoint: &Endpoint, prefix: &str, route: &str, body: &str) -> (u16, Value) {
    let reply = endpoint.post(&format!("{prefix}{route}"), body).await;
    (reply.status, normalised(reply.json()))
}

/// The answer to `create`, and the event of `put`.
async fn watch(endpoint: &Endpoint, prefix: &str, create: &str, put: &str) -> [Value; 2] {
    let mut lines = endpoint.stream("POST", &format!("{prefix}watch"), create).await.unwrap();
    let created = lines.next().await.unwrap();
    assert_eq!(post(endpoint, prefix, "kv/put", put).await.0, 200);
    [created, lines.next().await.unwrap()].map(normalised)
}

/// etcd 3.7 mostly leaves them out of an answer to `keys_only`. The differential test has the exact rule.
fn hide_leases_of_bare_keys(answer: &mut Value) {
    match answer {
        Value::Array(items) => items.iter_mut().for_each(hide_leases_of_bare_keys),
        Value::Object(fields) => {
            if fields.contains_key("mod_revision") && !fields.contains_key("value") {
                fields.remove("lease");
            }
            fields.values_mut().for_each(hide_leases_of_bare_keys);
        }
        _ => {}
    }
}

/// Without what belongs to one cluster, to the clock or to a parser, and what has no order.
fn normalised(mut answer: Value) -> Value {
    if let Some(result) = answer.get_mut("result") {
        *result = normalised(result.take());
    }
    let fields = answer.as_object_mut().unwrap();
    if let Some(Value::Object(header)) = fields.get_mut("header") {
        for (_, value) in header.iter_mut().filter(|(name, _)| *name != "revision") {
            *value = value.is_string().into();
        }
    }
    if fields.contains_key("grantedTTL") {
        fields["TTL"] = fields["TTL"].is_string().into();
    }
    for name in ["leases", "keys"] {
        if let Some(Value::Array(items)) = fields.get_mut(name) {
            items.sort_by_key(Value::to_string);
        }
    }
    if let Some(Value::String(message)) = fields.get("message").cloned() {
        // Only etcd's older gateway repeats the message there.
        assert!(fields.remove("error").is_none_or(|error| error == message));
        if !SERVER_ERRORS.iter().any(|start| message.starts_with(start)) {
            fields["message"] = "bad JSON".into();
        }
    }
    answer
}
