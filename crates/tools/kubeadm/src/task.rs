//! What the helper pods run, inside quorate's image. A command of one release may start the image of another, so the
//! names and arguments of these tasks must stay as they are.

use std::{env, fs, io, net::TcpListener, path::Path, time::Duration};

use crate::error::{Context, Result, refuse};

/// Files in the folder that a master shares with its helper pods.
pub(crate) const GATE_OPEN: &str = "gate-open";
pub(crate) const GATE_PASSED: &str = "gate-passed";
pub(crate) const ETCDUTL: &str = "etcdutl";

/// Ends once the gate is open and the old store has let go of its peer address, which it does last.
pub async fn gate(shared: &Path, peer_address: &str) -> Result<()> {
    while !shared.join(GATE_OPEN).exists() || is_in_use(peer_address) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let passed = shared.join(GATE_PASSED);
    fs::write(&passed, "").cannot_at("write", &passed)
}

pub(crate) fn is_in_use(address: &str) -> bool {
    TcpListener::bind(address).is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}

/// Hands the image's etcdutl to the master, which needs it at a time when no new pod can report back. The images of
/// etcd that kubeadm installs have none.
pub fn lend_etcdutl(shared: &Path) -> Result<()> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let Some(program) = env::split_paths(&folders).map(|it| it.join(ETCDUTL)).find(|it| it.is_file()) else {
        return refuse("it has no etcdutl; first run `quorate kubeadm adopt` with the image that has");
    };
    fs::copy(&program, shared.join(ETCDUTL)).map(drop).cannot_at("copy", &program)
}
