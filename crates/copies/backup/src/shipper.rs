//! The leader's part: shipping what has changed, once a second, from its own store.
//!
//! The member's store is the queue. So an object store that is slow or down costs no memory, and holds up no write.

use std::{convert::Infallible, time::Duration};

use prost::Message;
use quorate_etcd_files::Snapshot;
use quorate_machine::{Ancestor, Effects, Grant, State, Tables, TablesMark};
use quorate_runtime::{blocking, unix_ms};
use quorate_store::{LeaseId, Revision, View};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use crate::{
    Error, History, Object,
    object::{Changes, Position},
    tenure::{Job, Tenure},
};

const INTERVAL: Duration = Duration::from_secs(1);
/// How often the backup is listed, to notice objects that somebody else has removed.
const INSPECTION_INTERVAL: Duration = Duration::from_secs(30);
const MOST_ROLLBACKS: u64 = 1 << 16;
const OBJECT_BYTES: usize = 8 << 20;
/// A revision is read whole, so a larger one is left to a snapshot.
const LARGEST_OBJECT_BYTES: usize = 256 << 20;
/// The leases and the v2 store are shipped whole, so large ones are shipped less often, to stay below this rate.
const TABLE_BYTES_PER_SECOND: f64 = (256 << 10) as f64;
/// A snapshot is taken early once the changes since the last are larger than it, and larger than this.
const CHANGE_BYTES_PER_SNAPSHOT: u64 = 64 << 20;

/// How far the backup goes.
struct Cursor {
    at: Position,
    witness: u64,
    /// Where the snapshot is that these changes lead on from.
    base: Position,
    bytes_since_snapshot: u64,
    tables: Option<TablesMark>,
    tables_due: Instant,
    /// The compaction and the ids that were last shipped.
    shown: Option<(Revision, Ancestor)>,
}

/// The cluster at one instant.
struct Cut {
    state: State,
    unix_ms: u64,
    sequence: u64,
    ancestor: Ancestor,
    tables: Tables,
    mark: TablesMark,
    /// A table has changed, but is held back by [`TABLE_BYTES_PER_SECOND`].
    is_partial: bool,
    snapshot: Option<Snapshot>,
}

pub(crate) struct Shipper<'a> {
    tenure: &'a Tenure<'a>,
    /// `None` while no changes can be shipped until a new snapshot has been taken.
    cursor: Option<Cursor>,
    /// `None` until the store has been listed.
    inspected: Option<Instant>,
}

impl<'a> Shipper<'a> {
    pub(crate) async fn run(tenure: &'a Tenure<'a>) -> Infallible {
        let mut shipper = Self { tenure, cursor: None, inspected: None };
        loop {
            let (next, asked) = (Instant::now() + INTERVAL, *tenure.flushes.asked.borrow());
            let tried = *tenure.flushes.tried.borrow();
            if !tenure.node.lineage().borrow().lacks_copy {
                let shipped = shipper.round(asked > tried).await;
                tenure.conclude(Job::Changes, shipped);
            }
            tenure.flushes.tried.send_replace(asked);
            let mut flushes = tenure.flushes.asked.subscribe();
            tokio::select! {
                () = sleep_until(next) => {}
                _ = flushes.wait_for(|now| *now > asked) => {}
            }
        }
    }

    async fn round(&mut self, is_last: bool) -> Result<(), Error> {
        self.inspect_store().await?;
        let mut cut = self.cut(is_last).await?;
        let (revision, snapshot) = (cut.state.keys.revision(), cut.snapshot.take());
        if let Some(cursor) = &mut self.cursor
            && !ship(self.tenure, cursor, &mut cut).await?
        {
            self.tenure.report_gap(cursor.at.revision + 1, revision.0);
            self.cursor = None;
        }
        if let Some(snapshot) = snapshot {
            let at = Position { revision: revision.0, sequence: cut.sequence };
            let witness = witness(&cut.state.keys, revision).await?;
            let cursor = self.cursor.get_or_insert_with(|| Cursor {
                tables: Some(cut.mark),
                shown: Some((cut.state.keys.compacted(), cut.ancestor)),
                ..Cursor::new(at, witness, at, 0)
            });
            cursor.bytes_since_snapshot = 0;
            self.tenure.upload(self.tenure.object(cursor.at, None, cut.unix_ms, witness), snapshot);
        }
        let last_snapshot = self.tenure.last_snapshot().map(|last| last.end);
        if self.cursor.as_ref().is_some_and(|cursor| last_snapshot >= Some(cursor.base)) {
            self.tenure.report(|progress| {
                progress.copied_revision = revision.0;
                progress.in_step_unix_ms =
                    if cut.is_partial { progress.in_step_unix_ms } else { cut.unix_ms };
            });
        }
        Ok(())
    }

