//! Which keys are meant.

use bytes::Bytes;
use quorate_store::KeyRange;

use crate::{error::Result, kubernetes::Path, source::Source};

/// A range as requests have it.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub key: Bytes,
    pub range_end: Bytes,
}

impl Span {
    pub fn one(key: impl Into<Bytes>) -> Self {
        Self { key: key.into(), range_end: Bytes::new() }
    }

    pub fn from_key(key: &[u8]) -> Self {
        Self {
            key: Bytes::copy_from_slice(if key.is_empty() { &[0] } else { key }),
            range_end: vec![0].into(),
        }
    }

    pub fn prefix(prefix: &[u8]) -> Self {
        let Some(last) = prefix.iter().rposition(|byte| *byte < u8::MAX) else {
            return Self::from_key(prefix);
        };
        Self {
            key: Bytes::copy_from_slice(prefix),
            range_end: [&prefix[..last], &[prefix[last] + 1]].concat().into(),
        }
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        KeyRange::from_wire(&self.key, &self.range_end).contains(key)
    }

    /// The part from `key` on, if there is any.
    pub(crate) fn rest_from(&self, key: Bytes) -> Option<Self> {
        self.contains(&key).then(|| Self { key, range_end: self.range_end.clone() })
    }

    pub(crate) fn after(&self, key: &[u8]) -> Option<Self> {
        self.rest_from([key, &[0]].concat().into())
    }
}

#[derive(Clone)]
pub struct Scope {
    pub span: Span,
    /// Narrows it to that namespace's own object and all in it, but for Events.
    pub namespace: Option<String>,
    /// kube-apiserver's `--etcd-prefix`, with a slash at its end.
    pub(crate) root: String,
}

impl Scope {
    pub fn of_span(span: Span, etcd_prefix: &str) -> Self {
        let root = Vec::from_iter(
            etcd_prefix.split('/').filter(|part| !part.is_empty()).map(|part| format!("{part}/")),
        );
        Self { span, namespace: None, root: format!("/{}", root.concat()) }
    }

    pub fn of_namespace(namespace: String, etcd_prefix: &str) -> Self {
        let all = Self::of_span(Span::from_key(&[]), etcd_prefix);
        Self { span: Span::prefix(all.root.as_bytes()), namespace: Some(namespace), ..all }
    }

    pub(crate) fn path<'a>(&self, key: &'a [u8]) -> Option<Path<'a>> {
        Path::parse(&self.root, key)
    }

    pub(crate) fn contains(&self, key: &[u8]) -> bool {
        let is_in = |namespace: &String| {
            self.path(key)
                .is_some_and(|path| self.span_of(path.resource, namespace).is_some_and(|it| it.contains(key)))
        };
        self.span.contains(key) && self.namespace.as_ref().is_none_or(is_in)
    }

    /// Spans that hold all its keys in those sources. A namespace has one for each resource, which are few.
    pub(crate) async fn spans(&self, sources: [&Source<'_>; 2]) -> Result<Vec<Span>> {
        let Some(namespace) = &self.namespace else { return Ok(vec![self.span.clone()]) };
        let mut spans = Vec::new();
        for source in sources {
            let mut rest = Some(self.span.clone());
            while let Some(span) = rest
                && let Some(key) = source.first_key(&span).await?
            {
                let Some(Path { resource, .. }) = self.path(&key) else {
                    rest = span.after(&key);
                    continue;
                };
                spans.extend(self.span_of(resource, namespace));
                rest = span.rest_from(Span::prefix(format!("{}{resource}/", self.root).as_bytes()).range_end);
            }
        }
        spans.sort_by(|one, other| one.key.cmp(&other.key));
        spans.dedup();
        Ok(spans)
    }

    fn span_of(&self, resource: &str, namespace: &str) -> Option<Span> {
        let start = format!("{}{resource}/{namespace}", self.root);
        match resource {
            // They tell what has happened, which a rewind does not change.
            "events" => None,
            "namespaces" => Some(Span::one(start)),
            _ => Some(Span::prefix((start + "/").as_bytes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_where_its_last_byte_that_can_grow_does() {
        let span = |prefix: &[u8]| Span::prefix(prefix);
        assert_eq!(span(b"a/").range_end, "a0");
        assert_eq!(span(b"a\xff\xff").range_end, "b");
        assert!(span(b"\xff").contains(b"\xff\xff\xff") && !span(b"\xff").contains(b"z"));
        assert!(span(b"").contains(b"\0") && span(b"").contains(b"\xff"));
    }

    #[test]
    fn a_namespace_holds_its_own_objects_and_no_others_of_that_name() {
        let scope = Scope::of_namespace("shop".into(), "k8s//");
        for key in ["namespaces/shop", "pods/shop/a", "services/specs/shop/a", "example.com/widgets/shop/a"] {
            assert!(scope.contains(format!("/k8s/{key}").as_bytes()), "{key}");
        }
        for key in [
            "namespaces/shop2",
            "pods/shop2/a",
            "pods/a/shop",
            "minions/shop",
            "example.com/shop/a",
            "events/shop/a",
        ] {
            assert!(!scope.contains(format!("/k8s/{key}").as_bytes()), "{key}");
        }
    }
}
