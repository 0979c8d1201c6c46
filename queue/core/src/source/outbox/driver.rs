//! What the outbox needs from each database's driver, and the errors that the drivers share.

use crate::{Error, Result};

/// Some integers and then some bytes: every query here has that shape.
pub(super) type Row = (Vec<i64>, Vec<u8>);

#[async_trait::async_trait]
pub(super) trait Driver: Send {
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>>;
}

pub(super) fn unexpected_reply() -> Error {
    Error::Refused("the table's columns are not those that `thallo outbox schema` prints".into())
}

pub(super) fn no_table(error: impl std::fmt::Display) -> Error {
    Error::Refused(format!("{error}; `thallo outbox schema` prints the SQL that creates the table"))
}
