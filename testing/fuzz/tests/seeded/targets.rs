//! Every target, and one run of one. Both drivers share this file.

use quorate_fuzz::{Outcome, Target};

pub const ALL: [&Target; 12] = [
    &quorate_wal::fuzz::WAL,
    &quorate_store::fuzz::STORE_FILES,
    &quorate_store::fuzz::STORE_TRANSFER,
    &quorate_replica::fuzz::SAVED_STATE,
    &quorate_consensus::PEER_FRAMES,
    &quorate_replica::fuzz::LOG_PAYLOADS,
    &quorate_etcd_files::fuzz::BBOLT,
    &quorate_etcd_files::fuzz::ETCD_LOG,
    &quorate_etcd_files::fuzz::ETCD_JOURNAL,
    &quorate_api::fuzz::V2_FORMS,
    &quorate_config::fuzz::FLAGS,
    &quorate_config::fuzz::CONFIG_FILE,
];

/// A byte of input can stand for a whole value, with its place in a list and a message about it.
const MEMORY_PER_INPUT_BYTE: u64 = 512;

/// Has the target make its samples, so that they do not count as a run's memory.
pub fn prepare(target: &Target) {
    (target.run)(&[]);
}

pub fn run(target: &Target, input: &[u8]) -> Outcome {
    let mut outcome = Outcome::Refused;
    let held = allocation_counter::measure(|| outcome = (target.run)(input)).bytes_max;
    let allowed = target.memory_bytes + MEMORY_PER_INPUT_BYTE * input.len() as u64;
    assert!(held <= allowed, "an input of {} bytes took {held} bytes of memory", input.len());
    outcome
}
