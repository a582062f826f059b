//! The subcommands, one to a file, and what several of them share.

pub mod backup;
pub mod completions;
mod connection;
pub mod dev;
pub mod doctor;
pub mod gateway;
pub mod grpc_proxy;
pub mod insight;
pub mod members;
mod meter;
pub mod operator;
pub mod promote;
pub mod recover;
pub mod restore;
mod seeds;
pub mod snapshot;
mod text;

use crate::output::{Output, WriteOut};
