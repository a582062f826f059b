//! `quorate gateway start`, with the flags of etcd's gateway.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use quorate_net::{Listener, Role, SocketOptions, Tls, TlsOptions};
use quorate_proxy::Gateway;
use tracing::{info, warn};

use super::{connection::parse_url, seeds::Seeds};
use crate::{Failure, logging, open_files, signals, systemd};

/// The flags may come before `start`, as with etcd.
#[derive(clap::Args)]
pub struct Options {
    #[arg(value_parser = ["start"])]
    command: String,
    #[command(flatten)]
    seeds: Seeds,
    /// HOST:PORT or unix:///PATH
    #[arg(long, default_value = "127.0.0.1:23790")]
    listen_addr: String,
    /// A client certificate for members with TLS, with which it learns their health and their peers
    #[arg(long, requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The key of --cert-file
    #[arg(long, requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// The CA that signed the members' certificates
    #[arg(long)]
    trusted_ca_file: Option<PathBuf>,
    /// Take plain connections, and make the TLS for them. Every caller then acts as --cert-file
    #[arg(long, requires = "cert_file")]
    originate_tls: bool,
    /// Ignored: every member is tried each second
    #[arg(long)]
    retry_delay: Option<String>,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let terminated = signals::termination()?;
    logging::start_plain()?;
    open_files::allow_many();
    let gateway = options.bind().await?;
    info!(address = gateway.listener.address(), "ready to proxy client requests");
    if let Err(error) = systemd::notify_ready() {
        warn!(%error, "cannot tell systemd that the gateway is ready");
    }
    tokio::select! {
        never = gateway.run() => match never {},
        () = terminated => Ok(()),
    }
}

impl Options {
    async fn bind(self) -> Result<Gateway, Failure> {
        let address = parse_url("--listen-addr", "http", &self.listen_addr)?;
        if address.is_tls() {
            return Err("the gateway ends no TLS; give --listen-addr as HOST:PORT or unix:///PATH".into());
        }
        let scheme = if self.cert_file.is_some() { "https" } else { "http" };
        let endpoints = self.seeds.find(scheme, &address).await?;
        let tls = TlsOptions {
            cert_file: self.cert_file,
            key_file: self.key_file,
            trusted_ca_file: self.trusted_ca_file,
            ..TlsOptions::default()
        };
        let tls = match tls.cert_file {
            Some(_) => Tls::load(&tls, Role::Client, Path::new(""), &[])?,
            None => None,
        };
        if tls.is_none() && endpoints[0].is_tls() {
            warn!(
                "without --cert-file, the gateway finds no other members and cannot tell which have a leader"
            );
        }
        let listener = Listener::bind(&[address], None, SocketOptions::default())?.remove(0);
        let is_open = listener.address().parse().is_ok_and(|bound: SocketAddr| !bound.ip().is_loopback());
        if self.originate_tls && is_open {
            return Err(
                "--originate-tls lends the certificate to every caller; listen on loopback or a Unix socket"
                    .into(),
            );
        }
        Ok(Gateway { listener, endpoints, tls, originates_tls: self.originate_tls })
    }
}
