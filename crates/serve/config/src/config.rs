//! Everything that a member is told, with defaults filled in and contradictions ruled out.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use quorate_net::{Endpoint, SocketOptions, TlsOptions};

use crate::auth::{self, AuthToken};
use crate::backup::Backup;
use crate::compaction::{self, AutoCompaction};
use crate::entry::Entry;
use crate::error::Error;
use crate::limits::LimitFlags;
use crate::logging::{self, LogFormat, LogLevel, LogOutput, LogRotation};
use crate::settings::{Origin, Settings};
use crate::standby::Standby;
use crate::telemetry::Tracing;
use crate::tls;
use crate::v2::{self, V2};

const MAX_ELECTION_TIMEOUT_MS: u64 = 50_000;
const PEER_PORT: u16 = 2380;
const MIN_PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Fields are named after their flags. Lists of URLs are sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub name: String,
    pub data_dir: PathBuf,
    pub wal_dir: Option<PathBuf>,

    pub listen_client_urls: Vec<Endpoint>,
    pub listen_client_http_urls: Vec<Endpoint>,
    pub listen_peer_urls: Vec<Endpoint>,
    pub listen_metrics_urls: Vec<Endpoint>,
    pub advertise_client_urls: Vec<Endpoint>,
    pub advertise_peer_urls: Vec<Endpoint>,
    /// They are not etcd's default of `localhost`, which would be no reason to change the stored ones.
    pub are_peer_urls_given: bool,

    pub entry: Entry,
    /// `NAME=URL` pairs, unchecked until [`Config::initial_cluster`] is called.
    pub(crate) initial_members: Vec<String>,
    pub initial_cluster_token: String,
    pub join_existing: bool,
    pub force_new_cluster: bool,
    pub stop_in_turn: bool,

    pub client_tls: TlsOptions,
    pub peer_tls: TlsOptions,
    pub socket: SocketOptions,
    pub auth_token: AuthToken,
    pub bcrypt_cost: u32,

    pub heartbeat_interval: Duration,
    pub election_timeout: Duration,
    /// `None` unless given and positive, like the other optional numbers.
    pub snapshot_count: Option<u64>,
    pub snapshot_catchup_entries: Option<u64>,
    pub unsafe_no_fsync: bool,
    pub initial_corrupt_check: bool,
    pub corrupt_check_time: Option<Duration>,
    pub compact_hash_check: bool,
    pub compact_hash_check_time: Option<Duration>,
    pub quota_backend_bytes: Option<u64>,
    pub strict_reconfig_check: bool,
    pub max_learners: usize,

    pub max_request_bytes: usize,
    pub max_txn_ops: usize,
    /// Never zero.
    pub max_concurrent_streams: u32,
    pub limits: LimitFlags,
    /// Never zero.
    pub client_timeout: Duration,
    /// Zero, here or in the timeout, means that clients are not pinged.
    pub grpc_keepalive_interval: Duration,
    pub grpc_keepalive_timeout: Duration,
    pub warning_apply_duration: Duration,
    pub warning_unary_request_duration: Duration,
    pub watch_progress_notify_interval: Duration,
    pub enable_grpc_gateway: bool,
    pub v2: V2,
    pub cors: Vec<String>,
    pub host_whitelist: Vec<String>,
    pub auto_compaction: Option<AutoCompaction>,
    pub backup: Backup,
    pub standby: Standby,

    pub log_level: LogLevel,
    pub log_format: LogFormat,
    pub log_outputs: Vec<LogOutput>,
    pub log_rotation: Option<LogRotation>,
    pub tracing: Option<Tracing>,
    /// Lines to log as warnings at start.
    pub notices: Vec<String>,
}

