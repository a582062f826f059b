//! `quorate put` and `quorate del`.

use std::{
    ffi::OsString,
    io::{Read, stdin},
    os::unix::ffi::OsStringExt,
};

use quorate_proto::etcdserverpb::{DeleteRangeRequest, PutRequest};
use quorate_rewind::Span;
use serde_json::json;

use super::{Common, Keys, call, printer::Form};
use crate::Failure;

#[derive(clap::Args)]
pub struct Put {
    #[arg(id = "KEY")]
    key: OsString,
    /// Without it, the standard input
    #[arg(conflicts_with = "ignore_value")]
    value: Option<OsString>,
    /// The id of a lease to put the key on, in hexadecimal
    #[arg(long, default_value = "0", hide_default_value = true, value_parser = |text: &str| i64::from_str_radix(text, 16))]
    lease: i64,
    /// Show what the key held
    #[arg(long)]
    prev_kv: bool,
    /// Keep the key's value
    #[arg(long)]
    ignore_value: bool,
    /// Keep the key's lease
    #[arg(long)]
    ignore_lease: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub struct Delete {
    #[command(flatten)]
    keys: Keys,
    /// Show what the keys held
    #[arg(long)]
    prev_kv: bool,
    /// Confirms that a second argument is meant as the end of a range
    #[arg(long)]
    range: bool,
    #[command(flatten)]
    common: Common,
}

pub async fn put(
    Put { key, value, lease, prev_kv, ignore_value, ignore_lease, common }: Put,
) -> Result<(), Failure> {
    let (mut printer, is_given) = (common.printer()?, value.is_some() || ignore_value);
    let mut value = value.unwrap_or_default().into_vec();
    if !is_given
        && stdin().read_to_end(&mut value).map_err(|error| format!("cannot read the value: {error}"))? == 0
    {
        return Err("there is no value; give it after the key, or on the standard input".into());
    }
    let request = PutRequest {
        key: key.into_vec().into(),
        value: value.into(),
        lease,
        prev_kv,
        ignore_value,
        ignore_lease,
    };
    let answer = call(&common.connect().await?, request).await?;
    match printer.form {
        Form::Protobuf => printer.protobuf(&answer),
        Form::Json => printer
            .json(answer.header, json!({"prev_kv": printer.key_values_json(answer.prev_kv.as_slice())[0]})),
        Form::Fields => {
            printer.header_fields(answer.header, true);
            answer.prev_kv.iter().for_each(|it| printer.key_value_fields("Prev", it));
        }
        Form::Simple | Form::Table => {
            printer.line("OK");
            answer.prev_kv.iter().for_each(|it| printer.key_value(it, true));
        }
    }
    printer.finish()
}

pub async fn delete(Delete { keys, prev_kv, range, common }: Delete) -> Result<(), Failure> {
    // As in `del a z` for two keys, or after a shell has expanded a pattern.
    if keys.range_end.is_some() && !range {
        return Err(
            "this would delete every key from the first up to the second; if you mean that, add --range"
                .into(),
        );
    }
    let (mut printer, Span { key, range_end }) = (common.printer()?, keys.span());
    let answer = call(&common.connect().await?, DeleteRangeRequest { key, range_end, prev_kv }).await?;
    match printer.form {
        Form::Protobuf => printer.protobuf(&answer),
        Form::Json => printer.json(
            answer.header,
            json!({"deleted": answer.deleted, "prev_kvs": printer.key_values_json(&answer.prev_kvs)}),
        ),
        Form::Fields => {
            printer.header_fields(answer.header, true);
            printer.field("Deleted", answer.deleted);
            answer.prev_kvs.iter().for_each(|it| printer.key_value_fields("Prev", it));
        }
        Form::Simple | Form::Table => {
            printer.line(answer.deleted);
            answer.prev_kvs.iter().for_each(|it| printer.key_value(it, true));
        }
    }
    printer.finish()
}
