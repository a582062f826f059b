//! What the helper pods run.

use std::path::PathBuf;

use quorate_kubeadm::{master, task};

use super::prove;
use crate::{Failure, signals};

#[derive(clap::Subcommand)]
pub enum Task {
    Prove(prove::Options),
    Gate {
        shared: PathBuf,
        peer_address: String,
    },
    LendEtcdutl {
        shared: PathBuf,
    },
    Idle,
    Courier {
        node: String,
        reader: String,
        #[arg(long)]
        post: Option<String>,
    },
    Keep,
    Sentinel {
        #[command(flatten)]
        orders: Orders,
        endpoint: String,
    },
    Guard(Orders),
    Carry {
        node: String,
    },
    WithBackupSettings {
        #[arg(last = true)]
        arguments: Vec<String>,
    },
}

#[derive(clap::Args)]
pub struct Orders {
    pod: String,
    authority: PathBuf,
    old_url: String,
    new_url: String,
}

impl From<Orders> for master::task::Orders {
    fn from(Orders { pod, authority, old_url, new_url }: Orders) -> Self {
        Self { pod, authority, old_url, new_url }
    }
}

pub async fn run(task: Task) -> Result<(), Failure> {
    // The first process of a container ignores signals that it does not listen for.
    tokio::select! {
        () = signals::termination()? => Err("stopped by a signal".into()),
        done = perform(task) => done,
    }
}

async fn perform(task: Task) -> Result<(), Failure> {
    Ok(match task {
        Task::Prove(options) => return prove::run(options),
        Task::Gate { shared, peer_address } => task::gate(&shared, &peer_address).await,
        Task::LendEtcdutl { shared } => task::lend_etcdutl(&shared),
        Task::Idle => std::future::pending().await,
        Task::Courier { node, reader, post } => master::task::courier(&node, &reader, post.as_deref()).await,
        Task::Keep => master::task::keep().await,
        Task::Sentinel { orders, endpoint } => master::task::sentinel(&orders.into(), &endpoint).await,
        Task::Guard(orders) => master::task::guard(&orders.into()).await,
        Task::Carry { node } => master::task::carry(&node).await,
        Task::WithBackupSettings { arguments } => master::task::with_backup_settings(&arguments),
    }?)
}
