//! Running this machine's programs, and signalling its processes.

use std::{fs, path::Path, process::Command};

use rustix::process::{Pid, Signal, kill_process};

use super::files;
use crate::error::{Context, Result, refuse};

/// Returns its output. A failure is told by its last words.
pub(crate) fn run(program: &str, arguments: &[&str]) -> Result<String> {
    let action = format!("run `{program} {}`", arguments.join(" "));
    let output = Command::new(program).args(arguments).output().cannot(&action)?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    // kubeadm ends with a hint on its own flags.
    let reason =
        errors.lines().rfind(|line| !line.is_empty() && !line.contains("--v=5")).unwrap_or("it has failed");
    refuse(format!("cannot {action}: {}", reason.replace(char::is_control, " ")))
}

/// Signals each process whose command line fits, and returns whether there was any.
pub(crate) fn signal(signal: Signal, fits: impl Fn(&[&str]) -> bool) -> Result<bool> {
    let fitting = |folder: &Path| {
        let line = fs::read_to_string(folder.join("cmdline")).ok()?;
        let id = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        fits(&Vec::from_iter(line.split_terminator('\0'))).then_some(id)
    };
    let found = Vec::from_iter(files::list(Path::new("/proc"))?.iter().filter_map(|folder| fitting(folder)));
    // One may have ended meanwhile.
    found.iter().for_each(|id| kill_process(*id, signal).unwrap_or(()));
    Ok(!found.is_empty())
}
