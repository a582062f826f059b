//! `quorate rewind`.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use quorate_backup::format_time;
use quorate_client::Member;
use quorate_proto::etcdserverpb::{RangeRequest, ResponseHeader};
use quorate_rewind::{Action, Error, Notice, Outcome, Plan, Scope, Source, Span, Step};

use super::{
    connection::{Connection, explain},
    past::Past,
    text::printable,
};
use crate::{Failure, print};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("keys").required(true))]
pub struct Options {
    /// All keys that begin so
    #[arg(long, group = "keys")]
    prefix: Option<OsString>,
    /// A Kubernetes namespace, with all that is in it
    #[arg(long, short = 'n', group = "keys", value_parser = namespace)]
    namespace: Option<String>,
    /// As kube-apiserver has it
    #[arg(long, default_value = "/registry")]
    etcd_prefix: String,
    #[command(flatten)]
    past: Past,
    /// Carry the plan out. Without this, it is only printed
    #[arg(long)]
    apply: bool,
    /// The revision of a plan that was printed earlier. Keys that have changed since are left alone
    #[arg(long, value_name = "REVISION", value_parser = clap::value_parser!(i64).range(1..))]
    planned_at: Option<i64>,
    #[command(flatten)]
    connection: Connection,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_valid.then(|| text.into()).ok_or("a namespace's name has only small letters, digits and hyphens")
}

pub async fn run(options: Options) -> Result<(), Failure> {
    if !options.past.is_given() {
        return Err(
            "give --revision, --time or --from; `quorate history KEY` shows when a key has changed".into()
        );
    }
    let scope = match options.namespace.clone() {
        Some(namespace) => Scope::of_namespace(namespace, &options.etcd_prefix),
        None => Scope::of_span(
            Span::prefix(options.prefix.as_deref().unwrap_or_default().as_bytes()),
            &options.etcd_prefix,
        ),
    };
    let member = &options.connection.prepare().await?.any().await?;
    // Before the backup is read, so that a mistake in the connection's flags shows at once.
    present(member, &scope).await?;
    let excerpt = options.past.excerpt(&scope).await?;
    let (past, revision) = match &excerpt {
        Some(excerpt) => (Source::Excerpt(excerpt), excerpt.revision.0),
        None => {
            let revision = options.past.revision_in(member).await?;
            (Source::Cluster { member, revision }, revision)
        }
    };
    let now = present(member, &scope).await?;
    let planned_at = options.planned_at.unwrap_or(now.revision);
    if excerpt.as_ref().is_some_and(|it| ![0, now.cluster_id].contains(&it.cluster_id)) {
        let doubt = "--from has another cluster's id, so it may be the wrong backup";
        if options.apply && options.planned_at.is_none() {
            return Err(format!("{doubt}; read the plan first, without --apply").into());
        }
        print(&format!("Beware: {doubt}.\n"))?;
    }
    let when = excerpt.as_ref().and_then(|it| it.unix_ms).map(|it| format!(", of {}", format_time(it)));
    print(&format!("From revision {planned_at} back to revision {revision}{}:\n", when.unwrap_or_default()))?;

    let describe = |error| match error {
        Error::Compacted(at) if at == revision && excerpt.is_none() => {
            format!("{error}; add --from with a backup or a snapshot file")
        }
        Error::Compacted(_) => format!("{error}; make a new plan, without --planned-at"),
        Error::Call(error) => explain(member.url(), &error),
        error => error.to_string(),
    };
    let mut tally = Tally::default();
    let plan = Plan::make(member, &scope, &past, planned_at, &mut |step, notice| tally.show(step, notice))
        .await
        .map_err(describe)?;
    print(&tally.summary())?;
    if tally.steps() == 0 {
        return Ok(());
    }
    if !options.apply {
        return print(&format!(
            "Nothing has been changed. To do just this, add --apply --planned-at={planned_at}\n"
        ));
    }
    plan.check_permission().await.map_err(describe)?;
    // First, since it is needed most where the rest is cut short.
    print(&format!(
        "To undo this, rewind the same keys to --revision={planned_at} before that is compacted, or later from a backup.\n"
    ))?;
    let applied = plan.apply(&mut |step, reason| show("leave", step, Some(reason))).await;
    let Outcome { written, already_done, left_out } = applied.map_err(|error| {
        format!("{}; to finish, run this again with --planned-at={planned_at}", describe(error))
    })?;
    print(&format!(
        "Done: {written} written, {already_done} found as wanted, {} left out.\n",
        left_out + tally.left_out
    ))
}

async fn present(member: &Member, scope: &Scope) -> Result<ResponseHeader, String> {
    let answer = member
        .call(RangeRequest { key: scope.span.key.clone(), count_only: true, ..Default::default() })
        .await;
    Ok(answer.map_err(|error| explain(member.url(), &error))?.header.unwrap_or_default())
}

#[derive(Default)]
struct Tally {
    creations: u64,
    changes: u64,
    deletions: u64,
    left_out: u64,
    has_objects: bool,
}

impl Tally {
    fn show(&mut self, step: &Step, notice: Option<Notice>) {
        let (verb, count) = match step.action() {
            _ if matches!(notice, Some(Notice::LeftOut(_))) => ("leave", &mut self.left_out),
            Action::Create => ("create", &mut self.creations),
            Action::Change => ("change", &mut self.changes),
            Action::Delete => ("delete", &mut self.deletions),
        };
        *count += 1;
        self.has_objects |= step.kind.is_some();
        show(verb, step, notice.as_ref().map(|(Notice::LeftOut(text) | Notice::Warning(text))| &text[..]));
    }

    fn steps(&self) -> u64 {
        self.creations + self.changes + self.deletions
    }

    fn summary(&self) -> String {
        let Self { creations, changes, deletions, left_out, has_objects } = self;
        if self.steps() + left_out == 0 {
            return "There is nothing to do: those keys are as they were then.\n".into();
        }
        let limits = "Only objects come back: not what a deleted volume held, nor anything that was removed outside the cluster.\n";
        format!(
            "{creations} to create, {changes} to change, {deletions} to delete, {left_out} left out.\n{}",
            if *has_objects { limits } else { "" }
        )
    }
}

/// A reader that has gone is no reason to stop halfway.
fn show(verb: &str, step: &Step, remark: Option<&str>) {
    let what = match step.kind.as_ref().zip(step.name.as_ref()) {
        Some((kind, name)) => printable(format!("{kind} {name}")),
        None => printable(&step.key),
    };
    print(&format!(
        "  {verb:6}  {what}{}\n",
        remark.map(|it| format!(": {}", printable(it))).unwrap_or_default()
    ))
    .ok();
}
