//! `quorate trace`.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, time::Duration};

use quorate_backup::format_time;
use quorate_proto::quoratepb::{TraceRequest, TraceResponse, TracedRequest};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Common, Informant, describe_requester, describe_span, or_null, span_to_json, with_client};
use crate::{
    Failure,
    commands::{
        Output,
        text::{millis, printable},
    },
    output::print_while_read,
    signals,
};

const INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Options {
    /// Only requests for keys that begin so
    #[arg(long, default_value = "", hide_default_value = true)]
    prefix: OsString,
    #[command(flatten)]
    common: Common,
}

/// Draws each request once.
pub(super) struct Tracer<'a> {
    informant: &'a Informant,
    request: TraceRequest,
}

impl<'a> Tracer<'a> {
    /// Returns once the members record.
    pub(super) async fn start(informant: &'a Informant, prefix: Vec<u8>) -> Result<Self, Failure> {
        let request = TraceRequest { prefix: prefix.into(), cursors: Vec::new() };
        let cursors = informant.ask(request.clone()).await?.cursors;
        Ok(Self { informant, request: TraceRequest { cursors, ..request } })
    }

    pub(super) async fn next(&mut self) -> Result<TraceResponse, Failure> {
        sleep(INTERVAL).await;
        let response = self.informant.ask(self.request.clone()).await?;
        self.request.cursors.clone_from(&response.cursors);
        Ok(response)
    }
}

pub async fn run(Options { prefix, common }: Options) -> Result<(), Failure> {
    let mut stop = std::pin::pin!(signals::termination()?);
    let informant = Informant::find(common.connection.prepare().await?).await?;
    let (mut tracer, mut silent) = (Tracer::start(&informant, prefix.into_vec()).await?, Vec::new());
    eprintln!("tracing until interrupted");
    loop {
        let TraceResponse { requests, missed, silent_members, .. } = tokio::select! {
            next = tracer.next() => next?,
            () = &mut stop => return Ok(()),
        };
        let line =
            |it| if common.form.output == Output::Json { format!("{}\n", to_json(it)) } else { describe(it) };
        if !print_while_read(&String::from_iter(requests.iter().map(line)))? {
            return Ok(());
        }
        if missed > 0 {
            eprintln!("missed {missed} requests, which came too fast; a longer --prefix may help");
        }
        for name in silent_members.iter().filter(|name| !silent.contains(*name)) {
            eprintln!("{} does not answer, so its requests are not shown", printable(name));
        }
        silent = silent_members;
    }
}

fn to_json(it: &TracedRequest) -> Value {
    let fields = json!({
        "time": format_time(it.unix_us / 1000), "method": it.method, "write": it.is_write,
        "key": it.keys.first().map(|span| String::from_utf8_lossy(&span.key)),
        "keys": Vec::from_iter(it.keys.iter().map(span_to_json)), "revision": (it.revision > 0).then_some(it.revision),
        "member": it.member, "leader": or_null(&it.leader), "route": if it.is_forwarded { "forwarded" } else { "local" },
        "receive_ms": it.receive_us as f64 / 1e3, "quorum_ms": it.quorum_us as f64 / 1e3, "local_ms": it.local_us as f64 / 1e3,
        "response_bytes": it.response_bytes, "error": or_null(&it.error),
    });
    with_client(fields, it.client.as_ref())
}

fn describe(it: &TracedRequest) -> String {
    let route = match (it.is_forwarded, it.leader.is_empty()) {
        (true, _) => format!("forwarded to {}", printable(&it.leader)),
        (false, false) => "local, as leader".into(),
        (false, true) => "local".into(),
    };
    let mut what =
        Vec::from_iter([printable(&it.method)].into_iter().chain(it.keys.iter().map(describe_span)));
    what.extend((it.revision > 0).then(|| format!("-> revision {}", it.revision)));
    what.extend((!it.error.is_empty()).then(|| format!("-> {}", printable(&it.error))));
    let [receive, quorum, local] =
        [it.receive_us, it.quorum_us, it.local_us].map(|micros| micros as f64 / 1e3);
    format!(
        "{}  {}  {} ({route})  {} (receive {receive:.1}, quorum {quorum:.1}, local {local:.1})  {}\n",
        format_time(it.unix_us / 1000).rsplit('T').next().unwrap_or_default(),
        describe_requester(it.client.as_ref()).unwrap_or("unix".into()),
        printable(&it.member),
        millis(it.receive_us + it.quorum_us + it.local_us),
        what.join(" "),
    )
}
