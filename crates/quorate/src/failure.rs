//! Why a command ends in failure.

/// Its text is one sentence for the person who ran the command.
pub type Failure = Box<dyn std::error::Error>;
