//! `quorate get`.

use quorate_proto::etcdserverpb::{
    RangeRequest, RangeResponse, ResponseHeader,
    range_request::{SortOrder, SortTarget},
};
use quorate_rewind::{Excerpt, Scope, Span};
use serde_json::json;

use super::{Common, Consistency, Keys, call, printer::Form};
use crate::{Failure, commands::past::Past};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    past: Past,
    /// At most this many keys
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    limit: u32,
    /// Leave out the values
    #[arg(long)]
    keys_only: bool,
    /// Only count the keys
    #[arg(long, conflicts_with = "keys_only")]
    count_only: bool,
    /// Leave out the keys
    #[arg(long)]
    print_value_only: bool,
    /// Linearizable, or serializable
    #[arg(long, value_enum, default_value = "l")]
    consistency: Consistency,
    #[arg(long, conflicts_with = "from", ignore_case = true, value_parser = ["ASCEND", "DESCEND"])]
    order: Option<String>,
    #[arg(long, conflicts_with = "from", ignore_case = true, value_parser = ["CREATE", "KEY", "MODIFY", "VALUE", "VERSION"])]
    sort_by: Option<String>,
    #[arg(long, conflicts_with = "from")]
    min_create_rev: Option<i64>,
    #[arg(long, conflicts_with = "from")]
    max_create_rev: Option<i64>,
    #[arg(long, conflicts_with = "from")]
    min_mod_rev: Option<i64>,
    #[arg(long, conflicts_with = "from")]
    max_mod_rev: Option<i64>,
    #[command(flatten)]
    common: Common,
}

pub async fn run(options: Options) -> Result<(), Failure> {
    let (mut printer, span) = (options.common.printer()?, options.keys.span());
    let answer = match options.past.excerpt(&Scope::of_span(span.clone(), "")).await? {
        Some(excerpt) => options.look_up(&excerpt, &span)?,
        None => {
            let member = options.common.connect().await?;
            call(&member, options.request(span, options.past.revision_in(&member).await?)).await?
        }
    };
    match printer.form {
        Form::Protobuf => printer.protobuf(&answer),
        Form::Json => printer.json(
            answer.header,
            json!({"kvs": printer.key_values_json(&answer.kvs), "more": answer.more, "count": answer.count}),
        ),
        Form::Fields => {
            printer.header_fields(answer.header, true);
            answer.kvs.iter().for_each(|it| printer.key_value_fields("", it));
            printer.field("More", answer.more);
            printer.field("Count", answer.count);
        }
        Form::Simple | Form::Table if options.count_only => printer.line(answer.count),
        Form::Simple | Form::Table => {
            answer.kvs.iter().for_each(|it| printer.key_value(it, !options.print_value_only))
        }
    }
    printer.finish()
}

impl Options {
    fn request(&self, Span { key, range_end }: Span, revision: i64) -> RangeRequest {
        let word =
            |flag: &Option<String>| flag.clone().unwrap_or_default().to_uppercase().replace("MODIFY", "MOD");
        RangeRequest {
            key,
            range_end,
            revision,
            limit: self.limit.into(),
            sort_order: SortOrder::from_str_name(&word(&self.order)).unwrap_or_default().into(),
            sort_target: SortTarget::from_str_name(&word(&self.sort_by)).unwrap_or_default().into(),
            serializable: self.consistency == Consistency::Serializable,
            keys_only: self.keys_only,
            count_only: self.count_only,
            min_mod_revision: self.min_mod_rev.unwrap_or(0),
            max_mod_revision: self.max_mod_rev.unwrap_or(0),
            min_create_revision: self.min_create_rev.unwrap_or(0),
            max_create_revision: self.max_create_rev.unwrap_or(0),
        }
    }

    fn look_up(&self, excerpt: &Excerpt, span: &Span) -> Result<RangeResponse, Failure> {
        let header = Some(ResponseHeader { revision: excerpt.revision.0, ..ResponseHeader::default() });
        let mut answer = RangeResponse { header, ..RangeResponse::default() };
        for found in excerpt.keys(span) {
            let mut found = found?;
            answer.count += 1;
            answer.more = !self.count_only && self.limit > 0 && answer.count > self.limit.into();
            if self.keys_only {
                found.value = Default::default();
            }
            answer.kvs.extend((!self.count_only && !answer.more).then_some(found));
        }
        Ok(answer)
    }
}
