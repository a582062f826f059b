//! Writes and reads through the loss of members.

mod catching_up;
mod crashes;
mod failover;
mod no_quorum;
mod replication;
