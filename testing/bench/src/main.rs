//! Measures quorate beside etcd, in one run. See docs/performance.md.

mod load;
mod report;
mod run;
mod usage;
mod workloads;

use std::{fs, path::PathBuf, sync::Arc};

use clap::{Parser, builder::PossibleValuesParser};
use run::{Run, Setup};
use workloads::{WORKLOADS, Workload};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs workloads on quorate and on etcd in alternating rounds, and prints the means as a table.
///
/// Data goes under $TMPDIR, which should be on a real disk with 25 GB free.
#[derive(Parser)]
struct Arguments {
    #[arg(long)]
    quorate: PathBuf,
    #[arg(long)]
    etcd: PathBuf,
    #[arg(long)]
    kube_apiserver: PathBuf,
    /// Draws the ratios in this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
    /// Multiplies the numbers of keys and calls, for a quick look
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// By default, all
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().map(|workload| workload.name)))]
    workloads: Vec<String>,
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
    println!("{}", report::TABLE_HEAD);
    let mut all_rows = Vec::new();
    for workload in WORKLOADS.iter().filter(is_wanted) {
        let turns = Arc::default();
        let play = |name: &str, server: &PathBuf| {
            Run::play(
                format!("{} on {name}", workload.name),
                Setup {
                    server: server.clone(),
                    quorate: arguments.quorate.clone(),
                    kube_apiserver: arguments.kube_apiserver.clone(),
                    scale: arguments.scale,
                },
                Arc::clone(&turns),
                workload.play,
            )
        };
        let (ours, etcds) = tokio::join!(play("quorate", &arguments.quorate), async {
            if workload.is_compared { play("etcd", &arguments.etcd).await } else { Vec::new() }
        });
        let rows = report::rows(workload, &ours, &etcds);
        rows.iter().for_each(|row| println!("{}", row.line()));
        all_rows.extend(rows);
    }
    if let Some(path) = &arguments.plot {
        fs::write(path, report::plot(&all_rows))
            .unwrap_or_else(|error| panic!("cannot write {path:?}: {error}"));
    }
}
