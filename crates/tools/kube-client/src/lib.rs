//! A client of the Kubernetes API that takes the servers which kubectl takes.
//!
//! kube's own check refuses some, such as one whose certificate is self-signed and marked as a CA. It has no setting for
//! another, so its layers are put together here, around the check that quorate uses everywhere.

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, ServiceBuilder, retry::RetryLayer};

/// It does not call the API server yet.
pub fn client(config: Config) -> Result<Client, BoxError> {
    let (Some(trusted), None, false) = (&config.root_cert, &config.proxy_url, config.accept_invalid_certs)
    else {
        return Ok(Client::try_from(config)?);
    };
    let mut tls = config.rustls_client_config()?;
    tls.dangerous()
        .set_certificate_verifier(quorate_net::server_verifier(trusted, config.root_cert_file.clone())?);
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let mut connector = TimeoutConnector::new(https.enable_http1().build());
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.default_retry.then(|| RetryLayer::new(RetryPolicy::server_retry())))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(
            legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector),
        );
    Ok(Client::new(service, config.default_namespace))
}
