//! The alert rules and the dashboard, held against promtool and against what members export.

use std::{fs, process::Command};

use quorate_harness::{Process, eventually};
use serde_json::{Value, json};

use super::path;
use crate::programs;

/// Prometheus adds these to what it scrapes.
const TARGET_SERIES: &str = "up";
const TARGET_LABELS: [&str; 2] = ["job", "instance"];
const OPERATORS: [&str; 4] = ["and", "or", "unless", "offset"];

fn read(file: &str) -> String {
    fs::read_to_string(path(&format!("monitoring/{file}"))).unwrap()
}

/// Each alert's name and expression.
fn alerts() -> Vec<(String, String)> {
    let parse = |rule: &str| {
        let (_, rest) = rule.split_once("expr: |").expect("a block");
        let (expression, _) = rest.split_once(" for: ").expect("a duration after the expression");
        (rule.lines().next().unwrap().to_owned(), expression.to_owned())
    };
    read("alerts.yaml").split("- alert: ").skip(1).map(parse).collect()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row");
    let targets = panels.flat_map(|panel| panel["targets"].as_array().unwrap());
    let of_panels = targets.map(|target| target["expr"].as_str().unwrap().replace("$__rate_interval", "1m"));
    let of_variables = dashboard["templating"]["list"].as_array().unwrap().iter().filter_map(|variable| {
        Some(variable["query"].as_str()?.strip_prefix("label_values(")?.rsplit_once(',')?.0.to_owned())
    });
    of_panels.chain(of_variables).collect()
}

/// The series that an expression names, each with the labels that it selects by.
fn selectors(mut rest: &str) -> Vec<(&str, Vec<&str>)> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut found = Vec::new();
    while let Some(start) = rest.find(is_word) {
        let word;
        (word, rest) =
            rest[start..].split_at(rest[start..].find(|it| !is_word(it)).unwrap_or(rest.len() - start));
        let is_number = word.starts_with(|first: char| first.is_ascii_digit());
        let is_function = rest.starts_with('(') || rest.starts_with(" by ");
        if matches!(word, "by" | "on") {
            (_, rest) = rest.split_once(')').unwrap();
        } else if let Some(inside) = rest.strip_prefix('{') {
            let matchers;
            (matchers, rest) = inside.split_once('}').unwrap();
            let labels = matchers.split(',').map(|matcher| matcher.split(['=', '!']).next().unwrap().trim());
            found.push((word, labels.collect()));
        } else if !is_number && !is_function && !OPERATORS.contains(&word) {
            found.push((word, Vec::new()));
        }
    }
    found
}

/// The series of `expression` that `page` lacks, or has without a label that they are selected by.
fn missing<'a>(expression: &'a str, page: &str) -> Vec<&'a str> {
    let is_exported = |name: &str, labels: &[&str]| {
        let mut samples = page
            .lines()
            .filter_map(|line| line.strip_prefix(name))
            .filter(|rest| rest.starts_with([' ', '{']));
        samples.any(|sample| {
            labels
                .iter()
                .all(|label| TARGET_LABELS.contains(label) || sample.contains(&format!("{label}=\"")))
        })
    };
    let lacking = selectors(expression)
        .into_iter()
        .filter(|(name, labels)| *name != TARGET_SERIES && !is_exported(name, labels));
    lacking.map(|(name, _)| name).collect()
}

#[test]
fn a_wrong_series_or_label_is_noticed() {
    let expression =
        r#"sum by (le) (rate(a{job="x", b!="1"}[5m] offset 1h)) / on (job) a{c="1"} > 0.5 or a_total or d"#;
    assert_eq!(missing(expression, "a{b=\"1\"} 1\nd_total 1\n"), ["a", "a_total", "d"]);
}

#[tokio::test]
async fn members_export_every_series_that_is_named() {
    let plan = |size| programs::plan(programs::quorate(), size);
    let backups = tempfile::tempdir().unwrap();
    let source = plan(3).flag("backup-to", format!("file://{}", backups.path().display())).start().await;
    source[0].client().put("key", "value").await;
    let standby = plan(1).token("standby").flag("standby-of", source.urls().join(","));
    let standby = standby.flag("peer-auto-tls", true).start().await;

    let expressions = [Vec::from_iter(alerts().into_iter().map(|(_, it)| it)), dashboard_queries()].concat();
    assert!(expressions.iter().all(|expression| !selectors(expression).is_empty()));
    eventually("every series", async || {
        let mut pages = String::new();
        for member in source.members.iter().chain(&standby.members) {
            pages += &member.probes.get("/metrics").await.body;
        }
        let lacking = Vec::from_iter(expressions.iter().flat_map(|expression| missing(expression, &pages)));
        if lacking.is_empty() { Ok(()) } else { Err(lacking) }
    })
    .await;
}

async fn promtool(command: &str, file: &str) {
    Process::output(Command::new(programs::promtool()).args([command, "rules", file])).await;
}

#[tokio::test]
async fn each_alert_fires_when_it_should() {
    let cases = read("alerts.test.yaml");
    for (name, _) in alerts() {
        assert!(cases.contains(&format!("alertname: {name}\n")), "{name} has no test");
    }
    promtool("check", &path("monitoring/alerts.yaml")).await;
    promtool("test", &path("monitoring/alerts.test.yaml")).await;
}

#[tokio::test]
async fn the_dashboards_queries_are_valid() {
    let rule = |(index, query)| json!({"record": format!("query_{index}"), "expr": query});
    let rules = Vec::from_iter(dashboard_queries().into_iter().enumerate().map(rule));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    promtool("check", file.path().to_str().unwrap()).await;
}

#[tokio::test]
async fn the_chart_and_the_operator_give_the_rules_for_just_the_jobs_that_they_scrape() {
    let (mut helm, mut operator) = (Command::new(programs::helm()), Command::new(programs::quorate()));
    helm.args(["template", "store", &path("chart"), "--namespace=shop"]);
    operator.args(["operator", "manifests"]);
    for (mut command, option, job, matcher) in [
        (
            helm,
            "--set=monitoring.podMonitor=true,monitoring.prometheusRule=true",
            "quorate/shop/store",
            "quorate/shop/store",
        ),
        (operator, "--monitoring", "quorate-operated/$1", "quorate-operated/.*"),
    ] {
        assert!(!Process::output(&mut command).await.contains("monitoring.coreos.com"));
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&Process::output(command.arg(option)).await).unwrap();
        let spec = |kind: &str| &objects.iter().rfind(|object| object["kind"] == kind).unwrap()["spec"];
        assert_eq!(spec("PodMonitor")["podMetricsEndpoints"][0]["relabelings"][0]["replacement"], job);
        let (rules, file) = (spec("PrometheusRule").to_string(), tempfile::NamedTempFile::new().unwrap());
        assert_eq!(rules.matches(r#""alert":"#).count(), alerts().len());
        assert_eq!(rules.matches(matcher).count(), read("alerts.yaml").matches("job=~").count());
        fs::write(&file, rules).unwrap();
        promtool("check", file.path().to_str().unwrap()).await;
    }
}

#[tokio::test]
async fn the_chart_takes_the_values_of_an_install_that_had_none_for_monitoring() {
    let mut helm = Command::new(programs::helm());
    helm.args(["template", "store", &path("chart"), "--set=monitoring=null,networkPolicyClients=null"]);
    assert!(Process::output(&mut helm).await.contains("kind: StatefulSet"));
}
