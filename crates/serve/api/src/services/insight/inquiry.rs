//! Asking members over the peer links.

use futures_util::future::join_all;
use quorate_machine::{Member, MemberId, State};
use quorate_proto::quoratepb::{Answer, Question, question::Subject};

use crate::{api::Api, call::Call};

pub(super) async fn ask(api: &Api, member: &Member, subject: Subject) -> Option<Answer> {
    api.node.ask(MemberId(member.id), Question { subject: Some(subject) }).await
}

/// Asks every member, and returns each one's name with its answer.
pub(super) async fn ask_all(call: &Call, state: &State, subject: Subject) -> Vec<(String, Option<Answer>)> {
    let name = |member: &Member| state.members.name_of(MemberId(member.id));
    join_all(state.members.list.iter().map(async |it| (name(it), ask(&call.api, it, subject.clone()).await)))
        .await
}
