//! The two `--auto-compaction-*` flags, which mean something only together.

use std::time::Duration;

use crate::error::Error;
use crate::go_syntax;
use crate::settings::Settings;

const NANOSECONDS_PER_HOUR: i64 = 3_600_000_000_000;

/// How much history to keep. Always more than zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AutoCompaction {
    Periodic(Duration),
    Revision(i64),
}

pub(crate) fn read(settings: &Settings, notices: &mut Vec<String>) -> Result<Option<AutoCompaction>, Error> {
    let text = settings.text("auto-compaction-retention");
    let is_periodic = settings.text("auto-compaction-mode") == "periodic";
    let count = text.parse::<i64>().ok();
    let amount = match count {
        Some(hours) if is_periodic => hours.checked_mul(NANOSECONDS_PER_HOUR),
        Some(revisions) => Some(revisions),
        None => go_syntax::nanoseconds(&text),
    };
    match amount {
        Some(0) => Ok(None),
        Some(amount @ 1..) if is_periodic => Ok(Some(AutoCompaction::Periodic(go_syntax::duration(amount)))),
        Some(amount @ 1..) => {
            // etcd starts with this mistake, so manifests that have it must start here too.
            if count.is_none() {
                notices.push(format!(
                    "the retention {text:?} keeps {amount} revisions: for a time, set --auto-compaction-mode=periodic"
                ));
            }
            Ok(Some(AutoCompaction::Revision(amount)))
        }
        _ => Err(settings.invalid(
            "auto-compaction-retention",
            &format!("found {text:?}; use a number of hours or revisions, or a duration such as 30m"),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::AutoCompaction::{Periodic, Revision};
    use super::*;
    use crate::testing::try_config;

    #[test]
    fn retention_depends_on_the_mode() {
        let read = |mode, retention| {
            try_config(&format!("--auto-compaction-mode={mode} --auto-compaction-retention={retention}"))
                .map(|config| (config.auto_compaction, config.notices.len()))
        };
        assert_eq!(read("periodic", "1"), Ok((Some(Periodic(Duration::from_secs(3600))), 0)));
        assert_eq!(read("periodic", "5m"), Ok((Some(Periodic(Duration::from_secs(300))), 0)));
        assert_eq!(read("revision", "1000"), Ok((Some(Revision(1000)), 0)));
        assert_eq!(read("revision", "1s"), Ok((Some(Revision(1_000_000_000)), 1)));
        for off in ["", "0", "0s"] {
            assert_eq!(read("periodic", off), Ok((None, 0)));
        }
        for bad in ["-1", "-1h", "1d", "9999999999"] {
            assert!(read("periodic", bad).is_err(), "{bad}");
        }
    }
}
