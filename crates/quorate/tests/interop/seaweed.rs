//! A real S3 server.

use std::{fs, process::Command};

use quorate_harness::{Endpoint, Ports, Process, Tool, eventually};
use serde_json::json;
use tempfile::TempDir;

use crate::programs;

pub struct Seaweed {
    pub process: Option<Process>,
    ports: Ports,
    folder: TempDir,
}

impl Seaweed {
    const SERVICES: [&str; 4] = ["s3", "filer", "master", "volume"];

    pub fn lay_out() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let identity = json!({
            "name": "quorate", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{"accessKey": "access", "secretKey": "secret"}],
        });
        fs::write(folder.path().join("s3.json"), json!({"identities": [identity]}).to_string()).unwrap();
        Self { process: None, ports: Ports::reserve(8), folder }
    }

    pub fn start(&mut self) {
        let mut command = Command::new(programs::seaweedfs());
        command.current_dir(self.folder.path()).args(["server", "-dir=.", "-s3", "-s3.config=s3.json"]);
        command.args([
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]);
        command.args(["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]);
        command.args(["-master.raftHashicorp", "-master.electionTimeout=1s", "-master.resumeState"]);
        for (at, service) in (0..).zip(Self::SERVICES) {
            command.arg(format!("-{service}.port={}", self.ports.get(at)));
            command.arg(format!("-{service}.port.grpc={}", self.ports.get(4 + at)));
        }
        self.process = Some(Process::spawn(&mut command, &self.folder.path().join("weed")));
    }

    /// Called `backups`.
    pub async fn make_bucket(&self) {
        eventually("a bucket", async || {
            match self.filer().request("PUT", "/buckets/backups/note", "x").await {
                Ok(reply) if reply.status < 300 => Ok(()),
                other => Err(other),
            }
        })
        .await;
    }

    pub fn port(&self) -> u16 {
        self.ports.get(0)
    }

    /// Reaches the objects as files, around S3.
    pub fn filer(&self) -> Endpoint {
        Endpoint::plain(self.ports.get(1))
    }

    pub fn variables(&self, secret: &str) -> Vec<(String, String)> {
        let endpoint = Endpoint::plain(self.port()).url();
        let variables =
            [("ENDPOINT_URL", &endpoint[..]), ("ACCESS_KEY_ID", "access"), ("SECRET_ACCESS_KEY", secret)];
        variables.map(|(name, value)| (format!("AWS_{name}"), value.into())).into()
    }

    pub fn tool(&self, secret: &str) -> Tool {
        self.variables(secret)
            .into_iter()
            .fold(programs::tool(), |tool, (name, value)| tool.with(&name, value))
    }
}
