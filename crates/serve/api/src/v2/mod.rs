//! The v2 API: plain HTTP under `/v2/`, with forms in and JSON out.

mod access;
mod api;
mod auth;
mod error;
mod form;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod keys;
mod local;
mod members;
mod passwords;
mod render;
mod request;
mod routes;
mod stats;
mod wait;

pub(crate) use access::CommonName;
pub(crate) use api::V2Api;
pub(crate) use local::Local;
pub(crate) use routes::respond;
