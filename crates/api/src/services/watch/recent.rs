//! Responses that one watch has just been made, for others of the same keys to copy.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use prost::encoding::int64;
use quorate_proto::etcdserverpb::ResponseHeader;
use quorate_store::{Revision, View};

use super::events::{Delivery, Interest};
use crate::message::Message;

const MOST_READINGS: usize = 8;
const READING_BYTES: usize = 32 << 10;
const RESPONSE_WATCH_ID: u32 = 2;

/// One for each thread of clients.
#[derive(Default)]
pub(crate) struct Recent(Mutex<VecDeque<Reading>>);

struct Reading {
    interest: Arc<Interest>,
    occasion: Occasion,
    responses: Vec<Vec<u8>>,
    next: Revision,
}

/// All but the interest that decides what a watch is sent once it is past its own start.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Occasion {
    from: Revision,
    through: Revision,
    released: Revision,
    header: ResponseHeader,
}

impl Occasion {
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

impl Reading {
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
        Delivery { id, responses: self.responses.iter().map(readdress).collect(), next: Some(self.next) }
    }
}

impl Recent {
    pub(super) fn copy(&self, interest: &Interest, occasion: Occasion) -> Option<Delivery> {
        let is_same = |reading: &&Reading| reading.occasion == occasion && reading.interest.is_like(interest);
        self.0.lock().iter().rev().find(is_same).map(|reading| reading.deliver(interest.id))
    }

    pub(super) fn offer(&self, interest: &Arc<Interest>, occasion: Occasion, delivery: &Delivery) {
        let Some(next) = delivery.next else { return };
        if delivery.responses.iter().map(Message::len).sum::<usize>() + interest.key_bytes() > READING_BYTES {
            return;
        }
        let copies = delivery.responses.iter().map(|response| response.in_memory().map(<[u8]>::to_vec));
        let Some(responses) = copies.collect() else { return };
        let mut readings = self.0.lock();
        if readings.len() == MOST_READINGS {
            readings.pop_front();
        }
        readings.push_back(Reading { interest: interest.clone(), occasion, responses, next });
    }
}
