//! What a pod draws from the API: variables, and the contents of Secrets and ConfigMaps.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use super::{
    kubelet::Kubelet,
    objects::{list, namespace, text},
    services::API_SERVER,
};

pub type Contents = BTreeMap<String, Vec<u8>>;
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Secret,
    ConfigMap,
}

/// Of the object that `reference` names. Empty if that is missing and optional.
pub fn contents(kubelet: &Kubelet, pod: &Value, kind: Kind, reference: &Value) -> Result<Contents, String> {
    let name = text(reference.get("secretName").unwrap_or(&reference["name"]));
    let (mirror, encoded) = match kind {
        Kind::Secret => (&kubelet.secrets, "data"),
        Kind::ConfigMap => (&kubelet.config_maps, "binaryData"),
    };
    let Some(object) = mirror.get(namespace(pod), name) else {
        let missing = format!("{} {name:?} not found", format!("{kind:?}").to_lowercase());
        return if reference["optional"] == true { Ok(Contents::new()) } else { Err(missing) };
    };
    let mut contents = Contents::new();
    for field in ["data", "binaryData"] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let value = text(value);
            let bytes = if field == encoded { STANDARD.decode(value).unwrap() } else { value.into() };
            contents.insert(key.clone(), bytes);
        }
    }
    Ok(contents)
}

/// The downward API.
pub fn field(pod: &Value, reference: &Value) -> String {
    let path = text(&reference["fieldPath"]);
    let (path, key) =
        path.split_once("['").map_or((path, None), |(path, key)| (path, key.strip_suffix("']")));
    text(path.split('.').chain(key).fold(pod, |value, step| &value[step])).into()
}

pub fn variables(kubelet: &Kubelet, pod: &Value, container: &Value) -> Result<Variables, String> {
    let service = [("KUBERNETES_SERVICE_HOST", API_SERVER), ("KUBERNETES_SERVICE_PORT", "443")];
    let mut variables: Variables = service.map(|(name, value)| (name.into(), value.into())).into();
    let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    for source in list(&container["envFrom"]) {
        for (kind, reference) in [(Kind::Secret, "secretRef"), (Kind::ConfigMap, "configMapRef")] {
            let Some(reference) = source.get(reference) else { continue };
            for (key, value) in contents(kubelet, pod, kind, reference)? {
                variables.insert(format!("{}{key}", text(&source["prefix"])), string(&value));
            }
        }
    }
    let key = |kind, reference: &Value| match contents(kubelet, pod, kind, reference)?
        .get(text(&reference["key"]))
    {
        None if reference["optional"] != true => {
            Err(format!("couldn't find key {} in {kind:?}", reference["key"]))
        }
        value => Ok(value.map(|value| string(value))),
    };
    for variable in list(&container["env"]) {
        let value = match variable["valueFrom"].as_object().and_then(|from| from.iter().next()) {
            None => Some(expand(text(&variable["value"]), &variables)),
            Some((from, reference)) => match from.as_str() {
                "fieldRef" => Some(field(pod, reference)),
                "secretKeyRef" => key(Kind::Secret, reference)?,
                "configMapKeyRef" => key(Kind::ConfigMap, reference)?,
                other => panic!("the test node has no {other}"),
            },
        };
        variables.extend(value.map(|value| (text(&variable["name"]).into(), value)));
    }
    Ok(variables)
}

/// Replaces `$(NAME)` where there is such a variable, and `$$` by `$`.
pub fn expand(mut rest: &str, variables: &Variables) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        let known = reference.and_then(|(name, after)| Some((variables.get(name)?.as_str(), after)));
        let (value, after) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        expanded.extend([before, value]);
        rest = after;
    }
    expanded + rest
}
