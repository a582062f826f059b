//! A key's uncompacted revisions, with when and by whom each was written.

use prost::Message as _;
use quorate_disk::Fault;
use quorate_machine::{MemberId, Members, Origin};
use quorate_proto::{
    mvccpb::KeyValue,
    quoratepb::{HistoryRequest, HistoryResponse, HistoryRow, Requester},
};
use quorate_store::{Change, Revision, View};

use crate::{call::Call, message::Message, status::Status};

const MOST_ROWS: usize = 256;
/// Bounds a page by bytes too. Values are not shown but must be read, since one checksum covers a whole record.
const MOST_READ_BYTES: usize = 16 << 20;

pub(crate) async fn history(call: &Call, request: HistoryRequest) -> Result<Message, Status> {
    let state = call.read_data(false, |auth, caller| auth.check_read(caller, &request.key, &[])).await?;
    let page = call.ticket.prepare(move |_| (page(&state.keys, &state.members, &request), 0)).await;
    Ok(Message::of(&page.map_err(|fault| call.api.halt(fault))?))
}

fn page(keys: &View, members: &Members, request: &HistoryRequest) -> Result<HistoryResponse, Fault> {
    let before = Revision(if request.before_revision > 0 { request.before_revision } else { i64::MAX });
    let (mut rows, mut bytes) = (Vec::new(), 0);
    let more = keys.changes_before(&request.key, before, |change| {
        bytes += change.key_value.len();
        rows.push(row(&change, members));
        rows.len() < MOST_ROWS && bytes < MOST_READ_BYTES
    })?;
    Ok(HistoryResponse { rows, more, compacted_revision: keys.compacted().0.max(0) })
}

fn row(change: &Change, members: &Members) -> HistoryRow {
    let origin = Origin::decode(change.note).unwrap_or_default();
    let key_value = KeyValue::decode(change.key_value).unwrap_or_default();
    let name = |id| if id == 0 { String::new() } else { members.name_of(MemberId(id)) };
    HistoryRow {
        revision: change.revision.0,
        version: key_value.version,
        value_bytes: key_value.value.len() as u64,
        unix_ms: origin.unix_ms,
        member: name(origin.member),
        leader: name(origin.leader),
        client: Requester::decode(origin.client).ok(),
    }
}
