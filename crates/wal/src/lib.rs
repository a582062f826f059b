//! quorate's Raft log on disk.