    /// Finds how far the backup really goes: where the last leader has left off, or where an object is missing.
    async fn inspect_store(&mut self) -> Result<(), Error> {
        let (tenure, vault) = (self.tenure, self.tenure.vault);
        if tenure.is_uploading() || self.inspected.is_some_and(|at| at.elapsed() < INSPECTION_INTERVAL) {
            return Ok(());
        }
        let history = self.own_history().await?;
        let snapshot = history.snapshots.last().filter(|last| last.key_id == vault.key_id());
        let found = snapshot.map(|snapshot| {
            let (end, bytes) = (history.end_of(snapshot), history.chain(snapshot).map(|it| it.bytes).sum());
            Cursor::new(end.end, end.witness, snapshot.end, bytes)
        });
        let [found_at, at] = [&found, &self.cursor].map(|cursor| cursor.as_ref().map(|cursor| cursor.at));
        if self.inspected.replace(Instant::now()).is_none()
            || found_at != at
            || tenure.history.get() != history.id
        {
            info!(url = vault.url(), revision = found_at.map(|at| at.revision), "backing up");
            tenure.history.set(history.id);
            tenure.set_last_snapshot(snapshot.cloned());
            self.cursor = found;
        }
        Ok(())
    }

    /// The history that this cluster writes to. A cluster that has been put back to a copy of its disks makes the same
    /// revisions anew, and so must begin another history.
    async fn own_history(&self) -> Result<History, Error> {
        let (node, vault) = (self.tenure.node, self.tenure.vault);
        let birth = node.state().members.birth;
        let rollbacks = vault.history_ids().await?.into_iter().map(|id| id.wrapping_sub(birth));
        let id = birth.wrapping_add(rollbacks.filter(|count| *count < MOST_ROLLBACKS).max().unwrap_or(0));
        let history = vault.recent_history(id).await?;
        let Some(newest) = history.newest() else { return Ok(history) };
        // The linearizable read comes after the listing, so that a deposed leader does not take its successor's objects
        // for a rollback.
        let (keys, revision) = (self.tenure.client.linearize().await?.keys, Revision(newest.end.revision));
        if revision <= keys.revision() && [0, newest.witness].contains(&witness(&keys, revision).await?) {
            return Ok(history);
        }
        warn!(
            revision = revision.0,
            "the backup holds changes that this cluster does not; starting another history"
        );
        Ok(History { id: id.wrapping_add(1), ..History::default() })
    }

    async fn cut(&self, is_last: bool) -> Result<Cut, Error> {
        let node = self.tenure.node;
        let is_due = |cursor: &Cursor, last: Object| {
            let age = Duration::from_millis(unix_ms().abs_diff(last.unix_ms));
            cursor.bytes_since_snapshot > last.bytes.max(CHANGE_BYTES_PER_SNAPSHOT)
                || (cursor.bytes_since_snapshot > 0 && age >= self.tenure.policy.snapshot_interval)
        };
        let wants_snapshot = !self.tenure.is_uploading()
            && self
                .cursor
                .as_ref()
                .zip(self.tenure.last_snapshot())
                .is_none_or(|(cursor, last)| is_due(cursor, last));
        let only_auth = !wants_snapshot
            && !is_last
            && self.cursor.as_ref().is_none_or(|it| it.tables_due > Instant::now());
        let mark = self.cursor.as_ref().and_then(|cursor| cursor.tables.clone());
        let (state, (tables, mark, is_partial), snapshot) = node
            .inspect(move |machine| {
                let tables = machine.tables_since(mark.as_ref(), only_auth);
                (machine.state(), tables, wants_snapshot.then(|| Snapshot::of(machine)))
            })
            .await?;
        let (cluster_id, term) = node.public_ids();
        let ancestor = Ancestor { cluster_id, epoch: state.lineage.epoch, term, birth: 0 };
        let (unix_ms, sequence) = (unix_ms(), node.progress().applied);
        Ok(Cut { state, unix_ms, sequence, ancestor, tables, mark, is_partial, snapshot })
    }
}

