//! Keeps a plugin's role away from any Thallo store in its database. That store has every plugin's jobs and state.

use fallible_iterator::FallibleIterator;
use postgres_protocol::message::backend::Message;

use super::wire::{Request, Wire};
use crate::capability::Error;
use crate::capability::sql::driver::DriverError;

/// Gives a store's schema, and the REVOKE that closes it. That is empty if no REVOKE can, as for its owner.
///
/// A store is known by its functions, so the spelling of the server's address does not matter. A role counts with every
/// role that it can become.
const FIND_OPEN_STORE: &str = "
    WITH own AS (SELECT oid, rolsuper, rolname FROM pg_catalog.pg_roles WHERE pg_catalog.pg_has_role(session_user, oid, 'MEMBER')),
    tables AS (
        SELECT class.oid, relowner, nspname, nspowner FROM pg_catalog.pg_proc
        JOIN pg_catalog.pg_namespace AS space ON space.oid = pronamespace
        JOIN pg_catalog.pg_class AS class ON relnamespace = space.oid AND relkind = 'r'
        WHERE proname = 'store_format' AND EXISTS (
            SELECT FROM pg_catalog.pg_proc WHERE proname = 'open_request' AND pronamespace = space.oid)
    )
    SELECT nspname, CASE WHEN NOT bool_or(rolsuper OR own.oid IN (relowner, nspowner) OR rolname LIKE 'pg\\_%\\_all\\_data') THEN
        pg_catalog.format('REVOKE ALL ON ALL TABLES IN SCHEMA %I FROM PUBLIC, %s', nspname,
            string_agg(DISTINCT pg_catalog.quote_ident(rolname), ', '))
    END
    FROM tables, own WHERE own.oid IN (relowner, nspowner)
        OR pg_catalog.has_table_privilege(own.oid, tables.oid, 'DELETE, TRUNCATE, TRIGGER')
        OR pg_catalog.has_any_column_privilege(own.oid, tables.oid, 'SELECT, INSERT, UPDATE')
    GROUP BY nspname LIMIT 1";

/// `trusted_key` names the setting that turns this check off.
pub async fn refuse_open_store(wire: &mut Wire, trusted_key: &str) -> Result<(), DriverError> {
    let mut found = Vec::new();
    wire.send(Request::default().script(FIND_OPEN_STORE)?).await?;
    let take = |message| {
        if let Message::DataRow(row) = message {
            let text =
                |range: Option<_>| Ok(range.map(|range| String::from_utf8_lossy(&row.buffer()[range]).into_owned()));
            found = row.ranges().map(text).collect()?;
        }
        Ok(())
    };
    wire.answer(true, take).await?;
    let [Some(schema), revoke] = &found[..] else { return Ok(()) };
    let remedy = match revoke {
        Some(revoke) => format!("Run `{revoke}`, or give"),
        None => "Give".into(),
    };
    Err(DriverError::Refused(Error::Denied(format!(
        "the role can read or write the Thallo store in schema {schema}, which has every plugin's jobs and state. {remedy} \
         the plugin a role with no rights there. If the plugin may have them, set {trusted_key} to true"
    ))))
}
