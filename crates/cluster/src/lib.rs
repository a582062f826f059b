//! quorate's replication: Raft, the peer protocol and membership.
