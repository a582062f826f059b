//! `quorate operator`.

use std::time::Duration;

use quorate_operator::DEFAULT_IMAGE;

use crate::{Failure, logging, print, signals};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
    /// Of the pods of resources that name none
    #[arg(long, global = true, default_value = DEFAULT_IMAGE)]
    image: String,
    /// How long another operator waits before it takes over from one that has died
    #[arg(long, default_value = "15", value_parser = clap::value_parser!(u32).range(2..=3600))]
    lease_seconds: u32,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the resource definitions, roles and Deployment, for `kubectl apply -f -`
    Manifests {
        /// Where the operator itself runs
        #[arg(long, default_value = "quorate-system")]
        namespace: String,
    },
    /// What the operator's own pods run
    #[command(hide = true)]
    Task,
}

pub async fn run(Options { command, image, lease_seconds }: Options) -> Result<(), Failure> {
    match command {
        Some(Command::Manifests { namespace }) => {
            print(&quorate_operator::manifests(&namespace, &image)?)?;
        }
        // The first process of a container ignores signals that it does not listen for.
        Some(Command::Task) => tokio::select! {
            () = signals::termination()? => return Err("stopped by a signal".into()),
            done = quorate_operator::perform_task() => done?,
        },
        None => {
            let (stop, lease_duration) = (signals::termination()?, Duration::from_secs(lease_seconds.into()));
            logging::start_plain()?;
            quorate_operator::run(quorate_operator::Options { image, lease_duration }, stop).await?;
        }
    }
    Ok(())
}
