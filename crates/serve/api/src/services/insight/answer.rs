//! Answering another member's inquiry.

use quorate_proto::quoratepb::{Answer, Question, question::Subject};

use super::{overview, trace, usage};
use crate::api::Shared;

/// This member's answer to a question that another member asks for its own client.
pub(crate) fn answer(shared: &Shared, question: Question) -> Option<Answer> {
    Some(match question.subject? {
        Subject::Vitals(_) => Answer { vitals: Some(overview::own_vitals(shared)), ..Answer::default() },
        Subject::Trace(request) => {
            Answer { trace: Some(trace::own_requests(shared, &request)), ..Answer::default() }
        }
        Subject::Watchers(_) => Answer { watchers: usage::own_watchers(shared), ..Answer::default() },
    })
}
