//! Keeping members that have lost their data from founding an empty cluster beside their backup.

use crate::{Error, Vault};

impl Vault {
    /// Why no empty cluster may be founded, and what to do about it, or `None` if one may.
    ///
    /// `fresh_start` is a token for the histories that the administrator has chosen to leave behind. The new cluster
    /// adds another history and so changes the token. A flag that is left in place thus does not allow a second empty
    /// founding.
    pub async fn objection_to_founding(&self, fresh_start: Option<&str>) -> Option<String> {
        let url = self.url();
        match self.token_of_histories().await {
            Ok(None) => None,
            Ok(Some(token)) if fresh_start == Some(&token) => None,
            Ok(Some(token)) => Some(format!(
                "this member is empty, and the backup at {url} holds data; to get that back, stop one member and run \
                 `quorate restore` there, and to begin empty, start every member with --fresh-start={token}"
            )),
            Err(error) => Some(format!(
                "this member is empty, and the backup at {url} may hold data: {error}; mend that and then restore it \
                 if need be, or to begin empty, start every member once without --backup-to"
            )),
        }
    }

    /// The token for all histories that have a snapshot, or `None` if none has. Even a snapshot at the first revision
    /// counts, since it may hold users or v2 keys.
    async fn token_of_histories(&self) -> Result<Option<String>, Error> {
        let mut sum: Option<u64> = None;
        for id in self.history_ids().await? {
            if !self.list(id, crate::object::SNAPSHOTS, 0).await?.is_empty() {
                sum = Some(id.wrapping_add(sum.unwrap_or(0)));
            }
        }
        // The letter keeps YAML from reading it as a number.
        Ok(sum.map(|sum| format!("h{sum:016x}")))
    }
}
