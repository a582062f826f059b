//! Comparing the past with the present.

use std::cmp::Ordering;

use quorate_client::Member;
use quorate_proto::{etcdserverpb::LeaseTimeToLiveRequest, mvccpb::KeyValue};

use crate::{
    Scope, Source, Span, Step,
    error::{Error, Result},
    kubernetes::{DEFINITIONS, Object, Path, SERVICES},
    order::Queue,
    scratch::Scratch,
};

const LEASES: &str = "leases";
const ALLOCATIONS: &str = "allocations";
pub(crate) const LEASE_IS_GONE: &str = "its lease is gone";

/// What a step's reader should know.
pub enum Notice {
    LeftOut(String),
    Warning(String),
}

pub struct Plan<'a> {
    pub(crate) member: &'a Member,
    pub(crate) queue: Queue,
    pub(crate) spans: Vec<Span>,
}

struct Planner<'a> {
    member: &'a Member,
    scope: &'a Scope,
    past: &'a Source<'a>,
    present: &'a Source<'a>,
    /// Whether each lease lives, and which Service holds each allocation.
    known: Scratch,
    has_read_services: bool,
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
        let mut planner =
            Planner { member, scope, past, present, known: Scratch::new()?, has_read_services: false };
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
        let object = path.and_then(|_| Object::read(value));
        if let Some(path) = path {
            step.kind = Some(object.as_ref().map_or(path.resource, |it| &it.kind).into());
            step.name = Some(path.name.into());
        }
        if let Some(path) = path.filter(|_| then.is_some()) {
            step.owners = object.iter().flat_map(|it| it.owners.clone()).collect();
            notice = self.examine(path, object.as_ref(), now).await?;
        }
        if !self.lives(step.lease).await? {
            notice = Some(Notice::LeftOut(LEASE_IS_GONE.into()));
        }
        if !matches!(notice, Some(Notice::LeftOut(_))) {
            queue.push(&step, path, object.as_ref())?;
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

    /// Of an object that is to be written.
    async fn examine(
        &mut self,
        path: Path<'_>,
        object: Option<&Object>,
        now: Option<&KeyValue>,
    ) -> Result<Option<Notice>> {
        let warn = |text: String| Ok(Some(Notice::Warning(text)));
        if let Some(definition) = path.definition()
            && self.will_lack(&format!("{DEFINITIONS}/{definition}")).await?
        {
            return warn(format!(
                "its definition is gone; first rewind --prefix={}{DEFINITIONS}/{definition}",
                self.scope.root
            ));
        }
        let Some(object) = object else {
            return match path.resource {
                SERVICES => {
                    warn("it is encrypted, so see for yourself that no other Service has its address".into())
                }
                "persistentvolumeclaims" => {
                    warn("it is encrypted, so see for yourself that its volume still exists".into())
                }
                _ => Ok(None),
            };
        };
        if object.is_being_deleted && self.scope.namespace.is_some() && path.resource == "namespaces" {
            return Err(Error::Refused(format!(
                "the namespace was already being deleted then; choose an earlier moment, as `quorate history {}namespaces/{}` shows",
                self.scope.root, path.name
            )));
        }
        for allocation in &object.allocations {
            if let Some(holder) = self.holder_of(allocation).await?.filter(|holder| holder != path.name) {
                let problem = format!("its {allocation} now belongs to {holder}");
                return Ok(Some(Notice::LeftOut(format!(
                    "{problem}; create it anew, or delete that and rewind again"
                ))));
            }
        }
        match &object.volume {
            Some(volume) if self.is_missing(&format!("persistentvolumes/{volume}")).await? => warn(format!(
                "its volume {volume} has been deleted, and no rewind brings back what that held"
            )),
            _ if object.is_being_deleted => warn("it was being deleted then, and will be again".into()),
            _ if now.and_then(|now| Object::read(&now.value)).is_some_and(|now| now.is_being_deleted) => {
                warn("its deletion is still under way; once that has ended, rewind again".into())
            }
            _ => Ok(None),
        }
    }

    /// Whether the object is missing now, and does not come back with this rewind.
    async fn will_lack(&self, path: &str) -> Result<bool> {
        let key = format!("{}{path}", self.scope.root);
        let comes_back = self.scope.contains(key.as_bytes()) && self.past.get(key).await?.is_some();
        Ok(!comes_back && self.is_missing(path).await?)
    }

    /// False also where this user may not look.
    async fn is_missing(&self, path: &str) -> Result<bool> {
        match self.present.first_key(&Span::one(format!("{}{path}", self.scope.root))).await {
            Err(Error::Call(error)) if error.is_denial() => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Among the Services that the rewind leaves as they are.
    async fn holder_of(&mut self, allocation: &str) -> Result<Option<String>> {
        if !std::mem::replace(&mut self.has_read_services, true) {
            let mut services =
                self.present.cursor(Span::prefix(format!("{}{SERVICES}/", self.scope.root).as_bytes()));
            while let Some(KeyValue { key, value, .. }) = services.next().await? {
                let Some(path) = self.scope.path(&key).filter(|_| !self.scope.contains(&key)) else {
                    continue;
                };
                for allocation in Object::read(&value).unwrap_or_default().allocations {
                    self.known.insert(ALLOCATIONS, allocation.as_bytes(), &path.name.to_owned())?;
                }
            }
        }
        self.known.get(ALLOCATIONS, allocation.as_bytes())
    }
}
