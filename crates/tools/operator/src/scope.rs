//! Which namespaces an operator serves.

/// Each has an election of its own, so that two operators whose lists of namespaces overlap never act on one resource.
pub(crate) enum Scope {
    Everywhere,
    Namespace(String),
}

impl Scope {
    /// An empty list stands for all namespaces.
    pub(crate) fn of(namespaces: &[String]) -> Vec<Self> {
        let distinct = std::collections::BTreeSet::from_iter(namespaces.iter().cloned());
        if distinct.is_empty() {
            vec![Self::Everywhere]
        } else {
            distinct.into_iter().map(Self::Namespace).collect()
        }
    }

    /// Not the operator's own namespace, so that operators inside and outside the Kubernetes cluster elect one leader.
    pub(crate) fn lease_namespace(&self) -> &str {
        match self {
            Self::Everywhere => "kube-system",
            Self::Namespace(name) => name,
        }
    }
}
