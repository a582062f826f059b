//! Sending spans to an OpenTelemetry collector, over gRPC.

use std::time::Duration;

use quorate_api::{QUORATE_VERSION, Spans};
use quorate_client::{Access, Error, Member};
use quorate_config::Tracing;
use quorate_net::{Dialer, Endpoint};
use quorate_proto::otlp::{
    Attribute, ExportRequest, Resource, ResourceSpans, Scope, ScopeSpans, Span, value::Kind,
};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tracing::warn;

use quorate_runtime::start_thread;

const MOST_WAITING: usize = 8192;
const MOST_AT_ONCE: usize = 512;
const PAUSE: Duration = Duration::from_millis(500);
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub fn start(mut flags: Tracing, member: &str) -> std::io::Result<Spans> {
    if flags.instance_id.is_empty() {
        flags.instance_id = member.into();
    }
    let ((outlet, spans), sampled_per_million) = (mpsc::channel(MOST_WAITING), flags.sampled_per_million);
    start_thread("spans", async move || export(flags, spans).await)?;
    Ok(Spans { outlet, sampled_per_million })
}

/// Spans that the collector does not take are lost.
async fn export(flags: Tracing, mut waiting: mpsc::Receiver<Span>) {
    let names = [("service.name", flags.service_name), ("service.instance.id", flags.instance_id)];
    let resource =
        Resource { attributes: names.map(|(key, name)| Attribute::new(key, Kind::Text(name))).into() };
    let scope = Scope { name: "quorate".into(), version: QUORATE_VERSION.into() };
    let (mut collector, mut has_failed, mut spans) = (None, false, Vec::new());
    while waiting.recv_many(&mut spans, MOST_AT_ONCE).await > 0 {
        let is_full = spans.len() == MOST_AT_ONCE;
        let scopes = vec![ScopeSpans { scope: Some(scope.clone()), spans: std::mem::take(&mut spans) }];
        let request =
            ExportRequest { resources: vec![ResourceSpans { resource: Some(resource.clone()), scopes }] };
        let sent = timeout(TIME_LIMIT, send(&flags.collector, &mut collector, request)).await;
        let failure = sent.unwrap_or(Err(Error::Late(TIME_LIMIT))).err();
        if let Some(error) = failure.as_ref().filter(|_| !has_failed) {
            warn!(collector = %flags.collector, %error, "dropping spans; check --distributed-tracing-address");
        }
        has_failed = failure.is_some();
        if has_failed || !is_full {
            sleep(PAUSE).await;
        }
    }
}

async fn send(url: &Endpoint, kept: &mut Option<Member>, request: ExportRequest) -> Result<(), Error> {
    let collector = match kept.take().filter(|collector| !collector.is_closed()) {
        Some(collector) => collector,
        None => Member::connect(url, &Access { dialer: Dialer::new(None), login: None }).await?,
    };
    collector.call(request).await?;
    *kept = Some(collector);
    Ok(())
}
