//! Watching the four resources, and running a pass over each when it or its pods change.

use std::{iter::successors, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use kube::{
    Api, Client,
    api::DynamicObject,
    runtime::{
        Controller,
        controller::{self, Action},
        reflector::ObjectRef,
        watcher,
    },
};
use tokio::time::timeout;
use tracing::{info, warn};

use crate::{
    Error,
    api::{Kind, Namespace, connect, is_deleted},
    backup,
    cluster::{self, Clocks},
    leadership::Candidate,
    owner::{MANAGED_BY, Owner, SOON},
};

const AFTER_FAILURE: Duration = Duration::from_secs(5);
const PASSES_AT_ONCE: u16 = 32;

pub struct Options {
    /// The image for the pods of resources that name none.
    pub image: String,
    pub lease_duration: Duration,
}

struct Context {
    client: Client,
    image: String,
    clocks: Clocks,
}

/// Returns at `stop`, or with an error once it no longer leads. The process must then end.
pub async fn run(options: Options, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let client = connect().await?;
    let mut candidate = Candidate::new(client.clone(), options.lease_duration);
    let context = Arc::new(Context { client, image: options.image, clocks: Clocks::default() });
    let lead = async {
        let won = candidate.win().await;
        info!("leading");
        tokio::select! {
            deposed = candidate.hold(won) => deposed,
            _ = join_all(Kind::CUSTOM.map(|kind| control(kind, context.clone()))) => Error::Failed("the watches have ended".into()),
        }
    };
    tokio::select! {
        error = lead => return Err(error),
        () = stop => {}
    }
    timeout(SOON, candidate.resign()).await.ok();
    Ok(())
}

async fn control(kind: Kind, context: Arc<Context>) {
    let all = |kind: Kind| Api::<DynamicObject>::all_with(context.client.clone(), &kind.resource());
    let mut controller = Controller::new_with(all(kind), watcher::Config::default(), kind.resource())
        .with_config(controller::Config::default().concurrency(PASSES_AT_ONCE));
    if kind != Kind::ETCD_RESTORE {
        let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        controller = controller.owns_with(all(Kind::POD), Kind::POD.resource(), ours);
    }
    if Kind::CLUSTERS.contains(&kind) {
        let restores = Kind::ETCD_RESTORE;
        let target = move |restore: DynamicObject| {
            let cluster = ObjectRef::new_with(cluster::restore_target(&restore.data), kind.resource());
            restore.metadata.namespace.map(|namespace| cluster.within(&namespace))
        };
        controller = controller.watches_with(all(restores), restores.resource(), Default::default(), target);
    }
    let retry = |_, error: &Error, _| Action::requeue(if error.is_conflict() { SOON } else { AFTER_FAILURE });
    let passes = controller.run(move |object, context| pass(kind, object, context), retry, context.clone());
    let report = async |outcome| match outcome {
        Err(controller::Error::ReconcilerFailed(error, object)) if !Error::is_conflict(&error) => {
            warn!(%object, %error, "cannot finish a pass");
        }
        Err(controller::Error::QueueError(error)) => {
            // kube's own text for a refusal holds the debug form of the whole answer.
            let causes = successors(Some(&error as &dyn std::error::Error), |it| it.source());
            let error = causes.last().map(ToString::to_string).unwrap_or_default();
            warn!(kind = kind.name, error, "cannot watch; apply what `quorate operator manifests` prints");
        }
        _ => {}
    };
    passes.for_each(report).await;
}

/// Reads the resource anew, since the watch's copy may be older than the last pass's own writes.
async fn pass(kind: Kind, cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let api = Namespace {
        client: context.client.clone(),
        name: cached.metadata.namespace.clone().unwrap_or_default(),
    };
    let found = api.get(kind, cached.metadata.name.as_deref().unwrap_or_default()).await?;
    let Some(object) = found.filter(|object| !is_deleted(object)) else { return Ok(Action::await_change()) };
    let owner = Owner { api, kind, object };
    let pause = match kind {
        Kind::ETCD_BACKUP => backup::pass(owner, &context.image).await?,
        Kind::ETCD_RESTORE => cluster::note_missing_target(owner).await?,
        _ => cluster::pass(owner, &context.image, &context.clocks).await?,
    };
    Ok(Action::requeue(pause))
}
