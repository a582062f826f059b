//! Finding the revision that was the latest at a time.

use std::ops::ControlFlow;

use prost::Message as _;
use quorate_disk::Fault;
use quorate_machine::{Auth, Origin};
use quorate_proto::quoratepb::{MomentRequest, MomentResponse};
use quorate_store::{KeyRange, Revision, View};

use crate::{call::Call, message::Message, status::Status};

pub(crate) async fn moment(call: &Call, request: MomentRequest) -> Result<Message, Status> {
    let keys = call.read_keys(false, Auth::check_user).await?;
    let found = call.ticket.prepare(move |_| (revision_at(&keys, request.unix_ms), 0)).await;
    let revision = found.map_err(|fault| call.api.halt(fault))?.map_or(0, |revision| revision.0);
    Ok(Message::of(&MomentResponse { revision }))
}

fn revision_at(keys: &View, unix_ms: u64) -> Result<Option<Revision>, Fault> {
    // An empty store is at revision 1, and has been since ever.
    let mut found = (keys.compacted().0 <= 1).then_some(Revision(1));
    let (mut low, mut high) = (keys.compacted().0.max(2), keys.revision().0);
    while low <= high {
        let middle = low.midpoint(high);
        match first_change(keys, Revision(middle))? {
            // Revisions without a time were copied, and so come before all others.
            Some((revision, time)) if time <= unix_ms => {
                (found, low) = ((time != 0).then_some(revision), revision.0 + 1);
            }
            _ => high = middle - 1,
        }
    }
    Ok(found)
}

/// Its revision, and its time or 0.
fn first_change(keys: &View, from: Revision) -> Result<Option<(Revision, u64)>, Fault> {
    let mut first = None;
    keys.changes(&KeyRange::all(), from, 0, |change| {
        first.get_or_insert_with(|| {
            (change.revision, Origin::decode(change.note).unwrap_or_default().unix_ms)
        });
        Ok(ControlFlow::Break(()))
    })?;
    Ok(first)
}
