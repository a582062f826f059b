//! The fields of a request to `/v2/keys`.

use http::Method;
use percent_encoding::percent_decode;
use quorate_machine::v2::{Action, Write};

use super::error::{Code, Error};

/// As for a lease. etcd's arithmetic overflows a little above it.
const LONGEST_TTL_SECONDS: u64 = 9_000_000_000;

const NAMES: [&str; 14] = [
    "value",
    "ttl",
    "dir",
    "prevExist",
    "prevValue",
    "prevIndex",
    "refresh",
    "recursive",
    "sorted",
    "quorum",
    "wait",
    "waitIndex",
    "stream",
    "noValueOnSuccess",
];

/// The first value of each field in [`NAMES`].
#[derive(Default)]
struct Fields(Vec<(&'static str, Vec<u8>)>);

impl Fields {
    fn add(&mut self, encoded: &[u8]) -> Result<(), Error> {
        for pair in encoded.split(|byte| *byte == b'&') {
            // Old servers split at these too, so the sender's intent is unknown.
            if pair.contains(&b';') {
                return Err(Code::BAD_FORM.because("invalid semicolon separator in query"));
            }
            let mut parts = pair.splitn(2, |byte| *byte == b'=');
            let name = unescape(parts.next().unwrap_or_default())?;
            let value = unescape(parts.next().unwrap_or_default())?;
            if let Some(name) = NAMES.into_iter().find(|known| known.as_bytes() == name)
                && self.get(name).is_none()
            {
                self.0.push((name, value));
            }
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(known, _)| *known == name).map(|(_, value)| &value[..])
    }

    fn number(&self, name: &str, code: Code) -> Result<u64, Error> {
        let digits =
            str::from_utf8(self.get(name).unwrap_or(b"0")).ok().filter(|text| !text.starts_with('+'));
        digits
            .and_then(|digits| digits.parse().ok())
            .ok_or_else(|| code.because(format!("invalid value for {name:?}")))
    }

    fn switch(&self, name: &str) -> Result<bool, Error> {
        Ok(self.optional_switch(name, &format!("{name:?}"))?.unwrap_or(false))
    }

    fn optional_switch(&self, name: &str, shown_as: &str) -> Result<Option<bool>, Error> {
        match self.get(name) {
            None => Ok(None),
            Some(b"1" | b"t" | b"T" | b"true" | b"True" | b"TRUE") => Ok(Some(true)),
            Some(b"0" | b"f" | b"F" | b"false" | b"False" | b"FALSE") => Ok(Some(false)),
            Some(_) => Err(Code::BAD_FIELD.because(format!("invalid value for {shown_as}"))),
        }
    }
}

fn unescape(text: &[u8]) -> Result<Vec<u8>, Error> {
    let mut escapes =
        (0..text.len()).filter(|at| text[*at] == b'%').map(|at| &text[at..text.len().min(at + 3)]);
    if let Some(bad) =
        escapes.find(|escape| escape.len() < 3 || !escape[1..].iter().all(u8::is_ascii_hexdigit))
    {
        return Err(Code::BAD_FORM.because(format!("invalid URL escape {:?}", String::from_utf8_lossy(bad))));
    }
    let spaced: Vec<u8> = text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }).collect();
    Ok(percent_decode(&spaced).collect())
}

pub(super) struct Form {
    pub(super) recursive: bool,
    pub(super) intent: Intent,
}

pub(super) enum Intent {
    Get {
        quorum: bool,
    },
    /// An index of 0 means "from now on".
    Wait {
        index: u64,
        stream: bool,
    },
    /// Its key is left for the caller to fill in.
    Write {
        write: Write,
        hide_nodes: bool,
    },
}

/// A field in the body wins over one in the query. All are checked, in etcd's order, whatever the method.
pub(super) fn parse(method: &Method, body: &[u8], query: &[u8]) -> Result<Form, Error> {
    let mut fields = Fields::default();
    fields.add(body)?;
    fields.add(query)?;
    let expected_index = fields.number("prevIndex", Code::BAD_INDEX)?;
    let wait_index = fields.number("waitIndex", Code::BAD_INDEX)?;
    let recursive = fields.switch("recursive")?;
    // Listings are always sorted.
    fields.switch("sorted")?;
    let (wait, directory) = (fields.switch("wait")?, fields.switch("dir")?);
    let (quorum, stream) = (fields.switch("quorum")?, fields.switch("stream")?);
    if wait && method != Method::GET {
        return Err(Code::BAD_FIELD.because(r#""wait" can only be used with GET requests"#));
    }
    if fields.get("prevValue").is_some_and(<[u8]>::is_empty) {
        return Err(Code::EMPTY_PREV_VALUE.because(r#""prevValue" cannot be empty"#));
    }
    let hide_nodes = fields.switch("noValueOnSuccess")?;
    let has_ttl = fields.get("ttl").is_some_and(|ttl| !ttl.is_empty());
    let ttl_seconds = has_ttl.then(|| fields.number("ttl", Code::BAD_TTL)).transpose()?;
    if ttl_seconds > Some(LONGEST_TTL_SECONDS) {
        return Err(Code::BAD_TTL.because(format!(r#""ttl" may be at most {LONGEST_TTL_SECONDS}"#)));
    }
    let must_exist = fields.optional_switch("prevExist", "prevExist")?;
    let refresh = fields.optional_switch("refresh", "refresh")?.unwrap_or(false);
    let [value, expected_value] =
        ["value", "prevValue"].map(|name| fields.get(name).unwrap_or_default().to_vec());
    if refresh && !value.is_empty() {
        return Err(Code::REFRESH_WITH_VALUE.because("A value was provided on a refresh"));
    }
    if refresh && !has_ttl {
        return Err(Code::REFRESH_WITHOUT_TTL.because("No TTL value set"));
    }

    let compares = expected_index != 0 || !expected_value.is_empty();
    let action = match *method {
        // As in etcd, a quorum read does not wait.
        Method::GET if wait && !quorum => {
            return Ok(Form { recursive, intent: Intent::Wait { index: wait_index, stream } });
        }
        Method::PUT if must_exist == Some(false) => Action::Create,
        Method::PUT if compares => Action::CompareAndSwap,
        Method::PUT if must_exist == Some(true) => Action::Update,
        Method::PUT => Action::Set,
        Method::POST => Action::Create,
        Method::DELETE if compares => Action::CompareAndDelete,
        Method::DELETE => Action::Delete,
        _ => return Ok(Form { recursive, intent: Intent::Get { quorum } }),
    };
    let write = Write {
        action: action.into(),
        key: Vec::new(),
        value,
        directory,
        recursive,
        in_order: method == Method::POST,
        ttl_seconds,
        refresh,
        expected_value,
        expected_index,
    };
    Ok(Form {
        recursive,
        intent: Intent::Write { write, hide_nodes: hide_nodes && method != Method::DELETE },
    })
}