impl Config {
    pub(crate) fn from_settings(settings: Settings) -> Result<Self, Error> {
        let settings = &settings;
        let mut notices = settings.admit()?;
        let entry = Entry::read(settings)?;
        let name = entry.name(settings);
        let (heartbeat_interval, election_timeout) = raft_timing(settings)?;
        let mut config = Self {
            data_dir: settings.path("data-dir").unwrap_or_else(|| default_data_dir(&name)),
            name,
            wal_dir: settings.path("wal-dir"),
            listen_client_urls: v2::with_old_port(settings, listen_urls(settings, "listen-client-urls")?),
            listen_client_http_urls: listen_urls(settings, "listen-client-http-urls")?,
            listen_peer_urls: listen_urls(settings, "listen-peer-urls")?,
            listen_metrics_urls: listen_urls(settings, "listen-metrics-urls")?,
            advertise_client_urls: advertised_urls(settings, "advertise-client-urls")?,
            are_peer_urls_given: settings.is_given("initial-advertise-peer-urls"),
            advertise_peer_urls: advertised_urls(settings, "initial-advertise-peer-urls")?,
            entry,
            initial_members: settings.list("initial-cluster"),
            // Ids are hashed from the token, so an empty one must stay empty to give etcd's ids.
            initial_cluster_token: match settings.is_given_empty("initial-cluster-token") {
                true => String::new(),
                false => settings.text("initial-cluster-token"),
            },
            join_existing: settings.text("initial-cluster-state") == "existing",
            force_new_cluster: settings.is_on("force-new-cluster"),
            stop_in_turn: settings.is_on("stop-in-turn"),
            client_tls: tls::client(settings)?,
            peer_tls: tls::peer(settings)?,
            socket: SocketOptions { reuse_port: settings.is_on("socket-reuse-port") },
            auth_token: auth::token(settings, &mut notices)?,
            bcrypt_cost: auth::bcrypt_cost(settings, &mut notices)?,
            heartbeat_interval,
            election_timeout,
            snapshot_count: settings.positive("snapshot-count")?,
            snapshot_catchup_entries: settings.positive("snapshot-catchup-entries")?,
            unsafe_no_fsync: settings.is_on("unsafe-no-fsync"),
            initial_corrupt_check: settings.is_on("InitialCorruptCheck"),
            corrupt_check_time: Some(settings.interval("corrupt-check-time")).filter(|time| !time.is_zero()),
            compact_hash_check: settings.is_on("CompactHashCheck"),
            compact_hash_check_time: Some(settings.interval("compact-hash-check-time"))
                .filter(|time| !time.is_zero()),
            quota_backend_bytes: settings.positive("quota-backend-bytes")?,
            strict_reconfig_check: settings.is_on("strict-reconfig-check"),
            max_learners: settings.number("max-learners")?,
            max_request_bytes: settings.number("max-request-bytes")?,
            max_txn_ops: settings.number("max-txn-ops")?,
            max_concurrent_streams: match settings.number("max-concurrent-streams")? {
                0 => u32::MAX, // No limit, as in Go's gRPC.
                limit => limit,
            },
            limits: LimitFlags::read(settings)?,
            client_timeout: client_timeout(settings)?,
            grpc_keepalive_interval: settings.interval("grpc-keepalive-interval"),
            warning_apply_duration: warning_duration(settings, "warning-apply-duration", 100),
            warning_unary_request_duration: warning_duration(settings, "warning-unary-request-duration", 300),
            grpc_keepalive_timeout: settings.interval("grpc-keepalive-timeout"),
            watch_progress_notify_interval: progress_interval(settings, &mut notices),
            tracing: Tracing::read(settings)?,
            enable_grpc_gateway: settings.is_on("enable-grpc-gateway"),
            v2: v2::read(settings)?,
            cors: settings.list("cors"),
            host_whitelist: settings.list("host-whitelist"),
            auto_compaction: compaction::read(settings, &mut notices)?,
            backup: Backup::read(settings)?,
            standby: Standby::read(settings),
            log_level: logging::level(settings),
            log_format: logging::format(settings),
            log_outputs: logging::outputs(settings),
            log_rotation: logging::rotation(settings, &mut notices)?,
            notices,
        };
        match config.entry.has_own_defaults() {
            true => config.default_addresses(settings)?,
            false => check_clients_are_told(settings)?,
        }
        config.check_listeners()?;
        Ok(config)
    }

