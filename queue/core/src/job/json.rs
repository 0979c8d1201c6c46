//! Reads those fields of a job's JSON form that serde's defaults would read wrongly.
//!
//! A number may stand where a job has text, since producers often use a row's id as a job's id, group or header.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Invalid, MAX_HEADERS};

/// A string, or a number with its digits as they were written.
enum Scalar {
    Text(String),
    Number(String),
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(json)?;
        match json.get().as_bytes().first() {
            Some(b'-' | b'0'..=b'9') => Ok(Self::Number(json.get().into())),
            Some(b'"') => serde_json::from_str(json.get())
                .map(Self::Text)
                .map_err(|_| Error::custom("a string holds half of a surrogate pair, which is not text")),
            _ => Err(Error::custom("expected a string or a number")),
        }
    }
}

/// Keeps a JSON `null` as a value, which serde would read as an absent field.
pub(super) fn even_if_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(json).map(Some)
}

/// Reads a name from a string or a whole number. A fraction is refused, since `12` and `12.0` would be two names.
pub(super) fn name_or_number<'de, D: Deserializer<'de>, T: FromStr<Err = Invalid>>(
    json: D,
) -> Result<Option<T>, D::Error> {
    match Option::deserialize(json)? {
        None => Ok(None),
        Some(Scalar::Number(digits)) if digits.contains(['.', 'e', 'E']) => {
            Err(Error::custom("expected a string, or a whole number with no point"))
        }
        Some(Scalar::Text(text) | Scalar::Number(text)) => text.parse().map(Some).map_err(Error::custom),
    }
}

/// Reads headers, and stops as soon as they are past their limit. A map takes many times the memory of its JSON.
pub(super) fn headers<'de, D: Deserializer<'de>>(json: D) -> Result<Option<BTreeMap<String, String>>, D::Error> {
    json.deserialize_option(Headers)
}

struct Headers;

impl<'de> Visitor<'de> for Headers {
    type Value = Option<BTreeMap<String, String>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_map(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (mut headers, mut size) = (BTreeMap::new(), 0);
        while let Some((name, Scalar::Text(value) | Scalar::Number(value))) = entries.next_entry::<String, _>()? {
            size += name.len() + value.len();
            if size > MAX_HEADERS {
                return Err(Error::custom(format_args!("the headers are past the limit of {MAX_HEADERS} bytes")));
            }
            headers.insert(name, value);
        }
        Ok(Some(headers))
    }
}
