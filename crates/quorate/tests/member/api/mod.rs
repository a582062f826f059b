//! The v3 API, over gRPC, JSON and WebSockets.

mod bad_input;
mod browsers;
mod compaction;
mod elections;
mod etcd_bugs;
mod gateway;
mod grpc;
mod large_reads;
mod leases;
mod locks;
mod long_requests;
mod maintenance;
mod signals;
mod watches;
mod websockets;
