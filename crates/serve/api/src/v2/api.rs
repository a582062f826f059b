//! The state that v2's handlers use.

use std::sync::Arc;

use quorate_machine::{Operation, Reply, v2};

use super::local::Local;
use crate::{api::Api, status::Status};

/// The state of one client thread, with v2's own beside it. It dereferences to the former.
pub(crate) struct V2Api {
    pub(super) v3: Arc<Api>,
    pub(super) local: Arc<Local>,
}

impl V2Api {
    pub(crate) fn new(v3: Arc<Api>, local: Arc<Local>) -> Arc<Self> {
        Arc::new(Self { v3, local })
    }
}

impl std::ops::Deref for V2Api {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.v3
    }
}

pub(super) async fn submit(api: &Api, change: v2::Change) -> Result<v2::Answer, Status> {
    api.check_wants_writes()?;
    let request = v2::Request { change: Some(change) };
    match api.client.write(Operation::V2(Box::new(request))).await?.result? {
        Reply::V2(answer) => Ok(*answer),
        _ => unreachable!("a v2 change gets a v2 answer"),
    }
}
