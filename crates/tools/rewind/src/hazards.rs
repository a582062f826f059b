//! What would go wrong in Kubernetes if an object were simply put back.

use quorate_client::Member;
use quorate_proto::mvccpb::KeyValue;

use crate::{
    Scope, Source, Span,
    error::{Error, Result},
    kubernetes::{CLAIMS, DEFINITIONS, Object, Path, SERVICES, VOLUMES},
    scratch::Scratch,
};

/// The resources that have been read whole, and whether this user may read them.
const SURVEYED: &str = "surveyed";

/// What a step's reader should know.
pub enum Notice {
    LeftOut(String),
    Warning(String),
}

pub(crate) struct Hazards<'a> {
    scope: &'a Scope,
    past: &'a Source<'a>,
    /// Not the plan's revision, which may be older.
    latest: Source<'a>,
    /// For Services, the holder of each allocation, and for claims, the claim of each owner.
    known: Scratch,
}

impl<'a> Hazards<'a> {
    /// Refuses a namespace that cannot be rewound.
    pub(crate) async fn new(member: &'a Member, scope: &'a Scope, past: &'a Source<'a>) -> Result<Self> {
        let hazards =
            Self { scope, past, latest: Source::Cluster { member, revision: 0 }, known: Scratch::new()? };
        let Some(namespace) = &scope.namespace else { return Ok(hazards) };
        let key = format!("{}namespaces/{namespace}", scope.root);
        let is_ending = |found: &KeyValue| Object::read(&found.value).is_some_and(|it| it.is_being_deleted);
        let problem = match (past.get(key.clone()).await?, hazards.latest.get(key.clone()).await?) {
            (None, _) => format!("there was no key {key} then; check the name, the moment and --etcd-prefix"),
            (Some(then), _) if is_ending(&then) => {
                format!("the namespace was already being deleted then; choose an earlier moment, as `quorate history {key}` shows")
            }
            (_, Some(now)) if is_ending(&now) => {
                "the namespace is still being deleted, which would take what comes back; wait until it is gone".into()
            }
            _ => return Ok(hazards),
        };
        Err(Error::Refused(problem))
    }

    pub(crate) async fn examine(
        &mut self,
        path: Path<'_>,
        then: Option<&KeyValue>,
        now: Option<&KeyValue>,
    ) -> Result<Option<Notice>> {
        let [object, present] = [then, now].map(|found| found.and_then(|it| Object::read(&it.value)));
        let leave = |text: String| Ok(Some(Notice::LeftOut(text)));
        if now.is_some() && [CLAIMS, VOLUMES].contains(&path.resource) {
            return leave("a change to it could have a volume wiped; use kubectl for that".into());
        }
        match present {
            Some(present) if present.is_being_deleted => {
                return leave("it is being deleted; rewind again once it is gone".into());
            }
            Some(Object { uid, .. }) if object.as_ref().is_none_or(|it| it.uid != uid) => {
                if let Some(Some(claim)) = self.look_up(CLAIMS, &uid).await? {
                    return leave(format!(
                        "the claim {claim} would go with it, and could have its volume wiped"
                    ));
                }
            }
            _ => {}
        }
        if then.is_some() { self.examine_write(path, object).await } else { Ok(None) }
    }

    async fn examine_write(&mut self, path: Path<'_>, object: Option<Object>) -> Result<Option<Notice>> {
        let warn = |text: &str| Ok(Some(Notice::Warning(text.into())));
        if let Some(definition) = path.definition().map(|name| format!("{DEFINITIONS}/{name}"))
            && self.will_lack(&definition).await?
        {
            return warn(&format!(
                "its definition is gone; first rewind --prefix={}{definition}",
                self.scope.root
            ));
        }
        let Some(object) = object else {
            return match path.resource {
                SERVICES => {
                    warn("it is encrypted, so see for yourself that no other Service has its address")
                }
                CLAIMS => warn("it is encrypted, so see for yourself that its volume still exists"),
                _ => Ok(None),
            };
        };
        for allocation in &object.allocations {
            match self.look_up(SERVICES, allocation).await? {
                None => {
                    return warn(
                        "this user may not read all Services, so see for yourself that none has its address",
                    );
                }
                Some(None) => {}
                Some(Some(holder)) => {
                    let remedy = "create it anew, or delete that and rewind again";
                    return Ok(Some(Notice::LeftOut(format!(
                        "its {allocation} now belongs to {holder}; {remedy}"
                    ))));
                }
            }
        }
        match &object.volume {
            Some(volume) if self.is_missing(&format!("{VOLUMES}/{volume}")).await? => warn(&format!(
                "its volume {volume} has been deleted, and no rewind brings back what that held"
            )),
            _ if object.is_being_deleted => warn("it was being deleted then, and will be again"),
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
        let found =
            unless_denied(self.latest.first_key(&Span::one(format!("{}{path}", self.scope.root))).await)?;
        Ok(found == Some(None))
    }

    /// The name of the Service with that allocation, or of a claim with that owner. `None` where this user may not look.
    async fn look_up(&mut self, resource: &str, wanted: &str) -> Result<Option<Option<String>>> {
        let is_readable = match self.known.get(SURVEYED, resource.as_bytes())? {
            Some(is_readable) => is_readable,
            None => unless_denied(self.survey(resource).await)?.is_some(),
        };
        self.known.insert(SURVEYED, resource.as_bytes(), &is_readable)?;
        is_readable.then(|| self.known.get(resource, wanted.as_bytes())).transpose()
    }

    async fn survey(&mut self, resource: &str) -> Result<()> {
        let mut objects =
            self.latest.cursor(Span::prefix(format!("{}{resource}/", self.scope.root).as_bytes()));
        while let Some(KeyValue { key, value, .. }) = objects.next().await? {
            let Some((path, object)) = self.scope.path(&key).zip(Object::read(&value)) else { continue };
            let entries = match resource {
                CLAIMS => object.owners.into_iter().map(|owner| owner.uid).collect(),
                // The rewind takes its allocations away.
                _ if self.scope.contains(&key) => Vec::new(),
                _ => object.allocations,
            };
            entries
                .iter()
                .try_for_each(|entry| self.known.insert(resource, entry.as_bytes(), &path.name.to_owned()))?;
        }
        Ok(())
    }
}

fn unless_denied<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Call(error)) if error.is_denial() => Ok(None),
        outcome => outcome.map(Some),
    }
}
