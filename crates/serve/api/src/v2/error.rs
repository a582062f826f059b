//! v2's errors. Those about keys carry a number, and the others only a message.

use http::StatusCode;
use quorate_machine::v2::{AuthRefusal, KeyRefusal, Problem};
use serde_json::json;

use crate::{
    http::{Body, Response, json_line, method_not_allowed, not_found},
    status::Status,
};

pub(super) struct Code(u16, &'static str, StatusCode);

impl Code {
    pub(super) const UNAUTHORIZED: Self =
        Self(110, "The request requires user authentication", StatusCode::UNAUTHORIZED);
    pub(super) const EMPTY_PREV_VALUE: Self = Self::bad(201, "PrevValue is Required in POST form");
    pub(super) const BAD_TTL: Self = Self::bad(202, "The given TTL in POST form is not a number");
    pub(super) const BAD_INDEX: Self = Self::bad(203, "The given index in POST form is not a number");
    pub(super) const BAD_FIELD: Self = Self::bad(209, "Invalid field");
    pub(super) const BAD_FORM: Self = Self::bad(210, "Invalid POST form");
    pub(super) const REFRESH_WITH_VALUE: Self = Self::bad(211, "Value provided on refresh");
    pub(super) const REFRESH_WITHOUT_TTL: Self = Self::bad(212, "A TTL must be provided on refresh");
    pub(super) const INTERNAL: Self = Self(300, "Raft Internal Error", StatusCode::INTERNAL_SERVER_ERROR);

    const fn bad(number: u16, message: &'static str) -> Self {
        Self(number, message, StatusCode::BAD_REQUEST)
    }

    pub(super) fn because(self, cause: impl Into<String>) -> Error {
        Error::Numbered { code: self, cause: cause.into(), index: 0 }
    }
}

pub(super) enum Error {
    Numbered {
        code: Code,
        cause: String,
        index: u64,
    },
    Message(StatusCode, String),
    /// Holds the methods that are allowed.
    Method(&'static str),
    NoSuchPage,
}

impl Error {
    pub(super) fn bad_request(message: impl Into<String>) -> Self {
        Self::Message(StatusCode::BAD_REQUEST, message.into())
    }

    pub(super) fn into_response(self) -> Response {
        match self {
            Self::Numbered { code: Code(number, message, status), cause, index } => {
                let body = match cause.is_empty() {
                    true => json!({"errorCode": number, "message": message, "index": index}),
                    false => json!({"errorCode": number, "message": message, "cause": cause, "index": index}),
                };
                let mut response = json_line(status, body);
                response.headers_mut().insert("x-etcd-index", index.into());
                response
            }
            Self::Message(status, message) => Body::json(status, json!({"message": message}).to_string()),
            Self::Method(allowed) => method_not_allowed(allowed),
            Self::NoSuchPage => not_found(),
        }
    }
}

impl From<KeyRefusal> for Error {
    fn from(KeyRefusal { problem, cause, index }: KeyRefusal) -> Self {
        let code = match problem {
            Problem::KeyNotFound => Code(100, "Key not found", StatusCode::NOT_FOUND),
            Problem::CompareFailed => Code(101, "Compare failed", StatusCode::PRECONDITION_FAILED),
            Problem::NotAFile => Code(102, "Not a file", StatusCode::FORBIDDEN),
            Problem::NotADirectory => Code::bad(104, "Not a directory"),
            Problem::KeyExists => Code(105, "Key already exists", StatusCode::PRECONDITION_FAILED),
            Problem::RootIsReadOnly => Code::bad(107, "Root is read only"),
            Problem::DirectoryNotEmpty => Code(108, "Directory not empty", StatusCode::FORBIDDEN),
            Problem::EventsCleared => Code::bad(401, "The event in requested index is outdated and cleared"),
            Problem::TooDeep => Code::BAD_FIELD,
            Problem::Full => Code::INTERNAL,
        };
        Self::Numbered { code, cause, index }
    }
}

impl From<AuthRefusal> for Error {
    fn from(refusal: AuthRefusal) -> Self {
        let (status, message) = match refusal {
            AuthRefusal::Invalid(message) => (StatusCode::BAD_REQUEST, message),
            AuthRefusal::Forbidden(message) => (StatusCode::FORBIDDEN, message),
            AuthRefusal::NotFound(message) => (StatusCode::NOT_FOUND, message),
            AuthRefusal::Conflict(message) => (StatusCode::CONFLICT, message),
        };
        Self::Message(status, format!("auth: {message}"))
    }
}

/// For the routes other than `/v2/keys`. etcd says no more than "Internal Server Error" there, and this adds the
/// reason.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let http = if status.is_overload() {
            StatusCode::TOO_MANY_REQUESTS
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        Self::Message(http, status.message.into_owned())
    }
}
