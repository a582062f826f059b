//! The calls of other members that consensus leaves to this crate.

use std::sync::{Arc, OnceLock};

use quorate_machine::MemberId;
use quorate_proto::quoratepb::{Answer, Question};
use quorate_protocol::{Body, LogIndex, RaftId};
use quorate_runtime::blocking;

use crate::{
    duties::DutyReports,
    integrity::Comparison,
    membership::{Applicants, Recoverer, Seats},
};

type Respondent = dyn Fn(Question) -> Option<Answer> + Send + Sync;

pub(crate) struct Answers {
    pub(crate) applicants: Arc<Applicants>,
    pub(crate) seats: Seats,
    pub(crate) comparison: Comparison,
    pub(crate) duties: DutyReports,
    pub(crate) recoverer: Recoverer,
    /// The API's part, for what only it knows.
    pub(crate) respondent: OnceLock<Arc<Respondent>>,
}

impl Answers {
    /// `None` refuses the call.
    pub(super) async fn answer(&self, caller: MemberId, call: Body) -> Option<Body> {
        match call {
            Body::WantSeat(raft_id) => {
                self.applicants.add(caller, RaftId(raft_id));
                None
            }
            Body::IsInSync(member) => self.seats.is_in_sync(MemberId(member)).then_some(Body::Done(())),
            Body::HashQuery(query) => self.comparison.hash(query).await.map(Body::Hashed),
            Body::FingerprintAt(index) => {
                self.comparison.fingerprint_at(LogIndex(index)).await.map(Body::Fingerprint)
            }
            Body::AskDuties(()) => Some(Body::Duties(self.duties.read().into())),
            Body::Recovering(_) => Some(Body::Recovering(!self.recoverer.defer_to(caller))),
            Body::Question(question) => {
                self.respond(*question).await.map(|answer| Body::Answer(answer.into()))
            }
            _ => None,
        }
    }

    /// It works off this thread, since it reads files and may walk all watches.
    pub(crate) async fn respond(&self, question: Question) -> Option<Answer> {
        let respondent = self.respondent.get()?.clone();
        blocking(move || respondent(question)).await
    }
}
