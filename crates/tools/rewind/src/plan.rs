//! Comparing the past with the present.

use std::cmp::Ordering;

use quorate_client::Member;
use quorate_proto::{etcdserverpb::LeaseTimeToLiveRequest, mvccpb::KeyValue};

use crate::{
    Scope, Source, Span, Step,
    error::Result,
    hazards::{Hazards, Notice},
    kubernetes::Object,
    order::Queue,
    scratch::Scratch,
};

const LEASES: &str = "leases";
pub(crate) const LEASE_IS_GONE: &str = "its lease is gone";

pub struct Plan<'a> {
    pub(crate) member: &'a Member,
    pub(crate) queue: Queue,
    pub(crate) spans: Vec<Span>,
}

struct Planner<'a> {
    member: &'a Member,
    scope: &'a Scope,
    hazards: Hazards<'a>,
    /// Whether each lease lives.
    known: Scratch,
}

impl<'a> Plan<'a> {
    /// `planned_at` is the revision that counts as the present. `show` is told of each key that differs.
    pub async fn make(
        member: &'a Member,
        scope: &Scope,
        past: &Source<'_>,
        planned_at: i64,
        show: &mut dyn FnMut(&Step, Option<Notice>),
    ) -> Result<Self> {
        let present = &Source::Cluster { member, revision: planned_at };
        let mut plan = Self { member, queue: Queue::new()?, spans: scope.spans([past, present]).await? };
        let mut planner = Planner {
            member,
            scope,
            hazards: Hazards::new(member, scope, past).await?,
            known: Scratch::new()?,
        };
        for span in &plan.spans {
            let (mut earlier, mut later) = (past.cursor(span.clone()), present.cursor(span.clone()));
            let (mut then, mut now) = (earlier.next().await?, later.next().await?);
            loop {
                let order = match (&then, &now) {
                    (None, None) => break,
                    (Some(then), Some(now)) => then.key.cmp(&now.key),
                    (Some(_), None) => Ordering::Less,
                    (None, Some(_)) => Ordering::Greater,
                };
                let pair = (then.as_ref().filter(|_| order.is_le()), now.as_ref().filter(|_| order.is_ge()));
                planner.compare(pair.0, pair.1, &mut plan.queue, show).await?;
                if order.is_le() {
                    then = earlier.next().await?;
                }
                if order.is_ge() {
                    now = later.next().await?;
                }
            }
        }
        Ok(plan)
    }
}

impl Planner<'_> {
    async fn compare(
        &mut self,
        then: Option<&KeyValue>,
        now: Option<&KeyValue>,
        queue: &mut Queue,
        show: &mut dyn FnMut(&Step, Option<Notice>),
    ) -> Result<()> {
        let Some(KeyValue { key, value, .. }) = then.or(now) else { return Ok(()) };
        let mut step = Step {
            key: key.clone(),
            value: then.map(|it| it.value.clone()),
            lease: then.map_or(0, |it| it.lease),
            planned_on: now.map_or(0, |it| it.mod_revision),
            ..Step::default()
        };
        if step.is_met_by(now) {
            return Ok(());
        }
        let (path, mut notice) = (self.scope.path(key), None);
        if let Some(path) = path {
            let object = Object::read(value);
            step.kind = Some(object.as_ref().map_or(path.resource, |it| &it.kind).into());
            step.name = Some(path.name.into());
            if let Some(object) = object.filter(|_| then.is_some()) {
                (step.uid, step.owners) = (Some(object.uid), object.owners);
            }
            notice = self.hazards.examine(path, then, now).await?;
        }
        if !self.lives(step.lease).await? {
            notice = Some(Notice::LeftOut(LEASE_IS_GONE.into()));
        }
        match notice {
            Some(Notice::LeftOut(_))
                if now.and_then(|it| Object::read(&it.value)).map(|it| it.uid) == step.uid => {}
            Some(Notice::LeftOut(_)) => queue.note_missing(&step)?,
            _ => queue.push(&step, path)?,
        }
        show(&step, notice);
        Ok(())
    }

    async fn lives(&mut self, lease: i64) -> Result<bool> {
        if let Some(lives) =
            if lease == 0 { Some(true) } else { self.known.get(LEASES, &lease.to_be_bytes())? }
        {
            return Ok(lives);
        }
        let lives = self.member.call(LeaseTimeToLiveRequest { id: lease, keys: false }).await?.ttl >= 0;
        self.known.insert(LEASES, &lease.to_be_bytes(), &lives).map(|()| lives)
    }
}
