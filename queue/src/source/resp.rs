//! What the two brokers that speak Redis's protocol share.

use redis::{ErrorKind, RedisError};

use super::{Message, Tag};
use crate::store::Error;

pub(super) fn message(id: String, body: Vec<u8>) -> Message {
    Message { id: Some(id.clone()), tag: Tag(id), body: body.into() }
}

pub(super) fn failed(error: RedisError) -> Error {
    let refused = matches!(error.code(), Some("NOAUTH" | "WRONGPASS" | "NOPERM" | "WRONGTYPE" | "OOM" | "ERR"));
    if refused || error.kind() == ErrorKind::AuthenticationFailed {
        Error::Refused(error.to_string())
    } else {
        Error::Unavailable(error.to_string())
    }
}
