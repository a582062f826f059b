//! Making findings, and those about certificates, which `quorate doctor` also makes of a member that does not run.

use quorate_proto::quoratepb::Finding;

/// A member cannot tell whether the others are gone or it is cut off from them.
pub(crate) const WITHOUT_QUORUM: &str = "ask another member; if none has a leader, bring back a majority, or if that is gone for good, run `quorate recover`";

/// Something fails now, or soon will.
pub fn problem(check: &str, cause: String, remedy: impl Into<String>) -> Finding {
    Finding { is_problem: true, check: check.into(), cause, remedy: remedy.into() }
}

pub fn advice(check: &str, cause: String, remedy: impl Into<String>) -> Finding {
    Finding { is_problem: false, ..problem(check, cause, remedy) }
}

/// For a caller who has only a password, and so can get no verdict. The status page has the same words.
pub fn explain_leaderless_login() -> Finding {
    let cause = "this member has no leader, so its writes have stopped, and it can check no password";
    problem(
        "no-leader",
        cause.into(),
        format!("{WITHOUT_QUORUM}. A certificate of root works without a quorum"),
    )
}

pub fn explain_flaw(name: &str, flaw: &str) -> Finding {
    problem("certificate", format!("on {name}, {flaw}"), "replace the file; no restart is needed")
}

/// `None` while that is more than a month away.
pub fn explain_expiry(name: &str, flag: &str, seconds_left: i64) -> Option<Finding> {
    const DAY: i64 = 24 * 60 * 60;
    let when = match seconds_left {
        ..0 => "has expired".into(),
        0..DAY => "expires within a day".into(),
        _ => format!("expires in {} days", seconds_left / DAY),
    };
    let (cause, remedy) =
        (format!("the certificate of {flag} on {name} {when}"), "replace the file; no restart is needed");
    let finding = if seconds_left < 7 * DAY { problem } else { advice };
    (seconds_left < 30 * DAY).then(|| finding("certificate-expiry", cause, remedy))
}
