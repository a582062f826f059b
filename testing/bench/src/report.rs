//! The means of the rounds, as a table and as a plot.

use std::fmt::Write;

use crate::{
    run::{Figure, PER_SECOND},
    workloads::Workload,
};

pub const TABLE_HEAD: &str = "| Load | Figure | quorate | etcd | Ratio |\n|---|---|---|---|---|";

pub struct Row {
    workload: &'static Workload,
    is_first: bool,
    name: &'static str,
    unit: &'static str,
    ours: Option<f64>,
    etcds: Option<f64>,
}

pub fn rows(workload: &'static Workload, ours: &[Figure], etcds: &[Figure]) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    for &Figure { name, unit, .. } in ours {
        if rows.iter().all(|row| row.name != name) {
            let (ours, etcds) = (mean(ours, name), mean(etcds, name));
            rows.push(Row { workload, is_first: rows.is_empty(), name, unit, ours, etcds });
        }
    }
    rows
}

fn mean(figures: &[Figure], name: &str) -> Option<f64> {
    let values: Vec<f64> =
        figures.iter().filter(|figure| figure.name == name).map(|figure| figure.value).collect();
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
    fn ratio(&self) -> Option<f64> {
        let (ours, etcds) = (self.ours?, self.etcds?);
        Some(if self.unit == PER_SECOND { ours / etcds } else { etcds / ours })
            .filter(|ratio| ratio.is_finite())
    }

    pub fn line(&self) -> String {
        let Workload { name, about, .. } = self.workload;
        let load = if self.is_first { format!("`{name}`: {about}") } else { String::new() };
        let (ours, etcds) = (show(self.ours, self.unit), show(self.etcds, self.unit));
        format!("| {load} | {} | {ours} | {etcds} | {} |", self.name, show(self.ratio(), ""))
    }
}

/// An SVG with a bar for each ratio, on a logarithmic axis that starts at etcd.
pub fn plot(rows: &[Row]) -> String {
    const WIDTH: f64 = 900.0;
    const EQUAL_AT: f64 = 450.0;
    const DECADE: f64 = 190.0;
    const TOP: usize = 52;
    const STEP: usize = 18;
    let bars: Vec<(&Row, f64)> = rows.iter().filter_map(|row| Some((row, row.ratio()?))).collect();
    let bottom = TOP + STEP * bars.len();
    let place = |ratio: f64| (EQUAL_AT + DECADE * ratio.clamp(0.5, 100.0).log10()).round();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='8' y='20' font-size='15' font-weight='bold'>How many times better than etcd</text>\n",
        bottom + 8
    );
    let mut draw = |element: String| writeln!(svg, "{element}").expect("a string takes any text");
    for ratio in [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0] {
        let x = place(ratio);
        draw(format!("<path d='M{x} {TOP}V{bottom}' stroke='#ccc'/>"));
        draw(format!("<text x='{x}' y='{}' text-anchor='middle' fill='#555'>{ratio}×</text>", TOP - 6));
    }
    for (at, &(row, ratio)) in bars.iter().enumerate() {
        let (y, end) = (TOP + STEP * at, place(ratio));
        let (baseline, colour) = (y + 13, if ratio < 1.0 { "#c0504d" } else { "#2b6cb0" });
        if at == 0 || bars[at - 1].0.workload.name != row.workload.name {
            draw(format!("<text x='8' y='{baseline}' font-weight='bold'>{}</text>", row.workload.name));
        }
        draw(format!("<text x='115' y='{baseline}'>{}</text>", row.name));
        let (left, width) = (end.min(EQUAL_AT), (end - EQUAL_AT).abs());
        draw(format!("<rect x='{left}' y='{}' width='{width}' height='12' fill='{colour}'/>", y + 3));
        draw(format!("<text x='{}' y='{baseline}'>{}×</text>", left + width + 4.0, show(Some(ratio), "")));
    }
    svg + "</svg>\n"
}
