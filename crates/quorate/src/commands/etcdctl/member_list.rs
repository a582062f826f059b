//! `quorate member list`.

use quorate_proto::etcdserverpb::{Member, MemberListRequest};
use serde_json::{Value, json};

use super::{
    Common, Consistency, call,
    printer::{Form, quoted},
};
use crate::{Failure, commands::text::printable};

const HEADING: [&str; 6] = ["ID", "STATUS", "NAME", "PEER ADDRS", "CLIENT ADDRS", "IS LEARNER"];

#[derive(clap::Args)]
pub struct Options {
    /// Linearizable, or serializable, which needs no quorum
    #[arg(long, value_enum, default_value = "l")]
    consistency: Consistency,
    #[command(flatten)]
    common: Common,
}

pub async fn run(Options { consistency, common }: Options) -> Result<(), Failure> {
    let (mut printer, linearizable) = (common.printer()?, consistency == Consistency::Linearizable);
    let answer = call(&common.connect().await?, MemberListRequest { linearizable }).await?;
    printer.has_hex_ids = common.connection.wants_hex()?;
    let rows = answer.members.iter().map(cells);
    match printer.form {
        Form::Protobuf => printer.protobuf(&answer),
        Form::Json => {
            let row = |it: &Member| {
                json!({
                    "ID": printer.id_json(it.id), "name": it.name, "peerURLs": it.peer_ur_ls, "clientURLs": it.client_ur_ls,
                    "isLearner": it.is_learner,
                })
            };
            printer.json(answer.header, json!({"members": Value::from_iter(answer.members.iter().map(row))}));
        }
        Form::Fields => {
            printer.header_fields(answer.header, false);
            for member in &answer.members {
                printer.id_field("ID", member.id);
                printer.field("Name", quoted(member.name.as_bytes()));
                member.peer_ur_ls.iter().for_each(|url| printer.field("PeerURL", quoted(url.as_bytes())));
                member.client_ur_ls.iter().for_each(|url| printer.field("ClientURL", quoted(url.as_bytes())));
                printer.field("IsLearner", member.is_learner);
                printer.line("");
            }
        }
        Form::Simple => rows.for_each(|row| printer.line(row.join(", "))),
        Form::Table => printer.line(boxed(&Vec::from_iter(rows))),
    }
    printer.finish()
}

fn cells(member: &Member) -> [String; 6] {
    let status = if member.name.is_empty() { "unstarted" } else { "started" };
    let (peers, clients) = (member.peer_ur_ls.join(","), member.client_ur_ls.join(","));
    [&format!("{:x}", member.id), status, &member.name, &peers, &clients, &member.is_learner.to_string()]
        .map(printable)
}

fn boxed(rows: &[[String; 6]]) -> String {
    let width =
        |at: usize| rows.iter().map(|row| row[at].chars().count()).fold(HEADING[at].len(), usize::max);
    let line = |edge: &str, cell: &dyn Fn(usize, usize) -> String| {
        format!("{edge}{}{edge}", Vec::from_iter((0..HEADING.len()).map(|at| cell(at, width(at)))).join(edge))
    };
    let rule = line("+", &|_, width| "-".repeat(width + 2));
    let body = rows.iter().map(|row| line("|", &|at, width| format!(" {:>width$} ", row[at])) + "\n");
    format!(
        "{rule}\n{}\n{rule}\n{}{rule}",
        line("|", &|at, width| format!(" {:^width$} ", HEADING[at])),
        String::from_iter(body)
    )
}
