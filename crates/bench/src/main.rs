//! Measures quorate beside etcd, in one run. See docs/performance.md.

mod load;
mod run;
mod usage;
mod workloads;

use std::{path::PathBuf, sync::Arc};

use clap::{Parser, builder::PossibleValuesParser};
use run::{Figure, PER_SECOND, Run};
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
    println!("| Load | Figure | quorate | etcd | Ratio |\n|---|---|---|---|---|");
    for workload in WORKLOADS.iter().filter(is_wanted) {
        let turns = Arc::default();
        let play = |name: &str, server: &PathBuf| {
            Run::play(
                format!("{} on {name}", workload.name),
                server.clone(),
                arguments.scale,
                Arc::clone(&turns),
                workload.play,
            )
        };
        let (ours, etcds) = tokio::join!(play("quorate", &arguments.quorate), async {
            if workload.is_compared { play("etcd", &arguments.etcd).await } else { Vec::new() }
        });
        print_rows(workload, &ours, &etcds);
    }
}

/// A ratio above 1 is in quorate's favour.
fn print_rows(workload: &Workload, ours: &[Figure], etcds: &[Figure]) {
    let firsts = ours
        .iter()
        .enumerate()
        .filter(|(at, figure)| ours[..*at].iter().all(|earlier| earlier.name != figure.name));
    for (at, Figure { name, unit, .. }) in firsts {
        let mean = |figures: &[Figure]| {
            let values: Vec<f64> =
                figures.iter().filter(|figure| figure.name == *name).map(|figure| figure.value).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let (ours, etcds) = (mean(ours), mean(etcds));
        let ratio = ours
            .zip(etcds)
            .map(|(ours, etcds)| if *unit == PER_SECOND { ours / etcds } else { etcds / ours });
        let show = |value: Option<f64>, unit: &str| match value.filter(|value| value.is_finite()) {
            Some(value) => format!("{value:.*} {unit}", if value < 10.0 && value != 0.0 { 2 } else { 0 })
                .trim_end()
                .to_owned(),
            None => String::new(),
        };
        let load = if at == 0 { format!("`{}`: {}", workload.name, workload.about) } else { String::new() };
        println!("| {load} | {name} | {} | {} | {} |", show(ours, unit), show(etcds, unit), show(ratio, ""));
    }
}
