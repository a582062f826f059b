//! `/v2/stats`.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant, SystemTime},
};

use http::{StatusCode, request::Parts};
use quorate_machine::{MemberId, v2::Action};
use serde_json::{Map, Value, json};

use super::{api::V2Api, error::Error, render, request::allow};
use crate::http::{Response, json_line};

pub(super) fn store(api: &V2Api, head: &Parts) -> Result<Response, Error> {
    allow(head, "GET")?;
    let (counts, store) = (&api.local.counts, api.node.state().v2);
    let mut stats =
        json!({"getsSuccess": counts.gets_found.load(Relaxed), "getsFail": counts.gets_failed.load(Relaxed)});
    for (name, action) in [
        ("sets", Action::Set),
        ("delete", Action::Delete),
        ("update", Action::Update),
        ("create", Action::Create),
        ("compareAndSwap", Action::CompareAndSwap),
        ("compareAndDelete", Action::CompareAndDelete),
    ] {
        stats[format!("{name}Success")] = store.tally(action).succeeded.into();
        stats[format!("{name}Fail")] = store.tally(action).failed.into();
    }
    stats["expireCount"] = store.tally(Action::Expire).succeeded.into();
    stats["watchers"] = counts.waits().into();
    Ok(json_line(StatusCode::OK, stats))
}

pub(super) fn member(api: &V2Api, head: &Parts) -> Result<Response, Error> {
    allow(head, "GET")?;
    let (id, leader, appends) =
        (api.node.member_id(), api.node.leadership().borrow().leader, api.node.append_stats());
    let led_for = leader.and(appends.leader_since.as_ref()).map_or(Duration::ZERO, Instant::elapsed);
    let mut stats = json!({
        "name": api.node.state().members.get(id).map_or("", |member| &member.name),
        "id": id.to_string(),
        "state": if leader == Some(id) { "StateLeader" } else { "StateFollower" },
        "startTime": time(api.local.counts.started),
        "leaderInfo": {
            "leader": leader.map(|leader| leader.to_string()).unwrap_or_default(),
            "uptime": go_duration(led_for),
            "startTime": time(SystemTime::now() - led_for),
        },
    });
    for (direction, flow) in [("recv", &appends.received), ("send", &appends.sent)] {
        stats[format!("{direction}AppendRequestCnt")] = flow.count.into();
        if let Some((calls, bytes)) = flow.rates() {
            stats[format!("{direction}PkgRate")] = calls.into();
            stats[format!("{direction}BandwidthRate")] = bytes.into();
        }
    }
    Ok(json_line(StatusCode::OK, stats))
}

pub(super) fn leader(api: &V2Api, head: &Parts) -> Result<Response, Error> {
    allow(head, "GET")?;
    let id = api.node.member_id();
    if api.node.leadership().borrow().leader != Some(id) {
        return Err(Error::Message(StatusCode::FORBIDDEN, "not current leader".into()));
    }
    let (members, appends) = (api.node.state().members, api.node.append_stats());
    let show = |follower: MemberId| {
        let trips = appends.followers.get(&follower).copied().unwrap_or_default();
        let latency = json!({
            "current": trips.latest_ms,
            "average": trips.mean_ms,
            "standardDeviation": trips.standard_deviation_ms(),
            "minimum": trips.least_ms,
            "maximum": trips.most_ms,
        });
        (
            follower.to_string(),
            json!({"latency": latency, "counts": {"fail": trips.failed, "success": trips.answered}}),
        )
    };
    let others = members.list.iter().map(|member| MemberId(member.id)).filter(|other| *other != id);
    Ok(json_line(
        StatusCode::OK,
        json!({"leader": id.to_string(), "followers": Map::from_iter(others.map(show))}),
    ))
}

fn time(time: SystemTime) -> Value {
    render::time(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64)
}

fn go_duration(duration: Duration) -> String {
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    let seconds = (duration.as_millis() % 60_000) as f64 / 1000.0;
    match (hours, minutes) {
        (0, 0) => format!("{seconds}s"),
        (0, _) => format!("{minutes}m{seconds}s"),
        _ => format!("{hours}h{minutes}m{seconds}s"),
    }
}
