//! One container of a pod through its starts, probes and ends, and its status.

use std::{
    fs,
    net::Ipv4Addr,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use quorate_harness::Process;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{
    objects::{now, text},
    probe,
};

/// Far shorter than a kubelet's, as are the times between probes, so that tests wait little.
const BACK_OFF: Duration = Duration::from_secs(1);
const PROBE_WHEN_READY: Duration = Duration::from_secs(1);
const PROBE_UNTIL_READY: Duration = Duration::from_millis(200);

pub struct Container {
    pub spec: Value,
    pub is_init: bool,
    pub is_ready: bool,
    pub termination_log: PathBuf,
    logs: PathBuf,
    process: Option<Process>,
    state: Value,
    last_state: Value,
    starts: u32,
    /// When to probe it if it runs, and otherwise when it may start.
    due: Instant,
    probing: JoinSet<bool>,
    failed_probes: u64,
}

impl Container {
    pub fn new(spec: &Value, is_init: bool, folder: &Path, logs: &Path) -> Self {
        let name = text(&spec["name"]);
        Self {
            spec: spec.clone(),
            is_init,
            is_ready: false,
            termination_log: folder.join(format!("{name}.termination")),
            logs: logs.join(name),
            process: None,
            state: json!({"waiting": {"reason": "ContainerCreating"}}),
            last_state: json!({}),
            starts: 0,
            due: Instant::now(),
            probing: JoinSet::new(),
            failed_probes: 0,
        }
    }

    pub fn is_running(&self) -> bool {
        self.process.is_some()
    }

    /// Once it has ended for good.
    pub fn exit_code(&self) -> Option<i64> {
        self.state["terminated"]["exitCode"].as_i64()
    }

    pub fn is_due_to_start(&self) -> bool {
        self.state.get("waiting").is_some() && self.due <= Instant::now()
    }

    pub fn wait(&mut self, reason: &str, message: &str) {
        self.state = json!({"waiting": {"reason": reason, "message": message}});
    }

    pub fn start(&mut self, command: &mut Command) {
        self.process = Some(Process::spawn_group(command, &self.logs));
        self.state = json!({"running": {"startedAt": now()}});
        self.starts += 1;
    }

    pub fn terminate(&mut self) {
        if let Some(process) = &mut self.process
            && process.is_running()
        {
            kill_process(Pid::from_raw(process.id() as i32).unwrap(), Signal::TERM).unwrap();
        }
    }

    pub fn kill(&mut self) {
        self.process.iter_mut().for_each(Process::kill);
    }

    /// Notices an end, after which `restart_policy` decides.
    pub fn reap(&mut self, restart_policy: &str) {
        let Some(status) = self.process.as_mut().and_then(Process::exit_status) else { return };
        let process = self.process.take().unwrap();
        self.probing = JoinSet::new();
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap());
        let mut message = fs::read_to_string(&self.termination_log).unwrap();
        if message.is_empty() && code != 0 && self.spec["terminationMessagePolicy"] == "FallbackToLogsOnError"
        {
            let log = process.stdout() + &process.stderr();
            message = log[log.ceil_char_boundary(log.len().saturating_sub(2048))..].into();
        }
        self.state = json!({"terminated": {
            "exitCode": code,
            "reason": if code == 0 { "Completed" } else { "Error" },
            "message": message,
            "startedAt": self.state["running"]["startedAt"],
            "finishedAt": now(),
        }});
        self.is_ready = self.is_init && code == 0;
        if restart_policy != "Never" && (code != 0 || restart_policy == "Always" && !self.is_init) {
            self.last_state = self.state.take();
            self.wait("CrashLoopBackOff", "back-off restarting failed container");
            // As under a kubelet, the first restart comes at once.
            self.due = Instant::now() + BACK_OFF * u32::from(self.starts > 1);
        }
    }

    /// Starts a probe that is due, or takes its result. Waiting for one would hold up signals and faults.
    pub fn probe(&mut self, address: Ipv4Addr) {
        if !self.is_running() || self.is_init || Instant::now() < self.due {
            return;
        }
        let Some(outcome) = self.probing.try_join_next() else {
            if self.probing.is_empty() {
                self.probing.spawn_local(probe::is_ready(self.spec.clone(), address));
            }
            return;
        };
        if outcome.unwrap() {
            (self.is_ready, self.failed_probes) = (true, 0);
        } else {
            self.failed_probes += 1;
            self.is_ready &=
                Some(self.failed_probes) < self.spec["readinessProbe"]["failureThreshold"].as_u64();
        }
        self.due = Instant::now() + if self.is_ready { PROBE_WHEN_READY } else { PROBE_UNTIL_READY };
    }

    pub fn has_started(&self) -> bool {
        self.starts > 0
    }

    pub fn status(&self) -> Value {
        json!({
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": self.is_ready,
            "started": self.is_running(),
            "restartCount": self.starts.saturating_sub(1),
            "state": self.state,
            "lastState": self.last_state,
        })
    }
}
