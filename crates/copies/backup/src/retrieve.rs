//! Reading a backup or a snapshot file up to a target: a snapshot, and then the changes after it.

use std::{fs::File, io::Write, ops::ControlFlow, path::Path};

use futures_util::{StreamExt, stream};
use quorate_etcd_files::SnapshotFile;
use quorate_machine::{Ancestor, Effects, Tables};
use quorate_store::Revision;

use crate::{
    Error, History, Meter, Object, Vault, format_time,
    object::{CHANGES, Changes},
    vault::READS_AT_ONCE,
};

/// Histories that end within this time of each other count as equally recent. A cluster and its standby may both back
/// up, and which of them writes last means nothing.
const SAME_TIME_MS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Latest,
    Revision(i64),
    UnixMs(u64),
}

/// A backup, or a snapshot file of quorate or etcd.
pub enum Archive {
    Backup(Vault),
    File(std::path::PathBuf),
}

/// What is wanted of an [`Archive`].
#[derive(Clone, Copy)]
pub struct Wanted {
    pub target: Target,
    /// The id of a history. It is needed only where the choice is not obvious.
    pub history: Option<u64>,
}

/// Takes what is read.
pub trait Recipient {
    /// An empty file, for a snapshot's download.
    fn scratch_file(&self) -> Result<File, Error>;
    /// Drops all that it has taken, before each snapshot.
    fn begin(&mut self) -> Result<(), Error>;
    /// Takes a part of a snapshot. Returns whether that was valid.
    fn import(&mut self, part: Effects) -> Result<bool, Error>;
    /// Takes later changes, and passes over those that it has. Returns whether they lead on from those.
    fn copy(&mut self, effects: Effects) -> Result<bool, Error>;
    fn revision(&self) -> Revision;
    /// Called where users, roles and v2 keys are of another moment than the keys.
    fn note_tables(&self, _moment: &str) {}
}

pub struct Retrieved {
    pub ancestor: Ancestor,
    /// The last revision that clients are known to have seen.
    pub(crate) highest: Revision,
    /// The time of the last thing that was read, where that is known.
    pub unix_ms: Option<u64>,
}

impl Archive {
    /// `source` is a backup's URL, or a file. It calls nobody.
    pub fn open(source: &str, key_file: Option<&Path>) -> Result<Self, Error> {
        let key = key_file.map(crate::Key::read).transpose()?;
        match Path::new(source.trim_start_matches("file://")) {
            path if path.is_file() => Ok(Self::File(path.into())),
            _ if source.contains("://") => Vault::open(source, key).map(Self::Backup),
            path if path.is_dir() => {
                Err(Error::Other(format!("{source:?} is a folder; give a backup as file:///FOLDER")))
            }
            path => Ok(Self::File(path.into())),
        }
    }

    pub async fn retrieve(
        &self,
        wanted: Wanted,
        into: &mut dyn Recipient,
        meter: &dyn Meter,
    ) -> Result<Retrieved, Error> {
        match self {
            Self::Backup(vault) => from_backup(vault, into, wanted, meter).await,
            Self::File(path) => from_file(path, into, wanted, meter),
        }
    }
}

fn from_file(
    path: &Path,
    into: &mut dyn Recipient,
    options: Wanted,
    meter: &dyn Meter,
) -> Result<Retrieved, Error> {
    if options.history.is_some() || matches!(options.target, Target::UnixMs(_)) {
        return Err(Error::Other("a snapshot file has one history and no times; use --revision".into()));
    }
    let file = File::open(path).map_err(|error| Error::Other(format!("cannot read {path:?}: {error}")))?;
    meter.begin("checking", 0);
    let snapshot = SnapshotFile::open(file, path)?;
    if !snapshot.has_digest {
        meter.note(format!(
            "{path:?} has no SHA-256, so a changed byte inside a key or a value would not show"
        ));
    }
    let (oldest, newest) = (snapshot.oldest(), snapshot.revision);
    let through = if let Target::Revision(wanted) = options.target { Revision(wanted) } else { newest };
    if !(oldest..=newest).contains(&through) {
        return Err(Error::Other(format!(
            "{path:?} holds revisions {} to {}; choose one of those",
            oldest.0, newest.0
        )));
    }
    if through < newest {
        into.note_tables("the snapshot's own revision");
    }
    import(&snapshot, through, into, meter)?;
    Ok(Retrieved { ancestor: snapshot.ancestor, highest: newest, unix_ms: None })
}

