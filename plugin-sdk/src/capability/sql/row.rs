//! Reads rows into a handler's types.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Error as _, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Error, Value as Json};

use super::Value;
use crate::HostError;

#[derive(Clone, Debug, Default)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Value>>,
}

impl Rows {
    pub fn decode<T: DeserializeOwned>(self) -> Result<Vec<T>, HostError> {
        let columns = &self.columns;
        let rows: Result<_, _> = self.rows.into_iter().map(|cells| decode_row(columns, cells)).collect();
        rows.map_err(|why| HostError::Invalid(format!("a row of ({}) does not decode: {why}", columns.join(", "))))
    }
}

/// MySQL and SQLite give times with no zone, and SQLite puts a space before the hour. The types of chrono and jiff
/// do not say which spelling they want, so a time that one of them refuses is offered again in the next spelling.
fn decode_row<T: DeserializeOwned>(columns: &[String], mut cells: Vec<Value>) -> Result<T, Error> {
    loop {
        let mut taken = 0;
        if !cells.iter().any(|cell| time_without_zone(cell).is_some()) {
            return T::deserialize(Row { columns, cells, taken: &mut taken });
        }
        let decoded = T::deserialize(Row { columns, cells: cells.clone(), taken: &mut taken });
        let last = taken.saturating_sub(1);
        let Some(time) = time_without_zone(&cells[last]).filter(|_| decoded.is_err()) else { return decoded };
        // Sessions are in UTC.
        cells[last] = Value::Text(if time.contains(' ') { time.replace(' ', "T") } else { format!("{time}Z") });
    }
}

/// The cell's text, if it is like `2024-01-02T03:04:05.678` or `2024-01-02 03:04:05`.
fn time_without_zone(cell: &Value) -> Option<&str> {
    const PATTERN: &[u8] = b"0000-00-00T00:00:00.000000000";
    let Value::Text(text) = cell else { return None };
    let fits = |(byte, wanted): (u8, &u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'T' => byte == b'T' || byte == b' ',
        _ => byte == *wanted,
    };
    let has_length = ("0000-00-00T00:00:00".len()..=PATTERN.len()).contains(&text.len());
    (has_length && text.bytes().zip(PATTERN).all(fits)).then_some(text)
}

/// Defines `Deserializer` methods that hand over to what `$inner` makes of `self`.
macro_rules! delegate {
    ($inner:ident: $($method:ident $(($($name:ident: $type:ty),+))?)+) => {$(
        fn $method<V: Visitor<'de>>(self, $($($name: $type,)+)? visitor: V) -> Result<V::Value, Error> {
            self.$inner()?.$method($($($name,)+)? visitor)
        }
    )+};
}

type Names = &'static [&'static str];

struct Row<'a> {
    columns: &'a [String],
    cells: Vec<Value>,
    /// How many cells have been handed out. After an error, the last of them is the one that was refused.
    taken: &'a mut usize,
}

impl Row<'_> {
    fn into_cells(self) -> impl Iterator<Item = Cell> {
        self.cells.into_iter().map(Cell).inspect(move |_| *self.taken += 1)
    }

    fn only_cell(self) -> Result<Cell, Error> {
        let [value] = self.cells.try_into().map_err(|_| Error::custom("several columns need a struct or a tuple"))?;
        Ok(Cell(value))
    }
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let names = self.columns.iter().map(String::as_str);
        MapDeserializer::new(names.zip(self.into_cells())).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        SeqDeserializer::new(self.into_cells()).deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, length: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    delegate! { only_cell:
        deserialize_bool deserialize_char deserialize_str deserialize_string deserialize_bytes deserialize_byte_buf
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_f32 deserialize_f64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_unit
        deserialize_option deserialize_seq deserialize_enum(name: &'static str, variants: Names)
    }

    forward_to_deserialize_any!(map struct unit_struct identifier ignored_any);
}

/// Databases differ in how they hold booleans, decimals and JSON, so the wanted type decides how a cell reads.
struct Cell(Value);

impl Cell {
    /// For a wanted type that is not text: text may spell it.
    fn parsed(self) -> Result<Json, Error> {
        Ok(match self.0 {
            Value::Null => Json::Null,
            Value::Boolean(truth) => truth.into(),
            Value::Integer(number) => number.into(),
            Value::Real(number) => number.into(),
            Value::Text(text) | Value::Json(text) => {
                crate::json::from_slice(text.as_bytes()).unwrap_or(Json::String(text))
            }
            Value::Bytes(bytes) => bytes.into(),
        })
    }
}

