//! Auth beside real etcd 3.5.

mod differential;
mod jwt;
