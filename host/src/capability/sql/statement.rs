//! What a statement does to its transaction and its session, judged by its text.
//!
//! A session lasts for one transaction, or else for one statement. The drivers enforce that whatever the text says. The
//! text is read so that a statement which relies on a longer session is refused, rather than silently going wrong.

use std::collections::BTreeSet;

use super::functions::{MAX_NAMES, SESSION_LOCKS, SESSION_UNLOCKS, TRANSACTION_LOCKS, functions};
use super::routine::{Routine, Scope, set_config_scopes};
use super::tokens::{Dialect, NO_TOKEN, Token, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Reads or changes rows.
    Plain,
    /// Calls a procedure, or runs a block of code.
    Call,
    /// Starts or ends a transaction.
    Control,
    Savepoint,
    RollbackTo,
    Other,
}

pub struct Statement<'a> {
    pub text: &'a str,
    pub kind: Kind,
    /// The first four tokens, after any opening brackets.
    words: [Token<'a>; 4],
    dialect: Dialect,
    /// Every name before a `(`, in lower case. Empty for a definition, whose calls do not run yet.
    pub functions: BTreeSet<String>,
}

impl<'a> Statement<'a> {
    pub fn new(text: &'a str, dialect: Dialect) -> Self {
        let mut tokens = Tokens::new(text, dialect).skip_while(|token| matches!(token, Token::Symbol('(' | ';')));
        let words = [(); 4].map(|()| tokens.find(|token| *token != Token::VersionComment).unwrap_or(NO_TOKEN));
        let [first, second, third, _] = words;
        let kind = if first.is("SELECT INSERT UPDATE DELETE WITH VALUES MERGE REPLACE SHOW TABLE") {
            // If the first word follows the start of a version comment, the server may skip it, and so run another kind
            // of statement.
            let is_certain =
                Tokens::new(text, dialect).take_while(|it| *it != first).all(|it| it != Token::VersionComment);
            if is_certain { Kind::Plain } else { Kind::Other }
        } else if first.is("CALL DO") {
            Kind::Call
        } else if first.is("ROLLBACK") && (second.is("TO") || third.is("TO")) {
            Kind::RollbackTo
        } else if first.is("SAVEPOINT RELEASE") {
            Kind::Savepoint
        } else if first.is("BEGIN COMMIT ROLLBACK END ABORT XA")
            || (first.is("START PREPARE") && second.is("TRANSACTION"))
        {
            Kind::Control
        } else {
            Kind::Other
        };
        let functions =
            if matches!(kind, Kind::Plain | Kind::Call) { functions(text, dialect) } else { BTreeSet::new() };
        Self { text, kind, words, dialect, functions }
    }

    pub fn starts_with(&self, words: &str) -> bool {
        self.words[0].is(words)
    }

