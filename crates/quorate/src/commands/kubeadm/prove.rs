//! A member's start as far as it can go beside one that runs: it opens no port, calls nobody, and changes only a copy.

use std::path::PathBuf;

use quorate_config::Invocation;
use quorate_disk::Syncs;
use quorate_etcd_files::find_initial_state;
use quorate_folder::DataFolder;
use quorate_net::{Dialer, Role, Tls};
use quorate_store::Folder;

use crate::{Failure, auth, duties::Duties, member::cluster_settings};

#[derive(clap::Args)]
pub struct Options {
    /// A copy of etcd's data folder, to take over
    #[arg(long)]
    copy: Option<PathBuf>,
    #[arg(last = true)]
    flags: Vec<String>,
}

pub fn run(Options { copy, flags }: Options) -> Result<(), Failure> {
    let Invocation::Serve(config) = quorate_config::parse(&flags, &crate::variables())? else {
        return Err("these flags start no member".into());
    };
    if let Err(error) = std::fs::read_dir(&config.data_dir) {
        let remedy = "use the image that runs as root, which is the Dockerfile's target etcd";
        return Err(format!("cannot read {:?}: {error}; {remedy}", config.data_dir).into());
    }
    auth::authenticator(&config)?;
    Duties::prepare(&config)?;
    let certificates = copy.as_ref().unwrap_or(&config.data_dir).join("fixtures");
    let client_tls = Tls::load(&config.client_tls, Role::Client, &certificates, &config.listen_client_urls)?;
    let peer_tls = Tls::load(&config.peer_tls, Role::Peer, &certificates, &config.listen_peer_urls)?;
    if let Some(flaw) = client_tls.iter().chain(&peer_tls).flat_map(Tls::flaws).next() {
        return Err(flaw.into());
    }

    let Some(copy) = copy else { return Ok(()) };
    let mut folder = DataFolder::lock(&copy, None, Syncs::Off)?;
    let settings = cluster_settings(&config, folder.prepare()?, Dialer::new(peer_tls));
    let found = find_initial_state(
        &settings.places,
        settings.timing.shortest_lease_seconds(),
        config.max_learners as u64,
    )?;
    let initial = found.ok_or("the copy holds no data of etcd's")?;
    let machine = (initial.import)(&Folder::new(settings.places.member.child("proof")?)?)?;
    let (needed, allowed) = (machine.state().keys.memory_bytes(), settings.most_index_bytes);
    if needed > allowed {
        return Err(format!(
            "the keys would take {needed} bytes of memory and may take {allowed}, so no write would be accepted; give \
             the pod or the machine more memory, or compact etcd"
        )
        .into());
    }
    Ok(())
}
