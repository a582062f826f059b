//! Sends one seeded sequence of requests to quorate and to real etcd 3.5, 3.6 and 3.7, and compares every answer.

mod answer;
mod coverage;
mod etcd_bugs;
mod generator;
mod keys;
mod releases;
mod side;
mod watches;

use std::collections::VecDeque;

use futures_util::future::join_all;
use quorate_harness::{Plan, request, setting};
use quorate_proto::etcdserverpb::RangeRequest;

pub use self::releases::names_another_fault;
use self::{
    answer::Answer,
    coverage::Coverage,
    generator::{Generator, Step},
    side::Side,
};
use crate::programs::{self, Release};

const DEFAULT_STEPS: u64 = 10_000;
const STEPS_SHOWN: usize = 12;

#[tokio::test]
async fn one_member_answers_as_etcd_does() {
    run(1, &Release::SINCE_3_5, setting("QUORATE_TEST_SEED").unwrap_or(1)).await;
}

/// What this adds is replication, for which one release is reference enough.
#[tokio::test]
async fn three_members_answer_as_etcd_does() {
    run(3, &[Release::V3_5], setting("QUORATE_TEST_SEED").unwrap_or(3)).await;
}

async fn run(size: u16, releases: &[Release], seed: u64) {
    let steps = setting("QUORATE_TEST_STEPS").unwrap_or(DEFAULT_STEPS);
    println!("QUORATE_TEST_SEED={seed} QUORATE_TEST_STEPS={steps}");
    let references = programs::references(releases, |etcd| Plan::new(etcd, 1).flag("unsafe-no-fsync", true));
    let (etcds, quorate) = tokio::join!(references, Plan::new(programs::quorate(), size).start());
    let sides = etcds.iter().map(async |(release, etcd)| (*release, Side::new(etcd.clients(), seed).await));
    let mut comparison = Comparison {
        etcds: join_all(sides).await,
        quorate: Side::new(quorate.clients(), seed).await,
        generator: Generator::new(seed),
        coverage: Coverage::default(),
        recent: RecentSteps::default(),
    };

    for number in 0..steps {
        for step in comparison.generator.next_steps() {
            comparison.take(number, step).await;
        }
    }
    let everything = Step::Range(RangeRequest { range_end: "\0".into(), ..request::get("\0") });
    for step in comparison.generator.settle().into_iter().chain([everything]) {
        comparison.take(steps, step).await;
    }

    println!("{}", comparison.coverage);
    if steps >= DEFAULT_STEPS {
        comparison.coverage.assert_complete();
    }
}

struct Comparison {
    etcds: Vec<(Release, Side)>,
    quorate: Side,
    generator: Generator,
    coverage: Coverage,
    recent: RecentSteps,
}

impl Comparison {
    async fn take(&mut self, number: u64, step: Step) {
        self.recent.push(number, &step);
        let theirs = self.etcds.iter_mut().map(async |(release, etcd)| (*release, etcd.take(&step).await));
        let (theirs, ours) = tokio::join!(join_all(theirs), self.quorate.take(&step));
        for (release, expected) in theirs {
            if let (Step::Txn(_), Answer::Refused(_, ours), Answer::Refused(_, theirs)) =
                (&step, &ours, &expected)
                && names_another_fault(release, ours, theirs)
            {
                continue;
            }
            let actual = releases::as_given_by(release, &step, ours.clone());
            let difference = || answer::difference(&expected, &actual);
            assert!(actual == expected, "{release:?}, step {number}, {step:?}\n{}", difference());
        }
        self.coverage.count(&step, &ours);
        self.generator.learn(&step, &ours);
    }
}

/// Shown on any failure, a hang included.
#[derive(Default)]
struct RecentSteps(VecDeque<(u64, Step)>);

impl RecentSteps {
    fn push(&mut self, number: u64, step: &Step) {
        if self.0.len() == STEPS_SHOWN {
            self.0.pop_front();
        }
        self.0.push_back((number, step.clone()));
    }
}

impl Drop for RecentSteps {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.iter().for_each(|(number, step)| eprintln!("step {number}: {step:?}"));
        }
    }
}
