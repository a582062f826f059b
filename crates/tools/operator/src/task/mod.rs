//! The work that the operator has pods do: taking a snapshot, and making a data folder from a backup.
//!
//! A pod has its namespace's names, network and identity, so a resource can reach no further than its author could.

mod restore;
mod save;
mod store;

use std::{fs::OpenOptions, io::Write};

pub(crate) use restore::{Continuous, DATA_DIR, Point, Source, VOLUME_DIR};
pub(crate) use save::{CLIENT_KEYS, LOGIN_KEYS, Save, Saved};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
pub(crate) use store::{Provider, Store};

use crate::{
    Error,
    pod::{Policy, literally, push},
};

/// Holds the task as JSON. The number is the version of that format, since the pod's image need not be the operator's.
const VARIABLE: &str = "QUORATE_TASK_1";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Task {
    Save(Save),
    #[serde(rename = "seed")]
    Restore(Source),
}

impl Task {
    /// The container that performs this task. The volumes that it needs are added to the pod's `spec`.
    pub(crate) fn container(&self, policy: &Policy, image: &str, spec: &mut Value) -> Value {
        let mut container = policy.container("task", image, &["operator".into(), "task".into()]);
        push(&mut container["env"], json!({"name": VARIABLE, "value": literally(&json!(self).to_string())}));
        match self {
            Self::Save(save) => save.equip(spec, &mut container),
            Self::Restore(source) => source.equip(spec, &mut container),
        }
        container
    }
}

/// Does what the environment says, in a pod that the operator has made.
pub async fn perform_task() -> Result<(), Error> {
    let task = std::env::var(VARIABLE).ok().and_then(|task| serde_json::from_str(&task).ok());
    match task {
        Some(Task::Restore(source)) => source.restore().await,
        Some(Task::Save(save)) => {
            let saved = json!(save.run().await?).to_string();
            let file = OpenOptions::new().write(true).open("/dev/termination-log");
            file.and_then(|mut file| file.write_all(saved.as_bytes()))
                .map_err(|it| Error::failed("report", it))
        }
        None => Err(Error::Invalid(format!("{VARIABLE} holds no task; give this pod the operator's image"))),
    }
}
