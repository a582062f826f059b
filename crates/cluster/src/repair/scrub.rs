//! Reading all files slowly in the background, so that damage is repaired while the other copies are sound.

use std::{sync::Arc, time::Duration};

use quorate_disk::Fault;
use quorate_runtime::blocking;
use quorate_store::Scrubbed;
use tokio::time::sleep;

use crate::{
    identity::{self, Identity},
    node::Core,
};

const BYTES_PER_SECOND: f64 = (4 << 20) as f64;
/// What a small read is charged, since disks also limit their operations.
const LEAST_BYTES: usize = 32 << 10;

pub(crate) async fn scrub(core: Arc<Core>) {
    // A start has the disk to itself.
    sleep((10 * core.settings.listening_time()).min(core.settings.scrub_interval)).await;
    loop {
        if let Err(fault) = read_everything(&core).await {
            return core.halt.report(fault);
        }
        sleep(core.settings.scrub_interval).await;
    }
}

async fn read_everything(core: &Arc<Core>) -> Result<(), Fault> {
    let settings = core.settings.clone();
    let missing = || Fault::damaged(&core.settings.data_dir.path().join(identity::NAME), "it is missing");
    blocking(move || Identity::read(&settings.data_dir)).await?.ok_or_else(missing)?;
    // The newest checkpoint at each step, so that a pass keeps no removed file on the disk.
    step_through(core, Scrubbed::default(), |core, place| {
        let checkpoint = core.replica.durable().borrow().checkpoint.clone();
        checkpoint.scrub(place)
    })
    .await?;
    let Some(last) = core.log.last() else { return Ok(()) };
    step_through(
        core,
        0,
        move |core, index| if index > last.index { Ok(None) } else { core.log.scrub(index) },
    )
    .await
}

/// `step` returns the next place and the bytes that it read.
async fn step_through<Place: Send + 'static>(
    core: &Arc<Core>,
    mut place: Place,
    step: impl Fn(&Core, Place) -> Result<Option<(Place, usize)>, Fault> + Copy + Send + 'static,
) -> Result<(), Fault> {
    loop {
        let core = core.clone();
        let Some((next, bytes)) = blocking(move || step(&core, place)).await? else { return Ok(()) };
        sleep(Duration::from_secs_f64(bytes.max(LEAST_BYTES) as f64 / BYTES_PER_SECOND)).await;
        place = next;
    }
}
