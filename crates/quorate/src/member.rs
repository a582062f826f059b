//! One member, from its flags to its exit.

use std::{cell::Cell, time::Duration};

use futures_util::FutureExt;
use quorate_api::{
    Authenticator, ETCD_VERSION, Forwarder, Lobby, Options, QUORATE_VERSION, Server, Spans, Surface,
    TunnelExit, Workers,
};
use quorate_config::{Config, Limits, V2};
use quorate_consensus::Timing;
use quorate_disk::Syncs;
use quorate_etcd_files::{check_leftovers, find_initial_state};
use quorate_folder::{DataFolder, Places};
use quorate_lifecycle::{AutoCompaction, InitialCluster, Node, Settings, restored_state};
use quorate_net::{BrowserPolicy, Dialer, Endpoint, Listener, Role, Tls};
use quorate_runtime::blocking;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use crate::{
    Failure, auth,
    duties::{Duties, backup_check},
    logging, memory, open_files, signals, span_export, systemd,
};

/// Clients wait this long, at most, for a starting member to find its leader. Otherwise those that require
/// a leader would be turned away at every restart.
const LONGEST_HOLD: Duration = Duration::from_secs(5);
const SCRUB_INTERVAL: Duration = Duration::from_secs(6 * 60 * 60);
/// Within Kubernetes' usual grace period.
const RETIREMENT_TIME: Duration = Duration::from_secs(25);
const HANDOVER_TIME: Duration = Duration::from_millis(600);
const STOP_TIME: Duration = Duration::from_millis(800);

pub async fn run(mut config: Config) -> Result<(), Failure> {
    let mut terminated = std::pin::pin!(signals::termination()?);
    logging::start(&config)?;
    info!(name = config.name, version = QUORATE_VERSION, etcd_version = ETCD_VERSION, "starting quorate");
    config.notices.iter().for_each(|notice| warn!("{notice}"));
    open_files::allow_many();
    let limits = config.limits.fit(memory::available_bytes());
    let Limits { memory_bytes, buffer_bytes, index_bytes, .. } = limits;
    info!(memory_bytes, buffer_bytes, index_bytes, "fitted the limits to the memory");
    tokio::select! {
        () = quorate_entry::fill_in_address(&mut config) => {}
        () = &mut terminated => return Ok(()),
    }
    let (authenticator, duties) = (auth::authenticator(&config)?, Duties::prepare(&config)?);

    let syncs = if config.unsafe_no_fsync { Syncs::Off } else { Syncs::On };
    let mut folder = DataFolder::lock(&config.data_dir, config.wal_dir.as_deref(), syncs)?;
    check_leftovers(&folder)?;
    let places = folder.prepare()?;
    let member_dir = places.member.path().to_owned();

    // Where etcd keeps them, and clients look for them.
    let certificates = config.data_dir.join("fixtures");
    let client_tls = Tls::load(&config.client_tls, Role::Client, &certificates, &config.listen_client_urls)?;
    let peer_tls = Tls::load(&config.peer_tls, Role::Peer, &certificates, &config.listen_peer_urls)?;
    let loaded = Vec::from_iter(client_tls.iter().chain(&peer_tls).cloned());
    let bind = |urls: &[Endpoint], tls: &Option<Tls>| Listener::bind(urls, tls.as_ref(), config.socket);
    let peer_ports = bind(&config.listen_peer_urls, &peer_tls)?;
    let mut client_ports = bind(&config.listen_client_urls, &client_tls)?;
    let mut http_ports = bind(&config.listen_client_http_urls, &client_tls)?;
    let mut probe_ports = bind(&config.listen_metrics_urls, &client_tls)?;

    let settings = cluster_settings(&config, places, Dialer::new(peer_tls.clone()));
    let (discovery, backup_check) = (quorate_entry::discovery(&config).await?, backup_check(&config)?);
    let settings = Settings { discovery, backup_check, ..settings };
    let serving = settings.discovery.as_ref().map(|discovery| discovery.serving.subscribe());
    let all_ports = client_ports.iter().chain(&http_ports).chain(&probe_ports);
    let tunnel_exit = serving.is_some().then(|| TunnelExit::start(all_ports)).transpose()?;
    let (waiting, hold) = (settings.waiting.clone(), (3 * config.election_timeout).min(LONGEST_HOLD));
    let mut lobby = Lobby::new(Forwarder::new(serving, settings.dialer.clone()), waiting.clone(), hold);
    let start = async {
        let most_learners = config.max_learners as u64;
        let (places, shortest_lease) = (settings.places.clone(), settings.timing.shortest_lease_seconds());
        let initial_state = match restored_state(&settings)? {
            None => blocking(move || find_initial_state(&places, shortest_lease, most_learners)).await?,
            restored => restored,
        };
        let mut settings = Settings { initial_state, ..settings };
        quorate_entry::find_members(&config, &mut settings, client_tls.or(peer_tls)).await?;
        Ok::<_, Failure>(Node::start(settings, peer_ports).await?)
    };
    let node = tokio::select! {
        started = start => started?,
        never = lobby.attend(client_ports.iter_mut().chain(&mut http_ports).collect(), &mut probe_ports) => match never {},
        () = &mut terminated => return Ok(()),
    };
    if let V2::Forbidden(stage) = &config.v2
        && node.state().v2.has_content()
    {
        let problem =
            format!("detected disallowed custom content in v2store for stage --v2-deprecation={stage}");
        return Err(format!(
            "{problem}: start with --enable-v2 instead, and delete its keys, users and roles"
        )
        .into());
    }
    let spans = config.tracing.clone().map(|flags| span_export::start(flags, &config.name)).transpose()?;
    let server = Server::new(node.clone(), api_options(&config, limits, authenticator, loaded, spans));
    let visited = node.clone();
    node.receive_visitors(move |visitor| match tunnel_exit.clone().filter(|exit| exit.is_for(&visitor)) {
        Some(exit) => exit.receive(visited.clone(), visitor).left_future(),
        None => quorate_api::serve_peer_pages(visited.clone(), visitor).right_future(),
    });
    let mut workers = Workers::start(&server)?;
    let serve = async {
        workers.accept_from(probe_ports, Surface::Probes);
        waiting.set("waiting to catch up with a leader");
        tokio::select! {
            biased;
            () = node.ready() => {}
            () = sleep(hold), if node.has_served_before() => {}
            never = lobby.attend(client_ports.iter_mut().chain(&mut http_ports).collect(), &mut []) => match never {},
        }
        lobby.close();
        let addresses: Vec<String> = client_ports.iter().map(Listener::address).collect();
        workers.accept_from(
            client_ports,
            if http_ports.is_empty() { Surface::Everything } else { Surface::Grpc },
        );
        workers.accept_from(http_ports, Surface::Http);
        node.ready().await;
        info!(addresses = addresses.join(","), "ready to serve client requests");
        if let Err(error) = systemd::notify_ready() {
            warn!(%error, "cannot tell systemd that this member is ready");
        }
        std::future::pending().await
    };
    let is_stopping = Cell::new(false);
    let retired = async {
        terminated.await;
        is_stopping.set(true);
        if config.stop_in_turn {
            node.await_turn_to_stop().await;
        }
        timeout(RETIREMENT_TIME, node.retire()).await.ok();
    };
    tokio::select! {
        () = serve => {}
        Err(error) = duties.run(&node, member_dir) => return Err(format!("cannot start a thread: {error}").into()),
        error = node.halted() => match error {
            _ if error.is_removal() => warn!("{error}"),
            _ if error.wants_restart() && is_stopping.get() => warn!("left to the next start: {error}"),
            _ => return Err(error.into()),
        },
        () = retired => {}
    }

    info!("stopping");
    let began = Instant::now();
    timeout_at(began + HANDOVER_TIME, node.hand_over()).await.ok();
    server.stop();
    timeout_at(began + STOP_TIME, workers.drain()).await.ok();
    duties.finish(&node).await;
    Ok(())
}

