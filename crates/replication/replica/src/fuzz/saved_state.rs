//! The fuzz target for the manifest's attachment: the state of the machine and of the replica.

use std::sync::LazyLock;

use bytes::Bytes;
use quorate_disk::Fault;
use quorate_fuzz::{Choices, Outcome, Target, damage_message};
use quorate_machine::{Machine, Origin, fuzz as samples};
use quorate_store::{Folder, Store, Verify};

use quorate_protocol::{Configuration, Position};

use crate::applied::AppliedState;

pub const SAVED_STATE: Target = Target::of_samples("saved_state", run);

/// Clocks and counters are added to unchecked, since no cluster lives to take them beyond this.
const LARGEST_COUNT: u64 = 1 << 62;

static SAMPLE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut machine = samples::machine(usize::MAX);
    machine.advance_lease_clock(500, 200);
    let folder = machine.store().folder().clone();
    let configuration = Configuration::of_founders(&[1, 3].map(samples::member));
    AppliedState::persist_first(machine, Position::new(2, 30), configuration).unwrap();
    let mut restored = restore(attachment(&folder)).unwrap();
    restored.batch_numbers.extend([(5, 1), (6, 300)]);
    save(&mut restored)
});

fn attachment(folder: &Folder) -> Bytes {
    Store::open(folder, Verify::Summaries).unwrap().1
}

fn restore(saved: Bytes) -> Result<AppliedState, Fault> {
    AppliedState::new((samples::new_store(), saved))
}

fn save(restored: &mut AppliedState) -> Bytes {
    restored.checkpoint().unwrap().checkpoint.persist().unwrap();
    attachment(restored.machine.store().folder())
}

/// Checks that what a member saves comes back, to be saved the same again.
fn save_and_check(restored: &mut AppliedState) -> Bytes {
    let saved = save(restored);
    assert_eq!(save(&mut restore(saved.clone()).unwrap()), saved);
    saved
}

pub(crate) fn check_saving(machine: Machine) {
    save_and_check(&mut AppliedState { machine, ..restore(Bytes::new()).unwrap() });
}

fn run(input: &[u8]) -> Outcome {
    let choices = &mut Choices::new(input).with_numbers_up_to(LARGEST_COUNT);
    let mut forged = SAMPLE.to_vec();
    choices.edits(|choices| damage_message(&mut forged, choices));
    let mut restored = match restore(forged.into()) {
        Ok(restored) => restored,
        Err(Fault::Damaged { .. } | Fault::TooNew { .. }) => return Outcome::Refused,
        Err(other) => panic!("{other}"),
    };
    let saved = save_and_check(&mut restored);

    restored.published(tokio::time::Instant::now());
    restored.machine.advance_lease_clock(100_000, 200);
    restored.machine.expire_leases(Origin::default()).unwrap();
    samples::apply(&mut restored.machine, choices.pick(&samples::commands()).clone()).unwrap();
    Outcome::of(&saved, &SAMPLE, true)
}
