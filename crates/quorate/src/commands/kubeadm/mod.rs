//! `quorate kubeadm`.

mod prove;

use std::path::PathBuf;

use quorate_kubeadm::{Goal, Image, Options, task};

use crate::{Failure, signals};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run quorate in this master's etcd pod, and tell kubeadm so
    Adopt {
        /// quorate's image for kubeadm, as REPOSITORY/etcd:TAG
        #[arg(long)]
        image: Image,
        #[command(flatten)]
        common: Common,
    },
    /// Run etcd in that pod again, with every write that quorate has taken
    Revert {
        /// etcd's image, as REPOSITORY/etcd:TAG [default: the one that kubeadm would run without quorate]
        #[arg(long)]
        image: Option<Image>,
        #[command(flatten)]
        common: Common,
    },
    /// What the helper pods run
    #[command(hide = true, subcommand)]
    Task(Task),
}

#[derive(clap::Args)]
pub struct Common {
    /// Carry the plan out. Without this, it is only checked and printed
    #[arg(long)]
    apply: bool,
    /// An administrator's access to the API server
    #[arg(long, default_value = "/etc/kubernetes/admin.conf")]
    kubeconfig: PathBuf,
    /// Where the snapshots go
    #[arg(long, default_value = "/var/backups/quorate")]
    snapshot_dir: PathBuf,
}

#[derive(clap::Subcommand)]
pub enum Task {
    Prove(prove::Options),
    Gate { shared: PathBuf, peer_address: String },
    LendEtcdutl { shared: PathBuf },
    Idle,
}

pub async fn run(command: Command) -> Result<(), Failure> {
    let (goal, image, Common { apply, kubeconfig, snapshot_dir }) = match command {
        Command::Adopt { image, common } => (Goal::Adopt, Some(image), common),
        Command::Revert { image, common } => (Goal::Revert, image, common),
        // The first process of a container ignores signals that it does not listen for.
        Command::Task(task) => tokio::select! {
            () = signals::termination()? => return Err("stopped by a signal".into()),
            done = perform(task) => return done,
        },
    };
    Ok(quorate_kubeadm::run(Options { goal, image, apply, kubeconfig, snapshot_dir }).await?)
}

async fn perform(task: Task) -> Result<(), Failure> {
    match task {
        Task::Prove(options) => prove::run(options),
        Task::Gate { shared, peer_address } => Ok(task::gate(&shared, &peer_address).await?),
        Task::LendEtcdutl { shared } => Ok(task::lend_etcdutl(&shared)?),
        Task::Idle => std::future::pending().await,
    }
}
