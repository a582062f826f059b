//! From a backup or a snapshot file to a folder on which a member founds a new cluster.

use std::{fs::File, io::Write, ops::ControlFlow, path::Path};

use futures_util::{StreamExt, stream};
use quorate_etcd_files::{Snapshot, SnapshotFile};
use quorate_folder::Restoration;
use quorate_machine::{Ancestor, Machine, Tables, revision_after_loss};
use quorate_store::Revision;

use crate::{
    Error, History, Meter, Object, Vault, format_time,
    object::{CHANGES, Changes},
    vault::READS_AT_ONCE,
};

/// Added to the last term that was backed up, to exceed any that clients may have seen in later elections.
const UNSEEN_TERMS: u64 = 1000;

/// Histories that end within this time of each other count as equally recent. A cluster and its standby may both back
/// up, and which of them writes last means nothing.
const SAME_TIME_MS: u64 = 10_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Latest,
    Revision(i64),
    UnixMs(u64),
}

pub struct Options {
    pub target: Target,
    /// The id of the history to restore. It is needed only where the choice is not obvious.
    pub history: Option<u64>,
    pub keeps_revision: bool,
}

pub struct Restored {
    /// The last revision that was restored.
    pub revision: i64,
    pub new_revision: i64,
    pub keys: u64,
    /// A checksum of all the data, taken before the revision jumps to `new_revision`.
    pub checksum: u32,
    /// The time of the last thing that was restored, where that is known.
    pub unix_ms: Option<u64>,
}

pub fn restore_file(
    path: &Path,
    into: &Restoration,
    options: &Options,
    meter: &dyn Meter,
) -> Result<(Machine, Restored), Error> {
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
        meter.note(tables_note("the snapshot's own revision"));
    }
    conclude(import(&snapshot, through, into, meter)?, snapshot.ancestor, newest, None, options)
}

pub async fn restore_backup(
    vault: &Vault,
    into: &Restoration,
    options: &Options,
    meter: &dyn Meter,
) -> Result<(Machine, Restored), Error> {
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
        let (mut machine, mut ancestor) = match options.target {
            Target::Revision(wanted) if wanted < snapshot.oldest().0 => break,
            Target::Revision(wanted) => {
                (import(&snapshot, Revision(wanted), into, meter)?, snapshot.ancestor)
            }
            _ => (import(&snapshot, snapshot.revision, into, meter)?, snapshot.ancestor),
        };
        if machine.state().keys.revision() < snapshot.revision {
            meter.note(tables_note(&format_time(base.unix_ms)));
        }
        drop(snapshot);
        history.changes = vault.list(history.id, CHANGES, base.end.revision).await?;
        let (has_met_target, unix_ms) =
            replay(vault, &history, &base, options.target, &mut machine, meter).await?;
        if !has_met_target && history.end_of(&base).end < newest.end {
            let reached = machine.state().keys.revision().0;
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
        return conclude(machine, ancestor, highest, Some(unix_ms), options);
    }
    Err(failure.unwrap_or_else(|| {
        Error::Other("the backup does not reach back that far; see `quorate backup list`".into())
    }))
}

fn tables_note(moment: &str) -> String {
    format!("users, roles and v2 keys have no history, and are restored as of {moment}")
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
    into: &Restoration,
    meter: &dyn Meter,
) -> Result<SnapshotFile, Error> {
    let path = into.download_path();
    let unwritable = |error: std::io::Error| Error::Other(format!("cannot write {path:?}: {error}"));
    let mut file =
        File::options().read(true).write(true).create(true).truncate(true).open(&path).map_err(unwritable)?;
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
    into: &Restoration,
    meter: &dyn Meter,
) -> Result<Machine, Error> {
    let (mut machine, mut outcome) = (into.new_machine()?, Ok(Ok(())));
    meter.begin("importing", snapshot.value_bytes);
    snapshot.for_each_part(through, |part| {
        meter.advance(part.changes.iter().map(|change| change.key_value.value.len() as u64).sum());
        outcome = machine.import(part);
        if matches!(outcome, Ok(Ok(()))) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome?.map_err(|_| Error::Other("the snapshot's changes are not valid; use another".into()))?;
    Ok(machine)
}

/// Applies the changes that follow `base`. Returns whether it met the target before they ran out, and the time that it
/// reached.
async fn replay(
    vault: &Vault,
    history: &History,
    base: &Object,
    target: Target,
    machine: &mut Machine,
    meter: &dyn Meter,
) -> Result<(bool, u64), Error> {
    let is_at_target = |machine: &Machine| target == Target::Revision(machine.state().keys.revision().0);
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
    while !is_at_target(machine) {
        let Some((object, read)) = reads.next().await else { return Ok((false, unix_ms)) };
        let reached = machine.state().keys.revision().0;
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
        machine.copy(effects)?.map_err(|_| {
            Error::Other(format!("{} does not follow revision {reached}{}", object.name(), remedy(reached)))
        })?;
        machine.store().take_touched();
        meter.advance(object.bytes);
        if is_last {
            break;
        }
    }
    if lacks_tables {
        meter.note(tables_note(&format_time(tables_unix_ms)));
    }
    Ok((true, unix_ms))
}

/// `highest` is the last revision that clients are known to have seen.
fn conclude(
    mut machine: Machine,
    ancestor: Ancestor,
    highest: Revision,
    unix_ms: Option<u64>,
    options: &Options,
) -> Result<(Machine, Restored), Error> {
    let checksum =
        Snapshot::of(&machine).checksum()? ^ crc32c::crc32c(&machine.state().v2.index().to_le_bytes());
    let (revision, term) = (machine.state().keys.revision().0, ancestor.term.saturating_add(UNSEEN_TERMS));
    machine.adopt_orphans();
    if options.keeps_revision {
        // The cluster gets a new id, since clients would otherwise see the revision fall under the old one.
        machine.descend_from(Ancestor { term, ..Ancestor::default() });
    } else {
        machine.descend_from(Ancestor { term, ..ancestor });
        machine.jump_to(revision_after_loss(highest, quorate_runtime::unix_ms()));
    }
    let keys = machine.state().keys;
    Ok((
        machine,
        Restored { revision, new_revision: keys.revision().0, keys: keys.live_keys(), checksum, unix_ms },
    ))
}
