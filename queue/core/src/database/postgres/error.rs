//! Sorts the errors of the server and the driver into the classes of [`Error`].

use tokio_postgres::error::Severity;

use crate::database::{Error, ServerError};

/// The SQLSTATE with which a primary that has become a replica refuses a write.
const READ_ONLY: &str = "25006";

/// Makes an error of what the server sent. `ends_session` is true for the severities FATAL and PANIC.
pub fn server_error(message: String, sqlstate: String, ends_session: bool) -> Error {
    let is_fatal = ends_session || sqlstate == READ_ONLY;
    Error::Server(ServerError { message, sqlstate, number: None, is_fatal })
}

pub(super) fn classify(error: &tokio_postgres::Error) -> Error {
    if let Some(refusal) = error.as_db_error() {
        // A pooler sends the severity only in the field that servers translate.
        let is_error = refusal.parsed_severity().map_or(refusal.severity() == "ERROR", |it| it == Severity::Error);
        return server_error(refusal.message().into(), refusal.code().code().into(), !is_error);
    }
    let Some(cause) = std::error::Error::source(error) else { return Error::Unavailable(error.to_string()) };
    match cause.downcast_ref::<std::io::Error>() {
        Some(cause) if cause.kind() == std::io::ErrorKind::FileTooLarge => Error::TooLarge,
        Some(cause) => Error::Unavailable(format!("{error}: {cause}")),
        // Any other cause is a wrong setting, such as a missing password or a login method that the client lacks.
        None => Error::Config(format!("{error}: {cause}")),
    }
}
