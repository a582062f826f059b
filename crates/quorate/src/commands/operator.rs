//! `quorate operator`.

use std::time::Duration;

use quorate_net::Endpoint;
use quorate_operator::{DEFAULT_IMAGE, Installation};

use crate::{Failure, logging, print, signals};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Of the pods of resources that name none
    #[arg(long, global = true, default_value = DEFAULT_IMAGE)]
    image: String,
    /// Serve only these namespaces, and need no rights in any other [default: all]
    #[arg(long, global = true, value_name = "NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    watch_namespace: Vec<String>,
    /// Where to serve /livez, /readyz and /metrics, such as http://127.0.0.1:8080
    #[arg(long, value_name = "URLS", value_delimiter = ',')]
    listen_metrics_urls: Vec<Endpoint>,
    /// How long another operator waits before it takes over from one that has died
    #[arg(long, default_value = "15", value_parser = clap::value_parser!(u32).range(2..=3600))]
    lease_seconds: u32,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the resource definitions, roles and Deployment, for `kubectl apply -f -`
    Manifests {
        /// Where the operator itself runs
        #[arg(long, default_value = "quorate-system", value_parser = namespace)]
        namespace: String,
        /// Add PodMonitors and a PrometheusRule, for the Prometheus operator
        #[arg(long)]
        monitoring: bool,
    },
    /// What the operator's own pods run
    #[command(hide = true)]
    Task,
}

/// An empty one, as from a variable that is not set, would stand for the whole Kubernetes cluster in a path.
fn namespace(name: &str) -> Result<String, &'static str> {
    let is_valid =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_valid.then(|| name.into()).ok_or("the name of a namespace has lower-case letters, digits and hyphens")
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let Options {
        command,
        image,
        watch_namespace: namespaces,
        listen_metrics_urls: metrics_urls,
        lease_seconds,
    } = options;
    match command {
        Some(Command::Manifests { namespace, monitoring }) => {
            print(
                &Installation { namespace, image, served: namespaces, is_monitored: monitoring }
                    .manifests()?,
            )?;
        }
        // The first process of a container ignores signals that it does not listen for.
        Some(Command::Task) => tokio::select! {
            () = signals::termination()? => return Err("stopped by a signal".into()),
            done = quorate_operator::perform_task() => done?,
        },
        None => {
            let (stop, lease_duration) = (signals::termination()?, Duration::from_secs(lease_seconds.into()));
            logging::start_plain()?;
            quorate_operator::run(
                quorate_operator::Options { image, lease_duration, namespaces, metrics_urls },
                stop,
            )
            .await?;
        }
    }
    Ok(())
}
