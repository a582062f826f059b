//! Deriving from a type the schema that Kubernetes checks a custom resource against.

use std::borrow::Cow;

use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    json_schema,
    transform::{RecursiveTransform, Transform},
};
use serde_json::Value;

const KEEPS_UNKNOWN_FIELDS: &str = "x-kubernetes-preserve-unknown-fields";

/// The schema of a field that is passed on unread. The API server checks it when the operator rehearses a pod.
pub(crate) struct AnyObject;

impl JsonSchema for AnyObject {
    fn schema_name() -> Cow<'static, str> {
        "AnyObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", KEEPS_UNKNOWN_FIELDS: true})
    }
}

/// Lists a field under its `#[serde(alias)]` too, which schemars does not do.
pub(crate) fn alias(field: &'static str, alias: &'static str) -> impl Transform {
    move |schema: &mut Schema| {
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.insert(alias.into(), fields[field].clone());
        }
    }
}

/// It names every field, so that a mistyped one is refused and not ignored.
pub(crate) fn of_spec<T: JsonSchema>() -> Value {
    structural::<T>().into()
}

/// It also allows fields and values that `T` lacks, since an earlier operator may have written the status.
pub(crate) fn of_status<T: JsonSchema>() -> Value {
    let loosen = |schema: &mut Schema| {
        schema.remove("enum");
        if schema.get("properties").is_some() {
            schema.insert(KEEPS_UNKNOWN_FIELDS.into(), true.into());
        }
    };
    let mut schema = structural::<T>();
    RecursiveTransform(loosen).transform(&mut schema);
    schema.into()
}

/// Kubernetes takes only "structural" schemas, which have no references and one type for each field.
fn structural<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().subschema_for::<T>();
    RecursiveTransform(restrict).transform(&mut schema);
    schema
}

fn restrict(schema: &mut Schema) {
    // The API server would write defaults into users' specs. The texts are our doc comments, which are not for users.
    for keyword in ["default", "title", "description"] {
        schema.remove(keyword);
    }
    // An `Option` is a field that may be left out. The API server drops a null where the schema allows none.
    if let Some(Value::Array(types)) = schema.get("type").cloned() {
        schema.insert("type".into(), types.into_iter().find(|it| it != "null").unwrap_or_default());
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    // Kubernetes knows no unsigned formats.
    if schema.get("type").is_some_and(|it| it == "integer") {
        schema.insert("format".into(), "int64".into());
    }
}
