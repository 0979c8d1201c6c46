//! Parameters and cells.

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

/// A parameter, or a cell of a row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// `NULL`, from `None`.
    Null,
    /// True or false.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Real(f64),
    /// Text, and also decimals, UUIDs, dates and times.
    Text(String),
    /// Binary data.
    Bytes(Vec<u8>),
    /// JSON text, and also arrays. From a `serde_json::Value`.
    Json(String),
}

macro_rules! from {
    ($variant:ident: $($type:ty),+) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}

from!(Boolean: bool);
from!(Integer: i8, i16, i32, i64, u8, u16, u32);
from!(Real: f32, f64);
from!(Text: &str, String);
from!(Bytes: &[u8], Vec<u8>, Box<[u8]>, Cow<'_, [u8]>);

impl<const N: usize> From<[u8; N]> for Value {
    fn from(bytes: [u8; N]) -> Self {
        Self::Bytes(bytes.into())
    }
}

// `params!` serializes other vectors. Without these three, Rust would infer `u8` for `vec![1, 2]`, and send bytes.
impl From<&[i32]> for Value {
    fn from(numbers: &[i32]) -> Self {
        serde_json::Value::from(numbers).into()
    }
}

impl From<Vec<i32>> for Value {
    fn from(numbers: Vec<i32>) -> Self {
        numbers.as_slice().into()
    }
}

impl<const N: usize> From<[i32; N]> for Value {
    fn from(numbers: [i32; N]) -> Self {
        numbers.as_slice().into()
    }
}

/// serde would write NaN and infinity as `null`. These go as text within the array, which is how PostgreSQL gives them.
macro_rules! from_floats {
    ($($float:ty),+) => {$(
        impl From<&[$float]> for Value {
            fn from(numbers: &[$float]) -> Self {
                let spell = |it: &$float| if it.is_finite() { format!("{it:?}") } else { format!("\"{it}\"") };
                Self::Json(format!("[{}]", numbers.iter().map(spell).collect::<Vec<_>>().join(",")))
            }
        }

        impl From<Vec<$float>> for Value {
            fn from(numbers: Vec<$float>) -> Self {
                numbers.as_slice().into()
            }
        }
    )+};
}

from_floats!(f32, f64);

/// RFC 3339 in UTC. It panics on a time before 1970 or after 9999.
impl From<SystemTime> for Value {
    fn from(time: SystemTime) -> Self {
        Self::Text(humantime::format_rfc3339_micros(time).to_string())
    }
}

/// ISO 8601, which PostgreSQL takes for an `interval`.
impl From<Duration> for Value {
    fn from(duration: Duration) -> Self {
        Self::Text(format!("PT{}.{:06}S", duration.as_secs(), duration.subsec_micros()))
    }
}

/// Past `i64::MAX` it goes as a decimal.
impl From<u64> for Value {
    fn from(number: u64) -> Self {
        number.try_into().map_or_else(|_| Self::Text(number.to_string()), Self::Integer)
    }
}

impl From<serde_json::Value> for Value {
    fn from(json: serde_json::Value) -> Self {
        Self::Json(json.to_string())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Clone + Into<Value>> From<&T> for Value {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}