    /// Whether the statement calls one of `names`, which have spaces between them.
    pub fn calls(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.functions.contains(name))
    }

    /// Unlike `calls`, this is not misled by a name with a list of columns, as in `WITH changes (id) AS`.
    pub fn calls_without_arguments(&self, names: &str) -> bool {
        self.calls(names)
            && self.tokens().zip(self.tokens().skip(2)).any(|(name, end)| name.is(names) && end == Token::Symbol(')'))
    }

    /// Whether this is a SET statement that has `word`, as `SET SESSION TRANSACTION READ ONLY` has `TRANSACTION`.
    pub fn sets(&self, word: &str) -> bool {
        self.starts_with("SET") && self.tokens().any(|token| token.is(word))
    }

    pub fn releases_session_lock(&self) -> bool {
        self.calls(SESSION_UNLOCKS)
    }

    /// Names the session state that the statement leaves for a later one, or needs from an earlier one. Such a
    /// statement must run in a transaction.
    pub fn session_use(&self) -> Option<&'static str> {
        let [first, second, third, _] = self.words;
        if first.is("CREATE") && self.creates_temporary() {
            return Some("a temporary table");
        }
        match self.dialect {
            Dialect::Postgres if first.is("SET LOAD") => Some("a setting"),
            Dialect::Postgres if first.is("PREPARE DECLARE LISTEN") => Some("a prepared statement, cursor or listener"),
            Dialect::Postgres if first.is("DO") => self.tokens().find_map(|token| match token {
                Token::Text(body) => Routine::read(body).session_use(),
                _ => None,
            }),
            Dialect::Postgres if first.is("SELECT") && self.has_pair("INTO", "TEMP TEMPORARY") => {
                Some("a temporary table")
            }
            Dialect::Postgres if self.calls("set_config") && set_config_scopes(self.text).contains(&Scope::Session) => {
                Some("a setting")
            }
            Dialect::Postgres if self.calls(SESSION_LOCKS) && !self.releases_session_lock() => Some("a lock"),
            Dialect::Postgres if self.only_calls("set_config") => Some("a setting"),
            Dialect::Postgres if self.only_calls(TRANSACTION_LOCKS) => Some("a lock"),
            Dialect::MySql if first.is("SET") => {
                let outlives_session = second.is("GLOBAL PERSIST PERSIST_ONLY PASSWORD DEFAULT STATEMENT");
                (!outlives_session).then_some("a setting or a variable")
            }
            Dialect::MySql if first.is("USE") => Some("a setting"),
            Dialect::MySql if first.is("FLUSH") && self.has_pair("READ", "LOCK") => Some("a lock"),
            Dialect::MySql if first.is("PREPARE HANDLER") => Some("a prepared statement or a handler"),
            Dialect::MySql if first.is("LOCK") || (self.calls("get_lock") && !self.calls("release_lock")) => {
                Some("a lock")
            }
            Dialect::MySql if self.calls_without_arguments("row_count found_rows") => {
                Some("an earlier statement's count of rows")
            }
            Dialect::MySql
                if self.calls("lastval") || (self.kind == Kind::Plain && self.has_pair("PREVIOUS", "VALUE")) =>
            {
                Some("a sequence's last value")
            }
            Dialect::MySql if first.is("SHOW") && (second.is("WARNINGS ERRORS COUNT") || third.is("WARNINGS")) => {
                Some("an earlier statement's warnings")
            }
            Dialect::MySql if self.kind == Kind::Plain && !first.is("SHOW") && self.reads_unset_variable() => {
                Some("a variable")
            }
            _ => None,
        }
    }

    fn tokens(&self) -> Tokens<'a> {
        Tokens::new(self.text, self.dialect)
    }

    /// Whether the statement calls `names` and does no other work that could use their effect. Calls within their
    /// arguments do not count as work.
    pub fn only_calls(&self, names: &str) -> bool {
        // The depth of brackets within one of those calls.
        let (mut depth, mut last) = (0, NO_TOKEN);
        let is_other_work = |token: Token<'a>| {
            let (opens, before) = (token == Token::Symbol('('), std::mem::replace(&mut last, token));
            if depth > 0 || (opens && before.is(names)) {
                depth += i32::from(opens) - i32::from(token == Token::Symbol(')'));
                return false;
            }
            opens || (before.is("FROM") && !token.is(names))
        };
        self.starts_with("SELECT CALL") && self.calls(names) && !self.tokens().any(is_other_work)
    }

    fn has_pair(&self, first: &str, second: &str) -> bool {
        self.tokens().zip(self.tokens().skip(1)).any(|pair| pair.0.is(first) && pair.1.is(second))
    }

    /// Whether a CREATE statement makes something temporary, as `CREATE TEMP TABLE t` and `CREATE TABLE temp.t` do.
    fn creates_temporary(&self) -> bool {
        let modifier = self.words[1..].iter().find(|word| !word.is("OR REPLACE GLOBAL LOCAL"));
        let schema = match self.dialect {
            Dialect::Postgres => "pg_temp",
            Dialect::Sqlite => "temp",
            Dialect::MySql => return modifier.is_some_and(|word| word.is("TEMPORARY")),
        };
        let mut name = self.tokens().skip(2).skip_while(|word| word.is("TABLE IF NOT EXISTS"));
        modifier.is_some_and(|word| word.is("TEMP TEMPORARY"))
            || (name.next().is_some_and(|word| word.is(schema)) && name.next() == Some(Token::Symbol('.')))
    }

    /// Whether the statement uses a user variable that it nowhere assigns with `:=`.
    fn reads_unset_variable(&self) -> bool {
        let (mut tokens, mut read, mut assigned) = (self.tokens(), BTreeSet::new(), BTreeSet::new());
        while let Some(token) = tokens.next() {
            let Token::Variable(name) = token else { continue };
            let names = if tokens.peek() == Some(Token::Symbol(':')) { &mut assigned } else { &mut read };
            if names.len() < MAX_NAMES {
                names.insert(name.to_lowercase());
            }
        }
        !read.is_subset(&assigned)
    }
}

