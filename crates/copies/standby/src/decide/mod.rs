//! A standby's decisions. Each is a function of facts, with no clock, socket or log.

pub(crate) mod kinship;
pub(crate) mod meeting;
pub(crate) mod promotion;