impl Cursor {
    fn new(at: Position, witness: u64, base: Position, bytes_since_snapshot: u64) -> Self {
        Self {
            at,
            witness,
            base,
            bytes_since_snapshot,
            tables: None,
            tables_due: Instant::now(),
            shown: None,
        }
    }
}

/// Ships the changes from the cursor to the cut. Returns false if compaction has already taken some of them.
async fn ship(tenure: &Tenure<'_>, cursor: &mut Cursor, cut: &mut Cut) -> Result<bool, Error> {
    let (keys, shown) = (&cut.state.keys, Some((cut.state.keys.compacted(), cut.ancestor)));
    loop {
        let shipped = Revision(cursor.at.revision);
        let Some(mut effects) = read_changes(tenure, shipped, &cut.state).await? else { return Ok(false) };
        let last =
            effects.changes.last().map(|last| (last.revision(), last.origin.as_ref().map(|it| it.unix_ms)));
        let (revision, mut unix_ms) = last.unwrap_or((shipped, None));
        let mut end = Position { revision: revision.0, ..cursor.at };
        let witness = if last.is_some() { unix_ms.unwrap_or(0) } else { cursor.witness };
        let is_last = revision == keys.revision();
        if is_last {
            effects.tables = std::mem::take(&mut cut.tables);
            if effects == Effects::default() && cursor.shown == shown {
                return Ok(true);
            }
            effects.compacted = Some(keys.compacted().0);
            (end.sequence, unix_ms) = (cut.sequence.max(cursor.at.sequence + 1), None);
        }
        let rest = Duration::from_secs_f64(effects.tables.encoded_len() as f64 / TABLE_BYTES_PER_SECOND);
        let object = tenure.object(end, Some(cursor.at), unix_ms.unwrap_or(cut.unix_ms), witness);
        let changes = Changes { effects, ancestor: cut.ancestor };
        cursor.bytes_since_snapshot += tenure.vault.write_changes(&object, changes).await?;
        (cursor.at, cursor.witness) = (end, witness);
        tenure.pins.release_through(revision);
        if is_last {
            cursor.tables_due = cursor.tables_due.max(Instant::now() + rest);
            (cursor.tables, cursor.shown) = (Some(cut.mark.clone()), shown);
            return Ok(true);
        }
    }
}

/// When `revision` was made, or 0 if the store does not tell.
async fn witness(keys: &View, revision: Revision) -> Result<u64, Error> {
    let keys = keys.clone();
    let read = blocking(move || Effects::read(&keys, revision.previous(), 0, OBJECT_BYTES)).await?;
    let change =
        read.and_then(|mut effects| effects.changes.pop()).filter(|change| change.revision() == revision);
    Ok(change.and_then(|change| change.origin).map_or(0, |origin| origin.unix_ms))
}

/// Reads as many changes after `shipped` as fill an object, with the leases that they name. `None` if those revisions
/// are gone.
async fn read_changes(
    tenure: &Tenure<'_>,
    shipped: Revision,
    state: &State,
) -> Result<Option<Effects>, Error> {
    if shipped == state.keys.revision() {
        return Ok(Some(Effects::default()));
    }
    let Some(view) = tenure.pins.view_after(shipped, &state.keys) else { return Ok(None) };
    let read = blocking(move || Effects::read(&view, shipped, OBJECT_BYTES, LARGEST_OBJECT_BYTES)).await?;
    let leads_on =
        |effects: &Effects| effects.changes.first().is_some_and(|first| first.revision() == shipped.next());
    let Some(mut effects) = read.filter(leads_on) else { return Ok(None) };
    let (named, (leases, _)) = (effects.named_leases(), tenure.node.leases());
    let ttl = |id: LeaseId| leases.info(id).map_or(0, |lease| lease.ttl_seconds);
    effects.leases =
        named.into_iter().map(|id| Grant { id: LeaseId::to_wire(id), ttl_seconds: ttl(id) }).collect();
    Ok(Some(effects))
}
