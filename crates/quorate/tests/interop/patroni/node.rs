//! One Patroni with its PostgreSQL.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use quorate_harness::{Endpoint, Ports, Process};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::programs;

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// A copy of the programs, since the cache may be in a home folder that only its owner can enter.
pub struct Installation(TempDir);

impl Installation {
    pub async fn new() -> Self {
        let folder = tempfile::Builder::new().prefix("quorate-patroni-").tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let installation = Self(folder);
        Process::output(
            Command::new("cp").arg("-a").arg(programs::patroni_tree()).arg(installation.path("")),
        )
        .await;
        Process::output(Command::new("chmod").args(["-R", "a+rX"]).arg(installation.path(""))).await;
        installation
    }

    fn path(&self, below: &str) -> PathBuf {
        self.0.path().join("programs").join(below)
    }

    fn command(&self, program: &Path) -> Command {
        let libraries = self.path(&format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("LD_LIBRARY_PATH", libraries);
        command.env("PYTHONPATH", self.path("usr/lib/python3/dist-packages")).current_dir(&self.0);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

pub struct Node<'a> {
    patroni: Option<Process>,
    pub api: Endpoint,
    installation: &'a Installation,
    home: PathBuf,
    ports: Ports,
}

impl<'a> Node<'a> {
    /// `store` is the section of the configuration that names the cluster.
    pub fn start(installation: &'a Installation, name: &str, (kind, store): (&str, &Value)) -> Self {
        let (home, ports) = (installation.0.path().join(name), Ports::reserve(2));
        let [api, database] = [0, 1].map(|index| format!("127.0.0.1:{}", ports.get(index)));
        let configuration = json!({
            "scope": "demo",
            "name": name,
            kind: store,
            "restapi": {"listen": api, "connect_address": api},
            "watchdog": {"mode": "off"},
            "bootstrap": {
                // The shortest times that Patroni allows.
                "dcs": {"ttl": 20, "loop_wait": 1, "retry_timeout": 9},
                "initdb": ["no-sync", {"auth": "trust"}],
            },
            "postgresql": {
                "listen": database,
                "connect_address": database,
                "data_dir": home.join("data"),
                "bin_dir": installation.path("postgresql").canonicalize().unwrap(),
                "pgpass": home.join("pgpass"),
                "authentication": {"superuser": {"username": "postgres"}, "replication": {"username": "copier"}},
                "parameters": {"unix_socket_directories": "", "fsync": "off", "shared_buffers": "8MB", "jit": "off"},
                "basebackup": ["no-sync", {"checkpoint": "fast"}],
            },
        });
        let file = home.join("patroni.yml");
        fs::create_dir(&home).unwrap();
        fs::write(&file, configuration.to_string()).unwrap();
        if geteuid().is_root() {
            [&home, &file]
                .iter()
                .for_each(|path| std::os::unix::fs::chown(path, Some(NOBODY), None).unwrap());
        }
        let mut command = installation.command(Path::new("/usr/bin/python3"));
        command.arg(installation.path("usr/bin/patroni")).arg(file);
        let patroni = Some(Process::spawn_group(&mut command, &home.join("log")));
        Self { patroni, api: Endpoint::plain(ports.get(0)), installation, home, ports }
    }

    /// The output, or the error.
    pub async fn sql(&self, statement: &str) -> Result<String, String> {
        let mut psql = self.installation.command(&self.installation.path("postgresql/psql"));
        psql.args(["-h", "127.0.0.1", "-U", "postgres", "-XAtc", statement, "-p"])
            .arg(self.ports.get(1).to_string());
        let finished = Process::spawn(&mut psql, &self.home.join("psql")).finish().await;
        if finished.status.success() { Ok(finished.stdout.trim().to_owned()) } else { Err(finished.stderr) }
    }

    /// Like a power cut: Patroni has no chance to give up its key.
    pub fn crash(&mut self) {
        let Some(patroni) = self.patroni.take() else { return };
        drop(patroni);
        // PostgreSQL is in a session of its own. On this signal it ends its children and itself at once.
        let pid_file = fs::read_to_string(self.home.join("data/postmaster.pid")).unwrap_or_default();
        if let Some(postmaster) =
            pid_file.lines().next().and_then(|pid| Pid::from_raw(pid.parse::<u32>().ok()? as i32))
        {
            let _ = kill_process(postmaster, Signal::QUIT);
        }
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.crash();
    }
}
