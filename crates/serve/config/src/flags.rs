//! Every server flag of etcd 3.4 to 3.7, and what quorate does with it.
//!
//! To honour a flag that is refused or ignored, change its row to `honoured` and read it in `Config`.

use crate::value::Kind::{self, Anything, Count, Integer, Interval, List, OneOf, Switch, Text, Urls};

pub(crate) struct Flag {
    /// Spellings separated by spaces, the current one first. One with a capital is a feature gate.
    names: &'static str,
    pub(crate) kind: Kind,
    /// As the command line would write it. Empty if there is none, or if it follows from other flags.
    pub(crate) default: &'static str,
    pub(crate) disposition: Disposition,
    /// What an honoured flag does, why an ignored one does nothing, or the remedy for a refused one.
    pub(crate) note: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposition {
    Honoured,
    /// Accepted with a notice.
    Ignored,
    /// Stops the start unless it has its default value.
    Refused,
}

impl Flag {
    pub(crate) fn name(&self) -> &'static str {
        self.names.split_once(' ').map_or(self.names, |(first, _)| first)
    }

    pub(crate) fn spellings(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(' ')
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Flag> {
    GROUPS.iter().flat_map(|(_, flags)| *flags)
}

pub(crate) fn find(spelling: &str) -> Option<&'static Flag> {
    all().find(|flag| flag.spellings().any(|known| known == spelling))
}

/// Like [`find`], but blind to the names that are valid only inside `--feature-gates`.
pub(crate) fn find_flag(spelling: &str) -> Option<&'static Flag> {
    find(spelling).filter(|_| !is_gate(spelling))
}

pub(crate) fn is_gate(spelling: &str) -> bool {
    spelling.starts_with(|first: char| first.is_ascii_uppercase())
}

type Str = &'static str;

const fn honoured(names: Str, kind: Kind, default: Str, effect: Str) -> Flag {
    Flag { names, kind, default, disposition: Disposition::Honoured, note: effect }
}

const fn ignored(names: Str, kind: Kind, reason: Str) -> Flag {
    Flag { names, kind, default: "", disposition: Disposition::Ignored, note: reason }
}

const fn refused(names: Str, kind: Kind, off: Str, remedy: Str) -> Flag {
    Flag { names, kind, default: off, disposition: Disposition::Refused, note: remedy }
}

const TLS_VERSION: Kind = OneOf(&["TLS1.2", "TLS1.3"]);
const V2_STAGE: Kind =
    OneOf(&["not-yet", "write-only", "write-only-skip-check", "write-only-drop-data", "gone"]);
const LOG_LEVEL: Kind = OneOf(&["debug", "info", "warn", "warning", "error", "dpanic", "panic", "fatal"]);

const NO_BBOLT: &str = "it tunes bbolt, which quorate does not use";
const OWN_FILES: &str = "quorate decides by itself which files to keep";
const OWN_RAFT: &str = "it tunes etcd's own Raft implementation";
const OWN_LEASES: &str = "it tunes etcd's own bookkeeping of leases";
const NO_DISCOVERY: &str = "it matters only with v2 discovery, which is not built";
const OWN_RETRIES: &str = "discovery tries again for as long as it takes";
const NO_PROXY: &str = "it matters only with the v2 proxy, which is not built";
const OBSOLETE: &str = "etcd ignores it too";

