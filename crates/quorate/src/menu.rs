//! The commands, by task. Parsing, help and completions all come from these types.

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    Failure,
    commands::{
        backup, completions, dev, doctor,
        etcdctl::{get, write},
        gateway, grpc_proxy,
        insight::{self, history, status, top, trace},
        kubeadm, members, operator, promote, recover, restore, rewind, snapshot,
    },
};

const USAGE: &str = "\
A drop-in replacement for etcd.

Usage: quorate [FLAGS]          Run a member; `quorate --help` lists its flags
       quorate COMMAND [ARGS]   `quorate COMMAND --help` describes each
";

#[derive(Parser)]
#[command(name = "quorate")]
#[expect(clippy::large_enum_variant, reason = "a process has one")]
pub enum Command {
    #[command(flatten)]
    Run(Run),
    #[command(flatten)]
    Keys(Keys),
    #[command(flatten)]
    Inspect(Inspect),
    #[command(flatten)]
    Change(Change),
    #[command(flatten)]
    Protect(Protect),
    #[command(flatten)]
    SetUp(SetUp),
}

#[derive(Subcommand)]
pub enum Run {
    /// Run a cluster on this machine and print its endpoints
    Dev(dev::Options),
    /// Run clusters in Kubernetes, from EtcdCluster, EtcdBackup and EtcdRestore resources
    Operator(operator::Options),
    /// Adopt a kubeadm cluster's etcd, or move, back up and rebuild its master
    #[command(subcommand)]
    Kubeadm(kubeadm::Command),
    /// Be one local address for a cluster whose members come and go
    Gateway(gateway::Options),
    /// Be a gateway that ends its clients' TLS, with the flags of etcd's gRPC proxy
    GrpcProxy(Box<grpc_proxy::Options>),
}

#[derive(Subcommand)]
pub enum Keys {
    /// Read keys: now, at a revision or a time, or from a backup
    Get(get::Options),
    /// Write a key
    Put(write::Put),
    /// Delete keys
    Del(write::Delete),
    /// Bring a prefix or a Kubernetes namespace back to what it was, and leave the rest
    Rewind(rewind::Options),
}

#[derive(Subcommand)]
pub enum Inspect {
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
}

#[derive(Subcommand)]
pub enum Change {
    /// List the members, or replace or remove one by name
    #[command(subcommand)]
    Member(members::Command),
    /// Go on from the most advanced survivor, after a majority is lost for good
    Recover(recover::Options),
}

#[derive(Subcommand)]
pub enum Protect {
    /// List or verify what --backup-to has shipped
    #[command(subcommand)]
    Backup(backup::Command),
    /// Save a snapshot of a running cluster or a stopped member
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Make a data folder from a backup or a snapshot file
    Restore(restore::Options),
    /// Make a standby take over from its source
    Promote(Box<promote::Options>),
}

#[derive(Subcommand)]
pub enum SetUp {
    /// Print the script that completes commands and flags in bash, zsh or fish
    Completions(completions::Options),
}

impl Command {
    pub async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Run(Run::Dev(options)) => dev::run(options).await,
            Self::Run(Run::Operator(options)) => operator::run(options).await,
            Self::Run(Run::Kubeadm(command)) => kubeadm::run(command).await,
            Self::Run(Run::Gateway(options)) => gateway::run(options).await,
            Self::Run(Run::GrpcProxy(options)) => grpc_proxy::run(*options).await,
            Self::Keys(Keys::Get(options)) => get::run(options).await,
            Self::Keys(Keys::Put(options)) => write::put(options).await,
            Self::Keys(Keys::Del(options)) => write::delete(options).await,
            Self::Keys(Keys::Rewind(options)) => rewind::run(options).await,
            Self::Inspect(Inspect::Status(options)) => status::run(options).await,
            Self::Inspect(Inspect::History(options)) => history::run(options).await,
            Self::Inspect(Inspect::Trace(options)) => trace::run(options).await,
            Self::Inspect(Inspect::Top(options)) => top::run(options).await,
            Self::Inspect(Inspect::Doctor(options)) => doctor::run(options).await,
            Self::Change(Change::Member(command)) => members::run(command).await,
            Self::Change(Change::Recover(options)) => recover::run(options).await,
            Self::Protect(Protect::Backup(command)) => backup::run(command).await,
            Self::Protect(Protect::Snapshot(command)) => snapshot::run(command).await,
            Self::Protect(Protect::Restore(options)) => restore::run(options).await,
            Self::Protect(Protect::Promote(options)) => promote::run(*options).await,
            Self::SetUp(SetUp::Completions(options)) => completions::run(options, Self::command()),
        }
    }
}

/// Exits where the arguments are wrong or ask for help.
pub fn parse() -> Command {
    let matches = Command::command().override_help(help()).get_matches();
    Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// One that follows its own flags, as etcdctl allows.
pub fn misplaced_command(args: &[String]) -> Option<&String> {
    let menu = Command::command();
    let first = args.first()?.trim_start_matches('-').split('=').next()?;
    let takes_first = |command: &clap::Command| {
        let mut flags =
            [command].into_iter().chain(command.get_subcommands()).flat_map(|it| it.get_arguments());
        flags.any(|flag| {
            flag.get_long() == Some(first) || flag.get_short().is_some_and(|it| first == it.to_string())
        })
    };
    args.iter().find(|arg| menu.find_subcommand(arg).is_some_and(takes_first))
}

/// clap would list all commands under one heading.
pub fn help() -> String {
    [
        USAGE.to_owned(),
        section::<Run>("Run clusters and gateways"),
        section::<Keys>("Read and write keys"),
        section::<Inspect>("Look inside a cluster"),
        section::<Change>("Change its members"),
        section::<Protect>("Use a backup or a standby"),
        section::<SetUp>("Set up a shell"),
    ]
    .concat()
}

fn section<Task: Subcommand>(heading: &str) -> String {
    let task = Task::augment_subcommands(clap::Command::default());
    let row = |command: &clap::Command| {
        format!("  {:<11}  {}\n", command.get_name(), command.get_about().cloned().unwrap_or_default())
    };
    format!("\n{heading}:\n{}", task.get_subcommands().map(row).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_commands_flags_clash() {
        Command::command().debug_assert();
    }

    #[test]
    fn help_leaves_out_no_task() {
        let help = help();
        for command in Command::command().get_subcommands() {
            assert!(help.contains(&format!("\n  {} ", command.get_name())), "{}", command.get_name());
        }
    }
}
