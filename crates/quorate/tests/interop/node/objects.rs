//! Copies of the API server's objects, kept current by watches.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, time::SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

use crate::kubernetes::api::{Api, items, metadata};

/// All objects of one kind, by namespace and name.
pub struct Mirror {
    path: &'static str,
    objects: RefCell<BTreeMap<(String, String), Rc<Value>>>,
}

impl Mirror {
    pub fn of(path: &'static str) -> Self {
        Self { path, objects: RefCell::default() }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Rc<Value>> {
        self.objects.borrow().get(&(namespace.into(), name.into())).cloned()
    }

    pub fn all(&self) -> Vec<Rc<Value>> {
        self.objects.borrow().values().cloned().collect()
    }

    pub async fn follow(&self, api: &Api) {
        let key = |object: &Value| (namespace(object).to_owned(), metadata(object, "name"));
        loop {
            let list = api.get(self.path).await;
            self.objects.replace(items(&list).iter().map(|it| (key(it), Rc::new(it.clone()))).collect());
            // It must end before the harness takes its silence for a hang.
            let version = metadata(&list, "resourceVersion");
            let watch = format!("{}?watch=true&timeoutSeconds=30&resourceVersion={version}", self.path);
            let Ok(mut events) = api.0.stream("GET", &watch, "").await else { continue };
            while let Some(mut event) = events.next().await {
                let (object, mut objects) = (event["object"].take(), self.objects.borrow_mut());
                match text(&event["type"]) {
                    "ADDED" | "MODIFIED" => objects.insert(key(&object), Rc::new(object)),
                    "DELETED" => objects.remove(&key(&object)),
                    _ => break,
                };
            }
        }
    }
}

/// Empty where the field is absent, as in Kubernetes.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

pub fn list(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}

pub fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub fn now() -> String {
    DateTime::<Utc>::from(SystemTime::now()).to_rfc3339_opts(SecondsFormat::Secs, true)
}
