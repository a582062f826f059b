//! Bugs that the simulation switches on one at a time, to show that its checks find them.
//!
//! Without the feature `simulated`, which only the simulation asks for, [`planted!`] is the constant `false`.

/// Whether the bug of this name is switched on.
#[cfg(not(feature = "simulated"))]
#[macro_export]
macro_rules! planted {
    ($name:literal) => {
        false
    };
}

/// Whether the bug of this name is switched on.
#[cfg(feature = "simulated")]
#[macro_export]
macro_rules! planted {
    ($name:literal) => {
        $crate::is_planted($name)
    };
}

#[cfg(feature = "simulated")]
thread_local! {
    /// A simulation runs on one thread.
    pub static PLANTED: std::cell::Cell<Option<&'static str>> = const { std::cell::Cell::new(None) };
}

/// Never inlined, so that each name stays in the binary as text at any level of optimisation. A test looks for it there.
#[cfg(feature = "simulated")]
#[inline(never)]
pub fn is_planted(name: &str) -> bool {
    PLANTED.get() == Some(name)
}
