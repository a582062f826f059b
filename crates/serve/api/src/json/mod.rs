//! The JSON gateway: translates to protobuf and back around the same handlers that gRPC uses.

mod gateway;
mod input;
mod output;
mod websocket;

pub(crate) use gateway::{call, is_gateway_path, refuse, respond, text_of};
pub(crate) use websocket::{accept_websocket, is_upgrade};
