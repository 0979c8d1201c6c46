//! Payloads and results as bytes.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Stops a corrupt length prefix from exhausting memory, which would retry for nothing.
const MAX_BINCODE: usize = 128 << 20;

/// A handler's payload: any `Deserialize` type as JSON, [`Bincode`] or [`Raw`].
pub trait Decode: Sized {
    /// Reads a payload. The same bytes would fail again, so an error here should be fatal.
    fn decode(bytes: Vec<u8>) -> Result<Self>;
}

/// A handler's result: any `Serialize` type as JSON, [`Bincode`] or [`Raw`].
pub trait Encode {
    /// Writes a result.
    fn encode(self) -> Result<Vec<u8>>;
}

/// A payload or result in bincode 2's standard configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bincode<T>(pub T);

/// A payload or result as its exact bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Raw(pub Vec<u8>);

/// A job with no payload reads as `null`, which suits `()` and `Option`.
impl<T: DeserializeOwned> Decode for T {
    fn decode(bytes: Vec<u8>) -> Result<Self> {
        serde_json::from_slice(if bytes.is_empty() { b"null" } else { &bytes }).map_err(undecodable)
    }
}

impl<T: Serialize> Encode for T {
    fn encode(self) -> Result<Vec<u8>> {
        serde_json::to_vec(&self).map_err(unencodable)
    }
}

impl<T: DeserializeOwned> Decode for Bincode<T> {
    fn decode(bytes: Vec<u8>) -> Result<Self> {
        let config = bincode::config::standard().with_limit::<MAX_BINCODE>();
        let (value, read) = bincode::serde::decode_from_slice(&bytes, config).map_err(undecodable)?;
        match bytes.len() - read {
            0 => Ok(Self(value)),
            left => Err(undecodable(format_args!("{left} bytes are left over"))),
        }
    }
}

impl<T: Serialize> Encode for Bincode<T> {
    fn encode(self) -> Result<Vec<u8>> {
        bincode::serde::encode_to_vec(self.0, bincode::config::standard()).map_err(unencodable)
    }
}

impl Decode for Raw {
    fn decode(bytes: Vec<u8>) -> Result<Self> {
        Ok(Self(bytes))
    }
}

impl Encode for Raw {
    fn encode(self) -> Result<Vec<u8>> {
        Ok(self.0)
    }
}

fn undecodable(why: impl Display) -> Error {
    Error::fatal(format_args!("the payload does not decode: {why}"))
}

fn unencodable(why: impl Display) -> Error {
    Error::fatal(format_args!("the result does not encode: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_payload_is_json_null() {
        assert_eq!(Option::<u8>::decode(Vec::new()), Ok(None));
    }

    #[test]
    fn bincode_makes_a_round_trip() {
        let value = Bincode((7_u64, "seven".to_owned()));
        assert_eq!(Bincode::decode(value.clone().encode().unwrap()), Ok(value));
    }

    #[test]
    fn a_payload_that_does_not_decode_is_fatal() {
        let huge_length = [253, 255, 255, 255, 255, 255, 255, 255, 127];
        assert!(matches!(u8::decode(b"{".into()), Err(Error::Fatal(_))));
        assert!(matches!(Bincode::<u8>::decode(vec![1, 2]), Err(Error::Fatal(_))));
        assert!(matches!(Bincode::<String>::decode(huge_length.into()), Err(Error::Fatal(_))));
    }
}
