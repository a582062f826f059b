//! `quorate grpc-proxy start`, with the flags of etcd's gRPC proxy.

mod unsupported;

use std::{path::PathBuf, slice};

use clap::{ArgAction, Args, value_parser};
use quorate_net::{
    ClientFiles, Dialer, Endpoint, Listener, Role, SocketOptions, Tls, TlsOptions, TlsVersion,
};
use quorate_proto::etcdserverpb::Member;
use quorate_proxy::Proxy;
use tracing::{info, warn};

use self::unsupported::Unsupported;
use super::{connection::parse_url, seeds::Seeds};
use crate::{Failure, logging, open_files, signals, systemd};

/// The flags may come before `start`, as with etcd.
#[derive(Args)]
pub struct Options {
    #[arg(value_parser = ["start"])]
    command: String,
    /// HOST:PORT or unix:///PATH
    #[arg(long, default_value = "127.0.0.1:23790")]
    listen_addr: String,
    /// What clients are told in place of the member list. If it is empty, they are told the members
    #[arg(long, default_value = "127.0.0.1:23790")]
    advertise_client_url: String,
    /// Another URL to listen on, for /health and /metrics alone
    #[arg(long, default_value = "", hide_default_value = true)]
    metrics_addr: String,
    /// Calls that one connection may have open
    #[arg(long, default_value_t = u32::MAX, value_parser = value_parser!(u32).range(1..))]
    max_concurrent_streams: u32,
    #[command(flatten)]
    seeds: Seeds,
    #[command(flatten)]
    calling: Calling,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    unsupported: Unsupported,
}

#[derive(Args)]
#[command(next_help_heading = "TLS toward the members")]
struct Calling {
    /// The CA that signed the members' certificates
    #[arg(long)]
    cacert: Option<PathBuf>,
    /// A client certificate, which must have no CN
    #[arg(long)]
    cert: Option<PathBuf>,
    /// The key of --cert
    #[arg(long)]
    key: Option<PathBuf>,
    /// Take whatever answers for a member
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    insecure_skip_tls_verify: bool,
}

#[derive(Args)]
#[command(next_help_heading = "TLS toward the clients")]
struct Serving {
    /// The proxy's own certificate
    #[arg(long)]
    cert_file: Option<PathBuf>,
    /// The key of --cert-file
    #[arg(long)]
    key_file: Option<PathBuf>,
    /// Admit only clients with a certificate from this CA
    #[arg(long)]
    trusted_ca_file: Option<PathBuf>,
    /// Certificates that are no longer admitted
    #[arg(long)]
    client_crl_file: Option<PathBuf>,
    /// Make a self-signed certificate, if there is no --cert-file
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true")]
    auto_tls: bool,
    /// Where --auto-tls keeps its certificate
    #[arg(long, default_value = "default.proxy")]
    data_dir: PathBuf,
    /// Years for which --auto-tls makes it
    #[arg(long, default_value_t = 1)]
    self_signed_cert_validity: u32,
    /// The cipher suites of TLS 1.2, by Go's names
    #[arg(long, value_delimiter = ',')]
    listen_cipher_suites: Vec<String>,
    /// TLS1.2 or TLS1.3
    #[arg(long, default_value = "TLS1.2", value_parser = parse_version)]
    tls_min_version: Version,
    /// TLS1.2 or TLS1.3
    #[arg(long, default_value = "TLS1.3", value_parser = parse_version)]
    tls_max_version: Version,
}

/// Under this name clap does not take it for a flag that may be absent.
type Version = Option<TlsVersion>;

pub async fn run(options: Options) -> Result<(), Failure> {
    let terminated = signals::termination()?;
    logging::start_plain()?;
    open_files::allow_many();
    let proxy = options.bind().await?;
    info!(address = proxy.listener.address(), "started gRPC proxy");
    if let Err(error) = systemd::notify_ready() {
        warn!(%error, "cannot tell systemd that the proxy is ready");
    }
    tokio::select! {
        never = proxy.run() => match never {},
        () = terminated => Ok(()),
    }
}

