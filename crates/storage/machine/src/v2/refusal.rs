//! Why a request for a key is refused.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    KeyNotFound,
    CompareFailed,
    NotAFile,
    NotADirectory,
    KeyExists,
    RootIsReadOnly,
    DirectoryNotEmpty,
    EventsCleared,
    TooDeep,
    Full,
}

/// It has changed no key.
#[derive(Debug, PartialEq, Eq)]
pub struct KeyRefusal {
    pub problem: Problem,
    pub cause: String,
    pub index: u64,
}
