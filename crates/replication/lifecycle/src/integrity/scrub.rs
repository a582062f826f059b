//! Reading all files slowly in the background, so that damage is repaired while the other copies are sound.

use std::{sync::Arc, time::Duration};

use quorate_disk::{Dir, Fault};
use quorate_folder::{Identity, layout::IDENTITY};
use quorate_replica::{Halt, Replica};
use quorate_runtime::blocking;
use quorate_store::Scrubbed;
use quorate_wal::Reader;
use tokio::time::sleep;

use crate::settings::Settings;

const BYTES_PER_SECOND: f64 = (4 << 20) as f64;
/// What a small read is charged, since disks also limit their operations.
const LEAST_BYTES: usize = 32 << 10;
/// Most frames are tiny, and a step for each would keep an idle member busy for minutes.
const LOG_STEP_BYTES: usize = 1 << 20;

pub(crate) async fn scrub(settings: Arc<Settings>, replica: Replica, log: Reader, halt: Halt) {
    // The first pass waits, so that a start has the disk to itself.
    sleep((10 * settings.timing.listening_time()).min(settings.scrub_interval)).await;
    loop {
        if let Err(fault) =
            read_everything(settings.places.member.clone(), replica.clone(), log.clone()).await
        {
            return halt.report(fault);
        }
        sleep(settings.scrub_interval).await;
    }
}

async fn read_everything(dir: Dir, replica: Replica, log: Reader) -> Result<(), Fault> {
    let path = dir.path().join(IDENTITY);
    blocking(move || Identity::read(&dir)).await?.ok_or_else(|| Fault::damaged(&path, "it is missing"))?;
    // Each step takes the newest checkpoint, so that a pass keeps no removed file on the disk.
    step_through(Scrubbed::default(), move |cursor| {
        let checkpoint = replica.durable().borrow().checkpoint.clone();
        checkpoint.scrub(cursor)
    })
    .await?;
    let Some(last) = log.last() else { return Ok(()) };
    step_through(0, move |index| if index > last.index { Ok(None) } else { log.scrub(index, LOG_STEP_BYTES) })
        .await
}

/// `step` returns the next cursor and the bytes that it read.
async fn step_through<Cursor: Send + 'static>(
    mut cursor: Cursor,
    step: impl Fn(Cursor) -> Result<Option<(Cursor, usize)>, Fault> + Clone + Send + 'static,
) -> Result<(), Fault> {
    loop {
        let step = step.clone();
        let Some((next, bytes)) = blocking(move || step(cursor)).await? else { return Ok(()) };
        sleep(Duration::from_secs_f64(bytes.max(LEAST_BYTES) as f64 / BYTES_PER_SECOND)).await;
        cursor = next;
    }
}
