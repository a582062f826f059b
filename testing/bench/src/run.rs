//! One server's part in a workload. The two servers take turns, so that noise hits both alike.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use quorate_harness::Plan;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// A measurement of one round. Less is better, except for a rate.
#[derive(Clone, Copy)]
pub struct Figure {
    pub name: &'static str,
    pub unit: &'static str,
    pub value: f64,
}

pub const PER_SECOND: &str = "/s";

pub fn figure(name: &'static str, value: f64, unit: &'static str) -> Figure {
    Figure { name, unit, value }
}

pub struct Setup {
    pub server: PathBuf,
    pub quorate: PathBuf,
    pub kube_apiserver: PathBuf,
    pub scale: f64,
}

pub struct Run {
    label: String,
    setup: Setup,
    turn: Option<OwnedMutexGuard<()>>,
    figures: Rc<RefCell<Vec<Figure>>>,
}

impl Run {
    /// Returns every figure of every round.
    pub async fn play(
        label: String,
        setup: Setup,
        turns: Arc<Mutex<()>>,
        workload: impl AsyncFnOnce(Self),
    ) -> Vec<Figure> {
        let figures = Rc::<RefCell<_>>::default();
        workload(Self { label, setup, turn: Some(turns.lock_owned().await), figures: figures.clone() }).await;
        figures.take()
    }

    /// With default flags, but for etcd's quota, which would end the larger workloads.
    pub fn plan(&self, size: u16) -> Plan {
        let plan = Plan::new(self.setup.server.clone(), size);
        if self.is_etcd() { plan.flag("quota-backend-bytes", 8_u64 << 30) } else { plan }
    }

    pub fn is_etcd(&self) -> bool {
        self.setup.server != self.setup.quorate
    }

    /// Whichever server is measured.
    pub fn quorate(&self) -> &Path {
        &self.setup.quorate
    }

    pub fn kube_apiserver(&self) -> &Path {
        &self.setup.kube_apiserver
    }

    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.setup.scale) as usize).max(2)
    }

    pub fn say(&self, progress: impl std::fmt::Display) {
        eprintln!("{}: {progress}", self.label);
    }

    /// Ends a round, and returns once the other server has had one.
    pub async fn report(&mut self, figures: impl IntoIterator<Item = Figure>) {
        let figures: Vec<Figure> = figures.into_iter().collect();
        self.say(
            Vec::from_iter(
                figures.iter().map(|each| format!("{} {:.1} {}", each.name, each.value, each.unit)),
            )
            .join(", "),
        );
        self.figures.borrow_mut().extend(figures);
        if let Some(turns) = self.turn.take().map(|turn| OwnedMutexGuard::mutex(&turn).clone()) {
            self.turn = Some(turns.lock_owned().await);
        }
    }
}
