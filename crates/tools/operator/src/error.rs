/// One sentence, fit for a resource's status.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The API server's answer.
    #[error("{message}")]
    Refused { code: u16, message: String },
    /// Only the user can mend it.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Adds the innermost cause, since libraries' outer errors often say no more than "request failed".
    pub(crate) fn failed(doing: &str, error: impl std::error::Error) -> Self {
        let (text, causes) = (error.to_string(), std::iter::successors(error.source(), |it| it.source()));
        let cause = causes.last().map(|cause| format!(": {cause}")).filter(|it| !text.contains(&it[2..]));
        Self::Failed(format!("cannot {doing}: {text}{}", cause.unwrap_or_default()))
    }

    pub(crate) fn code(&self) -> Option<u16> {
        if let Self::Refused { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether someone else has written first, or a disruption budget says to wait.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self.code(), Some(409 | 429))
    }
}

pub(crate) fn invalid<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Invalid(problem.into()))
}

impl From<quorate_buckets::Error> for Error {
    fn from(error: quorate_buckets::Error) -> Self {
        Self::failed("store the snapshot", error)
    }
}
