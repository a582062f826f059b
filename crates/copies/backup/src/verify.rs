//! Reading all of a history, as restores would.

use futures_util::{StreamExt, stream};

use crate::{Error, History, Meter, Object, Vault, vault::READS_AT_ONCE};

pub struct Verdict {
    pub problems: Vec<String>,
    /// Objects that the vault's key, or its lack of one, does not fit.
    pub unchecked: usize,
}

/// Damage goes into the verdict. An error means that the object store itself has failed.
pub async fn verify(vault: &Vault, history: &History, meter: &dyn Meter) -> Result<Verdict, Error> {
    let all = || history.snapshots.iter().chain(&history.changes);
    let objects = || all().filter(|object| object.key_id == vault.key_id());
    meter.begin("reading", objects().map(|object| object.bytes).sum());
    let check = async |object: &Object| {
        let read = match object.after {
            None => vault.read(object, |_| Ok(())).await,
            Some(_) => vault.read_changes(object).await.map(drop),
        };
        meter.advance(object.bytes);
        match read {
            // Retention may have taken it meanwhile.
            Err(Error::Store(_)) if !vault.holds(object).await? => Ok(None),
            Err(error @ Error::Store(_)) => Err(error),
            read => Ok(read.err().map(|error| error.to_string())),
        }
    };
    let (mut checks, mut problems) = (stream::iter(objects()).map(check).buffered(READS_AT_ONCE), Vec::new());
    while let Some(checked) = checks.next().await {
        problems.extend(checked?);
    }
    problems.extend(history.stranded().next().map(|first| {
        format!(
            "an object is missing before {}, so {} objects of changes cannot be restored",
            first.name(),
            history.stranded().count()
        )
    }));
    Ok(Verdict { problems, unchecked: all().count() - objects().count() })
}
