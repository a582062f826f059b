//! The limits on clients and keys, which follow the member's memory unless flags set them.

use crate::error::Error;
use crate::settings::Settings;

/// Leaves room to add to a limit without overflow.
const LARGEST_LIMIT: usize = usize::MAX >> 4;
/// The flags' defaults are for this much memory or more. Below it they shrink in proportion.
const AMPLE_BYTES: u64 = 8 << 30;
/// The memory set aside for the program, its log and its background work. A member with less is treated as having this
/// much.
const BASE_BYTES: u64 = 64 << 20;
const LEAST_INDEX_BYTES: u64 = 8 << 20;
/// A large txn or JSON request makes several claims on one buffer, which must fit together.
const REQUESTS_IN_A_BUFFER: usize = 3;

/// The limits as the flags give them, before [`LimitFlags::fit`] scales the defaults to the memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitFlags {
    memory_bytes: Option<u64>,
    connections: Limit,
    calls: Limit,
    watchers: Limit,
    buffer_bytes: Limit,
    request_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Limit {
    Given(usize),
    Default(usize),
}

/// The limits in force. None of them is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The memory that the other limits were made to fit.
    pub memory_bytes: u64,
    pub connections: usize,
    pub calls: usize,
    pub watchers: usize,
    pub buffer_bytes: usize,
    /// For keys, their revisions and leases.
    pub index_bytes: u64,
}

impl LimitFlags {
    pub(crate) fn read(settings: &Settings) -> Result<Self, Error> {
        let limit = |flag| match settings.number(flag)? {
            limit @ 1..=LARGEST_LIMIT if settings.is_given(flag) => Ok(Limit::Given(limit)),
            limit @ 1..=LARGEST_LIMIT => Ok(Limit::Default(limit)),
            _ => Err(settings.invalid(flag, &format!("it must be from 1 to {LARGEST_LIMIT}"))),
        };
        let memory_bytes = settings.positive("max-memory-bytes")?;
        if memory_bytes.is_some_and(|bytes| bytes < BASE_BYTES) {
            let problem = format!("it must be at least {BASE_BYTES}, or 0 to follow the machine");
            return Err(settings.invalid("max-memory-bytes", &problem));
        }
        Ok(Self {
            memory_bytes,
            connections: limit("max-client-connections")?,
            calls: limit("max-client-calls")?,
            watchers: limit("max-watchers")?,
            buffer_bytes: limit("max-buffer-bytes")?,
            request_bytes: settings.number("max-request-bytes")?,
        })
    }

    /// `available_bytes` is what the machine or the container allows. `--max-memory-bytes` takes its place.
    pub fn fit(&self, available_bytes: u64) -> Limits {
        let memory_bytes = self.memory_bytes.unwrap_or(available_bytes).max(BASE_BYTES);
        let fit = |limit, least: usize| match limit {
            Limit::Given(value) => value,
            Limit::Default(ample) => {
                let share = ample as u64 * memory_bytes.min(AMPLE_BYTES) / AMPLE_BYTES;
                (share as usize).max(least).min(ample)
            }
        };
        Limits {
            memory_bytes,
            connections: fit(self.connections, 1),
            calls: fit(self.calls, 1),
            watchers: fit(self.watchers, 1),
            buffer_bytes: fit(self.buffer_bytes, self.request_bytes.saturating_mul(REQUESTS_IN_A_BUFFER)),
            // Deleting all keys at once, or taking a snapshot from the leader, needs up to twice as much again.
            index_bytes: ((memory_bytes - BASE_BYTES) / 3).max(LEAST_INDEX_BYTES),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Invocation;

    const MIB: u64 = 1 << 20;

    /// The size of a buffer and of the index in MiB, and the number of watchers.
    fn fit(flags: &[&str], available_mib: u64) -> (u64, u64, usize) {
        let flags = Vec::from_iter(flags.iter().map(|flag| flag.to_string()));
        let Ok(Invocation::Serve(config)) = crate::parse(&flags, &[]) else { panic!("{flags:?}") };
        let limits = config.limits.fit(available_mib * MIB);
        (limits.buffer_bytes as u64 / MIB, limits.index_bytes / MIB, limits.watchers)
    }

    #[test]
    fn defaults_follow_the_memory_and_flags_do_not() {
        assert_eq!(fit(&[], 65_600), (256, 21_845, 1_000_000));
        assert_eq!(fit(&[], 256), (8, 64, 31_250));
        assert_eq!(fit(&[], 1), (4, 8, 7812));
        assert_eq!(fit(&["--max-memory-bytes=268435456"], 65_600), (8, 64, 31_250));
        assert_eq!(fit(&["--max-request-bytes=10485760"], 256), (30, 64, 31_250));
        assert_eq!(fit(&["--max-buffer-bytes=268435456", "--max-watchers=99999"], 256), (256, 64, 99_999));
    }
}
