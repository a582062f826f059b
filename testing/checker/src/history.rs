//! What clients asked, what they were told, and when.

use std::{
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use crate::keys::{Entry, Key, LeaseId, Revision, Span, Value};

/// Displayed in full, one record to a line.
#[derive(Clone, Default, Hash)]
pub struct History {
    /// In the order of their ends.
    pub(crate) calls: Vec<Call>,
    pub(crate) watches: Vec<Watch>,
    /// One for each member.
    pub(crate) endings: Vec<Ending>,
    /// What did not come about although the cluster was healed.
    pub(crate) unfinished: Vec<String>,
}

impl History {
    /// Of every record and its time. Equal digests from one build show an exact replay.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

impl fmt::Display for History {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calls.iter().try_for_each(|call| writeln!(out, "{call}"))?;
        for watch in &self.watches {
            writeln!(out, "{watch}")?;
            watch.news.iter().try_for_each(|(at, news)| writeln!(out, "    {at} {news:?}"))?;
        }
        self.endings.iter().try_for_each(|ending| writeln!(out, "{ending:?}"))?;
        self.unfinished.iter().try_for_each(|what| writeln!(out, "unfinished: {what}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Moment {
    /// Orders all moments, also where a simulated clock stands still.
    pub(crate) tick: i64,
    pub(crate) elapsed: Duration,
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.3}s#{}", self.elapsed.as_secs_f64(), self.tick)
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Call {
    pub(crate) client: usize,
    pub(crate) sent: Moment,
    pub(crate) ended: Moment,
    pub(crate) request: Request,
    pub(crate) outcome: Outcome,
}

impl Call {
    pub(crate) fn reply(&self) -> Option<&Reply> {
        if let Outcome::Answered { reply, .. } = &self.outcome { Some(reply) } else { None }
    }

    pub(crate) fn txn(&self) -> Option<&Txn> {
        if let Request::Keys(txn) = &self.request { Some(txn) } else { None }
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(self.outcome, Outcome::Refused(_))
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.outcome, Outcome::Unknown(_))
    }

    /// Whether the answer must reflect everything that came before the call.
    pub(crate) fn is_linearizable(&self) -> bool {
        match &self.request {
            Request::Keys(txn) => !txn.is_serializable(),
            Request::Compact(_) | Request::Grant { .. } | Request::Revoke(_) => true,
            // etcd's header is that of the member asked, however far behind.
            Request::Renew(_) => false,
        }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client, sent, ended, request, outcome } = self;
        write!(out, "[{sent} to {ended}] client {client}: {request:?} -> {outcome:?}")
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Request {
    Keys(Txn),
    Compact(Revision),
    Grant { lease: LeaseId, seconds: i64 },
    Renew(LeaseId),
    Revoke(LeaseId),
}

/// A single step without a guard is sent as a plain Range, Put or DeleteRange.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Txn {
    /// A key and the revision at which it must last have changed; 0 if it must be absent.
    pub(crate) guard: Option<(Key, Revision)>,
    pub(crate) then: Vec<Step>,
    pub(crate) otherwise: Vec<Step>,
}

impl Txn {
    pub(crate) fn of(steps: impl Into<Vec<Step>>) -> Self {
        Self { guard: None, then: steps.into(), otherwise: Vec::new() }
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.then.iter().chain(&self.otherwise)
    }

    pub(crate) fn branch(&self, succeeded: bool) -> &[Step] {
        if succeeded { &self.then } else { &self.otherwise }
    }

    pub(crate) fn may_write(&self) -> bool {
        self.steps().any(|step| !matches!(step, Step::Get(_)))
    }

    pub(crate) fn is_serializable(&self) -> bool {
        self.steps().all(|step| matches!(step, Step::Get(Get { serializable: true, .. })))
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Step {
    Get(Get),
    Put { key: Key, value: Value, lease: Option<LeaseId>, previous: bool },
    Delete { span: Span, previous: bool },
}

impl Step {
    pub(crate) fn revision_read(&self) -> Option<Revision> {
        if let Self::Get(get) = self { get.revision } else { None }
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Get {
    pub(crate) span: Span,
    pub(crate) limit: Option<usize>,
    pub(crate) revision: Option<Revision>,
    pub(crate) serializable: bool,
}

impl Get {
    pub(crate) fn of(span: Span) -> Self {
        Self { span, limit: None, revision: None, serializable: false }
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum Outcome {
    Answered {
        member: u64,
        reply: Reply,
    },
    /// It took no effect.
    Refused(Refusal),
    /// It may take effect, at any time from now on too.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Refusal {
    Compacted,
    FutureRevision,
    LeaseNotFound,
    /// For a reason that has nothing to do with the request, such as a full disk.
    Declined(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reply {
    pub(crate) revision: Revision,
    pub(crate) guard_failed: bool,
    pub(crate) answers: Vec<Answer>,
}

impl Reply {
    pub(crate) fn made_revision(&self) -> bool {
        self.answers
            .iter()
            .any(|answer| matches!(answer, Answer::Put(_) | Answer::Deleted { count: 1.., .. }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Answer {
    Found { entries: Vec<Entry>, count: usize, more: bool },
    Put(Option<Entry>),
    Deleted { count: usize, previous: Vec<Entry> },
    Lives { seconds: i64 },
}

/// One watch on one stream. Resuming makes a new one.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Watch {
    pub(crate) client: usize,
    pub(crate) member: u64,
    pub(crate) interest: Interest,
    pub(crate) created: Moment,
    pub(crate) created_revision: Revision,
    pub(crate) news: Vec<(Moment, News)>,
}

impl Watch {
    /// The client whose watches, end to end, cover every revision. Nobody compacts what it has not seen.
    pub(crate) const RECORDER: usize = 0;

    pub(crate) fn start(&self) -> Revision {
        self.interest.start.unwrap_or(self.created_revision + 1)
    }
}

impl fmt::Display for Watch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client, member, interest, created, created_revision, .. } = self;
        write!(
            out,
            "[{created}] client {client} on member {member} at revision {created_revision}: {interest:?}"
        )
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Interest {
    pub(crate) span: Span,
    /// `None` for "from now".
    pub(crate) start: Option<Revision>,
    pub(crate) previous: bool,
    pub(crate) notices: bool,
}

#[derive(Clone, Debug, Hash)]
pub(crate) enum News {
    Events(Vec<Event>),
    Progress(Revision),
    Compacted(Revision),
}

impl News {
    /// The revision up to which the watcher now takes itself to be informed.
    pub(crate) fn reach(&self) -> Option<Revision> {
        match self {
            Self::Events(events) => events.last().map(|event| event.entry.modified),
            Self::Progress(revision) => Some(*revision),
            Self::Compacted(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Event {
    pub(crate) entry: Entry,
    pub(crate) previous: Option<Entry>,
}

/// A member's state when all is over.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Ending {
    pub(crate) revision: Revision,
    pub(crate) compacted: Revision,
    pub(crate) hash: u32,
    pub(crate) entries: Vec<Entry>,
    pub(crate) leases: Vec<LeaseId>,
}

impl Ending {
    pub(crate) fn is_leased(&self) -> bool {
        !self.leases.is_empty() || self.entries.iter().any(|entry| entry.lease.is_some())
    }
}
