//! quorate beside real etcd, etcdctl and Kubernetes. Run by `scripts/interop`; see docs/testing.md.

mod differential;
mod etcdctl;
mod identity;
mod kubernetes;
mod programs;
mod snapshots;
