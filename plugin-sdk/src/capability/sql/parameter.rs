//! Makes a parameter of any `Serialize` type, so that the SDK needs to know no crate of UUIDs, times or decimals.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::Value;

/// A statement's parameters, from anything that converts into [`sql::Value`](crate::sql::Value) or is `Serialize`.
///
/// A type that serializes as a string, as UUIDs, times and decimals do, goes as text. Vectors and
/// structs go as JSON, which PostgreSQL also takes for an array. It panics if a value has no JSON, as
/// a map with tuples for keys has none.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => {
        &[$({
            #[allow(unused_imports)]
            use $crate::__private::SerializedParameter as _;
            $crate::__private::Parameter($value).into_sql_value()
        }),*]
    };
}

/// One argument of `params!`. Rust prefers this type's own method, and turns to the trait's where its bound fails.
pub struct Parameter<T>(pub T);

impl<T: Into<Value>> Parameter<T> {
    /// Converts it.
    pub fn into_sql_value(self) -> Value {
        self.0.into()
    }
}

/// The way for a type that does not convert into [`Value`].
pub trait SerializedParameter<T> {
    /// Serializes it.
    fn into_sql_value(self) -> Value
    where
        T: Serialize;
}

impl<T> SerializedParameter<T> for Parameter<T> {
    #[track_caller]
    fn into_sql_value(self) -> Value
    where
        T: Serialize,
    {
        match serialize(&self.0) {
            Ok(value) => value,
            Err(why) => panic!("an SQL parameter of the type {} does not encode: {why}", std::any::type_name::<T>()),
        }
    }
}

fn serialize(value: &(impl Serialize + ?Sized)) -> serde_json::Result<Value> {
    let (mut json, mut last_bytes) = (Vec::new(), None);
    value.serialize(&mut Serializer::with_formatter(&mut json, ByteStrings(&mut last_bytes)))?;
    let text = || String::from_utf8_lossy(&json).into_owned();
    Ok(match json.first() {
        Some(b'[' | b'{') => Value::Json(text()),
        Some(b'"') => {
            last_bytes.map_or_else(|| serde_json::from_slice(&json).map(Value::Text), |it| Ok(Value::Bytes(it)))?
        }
        Some(b't' | b'f') => Value::Boolean(json == b"true"),
        Some(b'n') | None => Value::Null,
        Some(_) if json.iter().any(|byte| b".eE".contains(byte)) => Value::Real(serde_json::from_slice(&json)?),
        // Past `i64` it goes as a decimal.
        Some(_) => text().parse().map_or_else(|_| Value::Text(text()), Value::Integer),
    })
}

/// Writes a byte string as PostgreSQL spells one in an array, and keeps it in case it is the whole value.
struct ByteStrings<'a>(&'a mut Option<Vec<u8>>);

impl Formatter for ByteStrings<'_> {
    fn write_byte_array<W: Write + ?Sized>(&mut self, writer: &mut W, bytes: &[u8]) -> io::Result<()> {
        *self.0 = Some(bytes.into());
        writer.write_all(br#""\\x"#)?;
        bytes.iter().try_for_each(|byte| write!(writer, "{byte:02x}"))?;
        writer.write_all(b"\"")
    }
}

#[cfg(test)]
mod tests {
    use serde::Serializer;

    use super::*;

    fn text(text: &str) -> Value {
        Value::Text(text.into())
    }

    fn json(json: &str) -> Value {
        Value::Json(json.into())
    }

    #[test]
    fn a_type_of_another_crate_goes_as_what_it_serializes_to() {
        #[derive(Serialize)]
        struct Wrapper<T>(T);
        let time: jiff::Timestamp = "2024-01-02T03:04:05Z".parse().unwrap();
        assert_eq!(
            params![time, Some(&time), None::<jiff::Timestamp>],
            &[text("2024-01-02T03:04:05Z"), text("2024-01-02T03:04:05Z"), Value::Null]
        );
        assert_eq!(
            params![Wrapper(-7), Wrapper(2.0), Wrapper(false), Wrapper(u128::MAX), 7_usize],
            &[(-7).into(), 2.0.into(), false.into(), text(&u128::MAX.to_string()), 7.into()]
        );
    }

    #[test]
    fn the_standard_times_go_as_text_and_floats_keep_their_infinities() {
        let duration = std::time::Duration::from_millis(90_500);
        assert_eq!(
            params![std::time::UNIX_EPOCH + duration, duration, vec![f64::NAN, f64::NEG_INFINITY, 1.0], vec![0.5]],
            &[text("1970-01-01T00:01:30.500000Z"), text("PT90.500000S"), json(r#"["NaN","-inf",1.0]"#), json("[0.5]")]
        );
    }

    #[test]
    fn a_vector_goes_as_json_unless_it_holds_bytes() {
        struct Blob;
        impl Serialize for Blob {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_bytes(&[1, 255])
            }
        }
        let (names, bytes) = (vec![Some("a\"b"), None], vec![1_u8, 255]);
        assert_eq!(
            params![vec![1, 300], [1, 2], &names, vec![0.1_f32], [Blob]],
            &[json("[1,300]"), json("[1,2]"), json(r#"["a\"b",null]"#), json("[0.1]"), json(r#"["\\x01ff"]"#)]
        );
        for value in params![&bytes, &bytes[..], b"\x01\xff", &Some(bytes.clone()), Blob] {
            assert_eq!(*value, Value::Bytes(vec![1, 255]));
        }
    }
}
