//! The application's SQLite file. It is never created, and its settings stay as they are.

use std::sync::Arc;

use rusqlite::{Connection, OpenFlags};
use tokio::sync::Mutex;

use super::driver::{Driver, Row, no_table};
use crate::config::Location;
use crate::source::SourceConfig;
use crate::{Error, Result};

pub(super) struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    pub fn open(config: &SourceConfig) -> Result<Self> {
        let Location::Sqlite { path, .. } = config.server().location()? else {
            return Err(Error::Config("expected sqlite:FILE".into()));
        };
        // SQLite would read a name that starts with `file:` as a URI.
        let path = std::path::Path::new(".").join(path);
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(failed)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }
}

#[async_trait::async_trait]
impl Driver for Sqlite {
    async fn run(&mut self, sql: String, parameters: &[&str]) -> Result<Vec<Row>> {
        let parameters: Vec<String> = parameters.iter().map(|&text| text.into()).collect();
        let connection = self.0.clone().lock_owned().await;
        let rows = tokio::task::spawn_blocking(move || {
            connection.prepare(&sql)?.query_map(rusqlite::params_from_iter(parameters), read)?.collect()
        });
        let rows: rusqlite::Result<_> = rows.await.map_err(|error| Error::Unavailable(error.to_string()))?;
        rows.map_err(failed)
    }
}

/// Reads a row's integers and its last column, which may be text or a blob.
fn read(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let last = row.as_ref().column_count() - 1;
    let integers = (0..last).map(|column| row.get(column)).collect::<rusqlite::Result<_>>()?;
    Ok((integers, row.get_ref(last)?.as_bytes()?.to_vec()))
}

fn failed(error: rusqlite::Error) -> Error {
    match error.to_string() {
        text if text.starts_with("no such table") => no_table(text),
        text => Error::Unavailable(text),
    }
}
