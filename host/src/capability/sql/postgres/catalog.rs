//! What a connection has looked up in the server's catalog: the database's own types and functions.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use fallible_iterator::FallibleIterator;
use postgres_protocol::Oid;
use postgres_protocol::message::backend::Message;
use tokio_postgres::types::{Kind, Type};

use super::wire::{Parameter, Request, Wire};
use crate::capability::sql::driver::DriverError;
use crate::capability::sql::routine::Routine;
use crate::capability::sql::statement::Statement;

const TYPE: &str = "SELECT typname::text, typtype::text, typbasetype::text, typelem::text, typcategory::text \
    FROM pg_catalog.pg_type WHERE oid = $1";
/// Selects the bodies of the user's own functions with the given names. Those of PostgreSQL and its extensions are
/// trusted with the session. A body in standard SQL is stored parsed, and has no `prosrc`.
const FUNCTIONS: &str = "SELECT lower(proname), CASE prosrc WHEN '' THEN pg_get_functiondef(p.oid) ELSE prosrc END \
    FROM pg_catalog.pg_proc p WHERE lower(proname) = ANY ($1) AND p.oid >= 16384 AND NOT EXISTS \
    (SELECT FROM pg_catalog.pg_depend WHERE classid = p.tableoid AND objid = p.oid AND deptype = 'e')";
/// The cache is cleared after this long, since a function may have been replaced.
const MAX_AGE: Duration = Duration::from_secs(60);
const MAX_ENTRIES: usize = 4096;
/// How many calls deep a function is followed.
const MAX_DEPTH: usize = 4;
/// PostgreSQL's limit on a name.
const MAX_NAME: usize = 63;

pub struct Catalog {
    /// A domain is kept as the type that it is based on.
    types: HashMap<Oid, Type>,
    /// Every function of each name, whatever its schema and parameters.
    functions: HashMap<String, Vec<Routine>>,
    since: Instant,
}

impl Catalog {
    pub fn new() -> Self {
        Self { types: HashMap::new(), functions: HashMap::new(), since: Instant::now() }
    }

    pub fn clear_if_stale(&mut self) {
        if self.since.elapsed() > MAX_AGE || self.types.len() + self.functions.len() > MAX_ENTRIES {
            *self = Self::new();
        }
    }

    pub fn known_type(&self, oid: Oid) -> Option<Type> {
        Type::from_oid(oid).or_else(|| self.types.get(&oid).cloned())
    }

    pub async fn types(&mut self, wire: &mut Wire, oids: &[Oid]) -> Result<Vec<Type>, DriverError> {
        let mut types = Vec::with_capacity(oids.len());
        for oid in oids {
            types.push(self.find_type(wire, *oid).await?);
        }
        Ok(types)
    }

    async fn find_type(&mut self, wire: &mut Wire, oid: Oid) -> Result<Type, DriverError> {
        if let Some(known) = self.known_type(oid) {
            return Ok(known);
        }
        let row = select(wire, TYPE, oid.to_string()).await?.pop().unwrap_or_default();
        let [name, class, base, element, category] = <[String; 5]>::try_from(row).unwrap_or_default();
        let named = |kind| Type::new(name, oid, kind, String::new());
        let found = match (class.as_str(), category.as_str(), base.parse(), element.parse()) {
            ("d", _, Ok(base), _) => Box::pin(self.find_type(wire, base)).await?,
            ("e", ..) => named(Kind::Enum(Vec::new())),
            (_, "A", _, Ok(element)) => named(Kind::Array(Box::pin(self.find_type(wire, element)).await?)),
            _ => named(Kind::Simple),
        };
        self.types.insert(oid, found.clone());
        Ok(found)
    }

    /// Finds a function that leaves state in the session, and that the statement calls directly or indirectly. Gives
    /// its name, and what it leaves.
    ///
    /// The functions' bodies must be read, since the server does not list a custom setting such as `app.tenant`.
    pub async fn session_use(
        &mut self,
        wire: &mut Wire,
        statement: &Statement<'_>,
    ) -> Result<Option<(String, &'static str)>, DriverError> {
        let (mut names, mut lock) = (Cow::Borrowed(&statement.functions), None);
        let mut unlocks = statement.releases_session_lock();
        for _ in 0..MAX_DEPTH {
            self.read_functions(wire, &names).await?;
            let mut called = BTreeSet::new();
            for (name, routines) in names.iter().filter_map(|name| self.functions.get_key_value(name)) {
                for routine in routines {
                    if routine.sets || (routine.only_sets_locally && statement.only_calls(name)) {
                        return Ok(Some((name.clone(), "a setting")));
                    }
                    lock = lock.or_else(|| routine.locks.then(|| (name.clone(), "a lock")));
                    unlocks |= routine.unlocks;
                    called.extend(routine.calls.iter().cloned());
                }
            }
            names = Cow::Owned(called);
        }
        Ok(lock.filter(|_| !unlocks))
    }

    async fn read_functions(&mut self, wire: &mut Wire, names: &BTreeSet<String>) -> Result<(), DriverError> {
        let is_new = |name: &&String| name.len() <= MAX_NAME && !self.functions.contains_key(*name);
        let new: Vec<_> = names.iter().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        let quoted: Vec<_> = new.iter().map(|name| super::types::quote_element(name)).collect();
        let rows = match select(wire, FUNCTIONS, format!("{{{}}}", quoted.join(","))).await {
            // The catalog may be closed to this user, and that must not fail the job's statement.
            Err(DriverError::Refused(_)) => Vec::new(),
            rows => rows?,
        };
        self.functions.extend(new.into_iter().map(|name| (name.clone(), Vec::new())));
        for [name, body] in rows.into_iter().filter_map(|row| <[String; 2]>::try_from(row).ok()) {
            self.functions.entry(name).or_default().push(Routine::read(&body));
        }
        Ok(())
    }
}

/// Runs a query of the catalog, whose columns must all be text.
async fn select(wire: &mut Wire, statement: &str, parameter: String) -> Result<Vec<Vec<String>>, DriverError> {
    wire.send(Request::default().describe(statement)?.execute(&[Parameter::Text(parameter)])?.sync()).await?;
    let mut rows = Vec::new();
    let take = |message| {
        if let Message::DataRow(row) = message {
            let text =
                |range: Option<_>| Ok(String::from_utf8_lossy(&row.buffer()[range.unwrap_or(0..0)]).into_owned());
            rows.push(row.ranges().map(text).collect()?);
        }
        Ok(())
    };
    wire.answer(true, take).await?;
    Ok(rows)
}