/// Headed by the task that the flags serve.
#[rustfmt::skip] // A table reads best with a row to a line.
pub(crate) static GROUPS: &[(&str, &[Flag])] = &[
    ("Start a member", &[
        honoured("name", Text, "default", "This member's name, unique in its cluster; with --join or --discover, the hostname"),
        honoured("config-file", Text, "", "Read this YAML or JSON file in place of all other flags and variables"),
        honoured("feature-gates", List, "", "Features to switch, as Name=true,Other=false"),
        honoured("version", Switch, "false", "Print the version and exit"),
        ignored("AllBeta", Switch, "every beta gate tunes etcd's internals"),
        refused("AllAlpha", Switch, "false", "name the gates that you need, since quorate does not have all of etcd's"),
    ]),
    ("Store data", &[
        honoured("data-dir", Text, "", "Folder for the data; if not given, NAME.etcd if that exists, else NAME.quorate"),
        honoured("wal-dir", Text, "", "Separate folder for the write-ahead log"),
        honoured("quota-backend-bytes", Integer, "0", "Limit on the size of the store; 0 or less means none"),
        honoured("auto-compaction-mode", OneOf(&["periodic", "revision"]), "periodic", "Whether retention is a time or a number of revisions"),
        honoured("auto-compaction-retention", Text, "0", "History to keep: hours, a duration or revisions; 0 keeps it all"),
        honoured("snapshot-count", Count, "0", "Log entries between snapshots; 0 leaves it to the server"),
        honoured("snapshot-catchup-entries experimental-snapshot-catchup-entries", Count, "0", "Log entries kept for slow followers; 0 leaves it to the server"),
        honoured("InitialCorruptCheck experimental-initial-corrupt-check", Switch, "false", "Before serving, verify every checksum and compare the history with the peers'"),
        honoured("corrupt-check-time experimental-corrupt-check-time", Interval, "0s", "How often the leader compares the members' histories; 0s never does"),
        honoured("CompactHashCheck experimental-compact-hash-check-enabled", Switch, "false", "Have the leader compare the members' hashes of each compaction"),
        honoured("compact-hash-check-time experimental-compact-hash-check-time", Interval, "1m0s", "How often CompactHashCheck does so"),
        honoured("unsafe-no-fsync", Switch, "false", "Never wait for the disk, so that a power cut can lose data"),
        ignored("max-snapshots", Count, OWN_FILES),
        ignored("max-wals", Count, OWN_FILES),
        ignored("backend-batch-interval", Interval, NO_BBOLT),
        ignored("backend-batch-limit", Integer, NO_BBOLT),
        ignored("backend-bbolt-freelist-type experimental-backend-bbolt-freelist-type", Text, NO_BBOLT),
        ignored("bootstrap-defrag-threshold-megabytes experimental-bootstrap-defrag-threshold-megabytes", Count, NO_BBOLT),
        ignored("compaction-batch-limit experimental-compaction-batch-limit", Integer, NO_BBOLT),
        ignored("compaction-sleep-interval experimental-compaction-sleep-interval", Interval, NO_BBOLT),
        ignored("memory-mlock experimental-memory-mlock", Switch, NO_BBOLT),
        ignored("TxnModeWriteWithSharedBuffer experimental-txn-mode-write-with-shared-buffer", Switch, NO_BBOLT),
        ignored("StopGRPCServiceOnDefrag experimental-stop-grpc-service-on-defrag", Switch, "quorate never pauses to defragment"),
    ]),
    ("Serve clients", &[
        honoured("listen-client-urls", Urls, "http://localhost:2379", "Where to accept clients"),
        honoured("listen-client-http-urls", Urls, "", "Where to serve HTTP, leaving the client URLs to gRPC"),
        honoured("advertise-client-urls", Urls, "http://localhost:2379", "Where clients are told to find this member"),
        honoured("max-request-bytes", Count, "1572864", "Largest request"),
        honoured("max-txn-ops", Count, "128", "Most operations in a transaction"),
        honoured("max-concurrent-streams", Count, "4294967295", "Most streams on one connection"),
        honoured("watch-progress-notify-interval experimental-watch-progress-notify-interval", Interval, "10m", "How often a quiet watch hears of progress; at least 100ms"),
        honoured("grpc-keepalive-interval", Interval, "2h", "How often to ping a quiet client; 0 never pings"),
        honoured("grpc-keepalive-timeout", Interval, "20s", "How long to wait for the answer to a ping; 0 never pings"),
        honoured("enable-grpc-gateway", Switch, "true", "Serve the v3 API as JSON too"),
        honoured("cors", List, "", "Other origins whose pages may call this member, or *"),
        honoured("host-whitelist", List, "", "The only host names accepted in HTTP requests without TLS, or *. Unset, only browsers are restricted"),
        honoured("socket-reuse-port", Switch, "false", "Set SO_REUSEPORT on listeners"),
        ignored("socket-reuse-address", Switch, "listeners always have SO_REUSEADDR"),
        ignored("grpc-keepalive-min-time", Interval, "clients may ping as often as they like"),
        ignored("PriorityRequest", Switch, "it tunes etcd's own queue of requests"),
        ignored("FastLeaseKeepAlive", Switch, OWN_LEASES),
        ignored("LeaseCheckpoint experimental-enable-lease-checkpoint", Switch, OWN_LEASES),
        ignored("LeaseCheckpointPersist experimental-enable-lease-checkpoint-persist", Switch, OWN_LEASES),
    ]),
    ("Limit clients, with flags that etcd lacks", &[
        honoured("max-memory-bytes", Count, "0", "Memory to fit into; 0 for the cgroup's limit or the machine's. The next four defaults shrink below 8 GiB"),
        honoured("max-client-connections", Count, "200000", "Most connections of clients; fewer if the limit on open files is low"),
        honoured("max-client-calls", Count, "250000", "Most calls and streams in progress, on all connections together"),
        honoured("max-watchers", Count, "1000000", "Most watches, election observers and v2 waits"),
        honoured("max-buffer-bytes", Count, "268435456", "Size of each buffer that clients share, such as that of queued writes"),
        honoured("client-timeout", Interval, "30s", "How long a client may take over a request's headers, and over its body"),
    ]),
    ("Form a cluster", &[
        honoured("listen-peer-urls", Urls, "http://localhost:2380", "Where to accept other members"),
        honoured("initial-advertise-peer-urls", Urls, "http://localhost:2380", "Where other members are told to find this one"),
        honoured("initial-cluster", List, "", "All members, as NAME=URL,NAME=URL; if not given, this one alone"),
        honoured("initial-cluster-state", OneOf(&["new", "existing"]), "new", "Whether to found a cluster or join one"),
        honoured("initial-cluster-token", Text, "etcd-cluster", "Tells apart clusters that are founded on the same URLs"),
        honoured("join", Urls, "", "Client URLs of any members of a cluster to join, in place of --initial-cluster"),
        honoured("join-user", Text, "root", "User for --join, who must have the root role"),
        honoured("join-password-file", Text, "", "File with that user's password"),
        honoured("discover", Text, "", "dns:NAME or kubernetes:SERVICE, which lists all replicas, in place of --initial-cluster"),
        honoured("cluster-size", Count, "3", "How many of the replicas of --discover are members; the others forward"),
        honoured("stop-in-turn", Switch, "false", "At SIGTERM, go on serving for as long as another voter is down"),
        honoured("heartbeat-interval", Count, "100", "Milliseconds between the leader's heartbeats"),
        honoured("election-timeout", Count, "1000", "Milliseconds without a heartbeat before an election"),
        honoured("strict-reconfig-check", Switch, "true", "Refuse changes of membership that would lose the quorum"),
        honoured("max-learners experimental-max-learners", Count, "1", "Most learners at one time"),
        ignored("pre-vote", Switch, OWN_RAFT),
        ignored("initial-election-tick-advance", Switch, OWN_RAFT),
        ignored("raft-read-timeout", Interval, OWN_RAFT),
        ignored("raft-write-timeout", Interval, OWN_RAFT),
        ignored("SetMemberLocalAddr", Switch, "the system chooses the source address of connections to peers"),
        ignored("downgrade-check-time experimental-downgrade-check-time", Interval, "it tunes etcd's own downgrades"),
        ignored("next-cluster-version-compatible", Switch, "it tunes etcd's own downgrades"),
        honoured("force-new-cluster", Switch, "false", "Drop all other members and go on alone with this member's data"),
    ]),
    ("Back up, with flags that etcd lacks", &[
        honoured("backup-to", Text, "", "Ship snapshots and every change to this file://, s3://, gs:// or az:// URL"),
        honoured("backup-key-file", Text, "", "Encrypt the backup with the secret in this file"),
        honoured("fresh-start", Text, "", "Found an empty cluster although the backup holds data; a waiting member gives the value"),
        honoured("backup-retention", Interval, "72h", "How far back a restore can reach; 0s keeps everything"),
        honoured("backup-snapshot-interval", Interval, "1h", "Longest time between snapshots while anything changes; at least 1s"),
    ]),
    ("Be a standby, with flags that etcd lacks", &[
        honoured("standby-of", Urls, "", "Follow the quorate or etcd cluster with these client URLs, until promoted"),
        honoured("standby-cert-file", Text, "", "Certificate shown to the source"),
        honoured("standby-key-file", Text, "", "Key of that certificate"),
        honoured("standby-trusted-ca-file", Text, "", "Authorities that signed the source's certificates; if not given, the system's"),
        honoured("standby-user", Text, "root", "User of the source, who must have the root role"),
        honoured("standby-password-file", Text, "", "File with that user's password"),
    ]),
    ("Secure clients' connections", &[
        honoured("cert-file", Text, "", "Certificate shown to clients"),
        honoured("key-file", Text, "", "Key of that certificate"),
        honoured("trusted-ca-file", Text, "", "Require of clients a certificate signed by one of these authorities"),
        honoured("client-cert-auth", Switch, "false", "Require a certificate of every client"),
        honoured("client-crl-file", Text, "", "List of revoked client certificates"),
        honoured("client-cert-allowed-hostname", List, "", "Admit only client certificates valid for one of these hosts"),
        honoured("client-cert-allowed-cn", List, "", "Admit only client certificates with one of these common names"),
        honoured("client-cert-file", Text, "", "Certificate shown when dialing a client port, if it differs"),
        honoured("client-key-file", Text, "", "Key of that certificate"),
        honoured("auto-tls", Switch, "false", "Make a self-signed certificate to show to clients"),
        honoured("bcrypt-cost", Count, "10", "Cost of hashing a new password, from 4 to 31"),
        honoured("auth-token-ttl", Count, "300", "Seconds for which a simple token may go unused"),
        honoured("auth-token", Text, "simple", "Kind of token: simple, or jwt,sign-method=M,priv-key=FILE,pub-key=FILE,ttl=5m"),
    ]),
    ("Secure members' connections", &[
        honoured("peer-cert-file", Text, "", "Certificate shown to other members"),
        honoured("peer-key-file", Text, "", "Key of that certificate"),
        honoured("peer-trusted-ca-file", Text, "", "Require of members a certificate signed by one of these authorities"),
        honoured("peer-client-cert-auth", Switch, "false", "Require a certificate of every member that connects"),
        honoured("peer-crl-file", Text, "", "List of revoked member certificates"),
        honoured("peer-cert-allowed-hostname", List, "", "Admit only member certificates valid for one of these hosts"),
        honoured("peer-cert-allowed-cn", List, "", "Admit only member certificates with one of these common names"),
        honoured("peer-client-cert-file", Text, "", "Certificate shown when dialing a member, if it differs"),
        honoured("peer-client-key-file", Text, "", "Key of that certificate"),
        honoured("peer-auto-tls", Switch, "false", "Make a self-signed certificate to show to members"),
        honoured("peer-skip-client-san-verification experimental-peer-skip-client-san-verification", Switch, "false", "Admit a member from an address that its certificate does not list"),
    ]),
    ("Limit TLS on every port", &[
        honoured("tls-min-version", TLS_VERSION, "TLS1.2", "Oldest version to accept"),
        honoured("tls-max-version", TLS_VERSION, "", "Newest version to accept"),
        honoured("cipher-suites", List, "", "TLS 1.2 cipher suites to accept, by Go's names"),
        honoured("self-signed-cert-validity", Count, "1", "Years for which a self-signed certificate is valid"),
    ]),
    ("Log and monitor", &[
        honoured("listen-metrics-urls", Urls, "", "Further URLs that serve only metrics and health probes"),
        honoured("log-level", LOG_LEVEL, "info", "Least severe messages to log"),
        honoured("debug", Switch, "false", "The same as --log-level=debug"),
        honoured("log-format", OneOf(&["json", "console"]), "json", "Whether to log for programs or for people"),
        honoured("log-outputs log-output", List, "default", "Any of stderr, stdout and files; default and systemd/journal mean stderr"),
        ignored("logger", Text, "quorate has one logger"),
        ignored("log-package-levels", Text, "--log-level applies to everything"),
        honoured("enable-log-rotation", Switch, "false", "Rotate the files among the log outputs"),
        honoured("log-rotation-config-json", Text, "{}", "JSON with maxsize (MiB, 100), maxage (days), maxbackups and compress"),
        ignored("metrics", Text, "quorate has one set of metrics"),
        ignored("enable-pprof", Switch, "it serves profiles of Go's runtime"),
        honoured("warning-apply-duration experimental-warning-apply-duration", Interval, "100ms", "Warn of a range, or a log entry's writes, that takes longer"),
        honoured("warning-unary-request-duration experimental-warning-unary-request-duration", Interval, "300ms", "Warn of a call that takes longer"),
        honoured("enable-distributed-tracing experimental-enable-distributed-tracing", Switch, "false", "Send spans to an OpenTelemetry collector"),
        honoured("distributed-tracing-address experimental-distributed-tracing-address", Text, "localhost:4317", "The collector's gRPC port; as an https URL, with TLS"),
        honoured("distributed-tracing-service-name experimental-distributed-tracing-service-name", Text, "etcd", "The service that spans name"),
        honoured("distributed-tracing-instance-id experimental-distributed-tracing-instance-id", Text, "", "The instance that spans name; if not given, --name"),
        honoured("distributed-tracing-sampling-rate experimental-distributed-tracing-sampling-rate", Integer, "0", "How many of a million calls to trace, of those whose client has not decided"),
    ]),
    ("Discover members", &[
        honoured("discovery-srv", Text, "", "Domain whose _etcd-server-ssl._tcp and _etcd-server._tcp records list the founders"),
        honoured("discovery-srv-name", Text, "", "Suffix of those services' names"),
        honoured("discovery-endpoints", List, "", "Client addresses of another cluster, at which the founders register"),
        honoured("discovery-token", Text, "", "Name of this cluster's record there"),
        honoured("discovery-insecure-transport", Switch, "true", "Call those without TLS, unless they have a scheme or a file below is given"),
        honoured("discovery-cert", Text, "", "Certificate shown to that cluster"),
        honoured("discovery-key", Text, "", "Key of that certificate"),
        honoured("discovery-cacert", Text, "", "Authorities that signed its certificates; if not given, the system's"),
        honoured("discovery-user", Text, "", "User of that cluster"),
        honoured("discovery-password", Text, "", "That user's password"),
        refused("discovery-insecure-skip-tls-verify", Switch, "false", "give --discovery-cacert instead"),
        refused("discovery", Text, "", "remove it and use --discovery-endpoints, --discover or --initial-cluster"),
        ignored("discovery-fallback", Text, NO_DISCOVERY),
        ignored("discovery-proxy", Text, NO_DISCOVERY),
        ignored("discovery-dial-timeout", Interval, OWN_RETRIES),
        ignored("discovery-request-timeout", Interval, OWN_RETRIES),
        ignored("discovery-keepalive-time", Interval, OWN_RETRIES),
        ignored("discovery-keepalive-timeout", Interval, OWN_RETRIES),
    ]),
    ("Serve the v2 API", &[
        honoured("enable-v2", Switch, "false", "Serve /v2; without --listen-client-urls, also listen on localhost:4001"),
        honoured("v2-deprecation", V2_STAGE, "not-yet", "Past not-yet, refuse --enable-v2 and a data folder that holds v2 data"),
        refused("experimental-enable-v2v3", Text, "", "remove it and have clients use the v3 API"),
        refused("proxy", OneOf(&["off", "on", "readonly"]), "off", "remove it and point clients at the members"),
        ignored("proxy-failure-wait", Count, NO_PROXY),
        ignored("proxy-refresh-interval", Count, NO_PROXY),
        ignored("proxy-dial-timeout", Count, NO_PROXY),
        ignored("proxy-write-timeout", Count, NO_PROXY),
        ignored("proxy-read-timeout", Count, NO_PROXY),
    ]),
    ("Left over from etcd 0.4", &[
        ignored("cluster-active-size", Anything, OBSOLETE),
        ignored("cluster-remove-delay", Anything, OBSOLETE),
        ignored("cluster-sync-interval", Anything, OBSOLETE),
        ignored("config", Anything, "etcd ignores it too; did you mean --config-file?"),
        ignored("force", Anything, OBSOLETE),
        ignored("max-result-buffer", Anything, OBSOLETE),
        ignored("max-retry-attempts", Anything, OBSOLETE),
        ignored("peer-heartbeat-interval", Anything, OBSOLETE),
        ignored("peer-election-timeout", Anything, OBSOLETE),
        ignored("retry-interval", Anything, OBSOLETE),
        ignored("snapshot", Anything, OBSOLETE),
        ignored("v", Anything, OBSOLETE),
        ignored("vv", Anything, OBSOLETE),
        ignored("test.coverprofile", Anything, OBSOLETE),
        ignored("test.outputdir", Anything, OBSOLETE),
    ]),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{config, try_config};

    #[test]
    fn spellings_are_unique() {
        let mut seen = std::collections::BTreeSet::new();
        for spelling in all().flat_map(Flag::spellings) {
            assert!(seen.insert(spelling), "{spelling}");
        }
    }

    fn argument(spelling: &str, value: &str) -> String {
        format!("--{}{spelling}={value}", if is_gate(spelling) { "feature-gates=" } else { "" })
    }

    fn other_than_default(flag: &Flag) -> &'static str {
        match flag.kind {
            Switch if flag.default == "true" => "false",
            Switch => "true",
            Count if flag.name() == "election-timeout" => "700",
            Count if flag.name() == "max-memory-bytes" => "700000000",
            Text if flag.name() == "log-rotation-config-json" => r#"{"maxsize":7}"#,
            Text if flag.name() == "distributed-tracing-address" => "127.0.0.1:7",
            Text if flag.name() == "auth-token" => "jwt",
            Text if flag.name() == "discover" => "dns:7",
            List if flag.name() == "discovery-endpoints" => "127.0.0.1:7",
            Count | Integer | Text | List | Anything => "7",
            Interval => "7s",
            Urls => "http://127.0.0.1:7",
            OneOf(choices) => choices.iter().find(|choice| **choice != flag.default).unwrap(),
        }
    }

    /// Catches a row marked as honoured that `Config` never reads.
    #[test]
    fn every_spelling_does_what_its_row_says() {
        for flag in all().filter(|flag| !["version", "config-file", "feature-gates"].contains(&flag.name())) {
            let needs = match flag.name() {
                "enable-log-rotation" => " --log-outputs=a.log",
                "log-rotation-config-json" => " --log-outputs=a.log --enable-log-rotation",
                "join-user" | "join-password-file" => " --join=http://127.0.0.1:1",
                name if name.starts_with("distributed-") => " --enable-distributed-tracing",
                "cluster-size" => " --discover=dns:a",
                "discovery-srv-name" => " --discovery-srv=a",
                "discovery-srv" => "",
                name if name.starts_with("discovery-") => " --discovery-endpoints=a:1 --discovery-token=a",
                _ => "",
            };
            let base = &format!(
                "--advertise-client-urls=http://localhost:2379 --auto-compaction-retention=1{needs}"
            );
            let unchanged = config(base);
            for spelling in flag.spellings() {
                let outcome = try_config(&format!("{base} {}", argument(spelling, other_than_default(flag))));
                match flag.disposition {
                    Disposition::Honoured => assert_ne!(outcome.unwrap(), unchanged, "{spelling}"),
                    Disposition::Ignored => {
                        let mut outcome = outcome.unwrap();
                        assert!(outcome.notices.pop().unwrap().contains(spelling));
                        assert_eq!(outcome, unchanged);
                    }
                    Disposition::Refused => {
                        assert!(outcome.unwrap_err().to_string().contains(spelling));
                        assert_eq!(
                            config(&format!("{base} {}", argument(spelling, flag.default))),
                            unchanged
                        );
                    }
                }
            }
        }
    }
}
