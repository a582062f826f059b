//! quorate: a drop-in replacement for etcd. With no subcommand it is a member, and takes etcd's flags.

mod auth;
mod commands;
mod duties;
mod entry;
mod logging;
mod member;
mod signals;
mod span_export;
mod systemd;
mod workers;

use std::{
    env,
    io::Write,
    os::unix::process::CommandExt,
    process::{self, ExitCode},
};

use clap::Parser;
use quorate_api::{ETCD_VERSION, QUORATE_VERSION};
use quorate_config::Invocation;

use self::commands::{
    backup, dev, doctor, gateway, grpc_proxy,
    insight::{self, history, status, top, trace},
    members, operator, promote, recover, restore,
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Prints as one sentence for the operator.
type Failure = Box<dyn std::error::Error>;

#[derive(Parser)]
#[command(name = "quorate", about = "With no command, quorate is a member: see `quorate --help`.")]
enum Command {
    /// Run a cluster on this machine and print its endpoints
    Dev(dev::Options),
    /// Be one local address for a cluster whose members come and go
    Gateway(gateway::Options),
    /// Be a gateway that ends its clients' TLS, with the flags of etcd's gRPC proxy
    GrpcProxy(Box<grpc_proxy::Options>),
    /// Show the members, their clients, and the backup and standby
    Status(insight::Common),
    /// Show who changed a key, when, and through which member and leader
    History(history::Options),
    /// Show requests as they come, on all members
    Trace(trace::Options),
    /// Show the busiest and the largest prefixes, and the slowest watchers
    Top(top::Options),
    /// Find what is wrong, and say what to do
    Doctor(doctor::Options),
    /// Replace or remove a member, by name
    #[command(subcommand)]
    Member(members::Command),
    /// Go on from the most advanced survivor, after a majority is lost for good
    Recover(recover::Options),
    /// Make a standby take over from its source
    Promote(promote::Options),
    /// List or verify what --backup-to has shipped
    #[command(subcommand)]
    Backup(backup::Command),
    /// Make a data folder from a backup or a snapshot file
    Restore(restore::Options),
    /// Run clusters in Kubernetes, from EtcdCluster, EtcdBackup and EtcdRestore resources
    Operator(operator::Options),
}

fn main() -> ExitCode {
    let Ok(args) = env::args_os().skip(1).map(|arg| arg.into_string()).collect::<Result<Vec<_>, _>>() else {
        return fail("an argument is not valid UTF-8; rename the path it names", 2);
    };
    if args.first().is_some_and(|first| !first.starts_with('-')) {
        return match Command::parse() {
            Command::Dev(options) => run(dev::run(options)),
            Command::Gateway(options) => run(gateway::run(options)),
            Command::GrpcProxy(options) => run(grpc_proxy::run(*options)),
            Command::Status(options) => run(status::run(options)),
            Command::History(options) => run(history::run(options)),
            Command::Trace(options) => run(trace::run(options)),
            Command::Top(options) => run(top::run(options)),
            Command::Doctor(options) => run(doctor::run(options)),
            Command::Member(command) => run(members::run(command)),
            Command::Recover(options) => run(recover::run(options)),
            Command::Promote(options) => run(promote::run(options)),
            Command::Backup(command) => run(backup::run(command)),
            Command::Restore(options) => run(restore::run(options)),
            Command::Operator(options) => run(operator::run(options)),
        };
    }
    match quorate_config::parse(&args, &variables()) {
        Ok(Invocation::Serve(config)) => run(member::run(*config)),
        Ok(Invocation::Version) => {
            print(&format!("etcd Version: {ETCD_VERSION}\nquorate Version: {QUORATE_VERSION}\n"))
        }
        Ok(Invocation::Help) => print(&format!(
            "{}\n`quorate help` lists the commands: dev, gateway, grpc-proxy, status, history, trace, top, doctor, member, \
             recover, promote, backup, restore and operator.\n",
            quorate_config::help()
        )),
        Err(error) => fail(&error, error.exit_code()),
    }
}

fn variables() -> Vec<(String, String)> {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect()
}

fn run(work: impl Future<Output = Result<(), Failure>>) -> ExitCode {
    let outcome = workers::runtime().map_err(Failure::from).and_then(|runtime| {
        let outcome = runtime.block_on(work);
        // All that was acknowledged is on disk, so nothing is left to finish.
        std::mem::forget(runtime);
        outcome
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if failure.downcast_ref().is_some_and(quorate_cluster::Error::wants_restart) => {
            tracing::error!("{failure}");
            fail(format!("cannot start afresh: {}; start this member again", start_afresh()), 1)
        }
        Err(failure) => fail(failure, 1),
    }
}

/// Under the same process id, so that it needs no supervisor and troubles none. Returns only on failure.
fn start_afresh() -> std::io::Error {
    // The second names this very program even where an upgrade has replaced its file.
    let program = env::current_exe().ok().filter(|path| path.exists()).unwrap_or("/proc/self/exe".into());
    let mut args = env::args_os();
    process::Command::new(program).arg0(args.next().unwrap_or_default()).args(args).exec()
}

/// A closed pipe, as in `quorate --help | head`, is no reason to panic.
fn print(text: &str) -> ExitCode {
    std::io::stdout().write_all(text.as_bytes()).ok();
    ExitCode::SUCCESS
}

fn fail(reason: impl std::fmt::Display, code: u8) -> ExitCode {
    logging::last_words(&reason.to_string());
    ExitCode::from(code)
}