    /// Listens for peers on all addresses, and advertises what it listens on, unless it is told otherwise.
    fn default_addresses(&mut self, settings: &Settings) -> Result<(), Error> {
        if !settings.is_given("listen-peer-urls") {
            let is_tls = self.peer_tls.cert_file.is_some() || self.peer_tls.auto_tls;
            let everywhere = SocketAddr::new([0, 0, 0, 0].into(), PEER_PORT);
            self.listen_peer_urls = vec![Endpoint::at(is_tls, everywhere)];
        }
        if !settings.is_given("initial-advertise-peer-urls") {
            self.advertise_peer_urls.clone_from(&self.listen_peer_urls);
            self.are_peer_urls_given = true;
        }
        if !settings.is_given("advertise-client-urls") && settings.is_given("listen-client-urls") {
            self.advertise_client_urls.clone_from(&self.listen_client_urls);
        }
        if let Entry::Discover { dns_name, .. } = &self.entry {
            if self.advertise_peer_urls.iter().any(Endpoint::is_unix) {
                return Err(
                    settings.invalid("discover", "it needs peer URLs with a port, and no Unix socket")
                );
            }
            // Replicas are dialed by address, and a certificate is made before a pod has one.
            self.peer_tls.shared_name = Some(dns_name.clone());
        }
        Ok(())
    }

    fn check_listeners(&self) -> Result<(), Error> {
        let has_certificate = self.client_tls.cert_file.is_some() || self.client_tls.auto_tls;
        if self.listen_metrics_urls.iter().any(Endpoint::is_tls) && !has_certificate {
            return Err(Error::new(
                "client TLS key/cert (--cert-file, --key-file) must be provided for metrics secure url: \
                 give them, or use http in --listen-metrics-urls",
            ));
        }
        let is_taken = |url: &&Endpoint| url.port() != Some(0) && self.listen_client_urls.contains(url);
        if let Some(url) = self.listen_client_http_urls.iter().find(is_taken) {
            return Err(Error::new(format!(
                "cannot bind both --listen-client-urls and --listen-client-http-urls on the same url {url}: \
                 give HTTP a port of its own"
            )));
        }
        Ok(())
    }
}

/// Starting empty beside etcd's folder would look like the loss of all its data.
fn default_data_dir(name: &str) -> PathBuf {
    let etcds = PathBuf::from(format!("{name}.etcd"));
    // A link counts even if its target is missing, as it is before a disk is mounted.
    if etcds.symlink_metadata().is_ok() { etcds } else { format!("{name}.quorate").into() }
}

fn listen_urls(settings: &Settings, flag: &str) -> Result<Vec<Endpoint>, Error> {
    let urls = settings.urls(flag);
    let can_bind =
        |url: &Endpoint| url.is_unix() || url.host() == "localhost" || url.host().parse::<IpAddr>().is_ok();
    match urls.iter().find(|url| !can_bind(url)) {
        Some(url) => Err(settings.invalid(
            flag,
            &format!("expected IP in URL for binding ({url}); use an address, 0.0.0.0 or localhost"),
        )),
        None => Ok(urls),
    }
}

/// As in etcd, 0 stands for the default.
fn warning_duration(settings: &Settings, flag: &str, default_ms: u64) -> Duration {
    Some(settings.interval(flag))
        .filter(|given| !given.is_zero())
        .unwrap_or(Duration::from_millis(default_ms))
}

fn advertised_urls(settings: &Settings, flag: &str) -> Result<Vec<Endpoint>, Error> {
    let urls = settings.urls(flag);
    match urls.iter().find(|url| !url.is_unix() && url.host().is_empty()) {
        Some(url) => {
            Err(settings.invalid(flag, &format!("unexpected empty host ({url}); use \"host:port\"")))
        }
        None => Ok(urls),
    }
}

