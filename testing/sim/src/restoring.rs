//! A snapshot restores to the state that it was taken from, whatever that state has been through.

use quorate_disk::{Fault, SimulatedDisk};
use quorate_etcd_files::{Snapshot, import};
use quorate_lifecycle::Node;
use quorate_store::{Folder, Store};

const DIGEST_BYTES: usize = 32;

/// Panics at a difference. A fault means that the member's own files cannot be read.
pub async fn check_restore(node: &Node) -> Result<(), Fault> {
    let Ok(snapshot) = node.inspect(Snapshot::of).await else { return Ok(()) };
    let original = (snapshot.revision(), snapshot.checksum()?);
    let (mut blobs, mut file) = (snapshot.into_blobs((1, 1), 1)?, Vec::new());
    while let batch @ [_, ..] = &blobs.next_batch()?[..] {
        batch.iter().for_each(|blob| file.extend_from_slice(&blob.bytes));
    }
    let store = Store::create(&Folder::new(SimulatedDisk::new(0).dir())?)?;
    let restored = import(&file[..file.len() - DIGEST_BYTES], store)
        .unwrap_or_else(|error| panic!("WrongRestore: {error}"));
    let restored = Snapshot::of(&restored);
    assert!(
        (restored.revision(), restored.checksum()?) == original,
        "WrongRestore: it differs from its source"
    );
    Ok(())
}
