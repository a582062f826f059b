//! A plan, as the administrator reads it.

use super::{Goal, Plan, Step};

impl Plan {
    /// The command line that carries the plan out, or finishes it.
    pub(crate) fn command(&self) -> String {
        match self.goal {
            Goal::Revert if self.settings != (&self.image).into() => "quorate kubeadm revert --apply".into(),
            Goal::Revert => format!("quorate kubeadm revert --image={} --apply", self.image),
            Goal::Adopt => format!("quorate kubeadm adopt --image={} --apply", self.image),
        }
    }

    pub(crate) fn new_product(&self) -> &'static str {
        match self.goal {
            Goal::Adopt => "quorate",
            Goal::Revert => "etcd",
        }
    }

    /// The steps from `next` on, or all of them with the proofs.
    pub(crate) fn describe(&self, next: Option<Step>) -> String {
        let Self { image, old_image, .. } = self;
        let mut text = match next {
            None => format!("{} runs {old_image}. The plan:\n", self.own.node),
            Some(_) => format!("{} is partway from {old_image} to {image}. What is left:\n", self.own.node),
        };
        let left = self.steps().into_iter().filter(|(step, _)| *step >= next);
        text.extend(left.enumerate().map(|(place, (_, line))| format!("  {}. {line}\n", place + 1)));
        text + &self.for_other_masters().unwrap_or_default()
    }

    fn steps(&self) -> Vec<(Option<Step>, String)> {
        let (image, product, folder) = (&self.image, self.new_product(), self.snapshot_dir.display());
        let record = format!("Have kubeadm's configuration name {image}, for later upgrades and joins.");
        if !self.swaps_pod() {
            return vec![(Some(Step::Finish), record)];
        }
        let data = if self.changes_product { ", certificates and data" } else { " and certificates" };
        let mut steps = vec![
            (None, format!("Save a snapshot in {folder}.")),
            (
                None,
                format!(
                    "Prove that {image} runs here, and that {product} can use this member's flags{data}."
                ),
            ),
        ];
        if self.changes_product && !self.others.is_empty() {
            steps.push((Some(Step::Agree), format!("Wait until {} have come as far.", self.all_nodes())));
        }
        if self.goal == Goal::Revert {
            let line = "Stop all writes, save a last snapshot, and restore it for etcd. The API is away from here on.";
            steps.push((Some(Step::Restore), line.into()));
        }
        let mut swap = format!(
            "Swap the pod to {product}, by way of a stand-in. The API pauses twice for some seconds."
        );
        if !self.dropped_flags.is_empty() {
            swap += &format!(" etcd lacks {}, so that is dropped.", self.dropped_flags.join(", "));
        }
        steps.extend([(Some(Step::HandOver), swap), (Some(Step::Finish), record)]);
        steps
    }

    fn for_other_masters(&self) -> Option<String> {
        let (nodes, command) = (self.all_nodes(), self.command());
        (!self.others.is_empty() && self.swaps_pod()).then(|| match self.changes_product {
            true => format!(
                "Run this on each of {nodes}, side by side. Each waits for the others:\n  {command}\n"
            ),
            false => format!("Run this on each of {nodes}, one after the other:\n  {command}\n"),
        })
    }

    fn all_nodes(&self) -> String {
        let mut nodes = Vec::from_iter(self.masters().map(|master| master.node.as_str()));
        nodes.sort_unstable();
        nodes.join(", ")
    }
}
