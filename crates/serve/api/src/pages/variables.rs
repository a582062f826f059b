//! `/debug/vars`: those of etcd's exported variables that do not describe Go's runtime.

use serde_json::{Value, json};

use crate::api::Api;

pub(super) fn variables(api: &Api) -> Value {
    let arguments: Vec<_> = std::env::args_os().map(|text| text.to_string_lossy().into_owned()).collect();
    let leadership = api.node.leadership().borrow();
    let status = json!({
        "id": format!("{:x}", api.node.member_id().0),
        "term": leadership.term.0,
        "lead": format!("{:x}", leadership.leader.map_or(0, |leader| leader.0)),
    });
    json!({ "cmdline": arguments, "raft.status": status })
}
