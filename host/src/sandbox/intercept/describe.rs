//! Calls as text. A replay compares these texts with recorded ones, so their form is part of a recording's format.

use std::fmt::Display;

use wasmtime::component::Resource;

use crate::capability::bindings::thallo::plugin::http::Request;
use crate::capability::bindings::thallo::plugin::sql::{Transaction, Value};
use crate::capability::recording::CallText;

/// It leaves out the timeout, which a fix may well change.
pub fn request(function: &str, Request { method, url, headers, body, .. }: &Request) -> CallText {
    let start = CallText::new(format_args!("{function} {method} {url}"));
    headers.iter().fold(start, |text, (name, value)| text.line(format!("{name}: {value}"))).line(body)
}

pub fn statement(function: &str, target: impl Display, statement: &str, parameters: &[Value]) -> CallText {
    let start = CallText::new(format_args!("{function} on {target}")).line(statement);
    parameters.iter().fold(start, |text, value| match value {
        Value::Null => text.line("null"),
        Value::Boolean(value) => text.line(value.to_string()),
        Value::Integer(value) => text.line(value.to_string()),
        Value::Real(value) => text.line(format!("{value:?}")),
        Value::Text(value) => text.line(format!("'{value}'")),
        Value::Bytes(value) => text.line([b"bytes ", &value[..]].concat()),
        Value::Json(value) => text.line(format!("json {value}")),
    })
}

pub fn transaction(handle: &Resource<Transaction>) -> String {
    format!("transaction {}", handle.rep())
}

pub fn command(function: &str, server: &str, words: &[Vec<u8>]) -> CallText {
    words.iter().fold(CallText::new(format_args!("{function} on {server}")), |text, word| {
        text.line([b"'", &word[..], b"'"].concat())
    })
}