impl Options {
    async fn bind(self) -> Result<Proxy, Failure> {
        self.unsupported.check()?;
        let address = parse_url("--listen-addr", self.serving.scheme(), &self.listen_addr)?;
        let metrics_address = Some(&self.metrics_addr).filter(|text| !text.is_empty());
        let metrics_address =
            metrics_address.map(|text| parse_url("--metrics-addr", "http", text)).transpose()?;
        let tls = self.serving.load(&address)?;
        let scheme = self.calling.scheme();
        let dialer = self.calling.load()?;
        let endpoints = self.seeds.find(scheme, &address).await?;
        let listen = |address| -> Result<Listener, Failure> {
            Ok(Listener::bind(&[address], tls.as_ref(), SocketOptions::default())?.remove(0))
        };
        let advertised = Some(self.advertise_client_url).filter(|url| !url.is_empty()).map(|url| Member {
            name: rustix::system::uname().nodename().to_string_lossy().into(),
            client_ur_ls: vec![url],
            ..Member::default()
        });
        Ok(Proxy {
            listener: listen(address)?,
            metrics_listener: metrics_address.map(listen).transpose()?,
            endpoints,
            dialer,
            advertised,
            max_concurrent_streams: self.max_concurrent_streams,
        })
    }
}

impl Calling {
    fn scheme(&self) -> &'static str {
        let has_tls = self.cacert.is_some() || self.cert.is_some() || self.insecure_skip_tls_verify;
        if has_tls { "https" } else { "http" }
    }

    fn load(self) -> Result<Dialer, Failure> {
        if self.insecure_skip_tls_verify {
            warn!("members' certificates are not checked, since --insecure-skip-tls-verify is set");
        }
        let files = ClientFiles {
            certificate: ("cert", self.cert),
            key: ("key", self.key),
            authorities: ("cacert", self.cacert),
        };
        Ok(Dialer::for_proxy(files, self.insecure_skip_tls_verify)?)
    }
}

impl Serving {
    fn has_certificate(&self) -> bool {
        self.cert_file.is_some() || self.auto_tls
    }

    fn scheme(&self) -> &'static str {
        if self.has_certificate() { "https" } else { "http" }
    }

    fn load(self, address: &Endpoint) -> Result<Option<Tls>, Failure> {
        // Either would admit everyone, against what the flags say.
        if self.trusted_ca_file.is_some() && !self.has_certificate() {
            return Err("--trusted-ca-file checks clients, and needs --cert-file or --auto-tls; \
                        for the members' CA, use --cacert"
                .into());
        }
        if self.has_certificate() && !address.is_tls() {
            return Err(format!(
                "{address} has no TLS, though the proxy has a certificate; give --listen-addr as HOST:PORT or unixs:///PATH"
            )
            .into());
        }
        let options = TlsOptions {
            cert_file: self.cert_file,
            key_file: self.key_file,
            trusted_ca_file: self.trusted_ca_file,
            crl_file: self.client_crl_file,
            cipher_suites: self.listen_cipher_suites.into_iter().filter(|name| !name.is_empty()).collect(),
            min_version: self.tls_min_version,
            max_version: self.tls_max_version,
            auto_tls: self.auto_tls,
            self_signed_validity_years: self.self_signed_cert_validity,
            ..TlsOptions::default()
        };
        // The messages name a member's flags, and this is the one that differs.
        Tls::load(&options, Role::Client, &self.data_dir.join("fixtures"), slice::from_ref(address))
            .map_err(|error| error.to_string().replace("--cipher-suites", "--listen-cipher-suites").into())
    }
}

fn parse_version(text: &str) -> Result<Version, &'static str> {
    match text {
        "" => Ok(None),
        "TLS1.2" => Ok(Some(TlsVersion::Tls12)),
        "TLS1.3" => Ok(Some(TlsVersion::Tls13)),
        _ => Err("give TLS1.2 or TLS1.3"),
    }
}
