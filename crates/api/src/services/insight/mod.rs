//! The Insight service. The member that is called asks the others over its links, since their client ports may be
//! on loopback, and then takes out all that its caller may not read.

mod groups;
pub(super) mod history;
pub(super) mod overview;
pub(super) mod trace;
pub(super) mod usage;

use futures_util::future::join_all;
use quorate_machine::{Auth, Caller, Member, MemberId, State};
use quorate_proto::quoratepb::{Answer, KeySpan, Question, question::Subject};

use super::Call;
use crate::{Shared, status::Status};

/// What this member tells one that asks.
pub(crate) fn answer(shared: &Shared, question: Question) -> Option<Answer> {
    Some(match question.subject? {
        Subject::Vitals(_) => Answer { vitals: Some(overview::own_vitals(shared)), ..Answer::default() },
        Subject::Trace(request) => {
            Answer { trace: Some(trace::own_requests(shared, &request)), ..Answer::default() }
        }
        Subject::Watchers(_) => Answer { watchers: usage::own_watchers(shared), ..Answer::default() },
    })
}

async fn ask(call: &Call, member: &Member, subject: Subject) -> Option<Answer> {
    call.api.node.ask(MemberId(member.id), Question { subject: Some(subject) }).await
}

/// With each member's name.
async fn ask_all(call: &Call, state: &State, subject: Subject) -> Vec<(String, Option<Answer>)> {
    let name = |member: &Member| state.members.name_of(MemberId(member.id));
    join_all(state.members.list.iter().map(async |it| (name(it), ask(call, it, subject.clone()).await))).await
}

/// A caller, with its permissions as this member knows them now.
struct Viewer {
    auth: std::sync::Arc<Auth>,
    caller: Caller,
}

impl Viewer {
    fn of(call: &Call) -> Result<Self, Status> {
        call.caller_in(&call.api.node.state()).map(|(auth, caller)| Self { auth, caller })
    }

    fn is_root(&self) -> bool {
        self.auth.check_root(&self.caller).is_ok()
    }

    fn may_read(&self, key: &[u8], range_end: &[u8]) -> bool {
        self.auth.check_read(&self.caller, key, range_end).is_ok()
    }

    fn may_see(&self, span: &KeySpan) -> bool {
        // Anybody may read a range that ends before it begins, so its ends could be any keys.
        let is_inverted = !matches!(span.range_end[..], [] | [0]) && span.range_end <= span.key;
        self.may_read(&span.key, &span.range_end) && (!is_inverted || self.is_root())
    }
}
