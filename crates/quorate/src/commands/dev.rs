//! `quorate dev`: a cluster of real member processes on loopback.

use std::{io, path::PathBuf, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::{Failure, signals};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PROBE_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// The number of members
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=9))]
    size: u16,
    /// Where the data is kept from one run to the next
    #[arg(long, default_value = "dev.quorate")]
    data_dir: PathBuf,
    /// The first client port. Each member takes two: one for clients, the next for peers
    #[arg(long, default_value_t = 2379, value_parser = clap::value_parser!(u16).range(1..=65500))]
    port: u16,
}

impl Options {
    fn client_ports(&self) -> impl Iterator<Item = u16> {
        (self.port..).step_by(2).take(self.size.into())
    }

    fn start_member(&self, number: usize, port: u16) -> io::Result<Child> {
        let founders =
            (1..).zip(self.client_ports()).map(|(number, port)| format!("m{number}={}", url(port + 1)));
        let mut command = Command::new(std::env::current_exe()?);
        // A variable beside its flag would be an error.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ETCD_"))
        {
            command.env_remove(name);
        }
        // Another size or port is another cluster.
        let folder = self.data_dir.join(format!("size-{}-port-{}/m{number}", self.size, self.port));
        command.arg("--data-dir").arg(folder).args([
            format!("--name=m{number}"),
            format!("--listen-client-urls={}", url(port)),
            format!("--advertise-client-urls={}", url(port)),
            format!("--listen-peer-urls={}", url(port + 1)),
            format!("--initial-advertise-peer-urls={}", url(port + 1)),
            format!("--initial-cluster={}", founders.collect::<Vec<_>>().join(",")),
        ]);
        command
            .args(["--log-level=error", "--log-format=console"])
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
    }
}

fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}")
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let terminated = signals::termination()?;
    let members = (1..).zip(options.client_ports()).map(|(number, port)| options.start_member(number, port));
    let mut members: Vec<Child> = members.collect::<Result<_, _>>()?;
    let outcome = tokio::select! {
        biased;
        () = terminated => Ok(()),
        ended = supervise(&options, &mut members) => ended,
    };
    for pid in members.iter().filter_map(|member| Pid::from_raw(member.id()?.try_into().ok()?)) {
        kill_process(pid, Signal::TERM).ok();
    }
    for member in &mut members {
        member.wait().await?;
    }
    outcome
}

/// Once the cluster is up, a member may be killed to see what happens: the others go on.
async fn supervise(options: &Options, members: &mut [Child]) -> Result<(), Failure> {
    for port in options.client_ports() {
        loop {
            sleep(POLL_INTERVAL).await;
            let ready = matches!(timeout(PROBE_TIME, is_ready(port)).await, Ok(Ok(true)));
            for (number, member) in (1..).zip(members.iter_mut()) {
                if member.try_wait()?.is_some() {
                    return Err(format!("member m{number} did not start; its reason is above").into());
                }
            }
            if ready {
                break;
            }
        }
    }
    for ((number, port), member) in (1..).zip(options.client_ports()).zip(members.iter()) {
        eprintln!("m{number} serves {} as process {}", url(port), member.id().unwrap_or_default());
    }
    crate::print(&format!(
        "ETCDCTL_ENDPOINTS={}\n",
        options.client_ports().map(url).collect::<Vec<_>>().join(",")
    ))?;
    for member in members {
        member.wait().await?;
    }
    Err("every member has stopped".into())
}

async fn is_ready(port: u16) -> io::Result<bool> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n").await?;
    let mut status_line = [0; 12];
    stream.read_exact(&mut status_line).await?;
    Ok(status_line.ends_with(b" 200"))
}
