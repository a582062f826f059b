//! Kubernetes' YAML as JSON values, so that fields which this release does not know pass through.

use serde_json::Value;

use crate::error::{Context, Result};

pub(crate) fn parse(text: &str) -> Result<Value, String> {
    let first_line = |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().into();
    serde_saphyr::from_str(text.trim_start_matches('\u{feff}')).map_err(first_line)
}

pub(crate) fn print(value: &Value) -> Result<String> {
    serde_saphyr::to_string(value).cannot("write YAML")
}

/// Empty where the value is no list.
pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Empty where the value is no string.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn remove(value: &mut Value, keys: &[&str]) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
