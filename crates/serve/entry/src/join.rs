//! `--join`: having the cluster list this member, which then starts as one that `etcdctl member add` has added.

use std::time::Duration;

use quorate_client::{Access, Code, Error, Member};
use quorate_lifecycle::{InitialCluster, Settings, check_peer_port};
use quorate_net::{Dialer, Endpoint};
use quorate_proto::{
    etcdserverpb::{self, MemberListRequest},
    quoratepb::JoinRequest,
};
use tokio::time::timeout;
use tracing::info;

use super::retry::{Obstacle, persist};
use crate::Failure;

const GREETING_LIMIT: Duration = Duration::from_secs(3);

pub(super) async fn join(
    urls: &[Endpoint],
    access: &Access,
    settings: &Settings,
) -> Result<InitialCluster, Failure> {
    let cluster =
        persist(&settings.waiting, "join the cluster", urls, async |url| ask(url, access, settings).await)
            .await?;
    info!("joining the cluster");
    Ok(cluster)
}

async fn ask(url: &Endpoint, access: &Access, settings: &Settings) -> Result<InitialCluster, Obstacle> {
    let list = async {
        let member = Member::connect(url, access).await?.requiring_leader();
        member.call(MemberListRequest { linearizable: true }).await.map(|list| (member, list.members))
    };
    let (member, listed) = timeout(GREETING_LIMIT, list)
        .await
        .unwrap_or(Err(Error::Late(GREETING_LIMIT)))
        .map_err(|error| judge(&error))?;
    let peer_urls: Vec<String> = settings.peer_urls.iter().map(Endpoint::to_string).collect();
    let others: Vec<_> = listed.iter().filter(|other| other.peer_ur_ls != peer_urls).collect();
    // Before it is listed, so that one which may not join leaves no trace.
    if !others.is_empty() {
        check_peers(&settings.dialer, others.iter().flat_map(|other| &other.peer_ur_ls).collect()).await?;
    }
    if let Err(error) = member.call(JoinRequest { name: settings.name.clone(), peer_urls }).await {
        return Err(match judge(&error) {
            // Members that join at the same time can take each other's name or place. So a refusal is final only if
            // the members are still as they were before the call.
            Obstacle::Lasting(_)
                if error.own_reason().is_some() && !is_still_listed(&member, &listed).await =>
            {
                Obstacle::Passing(error.to_string())
            }
            obstacle => obstacle,
        });
    }

    let parse = |urls: &[String]| urls.iter().filter_map(|url| url.parse().ok()).collect();
    let others = others.iter().map(|other| (format!("{:x}", other.id), parse(&other.peer_ur_ls)));
    let members = others.chain([(settings.name.clone(), settings.peer_urls.clone())]).collect();
    Ok(InitialCluster { members, token: String::new(), existing: true })
}

async fn is_still_listed(member: &Member, listed: &[etcdserverpb::Member]) -> bool {
    member.call(MemberListRequest { linearizable: true }).await.is_ok_and(|now| now.members == listed)
}

async fn check_peers(dialer: &Dialer, urls: Vec<&String>) -> Result<(), Obstacle> {
    let check =
        async |url: &&String| check_peer_port(dialer, url).await.map_err(|error| format!("{url}: {error}"));
    let checks = urls.iter().map(|url| Box::pin(check(url)));
    match futures_util::future::select_ok(checks).await {
        Ok(_) => Ok(()),
        Err(last) => Err(Obstacle::Passing(format!(
            "no member lets this one in at its peer port ({last}); they must advertise peer URLs that this \
             machine can reach, and if they have peer certificates, give --peer-cert-file, --peer-key-file and \
             --peer-trusted-ca-file"
        ))),
    }
}

fn judge(error: &Error) -> Obstacle {
    match (error.code(), error.own_reason()) {
        (Some(Code::FAILED_PRECONDITION), Some(reason)) => Obstacle::Lasting(reason.into()),
        _ => Obstacle::of(
            error,
            "give --join-password-file, or a --client-cert-file, of a user with the root role",
        ),
    }
}
