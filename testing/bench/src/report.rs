//! The means of the rounds, as a table.

use crate::{
    run::{Figure, Kind, PER_SECOND, Server},
    workloads::Workload,
};

pub fn table_head(servers: &[Server]) -> String {
    let names: String = servers.iter().map(|server| format!(" {} |", server.name)).collect();
    format!("| Load | Figure |{names} Ratio to the better etcd |\n|{}", "---|".repeat(servers.len() + 3))
}

pub struct Row {
    pub workload: &'static Workload,
    is_first: bool,
    /// Its value is that of one round.
    pub figure: Figure,
    /// For each server, quorate first.
    pub means: Vec<Option<f64>>,
}

/// `figures` has those of all rounds for each server, quorate first.
pub fn rows(workload: &'static Workload, figures: &[Vec<Figure>]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for &figure in &figures[0] {
        if rows.iter().all(|row| !is_like(&row.figure, &figure)) {
            let means = figures.iter().map(|all| mean(all, &figure)).collect();
            rows.push(Row { workload, is_first: rows.is_empty(), figure, means });
        }
    }
    rows
}

fn is_like(one: &Figure, other: &Figure) -> bool {
    (one.name, one.rate) == (other.name, other.rate)
}

fn mean(figures: &[Figure], wanted: &Figure) -> Option<f64> {
    let values = Vec::from_iter(figures.iter().filter(|it| is_like(it, wanted)).map(|it| it.value));
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn show(value: Option<f64>, unit: &str) -> String {
    let Some(value) = value else { return String::new() };
    let decimals = match value {
        0.0 | 100.0.. => 0,
        ..1.0 => 2,
        _ => usize::from(value < 20.0),
    };
    format!("{value:.decimals$} {unit}").trim_end().to_owned()
}

impl Row {
    /// Above 1 is in quorate's favour.
    fn ratio(&self, servers: &[Server]) -> Option<f64> {
        let ours = self.means[0]?;
        let etcds = servers
            .iter()
            .zip(&self.means)
            .filter_map(|(server, mean)| mean.filter(|_| server.kind == Kind::Etcd));
        let ratios =
            etcds.map(|etcds| if self.figure.unit == PER_SECOND { ours / etcds } else { etcds / ours });
        ratios.filter(|ratio| ratio.is_finite()).min_by(f64::total_cmp)
    }

    pub fn line(&self, servers: &[Server]) -> String {
        let (Workload { name, about, .. }, figure) = (self.workload, self.figure);
        let load = if self.is_first { format!("`{name}`: {about}") } else { String::new() };
        let rate = figure.rate.map(|rate| format!(" at {rate} a second")).unwrap_or_default();
        let means: String =
            self.means.iter().map(|mean| format!(" {} |", show(*mean, figure.unit))).collect();
        format!("| {load} | {}{rate} |{means} {} |", figure.name, show(self.ratio(servers), ""))
    }
}
