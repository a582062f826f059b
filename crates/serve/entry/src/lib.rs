//! From `--join` and the flags of discovery to the members of the cluster that a new member enters.
//!
//! This runs before the life cycle does, and calls other clusters only as a client would.

mod address;
mod join;
mod registry;
mod replicas;
mod retry;

pub use address::fill_in_address;
use quorate_client::{Access, Login};
use quorate_config::{Config, Entry};
use quorate_disk::Fault;
use quorate_folder::Occupant;
use quorate_lifecycle::{InitialCluster, Settings};
use quorate_net::{Dialer, Tls, srv};
pub use replicas::discovery;

use self::retry::{Obstacle, persist};

/// Its text is one sentence for the person who started the member.
type Failure = Box<dyn std::error::Error>;

/// Puts what it finds in the place of `--initial-cluster`. It waits as long as it takes, and calls nobody for a member
/// that has data.
pub async fn find_members(config: &Config, settings: &mut Settings, tls: Option<Tls>) -> Result<(), Failure> {
    // One that cannot read whose its data is needs to be told whom to take a new copy from.
    let has_data = settings.initial_state.is_some()
        || !matches!(Occupant::of(&settings.places.member), Ok(None) | Err(Fault::Damaged { .. }));
    settings.initial_cluster = Ok(match &config.entry {
        Entry::Listed | Entry::Discover { .. } => return Ok(()),
        _ if has_data => {
            // Whatever becomes of its data, it founds no cluster.
            settings.initial_cluster.iter_mut().for_each(|flags| flags.existing = true);
            return Ok(());
        }
        Entry::Join { urls, user, password_file } => {
            let access = Access {
                dialer: Dialer::new(tls),
                login: Login::from_flags("join", user, password_file.as_deref())?,
            };
            join::join(urls, &access, settings).await?
        }
        Entry::Srv { domain, suffix } => {
            let look_up = async |domain: &&String| {
                srv::lookup("etcd-server", suffix, domain)
                    .await
                    .map_err(|error| Obstacle::Passing(error.to_string()))
            };
            let members = config.name_founders(
                persist(&settings.waiting, "discover the founders", &[domain], look_up).await?,
            )?;
            InitialCluster {
                members,
                token: config.initial_cluster_token.clone(),
                existing: config.join_existing,
            }
        }
        Entry::Registry(registry) => registry::register(registry, settings).await?,
    });
    Ok(())
}
