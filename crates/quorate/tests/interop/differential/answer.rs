//! What a server said, without the parts that may differ between two correct servers.

use std::collections::BTreeMap;

use quorate_harness::{Code, Status};
use quorate_proto::{etcdserverpb::*, mvccpb::Event};

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Refused(Code, String),
    Range(RangeResponse),
    Put(PutResponse),
    Delete(DeleteRangeResponse),
    Txn(TxnResponse),
    Compact(CompactionResponse),
    Grant(LeaseGrantResponse),
    Revoke(LeaseRevokeResponse),
    KeepAlive(LeaseKeepAliveResponse),
    TimeToLive(LeaseTimeToLiveResponse),
    Leases(LeaseLeasesResponse),
    /// Responses that carry no events.
    Watch(Vec<WatchResponse>),
    /// By watch id. How they were batched is not kept.
    Events(BTreeMap<i64, Vec<Event>>),
}

impl From<Status> for Answer {
    fn from(status: Status) -> Self {
        Self::Refused(status.code(), status.message().to_owned())
    }
}

impl Answer {
    pub fn normalised(mut self) -> Self {
        match &mut self {
            Self::Range(RangeResponse { header, .. })
            | Self::Put(PutResponse { header, .. })
            | Self::Delete(DeleteRangeResponse { header, .. })
            | Self::Txn(TxnResponse { header, .. })
            | Self::Compact(CompactionResponse { header })
            | Self::Grant(LeaseGrantResponse { header, .. })
            | Self::Revoke(LeaseRevokeResponse { header })
            | Self::KeepAlive(LeaseKeepAliveResponse { header, .. }) => anonymise(header),
            Self::TimeToLive(lease) => {
                anonymise(&mut lease.header);
                lease.keys.sort();
                if (1..=lease.granted_ttl).contains(&lease.ttl) {
                    lease.ttl = lease.granted_ttl;
                }
            }
            Self::Leases(list) => {
                anonymise(&mut list.header);
                list.leases.sort_by_key(|lease| lease.id);
            }
            Self::Watch(responses) => {
                responses.iter_mut().for_each(|response| anonymise(&mut response.header))
            }
            Self::Refused(..) | Self::Events(_) => {}
        }
        self
    }

    /// The store's revision if this is the answer to a write, or else 0.
    pub fn revision(&self) -> i64 {
        match self {
            Self::Put(PutResponse { header, .. })
            | Self::Delete(DeleteRangeResponse { header, .. })
            | Self::Txn(TxnResponse { header, .. })
            | Self::Revoke(LeaseRevokeResponse { header }) => header.unwrap().revision,
            _ => 0,
        }
    }
}

/// Keeps the revision, and of the ids and the term only whether they are there.
fn anonymise(header: &mut Option<ResponseHeader>) {
    if let Some(header) = header {
        for field in [&mut header.cluster_id, &mut header.member_id, &mut header.raft_term] {
            *field = (*field).min(1);
        }
    }
}

/// Both answers around the first place where they differ.
pub fn difference(etcd: &Answer, quorate: &Answer) -> String {
    const CONTEXT_LINES: usize = 25;
    let [etcd, quorate] = [etcd, quorate].map(|answer| format!("{answer:#?}"));
    let same = etcd.lines().zip(quorate.lines()).take_while(|(left, right)| left == right).count();
    let excerpt = |text: &str| {
        let lines = text.lines().enumerate().skip(same.saturating_sub(CONTEXT_LINES)).take(2 * CONTEXT_LINES);
        lines
            .map(|(number, line)| format!("{} {line}\n", if number == same { '>' } else { ' ' }))
            .collect::<String>()
    };
    format!("etcd:\n{}quorate:\n{}", excerpt(&etcd), excerpt(&quorate))
}
