//! The order of a plan's steps.
//!
//! The garbage collector deletes an object whose owner is missing, so owners come first. A controller makes anew what its
//! object lacks, so each owner comes just before the first thing that it owns, as a rule in the same txn.
//!
//! The exception is what an owned object owns, such as a ReplicaSet's pods. A collector that hears of the pod first checks
//! the ReplicaSet, remembers the Deployment as deleted, and deletes the ReplicaSet. So those wait for the next *wave*.

use crate::{
    Step,
    error::Result,
    kubernetes::{DEFINITIONS, Owner, Path},
    scratch::Scratch,
};

const PLACES_BY_UID: &str = "places";
const HIDDEN_PLACES_BY_NAME: &str = "hidden";
/// The wave in which each object holds back what it owns.
const HOLDS: &str = "holds";
const MISSING: &str = "missing";

#[derive(Clone, Copy)]
enum Rank {
    /// With what Kubernetes itself would at once put into a new namespace.
    Namespace,
    /// What a workload needs, and a StatefulSet would make anew.
    Input,
    /// Encryption hides who owns what, so those go by their resource.
    HiddenCustom,
    HiddenOwner,
    HiddenInBetween,
    Owned,
    Other,
    Hidden,
    Deletion,
}

fn rank(step: &Step, path: Option<Path>) -> Rank {
    let Some(path) = path.filter(|_| step.value.is_some()) else {
        return if step.value.is_some() { Rank::Other } else { Rank::Deletion };
    };
    let is_automatic = [("serviceaccounts", "/default"), ("configmaps", "/kube-root-ca.crt")]
        .iter()
        .any(|(resource, name)| path.resource == *resource && path.name.ends_with(name));
    match (path.resource, step.uid.is_some()) {
        ("namespaces" | DEFINITIONS, _) => Rank::Namespace,
        _ if is_automatic => Rank::Namespace,
        (
            "serviceaccounts" | "configmaps" | "secrets" | "persistentvolumeclaims" | "persistentvolumes",
            true,
        ) => Rank::Input,
        (_, true) if step.owners.is_empty() => Rank::Other,
        (_, true) => Rank::Owned,
        (_, false) if path.definition().is_some() => Rank::HiddenCustom,
        (
            "cronjobs" | "daemonsets" | "deployments" | "statefulsets" | "controllers" | "services/specs",
            false,
        ) => Rank::HiddenOwner,
        ("jobs" | "replicasets", false) => Rank::HiddenInBetween,
        (_, false) => Rank::Hidden,
    }
}

/// The steps that have yet to be taken.
pub(crate) struct Queue {
    scratch: Scratch,
    wave: u32,
    /// Each waits for its owners, of which the next is above it.
    waiting: Vec<Waiting>,
}

struct Waiting {
    place: Vec<u8>,
    step: Step,
    unvisited: Vec<Owner>,
}

fn steps_of(wave: u32) -> String {
    format!("wave {wave}")
}