async fn from_backup(
    vault: &Vault,
    into: &mut dyn Recipient,
    options: Wanted,
    meter: &dyn Meter,
) -> Result<Retrieved, Error> {
    let (mut history, highest) = choose_history(vault, options.history, meter).await?;
    let newest = history.newest().cloned().ok_or_else(|| vault.holds_nothing())?;
    if matches!(options.target, Target::UnixMs(time) if time > newest.unix_ms) {
        meter.note(format!("the backup has nothing later than {}", format_time(newest.unix_ms)));
    }
    let mut failure = None;
    for base in bases(&history, options.target, &newest)? {
        let snapshot = match download(vault, &base, into, meter).await {
            Err(error @ (Error::Damaged { .. } | Error::Snapshot(_))) => {
                meter.note(format!("{error}; looking for another snapshot"));
                failure.get_or_insert(error);
                continue;
            }
            downloaded => downloaded?,
        };
        match options.target {
            Target::Revision(wanted) if wanted < snapshot.oldest().0 => break,
            Target::Revision(wanted) => import(&snapshot, Revision(wanted), into, meter)?,
            _ => import(&snapshot, snapshot.revision, into, meter)?,
        }
        if into.revision() < snapshot.revision {
            into.note_tables(&format_time(base.unix_ms));
        }
        let mut ancestor = snapshot.ancestor;
        drop(snapshot);
        history.changes = vault.list(history.id, CHANGES, base.end.revision).await?;
        let (has_met_target, unix_ms) = replay(vault, &history, &base, options.target, into, meter).await?;
        if !has_met_target && history.end_of(&base).end < newest.end {
            let reached = into.revision().0;
            failure.get_or_insert(Error::Other(format!(
                "the backup has a gap after revision {reached}{}",
                remedy(reached)
            )));
            match options.target {
                // A later snapshot may still hold it.
                Target::Revision(_) => continue,
                _ => break,
            }
        }
        // Clients have seen the cluster id and term of the backup's last object, even if the restore stops earlier.
        if newest.after.is_some()
            && let Ok(last) = vault.read_changes(&newest).await
        {
            ancestor = Ancestor { term: last.ancestor.term.max(ancestor.term), ..last.ancestor };
        }
        return Ok(Retrieved { ancestor, highest, unix_ms: Some(unix_ms) });
    }
    Err(failure.unwrap_or_else(|| {
        Error::Other("the backup does not reach back that far; see `quorate backup list`".into())
    }))
}

fn remedy(reached: i64) -> String {
    format!(
        "; to restore all that comes before, give --revision={reached}, and for the rest see `quorate backup list`"
    )
}

/// Returns the history to restore, and the highest revision in any history.
async fn choose_history(
    vault: &Vault,
    wanted: Option<u64>,
    meter: &dyn Meter,
) -> Result<(History, Revision), Error> {
    let mut histories = Vec::new();
    for id in vault.history_ids().await? {
        histories.extend(Some(vault.recent_history(id).await?).filter(|history| history.newest().is_some()));
    }
    let end =
        |history: &History| history.newest().map_or((0, 0), |newest| (newest.end.revision, newest.unix_ms));
    histories.sort_by_key(end);
    let highest = Revision(histories.last().map(end).ok_or_else(|| vault.holds_nothing())?.0);
    if let Some(id) = wanted {
        let missing = || Error::Other(format!("there is no history {id:016x}; see `quorate backup list`"));
        return Ok((histories.into_iter().find(|history| history.id == id).ok_or_else(missing)?, highest));
    }
    let furthest = histories.iter().rposition(|history| !history.snapshots.is_empty());
    let furthest = histories.remove(furthest.unwrap_or(0));
    // A shorter history that was written later may be a cluster that has lost its disks and gone on, or the real
    // cluster beside a rehearsal. Only the administrator can tell.
    let is_later = |other: &&History| {
        !other.snapshots.is_empty() && end(other).0 > 1 && end(other).1 > end(&furthest).1 + SAME_TIME_MS
    };
    if let Some(later) = histories.iter().find(is_later) {
        return Err(Error::Other(format!(
            "the history {:016x} has come furthest, but {:016x} was written later; see `quorate backup list`, and \
             choose with --history",
            furthest.id, later.id
        )));
    }
    if !histories.is_empty() {
        meter.note(format!(
            "using the history {:016x}, which has come furthest; --history chooses another",
            furthest.id
        ));
    }
    Ok((furthest, highest))
}

/// The snapshots to start from, the best first.
fn bases(history: &History, target: Target, newest: &Object) -> Result<Vec<Object>, Error> {
    let (snapshots, last) = (history.snapshots.iter(), newest.end.revision);
    let bases: Vec<&Object> = match target {
        Target::Latest => snapshots.rev().collect(),
        Target::UnixMs(time) => snapshots.rev().filter(|snapshot| snapshot.unix_ms <= time).collect(),
        Target::Revision(wanted) if wanted > last => {
            return Err(Error::Other(format!("the backup ends at revision {last}; choose one up to that")));
        }
        Target::Revision(wanted) => {
            let (before, after): (Vec<_>, Vec<_>) =
                snapshots.partition(|snapshot| snapshot.end.revision <= wanted);
            before.into_iter().rev().take(2).chain(after.into_iter().take(1)).collect()
        }
    };
    match (&bases[..], history.snapshots.first()) {
        ([], Some(first)) => Err(Error::Other(format!(
            "the backup begins at {}; choose a later time",
            format_time(first.unix_ms)
        ))),
        ([], None) => {
            Err(Error::Other("the backup has no snapshot, so nothing of it can be restored".into()))
        }
        _ => Ok(bases.into_iter().cloned().collect()),
    }
}

