//! Posts one seeded sequence of JSON requests to quorate and to real etcd 3.5, and compares statuses and parsed bodies.

mod requests;
mod spelling;

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use fastrand::Rng;
use quorate_harness::{Endpoint, Plan, setting};
use serde_json::{Value, json};

use self::{
    requests::Requests,
    spelling::{print, spell, spoil},
};
use crate::programs;

const DEFAULT_STEPS: u64 = 1500;
/// Every route that is drawn, the three old ones included.
const ROUTES: usize = 19;
/// Errors that do not begin so are a JSON parser's own words.
const SERVER_ERRORS: [&str; 4] = ["etcdserver: ", "election: ", "\"leader\" field", "Not Found"];

#[tokio::test]
async fn json_is_answered_as_etcd_answers_it() {
    let seed = setting("QUORATE_TEST_SEED").unwrap_or(1);
    let steps = setting("QUORATE_TEST_STEPS").unwrap_or(DEFAULT_STEPS);
    println!("QUORATE_TEST_SEED={seed} QUORATE_TEST_STEPS={steps}");
    let start = |server| Plan::new(server, 1).flag("unsafe-no-fsync", true).start();
    let (etcd, quorate) = tokio::join!(start(programs::etcd()), start(programs::quorate()));
    let (etcd, quorate) = (&etcd[0].endpoint, &quorate[0].endpoint);
    let mut requests = Requests { rng: Rng::with_seed(seed), revision: 1, leader: (b"none".into(), 1, 1) };
    let (mut rng, mut served, mut statuses) = (Rng::with_seed(!seed), BTreeSet::new(), BTreeSet::new());

    for step in 0..steps {
        let prefix = rng.choice(["/v3/", "/v3beta/", "/v3alpha/"]).unwrap();
        // etcd 3.5 has dropped the oldest prefix.
        let etcd_prefix = if prefix == "/v3alpha/" { "/v3/" } else { prefix };
        if step % 50 == 49 {
            let (create, put) = requests.watch();
            let [create, put] = [create, put].map(|request| print(&spell(&request, &mut rng), &mut rng));
            let (expected, actual) =
                tokio::join!(watch(etcd, etcd_prefix, &create, &put), watch(quorate, prefix, &create, &put));
            assert_eq!(actual, expected, "step {step}: {create} and {put}");
            requests.revision += 1;
            continue;
        }
        let (route, request) = requests.next();
        // etcd answers a stream that begins with bad JSON with silence.
        let body = match rng.u8(..8) {
            0 if route != "lease/keepalive" => spoil(&request, &mut rng),
            _ => print(&spell(&request, &mut rng), &mut rng),
        };
        let (expected, actual) =
            tokio::join!(post(etcd, etcd_prefix, route, &body), post(quorate, prefix, route, &body));
        assert_eq!(actual, expected, "step {step}: {prefix}{route} {body}");
        let (status, answer) = expected;
        learn(&mut requests, &answer);
        served.extend((status == 200).then_some(route));
        statuses.insert(status);
    }
    if steps >= DEFAULT_STEPS {
        assert_eq!(served.len(), ROUTES, "{served:?}");
        assert_eq!(statuses, [200, 400, 404, 500].into());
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
