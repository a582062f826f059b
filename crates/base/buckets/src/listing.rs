//! Listing many objects, over as many connections as it takes.

use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::{ObjectMeta, path::Path};

use crate::store::{Error, Retries, Store, within};

/// Not every store lists in order of name. One that has done so for this long is taken to.
const SIGN_OF_ORDER: usize = 100;

impl Store {
    /// Hands on each object below `prefix` whose name comes after `offset`: in any order, and perhaps more than once.
    pub async fn list_after(
        &self,
        prefix: &Path,
        offset: &Path,
        mut take: impl FnMut(&ObjectMeta),
    ) -> Result<(), Error> {
        let (mut offset, mut retries) = (offset.clone(), Retries::new(self, Duration::ZERO));
        loop {
            let mut listing = self.objects.list_with_offset(Some(prefix), &offset);
            let (mut last, mut count, mut is_in_order) = (offset.clone(), 0, true);
            let error = loop {
                match within(0, listing.try_next()).await {
                    Ok(Some(found)) if found.location > offset => {
                        take(&found);
                        (is_in_order, count) = (is_in_order && found.location > last, count + 1);
                        last = found.location;
                    }
                    Ok(Some(_)) => {}
                    Ok(None) => return Ok(()),
                    Err(error) => break error,
                }
            };
            if is_in_order && count >= SIGN_OF_ORDER {
                (offset, retries) = (last, Retries::new(self, Duration::ZERO));
            }
            retries.pause_after(error).await?;
        }
    }
}
