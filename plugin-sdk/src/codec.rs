//! Payloads, results and saved values as bytes.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Why a value did not decode or encode. The same value would fail again, so this ends a job as dead.
pub type CodecError = Box<dyn std::error::Error>;

/// Stops a corrupt length prefix from exhausting memory, which would retry for nothing.
const MAX_BINCODE: usize = 128 << 20;

/// A payload, or a value that is read back: any `Deserialize` type as JSON, [`Bincode`] or [`Raw`].
pub trait Decode: Sized {
    /// Reads a value.
    fn decode(bytes: Vec<u8>) -> Result<Self, CodecError>;
}

/// A result, or a value to save: any `Serialize` type as JSON, [`Bincode`] or [`Raw`].
pub trait Encode {
    /// Writes a value.
    fn encode(self) -> Result<Vec<u8>, CodecError>;
}

/// A value in bincode 2's standard configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bincode<T>(pub T);

/// A value as its exact bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Raw(pub Vec<u8>);

/// A job with no payload reads as `null`, which suits `()` and `Option`.
impl<T: DeserializeOwned> Decode for T {
    fn decode(bytes: Vec<u8>) -> Result<Self, CodecError> {
        Ok(crate::json::from_slice(if bytes.is_empty() { b"null" } else { &bytes })?)
    }
}

impl<T: Serialize> Encode for T {
    fn encode(self) -> Result<Vec<u8>, CodecError> {
        Ok(serde_json::to_vec(&self)?)
    }
}

impl<T: DeserializeOwned> Decode for Bincode<T> {
    fn decode(bytes: Vec<u8>) -> Result<Self, CodecError> {
        let config = bincode::config::standard().with_limit::<MAX_BINCODE>();
        let (value, read) = bincode::serde::decode_from_slice(&bytes, config)?;
        match bytes.len() - read {
            0 => Ok(Self(value)),
            left => Err(format!("{left} bytes are left over").into()),
        }
    }
}

impl<T: Serialize> Encode for Bincode<T> {
    fn encode(self) -> Result<Vec<u8>, CodecError> {
        Ok(bincode::serde::encode_to_vec(self.0, bincode::config::standard())?)
    }
}

impl Decode for Raw {
    fn decode(bytes: Vec<u8>) -> Result<Self, CodecError> {
        Ok(Self(bytes))
    }
}

impl Encode for Raw {
    fn encode(self) -> Result<Vec<u8>, CodecError> {
        Ok(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;
    use crate::testing::TestJob;

    #[test]
    fn an_empty_payload_is_json_null() {
        assert_eq!(Option::<u8>::decode(Vec::new()).unwrap(), None);
    }

    #[test]
    fn every_float_comes_back_the_same() {
        for float in (1..=1000).map(|n| 1.0 / f64::from(n)) {
            assert_eq!(f64::decode(float.encode().unwrap()).unwrap(), float);
        }
    }

    #[test]
    fn bincode_makes_a_round_trip() {
        let value = Bincode((7_u64, "seven".to_owned()));
        assert_eq!(Bincode::decode(value.clone().encode().unwrap()).unwrap(), value);
    }

    #[test]
    fn a_payload_that_does_not_decode_is_fatal() {
        let huge_length = [253, 255, 255, 255, 255, 255, 255, 255, 127];
        assert!(matches!(TestJob::new("{").run(|_, _: u8| Ok(())).result, Err(Error::Fatal(_))));
        assert!(matches!(TestJob::new([1, 2]).run(|_, _: Bincode<u8>| Ok(())).result, Err(Error::Fatal(_))));
        assert!(matches!(TestJob::new(huge_length).run(|_, _: Bincode<String>| Ok(())).result, Err(Error::Fatal(_))));
    }
}
