//! The commands that move or rebuild a whole master.

use std::{net::IpAddr, path::PathBuf};

use quorate_backup::Wanted;
use quorate_kubeadm::{
    Image,
    master::{self, BackupOptions, Identity, RestoreOptions, StandbyOptions, SwitchOptions},
};

use crate::{
    Failure,
    commands::{
        meter::Bar,
        past::{history_id, target, unix_ms},
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make this machine a standby of a cluster's only master
    Standby {
        /// A copy of the master's admin.conf
        #[arg(long, default_value = "/etc/kubernetes/admin.conf")]
        kubeconfig: PathBuf,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        apply: Apply,
    },
    /// Make this standby the master
    Switch {
        /// Take over from a master that is gone. Its last writes may be lost
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        address: Address,
        #[command(flatten)]
        apply: Apply,
    },
    /// Keep an encrypted backup of this master: its store, its keys and its configuration
    Backup {
        #[command(flatten)]
        place: Place,
        /// How far back a restore can reach; 0s keeps everything [default: 72h]
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        backup_retention: Option<String>,
        #[command(flatten)]
        image: OwnImage,
        #[command(flatten)]
        apply: Apply,
    },
    /// Rebuild a lost master on this bare machine, from such a backup
    Restore {
        #[command(flatten)]
        place: Place,
        /// The moment to go back to, such as 2026-12-24T18:30:00Z. Without it, the latest
        #[arg(long, value_parser = unix_ms)]
        time: Option<u64>,
        /// One that `quorate backup list` shows, where there are several
        #[arg(long, value_parser = history_id)]
        history: Option<u64>,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        address: Address,
        #[command(flatten)]
        apply: Apply,
    },
}

#[derive(clap::Args)]
pub struct Apply {
    /// Carry the plan out. Without this, it is only checked and printed
    #[arg(long)]
    apply: bool,
}

#[derive(clap::Args)]
pub struct OwnImage {
    /// quorate's image for kubeadm, as REPOSITORY/etcd:TAG [default: the master's, if that is this release]
    #[arg(long)]
    image: Option<Image>,
}

#[derive(clap::Args)]
pub struct Machine {
    #[command(flatten)]
    image: OwnImage,
    /// This machine's name in the cluster [default: its host name]
    #[arg(long)]
    node_name: Option<String>,
    /// This machine's own address [default: the one that faces the old master]
    #[arg(long)]
    advertise_address: Option<IpAddr>,
    /// The container runtime, where kubeadm cannot tell
    #[arg(long)]
    cri_socket: Option<String>,
}

#[derive(clap::Args)]
pub struct Address {
    /// A shell command that makes controlPlaneEndpoint lead here. It gets $OLD_ADDRESS and $NEW_ADDRESS
    #[arg(long, value_name = "COMMAND")]
    move_address: Option<String>,
}

#[derive(clap::Args)]
pub struct Place {
    /// A file://, s3://, gs:// or az:// URL
    url: String,
    /// The secret that it is encrypted with; make one with `openssl rand -hex 32`
    #[arg(long)]
    backup_key_file: PathBuf,
}

fn duration(text: &str) -> Result<String, &'static str> {
    quorate_config::parse_duration(text).map(|_| text.into()).ok_or("give a duration such as 72h")
}

impl Machine {
    fn split(self) -> (Option<Image>, Identity) {
        let Self { image, node_name, advertise_address, cri_socket } = self;
        (image.image, Identity { node_name, advertise_address, cri_socket })
    }
}

pub async fn run(command: Command) -> Result<(), Failure> {
    Ok(match command {
        Command::Standby { kubeconfig, machine, apply: Apply { apply } } => {
            let (image, identity) = machine.split();
            master::stand_by(StandbyOptions { kubeconfig, image, identity, apply }).await
        }
        Command::Switch { force, address: Address { move_address }, apply: Apply { apply } } => {
            master::switch(SwitchOptions { force, move_address, apply }).await
        }
        Command::Backup {
            place,
            backup_retention: retention,
            image: OwnImage { image },
            apply: Apply { apply },
        } => {
            master::back_up(BackupOptions {
                url: place.url,
                key_file: place.backup_key_file,
                retention,
                image,
                apply,
            })
            .await
        }
        Command::Restore {
            place,
            time,
            history,
            machine,
            address: Address { move_address },
            apply: Apply { apply },
        } => {
            let ((image, identity), wanted) =
                (machine.split(), Wanted { target: target(None, time), history });
            let (url, key_file) = (place.url, place.backup_key_file);
            master::restore(
                RestoreOptions { url, key_file, wanted, image, identity, move_address, apply },
                &Bar::new(),
            )
            .await
        }
    }?)
}
