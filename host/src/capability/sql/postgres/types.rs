//! A guest's values as PostgreSQL's text, and PostgreSQL's binary values as a guest's.
//!
//! Binary values do not depend on a session's settings, such as `DateStyle` and `extra_float_digits`.

use std::fmt::Write;

use fallible_iterator::FallibleIterator;
use postgres_protocol::types as binary;
use serde_json::value::RawValue;
use tokio_postgres::types::{Kind, Type};

use super::wire::Parameter;
use crate::capability::sql::Value;
use crate::capability::sql::driver::{BoxDynError, time_text};

const MAX_DIMENSIONS: usize = 6;
const JSONB_VERSION: &[u8] = &[1];
const DAY_MICROSECONDS: i64 = 86_400_000_000;
/// The calendar repeats after this many days, which are 400 years.
const CALENDAR_CYCLE: i64 = 146_097;

/// Whether `encode` needs the parameter's type for `value`, since it would differ for `bytea` or an array.
pub fn depends_on_type(value: &Value) -> bool {
    match value {
        Value::Text(text) | Value::Json(text) => text.trim_start().starts_with('[') || text.contains(['\\', '\0']),
        value => matches!(value, Value::Bytes(_)),
    }
}

pub fn encode(value: Value, wanted: &Type) -> Result<Parameter, String> {
    let text = match value {
        Value::Null => return Ok(Parameter::Null),
        Value::Bytes(bytes) if *wanted == Type::BYTEA => return Ok(Parameter::Bytes(bytes)),
        Value::Bytes(_) => return Err(format!("bytes fit only bytea, not {}", wanted.name())),
        // serde writes a type that wraps bytes as an array of numbers. Storing that array's text would silently store
        // the wrong bytes.
        Value::Json(json) if *wanted == Type::BYTEA && as_bytes(&json).is_some_and(|bytes| !bytes.is_empty()) => {
            return Err("an array of numbers does not fit bytea: pass the bytes themselves".into());
        }
        Value::Boolean(value) => value.to_string(),
        Value::Integer(value) => value.to_string(),
        Value::Real(value) => value.to_string(),
        Value::Text(text) | Value::Json(text) => text,
    };
    Ok(match wanted.kind() {
        _ if *wanted == Type::BYTEA => Parameter::Bytes(text.into()),
        Kind::Array(element) => Parameter::Text(array_literal(&text, element, MAX_DIMENSIONS).unwrap_or(text)),
        _ => Parameter::Text(text),
    })
}

/// Converts a JSON array to PostgreSQL's array syntax, or gives none for any other text. Numbers keep their digits.
fn array_literal(json: &str, of: &Type, dimensions: usize) -> Option<String> {
    let of_json = matches!(*of, Type::JSON | Type::JSONB);
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok().filter(|_| dimensions > 0)?;
    let elements = elements.iter().map(|element| match element.get() {
        "null" => Some("NULL".into()),
        raw if *of == Type::BYTEA
            && let Some(bytes) = as_bytes(raw) =>
        {
            Some(quote_element(&bytea_text(&bytes)))
        }
        raw if !of_json && raw.starts_with('[') => array_literal(raw, of, dimensions - 1),
        raw if !of_json && raw.starts_with('"') => {
            serde_json::from_str::<String>(raw).ok().map(|text| quote_element(&text))
        }
        raw => Some(quote_element(raw)),
    });
    Some(format!("{{{}}}", elements.collect::<Option<Vec<_>>>()?.join(",")))
}

/// Reads a JSON array of numbers from 0 to 255 as bytes.
fn as_bytes(json: &str) -> Option<Vec<u8>> {
    serde_json::from_str(json).ok()
}

fn bytea_text(bytes: &[u8]) -> String {
    bytes.iter().fold(r"\x".into(), |hex, byte| hex + &format!("{byte:02x}"))
}

pub fn quote_element(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
}

/// Converts a binary value. An array is cut short once its JSON is past `remaining` bytes, since the reply will refuse
/// it anyway.
pub fn decode(of: &Type, bytes: &[u8], remaining: usize) -> Result<Value, BoxDynError> {
    let text = |bytes| binary::text_from_sql(bytes).map(String::from);
    Ok(match *of {
        Type::VOID => Value::Null,
        Type::BOOL => Value::Boolean(binary::bool_from_sql(bytes)?),
        Type::INT2 => Value::Integer(binary::int2_from_sql(bytes)?.into()),
        Type::INT4 => Value::Integer(binary::int4_from_sql(bytes)?.into()),
        Type::INT8 => Value::Integer(binary::int8_from_sql(bytes)?),
        Type::OID => Value::Integer(binary::oid_from_sql(bytes)?.into()),
        // Convert through text, since widening the float would turn 0.1 into 0.10000000149.
        Type::FLOAT4 => Value::Real(binary::float4_from_sql(bytes)?.to_string().parse()?),
        Type::FLOAT8 => Value::Real(binary::float8_from_sql(bytes)?),
        Type::BYTEA => Value::Bytes(bytes.into()),
        Type::JSON => Value::Json(text(bytes)?),
        Type::JSONB => Value::Json(text(bytes.strip_prefix(JSONB_VERSION).ok_or("unknown JSONB")?)?),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::CHAR | Type::NAME | Type::XML => Value::Text(text(bytes)?),
        Type::UUID => Value::Text(uuid(binary::uuid_from_sql(bytes)?)),
        Type::NUMERIC => Value::Text(numeric(bytes)?),
        Type::DATE => Value::Text(match binary::date_from_sql(bytes)? {
            i32::MAX => "infinity".into(),
            i32::MIN => "-infinity".into(),
            days => date(days.into())?,
        }),
        Type::TIME => Value::Text(time_text(binary::time_from_sql(bytes)?.unsigned_abs())),
        Type::TIMESTAMP => Value::Text(timestamp(binary::timestamp_from_sql(bytes)?, "")?),
        Type::TIMESTAMPTZ => Value::Text(timestamp(binary::timestamp_from_sql(bytes)?, "Z")?),
        Type::INTERVAL => Value::Text(interval(bytes)?),
        _ => match of.kind() {
            Kind::Array(element) => Value::Json(json_array(element, bytes, remaining)?),
            Kind::Enum(_) => Value::Text(text(bytes)?),
            _ if of.name() == "citext" => Value::Text(text(bytes)?),
            _ => return Err(format!("a guest has no value for the type {}", of.name()).into()),
        },
    })
}

