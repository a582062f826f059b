//! quorate beside real etcd, etcdctl, Kubernetes and Patroni. Run by `scripts/interop`; see docs/testing.md.

mod auth;
mod bridge;
mod deploying;
mod differential;
mod etcdctl;
mod full_disk;
mod gateway;
mod identity;
mod kubernetes;
mod manual;
mod networking;
mod node;
mod patroni;
mod pods;
mod programs;
mod registry;
mod replicas;
mod s3;
mod shipped;
mod snapshots;
mod srv_records;
mod standby;
mod takeover;
mod v2;
