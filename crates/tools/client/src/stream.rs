//! The responses of one call.

use std::marker::PhantomData;

use bytes::{Buf, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use prost::Message;

use crate::Error;

const PREFIX_BYTES: usize = 5;
/// Far above the largest value, and the list of a million leases.
const LONGEST_MESSAGE_BYTES: usize = 512 << 20;

/// Reads only when asked, so a slow reader holds back the member.
pub struct Stream<M> {
    body: Incoming,
    unread: BytesMut,
    messages: PhantomData<fn() -> M>,
}

impl<M: Message + Default> Stream<M> {
    pub(crate) fn new(body: Incoming) -> Self {
        Self { body, unread: BytesMut::new(), messages: PhantomData }
    }

    /// `None` at a clean end. It has no time limit, and is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<M>, Error> {
        let cut_short = || Error::Broken("the answer was cut short".into());
        loop {
            if let Some(length) = self.unread.get(1..PREFIX_BYTES).map(|mut prefix| prefix.get_u32() as usize)
            {
                if length > LONGEST_MESSAGE_BYTES {
                    return Err(Error::Broken(format!("an answer of {length} bytes is too large")));
                }
                if self.unread.len() >= PREFIX_BYTES + length {
                    let message =
                        self.unread.split_to(PREFIX_BYTES + length).freeze().split_off(PREFIX_BYTES);
                    return M::decode(message).map(Some).map_err(Error::broken);
                }
            }
            match self.body.frame().await.ok_or_else(cut_short)?.map_err(Error::broken)?.into_data() {
                Ok(data) => self.unread.extend_from_slice(&data),
                Err(last) => {
                    last.trailers_ref().and_then(Error::outcome).ok_or_else(cut_short)??;
                    return if self.unread.is_empty() { Ok(None) } else { Err(cut_short()) };
                }
            }
        }
    }
}
