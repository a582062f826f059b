//! quorate's subcommands.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::{Cluster, Credentials, Finished, Process, eventually};

#[derive(Clone)]
pub struct Tool {
    program: PathBuf,
    variables: Vec<(String, String)>,
}

impl Tool {
    pub fn new(program: PathBuf) -> Self {
        Self { program, variables: Vec::new() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.variables.push((name.into(), value.to_string()));
        self
    }

    pub fn on(self, cluster: &Cluster) -> Self {
        self.with("ETCDCTL_ENDPOINTS", cluster.urls().join(","))
    }

    pub fn showing(self, Credentials { authority, certificate, key }: &Credentials) -> Self {
        self.with("ETCDCTL_CACERT", authority.display())
            .with("ETCDCTL_CERT", certificate.display())
            .with("ETCDCTL_KEY", key.display())
    }

    pub fn spawn(&self, arguments: &[impl AsRef<OsStr>], logs: &Path) -> Process {
        Process::spawn(Command::new(&self.program).args(arguments).envs(self.variables.clone()), logs)
    }

    pub async fn run(&self, arguments: &[impl AsRef<OsStr>]) -> Finished {
        let folder = tempfile::tempdir().unwrap();
        self.spawn(arguments, &folder.path().join("quorate")).finish().await
    }

    /// Returns its standard output.
    pub async fn succeed(&self, arguments: &[impl AsRef<OsStr>]) -> String {
        let finished = self.run(arguments).await;
        assert!(finished.status.success(), "{finished:#?}");
        finished.stdout
    }

    /// It must fail cleanly, and say `complaint` on either output.
    pub async fn fail(&self, arguments: &[impl AsRef<OsStr>], complaint: &str) {
        let Finished { status, stdout, stderr } = self.run(arguments).await;
        let is_clean = matches!(status.code(), Some(1 | 2));
        assert!(
            is_clean && (stdout.clone() + &stderr).contains(complaint),
            "{complaint}: {status}: {stdout}{stderr}"
        );
    }

    /// Adds `-w json`.
    pub async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.succeed(&[arguments, &["-w", "json"]].concat()).await).unwrap()
    }

    /// Waits until `doctor` finds that, and returns its words.
    pub async fn diagnose(&self, check: &str) -> String {
        eventually(check, async || {
            let finished = self.run(&["doctor", "-w", "json"]).await;
            let findings: Vec<Value> = serde_json::from_str(&finished.stdout).unwrap();
            assert_eq!(finished.status.success(), findings.iter().all(|it| it["severity"] == "advice"));
            let finding = findings.iter().find(|it| it["check"] == check).ok_or(finished)?;
            Ok::<_, Finished>(["cause", "remedy"].map(|field| finding[field].as_str().unwrap()).join("; "))
        })
        .await
    }

    /// Returns once `trace -w json` records.
    pub async fn trace(&self, arguments: &[&str]) -> Trace {
        let logs = tempfile::tempdir().unwrap();
        let mut process =
            self.spawn(&[&["trace", "-w", "json"], arguments].concat(), &logs.path().join("trace"));
        process.wait_for("tracing").await;
        Trace { process, _logs: logs }
    }

    /// Returns the first status that `holds`.
    pub async fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            let finished = self.run(&["status", "-w", "json"]).await;
            serde_json::from_str(&finished.stdout).ok().filter(&holds).ok_or(finished)
        })
        .await
    }

    /// Waits until the `standby` or the `backup` is well, and has come to this revision.
    pub async fn wait_for_copy(&self, duty: &str, revision: i64) -> Value {
        let has_it = |status: &Value| {
            let duty = &status[duty];
            duty["revision"].as_i64() >= Some(revision)
                && duty["problem"].is_null()
                && !duty["in_step_at"].is_null()
        };
        self.status_when(&format!("the {duty} to reach revision {revision}"), has_it).await
    }

    pub async fn wait_for_problem(&self, duty: &str, problem: &str) {
        let has_it =
            |status: &Value| status[duty]["problem"].as_str().is_some_and(|text| text.contains(problem));
        self.status_when(problem, has_it).await;
    }
}

pub struct Trace {
    process: Process,
    _logs: tempfile::TempDir,
}

impl Trace {
    pub fn so_far(&self) -> Vec<Value> {
        self.process.stdout().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub async fn find(&self, method: &str, key: &str) -> Value {
        let is_it = |request: &Value| request["method"] == method && request["key"] == key;
        eventually(key, async || self.so_far().into_iter().find(is_it).ok_or(self.process.stdout())).await
    }
}
