//! The `quorate` binary as its users meet it: real processes, sockets and files. See docs/testing.md.

mod bad_input;
mod catching_up;
mod command_line;
mod compaction;
mod corruption;
mod crashes;
mod dev_cluster;
mod etcd_bugs;
mod failover;
mod gateway;
mod large_reads;
mod leases;
mod load;
mod maintenance;
mod membership;
mod mishaps;
mod monitoring;
mod no_quorum;
mod probes;
mod replication;
mod start_failures;
mod support;
mod tls;
mod watches;
