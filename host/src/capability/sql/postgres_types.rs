//! A guest's values as PostgreSQL's, and back.

use serde_json::value::RawValue;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::{Oid, PgInterval};
use sqlx::postgres::{PgArgumentBuffer, PgTypeInfo, PgTypeKind, PgValueRef};
use sqlx::types::chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use sqlx::types::{BigDecimal, Uuid};
use sqlx::{Decode, Encode, Postgres, Type, TypeInfo, ValueRef};

use super::Value;

/// PostgreSQL counts from the year 2000.
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;
const MAX_DIMENSIONS: usize = 6;
const JSONB_VERSION: &[u8] = &[1];

pub enum Encoded {
    /// None is NULL.
    Binary(Option<Vec<u8>>),
    /// For the server to parse.
    Text(String),
}

/// The commonest types are encoded here, which spares a round trip.
pub fn encode(value: Value, wanted: &PgTypeInfo) -> Result<Encoded, String> {
    let wanted = without_domain(wanted);
    let text = match (value, wanted.name()) {
        (Value::Null, _) => return Ok(Encoded::Binary(None)),
        (Value::Bytes(bytes), "BYTEA") => return Ok(Encoded::Binary(Some(bytes))),
        (Value::Bytes(_), name) => return Err(format!("bytes fit only BYTEA, not {name}")),
        (Value::Boolean(value), _) => value.to_string(),
        (Value::Integer(value), _) => value.to_string(),
        (Value::Real(value), _) => value.to_string(),
        (Value::Text(text) | Value::Json(text), _) => text,
    };
    let bytes = match (wanted.name(), wanted.kind()) {
        ("TEXT" | "VARCHAR" | "CHAR" | "BYTEA" | "JSON", _) | (_, PgTypeKind::Enum(_)) => {
            return Ok(Encoded::Binary(Some(text.into())));
        }
        ("JSONB", _) => Some([JSONB_VERSION, text.as_bytes()].concat()),
        ("BOOL", _) => text.parse::<bool>().ok().map(|value| vec![value.into()]),
        ("INT2", _) => text.parse::<i16>().ok().map(|value| value.to_be_bytes().into()),
        ("INT4", _) => text.parse::<i32>().ok().map(|value| value.to_be_bytes().into()),
        ("INT8", _) => text.parse::<i64>().ok().map(|value| value.to_be_bytes().into()),
        ("FLOAT8", _) => text.parse::<f64>().ok().map(|value| value.to_be_bytes().into()),
        ("UUID", _) => text.parse::<Uuid>().ok().map(Into::into),
        ("TIMESTAMPTZ", _) => {
            let since_epoch = |at: jiff::Timestamp| at.as_microsecond() - EPOCH_MICROSECONDS;
            text.parse().ok().map(|at| since_epoch(at).to_be_bytes().into())
        }
        (_, PgTypeKind::Array(element)) => {
            let of_json = matches!(without_domain(element).name(), "JSON" | "JSONB");
            return Ok(Encoded::Text(array_literal(&text, of_json, MAX_DIMENSIONS).unwrap_or(text)));
        }
        _ => None,
    };
    Ok(bytes.map_or(Encoded::Text(text), |bytes| Encoded::Binary(Some(bytes))))
}

/// None unless `json` is an array. Numbers keep their digits.
fn array_literal(json: &str, of_json: bool, dimensions: usize) -> Option<String> {
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok().filter(|_| dimensions > 0)?;
    let quote = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
    let elements = elements.iter().map(|element| match element.get() {
        "null" => Some("NULL".into()),
        raw if !of_json && raw.starts_with('[') => array_literal(raw, of_json, dimensions - 1),
        raw if !of_json && raw.starts_with('"') => serde_json::from_str::<String>(raw).ok().map(|text| quote(&text)),
        raw => Some(quote(raw)),
    });
    Some(format!("{{{}}}", elements.collect::<Option<Vec<_>>>()?.join(",")))
}

fn without_domain(info: &PgTypeInfo) -> &PgTypeInfo {
    if let PgTypeKind::Domain(base) = info.kind() { without_domain(base) } else { info }
}

/// A value in the binary form of a type.
pub struct Parameter(pub PgTypeInfo, pub Option<Vec<u8>>);

