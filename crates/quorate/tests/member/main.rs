//! The `quorate` binary as its users meet it: real processes, sockets and files. See docs/internals/testing.md.

mod api;
mod auth;
mod consensus;
mod copies;
mod faults;
mod lifecycle;
mod limits;
mod load;
mod support;
mod tls;
mod tools;
mod v2;
mod wire;
