//! Reading keys as they were at one revision, a page at a time.

use std::collections::VecDeque;

use bytes::Bytes;
use quorate_client::{EtcdError, Member};
use quorate_proto::{etcdserverpb::RangeRequest, mvccpb::KeyValue};

use crate::{
    Excerpt, Span,
    error::{Error, Result},
};

/// A request cannot limit its answer's bytes, so this is what bounds a page of the largest values.
const PAGE_KEYS: usize = 64;
/// Each call counts all that is left of its range. So keys are listed in long pages, and values read between those keys.
const LISTED_KEYS: usize = 10_000;

pub enum Source<'a> {
    Cluster { member: &'a Member, revision: i64 },
    Excerpt(&'a Excerpt),
}

impl Source<'_> {
    pub(crate) async fn get(&self, key: impl Into<Bytes>) -> Result<Option<KeyValue>> {
        Ok(self.page(&Span::one(key), 1, false).await?.pop())
    }

    pub(crate) async fn first_key(&self, span: &Span) -> Result<Option<Bytes>> {
        Ok(self.page(span, 1, true).await?.pop().map(|found| found.key))
    }

    pub(crate) fn cursor(&self, span: Span) -> Cursor<'_> {
        Cursor { source: self, rest: Some(span), listed: VecDeque::new(), page: VecDeque::new() }
    }

    async fn page(&self, span: &Span, limit: usize, keys_only: bool) -> Result<Vec<KeyValue>> {
        let (member, revision) = match *self {
            Self::Excerpt(excerpt) => {
                let strip = |it: KeyValue| {
                    if keys_only {
                        KeyValue { key: Bytes::copy_from_slice(&it.key), ..KeyValue::default() }
                    } else {
                        it
                    }
                };
                return excerpt.keys(span).take(limit).map(|found| found.map(strip)).collect();
            }
            Self::Cluster { member, revision } => (member, revision),
        };
        let Span { key, range_end } = span.clone();
        // Any member that has reached a revision reads it alike.
        let request = RangeRequest {
            key,
            range_end,
            limit: limit as i64,
            revision,
            keys_only,
            serializable: true,
            ..Default::default()
        };
        match member.call(request).await {
            Err(error) if error.is(EtcdError::Compacted) => Err(Error::Compacted(revision)),
            Err(error) if error.is(EtcdError::FutureRevision) => Err(Error::Refused(format!(
                "the cluster has not reached revision {revision}; `quorate history KEY` shows a key's revisions"
            ))),
            answer => Ok(answer?.kvs),
        }
    }
}

pub(crate) struct Cursor<'a> {
    source: &'a Source<'a>,
    rest: Option<Span>,
    /// A span for each page of the keys that have been listed.
    listed: VecDeque<Span>,
    page: VecDeque<KeyValue>,
}

impl Cursor<'_> {
    pub(crate) async fn next(&mut self) -> Result<Option<KeyValue>> {
        if let Some(span) = self.rest.take_if(|_| self.page.is_empty() && self.listed.is_empty()) {
            let keys = self.source.page(&span, LISTED_KEYS, true).await?;
            let covering = |page: &[KeyValue]| Span {
                key: page[0].key.clone(),
                range_end: [&page[page.len() - 1].key[..], &[0]].concat().into(),
            };
            self.listed = keys.chunks(PAGE_KEYS).map(covering).collect();
            self.rest = keys.get(LISTED_KEYS - 1).and_then(|last| span.after(&last.key));
        }
        if self.page.is_empty()
            && let Some(span) = self.listed.pop_front()
        {
            self.page = self.source.page(&span, PAGE_KEYS, false).await?.into();
        }
        Ok(self.page.pop_front())
    }
}