impl Type<Postgres> for Parameter {
    fn type_info() -> PgTypeInfo {
        <Vec<u8> as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Parameter {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        Encode::<Postgres>::encode_by_ref(&self.1, buffer)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(self.0.clone())
    }
}

pub fn decode(value: PgValueRef<'_>) -> Result<Value, BoxDynError> {
    fn read<'a, T: Decode<'a, Postgres>>(value: PgValueRef<'a>) -> Result<T, BoxDynError> {
        T::decode(value)
    }
    if value.is_null() {
        return Ok(Value::Null);
    }
    let (info, bytes) = (value.type_info().into_owned(), value.as_bytes()?);
    let info = without_domain(&info);
    Ok(match (info.name(), info.kind()) {
        ("VOID", _) => Value::Null,
        ("BOOL", _) => Value::Boolean(read(value)?),
        ("INT2" | "INT4" | "INT8", _) => Value::Integer(read(value)?),
        ("OID", _) => Value::Integer(read::<Oid>(value)?.0.into()),
        // By way of its digits, so that 0.1 stays 0.1.
        ("FLOAT4", _) => Value::Real(read::<f32>(value)?.to_string().parse()?),
        ("FLOAT8", _) => Value::Real(read(value)?),
        ("BYTEA", _) => Value::Bytes(bytes.into()),
        ("JSON", _) => Value::Json(read(value)?),
        ("JSONB", _) => Value::Json(str::from_utf8(bytes.strip_prefix(JSONB_VERSION).ok_or("unknown JSONB")?)?.into()),
        ("TEXT" | "VARCHAR" | "CHAR" | "\"CHAR\"" | "NAME" | "citext" | "xml", _) | (_, PgTypeKind::Enum(_)) => {
            Value::Text(read(value)?)
        }
        (_, PgTypeKind::Array(_)) => Value::Json(json_array(read(value)?)),
        (name, _) => Value::Text(match (name, bytes) {
            ("UUID", _) => read::<Uuid>(value)?.to_string(),
            ("NUMERIC", [_, _, _, _, 0xc0, ..]) => "NaN".into(),
            ("NUMERIC", &[_, _, _, _, _, _, high, low, ..]) => {
                read::<BigDecimal>(value)?.with_scale(u16::from_be_bytes([high, low]).into()).to_plain_string()
            }
            ("DATE" | "TIMESTAMP" | "TIMESTAMPTZ", [0x7f, 0xff, 0xff, 0xff, ..]) => "infinity".into(),
            ("DATE" | "TIMESTAMP" | "TIMESTAMPTZ", [0x80, 0, 0, 0, ..]) => "-infinity".into(),
            ("DATE", _) => read::<NaiveDate>(value)?.to_string(),
            ("TIME", _) => read::<NaiveTime>(value)?.to_string(),
            ("TIMESTAMP", _) => read::<NaiveDateTime>(value)?.format("%FT%T%.f").to_string(),
            ("TIMESTAMPTZ", _) => read::<NaiveDateTime>(value)?.format("%FT%T%.fZ").to_string(),
            ("INTERVAL", _) => {
                let PgInterval { months, days, microseconds } = read(value)?;
                let seconds = BigDecimal::new(microseconds.into(), 6).normalized();
                format!("P{months}M{days}DT{}S", seconds.to_plain_string())
            }
            _ => return Err(format!("a guest has no value for the type {name}").into()),
        }),
    })
}

struct Element(Value);

impl Type<Postgres> for Element {
    fn type_info() -> PgTypeInfo {
        Parameter::type_info()
    }
}

impl Decode<'_, Postgres> for Element {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        decode(value).map(Self)
    }
}

fn json_array(elements: Vec<Element>) -> String {
    let string = |text: String| serde_json::Value::String(text).to_string();
    let elements = elements.into_iter().map(|Element(value)| match value {
        Value::Null => "null".into(),
        Value::Boolean(value) => value.to_string(),
        Value::Integer(value) => value.to_string(),
        Value::Real(value) if value.is_finite() => serde_json::Value::from(value).to_string(),
        Value::Real(value) => string(value.to_string()),
        Value::Text(text) => string(text),
        Value::Bytes(bytes) => string(bytes.iter().fold(r"\x".into(), |hex, byte| hex + &format!("{byte:02x}"))),
        Value::Json(json) => json,
    });
    format!("[{}]", elements.collect::<Vec<_>>().join(","))
}
