//! Where a server listens, and how to open a connection to it.

use std::{io, net::Ipv4Addr, path::Path, sync::Arc};

use hyper_util::rt::TokioIo;
use rustls::{
    ClientConfig, ConfigBuilder, RootCertStore,
    client::WantsClientCert,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

use crate::{Credentials, ports::loopback};

/// Only a port, so that no test can reach beyond loopback.
#[derive(Clone)]
pub struct Endpoint {
    pub port: u16,
    tls: Option<Arc<ClientConfig>>,
    /// Sent as a header of HTTP requests.
    pub(crate) authorization: Option<String>,
}

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Endpoint {
    pub fn plain(port: u16) -> Self {
        Self { port, tls: None, authorization: None }
    }

    /// TLS without a client certificate.
    pub fn tls(port: u16, authority: &Path) -> Self {
        Self { port, tls: Some(Arc::new(trusting(authority).with_no_client_auth())), authorization: None }
    }

    pub fn mutual_tls(port: u16, client: &Credentials) -> Self {
        let chain = vec![CertificateDer::from_pem_file(&client.certificate).unwrap()];
        let key = PrivateKeyDer::from_pem_file(&client.key).unwrap();
        let config = trusting(&client.authority).with_client_auth_cert(chain, key).unwrap();
        Self { port, tls: Some(Arc::new(config)), authorization: None }
    }

    pub fn with_authorization(&self, value: &str) -> Self {
        Self { authorization: Some(value.into()), ..self.clone() }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, loopback(self.port))
    }

    pub(crate) async fn dial(self, protocol: &str) -> io::Result<TokioIo<Box<dyn Socket>>> {
        let socket = TcpStream::connect(loopback(self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(config) = self.tls else { return Ok(TokioIo::new(Box::new(socket))) };
        let mut config = Arc::unwrap_or_clone(config);
        config.alpn_protocols = vec![protocol.into()];
        let session =
            TlsConnector::from(Arc::new(config)).connect(Ipv4Addr::LOCALHOST.into(), socket).await?;
        Ok(TokioIo::new(Box::new(session)))
    }
}

#[allow(
    deprecated,
    reason = "rustls marks ring for its lack of post-quantum key exchange, which tests can do without"
)]
fn trusting(authority: &Path) -> ConfigBuilder<ClientConfig, WantsClientCert> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(authority).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots)
}
