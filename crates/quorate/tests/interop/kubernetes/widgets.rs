//! A custom resource that changes while the store crashes, and a watch that must see every change once.

use std::time::Duration;

use quorate_harness::{Lines, eventually_within};
use serde_json::json;
use tokio::{sync::oneshot, time::sleep};

use super::api::{Api, PATIENCE, items, metadata};

const WIDGETS: &str = "/apis/quorate.test/v1/namespaces/default/widgets";

/// An event's type and its widget's name, such as `ADDED widget-007`.
type Change = String;

pub struct Widgets<'a> {
    api: &'a Api,
    made: usize,
    remaining: Vec<String>,
}

impl<'a> Widgets<'a> {
    pub async fn define(api: &'a Api) -> Self {
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": "quorate.test",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        });
        let definition = json!({"metadata": {"name": "widgets.quorate.test"}, "spec": spec});
        api.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition).await;
        api.wait_for(WIDGETS).await;
        Self { api, made: 0, remaining: Vec::new() }
    }

    /// Creates and modifies `count` widgets, and deletes every other one.
    pub async fn churn(&mut self, count: usize) -> Vec<Change> {
        let mut changes = Vec::new();
        for number in self.made..self.made + count {
            let name = format!("widget-{number:03}");
            let path = format!("{WIDGETS}/{name}");
            let widget =
                json!({"apiVersion": "quorate.test/v1", "kind": "Widget", "metadata": {"name": name}});
            self.api.create(WIDGETS, widget).await;
            self.api.patch(&path, json!({"spec": {"polished": true}})).await;
            changes.extend([format!("ADDED {name}"), format!("MODIFIED {name}")]);
            if number % 2 == 0 {
                self.api.delete(&path).await;
                changes.push(format!("DELETED {name}"));
            } else {
                self.remaining.push(name);
            }
        }
        self.made += count;
        changes
    }

    /// Churns before, during and after `disruption`.
    pub async fn churn_around(&mut self, disruption: impl AsyncFnOnce()) -> Vec<Change> {
        let (report_end, mut ended) = oneshot::channel();
        let mut changes = self.churn(5).await;
        let churn = async {
            while ended.try_recv().is_err() {
                changes.extend(self.churn(1).await);
            }
            changes.extend(self.churn(5).await);
        };
        let disrupt = async {
            // Long enough for a write to be on its way.
            sleep(Duration::from_millis(fastrand::u64(5..50))).await;
            disruption().await;
            report_end.send(()).unwrap();
        };
        tokio::join!(churn, disrupt);
        changes
    }

    pub async fn assert_listed_by(&self, api: &Api) {
        let list = api.get(WIDGETS).await;
        assert_eq!(
            items(&list).iter().map(|widget| metadata(widget, "name")).collect::<Vec<_>>(),
            self.remaining
        );
        assert!(items(&list).iter().all(|widget| widget["spec"]["polished"] == true), "{list}");
    }
}

/// Resumes from the last version seen when its stream ends, and never lists again.
pub struct WidgetWatch<'a> {
    api: &'a Api,
    version: String,
    stream: Option<Lines>,
}

impl<'a> WidgetWatch<'a> {
    pub async fn start(api: &'a Api) -> Self {
        api.wait_for(WIDGETS).await;
        let mut watch =
            Self { api, version: metadata(&api.get(WIDGETS).await, "resourceVersion"), stream: None };
        watch.stream = Some(watch.open().await.unwrap());
        watch
    }

    pub async fn expect(&mut self, changes: Vec<Change>) {
        for expected in changes {
            assert_eq!(eventually_within(PATIENCE, &expected, async || self.next().await).await, expected);
        }
    }

    async fn next(&mut self) -> Result<Change, String> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.open().await?,
        };
        let event = stream.next().await.ok_or("the end of the stream")?;
        if event["type"] == "ERROR" {
            assert_ne!(event["object"]["code"], 410, "history is gone: {event}");
            return Err(event.to_string());
        }
        self.stream = Some(stream);
        self.version = metadata(&event["object"], "resourceVersion");
        Ok(format!("{} {}", event["type"].as_str().unwrap(), metadata(&event["object"], "name")))
    }

    async fn open(&self) -> Result<Lines, String> {
        let path = format!("{WIDGETS}?watch=true&resourceVersion={}", self.version);
        self.api.0.stream("GET", &path, "").await.map_err(|error| error.to_string())
    }
}