async fn download(
    vault: &Vault,
    object: &Object,
    into: &dyn Recipient,
    meter: &dyn Meter,
) -> Result<SnapshotFile, Error> {
    let unwritable =
        |error: std::io::Error| Error::Other(format!("cannot save the snapshot's download: {error}"));
    let mut file = into.scratch_file()?;
    meter.begin("downloading", object.bytes);
    let write =
        |piece: &[u8]| file.write_all(piece).map(|()| meter.advance(piece.len() as u64)).map_err(unwritable);
    vault.read(object, write).await?;
    meter.begin("checking", 0);
    Ok(SnapshotFile::open(file, Path::new(&object.name()))?)
}

fn import(
    snapshot: &SnapshotFile,
    through: Revision,
    into: &mut dyn Recipient,
    meter: &dyn Meter,
) -> Result<(), Error> {
    let mut is_valid = into.begin().map(|()| true);
    meter.begin("importing", snapshot.value_bytes);
    snapshot.for_each_part(through, |part| {
        meter.advance(part.changes.iter().map(|change| change.key_value.value.len() as u64).sum());
        if !matches!(is_valid, Ok(true)) {
            return ControlFlow::Break(());
        }
        is_valid = into.import(part);
        ControlFlow::Continue(())
    })?;
    is_valid?
        .then_some(())
        .ok_or_else(|| Error::Other("the snapshot's changes are not valid; use another".into()))
}

/// Applies the changes that follow `base`. Returns whether it met the target before they ran out, and the time that it
/// reached.
async fn replay(
    vault: &Vault,
    history: &History,
    base: &Object,
    target: Target,
    into: &mut dyn Recipient,
    meter: &dyn Meter,
) -> Result<(bool, u64), Error> {
    let is_beyond = |revision: i64, unix_ms: u64| match target {
        Target::Latest => false,
        Target::Revision(wanted) => revision > wanted,
        Target::UnixMs(time) => unix_ms > time,
    };
    let chain: Vec<&Object> = history.chain(base).collect();
    let wanted = chain
        .iter()
        .position(|object| is_beyond(object.end.revision, object.unix_ms))
        .map_or(chain.len(), |at| at + 1);
    meter.begin("replaying", chain[..wanted].iter().map(|object| object.bytes).sum());
    let read = async |object: &Object| (object.clone(), vault.read_changes(object).await);
    let mut reads = stream::iter(&chain[..wanted]).map(|object| read(object)).buffered(READS_AT_ONCE);
    let (mut unix_ms, mut tables_unix_ms, mut lacks_tables) = (base.unix_ms, base.unix_ms, false);
    while target != Target::Revision(into.revision().0) {
        let Some((object, read)) = reads.next().await else { return Ok((false, unix_ms)) };
        let reached = into.revision().0;
        let Changes { mut effects, .. } = read.map_err(|error| match error {
            Error::Damaged { .. } => Error::Other(format!("{error}{}", remedy(reached))),
            other => other,
        })?;
        let first_beyond = effects.changes.iter().position(|change| {
            is_beyond(
                change.revision().0,
                change.origin.as_ref().map_or(object.unix_ms, |origin| origin.unix_ms),
            )
        });
        let is_last = first_beyond.is_some() || is_beyond(object.end.revision, object.unix_ms);
        // When a round of shipping takes several objects, only its last has the compaction and the tables.
        lacks_tables = effects.compacted.is_none() || (is_last && effects.tables.has_auth_or_v2());
        if is_last {
            effects.changes.truncate(first_beyond.unwrap_or(usize::MAX));
            (effects.tables, effects.compacted) = (Tables::default(), None);
            unix_ms = effects
                .changes
                .last()
                .and_then(|last| last.origin.as_ref())
                .map_or(unix_ms, |origin| origin.unix_ms);
        } else {
            unix_ms = object.unix_ms;
            tables_unix_ms = if lacks_tables { tables_unix_ms } else { unix_ms };
        }
        if !into.copy(effects)? {
            let name = object.name();
            return Err(Error::Other(format!(
                "{name} does not follow revision {reached}{}",
                remedy(reached)
            )));
        }
        meter.advance(object.bytes);
        if is_last {
            break;
        }
    }
    if lacks_tables {
        into.note_tables(&format_time(tables_unix_ms));
    }
    Ok((true, unix_ms))
}
