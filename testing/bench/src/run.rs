//! One server's part in a workload. The servers take turns, so that noise hits all alike.

use std::{
    cell::RefCell,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    sync::Arc,
};

use quorate_harness::{Cluster, Plan, eventually, request};
use tokio::sync::{Mutex, OwnedMutexGuard};

/// A measurement of one round. Less is better, except for a rate.
#[derive(Clone, Copy)]
pub struct Figure {
    pub name: &'static str,
    pub unit: &'static str,
    pub value: f64,
    /// Calls a second, where the load was steady.
    pub rate: Option<usize>,
}

pub const PER_SECOND: &str = "/s";

pub fn figure(name: &'static str, value: f64, unit: &'static str) -> Figure {
    Figure { name, unit, value, rate: None }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Quorate,
    Etcd,
    Kine,
}

#[derive(Clone)]
pub struct Server {
    pub name: String,
    pub kind: Kind,
    pub program: PathBuf,
}

pub struct Setup {
    pub server: Server,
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
        let plan = Plan::new(self.setup.server.program.clone(), size);
        if self.is_etcd() { plan.flag("quota-backend-bytes", 8_u64 << 30) } else { plan }
    }

    /// One member, which may be kine. That is told to sync each write, as the others do.
    pub async fn start_alone(&self) -> Cluster {
        if self.setup.server.kind != Kind::Kine {
            return self.plan(1).start().await;
        }
        let mut cluster = self.plan(1).lay_out();
        let (file, url) = (cluster.folder().join("state.db"), cluster[0].flags["listen-client-urls"].clone());
        let options = "_journal_mode=WAL&_busy_timeout=30000&_synchronous=FULL&_txlock=immediate&_stmt_cache_size=20&cache=shared";
        cluster[0].spawn_command(Command::new(&self.setup.server.program).args([
            format!("--listen-address={}", url.trim_start_matches("http://")),
            format!("--endpoint=sqlite://{}?{options}", file.display()),
            "--metrics-bind-address=0".into(),
        ]));
        eventually("kine to serve", async || cluster[0].client().try_call(request::get("/any")).await).await;
        cluster
    }

    pub fn is_etcd(&self) -> bool {
        self.setup.server.kind == Kind::Etcd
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

    /// Ends a round, and returns once each other server has had one.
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
