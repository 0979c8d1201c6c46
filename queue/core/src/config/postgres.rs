//! Reads the settings of a store in PostgreSQL.

use std::fmt;

use super::StoreConfig;
use crate::database::postgres::Config;

/// The clients take no longer name of a schema for `enqueue_in`.
const MAX_SCHEMA_BYTES: usize = 50;

/// A PostgreSQL URL, with the settings beside it applied.
#[derive(Clone)]
pub struct Database {
    pub config: Config,
    pub schema: String,
    /// The URL without its secrets.
    shown: String,
}

impl Database {
    pub(crate) fn of(store: &StoreConfig) -> Result<Self, String> {
        let schema = store.namespace();
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let starts_well = schema.starts_with(|c: char| !c.is_ascii_digit()) && !schema.starts_with("pg_");
        if !starts_well || schema.len() > MAX_SCHEMA_BYTES || !schema.chars().all(allowed) {
            return Err(format!(
                "the namespace {schema:?} names a schema, so it must be 1 to {MAX_SCHEMA_BYTES} lower-case letters, \
                 digits and `_`, and start with neither a digit nor `pg_`"
            ));
        } else if store.tls.is_some() {
            return Err(
                "PostgreSQL takes `sslmode`, `sslrootcert`, `sslcert` and `sslkey` in its URL, not `tls`".into()
            );
        } else if store.min_replicas.is_some() {
            return Err("`min_replicas` is for Redis; PostgreSQL has `synchronous_standby_names`".into());
        }
        // The table's user and password rank where libpq's variables do: below the URL's, and above the password file.
        let variable = |name: &str| {
            let given = match name {
                "PGUSER" => store.username.clone(),
                "PGPASSWORD" => store.password.as_ref().map(|secret| secret.0.clone()),
                _ => None,
            };
            given.or_else(|| std::env::var(name).ok())
        };
        let mut config = Config::parse_with(&store.url, variable).map_err(|error| error.to_string())?;
        config.require_primary();
        config.set_default_application_name("thallo");
        Ok(Self { config, schema: schema.into(), shown: store.to_string() })
    }

    /// Puts the store's schema into SQL that calls it `thallo`.
    pub(crate) fn qualify(&self, sql: &str) -> String {
        if self.schema == "thallo" { sql.into() } else { sql.replace("thallo.", &format!("\"{}\".", self.schema)) }
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the store in schema {} of {}", self.schema, self.shown)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
