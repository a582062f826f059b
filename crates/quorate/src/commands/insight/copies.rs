//! How far a standby or a backup has come.

use quorate_backup::format_time;
use quorate_proto::quoratepb::Progress;
use quorate_runtime::unix_ms;
use serde_json::{Value, json};

/// In revisions, and in seconds if it has ever been in step.
fn lag(progress: &Progress) -> (i64, Option<f64>) {
    let since_ms = unix_ms().saturating_sub(progress.in_step_unix_ms);
    let seconds = (progress.in_step_unix_ms != 0).then_some(since_ms as f64 / 1000.0);
    ((progress.wanted_revision - progress.copied_revision).max(0), seconds)
}

pub(super) fn to_json(progress: Progress) -> Value {
    let (lag_revisions, lag_seconds) = lag(&progress);
    let gaps =
        progress.gaps.iter().map(|gap| json!({"first": gap.first_revision, "last": gap.last_revision}));
    json!({
        "url": progress.url, "revision": progress.copied_revision,
        "lag_revisions": lag_revisions, "lag_seconds": lag_seconds,
        "in_step_at": lag_seconds.map(|_| format_time(progress.in_step_unix_ms)),
        "problem": Some(&progress.problem).filter(|problem| !problem.is_empty()), "gaps": Vec::from_iter(gaps),
    })
}

pub(super) fn describe(label: &str, progress: &Progress) -> String {
    let url = if progress.url.is_empty() { "not reached" } else { &progress.url };
    let mut text = match lag(progress) {
        (_, None) => format!("{label:9}{url}: not in step yet\n"),
        (revisions, Some(seconds)) => {
            format!(
                "{label:9}{url}: copied to revision {}, {revisions} behind, in step {seconds:.1} s ago\n",
                progress.copied_revision
            )
        }
    };
    text.extend(
        progress
            .gaps
            .iter()
            .map(|gap| format!("{:9}lacks revisions {} to {}\n", "", gap.first_revision, gap.last_revision)),
    );
    text.extend((!progress.problem.is_empty()).then(|| format!("{:9}{}\n", "", progress.problem)));
    text
}
