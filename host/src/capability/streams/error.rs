//! Sorts a connection's failures into the kinds that socket libraries tell apart.

use std::error::Error as StdError;
use std::io;

use super::{ErrorKind, StreamError};
use crate::capability::Error;

/// A name could not be resolved. This error reports no source, so that it is the root cause of whatever wraps it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownHost(pub io::Error);

impl StreamError {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the connection is closed")
    }

    /// `subject` says which connection failed, as in "HTTP to https://example.com".
    pub fn caused_by(subject: &str, error: impl Into<anyhow::Error>) -> Self {
        let error = error.into();
        let kind = error.chain().filter_map(kind_of).last().unwrap_or(ErrorKind::Reset);
        Self::new(kind, format!("{subject}: {}", error.root_cause()))
    }
}

fn kind_of(error: &(dyn StdError + 'static)) -> Option<ErrorKind> {
    if error.is::<UnknownHost>() {
        return Some(ErrorKind::UnknownHost);
    } else if let Some(error) = error.downcast_ref::<rustls::Error>() {
        let is_certificate = matches!(error, rustls::Error::InvalidCertificate(_));
        return Some(if is_certificate { ErrorKind::Certificate } else { ErrorKind::Tls });
    }
    let error = error.downcast_ref::<io::Error>()?;
    match error.kind() {
        io::ErrorKind::ConnectionRefused
        | io::ErrorKind::HostUnreachable
        | io::ErrorKind::NetworkUnreachable
        | io::ErrorKind::AddrNotAvailable => Some(ErrorKind::Refused),
        io::ErrorKind::TimedOut => Some(ErrorKind::TimedOut),
        // An `io::Error` leaves the error that it wraps out of its chain of sources.
        _ => kind_of(error.get_ref()?),
    }
}

impl From<Error> for StreamError {
    fn from(error: Error) -> Self {
        match error {
            Error::Denied(message) => Self::new(ErrorKind::Denied, message),
            Error::Invalid(message) => Self::new(ErrorKind::Invalid, message),
            Error::TooLarge(message) => Self::new(ErrorKind::TooLarge, message),
            Error::Failed(message) => Self::new(ErrorKind::Reset, message),
        }
    }
}

impl From<StreamError> for Error {
    fn from(StreamError { kind, message }: StreamError) -> Self {
        match kind {
            ErrorKind::Denied => Self::Denied(message),
            ErrorKind::Invalid => Self::Invalid(message),
            ErrorKind::TooLarge => Self::TooLarge(message),
            _ => Self::Failed(message),
        }
    }
}

impl ErrorKind {
    /// As a span's `error.type`.
    pub fn name(self) -> String {
        format!("{self:?}").trim_start_matches("ErrorKind::").into()
    }
}
