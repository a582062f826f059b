//! `--join`: having the cluster list this member, which then starts as one that `etcdctl member add` has added.

use std::time::Duration;

use quorate_client::{Access, Code, Error, Member};
use quorate_cluster::{InitialCluster, Occupant, Settings, check_peer_port};
use quorate_config::{Config, Entry};
use quorate_net::{Dialer, Endpoint, Tls};
use quorate_proto::{etcdserverpb::MemberListRequest, quoratepb::JoinRequest};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use crate::{Failure, auth::login};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);
const GREETING_LIMIT: Duration = Duration::from_secs(3);

enum Obstacle {
    Passing(String),
    Lasting(String),
}

/// Waits for as long as it takes. It calls nobody for a member that has data.
pub async fn join(config: &Config, settings: &mut Settings, tls: Option<Tls>) -> Result<(), Failure> {
    let Entry::Join { urls, user, password_file } = &config.entry else { return Ok(()) };
    // Whatever becomes of its data, it founds no cluster.
    settings.initial_cluster.iter_mut().for_each(|flags| flags.existing = true);
    if settings.seed.is_some() || !matches!(Occupant::of(settings), Ok(None)) {
        return Ok(());
    }
    let access = Access { dialer: Dialer::new(tls), login: login("join", user, password_file.as_deref())? };
    let mut next_complaint = Instant::now();
    loop {
        let mut obstacles = Vec::new();
        for url in urls {
            match ask(url, &access, settings).await {
                Ok(cluster) => {
                    info!(through = %url, "joining the cluster");
                    settings.initial_cluster = Ok(cluster);
                    return Ok(());
                }
                Err(Obstacle::Passing(obstacle)) => obstacles.push(format!("{url}: {obstacle}")),
                Err(Obstacle::Lasting(obstacle)) => {
                    return Err(format!("cannot join through {url}: {obstacle}").into());
                }
            }
        }
        if Instant::now() >= next_complaint {
            warn!(?obstacles, "waiting to join the cluster");
            next_complaint = Instant::now() + COMPLAINT_INTERVAL;
        }
        sleep(RETRY_INTERVAL).await;
    }
}

async fn ask(url: &Endpoint, access: &Access, settings: &Settings) -> Result<InitialCluster, Obstacle> {
    let list = async {
        let member = Member::connect(url, access).await?.requiring_leader();
        member.call(MemberListRequest { linearizable: true }).await.map(|list| (member, list.members))
    };
    let (member, listed) = timeout(GREETING_LIMIT, list).await.unwrap_or(Err(Error::Late(GREETING_LIMIT)))?;
    let peer_urls: Vec<String> = settings.peer_urls.iter().map(Endpoint::to_string).collect();
    let others: Vec<_> = listed.iter().filter(|other| other.peer_ur_ls != peer_urls).collect();
    // Before it is listed, so that one which may not join leaves no trace.
    if !others.is_empty() {
        check_peers(&settings.dialer, others.iter().flat_map(|other| &other.peer_ur_ls).collect()).await?;
    }
    member.call(JoinRequest { name: settings.name.clone(), peer_urls }).await?;

    let parse = |urls: &[String]| urls.iter().filter_map(|url| url.parse().ok()).collect();
    let others = others.iter().map(|other| (format!("{:x}", other.id), parse(&other.peer_ur_ls)));
    let members = others.chain([(settings.name.clone(), settings.peer_urls.clone())]).collect();
    Ok(InitialCluster { members, token: String::new(), existing: true })
}

async fn check_peers(dialer: &Dialer, urls: Vec<&String>) -> Result<(), Obstacle> {
    let check =
        async |url: &&String| check_peer_port(dialer, url).await.map_err(|error| format!("{url}: {error}"));
    let checks = urls.iter().map(|url| Box::pin(check(url)));
    match futures_util::future::select_ok(checks).await {
        Ok(_) => Ok(()),
        Err(last) => Err(Obstacle::Passing(format!(
            "no member lets this one in at its peer port ({last}); if they have peer certificates, give \
             --peer-cert-file, --peer-key-file and --peer-trusted-ca-file"
        ))),
    }
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        let text = error.to_string();
        match (error.code(), text.strip_prefix("quorate: ")) {
            _ if error.is_denial() || error.says("invalid user ID or password") => Self::Lasting(format!(
                "{text}; give --join-password-file, or a --client-cert-file, of a user with the root role"
            )),
            (Some(Code::FAILED_PRECONDITION), Some(reason)) if !reason.ends_with("try again") => {
                Self::Lasting(reason.into())
            }
            _ => Self::Passing(text),
        }
    }
}
