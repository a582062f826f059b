//! etcd's v3 discovery: founders register in another cluster, and the first so many are the members.

use quorate_client::{Access, Login, Member};
use quorate_config::{Registry, parse_members};
use quorate_lifecycle::{InitialCluster, Settings};
use quorate_net::{Dialer, Endpoint};
use quorate_proto::{
    etcdserverpb::{PutRequest, RangeRequest},
    mvccpb::KeyValue,
};

use super::retry::{Obstacle, persist};
use crate::Failure;

pub(super) async fn register(registry: &Registry, settings: &Settings) -> Result<InitialCluster, Failure> {
    let Registry { urls, token, tls, user, password } = registry.clone();
    let login = (!user.is_empty()).then_some(Login { user, password });
    let access = Access { dialer: Dialer::for_client(tls)?, login };
    let (pairs, size) = persist(&settings.waiting, "discover the founders", &urls, async |url| {
        ask(url, &access, &token, settings).await
    })
    .await?;
    let members = parse_members(&pairs)
        .map_err(|error| format!("the discovery service holds a bad record: {error}"))?;
    // They would be taken for one member, and each would found a cluster as that one.
    if members.len() < size {
        return Err(format!(
            "two founders have the same --name in {:?}; give each its own, and start all with a new --discovery-token", pairs.join(",")
        )
        .into());
    }
    Ok(InitialCluster { members, token, existing: false })
}

/// Returns the founders' pairs of `NAME=URL` and their number, once all are there.
async fn ask(
    url: &Endpoint,
    access: &Access,
    token: &str,
    settings: &Settings,
) -> Result<(Vec<String>, usize), Obstacle> {
    let judge =
        |error| Obstacle::of(&error, "give --discovery-user and --discovery-password, or --discovery-cert");
    let service = Member::connect(url, access).await.map_err(judge)?;
    let read = async |key: String, range_end: String| {
        let range = RangeRequest { key: key.into(), range_end: range_end.into(), ..RangeRequest::default() };
        service.call(range).await.map(|found| found.kvs).map_err(judge)
    };
    let (size_key, folder) =
        (format!("/_etcd/registry/{token}/_config/size"), format!("/_etcd/registry/{token}/members"));
    let size = read(size_key.clone(), String::new()).await?.pop();
    let size = size
        .and_then(|size| String::from_utf8_lossy(&size.value).parse().ok())
        .filter(|size: &usize| *size > 0);
    let size = size.ok_or_else(|| {
        Obstacle::Lasting(format!("it has no size for this cluster; put one at {size_key:?}"))
    })?;

    let own_key = format!("{folder}/{:x}", InitialCluster::member_id(&settings.peer_urls, token));
    let own_value =
        Vec::from_iter(settings.peer_urls.iter().map(|url| format!("{}={url}", settings.name))).join(",");
    let is_namesake = |record: &KeyValue| {
        record.key != own_key && record.value.starts_with(format!("{}=", settings.name).as_bytes())
    };
    loop {
        let mut founders = read(format!("{folder}/"), format!("{folder}0")).await?;
        founders.sort_by_key(|record| record.create_revision);
        founders.truncate(size);
        let is_registered = founders.iter().any(|record| record.key == own_key && record.value == own_value);
        match (is_registered, founders.len()) {
            (true, count) if count == size => {
                let values =
                    Vec::from_iter(founders.iter().map(|record| String::from_utf8_lossy(&record.value)));
                return Ok((values.join(",").split(',').map(str::to_owned).collect(), size));
            }
            (true, count) => return Err(Obstacle::Passing(format!("{count} of {size} have registered"))),
            (false, count) if count == size => {
                return Err(Obstacle::Lasting(
                    "the cluster is full; to add this member to it, use --join".into(),
                ));
            }
            (false, _) if founders.iter().any(is_namesake) => {
                return Err(Obstacle::Lasting(format!(
                    "a founder at another address is called {:?}; give another --name, or delete its key in {folder:?}",
                    settings.name
                )));
            }
            (false, _) => {
                let put = PutRequest {
                    key: own_key.clone().into(),
                    value: own_value.clone().into(),
                    ..PutRequest::default()
                };
                service.call(put).await.map_err(judge)?;
            }
        }
    }
}
