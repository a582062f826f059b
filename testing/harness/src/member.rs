//! One server: its flags, its folder and, once started, its process.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use quorate_proto::etcdserverpb::{StatusRequest, StatusResponse};

use crate::{Client, Credentials, Endpoint, Process, Proxy};

pub const READY_LINE: &str = "ready to serve client requests";

/// Changes to `server` and `flags` take effect at the next start.
pub struct Member {
    pub name: String,
    pub server: PathBuf,
    /// By name, without the dashes.
    pub flags: BTreeMap<String, String>,
    pub variables: Vec<(String, String)>,
    pub data_dir: PathBuf,
    pub endpoint: Endpoint,
    /// The port of `--listen-metrics-urls`.
    pub probes: Endpoint,
    pub peer_url: String,
    pub(crate) peer_proxy: Option<Proxy>,
    pub(crate) logs: PathBuf,
    pub(crate) process: Option<Process>,
}

impl Member {
    pub fn set_flag(&mut self, name: &str, value: impl Display) {
        self.flags.insert(name.to_owned(), value.to_string());
    }

    /// Presents these credentials to clients and peers, and demands a certificate of both.
    pub fn set_credentials(&mut self, credentials: &Credentials) {
        for port in ["", "peer-"] {
            self.set_flag(&format!("{port}cert-file"), credentials.certificate.display());
            self.set_flag(&format!("{port}key-file"), credentials.key.display());
            self.set_flag(&format!("{port}trusted-ca-file"), credentials.authority.display());
            self.set_flag(&format!("{port}client-cert-auth"), true);
        }
    }

    /// Starts the process without waiting for it.
    pub fn spawn(&mut self) -> &mut Process {
        let mut command = Command::new(&self.server);
        command.envs(self.variables.clone());
        self.spawn_command(command.args(self.flags.iter().map(|(name, value)| format!("--{name}={value}"))))
    }

    /// Runs `command` in place of the usual command line.
    pub fn spawn_command(&mut self, command: &mut Command) -> &mut Process {
        assert!(!self.is_running(), "{} is already running", self.name);
        self.process.insert(Process::spawn(command, &self.logs))
    }

    /// Starts the process and waits until it serves, which takes a quorum.
    pub async fn start(&mut self) {
        self.spawn().wait_for(READY_LINE).await;
    }

    /// kill -9.
    pub fn kill(&mut self) {
        self.process().send_kill();
        self.process().reap();
    }

    /// Of a file or folder that the member stores.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.data_dir.join("member").join(name)
    }

    /// Loses the disk.
    pub fn wipe(&mut self) {
        assert!(!self.is_running(), "{} is still running", self.name);
        fs::remove_dir_all(&self.data_dir).unwrap();
    }

    /// The latest process, running or not.
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("a member that has been started")
    }

    pub fn is_running(&mut self) -> bool {
        self.process.as_mut().is_some_and(Process::is_running)
    }

    /// Carries the connections that peers open to this member.
    pub fn peer_proxy(&self) -> &Proxy {
        self.peer_proxy.as_ref().expect("a cluster planned with peer proxies")
    }

    /// A client with a connection of its own.
    pub fn client(&self) -> Client {
        Client::new(&self.endpoint)
    }

    pub async fn status(&self) -> StatusResponse {
        self.client().call(StatusRequest {}).await
    }

    /// As the running member gives it.
    /// For a quorate source. A standby announces itself by a `Fence` call, which a test must not take for the fence.
    pub async fn wait_to_know_of_standby(&mut self) {
        self.process().wait_for("the cluster level has risen").await;
        crate::eventually("the standby to announce itself", async || {
            let standing = self.client().call(quorate_proto::quoratepb::StandingRequest::default()).await;
            if standing.would_note_standby { Err(()) } else { Ok(()) }
        })
        .await
    }

    pub async fn id(&self) -> u64 {
        self.status().await.header.unwrap().member_id
    }
}
