//! What the body of a PostgreSQL function, procedure or DO block leaves in its session for the caller.

use std::collections::BTreeSet;

use super::functions::{SESSION_LOCKS, SESSION_UNLOCKS, functions};
use super::tokens::{Dialect, Token, Tokens};

/// How far the end of a call is looked for, in tokens.
const MAX_ARGUMENTS: usize = 256;
/// These settings, and custom ones such as `app.tenant`, change later results. Others, such as `work_mem`, do not.
const RESULT_CHANGING_SETTINGS: &str = "search_path schema role authorization session_authorization time timezone";

#[derive(Default)]
pub struct Routine {
    /// The routine changes a setting for the rest of the session.
    pub sets: bool,
    /// The routine changes a setting for the rest of the transaction, and itself does no work that would use it.
    pub only_sets_locally: bool,
    pub locks: bool,
    pub unlocks: bool,
    pub calls: BTreeSet<String>,
}

/// How long a setting lasts.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Session,
    Transaction,
}

impl Routine {
    /// Analyses a body. A routine that commits cannot be called in a transaction, and one that resets cleans up after
    /// itself. Both count as leaving nothing, whatever they call.
    pub fn read(body: &str) -> Self {
        let tokens = Tokens::new(body, Dialect::Postgres);
        let has = |words| tokens.clone().any(|token| token.is(words));
        if has("COMMIT RESET") {
            return Self::default();
        }
        let mut scopes = [set_scopes(body), set_config_scopes(body)].concat();
        if has("EXECUTE") {
            let texts =
                tokens.clone().filter_map(|token| if let Token::Text(text) = token { Some(text) } else { None });
            scopes.extend(texts.flat_map(set_scopes));
        }
        let calls = functions(body, Dialect::Postgres);
        let does_work = calls.iter().any(|name| name != "set_config")
            || has("FROM INSERT UPDATE DELETE MERGE CALL CREATE ALTER DROP TRUNCATE EXECUTE");
        Self {
            sets: scopes.contains(&Scope::Session),
            only_sets_locally: scopes.contains(&Scope::Transaction) && !does_work,
            locks: has(SESSION_LOCKS),
            unlocks: has(SESSION_UNLOCKS),
            calls,
        }
    }

    pub fn session_use(&self) -> Option<&'static str> {
        if self.sets { Some("a setting") } else { (self.locks && !self.unlocks).then_some("a lock") }
    }
}

/// Gives the scope of each call of `set_config` whose setting changes results, or is not given as a literal.
pub fn set_config_scopes(text: &str) -> Vec<Scope> {
    let (mut tokens, mut scopes) = (Tokens::new(text, Dialect::Postgres), Vec::new());
    while let Some(token) = tokens.next() {
        if !token.is("set_config") || tokens.peek() != Some(Token::Symbol('(')) {
            continue;
        }
        let mut depth = 0;
        let is_inside = |token: &Token<'_>| {
            depth += i32::from(*token == Token::Symbol('(')) - i32::from(*token == Token::Symbol(')'));
            depth > 0
        };
        let arguments: Vec<_> = tokens.clone().take(MAX_ARGUMENTS).take_while(is_inside).skip(1).collect();
        if let [Token::Text(name), Token::Symbol(',' | ':'), ..] = arguments[..]
            && !name.contains('.')
            && !Token::Word(name).is(RESULT_CHANGING_SETTINGS)
        {
            continue;
        }
        // The last argument may have a name or a cast, as in `is_local => true` and `'t'::boolean`.
        let last = arguments.rsplit(|token| *token == Token::Symbol(',')).next().unwrap_or_default();
        let is_local = last.iter().any(|token| match token {
            Token::Text(text) => Token::Word(text).is("true t on yes"),
            word => word.is("true"),
        });
        scopes.push(if is_local { Scope::Transaction } else { Scope::Session });
    }
    scopes
}

/// Gives the scope of each SET statement whose setting changes results.
fn set_scopes(text: &str) -> Vec<Scope> {
    let (mut tokens, mut starts_statement, mut scopes) = (Tokens::new(text, Dialect::Postgres), true, Vec::new());
    while let Some(token) = tokens.next() {
        if starts_statement && token.is("SET") {
            let is_local = tokens.peek().is_some_and(|word| word.is("LOCAL"));
            let mut name = tokens.clone().skip_while(|word| word.is("SESSION LOCAL"));
            if name.next().is_some_and(|word| word.is(RESULT_CHANGING_SETTINGS))
                || name.next() == Some(Token::Symbol('.'))
            {
                scopes.push(if is_local { Scope::Transaction } else { Scope::Session });
            }
        }
        starts_statement = token == Token::Symbol(';') || token.is("BEGIN THEN ELSE LOOP");
    }
    scopes
}
