//! `quorate history`.

use std::{ffi::OsString, os::unix::ffi::OsStringExt};

use quorate_backup::format_time;
use quorate_proto::quoratepb::{HistoryRequest, HistoryRow};
use serde_json::{Value, json};

use super::{Common, Informant, describe_requester, or_null, with_client};
use crate::{
    Failure,
    commands::{
        Output,
        text::{bytes, or_dash, printable, table},
    },
    print,
};

#[derive(clap::Args)]
pub struct Options {
    /// As the store has it, such as /registry/pods/default/web
    #[arg(id = "KEY")]
    key: OsString,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { key, common }: Options) -> Result<(), Failure> {
    let (informant, mut rows) = (Informant::find(common.connection.prepare().await?).await?, Vec::new());
    let mut request = HistoryRequest { key: key.into_vec().into(), before_revision: 0 };
    let compacted = loop {
        let page = informant.ask(request.clone()).await?;
        rows.extend(page.rows);
        match rows.last().filter(|_| page.more) {
            Some(oldest) => request.before_revision = oldest.revision,
            None => break page.compacted_revision,
        }
    };
    rows.reverse();
    if common.form.output == Output::Json {
        print(&format!("{}\n", Value::from_iter(rows.iter().map(to_json))))?;
    } else if rows.is_empty() {
        let since = if compacted > 0 {
            format!(" since the compaction at revision {compacted}")
        } else {
            String::new()
        };
        print(&format!("{} has not existed{since}\n", printable(&request.key)))?;
    } else {
        print(&table("REVISION\tTIME\tCHANGE\tSIZE\tCLIENT\tMEMBER\tLEADER", rows.iter().map(describe)))?;
    }
    Ok(())
}

fn change(row: &HistoryRow) -> &'static str {
    match row.version {
        0 if row.member.is_empty() && !row.leader.is_empty() => "expire",
        0 => "delete",
        1 => "create",
        _ => "update",
    }
}

fn time(row: &HistoryRow) -> Option<String> {
    (row.unix_ms != 0).then(|| format_time(row.unix_ms))
}

fn to_json(row: &HistoryRow) -> Value {
    let fields = json!({
        "revision": row.revision, "time": time(row), "change": change(row), "version": row.version,
        "value_bytes": row.value_bytes, "member": or_null(&row.member), "leader": or_null(&row.leader),
    });
    with_client(fields, row.client.as_ref())
}

fn describe(row: &HistoryRow) -> String {
    let cells = [
        row.revision.to_string(),
        time(row).unwrap_or("-".into()),
        change(row).into(),
        if row.version == 0 { "-".into() } else { bytes(row.value_bytes) },
        describe_requester(row.client.as_ref()).unwrap_or("-".into()),
        or_dash(&row.member),
        or_dash(&row.leader),
    ];
    cells.join("\t")
}
