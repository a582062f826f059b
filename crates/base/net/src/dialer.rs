//! Outgoing connections.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpStream, UnixStream, lookup_host};

use crate::connection::{SETUP_LIMIT, within};
use crate::tls::{self, ClientTls, Dialing};
use crate::{ClientFiles, Connection, DialFailure, Endpoint, Error, Tls};

const DIAGNOSIS_LIMIT: Duration = Duration::from_millis(500);

/// Connects to members.
#[derive(Clone)]
pub struct Dialer {
    tls: Dialing,
    offers_http2: bool,
    address: Option<IpAddr>,
    #[cfg(feature = "simulated")]
    network: Option<SimulatedDial>,
}

#[cfg(feature = "simulated")]
type SimulatedDial = Arc<dyn Fn(&Endpoint) -> crate::Handshake + Send + Sync>;

impl Dialer {
    /// Without `tls`, an https endpoint is checked against the system's roots and shown no certificate.
    pub fn new(tls: Option<Tls>) -> Self {
        Self::with(tls.map_or_else(|| Dialing::AsClient(Arc::default()), Dialing::AsMember))
    }

    /// For a client of a cluster, which need have neither a certificate nor a CA. Its files reload.
    pub fn for_client(files: ClientFiles) -> Result<Self, Error> {
        Ok(Self::with(Dialing::AsClient(Arc::new(ClientTls::load(files)?))))
    }

    /// Like [`Dialer::for_client`], but it checks no server's certificate.
    pub fn for_trusting_client(files: ClientFiles) -> Result<Self, Error> {
        Ok(Self::with(Dialing::AsClient(Arc::new(ClientTls::load(files)?.trusting_any_server()))))
    }

    /// For calling on behalf of others: a certificate with a CN is refused, since they would all be that user.
    pub fn for_proxy(files: ClientFiles, trusts_any_server: bool) -> Result<Self, Error> {
        Ok(Self::with(Dialing::AsClient(Arc::new(ClientTls::load_nameless(files, trusts_any_server)?))))
    }

    /// Takes the name and the PEM text of a certificate, of its key and of the CA. Errors cite `origin` and that name.
    pub fn from_pem(origin: &str, parts: [(&str, &str); 3]) -> Result<Self, Error> {
        Ok(Self::with(Dialing::AsClient(Arc::new(ClientTls::from_pem(origin, parts)?))))
    }

    /// Dials this address whatever the endpoint's host is. The host then only says what certificate to expect.
    pub fn at(self, address: IpAddr) -> Self {
        Self { address: Some(address), ..self }
    }

    fn with(tls: Dialing) -> Self {
        Self {
            tls,
            offers_http2: true,
            address: None,
            #[cfg(feature = "simulated")]
            network: None,
        }
    }

    #[cfg(feature = "simulated")]
    pub fn simulated(dial: SimulatedDial) -> Self {
        Self { network: Some(dial), ..Self::new(None) }
    }

    /// Makes TLS handshakes offer HTTP/1.1 alone.
    pub fn for_http1(self) -> Self {
        Self { offers_http2: false, ..self }
    }

    /// Under TLS 1.3 a server judges our certificate after this returns, so its refusal fails the first read.
    pub async fn connect(&self, endpoint: &Endpoint) -> io::Result<Connection> {
        #[cfg(feature = "simulated")]
        if let Some(dial) = &self.network {
            return dial(endpoint).await;
        }
        let host = if endpoint.host().is_empty() { "localhost" } else { endpoint.host() };
        let connection = match endpoint.socket_path() {
            Some(path) => Connection::plain(UnixStream::connect(path).await?, None),
            None => {
                let address = self.address.map(|address| address.to_string());
                connect_tcp(address.as_deref().unwrap_or(host), endpoint.port().unwrap_or_default()).await?
            }
        };
        if !endpoint.is_tls() {
            return Ok(connection);
        }
        within(SETUP_LIMIT, "the TLS handshake", tls::connect(&self.tls, host, self.offers_http2, connection))
            .await
    }

    /// Finds out why a connection broke before its first answer, if the reason lies in TLS. The broken one seldom tells,
    /// since a failed write hides what the other side has said.
    pub async fn diagnose(&self, endpoint: &Endpoint) -> Option<io::Error> {
        #[cfg(feature = "simulated")]
        if self.network.is_some() {
            return None;
        }
        let probe = async {
            if endpoint.is_tls() {
                return self.connect(endpoint).await.ok()?.read_u8().await.err().filter(tls::is_alert);
            }
            let trusting = Dialing::AsClient(Arc::new(ClientTls::default().trusting_any_server()));
            let secured =
                tls::connect(&trusting, "localhost", false, self.connect(endpoint).await.ok()?).await;
            let reason = "it speaks TLS, and was called without; use https:// in its URL, and give its CA";
            (secured.is_ok() || secured.is_err_and(|error| tls::is_alert(&error)))
                .then(|| DialFailure::Tls.error(ErrorKind::InvalidData, reason.into()))
        };
        tokio::time::timeout(DIAGNOSIS_LIMIT, probe).await.ok()?
    }
}

async fn connect_tcp(host: &str, port: u16) -> io::Result<Connection> {
    let unresolved = |error: io::Error| DialFailure::Unreachable.error(error.kind(), error.to_string());
    let addresses: Vec<SocketAddr> =
        within(SETUP_LIMIT, "name lookup", lookup_host((host, port))).await.map_err(unresolved)?.collect();
    let mut failure = io::Error::new(ErrorKind::NotFound, format!("{host} has no address"));
    for &address in &addresses {
        // The time is divided among the addresses, so that one which drops packets leaves time for the rest.
        let limit = SETUP_LIMIT.div_f32(addresses.len() as f32);
        match within(limit, "connecting", TcpStream::connect(address)).await {
            Ok(stream) => return Connection::tcp(stream, address),
            // A refusal says more about the peer than a missing route to its other address family does.
            Err(_) if failure.kind() == ErrorKind::ConnectionRefused => {}
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
