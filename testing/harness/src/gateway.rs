//! `quorate gateway start` on a loopback port.

use std::{path::Path, process::Command};

use crate::{Credentials, Member, Ports, Process, ports::loopback};

pub struct Gateway {
    pub port: u16,
    pub process: Process,
    _ports: Ports,
}

impl Gateway {
    /// `flags` may name another `--listen-addr`.
    pub async fn start(server: &Path, endpoints: &[String], flags: &[String], folder: &Path) -> Self {
        let (ports, mut command) = (Ports::reserve(1), Command::new(server));
        let port = ports.get(0);
        command.args(["gateway", "start", "--endpoints", &endpoints.join(",")]).args(flags);
        if !flags.iter().any(|flag| flag.starts_with("--listen-addr")) {
            command.arg(format!("--listen-addr={}", loopback(port)));
        }
        let mut process = Process::spawn(&mut command, &folder.join(format!("gateway-{port}")));
        process.wait_for("ready to proxy client requests").await;
        Self { port, process, _ports: ports }
    }

    pub fn flags_for(Credentials { authority, certificate, key }: &Credentials) -> Vec<String> {
        let files = [("trusted-ca-file", authority), ("cert-file", certificate), ("key-file", key)];
        files.map(|(flag, file)| format!("--{flag}={}", file.display())).into()
    }

    /// Until it has found that member to be serving.
    pub async fn wait_for_member(&mut self, member: &Member) {
        self.process
            .wait_for(&format!(r#""a member is serving","endpoint":"{}""#, member.endpoint.url()))
            .await;
    }
}
