//! Watching the four resources, and running a pass over each when it or its pods change.

use std::{
    iter::successors,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    StreamExt,
    future::{join_all, select_all},
};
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
use quorate_net::{Endpoint, Listener, SocketOptions};
use tokio::time::timeout;
use tracing::warn;

use crate::{
    Error,
    api::{Kind, Namespace, connect, is_deleted},
    backup,
    cluster::{self, Clocks},
    leadership::Candidate,
    owner::{MANAGED_BY, Owner, SOON},
    probes::{self, METRICS},
    scope::Scope,
    watchdog::Watchdog,
};

const AFTER_FAILURE: Duration = Duration::from_secs(5);
const PASSES_AT_ONCE: u16 = 32;

pub struct Options {
    /// The image for the pods of resources that name none.
    pub image: String,
    pub lease_duration: Duration,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// For probes and metrics.
    pub metrics_urls: Vec<Endpoint>,
}

struct Context {
    client: Client,
    image: String,
    clocks: Clocks,
    watchdog: Watchdog,
}

/// Returns at `stop`, or with an error once it no longer leads. The process must then end.
pub async fn run(options: Options, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let client = connect().await?;
    let listeners = Listener::bind(&options.metrics_urls, None, SocketOptions::default())
        .map_err(|error| Error::Invalid(error.to_string()))?;
    let scopes = Scope::of(&options.namespaces);
    let mut candidates = Vec::from_iter(
        scopes.iter().map(|scope| Candidate::new(client.clone(), scope, options.lease_duration)),
    );
    let leads = scopes
        .iter()
        .zip(&mut candidates)
        .map(|(scope, candidate)| Box::pin(lead(candidate, scope, &client, &options.image)));
    tokio::select! {
        (error, ..) = select_all(leads) => return Err(error),
        never = probes::serve(listeners) => match never {},
        () = stop => {}
    }
    timeout(SOON, join_all(candidates.iter().map(Candidate::resign))).await.ok();
    Ok(())
}

async fn lead(candidate: &mut Candidate, scope: &Scope, client: &Client, image: &str) -> Error {
    let won = candidate.win().await;
    tokio::select! {
        deposed = candidate.hold(won) => deposed,
        _ = join_all(Kind::CUSTOM.map(|kind| control(kind, scope, client, image))) => Error::Failed("the watches have ended".into()),
    }
}

async fn control(kind: Kind, scope: &Scope, client: &Client, image: &str) {
    let all = |kind: Kind| match scope {
        Scope::Everywhere => Api::<DynamicObject>::all_with(client.clone(), &kind.resource()),
        Scope::Namespace(name) => Api::namespaced_with(client.clone(), name, &kind.resource()),
    };
    let (watchdog, alarms) = Watchdog::new();
    let context = Arc::new(Context {
        client: client.clone(),
        image: image.into(),
        clocks: Clocks::default(),
        watchdog,
    });
    let mut controller = Controller::new_with(all(kind), watcher::Config::default(), kind.resource())
        .with_config(controller::Config::default().concurrency(PASSES_AT_ONCE))
        .reconcile_on(alarms);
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
    let passes = controller.run(move |object, context| timed_pass(kind, object, context), retry, context);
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

async fn timed_pass(kind: Kind, cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let began = Instant::now();
    let passed = pass(kind, cached, context).await;
    let outcome = match &passed {
        Ok(_) => "finished",
        Err(error) if error.is_conflict() => "conflict",
        Err(_) => "failed",
    };
    METRICS.pass_seconds.with_label_values(&[kind.name, outcome]).observe(began.elapsed().as_secs_f64());
    passed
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
        _ => {
            let (pause, members) = cluster::pass(owner, &context.image, &context.clocks).await?;
            context.watchdog.watch(ObjectRef::from_obj_with(&*cached, kind.resource()), members, pause);
            pause
        }
    };
    Ok(Action::requeue(pause))
}
