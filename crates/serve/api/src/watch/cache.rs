//! A cache of the responses last encoded for a watch, which other watches of the same keys copy.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use prost::encoding::int64;
use quorate_proto::etcdserverpb::ResponseHeader;
use quorate_store::{Revision, View};

use super::interest::{Delivery, Interest};
use crate::message::Message;

const MOST_ENTRIES: usize = 8;
const ENTRY_BYTES: usize = 32 << 10;
const RESPONSE_WATCH_ID: u32 = 2;

/// Each client thread has its own.
#[derive(Default)]
pub(crate) struct ResponseCache(Mutex<VecDeque<Cached>>);

struct Cached {
    interest: Arc<Interest>,
    cache_key: CacheKey,
    responses: Vec<Vec<u8>>,
    events: usize,
    next: Revision,
}

/// With the watch's [`Interest`], these determine the responses of a watch that is past its creation.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct CacheKey {
    from: Revision,
    through: Revision,
    released: Revision,
    header: ResponseHeader,
}

impl CacheKey {
    /// `None` where the responses depend on when the watch began.
    pub(super) fn of(
        view: &View,
        header: ResponseHeader,
        interest: &Interest,
        from: Revision,
    ) -> Option<Self> {
        (from > interest.created_at && interest.fragment_bytes.is_none()).then(|| Self {
            from,
            through: view.revision(),
            released: view.released(),
            header,
        })
    }
}

/// The size of a response's field for this id.
fn id_bytes(id: i64) -> usize {
    if id == 0 { 0 } else { int64::encoded_len(RESPONSE_WATCH_ID, &id) }
}

impl Cached {
    fn deliver(&self, id: i64) -> Delivery {
        let readdress = |response: &Vec<u8>| {
            // The header comes first, and is short enough for a length of one byte. The id follows it.
            let (header, rest) = response.split_at(2 + usize::from(response[1]));
            let mut copy = Vec::with_capacity(response.len() + id_bytes(id));
            copy.extend_from_slice(header);
            if id != 0 {
                int64::encode(RESPONSE_WATCH_ID, &id, &mut copy);
            }
            copy.extend_from_slice(&rest[id_bytes(self.interest.id)..]);
            Message::from(copy)
        };
        Delivery {
            id,
            responses: self.responses.iter().map(readdress).collect(),
            events: self.events,
            next: Some(self.next),
        }
    }
}

impl ResponseCache {
    pub(super) fn copy(&self, interest: &Interest, cache_key: CacheKey) -> Option<Delivery> {
        let is_same = |cached: &&Cached| cached.cache_key == cache_key && cached.interest.is_like(interest);
        self.0.lock().iter().rev().find(is_same).map(|cached| cached.deliver(interest.id))
    }

    pub(super) fn offer(&self, interest: &Arc<Interest>, cache_key: CacheKey, delivery: &Delivery) {
        let Some(next) = delivery.next else { return };
        if delivery.responses.iter().map(Message::len).sum::<usize>() + interest.key_bytes() > ENTRY_BYTES {
            return;
        }
        let copies = delivery.responses.iter().map(|response| response.in_memory().map(<[u8]>::to_vec));
        let Some(responses) = copies.collect() else { return };
        let mut entries = self.0.lock();
        if entries.len() == MOST_ENTRIES {
            entries.pop_front();
        }
        entries.push_back(Cached {
            interest: interest.clone(),
            cache_key,
            responses,
            events: delivery.events,
            next,
        });
    }
}
