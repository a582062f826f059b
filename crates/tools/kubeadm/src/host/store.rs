//! Calls to the members, whether etcd or quorate, with the certificate that kubeadm itself uses for them.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use quorate_client::{Access, Member};
use quorate_etcd_files::SnapshotFile;
use quorate_net::{ClientFiles, Dialer};
use quorate_proto::{
    etcdserverpb::{RangeRequest, SnapshotRequest},
    quoratepb::StandingResponse,
};
use tokio::time::{Instant, timeout};

use super::{
    files,
    progress::{require, say},
};
use crate::{
    error::{Context, Result, refuse},
    plan::{Goal, Manifest, Plan},
};

/// A member that is starting may take a connection and not answer.
const GREETING_TIME: Duration = Duration::from_secs(3);

pub(crate) struct Store(Access);

impl Store {
    pub(crate) fn new(manifest: &Manifest) -> Result<Self> {
        let Some(authority) = &manifest.config.client_tls.trusted_ca_file else {
            return refuse("etcd.yaml lacks the --trusted-ca-file that kubeadm gives it; put that back");
        };
        Self::trusting(&manifest.on_host(authority)?)
    }

    pub(crate) fn trusting(authority: &Path) -> Result<Self> {
        let beside = |name| (name, Some(authority.with_file_name(name)));
        let files = ClientFiles {
            certificate: beside("healthcheck-client.crt"),
            key: beside("healthcheck-client.key"),
            authorities: ("trusted-ca-file", Some(authority.into())),
        };
        Ok(Self(Access {
            dialer: Dialer::for_client(files).cannot("load kubeadm's certificates")?,
            login: None,
        }))
    }

    /// Connects to a member and asks for its role, which needs no quorum. The connection then knows whether it is to
    /// etcd or quorate.
    pub(crate) async fn greet(&self, url: &str) -> Result<(Member, StandingResponse)> {
        let action = format!("call the member at {url}");
        let endpoint = url.parse().cannot(&action)?;
        let greet = async {
            let member = Member::connect(&endpoint, &self.0).await?;
            member.standing().await.map(|standing| (member, standing))
        };
        timeout(GREETING_TIME, greet).await.cannot(&action)?.cannot(&action)
    }

    /// A member of the product that the goal leads to, once it answers a read that needs a quorum.
    pub(crate) async fn serving(&self, url: &str, goal: Goal) -> Result<Member> {
        let (member, _) = self.greet(url).await?;
        let wrong = if member.is_etcd() { "etcd answers there" } else { "quorate answers there" };
        require(member.is_etcd() == (goal == Goal::Revert), wrong)?;
        revision(&member).await.map(|_| member)
    }
}

/// The store's revision, by a linearizable read.
pub(crate) async fn revision(member: &Member) -> Result<i64> {
    let answer = member.call(RangeRequest { key: "health".into(), ..Default::default() }).await;
    Ok(answer.cannot(&format!("read from {}", member.url()))?.header.unwrap_or_default().revision)
}

pub(crate) struct Snapshot {
    pub(crate) path: PathBuf,
    pub(crate) revision: i64,
}

/// The file appears only when it is whole, checked and synced. Only its owner can read it, since it holds Secrets.
pub(crate) async fn save_snapshot(member: &Member, plan: &Plan, purpose: &str) -> Result<Snapshot> {
    // The masters may share the folder.
    let (folder, node) = (&plan.snapshot_dir, &plan.own.node);
    let path = folder.join(format!("{purpose}-{node}-{}.db", files::timestamp()));
    files::create_folder(folder)?;
    let mut file = files::draft(&folder.join(format!("{node}.unfinished")))?;
    let action = format!("take a snapshot of {}", member.url());
    let mut pieces = member.open(SnapshotRequest {}).await.cannot(&action)?;
    let mut reported = Instant::now();
    while let Some(piece) = pieces.next().await.cannot(&action)? {
        file.write_all(&piece.blob).cannot_at("write", &path)?;
        if reported.elapsed() > Duration::from_secs(5) {
            say(format!("  {} MiB of the snapshot are left", piece.remaining_bytes >> 20));
            reported = Instant::now();
        }
    }
    let saved = SnapshotFile::open(file.reopen().cannot_at("read", &path)?, &path).cannot(&action)?;
    require(saved.has_digest, "the snapshot was cut off")?;
    files::persist(file, &path)?;
    say(format!("Saved revision {} in {}.", saved.revision.0, path.display()));
    Ok(Snapshot { path, revision: saved.revision.0 })
}

/// Whether anything takes connections at a member's URL.
pub(crate) async fn is_listening(url: &str) -> bool {
    let address = url.trim_start_matches("https://");
    matches!(timeout(GREETING_TIME, tokio::net::TcpStream::connect(address)).await, Ok(Ok(_)))
}
