//! Files that tell a Kubernetes client where the API server is, and who calls.

use std::{fs, path::Path};

use quorate_harness::ApiServer;
use serde_json::{Value, json};

pub fn write_for_admin(path: &Path, server: &ApiServer) {
    let user = json!({"client-certificate": server.admin.certificate, "client-key": server.admin.key});
    write(path, server, user, "default");
}

pub fn write(path: &Path, server: &ApiServer, user: Value, namespace: &str) {
    let cluster = json!({"server": server.endpoint.url(), "certificate-authority": server.admin.authority});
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
