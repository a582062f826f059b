//! Sends one seeded sequence of requests to quorate and to real etcd 3.5, and compares every answer.

mod answer;
mod coverage;
mod etcd_bugs;
mod generator;
mod keys;
mod side;
mod watches;

use std::collections::VecDeque;

use quorate_harness::{Plan, request, setting};
use quorate_proto::etcdserverpb::RangeRequest;

use self::{
    coverage::Coverage,
    generator::{Generator, Step},
    side::Side,
};
use crate::programs;

const DEFAULT_STEPS: u64 = 10_000;
const STEPS_SHOWN: usize = 12;

#[tokio::test]
async fn one_member_answers_as_etcd_does() {
    run(1, setting("QUORATE_TEST_SEED").unwrap_or(1)).await;
}

#[tokio::test]
async fn three_members_answer_as_etcd_does() {
    run(3, setting("QUORATE_TEST_SEED").unwrap_or(3)).await;
}

async fn run(size: u16, seed: u64) {
    let steps = setting("QUORATE_TEST_STEPS").unwrap_or(DEFAULT_STEPS);
    println!("QUORATE_TEST_SEED={seed} QUORATE_TEST_STEPS={steps}");
    let reference = Plan::new(programs::etcd(), 1).flag("unsafe-no-fsync", true);
    let (etcd, quorate) = tokio::join!(reference.start(), Plan::new(programs::quorate(), size).start());
    let mut comparison = Comparison {
        etcd: Side::new(etcd.clients(), seed).await,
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
    etcd: Side,
    quorate: Side,
    generator: Generator,
    coverage: Coverage,
    recent: RecentSteps,
}

impl Comparison {
    async fn take(&mut self, number: u64, step: Step) {
        self.recent.push(number, &step);
        let (expected, actual) = tokio::join!(self.etcd.take(&step), self.quorate.take(&step));
        assert!(actual == expected, "step {number}, {step:?}\n{}", answer::difference(&expected, &actual));
        self.coverage.count(&step, &expected);
        self.generator.learn(&step, &expected);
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
