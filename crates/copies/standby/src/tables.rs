//! Copying what the source does not stream: its leases, its compaction, its users and its v2 store.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use quorate_client::{Code, Error};
use quorate_machine::{Effects, Grant, Move, Tables};
use quorate_proto::{
    etcdserverpb::{
        AuthRoleListRequest, AuthStatusRequest, AuthUserListRequest, LeaseLeasesRequest,
        LeaseTimeToLiveRequest,
    },
    quoratepb::TablesRequest,
};
use quorate_store::{LeaseId, Revision};
use tokio::time::Instant;

use crate::{leader::Leader, problem::Problem, source::Link};

const LOOKUPS_AT_ONCE: usize = 64;
const LEASES_IN_AN_ENTRY: usize = 50_000;
/// etcd 3.4 does not tell when a password or a permission has changed.
const BLIND_AUTH_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Care {
    Routine,
    /// Trusts nothing that was copied before.
    BeforeFence,
    /// Writers are waiting, so nothing may take long.
    BehindFence,
}

/// What has been copied over one link.
#[derive(Default)]
pub(crate) struct Seen {
    version: Bytes,
    auth_at: Option<Instant>,
}

impl Leader<'_> {
    /// Returns how long the list of leases took to come.
    pub(crate) async fn copy_tables(
        &self,
        link: &Link,
        seen: &mut Seen,
        care: Care,
    ) -> Result<Duration, Problem> {
        let tables = match link.member.is_etcd() {
            true => self.etcds_tables(link, seen, care).await?,
            false => quorates_tables(link, seen).await?,
        };
        let (ours, revision) = {
            let keys = self.node.state().keys;
            (keys.compacted().max(Revision(1)), keys.revision())
        };
        let compacted = Some(link.oldest_readable(ours, revision).await?.0).filter(|theirs| *theirs > ours.0);
        if tables.is_some() || compacted.is_some() {
            self.log(Move::Copy(Effects {
                compacted,
                tables: tables.unwrap_or_default(),
                ..Effects::default()
            }))
            .await?;
        }
        self.copy_leases(link, care).await
    }

    pub(crate) async fn look_up_new_leases(
        &self,
        link: &Link,
        named: BTreeSet<LeaseId>,
    ) -> Result<Vec<Grant>, Problem> {
        if named.is_empty() {
            return Ok(Vec::new());
        }
        let (leases, _) = self.node.leases();
        let new =
            named.into_iter().filter(move |id| leases.info(*id).is_none()).map(LeaseId::to_wire).collect();
        Ok(look_up(link, new).await?)
    }

    async fn copy_leases(&self, link: &Link, care: Care) -> Result<Duration, Problem> {
        // Ours first, so that one which is granted meanwhile is not taken for one that has ended.
        let ours = self.node.leases().0.grants();
        let ours: BTreeMap<i64, i64> = ours.into_iter().map(|grant| (grant.id, grant.ttl_seconds)).collect();
        let began = Instant::now();
        let listed = link.member.call(LeaseLeasesRequest {}).await?.leases;
        let (theirs, took): (BTreeSet<i64>, _) =
            (listed.iter().map(|lease| lease.id).collect(), began.elapsed());

        // An id can be revoked and granted again with another TTL between two lists.
        let doubtful =
            theirs.iter().copied().filter(|id| care == Care::BeforeFence || !ours.contains_key(id));
        let mut news = look_up(link, doubtful.collect()).await?;
        news.retain(|grant| grant.ttl_seconds > 0 && ours.get(&grant.id) != Some(&grant.ttl_seconds));
        for leases in news.chunks(LEASES_IN_AN_ENTRY) {
            self.log(Move::Copy(Effects { leases: leases.into(), ..Effects::default() })).await?;
        }
        let ended: Vec<i64> = ours.into_keys().filter(|id| !theirs.contains(id)).collect();
        for ended in ended.chunks(LEASES_IN_AN_ENTRY) {
            self.log(Move::Copy(Effects { ended_leases: ended.into(), ..Effects::default() })).await?;
        }
        Ok(took)
    }

    /// etcd gives out password hashes only in a snapshot.
    async fn etcds_tables(
        &self,
        link: &Link,
        seen: &mut Seen,
        care: Care,
    ) -> Result<Option<Tables>, Problem> {
        let ours = self.node.auth();
        let has_changed = match link.member.call(AuthStatusRequest {}).await {
            Err(error) if error.code() == Some(Code::UNIMPLEMENTED) => {
                let users = link.member.call(AuthUserListRequest {}).await?.users;
                let roles = link.member.call(AuthRoleListRequest {}).await?.roles;
                let is_due = match care {
                    Care::Routine => {
                        seen.auth_at.get_or_insert_with(Instant::now).elapsed() > BLIND_AUTH_INTERVAL
                    }
                    Care::BeforeFence => true,
                    Care::BehindFence => false,
                };
                (is_due && !(users.is_empty() && roles.is_empty()))
                    || (users, roles) != (ours.user_names(), ours.role_names())
            }
            theirs => {
                let theirs = theirs?;
                (theirs.enabled, theirs.auth_revision.max(1)) != (ours.is_enabled(), ours.revision())
            }
        };
        if !has_changed {
            return Ok(None);
        }
        if care == Care::BehindFence {
            return Err(Problem::Other("the source's users or roles have just changed; try again".into()));
        }
        let tables = self.download(link).await?.tables().clone();
        seen.auth_at = Some(Instant::now());
        Ok(Some(tables))
    }
}

async fn quorates_tables(link: &Link, seen: &mut Seen) -> Result<Option<Tables>, Problem> {
    let answer = link.member.call(TablesRequest { known: seen.version.clone() }).await?;
    seen.version = Bytes::copy_from_slice(&answer.version);
    let unreadable = |error| Problem::Other(format!("the source's users cannot be read: {error}"));
    answer.tables.map(|tables| Tables::decode(tables).map_err(unreadable)).transpose()
}

/// A lease that has ended gets a TTL of 0.
async fn look_up(link: &Link, ids: Vec<i64>) -> Result<Vec<Grant>, Error> {
    let look_up = async |id: i64| {
        let answer = link.member.call(LeaseTimeToLiveRequest { id, keys: false }).await?;
        Ok(Grant { id, ttl_seconds: answer.granted_ttl })
    };
    stream::iter(ids).map(look_up).buffered(LOOKUPS_AT_ONCE).try_collect().await
}
