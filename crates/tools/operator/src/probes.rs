//! The operator's own `/livez`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::LazyLock, time::Duration};

use futures_util::future::join_all;
use http::{Request, Response, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus::{
    HistogramVec, IntGaugeVec, TextEncoder, core::Collector, register_histogram_vec, register_int_gauge_vec,
};
use quorate_net::Listener;
use tokio::time::timeout;

const CONNECTION_LIMIT: Duration = Duration::from_secs(10);

pub(crate) static METRICS: LazyLock<Metrics> =
    LazyLock::new(|| Metrics::register().expect("the names are valid and distinct"));

pub(crate) struct Metrics {
    pub(crate) leading: IntGaugeVec,
    pub(crate) lease_readable: IntGaugeVec,
    pub(crate) pass_seconds: HistogramVec,
}

impl Metrics {
    fn register() -> prometheus::Result<Self> {
        Ok(Self {
            leading: register_int_gauge_vec!(
                "quorate_operator_leading",
                "1 while this replica acts",
                &["lease_namespace"]
            )?,
            lease_readable: register_int_gauge_vec!(
                "quorate_operator_lease_readable",
                "1 if the last attempt to read the lease worked",
                &["lease_namespace"]
            )?,
            pass_seconds: register_histogram_vec!(
                "quorate_operator_pass_duration_seconds",
                "Passes over a resource",
                &["kind", "outcome"]
            )?,
        })
    }

    /// A replica that waits for its turn is ready too, or no rollout would end and no node could be drained.
    fn is_ready(&self) -> bool {
        let families = self.lease_readable.collect();
        let mut leases = families.iter().flat_map(|family| family.get_metric()).peekable();
        leases.peek().is_some() && leases.all(|lease| lease.get_gauge().get_value() > 0.0)
    }
}

pub(crate) async fn serve(listeners: Vec<Listener>) -> Infallible {
    let accept = async |mut listener: Listener| loop {
        let incoming = listener.accept().await;
        tokio::spawn(timeout(CONNECTION_LIMIT, async {
            let socket = TokioIo::new(incoming.establish().await.ok()?);
            http1::Builder::new().keep_alive(false).serve_connection(socket, service_fn(answer)).await.ok()
        }));
    };
    join_all(listeners.into_iter().map(accept)).await;
    std::future::pending().await
}

async fn answer(request: Request<Incoming>) -> http::Result<Response<String>> {
    let (status, body) = match request.uri().path() {
        "/livez" => (StatusCode::OK, "ok\n".into()),
        "/readyz" if METRICS.is_ready() => (StatusCode::OK, "ok\n".into()),
        "/readyz" => {
            (StatusCode::SERVICE_UNAVAILABLE, "cannot read the operator's lease; the log says why\n".into())
        }
        "/metrics" => match TextEncoder::new().encode_to_string(&prometheus::gather()) {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        },
        _ => (StatusCode::NOT_FOUND, "there are /livez, /readyz and /metrics\n".into()),
    };
    Response::builder().status(status).header("content-type", prometheus::TEXT_FORMAT).body(body)
}
