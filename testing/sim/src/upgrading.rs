//! Clusters that mix two releases. A member with a lower highest level stands for the older one: it greets as that
//! does, stops at a command that it does not know, and takes any snapshot that it is sent.

use std::time::Duration;

use quorate_machine::Level;
use tokio::time::sleep;
use tracing::info;

use crate::{
    host::{Death, Host},
    world::{World, until},
};

impl Host {
    /// Restarts it on its data, unless it runs today's release already.
    pub fn upgrade(&self) {
        if self.release() < Level::HIGHEST {
            info!(host = self.address, "upgrading");
            self.install(Level::HIGHEST);
            self.start();
        }
    }

    /// On an emptied disk, since a release refuses the folder of a later one.
    pub fn roll_back(&self) {
        info!(host = self.address, "rolling back");
        self.wipe();
        self.install(Level::ONE);
        self.start();
    }

    /// Leaves it stopped, with the release whose highest level is `release`.
    pub fn install(&self, release: Level) {
        self.stop(Death::Kill);
        self.set_release(release);
    }
}

impl World {
    /// Upgrades the hosts in some order, within `span`.
    pub async fn roll_out(&self, span: Duration) {
        let mut hosts = self.hosts();
        fastrand::shuffle(&mut hosts);
        for host in &hosts {
            sleep(span.mul_f64(fastrand::f64() / hosts.len() as f64)).await;
            host.upgrade();
        }
    }

    pub async fn all_at(&self, level: Level) {
        let is_there = |host: &Host| host.node().is_some_and(|node| node.state().level == level);
        until("the level has risen on all", || self.hosts().iter().all(|host| is_there(host))).await;
    }
}
