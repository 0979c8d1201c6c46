//! Creates the schema, and checks that this build and this server can use it.

use super::link::Link;
use super::statement::Statement;
use crate::config::{Database, StoreConfig};
use crate::job::JobRequest;
use crate::store::request::IfMissing;
use crate::{Error, Result};

/// There is no format 1, since the first release had no such store.
const FORMAT: u8 = 2;
const MIN_SERVER_VERSION: i64 = 14_00_00;

/// Asks for the encoding, the server's version, and whether there are the schema and a store in it.
const INSPECT: &str = "SELECT getdatabaseencoding()::text, current_setting('server_version_num')::int8,
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
    EXISTS (SELECT FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
        WHERE nspname = $1 AND proname = 'store_format')";

/// A schema that was copied without its data, or emptied, lacks these rows.
const INSERT_SINGLE_ROWS: &str = "
    INSERT INTO thallo.cluster VALUES (1, 0, NULL) ON CONFLICT DO NOTHING;
    INSERT INTO thallo.leader_fence VALUES (1, 0, NULL) ON CONFLICT DO NOTHING;
    INSERT INTO thallo.listener VALUES (1, 0) ON CONFLICT DO NOTHING;
    INSERT INTO thallo.outbox_counter (one, origin, last_number)
        SELECT 1, left(md5(gen_random_uuid()::text), 16), 0 WHERE NOT EXISTS (SELECT FROM thallo.outbox_counter)";

/// Asks whether the role may create the tables in the schema, or else the schema.
const MAY_CREATE: &str =
    "SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1),
    has_database_privilege(current_database(), 'CREATE'))";

/// Gives each right that a node needs and the role lacks.
pub(super) const MISSING_RIGHTS: &str = "SELECT needed || ' on ' || relname FROM pg_class, LATERAL unnest(CASE relkind
        WHEN 'r' THEN '{SELECT,INSERT,UPDATE,DELETE}'::text[] WHEN 'S' THEN '{USAGE}' END) AS needed
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1) AND NOT CASE relkind
        WHEN 'S' THEN has_sequence_privilege(oid, needed) ELSE has_table_privilege(oid, needed) END
    ORDER BY relname";

const HAS_SINGLE_ROWS: &str = "SELECT EXISTS (SELECT FROM thallo.cluster) AND EXISTS (SELECT FROM thallo.leader_fence)
    AND EXISTS (SELECT FROM thallo.listener) AND EXISTS (SELECT FROM thallo.outbox_counter)";

/// The SQL that creates a store in the schema `namespace`.
pub fn ddl(namespace: &str) -> Result<String> {
    let config = StoreConfig { namespace: Some(namespace.into()), .."postgres://thallo@localhost".into() };
    Ok(schema_with_contents(&Database::of(&config).map_err(Error::Config)?))
}

fn schema_with_contents(database: &Database) -> String {
    format!("CREATE SCHEMA IF NOT EXISTS \"{}\";\n\n{}", database.schema, tables_and_functions(database))
}

fn tables_and_functions(database: &Database) -> String {
    let fields: Vec<_> = JobRequest::FIELDS.iter().map(|field| format!("'{field}'")).collect();
    database
        .qualify(concat!(include_str!("schema.sql"), include_str!("intake.sql")))
        .replace("{format}", &FORMAT.to_string())
        .replace("{channel}", &database.schema)
        .replace("{fields}", &fields.join(", "))
}

/// Makes sure that the store exists and has this build's format. It ends any transaction that it begins, unless it fails.
pub(super) async fn prepare(link: &Link, database: &Database, if_missing: IfMissing) -> Result<()> {
    let inspect = async || link.query(Statement::new(INSPECT).with(&database.schema)).await?.one();
    let (encoding, version, _, has_store): (String, i64, bool, bool) = inspect().await?;
    if version < MIN_SERVER_VERSION {
        let major = version / 1_00_00;
        return Err(Error::Config(format!("{database} runs PostgreSQL {major}, and Thallo needs 14 or later")));
    } else if encoding != "UTF8" {
        return Err(Error::Config(format!("{database} has the encoding {encoding}, and Thallo needs UTF8")));
    } else if has_store {
        check_format(database, link.query(Statement::new("SELECT thallo.store_format()")).await?.one()?)?;
        if link.query(Statement::new(HAS_SINGLE_ROWS)).await?.one()? {
            return Ok(());
        }
    } else if if_missing == IfMissing::Fail {
        let advice = "check the database and `namespace`, or create it with `thallo store migrate`";
        return Err(match link.query(Statement::new(MAY_CREATE).with(&database.schema)).await?.one()? {
            true => Error::NoSchema(format!("{database} does not exist: {advice}")),
            false => Error::Refused(format!("{database} does not exist: {advice} under a role that has `CREATE`")),
        });
    }

    // Of the processes that start together, one creates the store. The others then find it there.
    let lock = Statement::new("SELECT pg_advisory_xact_lock(hashtext('Thallo'), hashtext($1))").with(&database.schema);
    link.run_script("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'")
        .await?;
    link.query(lock).await?;
    let create = match inspect().await? {
        (_, _, _, true) => String::new(),
        // `CREATE SCHEMA IF NOT EXISTS` needs the right to create schemas, even if this one exists.
        (_, _, true, false) => tables_and_functions(database),
        (_, _, false, false) => schema_with_contents(database),
    };
    let created = link.run_script(&format!("{create}{}; COMMIT", database.qualify(INSERT_SINGLE_ROWS))).await;
    created.map_err(|error| match error {
        Error::Refused(why) if !create.is_empty() => Error::Refused(format!(
            "cannot create {why}. Give Thallo an empty schema that its role may create tables in, or have the \
             schema's owner run what `thallo store schema` prints"
        )),
        other => other,
    })
}

/// Every transaction calls it, since a newer release may migrate a store that this process has open.
pub(super) fn check_format(database: &Database, found: i64) -> Result<()> {
    if found == i64::from(FORMAT) { Ok(()) } else { Err(Error::newer(&database.to_string(), found, FORMAT)) }
}

/// Gives a sentence for each of the server's settings that puts jobs at risk.
pub(super) fn risks(fsync: bool, autovacuum: bool) -> Vec<String> {
    let risks = [
        (fsync, "PostgreSQL runs with `fsync = off`, so a power loss can destroy the store"),
        (autovacuum, "PostgreSQL runs with `autovacuum = off`, so the store grows until you vacuum its tables"),
    ];
    risks.into_iter().filter(|(is_on, _)| !is_on).map(|(_, risk)| risk.into()).collect()
}
