//! Finds the functions that a piece of SQL calls, and names those of PostgreSQL that take or release locks.

use std::collections::BTreeSet;

use super::tokens::{Dialect, NO_TOKEN, Token, Tokens};

/// How many names of a statement's functions and variables are kept.
pub const MAX_NAMES: usize = 256;
pub const SESSION_LOCKS: &str =
    "pg_advisory_lock pg_advisory_lock_shared pg_try_advisory_lock pg_try_advisory_lock_shared";
pub const SESSION_UNLOCKS: &str = "pg_advisory_unlock pg_advisory_unlock_shared pg_advisory_unlock_all";
pub const TRANSACTION_LOCKS: &str = "pg_advisory_xact_lock pg_advisory_xact_lock_shared \
    pg_try_advisory_xact_lock pg_try_advisory_xact_lock_shared";

/// Gives each name that stands before a `(`, in lower case.
pub fn functions(text: &str, dialect: Dialect) -> BTreeSet<String> {
    let (mut names, mut is_table, mut last) = (BTreeSet::new(), false, NO_TOKEN);
    for token in Tokens::new(text, dialect) {
        match (last, token) {
            (Token::Word(name), Token::Symbol('(')) if !is_table && names.len() < MAX_NAMES => {
                names.insert(name.to_ascii_lowercase());
            }
            // What follows INTO is a table, with or without its schema, and then its columns.
            (Token::Symbol('.'), _) | (_, Token::Symbol('.')) => {}
            _ => is_table = last.is("INTO"),
        }
        last = token;
    }
    names
}
