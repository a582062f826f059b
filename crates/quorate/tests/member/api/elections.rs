//! The Election service.

use quorate_harness::{Client, Code, Status, request};
use quorate_proto::{etcdserverpb::LeaseRevokeRequest, v3electionpb::*};
use tokio::task::JoinHandle;

use crate::{
    api::locks::{grant, queue_becomes},
    support::{assert_refused, plan, single_member, text},
};

fn campaign(
    client: &Client,
    lease: i64,
    value: &'static str,
) -> JoinHandle<Result<CampaignResponse, Status>> {
    let (client, request) =
        (client.clone(), CampaignRequest { name: "name".into(), lease, value: value.into() });
    tokio::spawn(async move { client.try_call(request).await })
}

fn proclaim(leader: &Option<LeaderKey>, value: &'static str) -> ProclaimRequest {
    ProclaimRequest { leader: leader.clone(), value: value.into() }
}

fn describe(response: LeaderResponse) -> String {
    let kv = response.kv.unwrap();
    format!("{}={}", text(&kv.key), text(&kv.value))
}

#[tokio::test]
async fn an_observer_sees_each_leader_and_each_value() {
    let cluster = plan(3).start().await;
    let [first, second, onlooker] = [0, 1, 2].map(|index| cluster[index].client());
    let who_leads = async || onlooker.try_call(LeaderRequest { name: "name".into() }).await.map(describe);
    assert_refused(who_leads().await, Code::Unknown, "election: no leader");
    grant(&first, 1..=2).await;

    let leader = campaign(&first, 2, "a").await.unwrap().unwrap().leader;
    assert_eq!(leader, Some(LeaderKey { name: "name".into(), key: "name/2".into(), rev: 2, lease: 2 }));
    let mut observer = onlooker.observe("name").await;
    assert_eq!(describe(observer.next().await), "name/2=a");
    let successor = campaign(&second, 1, "d");
    queue_becomes(&first, &["name/1", "name/2"]).await;

    first.call(proclaim(&leader, "b")).await;
    assert_eq!(campaign(&first, 2, "c").await.unwrap().unwrap().leader, leader, "it may campaign again");
    assert_eq!(who_leads().await.unwrap(), "name/2=c");
    first.call(ResignRequest { leader: leader.clone() }).await;
    assert_eq!(successor.await.unwrap().unwrap().leader.unwrap().key, "name/1");
    assert_refused(first.try_call(proclaim(&leader, "late")).await, Code::Unknown, "election: not leader");
    for expected in ["name/2=b", "name/2=c", "name/1=d"] {
        assert_eq!(describe(observer.next().await), expected);
    }

    first.call(LeaseRevokeRequest { id: 1 }).await;
    first.call(request::compact(first.revision().await)).await;
    campaign(&first, 2, "e").await.unwrap().unwrap();
    assert_eq!(describe(observer.next().await), "name/2=e");
    first.call(ResignRequest { leader }).await;
    assert_eq!(who_leads().await.unwrap(), "name/2=e", "an earlier term's key resigns nothing");
}

#[tokio::test]
async fn a_candidate_that_has_gone_or_lost_its_lease_is_never_elected() {
    let (_cluster, client) = single_member().await;
    grant(&client, 1..=3).await;
    campaign(&client, 1, "a").await.unwrap().unwrap();
    let (expiring, leaving) = (campaign(&client, 2, "b"), campaign(&client, 3, "c"));
    queue_becomes(&client, &["name/1", "name/2", "name/3"]).await;
    leaving.abort();
    client.call(LeaseRevokeRequest { id: 2 }).await;
    queue_becomes(&client, &["name/1"]).await;
    assert_refused(expiring.await.unwrap(), Code::Unknown, "election: not leader");
}
