//! All that a store shows of its keys and leases, for comparing two.

use quorate_proto::{
    etcdserverpb::{LeaseLeasesRequest, RangeRequest},
    mvccpb::KeyValue,
};

use crate::{Client, eventually, request};

#[derive(Debug, PartialEq)]
pub struct Holdings {
    pub cluster_id: u64,
    pub revision: i64,
    pub keys: Vec<KeyValue>,
    /// Each with its TTL and how many keys it has.
    pub leases: Vec<(i64, i64, usize)>,
}

impl Client {
    pub async fn holdings(&self) -> Holdings {
        self.try_holdings().await.unwrap()
    }

    /// Returns once it holds the same as `other`, which may go on changing meanwhile.
    pub async fn wait_to_hold_as(&self, other: &Self) -> Holdings {
        eventually("two stores to hold the same", async || {
            let (ours, theirs) = (self.try_holdings().await?, other.try_holdings().await?);
            let outline = |it: &Holdings| (it.cluster_id, it.revision, it.keys.len(), it.leases.clone());
            if ours == theirs {
                Ok(ours)
            } else {
                Err(format!("{:?} and {:?}", outline(&ours), outline(&theirs)))
            }
        })
        .await
    }

    async fn try_holdings(&self) -> Result<Holdings, String> {
        let explain = |status: tonic::Status| status.to_string();
        let all = self
            .try_call(RangeRequest { range_end: "\0".into(), ..request::get("\0") })
            .await
            .map_err(explain)?;
        let mut leases = Vec::new();
        for lease in self.try_call(LeaseLeasesRequest {}).await.map_err(explain)?.leases {
            let lease = self.try_call(request::time_to_live(lease.id)).await.map_err(explain)?;
            leases.push((lease.id, lease.granted_ttl, lease.keys.len()));
        }
        leases.sort();
        let header = all.header.unwrap();
        Ok(Holdings { cluster_id: header.cluster_id, revision: header.revision, keys: all.kvs, leases })
    }
}
