//! A child process that dies with its test and shows its log if the test fails.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    thread,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::eventually;

const LINES_SHOWN: usize = 60;

pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    leads_group: bool,
}

/// What a process left behind.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Output is appended to `logs` with the extensions `out` and `err`, so that it outlives restarts.
    pub fn spawn(command: &mut Command, logs: &Path) -> Self {
        // The developer's own settings and proxies must not reach the program.
        for (name, _) in std::env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            let foreign = upper.starts_with("ETCD") || upper.ends_with("_PROXY");
            if foreign && !command.get_envs().any(|(set, _)| set == name) {
                command.env_remove(name);
            }
        }
        let (stdout, stdout_file) = Capture::open(logs.with_extension("out"));
        let (stderr, stderr_file) = Capture::open(logs.with_extension("err"));
        let child = command.stdin(Stdio::null()).stdout(stdout_file).stderr(stderr_file).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self { child, stdout, stderr, leads_group: false }
    }

    /// For a program with children of its own, which are then killed with it.
    pub fn spawn_group(command: &mut Command, logs: &Path) -> Self {
        let mut process = Self::spawn(command.process_group(0), logs);
        process.leads_group = true;
        process
    }

    /// Runs a command that must succeed, and returns its standard output.
    pub async fn output(command: &mut Command) -> String {
        let folder = tempfile::tempdir().unwrap();
        let finished = Self::spawn(command, &folder.path().join("command")).finish().await;
        assert!(finished.status.success(), "{command:?} failed: {finished:#?}");
        finished.stdout
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.this_run()
    }

    pub fn stderr(&self) -> String {
        self.stderr.this_run()
    }

    /// Of this process and of all that had the same logs before it.
    pub fn stderr_of_all_runs(&self) -> String {
        self.stderr.since(0)
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Waits for `text` on either output, and fails at once if the process ends without it.
    pub async fn wait_for(&mut self, text: &str) {
        eventually(&format!("`{text}` from {}", self.stderr.path.display()), async || {
            let running = self.is_running();
            let found = self.stderr().contains(text) || self.stdout().contains(text);
            assert!(found || running, "{} ended without `{text}`", self.stderr.path.display());
            found.then_some(()).ok_or("other output")
        })
        .await
    }

    /// Waits for the process to end by itself.
    pub async fn finish(&mut self) -> Finished {
        let status =
            eventually("a process to end", async || self.child.try_wait().unwrap().ok_or("it run")).await;
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&mut self) -> Finished {
        self.send_terminate();
        self.finish().await
    }

    pub fn send_terminate(&mut self) {
        self.signal(Signal::TERM);
    }

    /// SIGSTOP.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&mut self) {
        self.signal(Signal::CONT);
    }

    /// A process that had already died by itself fails the test.
    fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "{} had already ended", self.stderr.path.display());
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// kill -9, unless it has ended.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.reap();
    }

    /// Sends SIGKILL without waiting.
    pub(crate) fn send_kill(&mut self) {
        self.signal(Signal::KILL);
    }

    pub(crate) fn reap(&mut self) {
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let exit = self.child.try_wait().ok().flatten();
        if self.leads_group {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let state = exit.map_or("running".to_owned(), |status| status.to_string());
            self.stdout.show_tail(&state);
            self.stderr.show_tail(&state);
        }
    }
}

/// A file rather than a pipe, which would block the child whenever the test is busy.
struct Capture {
    path: PathBuf,
    run_starts_at: usize,
}

impl Capture {
    fn open(path: PathBuf) -> (Self, File) {
        let file = File::options().create(true).append(true).open(&path).unwrap();
        (Self { path, run_starts_at: file.metadata().unwrap().len() as usize }, file)
    }

    fn this_run(&self) -> String {
        self.since(self.run_starts_at)
    }

    fn since(&self, offset: usize) -> String {
        String::from_utf8_lossy(&fs::read(&self.path).unwrap()[offset..]).into_owned()
    }

    fn show_tail(&self, state: &str) {
        let bytes = fs::read(&self.path).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        if !lines.is_empty() {
            let tail = lines[lines.len().saturating_sub(LINES_SHOWN)..].join("\n");
            eprintln!("---- {} ({state}) ----\n{tail}", self.path.display());
        }
    }
}