fn uuid(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// Formats a NUMERIC, which is a header and then digits in base 10,000. The first digit is `weight` places before the
/// units.
fn numeric(bytes: &[u8]) -> Result<String, BoxDynError> {
    let words: Vec<u16> = bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
    let &[_count, weight, sign, scale, ref digits @ ..] = &words[..] else { return Err("it is too short".into()) };
    let mut text = String::from(match sign {
        0xc000 => return Ok("NaN".into()),
        0xd000 => return Ok("Infinity".into()),
        0xf000 => return Ok("-Infinity".into()),
        0x4000 => "-",
        _ => "",
    });
    let weight = i32::from(weight.cast_signed());
    let digit = |index: i32| usize::try_from(index).ok().and_then(|index| digits.get(index)).copied().unwrap_or(0);
    write!(text, "{}", if weight < 0 { 0 } else { digit(0) })?;
    (1..=weight).try_for_each(|index| write!(text, "{:04}", digit(index)))?;
    if scale > 0 {
        text.push('.');
        let end = text.len() + usize::from(scale);
        (1..=i32::from(scale.div_ceil(4))).try_for_each(|place| write!(text, "{:04}", digit(weight + place)))?;
        text.truncate(end);
    }
    Ok(text)
}

/// Formats the date `days` after 2000-01-01. PostgreSQL's dates go beyond jiff's, so whole cycles of 400 years are
/// counted separately.
fn date(days: i64) -> Result<String, BoxDynError> {
    let in_cycle = jiff::Span::new().try_days(days.rem_euclid(CALENDAR_CYCLE))?;
    let date = jiff::civil::date(2000, 1, 1).checked_add(in_cycle)?;
    let year = match i64::from(date.year()) + 400 * days.div_euclid(CALENDAR_CYCLE) {
        year @ 0..=9999 => format!("{year:04}"),
        year => format!("{year:+05}"),
    };
    Ok(format!("{year}-{:02}-{:02}", date.month(), date.day()))
}

fn timestamp(microseconds: i64, zone: &str) -> Result<String, BoxDynError> {
    let (days, time) = (microseconds.div_euclid(DAY_MICROSECONDS), microseconds.rem_euclid(DAY_MICROSECONDS));
    Ok(match microseconds {
        i64::MAX => "infinity".into(),
        i64::MIN => "-infinity".into(),
        _ => format!("{}T{}{zone}", date(days)?, time_text(time.unsigned_abs())),
    })
}

fn interval(bytes: &[u8]) -> Result<String, BoxDynError> {
    let bytes: &[u8; 16] = bytes.try_into()?;
    let microseconds = binary::int8_from_sql(&bytes[..8])?;
    let (days, months) = (binary::int4_from_sql(&bytes[8..12])?, binary::int4_from_sql(&bytes[12..])?);
    let (sign, size) = (if microseconds < 0 { "-" } else { "" }, microseconds.unsigned_abs());
    let seconds = format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000);
    Ok(match (months, days, microseconds) {
        (i32::MAX, i32::MAX, i64::MAX) => "infinity".into(),
        (i32::MIN, i32::MIN, i64::MIN) => "-infinity".into(),
        _ => format!("P{months}M{days}DT{}S", seconds.trim_end_matches('0').trim_end_matches('.')),
    })
}

fn json_array(of: &Type, bytes: &[u8], remaining: usize) -> Result<String, BoxDynError> {
    let array = binary::array_from_sql(bytes)?;
    if array.dimensions().count()? > 1 {
        return Err("a guest has no value for an array of several dimensions".into());
    }
    let string = |text: String| serde_json::Value::String(text).to_string();
    let (mut json, mut elements) = (String::from("["), array.values());
    while let Some(element) = elements.next()?.filter(|_| json.len() <= remaining) {
        if json.len() > 1 {
            json.push(',');
        }
        json += &match element.map_or(Ok(Value::Null), |bytes| decode(of, bytes, remaining))? {
            Value::Null => "null".into(),
            Value::Boolean(value) => value.to_string(),
            Value::Integer(value) => value.to_string(),
            Value::Real(value) if value.is_finite() => serde_json::Value::from(value).to_string(),
            Value::Real(value) => string(value.to_string()),
            Value::Text(text) => string(text),
            Value::Bytes(bytes) => string(bytea_text(&bytes)),
            Value::Json(json) => json,
        };
    }
    Ok(json + "]")
}
