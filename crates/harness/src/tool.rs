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
