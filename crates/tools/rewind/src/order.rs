//! The order of a plan's steps.
//!
//! The garbage collector deletes an object whose owner is missing, so owners come first. A controller makes anew what its
//! object lacks, so each owner comes just before the first thing that it owns, as a rule in the same txn.

use crate::{
    Step,
    error::Result,
    kubernetes::{DEFINITIONS, Object, Path},
    scratch::Scratch,
};

const STEPS: &str = "steps";
const PLACES_BY_UID: &str = "places";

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

fn rank(step: &Step, path: Option<Path>, is_readable: bool) -> Rank {
    let Some(path) = path.filter(|_| step.value.is_some()) else {
        return if step.value.is_some() { Rank::Other } else { Rank::Deletion };
    };
    let is_automatic = [("serviceaccounts", "/default"), ("configmaps", "/kube-root-ca.crt")]
        .iter()
        .any(|(resource, name)| path.resource == *resource && path.name.ends_with(name));
    match (path.resource, is_readable) {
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
    /// Each waits for its owners, of which the next is above it.
    waiting: Vec<Step>,
}

impl Queue {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { scratch: Scratch::new()?, waiting: Vec::new() })
    }

    pub(crate) fn push(&mut self, step: &Step, path: Option<Path>, object: Option<&Object>) -> Result<()> {
        let place = [&[rank(step, path, object.is_some()) as u8], &step.key[..]].concat();
        if let Some(object) = object.filter(|_| step.value.is_some()) {
            self.scratch.insert(PLACES_BY_UID, object.uid.as_bytes(), &place)?;
        }
        self.scratch.insert(STEPS, &place, step)
    }

    /// A step leaves the map before its owners are looked up, so a circle of owners ends.
    pub(crate) fn pop(&mut self) -> Result<Option<Step>> {
        loop {
            let place = match self.waiting.last_mut().map(|step| step.owners.pop()) {
                Some(None) => return Ok(self.waiting.pop()),
                Some(Some(owner)) => self.scratch.get::<Vec<u8>>(PLACES_BY_UID, owner.as_bytes())?,
                None => match self.scratch.first::<()>(STEPS, &[])? {
                    Some((place, ())) => Some(place),
                    None => return Ok(None),
                },
            };
            if let Some(place) = place {
                self.waiting.extend(self.scratch.take(STEPS, &place)?);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each object is its key, which is also its UID, and its owners. `None` for those stands for encryption.
    fn order(objects: &[(&str, Option<&[&str]>)]) -> Vec<String> {
        let mut queue = Queue::new().unwrap();
        for (key, owners) in objects {
            let object = owners.map(|_| Object { uid: (*key).into(), ..Object::default() });
            let owners = owners.unwrap_or_default().iter().map(|it| it.to_string()).collect();
            let step =
                Step { key: key.to_string().into(), value: Some("".into()), owners, ..Step::default() };
            queue.push(&step, Path::parse("", key.as_bytes()), object.as_ref()).unwrap();
        }
        std::iter::from_fn(|| queue.pop().unwrap())
            .map(|step| String::from_utf8(step.key.into()).unwrap())
            .collect()
    }

    #[test]
    fn an_owner_comes_just_before_what_it_owns() {
        let wanted: [(_, Option<&[_]>); _] = [
            ("namespaces/n", Some(&[])),
            ("a.io/widgets/n/w", Some(&["elsewhere"])),
            ("configmaps/n/c", Some(&["a.io/widgets/n/w"])),
            ("deployments/n/z", Some(&[])),
            ("replicasets/n/z", Some(&["deployments/n/z"])),
            ("pods/n/1", Some(&["replicasets/n/z"])),
            ("pods/n/2", Some(&["replicasets/n/z"])),
            ("deployments/n/a", Some(&[])),
            ("replicasets/n/a", Some(&["deployments/n/a"])),
            ("pods/n/3", Some(&["replicasets/n/a", "pods/n/1"])),
            ("secrets/n/s", None),
        ];
        let mut given = wanted;
        given.reverse();
        assert_eq!(order(&given), wanted.map(|(key, _)| key));
    }

    #[test]
    fn encrypted_objects_go_by_their_resource_and_a_circle_of_owners_ends() {
        let wanted = ["namespaces/n", "z.io/widgets/n/w", "deployments/n/d", "replicasets/n/r", "pods/n/p"];
        assert_eq!(order(&wanted.map(|key| (key, None))), wanted);
        assert_eq!(order(&[("pods/n/a", Some(&["pods/n/b"])), ("pods/n/b", Some(&["pods/n/a"]))]).len(), 2);
    }
}
