//! What the two brokers that speak Redis's protocol share.

use redis::{ErrorKind, RedisError};

use super::{Message, Tag};
use crate::Error;

pub(super) fn message(id: String, body: Vec<u8>) -> Message {
    Message { id: Some(id.clone()), tag: Tag(id), body: body.into() }
}

pub(super) fn failed(error: RedisError) -> Error {
    if error.to_string().contains("Error compiling script") {
        return Error::Config("a list needs Redis 7.0 or later, or Valkey".into());
    }
    let refused = matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM" | "WRONGTYPE" | "OOM" | "ERR"));
    // A server with too many clients answers with the general code `ERR`, but that is an outage, which ends by itself.
    let is_crowded = error.detail().is_some_and(|text| text.starts_with("max number of clients"));
    let text = crate::redact::redis_error(&error.to_string()).to_owned();
    if (refused && !is_crowded) || error.kind() == ErrorKind::AuthenticationFailed {
        Error::Refused(text)
    } else {
        Error::Unavailable(text)
    }
}
