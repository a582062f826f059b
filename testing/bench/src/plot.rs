//! The 99th percentile and the CPU against the rate, as an SVG with a pair of panels for each steady load.

use crate::{report::Row, run::Server};

const FIGURES: [&str; 2] = ["99th percentile", "CPU a call"];
const COLOURS: [&str; 4] = ["#2b6cb0", "#c0504d", "#b7791f", "#555555"];
const PANEL: (f64, f64) = (450.0, 240.0);
/// The part of a panel between its axes: left, top, width and height.
const AREA: (f64, f64, f64, f64) = (60.0, 30.0, 360.0, 165.0);
const LEGEND_HEIGHT: f64 = 30.0;

pub fn plot(rows: &[Row], servers: &[Server]) -> String {
    let steady: Vec<&Row> = rows.iter().filter(|row| row.figure.rate.is_some()).collect();
    let loads: Vec<&[&Row]> = steady.chunk_by(|one, next| one.workload.name == next.workload.name).collect();
    let mut svg = vec![format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>",
        2.0 * PANEL.0,
        LEGEND_HEIGHT + PANEL.1 * loads.len() as f64
    )];
    for (at, (server, colour)) in servers.iter().zip(COLOURS.iter().cycle()).enumerate() {
        svg.push(format!(
            "<text x='{}' y='20' font-size='14' fill='{colour}'>● {}</text>",
            60 + 110 * at,
            server.name
        ));
    }
    for (line, load) in loads.iter().enumerate() {
        for (column, name) in FIGURES.iter().enumerate() {
            let (x, y) = (PANEL.0 * column as f64, LEGEND_HEIGHT + PANEL.1 * line as f64);
            svg.push(format!("<g transform='translate({x} {y})'>"));
            panel(&Vec::from_iter(load.iter().copied().filter(|row| row.figure.name == *name)), &mut svg);
            svg.push("</g>".into());
        }
    }
    svg.join("\n") + "\n</svg>\n"
}

/// Both axes are logarithmic.
fn panel(rows: &[&Row], svg: &mut Vec<String>) {
    let ((left, top, width, height), first) = (AREA, rows[0]);
    let rate = |row: &Row| row.figure.rate.unwrap_or(1) as f64;
    let values = || rows.iter().flat_map(|row| row.means.iter().flatten().copied());
    let (least, most) = (values().fold(f64::MAX, f64::min) / 1.3, values().fold(0.0, f64::max) * 1.3);
    let share = |value: f64, low: f64, high: f64| (value / low).ln() / (high / low).ln();
    let x = |row: &Row| (left + width * share(rate(row), rate(first), rate(rows[rows.len() - 1]))).round();
    let y = |value: f64| (top + height * (1.0 - share(value, least, most))).round();

    let title = format!("{}: {}, {}", first.workload.about, first.figure.name, first.figure.unit);
    svg.push(format!("<text x='12' y='18' font-weight='bold' font-size='11'>{title}</text>"));
    let round_values = (0..7).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10_f64.powi(power)));
    for value in round_values.filter(|value| (least..=most).contains(value)) {
        svg.push(format!("<path d='M{left} {}h{width}' stroke='#ddd'/>", y(value)));
        svg.push(format!("<text x='{}' y='{}' text-anchor='end'>{value}</text>", left - 8.0, y(value) + 4.0));
    }
    for row in rows {
        svg.push(format!(
            "<text x='{}' y='{}' text-anchor='middle'>{}/s</text>",
            x(row),
            top + height + 18.0,
            rate(row)
        ));
    }
    for (server, colour) in (0..first.means.len()).zip(COLOURS.iter().cycle()) {
        let points = Vec::from_iter(
            rows.iter().filter_map(|row| Some(format!("{},{}", x(row), y(row.means[server]?)))),
        );
        svg.push(format!(
            "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>",
            points.join(" ")
        ));
    }
}
