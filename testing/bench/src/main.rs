//! Measures quorate beside etcd, in one run. See docs/reference/performance.md.

mod load;
mod plot;
mod report;
mod run;
mod usage;
mod workloads;

use std::{fs, path::PathBuf, sync::Arc};

use clap::{Parser, builder::PossibleValuesParser};
use futures_util::future::join_all;
use run::{Kind, Run, Server, Setup};
use workloads::{WORKLOADS, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs workloads on quorate, etcd and kine in alternating rounds, and prints the means as a table.
///
/// Data goes under $TMPDIR, which should be on a real disk with 25 GB free.
#[derive(Parser)]
struct Arguments {
    #[arg(long)]
    quorate: PathBuf,
    /// Once for each release. It is shown by the name of its folder
    #[arg(long)]
    etcd: Vec<PathBuf>,
    #[arg(long)]
    kine: Option<PathBuf>,
    #[arg(long)]
    kube_apiserver: PathBuf,
    /// Draws the steady loads in this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
    /// Multiplies the numbers of keys and calls, for a quick look
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// By default, all
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|workload| workload.name)))]
    workloads: Vec<String>,
}

impl Arguments {
    fn servers(&self) -> Vec<Server> {
        let server = |name: &str, kind, program: &PathBuf| Server {
            name: name.into(),
            kind,
            program: program.clone(),
        };
        let etcd = |program: &PathBuf| {
            let folder = program.parent().and_then(|folder| folder.file_name()).unwrap_or_default();
            server(&folder.to_string_lossy().replace('-', " "), Kind::Etcd, program)
        };
        let kine = self.kine.iter().map(|program| server("kine", Kind::Kine, program));
        [server("quorate", Kind::Quorate, &self.quorate)]
            .into_iter()
            .chain(self.etcd.iter().map(etcd))
            .chain(kine)
            .collect()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments = Arguments::parse();
    let is_wanted = |workload: &&Workload| {
        arguments.workloads.is_empty() || arguments.workloads.iter().any(|name| name == workload.name)
    };
    if arguments.scale != 1.0 {
        println!("At {} times the sizes that are named:\n", arguments.scale);
    }
    let servers = arguments.servers();
    println!("{}", report::table_head(&servers));
    let mut all_rows = Vec::new();
    for workload in WORKLOADS.iter().filter(is_wanted) {
        let turns = Arc::default();
        let play = async |server: &Server| {
            if !workload.runs_on(server.kind) {
                return Vec::new();
            }
            let setup = Setup {
                server: server.clone(),
                quorate: arguments.quorate.clone(),
                kube_apiserver: arguments.kube_apiserver.clone(),
                scale: arguments.scale,
            };
            Run::play(
                format!("{} on {}", workload.name, server.name),
                setup,
                Arc::clone(&turns),
                workload.play,
            )
            .await
        };
        let rows = report::rows(workload, &join_all(servers.iter().map(play)).await);
        rows.iter().for_each(|row| println!("{}", row.line(&servers)));
        all_rows.extend(rows);
    }
    if let Some(path) = &arguments.plot {
        fs::write(path, plot::plot(&all_rows, &servers))
            .unwrap_or_else(|error| panic!("cannot write {path:?}: {error}"));
    }
}
