//! Where the programs are. A missing one fails the test.

use std::{env, path::PathBuf, process::Command};

use futures_util::future::join_all;
use quorate_harness::{Cluster, Plan, Tool, server_or};

pub fn quorate() -> PathBuf {
    server_or(env!("CARGO_BIN_EXE_quorate"))
}

/// The release before this one, which `scripts/build-last-release` builds from git.
pub fn last_release() -> PathBuf {
    peer("quorate-0.1.0/quorate")
}

pub fn tool() -> Tool {
    Tool::new(quorate())
}

/// A cluster of either server, with short timeouts.
pub fn plan(server: PathBuf, size: u16) -> Plan {
    Plan::new(server, size).flag("heartbeat-interval", 50).flag("election-timeout", 500)
}

/// A minor release of etcd.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Release {
    V3_4,
    V3_5,
    V3_6,
    V3_7,
}

impl Release {
    pub const ALL: [Self; 4] = [Self::V3_4, Self::V3_5, Self::V3_6, Self::V3_7];
    /// Those that have etcdutl, and whose answers quorate's are compared with.
    pub const SINCE_3_5: [Self; 3] = [Self::V3_5, Self::V3_6, Self::V3_7];

    pub fn number(self) -> &'static str {
        match self {
            Self::V3_4 => "3.4",
            Self::V3_5 => "3.5",
            Self::V3_6 => "3.6",
            Self::V3_7 => "3.7",
        }
    }

    pub fn etcd(self) -> PathBuf {
        self.program("etcd")
    }

    pub fn etcdctl(self) -> PathBuf {
        self.program("etcdctl")
    }

    pub fn etcdutl(self) -> PathBuf {
        self.program("etcdutl")
    }

    fn program(self, name: &str) -> PathBuf {
        peer(&format!("etcd-{}/{name}", self.number()))
    }
}

/// One member of each release, as `plan` lays it out, started side by side.
pub async fn references(releases: &[Release], plan: impl Fn(PathBuf) -> Plan) -> Vec<(Release, Cluster)> {
    join_all(releases.iter().map(async |release| (*release, plan(release.etcd()).start().await))).await
}

/// For tests that need just one release. It is the last that has the v2 API.
pub fn etcd() -> PathBuf {
    Release::V3_5.etcd()
}

pub fn etcdctl() -> PathBuf {
    Release::V3_5.etcdctl()
}

pub fn kubernetes(program: &str) -> PathBuf {
    peer(&format!("kube/bin/{program}"))
}

pub fn kubectl() -> PathBuf {
    peer("kubectl/bin/kubectl")
}

pub fn helm() -> PathBuf {
    peer("helm/bin/helm")
}

pub fn compose() -> PathBuf {
    peer("compose/bin/docker-compose")
}

/// Where `scripts/get-peers` has unpacked Debian packages.
pub fn tree(name: &str) -> PathBuf {
    peer(name)
}

/// Detached, so that the process which the test waits for or kills is the one that is traced.
pub fn strace() -> Command {
    let mut strace = bare_strace();
    strace.args(["-D", "-o/dev/null"]);
    strace
}

/// For all threads of a running process. It prints their calls on its standard error.
pub fn attached_strace(process: u32) -> Command {
    let mut strace = bare_strace();
    strace.args(["-f", "-p", &process.to_string()]);
    strace
}

fn bare_strace() -> Command {
    let mut strace = Command::new(peer("mischief/usr/bin/strace"));
    strace.env("LD_LIBRARY_PATH", peer("mischief/libraries"));
    strace
}

pub fn coredns() -> PathBuf {
    peer("coredns/bin/coredns")
}

pub fn promtool() -> PathBuf {
    peer("prometheus/usr/bin/promtool")
}

pub fn zsh() -> PathBuf {
    peer("zsh/bin/zsh")
}

pub fn fish() -> PathBuf {
    peer("fish/bin/fish")
}

pub fn seaweedfs() -> PathBuf {
    peer("seaweedfs/bin/weed")
}

/// Laid out as Debian installs it.
pub fn patroni_tree() -> PathBuf {
    peer("patroni/usr/bin/patroni").ancestors().nth(3).unwrap().into()
}

fn peer(path: &str) -> PathBuf {
    let folder =
        env::var_os("QUORATE_TEST_PEERS").expect("QUORATE_TEST_PEERS is not set: run scripts/interop");
    let program = PathBuf::from(folder).join(path);
    assert!(program.exists(), "{} is missing: run scripts/interop", program.display());
    program
}
