//! `quorate top`.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use quorate_proto::quoratepb::{GroupUsage, SlowWatcher, UsageRequest};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Common, Informant, describe_requester, describe_span, span_to_json, trace::Tracer, with_client};
use crate::{
    Failure,
    commands::{
        Output,
        text::{bytes, printable, table},
    },
    print,
};

#[derive(clap::Args)]
pub struct Options {
    /// For how long to count requests
    #[arg(long, default_value = "2", value_parser = clap::value_parser!(u32).range(1..=3600))]
    seconds: u32,
    /// The most rows of each table
    #[arg(long, default_value = "10")]
    rows: usize,
    /// Show the folders and keys just below this prefix, in place of the groups
    #[arg(long, default_value = "")]
    prefix: String,
    #[command(flatten)]
    common: Common,
}

#[derive(Default)]
struct Traffic {
    reads: u64,
    writes: u64,
    sent_bytes: u64,
}

pub async fn run(Options { seconds, rows, prefix, common }: Options) -> Result<(), Failure> {
    let informant = Informant::find(common.connection.prepare().await?).await?;
    let (mut busiest, per_second) = count(&informant, Duration::from_secs(seconds.into())).await?;
    let mut usage = informant.ask(UsageRequest { prefix: prefix.into() }).await?;
    busiest.truncate(rows);
    let unlisted = usage.groups.split_off(usage.groups.len().min(rows));
    let sum = |of: fn(&GroupUsage) -> u64| unlisted.iter().map(of).sum::<u64>();
    let rest = GroupUsage {
        group: "(the rest)".into(),
        keys: sum(|it| it.keys),
        bytes: sum(|it| it.bytes),
        history_bytes: sum(|it| it.history_bytes),
        ..GroupUsage::default()
    };
    usage.watchers.truncate(rows);
    let rates = busiest
        .iter()
        .map(|(group, it)| (group, [it.reads, it.writes, it.sent_bytes].map(|it| it as f64 * per_second)));
    if common.form.output == Output::Json {
        let busy = |(group, [reads, writes, sent]): (_, [f64; 3])| json!({"group": group, "reads_per_second": reads, "writes_per_second": writes, "sent_bytes_per_second": sent});
        let large = |it: &GroupUsage| json!({"group": it.group, "keys": it.keys, "bytes": it.bytes, "history_bytes": it.history_bytes});
        let slow = |it: &SlowWatcher| {
            let keys = it.keys.as_ref().map(span_to_json);
            with_client(
                json!({"member": it.member, "keys": keys, "lag_revisions": it.behind_revisions}),
                it.client.as_ref(),
            )
        };
        let all = json!({
            "busiest": Value::from_iter(rates.map(busy)), "largest": Value::from_iter(usage.groups.iter().map(large)),
            "rest": large(&rest), "other_bytes": usage.other_bytes,
            "slowest_watchers": Value::from_iter(usage.watchers.iter().map(slow)),
        });
        print(&format!("{all}\n"))?;
        return Ok(());
    }
    let busy = rates.map(|(group, [reads, writes, sent])| {
        format!("{}\t{reads:.1}\t{writes:.1}\t{}", printable(group), bytes(sent as u64))
    });
    let large = (usage.groups.iter().chain((!unlisted.is_empty()).then_some(&rest)))
        .map(|it| {
            format!("{}\t{}\t{}\t{}", printable(&it.group), it.keys, bytes(it.bytes), bytes(it.history_bytes))
        })
        .chain(
            (usage.other_bytes > 0 && !usage.groups.is_empty())
                .then(|| format!("(overhead)\t-\t{}\t-", bytes(usage.other_bytes))),
        );
    let slow = usage.watchers.iter().map(|it| {
        let (keys, client) = (it.keys.as_ref().map(describe_span), describe_requester(it.client.as_ref()));
        let [keys, client] = [keys, client].map(|cell| cell.unwrap_or("-".into()));
        format!("{keys}\t{client}\t{}\t{}", printable(&it.member), it.behind_revisions)
    });
    let parts = [
        (table("BUSIEST\tREADS/S\tWRITES/S\tSENT/S", busy), "no requests for keys\n"),
        (table("LARGEST\tKEYS\tSIZE\tHISTORY", large), "no keys\n"),
        (table("SLOWEST WATCHERS\tCLIENT\tON\tREVISIONS BEHIND", slow), "no watcher is behind\n"),
    ];
    print(&parts.map(|(table, nothing)| if table.is_empty() { nothing.into() } else { table }).join("\n"))?;
    Ok(())
}

/// The busiest first, and what turns a count into a rate. Missed requests are taken to be like the others.
async fn count(informant: &Informant, span: Duration) -> Result<(Vec<(String, Traffic)>, f64), Failure> {
    let (mut tracer, mut groups) =
        (Tracer::start(informant, Vec::new()).await?, BTreeMap::<_, Traffic>::new());
    let (began, mut seen, mut missed) = (Instant::now(), 0, 0);
    while began.elapsed() < span {
        let drawn = tracer.next().await?;
        (seen, missed) = (seen + drawn.requests.len() as u64, missed + drawn.missed);
        for request in drawn.requests.into_iter().filter(|request| !request.group.is_empty()) {
            let traffic = groups.entry(request.group).or_default();
            *(if request.is_write { &mut traffic.writes } else { &mut traffic.reads }) += 1;
            traffic.sent_bytes += request.response_bytes;
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, traffic)| Reverse(traffic.reads + traffic.writes));
    Ok((groups, (seen + missed) as f64 / seen.max(1) as f64 / began.elapsed().as_secs_f64()))
}
