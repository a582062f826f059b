//! `quorate backup list` and `quorate backup verify`.

use std::path::PathBuf;

use indicatif::HumanBytes;
use quorate_backup::{History, Key, Span, Vault, Verdict, format_time, verify};
use serde_json::{Value, json};

use super::{Output, WriteOut, meter::Bar};
use crate::{Failure, print};

const SHOWN_PROBLEMS: usize = 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show which revisions and times can be restored
    List {
        /// As --backup-to had it
        url: String,
        #[command(flatten)]
        form: WriteOut,
    },
    /// Read and check every object
    Verify {
        /// As --backup-to had it
        url: String,
        /// The secret that the backup was encrypted with
        #[arg(long)]
        backup_key_file: Option<PathBuf>,
    },
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List { url, form: WriteOut { output } } => {
            let histories = Vault::open(&url, None)?.histories().await?;
            print(&match output {
                Output::Simple => histories.iter().map(describe).collect(),
                Output::Json => format!("{}\n", Value::from_iter(histories.iter().map(to_json))),
            })?;
            Ok(())
        }
        Command::Verify { url, backup_key_file } => {
            verify_all(&Vault::open(&url, backup_key_file.as_deref().map(Key::read).transpose()?)?).await
        }
    }
}

async fn verify_all(vault: &Vault) -> Result<(), Failure> {
    let (mut failed, mut checked, mut left_out) = (0, 0, 0);
    for history in vault.histories().await? {
        let Verdict { problems, unchecked } = verify(vault, &history, &Bar::new()).await?;
        let mut text = describe(&history);
        text.extend(problems.iter().take(SHOWN_PROBLEMS).map(|problem| format!("  {problem}\n")));
        text.extend(
            (unchecked > 0)
                .then(|| format!("  {unchecked} objects need another key, or none, and were not read\n")),
        );
        print(&text)?;
        (failed, left_out) = (failed + problems.len(), left_out + unchecked);
        checked += history.snapshots.len() + history.changes.len() - unchecked;
    }
    for object in vault.control_planes().await?.into_iter().filter(|it| vault.has_key_of(*it)) {
        let read = vault.read_control_plane(object).await;
        let verdict = read.as_ref().map_or_else(ToString::to_string, |_| "sound".into());
        print(&format!(
            "the control plane's keys and configuration of {}: {verdict}\n",
            format_time(object.unix_ms)
        ))?;
        failed += usize::from(read.is_err());
    }
    if failed > 0 {
        let remedy = "remove damaged objects, and the leader ships again what it still can";
        return Err(format!("the backup has failed {failed} checks; {remedy}").into());
    }
    if checked == 0 {
        return Err("no object could be read; give the --backup-key-file that the cluster has, if any".into());
    }
    print(if left_out == 0 {
        "Every object is sound.\n"
    } else {
        "The objects that were read are sound.\n"
    })?;
    Ok(())
}

fn bytes(history: &History) -> u64 {
    history.snapshots.iter().chain(&history.changes).map(|object| object.bytes).sum()
}

fn describe(history: &History) -> String {
    let (id, snapshots, changes) = (history.id, history.snapshots.len(), history.changes.len());
    let spans = history.spans().into_iter().map(|span| {
        let (from, to) = (format_time(span.first_unix_ms), format_time(span.last_unix_ms));
        let (first, last, lock) =
            (span.first_revision, span.last_revision, if span.is_encrypted { ", encrypted" } else { "" });
        (first, format!("  revisions {first} to {last}, from {from} to {to}{lock}\n"))
    });
    let gaps = history.gaps().into_iter();
    let gaps = gaps.map(|gap| {
        (
            gap.first_revision,
            format!("  a gap from revision {} to {}\n", gap.first_revision, gap.last_revision),
        )
    });
    let mut lines: Vec<(i64, String)> = spans.chain(gaps).collect();
    lines.sort();
    let size = HumanBytes(bytes(history));
    let head = format!("history {id:016x}: {snapshots} snapshots and {changes} objects of changes, {size}\n");
    lines.into_iter().fold(head, |text, (_, line)| text + &line)
}

fn to_json(history: &History) -> Value {
    let span = |span: Span| {
        json!({
            "first": span.first_revision, "last": span.last_revision, "encrypted": span.is_encrypted,
            "from": format_time(span.first_unix_ms), "to": format_time(span.last_unix_ms),
        })
    };
    let gaps =
        history.gaps().into_iter().map(|gap| json!({"first": gap.first_revision, "last": gap.last_revision}));
    json!({
        "history": format!("{:016x}", history.id), "snapshots": history.snapshots.len(),
        "changes": history.changes.len(), "bytes": bytes(history),
        "spans": Vec::from_iter(history.spans().into_iter().map(span)), "gaps": Vec::from_iter(gaps),
    })
}
