//! `/version`.

use http::StatusCode;
use serde_json::json;

use crate::{
    http::{Body, Response},
    version::{ETCD_VERSION, QUORATE_VERSION},
};

pub(super) fn versions() -> Response {
    let versions = json!({
        "etcdserver": ETCD_VERSION,
        "etcdcluster": ETCD_VERSION,
        "storage": ETCD_VERSION,
        "quorate": QUORATE_VERSION,
    });
    Body::json(StatusCode::OK, versions.to_string())
}
