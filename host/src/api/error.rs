//! How a request fails: `{"error": {"code", "message"}}`.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde::Serialize;
use thallo_core::admin::no_such_job;
use thallo_core::hint::shorten;
use thallo_core::job::JobId;
use thallo_core::producer::Receipt;
use utoipa::ToSchema;

pub(super) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct Error {
    #[schema(inline)]
    error: Detail,
    /// If some jobs of an array met a conflict: the receipt of every job, in order. Those with no `conflict` are stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    jobs: Vec<Receipt>,
}

#[derive(Debug, Serialize, ToSchema)]
struct Detail {
    #[schema(inline)]
    code: Code,
    /// The cause, for people. Its wording may change.
    message: String,
}

#[derive(Clone, Copy, Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Code {
    Invalid,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    TooSlow,
    Conflict,
    TooLarge,
    Unreadable,
    Internal,
    Busy,
    NotReady,
    StoreRefused,
    StoreUnavailable,
}

pub(super) fn job_not_found(id: &JobId) -> Error {
    Error::new(Code::NotFound, no_such_job(id))
}

impl Error {
    pub fn new(code: Code, message: impl ToString) -> Self {
        Self { error: Detail { code, message: message.to_string() }, jobs: Vec::new() }
    }

    /// Refuses a request. If the message quotes long input, only a part of that is kept.
    pub fn invalid(message: impl ToString) -> Self {
        Self::new(Code::Invalid, shorten(&message.to_string()))
    }

    pub fn with_receipts(self, jobs: Vec<Receipt>) -> Self {
        Self { jobs, ..self }
    }

    /// Adds `note` to the end of the message.
    pub fn with_note(mut self, note: &str) -> Self {
        self.error.message += &format!("; {note}");
        self
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.error.message)
    }
}

impl From<thallo_core::Error> for Error {
    fn from(error: thallo_core::Error) -> Self {
        let code = match error {
            thallo_core::Error::Refused(_)
            | thallo_core::Error::NeedsMigration(_)
            | thallo_core::Error::NoSchema(_) => Code::StoreRefused,
            thallo_core::Error::Conflict(_) => Code::Conflict,
            thallo_core::Error::Internal(_) => Code::Internal,
            thallo_core::Error::Unreadable(_) => Code::Unreadable,
            thallo_core::Error::Config(_) => Code::Invalid,
            _ => Code::StoreUnavailable,
        };
        Self::new(code, error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self.error.code {
            Code::Invalid => StatusCode::BAD_REQUEST,
            Code::Unauthorized => StatusCode::UNAUTHORIZED,
            Code::Forbidden => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Code::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Code::Conflict => StatusCode::CONFLICT,
            Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Unreadable | Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Code::Busy | Code::NotReady | Code::StoreRefused | Code::StoreUnavailable => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        (status, Json(self)).into_response()
    }
}