impl Queue {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { scratch: Scratch::new()?, wave: 0, waiting: Vec::new() })
    }

    pub(crate) fn push(&mut self, step: &Step, path: Option<Path>) -> Result<()> {
        let place = [&[rank(step, path) as u8], &step.key[..]].concat();
        match (&step.uid, path.filter(|_| step.value.is_some())) {
            (Some(uid), _) => self.scratch.insert(PLACES_BY_UID, uid.as_bytes(), &place)?,
            (None, Some(Path { resource, name })) => {
                self.scratch.insert(
                    HIDDEN_PLACES_BY_NAME,
                    format!("{name} {resource}").as_bytes(),
                    &place,
                )?;
            }
            (None, None) => {}
        }
        self.scratch.insert(&steps_of(0), &place, step)
    }

    /// `None` at the end of a wave. A step leaves the map before its owners are looked up, so a circle of owners ends.
    pub(crate) fn pop(&mut self) -> Result<Option<Step>> {
        let steps = &steps_of(self.wave);
        loop {
            let place = match self.waiting.pop() {
                Some(Waiting { place, step, unvisited }) if unvisited.is_empty() => {
                    match self.release(&place, step)? {
                        Some(step) => return Ok(Some(step)),
                        None => continue,
                    }
                }
                Some(mut waiting) => {
                    let place = self.next_owner(&mut waiting)?;
                    self.waiting.push(waiting);
                    place
                }
                None => match self.scratch.first::<()>(steps, &[])? {
                    Some((place, ())) => Some(place),
                    None => return Ok(None),
                },
            };
            if let Some(place) = place
                && let Some(step) = self.scratch.take::<Step>(steps, &place)?
            {
                self.waiting.push(Waiting { place, unvisited: step.owners.clone(), step });
            }
        }
    }

    /// Returns whether there is one.
    pub(crate) fn next_wave(&mut self) -> Result<bool> {
        self.wave += 1;
        Ok(self.scratch.first::<()>(&steps_of(self.wave), &[])?.is_some())
    }

    /// For an object that has been left out, and is not in the store.
    pub(crate) fn note_missing(&mut self, step: &Step) -> Result<()> {
        step.uid.iter().try_for_each(|uid| self.scratch.insert(MISSING, uid.as_bytes(), &()))
    }

    pub(crate) fn lacks_owner(&self, step: &Step) -> Result<bool> {
        let is_missing = |owner: &Owner| Ok(self.scratch.get::<()>(MISSING, owner.uid.as_bytes())?.is_some());
        step.owners.iter().map(is_missing).find(|found| !matches!(found, Ok(false))).unwrap_or(Ok(false))
    }

    /// An encrypted owner shows no UID, so every encrypted object of its name counts as that.
    fn next_owner(&mut self, Waiting { step, unvisited, .. }: &mut Waiting) -> Result<Option<Vec<u8>>> {
        let Some(owner) = unvisited.pop() else { return Ok(None) };
        if let Some(place) = self.scratch.get(PLACES_BY_UID, owner.uid.as_bytes())? {
            return Ok(Some(place));
        }
        let namespace =
            step.name.as_ref().and_then(|name| name.split_inclusive('/').find(|it| it.ends_with('/')));
        let start = format!("{}{} ", namespace.unwrap_or_default(), owner.name).into_bytes();
        match self
            .scratch
            .first::<()>(HIDDEN_PLACES_BY_NAME, &start)?
            .filter(|(key, ())| key.starts_with(&start))
        {
            Some((key, ())) => {
                unvisited.push(owner);
                self.scratch.take(HIDDEN_PLACES_BY_NAME, &key)
            }
            None => Ok(None),
        }
    }

    /// `None` where it has been put off to the next wave.
    fn release(&mut self, place: &[u8], step: Step) -> Result<Option<Step>> {
        let mut is_held = false;
        for owner in &step.owners {
            is_held |= self.scratch.get(HOLDS, owner.uid.as_bytes())? == Some(self.wave);
        }
        if let Some(uid) = step.uid.as_ref().filter(|_| !step.owners.is_empty()) {
            self.scratch.insert(HOLDS, uid.as_bytes(), &self.wave)?;
        }
        if is_held {
            self.scratch.insert(&steps_of(self.wave + 1), place, &step).map(|()| None)
        } else {
            Ok(Some(step))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each object is its key, which is also its UID, and its owners, or `None` if it is encrypted. `~` parts the waves.
    fn assert_order(objects: &[(&str, Option<&[&str]>)]) {
        let (mut queue, mut order) = (Queue::new().unwrap(), Vec::new());
        for (key, owners) in objects.iter().rev().filter(|(key, _)| *key != "~") {
            let (path, uid) = (Path::parse("", key.as_bytes()), owners.map(|_| key.to_string()));
            let owner = |it: &&str| Owner { name: it.rsplit('/').take(1).collect(), uid: it.to_string() };
            let (owners, name) =
                (owners.unwrap_or_default().iter().map(owner).collect(), path.map(|it| it.name.into()));
            let step = Step {
                key: key.to_string().into(),
                value: Some("".into()),
                owners,
                uid,
                name,
                ..Step::default()
            };
            queue.push(&step, path).unwrap();
        }
        while order.is_empty() || queue.next_wave().unwrap() {
            order
                .extend(std::iter::from_fn(|| queue.pop().unwrap()).map(|step| step.key).chain(["~".into()]));
        }
        assert_eq!(order, Vec::from_iter(objects.iter().map(|(key, _)| *key).chain(["~"])));
    }

    #[test]
    fn an_owner_comes_just_before_what_it_owns_unless_it_is_owned_itself() {
        assert_order(&[
            ("namespaces/n", Some(&[])),
            ("a.io/widgets/n/w", Some(&[])),
            ("configmaps/n/c", Some(&["a.io/widgets/n/w"])),
            ("deployments/n/z", Some(&[])),
            ("replicasets/n/z", Some(&["deployments/n/z"])),
            ("daemonsets/n/a", Some(&[])),
            ("pods/n/2", Some(&["daemonsets/n/a", "elsewhere"])),
            ("~", None),
            ("pods/n/1", Some(&["replicasets/n/z"])),
            ("~", None),
            ("persistentvolumeclaims/n/1", Some(&["pods/n/1"])),
        ]);
    }

    #[test]
    fn encrypted_objects_go_by_their_resource_and_before_what_names_them_as_its_owner() {
        assert_order(
            &["namespaces/n", "z.io/widgets/n/w", "deployments/n/d", "replicasets/n/r", "pods/n/p"]
                .map(|key| (key, None)),
        );
        assert_order(&[
            ("secrets/n/z", None),
            ("a.io/widgets/n/w", Some(&["secrets/n/z"])),
            ("secrets/n/a", None),
        ]);
    }

    #[test]
    fn a_circle_of_owners_ends() {
        assert_order(&[("pods/n/b", Some(&["pods/n/a"])), ("~", None), ("pods/n/a", Some(&["pods/n/b"]))]);
    }
}