/// Demands `--advertise-client-urls` beside `--listen-client-urls`. etcd does not demand it in a configuration file, so
/// neither do we.
fn check_clients_are_told(settings: &Settings) -> Result<(), Error> {
    match (settings.origin("listen-client-urls"), settings.origin("advertise-client-urls")) {
        (Some(Origin::Flag(_) | Origin::Variable(_)), None) => Err(Error::new(
            "--advertise-client-urls is required when --listen-client-urls is set explicitly: \
             set it to the URLs at which clients reach this member",
        )),
        _ => Ok(()),
    }
}

fn raft_timing(settings: &Settings) -> Result<(Duration, Duration), Error> {
    let heartbeat: u64 = settings.number("heartbeat-interval")?;
    let election: u64 = settings.number("election-timeout")?;
    if heartbeat == 0 {
        return Err(settings.invalid("heartbeat-interval", "it must be >0; the default is 100"));
    }
    if election > MAX_ELECTION_TIMEOUT_MS {
        let problem = format!("{election}ms is too long; use at most {MAX_ELECTION_TIMEOUT_MS}");
        return Err(settings.invalid("election-timeout", &problem));
    }
    if election / 5 < heartbeat {
        return Err(Error::new(format!(
            "--election-timeout[{election}ms] should be at least as 5 times as \
             --heartbeat-interval[{heartbeat}ms]: raise the first or lower the second"
        )));
    }
    Ok((Duration::from_millis(heartbeat), Duration::from_millis(election)))
}

fn client_timeout(settings: &Settings) -> Result<Duration, Error> {
    Some(settings.interval("client-timeout"))
        .filter(|timeout| *timeout >= Duration::from_secs(1))
        .ok_or_else(|| settings.invalid("client-timeout", "it must be at least 1s"))
}

