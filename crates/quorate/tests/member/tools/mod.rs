//! The commands, and what people and monitors see.

mod command_line;
mod dev_cluster;
mod doctor;
mod grpc_proxy;
mod insight;
mod local_gateway;
mod monitoring;
mod probes;