#[cfg(test)]
mod tests {
    use super::Dialect::{MySql, Postgres, Sqlite};
    use super::*;

    #[test]
    fn comments_and_letter_case_hide_nothing() {
        for (dialect, statement, expected) in [
            (Sqlite, "-- begin\r\n (select 1)", Kind::Plain),
            (Sqlite, "/* select */ ; Begin", Kind::Control),
            (MySql, "# x\nstart/**/transaction", Kind::Control),
            (MySql, "rollback work", Kind::Control),
            (MySql, "rollback work to savepoint a", Kind::RollbackTo),
            (Postgres, "/* /* */ SELECT */ BEGIN", Kind::Control),
            (MySql, "/*!SET autocommit = */ (SELECT 0)", Kind::Other),
            (MySql, "/*!99999 SELECT */ USE other", Kind::Other),
            (MySql, "SET LOCAL autocommit = 0", Kind::Other),
            (Postgres, "-- nothing", Kind::Other),
        ] {
            assert_eq!(Statement::new(statement, dialect).kind, expected, "{statement}");
        }
    }

    #[test]
    fn only_a_statement_that_counts_on_its_session_needs_a_transaction() {
        for (dialect, statement, needs) in [
            (Postgres, "SELECT pg_catalog.SET_CONFIG('a.b', lower($1), false)", true),
            (Postgres, "SELECT set_config('a.b', lower($1), true), f()", false),
            (Postgres, "SELECT 'set_config(a, b, false)' -- pg_advisory_lock(1)", false),
            (Postgres, "SELECT set_config('a.b', $1, true)", true),
            (Postgres, "SELECT pg_advisory_xact_lock(hashtext($1))", true),
            (Postgres, "SELECT pg_advisory_xact_lock(1), f()", false),
            (Postgres, "SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))", true),
            (Postgres, "SELECT pg_advisory_xact_lock(1), (SELECT f())", false),
            (Postgres, "SELECT set_config('a.b', 'c', is_local => true), (SELECT count(*) FROM t)", false),
            (Postgres, "SELECT id FROM t WHERE pg_try_advisory_xact_lock(id)", false),
            (Postgres, "SELECT set_config('search_path', quote_ident(CAST($1 AS text)), true)", true),
            (Postgres, "SELECT set_config('a.b', (SELECT c FROM t), 'TRUE')", true),
            (Postgres, "SELECT set_config('a.b', 'c', true::boolean), f()", false),
            (Postgres, "DO $$ BEGIN PERFORM set_config('statement_timeout', '0', false); END $$", false),
            (MySql, "FLUSH TABLES WITH READ LOCK", true),
            (Sqlite, "CREATE VIRTUAL TABLE temp.v USING fts5(a)", true),
            (MySql, "WITH row_count (n) AS (SELECT 1) SELECT n FROM row_count", false),
            (Postgres, "UPDATE t SET role = 1", false),
            (Postgres, "ALTER ROLE r SET search_path = a", false),
            (Postgres, "SELECT 1 INTO TEMP t", true),
            (Postgres, "INSERT INTO temp VALUES (1)", false),
            (Postgres, "CREATE TABLE IF NOT EXISTS pg_temp.t (a int)", true),
            (Postgres, "CREATE FUNCTION f() RETURNS text RETURN set_config('a.b', 'c', false)", false),
            (Postgres, "DO $$ BEGIN EXECUTE format('SET search_path TO %I', 'a'); END $$", true),
            (Postgres, "DO $$ BEGIN SET work_mem = '1GB'; UPDATE t SET role = 1; END $$", false),
            (MySql, "SET @@global.max_connections = 9", false),
            (MySql, "/*!40101 SET NAMES latin1 */", true),
            (MySql, "SELECT @n := @N + 1, @@version, 'a@b' FROM t, (SELECT @n := 0) n", false),
            (MySql, "SELECT 1 INTO @n", true),
            (MySql, "SELECT PREVIOUS VALUE FOR s", true),
            (MySql, "SHOW GRANTS FOR app@localhost", false),
            (Sqlite, "CREATE TABLE temp (a)", false),
            (Sqlite, "CREATE TABLE temp.t (a)", true),
        ] {
            assert_eq!(Statement::new(statement, dialect).session_use().is_some(), needs, "{statement}");
        }
    }
}
