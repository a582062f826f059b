//! Running the backup for as long as this member leads.

use std::convert::Infallible;

use futures_util::future::LocalBoxFuture;
use quorate_lifecycle::Node;

use crate::{
    Policy, Vault,
    shipper::Shipper,
    tenure::{Flushes, Tenure},
};

pub struct Backup {
    vault: Vault,
    policy: Policy,
    flushes: Flushes,
}

impl Backup {
    pub fn new(vault: Vault, policy: Policy) -> Self {
        Self { vault, policy, flushes: Flushes::default() }
    }

    /// Backs up whenever this member leads. Run it on a thread that serves neither clients nor Raft.
    pub fn run<'a>(&'a self, node: &'a Node) -> LocalBoxFuture<'a, Infallible> {
        Box::pin(async move {
            let client = node.client();
            let lead = async |_| {
                let tenure = Tenure::new(&self.vault, &self.policy, &self.flushes, node, &client);
                tokio::select! {
                    never = tenure.pins.keep(node) => never,
                    never = Shipper::run(&tenure) => never,
                    never = tenure.upload_snapshots() => never,
                    never = tenure.keep_tidy() => never,
                    never = tenure.report_setbacks() => never,
                }
            };
            node.while_leading(lead).await
        })
    }

    /// If this member leads, returns once it has tried to ship all that it has applied.
    pub async fn flush(&self, node: &Node) {
        if node.duties().backup.is_some() {
            self.flushes.asked.send_modify(|count| *count += 1);
            let asked = *self.flushes.asked.borrow();
            self.flushes.tried.subscribe().wait_for(|tried| *tried >= asked).await.ok();
        }
    }
}
