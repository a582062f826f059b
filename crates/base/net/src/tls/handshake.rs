//! Securing a connection, as the side that accepted it or the side that dialed.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::server::NoServerSessionStorage;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::authorities::Authorities;
use super::certificate::Certificate;
use super::revocable::serials_of;
use super::verifier::{Trust, Verifier};
use super::watched::Watched;
use super::{ClientTls, Settings, Tls, in_words, source_address};
use crate::Connection;

impl Tls {
    pub(crate) async fn accept(&self, plain: Connection) -> io::Result<Connection> {
        let verifier =
            self.0.authorities.as_ref().map(|trusted| self.0.verifier(Trust::Authorities(trusted.current())));
        let acceptor = TlsAcceptor::from(Arc::new(self.0.server_config(verifier.clone())));
        self.warn_of_flaws();
        let stream =
            acceptor.accept(plain.stream).await.map_err(|error| explain(error, verifier.as_deref()))?;
        // The caller has a certificate only if we asked for one, and then it has been verified.
        let leaf =
            stream.get_ref().1.peer_certificates().and_then(|chain| Certificate::parse(chain.first()?));
        if self.0.checks_source_address
            && let (Some(leaf), Some(source)) = (&leaf, plain.remote_address)
        {
            source_address::check(leaf, source.ip()).await?;
        }
        let is_certified = stream.get_ref().1.peer_certificates().is_some();
        let common_name = leaf.and_then(|leaf| leaf.common_name);
        let serials = serials_of(stream.get_ref().1.peer_certificates());
        Ok(Connection {
            stream: self.until_revoked(stream, serials),
            common_name,
            is_tls: true,
            is_certified,
            ..plain
        })
    }
}

/// What a dialing side shows and trusts.
#[derive(Clone)]
pub enum Dialing {
    AsMember(Tls),
    AsClient(Arc<ClientTls>),
}

pub async fn connect(
    tls: &Dialing,
    host: &str,
    offers_http2: bool,
    plain: Connection,
) -> io::Result<Connection> {
    let (mut config, verifier) = match tls {
        Dialing::AsMember(tls) => tls.0.client_config(),
        Dialing::AsClient(tls) => tls.config()?,
    };
    if let Dialing::AsMember(tls) = tls {
        tls.warn_of_flaws();
    }
    config.resumption = Resumption::disabled();
    // Only one protocol is offered, since that is how a member that does not serve yet tells a gRPC client from a
    // probe.
    config.alpn_protocols.retain(|protocol| offers_http2 || protocol != b"h2");
    config.alpn_protocols.truncate(1);
    let without_zone = host.split_once('%').map_or(host, |(address, _)| address);
    let name = ServerName::try_from(without_zone.to_owned())
        .map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
    let stream = TlsConnector::from(Arc::new(config))
        .connect(name, plain.stream)
        .await
        .map_err(|error| explain(error, Some(&verifier)))?;
    let stream = match tls {
        Dialing::AsMember(tls) => {
            let serials = serials_of(stream.get_ref().1.peer_certificates());
            tls.until_revoked(stream, serials)
        }
        Dialing::AsClient(_) => Box::new(stream),
    };
    Ok(Connection { stream, is_tls: true, ..plain })
}

impl Settings {
    fn server_config(&self, verifier: Option<Arc<Verifier>>) -> ServerConfig {
        let builder = self.protocol.server.clone();
        let builder = match verifier {
            Some(verifier) => builder.with_client_cert_verifier(verifier),
            None => builder.with_no_client_auth(),
        };
        let mut config =
            builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(self.identity.current())));
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        config.alpn_protocols = self.role.application_protocols();
        config
    }

    fn client_config(&self) -> (ClientConfig, Arc<Verifier>) {
        let trust = match &self.authorities {
            _ if self.is_self_signed => Trust::AnyServer,
            Some(trusted) => Trust::Authorities(trusted.current()),
            None => Trust::Authorities(Authorities::system()),
        };
        let identity = self.dialing_identity.as_ref().unwrap_or(&self.identity).current();
        let verifier = self.verifier(trust);
        let builder =
            self.protocol.client.clone().dangerous().with_custom_certificate_verifier(verifier.clone());
        let mut config = builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        config.alpn_protocols = self.role.application_protocols();
        (config, verifier)
    }

    fn verifier(&self, trust: Trust) -> Arc<Verifier> {
        let revocations = self.revocations.as_ref().map(Watched::current).unwrap_or_default();
        let (allowed, shared_name) = (self.allowed.clone(), self.shared_name.clone());
        Arc::new(Verifier { trust, revocations, allowed, shared_name, reason: OnceLock::new() })
    }
}

fn explain(error: io::Error, verifier: Option<&Verifier>) -> io::Error {
    match verifier.and_then(|verifier| verifier.reason.get()) {
        Some((failure, reason)) => failure.error(error.kind(), reason.clone()),
        None => in_words(error),
    }
}