pub fn cluster_settings(config: &Config, places: Places, dialer: Dialer) -> Settings {
    let (token, existing) = (config.initial_cluster_token.clone(), config.join_existing);
    let members = config.initial_cluster().map_err(|error| error.to_string());
    let limits = config.limits.fit(memory::available_bytes());
    Settings {
        name: config.name.clone(),
        places,
        peer_urls: config.advertise_peer_urls.clone(),
        are_peer_urls_given: config.are_peer_urls_given,
        client_urls: config.advertise_client_urls.clone(),
        initial_cluster: members.map(|members| InitialCluster { members, token, existing }),
        initial_state: None,
        discovery: None,
        backup_check: None,
        dialer,
        waiting: Default::default(),
        timing: Timing {
            heartbeat_interval: config.heartbeat_interval,
            election_timeout: config.election_timeout,
        },
        slow_apply: config.warning_apply_duration,
        snapshot_count: config.snapshot_count,
        catch_up_entries: config.snapshot_catchup_entries,
        verify_everything: config.initial_corrupt_check,
        history_check_interval: config.corrupt_check_time,
        compaction_check_interval: config.compact_hash_check_time.filter(|_| config.compact_hash_check),
        scrub_interval: SCRUB_INTERVAL,
        most_index_bytes: limits.index_bytes,
        memory_bytes: limits.memory_bytes,
        force_new_cluster: config.force_new_cluster,
        highest_level: quorate_lifecycle::Level::HIGHEST,
        has_source: !config.standby.source_urls.is_empty(),
        auto_compaction: config.auto_compaction.map(|policy| match policy {
            quorate_config::AutoCompaction::Periodic(retention) => AutoCompaction::Periodic(retention),
            quorate_config::AutoCompaction::Revision(kept) => AutoCompaction::Revision(kept),
        }),
    }
}

fn api_options(
    config: &Config,
    limits: Limits,
    authenticator: Authenticator,
    certificates: Vec<Tls>,
    spans: Option<Spans>,
) -> Options {
    let keepalive = (config.grpc_keepalive_interval, config.grpc_keepalive_timeout);
    let own_urls = config.advertise_client_urls.iter().chain(&config.advertise_peer_urls);
    Options {
        max_request_bytes: config.max_request_bytes,
        max_txn_ops: config.max_txn_ops,
        quota_bytes: config.quota_backend_bytes,
        strict_reconfig: config.strict_reconfig_check,
        max_learners: config.max_learners,
        max_concurrent_streams: config.max_concurrent_streams,
        limits: quorate_api::Limits {
            connections: open_files::most_connections(limits.connections),
            calls: limits.calls,
            watchers: limits.watchers,
            buffer_bytes: limits.buffer_bytes,
            timeout: config.client_timeout,
        },
        keepalive: Some(keepalive).filter(|(interval, timeout)| !interval.is_zero() && !timeout.is_zero()),
        slow_apply: config.warning_apply_duration,
        slow_call: config.warning_unary_request_duration,
        progress_notify_interval: config.watch_progress_notify_interval,
        json_gateway: config.enable_grpc_gateway,
        v2: config.v2 == V2::Served,
        browsers: BrowserPolicy {
            origins: config.cors.clone(),
            hosts: config.host_whitelist.clone(),
            own_hosts: own_urls.map(|url| url.host().to_owned()).collect(),
        },
        authenticator,
        certificates,
        spans,
    }
}