fn progress_interval(settings: &Settings, notices: &mut Vec<String>) -> Duration {
    const FLAG: &str = "watch-progress-notify-interval";
    match settings.interval(FLAG) {
        Duration::ZERO => Settings::default().interval(FLAG),
        interval if interval < MIN_PROGRESS_INTERVAL => {
            notices
                .push(format!("raising --{FLAG} to its minimum of {}ms", MIN_PROGRESS_INTERVAL.as_millis()));
            MIN_PROGRESS_INTERVAL
        }
        interval => interval,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{config, error};

    fn texts(urls: &[Endpoint]) -> Vec<String> {
        urls.iter().map(Endpoint::to_string).collect()
    }

    #[test]
    fn defaults() {
        let config = config("");
        assert_eq!(config.data_dir.to_str(), Some("default.quorate"));
        assert_eq!(texts(&config.listen_client_urls), ["http://localhost:2379"]);
        assert_eq!(texts(&config.advertise_peer_urls), ["http://localhost:2380"]);
        assert_eq!(config.initial_cluster_token, "etcd-cluster");
        assert_eq!((config.heartbeat_interval.as_millis(), config.election_timeout.as_millis()), (100, 1000));
        assert_eq!((config.max_request_bytes, config.max_txn_ops), (1_572_864, 128));
        assert_eq!((config.snapshot_count, config.auto_compaction), (None, None));
        assert_eq!(config.watch_progress_notify_interval, Duration::from_secs(600));
        assert!(config.strict_reconfig_check && config.enable_grpc_gateway && config.notices.is_empty());
    }

    #[test]
    fn kubeadms_manifest_in_both_forms() {
        let common = "--name=node --data-dir=/var/lib/etcd --snapshot-count=10000 \
            --listen-client-urls=https://127.0.0.1:2379,https://10.0.0.1:2379 \
            --advertise-client-urls=https://10.0.0.1:2379 --listen-peer-urls=https://10.0.0.1:2380 \
            --initial-advertise-peer-urls=https://10.0.0.1:2380 --initial-cluster=node=https://10.0.0.1:2380 \
            --listen-metrics-urls=http://127.0.0.1:2381 \
            --client-cert-auth=true --cert-file=server.crt --key-file=server.key --trusted-ca-file=ca.crt \
            --peer-client-cert-auth=true --peer-cert-file=peer.crt --peer-key-file=peer.key \
            --peer-trusted-ca-file=ca.crt";
        let new = "--feature-gates=InitialCorruptCheck=true --watch-progress-notify-interval=5s";
        let old =
            "--experimental-initial-corrupt-check=true --experimental-watch-progress-notify-interval=5s";
        let member = config(&format!("{common} {new}"));
        assert_eq!(member, config(&format!("{common} {old}")));
        assert_eq!(texts(&member.listen_client_urls), ["https://10.0.0.1:2379", "https://127.0.0.1:2379"]);
        assert_eq!(texts(&member.initial_cluster().unwrap()["node"]), ["https://10.0.0.1:2380"]);
        assert_eq!(member.client_tls.key_file, Some("server.key".into()));
        assert_eq!(member.peer_tls.key_file, Some("peer.key".into()));
        assert_eq!(member.watch_progress_notify_interval, Duration::from_secs(5));
        assert_eq!(member.snapshot_count, Some(10_000));
        assert!(member.initial_corrupt_check && member.notices.is_empty());
    }

    #[test]
    fn zero_and_empty_mean_what_they_do_in_etcd() {
        let unset = "--snapshot-count=0 --quota-backend-bytes=-1 --max-concurrent-streams=0 --data-dir= \
            --watch-progress-notify-interval=0 --listen-peer-urls= --tls-max-version=";
        assert_eq!(config(unset), config(""));
        assert_eq!(config("--initial-cluster-token=").initial_cluster_token, "");
        let interval = config("--watch-progress-notify-interval=1ms").watch_progress_notify_interval;
        assert_eq!(interval, Duration::from_millis(100));
    }

    #[test]
    fn etcds_folder_is_not_bypassed() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("a.etcd")).unwrap();
        assert_eq!(default_data_dir(folder.path().join("a").to_str().unwrap()), folder.path().join("a.etcd"));
    }

    #[test]
    fn contradictions() {
        for (args, phrase) in [
            (
                "--listen-client-urls=http://[::1]:1",
                "--advertise-client-urls is required when --listen-client-urls",
            ),
            ("--listen-peer-urls=http://node:2380", "expected IP in URL for binding (http://node:2380)"),
            ("--advertise-client-urls=http://:2379", "unexpected empty host (http://:2379)"),
            ("--listen-metrics-urls=https://localhost:1", "must be provided for metrics secure url"),
            ("--listen-client-http-urls=http://localhost:2379", "on the same url http://localhost:2379"),
            ("--heartbeat-interval=0", "--heartbeat-interval: it must be >0"),
            ("--election-timeout=499", "--election-timeout[499ms] should be at least as 5 times as"),
            ("--heartbeat-interval=18446744073709551615", "should be at least as 5 times as"),
            ("--max-watchers=0", "--max-watchers: it must be from 1 to"),
            ("--max-memory-bytes=512", "--max-memory-bytes: it must be at least 67108864"),
            ("--max-buffer-bytes=18446744073709551615", "--max-buffer-bytes: it must be from 1 to"),
            ("--client-timeout=999ms", "--client-timeout: it must be at least 1s"),
            ("--election-timeout=50001", "50001ms is too long"),
            (
                "--tls-min-version=TLS1.3 --tls-max-version=TLS1.2",
                "(TLS1.3) is greater than max version (TLS1.2)",
            ),
            ("--tls-min-version=TLS1.3 --cipher-suites=A", "cipher suites cannot be configured"),
        ] {
            assert!(error(args).contains(phrase), "{}", error(args));
        }
    }
}
