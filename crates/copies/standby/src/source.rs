//! Choosing a member of the source, and asking it about revisions.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesUnordered};
use quorate_client::{Access, Error, EtcdError, Member};
use quorate_machine::{Ancestor, Role};
use quorate_net::Endpoint;
use quorate_proto::{
    etcdserverpb::{RangeRequest, RangeResponse},
    quoratepb::StandingResponse,
};
use quorate_store::Revision;
use tokio::time::timeout;

use crate::problem::Problem;

pub(crate) const GREETING_LIMIT: Duration = Duration::from_secs(3);
/// As a key it is the first there can be, and as a range's end it means "no end".
pub(crate) const ZERO: Bytes = Bytes::from_static(&[0]);

/// The cluster to follow.
#[derive(Clone)]
pub struct Source {
    pub urls: Vec<Endpoint>,
    pub access: Access,
}

/// One member of the source, as it was when the connection was made.
pub(crate) struct Link {
    pub(crate) member: Member,
    pub(crate) standing: StandingResponse,
}

/// The source at some instant.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) revision: Revision,
    pub(crate) ancestor: Ancestor,
}

impl Source {
    /// The first member that serves with at least this epoch, or else the one with the highest.
    pub(crate) async fn link(&self, epoch: u64) -> Result<Link, Problem> {
        let greet = async |url: &Endpoint| {
            let greeted =
                timeout(GREETING_LIMIT, self.greet(url)).await.unwrap_or(Err(Error::Late(GREETING_LIMIT)));
            let remedy = |error: &Error| match error.is_denial() {
                true => "; give --standby-password-file, or a certificate, of a user with the root role",
                false => "",
            };
            greeted.map_err(|error| format!("{url}: {error}{}", remedy(&error)))
        };
        let mut greetings: FuturesUnordered<_> = self.urls.iter().map(greet).collect();
        let (mut others, mut failures) = (Vec::new(), Vec::new());
        while let Some(greeted) = greetings.next().await {
            match greeted {
                Ok(link) if link.serves() && link.standing.epoch >= epoch => return Ok(link),
                Ok(link) => others.push(link),
                Err(failure) => failures.push(failure),
            }
        }
        failures.sort();
        others
            .into_iter()
            .max_by_key(|link| link.standing.epoch)
            .ok_or_else(|| Problem::Unreachable(failures.join(", ")))
    }

    pub(crate) async fn connect(&self, url: &Endpoint) -> Result<Link, Error> {
        let member = Member::connect(url, &self.access).await?.requiring_leader();
        Ok(Link { standing: member.standing().await?, member })
    }

    async fn greet(&self, url: &Endpoint) -> Result<Link, Error> {
        let link = self.connect(url).await?;
        // A learner, or a member that is cut off, fails here.
        if link.serves() {
            link.head().await?;
        }
        Ok(link)
    }
}

impl Link {
    fn serves(&self) -> bool {
        matches!(self.standing.role(), Role::Primary | Role::Standby)
    }

    /// With all that the source has acknowledged. Afterwards this member has applied that much.
    pub(crate) async fn head(&self) -> Result<Head, Error> {
        self.head_by(RangeRequest { key: ZERO, count_only: true, ..RangeRequest::default() }).await
    }

    /// What this member has applied, which it tells behind a fence too.
    pub(crate) async fn own_head(&self) -> Result<Head, Error> {
        self.head_by(RangeRequest { count_only: true, ..range(ZERO, Bytes::new(), Revision(0)) }).await
    }

    async fn head_by(&self, request: RangeRequest) -> Result<Head, Error> {
        let header = self.member.call(request).await?.header.unwrap_or_default();
        let StandingResponse { epoch, birth, .. } = self.standing;
        let ancestor = Ancestor { cluster_id: header.cluster_id, epoch, term: header.raft_term, birth };
        Ok(Head { revision: Revision(header.revision), ancestor })
    }

    /// `None` where the revision has been compacted.
    pub(crate) async fn read(&self, request: RangeRequest) -> Result<Option<RangeResponse>, Error> {
        match self.member.call(request).await {
            Err(error) if error.is(EtcdError::Compacted) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The oldest revision from `low` to `high` that can be read, or `high`. No call of etcd's tells it cheaply.
    pub(crate) async fn oldest_readable(
        &self,
        mut low: Revision,
        mut high: Revision,
    ) -> Result<Revision, Error> {
        let mut tried = low;
        while low < high {
            match self.read(RangeRequest { count_only: true, ..range(ZERO, Bytes::new(), tried) }).await? {
                Some(_) => high = tried,
                None => low = tried.next(),
            }
            tried = Revision(low.0.midpoint(high.0));
        }
        Ok(low)
    }
}

/// From the member's own copy.
pub(crate) fn range(key: Bytes, range_end: Bytes, revision: Revision) -> RangeRequest {
    RangeRequest { key, range_end, revision: revision.0, serializable: true, ..RangeRequest::default() }
}
