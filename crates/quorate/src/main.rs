//! quorate: a drop-in replacement for etcd. With no subcommand it is a member, and takes etcd's flags.

mod auth;
mod commands;
mod duties;
mod failure;
mod logging;
mod member;
mod memory;
mod menu;
mod open_files;
mod output;
mod signals;
mod span_export;
mod systemd;

use std::{
    env,
    os::unix::process::CommandExt,
    process::{self, ExitCode},
};

use quorate_api::{ETCD_VERSION, QUORATE_VERSION};
use quorate_config::Invocation;

use crate::{failure::Failure, output::print};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Ok(args) = env::args_os().skip(1).map(|arg| arg.into_string()).collect::<Result<Vec<_>, _>>() else {
        return fail("an argument is not valid UTF-8; rename the path it names", 2);
    };
    if args.first().is_some_and(|first| !first.starts_with('-')) {
        return run(menu::parse().run());
    }
    match quorate_config::parse(&args, &variables()) {
        Ok(Invocation::Serve(config)) => run(member::run(*config)),
        Ok(Invocation::Version) => {
            conclude(print(&format!("etcd Version: {ETCD_VERSION}\nquorate Version: {QUORATE_VERSION}\n")))
        }
        Ok(Invocation::Help) => conclude(print(&format!("{}\n{}", menu::help(), quorate_config::help()))),
        Err(_) if let Some(command) = menu::misplaced_command(&args) => {
            fail(format!("a command comes before its flags, as in `quorate {command} --endpoints=...`"), 2)
        }
        Err(error) => fail(&error, error.exit_code()),
    }
}

fn variables() -> Vec<(String, String)> {
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect()
}

fn run(work: impl Future<Output = Result<(), Failure>>) -> ExitCode {
    let outcome = quorate_runtime::new_runtime().map_err(Failure::from).and_then(|runtime| {
        let mut outcome = Ok(());
        quorate_runtime::block_on(&runtime, std::pin::pin!(async { outcome = work.await }));
        // All that was acknowledged is on disk, so nothing is left to finish.
        std::mem::forget(runtime);
        outcome
    });
    conclude(outcome)
}

fn conclude(outcome: Result<(), Failure>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if failure.downcast_ref().is_some_and(quorate_lifecycle::Error::wants_restart) => {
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

fn fail(reason: impl std::fmt::Display, code: u8) -> ExitCode {
    logging::last_words(&reason.to_string());
    ExitCode::from(code)
}
