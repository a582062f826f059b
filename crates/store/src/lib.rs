//! quorate's keys by revision: index, history, checkpoints and compaction.