impl IntoDeserializer<'_, Error> for Cell {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Cell {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Text(text) => visitor.visit_string(text),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Bytes(bytes) => SeqDeserializer::new(bytes.into_iter()).deserialize_any(visitor),
            _ => self.parsed()?.deserialize_any(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Integer(bit @ (0 | 1)) => visitor.visit_bool(bit == 1),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            // JSON has no infinity.
            Value::Real(number) => visitor.visit_f64(number),
            _ => self.parsed()?.deserialize_f64(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0 == Value::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    delegate! { parsed:
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128 deserialize_f32
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_map
        deserialize_tuple(length: usize) deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    }

    forward_to_deserialize_any!(char str string bytes byte_buf unit unit_struct tuple_struct identifier ignored_any);
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::params;

    fn read<T: DeserializeOwned>(columns: &str, cells: &[Value]) -> Result<T, HostError> {
        let rows = Rows { columns: columns.split(' ').map(Into::into).collect(), rows: vec![cells.to_vec()] };
        Ok(rows.decode()?.remove(0))
    }

    #[test]
    fn a_row_reads_by_name_by_order_or_as_its_one_cell() {
        #[derive(Debug, PartialEq, Deserialize)]
        struct Member {
            email: Option<String>,
            id: u32,
        }
        let cells = params![7, None::<&str>, "unread"];
        assert_eq!(read("id email more", cells), Ok(Member { id: 7, email: None }));
        assert_eq!(read("id email more", cells), Ok((7, (), "unread".to_owned())));
        assert_eq!(read("id email more", cells), Ok(json!({"id": 7, "email": null, "more": "unread"})));
        assert_eq!(read("count", params![7]), Ok(Some(7)));
    }

    #[test]
    fn the_wanted_type_decides_how_a_cell_reads() {
        #[derive(Debug, PartialEq, Deserialize)]
        enum Mood {
            Glad,
        }
        assert_eq!(read("a b c d", params![1, "12.50", "12", "12"]), Ok((true, 12.5, 12_u64, "12".to_owned())));
        assert_eq!(read("a b", params![json!([1, 2]), "[3]"]), Ok((vec![1, 2], vec![3])));
        assert_eq!(read("a b", params![vec![0_u8, 255], "Glad"]), Ok((vec![0_u8, 255], Mood::Glad)));
        assert_eq!(read("a b", params![u64::MAX, f64::INFINITY]), Ok((u64::MAX, f64::INFINITY)));
    }

    #[test]
    fn a_time_with_no_zone_reads_as_utc_and_stays_as_it_is_for_a_string() {
        #[derive(Debug, PartialEq, Deserialize)]
        struct Times {
            text: String,
            mysql: jiff::Timestamp,
            sqlite: Option<jiff::Timestamp>,
        }
        let (sqlite, mysql) = ("2024-01-02 03:04:05.5", "2024-01-02T03:04:05.500000");
        let time: jiff::Timestamp = "2024-01-02T03:04:05.5Z".parse().unwrap();
        let wanted = Times { text: sqlite.into(), mysql: time, sqlite: Some(time) };
        assert_eq!(read("text mysql sqlite", params![sqlite, mysql, sqlite]), Ok(wanted));
        assert_eq!(read("a b", params![mysql, vec![time]]), Ok((time, vec![time])));
        assert_eq!(read("a", params![sqlite]), Ok(time));
        assert!(read::<jiff::Timestamp>("a", params!["2024-13-02 03:04:05"]).is_err());
    }

    #[test]
    fn a_row_that_does_not_fit_is_invalid() {
        let why = |error| if let HostError::Invalid(why) = error { why } else { panic!("{error:?}") };
        assert!(why(read::<i64>("a b", params![1, 2]).unwrap_err()).contains("(a, b) does not decode: several"));
        assert!(why(read::<i64>("a", params!["one"]).unwrap_err()).contains("expected i64"));
        assert!(why(read::<(i64,)>("a b", params![1, 2]).unwrap_err()).contains("invalid length 2"));
    }
}
