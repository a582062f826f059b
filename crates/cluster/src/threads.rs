//! Where work that blocks is put, so that it cannot delay a heartbeat.

use quorate_disk::Fault;
use tokio::runtime::Handle;

use crate::error::Halt;

/// Runs a loop that waits on channels and blocks on the disk. A fault in it halts the member.
pub(crate) fn dedicated(
    name: &str,
    halt: &Halt,
    work: impl Future<Output = Result<(), Fault>> + Send + 'static,
) {
    let (runtime, halt_on_fault) = (Handle::current(), halt.clone());
    let spawned = std::thread::Builder::new().name(name.into()).spawn(move || {
        if let Err(fault) = runtime.block_on(work) {
            halt_on_fault.report(fault);
        }
    });
    if let Err(error) = spawned {
        halt.report(crate::Error(format!("cannot start the {name} thread: {error}")));
    }
}

/// Runs one piece of work on the runtime's bounded pool.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}
