//! Reads a JSON array only as far as its limit, since a long one takes many times the memory of its text.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, SeqAccess, Unexpected, Visitor};

use super::error::{self, Code};

/// An array of at most `LIMIT` elements, or None if it had more. The rest of such an array is skipped, and not kept.
pub(super) struct BoundedList<T, const LIMIT: usize>(Option<Vec<T>>);

impl<T, const LIMIT: usize> BoundedList<T, LIMIT> {
    /// Gives the elements, or refuses the request. `what` names them, as in `jobs`.
    pub fn within_limit(self, what: &str) -> error::Result<Vec<T>> {
        self.0.ok_or_else(|| {
            error::Error::new(Code::TooLarge, format!("the request is past the limit of {LIMIT} {what}"))
        })
    }
}

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Deserialize<'de> for BoundedList<T, LIMIT> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(Elements(PhantomData))
    }
}

struct Elements<T, const LIMIT: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Visitor<'de> for Elements<T, LIMIT> {
    type Value = BoundedList<T, LIMIT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")
    }

    /// serde's own error would quote the whole string.
    fn visit_str<E: Error>(self, _: &str) -> Result<Self::Value, E> {
        Err(E::invalid_type(Unexpected::Other("string"), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let mut list = Vec::new();
        while let Some(element) = elements.next_element()? {
            if list.len() == LIMIT {
                return IgnoredAny.visit_seq(elements).map(|_| BoundedList(None));
            }
            list.push(element);
        }
        Ok(BoundedList(Some(list)))
    }
}
