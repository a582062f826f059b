//! The fuzz targets for what a replica reads.

mod log_payloads;
mod saved_state;

pub use log_payloads::LOG_PAYLOADS;
pub use saved_state::SAVED_STATE;
