//! `quorate member`.

use futures_util::StreamExt;
use quorate_client::{Code, Error, Member, Rpc};
use quorate_proto::{
    etcdserverpb::{MemberListRequest, StatusRequest},
    quoratepb::{DismissRequest, ReplaceRequest},
};
use serde_json::json;

use super::{
    Output, WriteOut,
    connection::{Connection, explain, parse_url},
    etcdctl::member_list,
};
use crate::{Failure, print};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the members, as etcdctl does
    List(member_list::Options),
    /// Make room for a new member of the same name, which starts on an empty folder
    Replace {
        /// Where the new member will be. The old one then serves until that has caught up
        #[arg(long, value_delimiter = ',')]
        peer_urls: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
    /// Remove a member, unless that would cost the quorum
    Remove(Target),
}

#[derive(clap::Args)]
pub struct Target {
    /// The member's name, or its id
    name: String,
    #[command(flatten)]
    form: WriteOut,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List(options) => member_list::run(options).await?,
        Command::Remove(Target { name, form: WriteOut { output }, connection }) => {
            let member = choose(connection, &name).await?;
            let id = format!("{:x}", call(&member, DismissRequest { name: name.clone() }).await?.id);
            print(&match output {
                Output::Simple => format!("Removed {name:?}, which was member {id}.\n"),
                Output::Json => format!("{}\n", json!({"name": name, "id": id})),
            })?;
        }
        Command::Replace { peer_urls, target: Target { name, form: WriteOut { output }, connection } } => {
            let parse = |text: &String| parse_url("--peer-urls", "http", text).map(|url| url.to_string());
            let peer_urls = peer_urls.iter().map(parse).collect::<Result<_, _>>()?;
            let member = choose(connection, &name).await?;
            let done = call(&member, ReplaceRequest { name: name.clone(), peer_urls }).await?;
            let (old, new) = (format!("{:x}", done.old_id), format!("{:x}", done.new_id));
            let fate =
                if done.old_is_removed { "has been removed" } else { "is removed once that has caught up" };
            print(&match output {
                Output::Simple => format!(
                    "Start the new {name:?} on an empty folder, with the peer URLs {} and --join={}\n\
                     It will be member {new}. The old one, {old}, {fate}.\n",
                    done.peer_urls.join(","),
                    member.url()
                ),
                Output::Json => {
                    let outcome = json!({
                        "name": name, "old_id": old, "new_id": new, "peer_urls": done.peer_urls,
                        "old_removed": done.old_is_removed,
                    });
                    format!("{outcome}\n")
                }
            })?;
        }
    }
    Ok(())
}

/// A voter. If it can be, one that has a leader, and not the one that is about to go.
async fn choose(connection: Connection, name: &str) -> Result<Member, Failure> {
    let cluster = connection.prepare().await?;
    let (mut answers, mut failures) = (cluster.answers::<MemberListRequest>(), Vec::new());
    let (mut itself, mut leaderless) = (None, None);
    while let Some(answer) = answers.next().await {
        match answer {
            Ok((member, list)) => {
                let id = list.header.unwrap_or_default().member_id;
                let is_named = list.members.iter().any(|it| it.id == id && it.name == name);
                if !member.call(StatusRequest {}).await.is_ok_and(|status| status.leader != 0) {
                    leaderless = Some(member);
                } else if is_named || format!("{id:x}") == name {
                    itself = Some(member);
                } else {
                    return Ok(member);
                }
            }
            Err(failure) => failures.push(failure),
        }
    }
    itself.or(leaderless).ok_or_else(|| failures.join("; ").into())
}

async fn call<R: Rpc>(member: &Member, request: R) -> Result<R::Response, String> {
    member.call_slow(request).await.map_err(|error| match &error {
        _ if let Some(reason) = error.own_reason() => reason.to_owned(),
        Error::Refused { code: Code::UNAVAILABLE, .. } => {
            format!(
                "{}; if a majority is lost for good, run `quorate recover`",
                explain(member.url(), &error)
            )
        }
        _ => explain(member.url(), &error),
    })
}
