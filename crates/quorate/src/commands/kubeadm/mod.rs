//! `quorate kubeadm`.

mod master;
mod prove;
mod task;

use std::path::PathBuf;

use quorate_kubeadm::{Goal, Image, Options};

use crate::Failure;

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
    #[command(flatten)]
    Master(master::Command),
    /// What the helper pods run
    #[command(hide = true, subcommand)]
    Task(task::Task),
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

pub async fn run(command: Command) -> Result<(), Failure> {
    let (goal, image, Common { apply, kubeconfig, snapshot_dir }) = match command {
        Command::Adopt { image, common } => (Goal::Adopt, Some(image), common),
        Command::Revert { image, common } => (Goal::Revert, image, common),
        Command::Master(command) => return master::run(command).await,
        Command::Task(task) => return task::run(task).await,
    };
    Ok(quorate_kubeadm::run(Options { goal, image, apply, kubeconfig, snapshot_dir }).await?)
}
