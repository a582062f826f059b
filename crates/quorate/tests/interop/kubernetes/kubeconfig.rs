//! Files that tell a Kubernetes client where the API server is, and who calls.

use std::{fs, path::Path};

use quorate_harness::{Credentials, Endpoint};
use serde_json::{Value, json};

pub fn write_for_admin(path: &Path, server: &Endpoint, admin: &Credentials) {
    let user = json!({"client-certificate": admin.certificate, "client-key": admin.key});
    write(path, server, &admin.authority, user, "default");
}

pub fn write(path: &Path, server: &Endpoint, authority: &Path, user: Value, namespace: &str) {
    let cluster = json!({"server": server.url(), "certificate-authority": authority});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "user", "user": user}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user", "namespace": namespace}}],
        "current-context": "local",
    });
    fs::write(path, config.to_string()).unwrap();
}
