//! The fuzz target for the forms of `/v2/keys`.

use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use quorate_fuzz::{Outcome, Target};
use quorate_machine::v2::{Action, Write};

use super::form::{Form, Intent, parse};

/// The input is a body, then a line break and a query.
pub const V2_FORMS: Target = Target::of_text("v2_forms", run, starts);

fn starts() -> Vec<Vec<u8>> {
    let forms = [
        "value=a+b%2Fc%ff&ttl=30\nprevExist=false&value=other",
        "value=new&prevValue=old&prevIndex=12&noValueOnSuccess=1\n",
        "refresh=True&ttl=5&prevExist=t\ndir=true",
        "\nwait=true&waitIndex=7&recursive=true&stream=F",
        "&unknown&=\nquorum=TRUE&sorted=0&ttl=",
    ];
    forms.map(Vec::from).into()
}

/// A form that asks for `write`, given the same method.
fn form_of(write: &Write) -> String {
    let escape = |bytes| percent_encode(bytes, NON_ALPHANUMERIC);
    let Write { directory, recursive, refresh, expected_index, .. } = write;
    let ttl = write.ttl_seconds.map(|seconds| seconds.to_string()).unwrap_or_default();
    let mut form = format!(
        "value={}&dir={directory}&recursive={recursive}&refresh={refresh}&prevIndex={expected_index}&ttl={ttl}",
        escape(&write.value)
    );
    if !write.expected_value.is_empty() {
        form += &format!("&prevValue={}", escape(&write.expected_value));
    }
    match write.action() {
        Action::Create => form + "&prevExist=false",
        Action::Update => form + "&prevExist=true",
        _ => form,
    }
}

fn run(input: &[u8]) -> Outcome {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let (body, query) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    // Another decoder, which knows nothing of v2.
    let field = |name: &str| {
        let mut fields = form_urlencoded::parse(body).chain(form_urlencoded::parse(query));
        fields.find(|(found, _)| found == name).map(|(_, value)| value).unwrap_or_default()
    };
    let number = |name| field(name).parse::<u64>().ok();
    let is_on = |name| matches!(&*field(name).to_lowercase(), "1" | "t" | "true");

    let mut outcome = Outcome::Refused;
    for method in [Method::GET, Method::HEAD, Method::PUT, Method::POST, Method::DELETE] {
        let Form { recursive, intent } = match parse(&method, body, query) {
            Ok(form) => form,
            Err(error) => {
                assert_eq!(error.into_response().status(), StatusCode::BAD_REQUEST);
                continue;
            }
        };
        outcome = Outcome::Accepted;
        assert_eq!(recursive, is_on("recursive"));
        assert_eq!(matches!(intent, Intent::Write { .. }), !method.is_safe());
        match intent {
            Intent::Get { quorum } => assert_eq!(quorum, is_on("quorum")),
            Intent::Wait { index, stream } => {
                assert_eq!(
                    (true, index, stream),
                    (is_on("wait"), number("waitIndex").unwrap_or(0), is_on("stream"))
                );
            }
            Intent::Write { write, .. } => {
                assert_eq!(String::from_utf8_lossy(&write.value), field("value"));
                assert_eq!(String::from_utf8_lossy(&write.expected_value), field("prevValue"));
                assert_eq!(
                    (write.ttl_seconds, write.expected_index),
                    (number("ttl"), number("prevIndex").unwrap_or(0))
                );
                assert_eq!((write.directory, write.refresh), (is_on("dir"), is_on("refresh")));
                let again = parse(&method, form_of(&write).as_bytes(), &[]).ok().map(|form| form.intent);
                assert!(matches!(again, Some(Intent::Write { write: again, .. }) if again == write));
            }
        }
    }
    outcome
}
