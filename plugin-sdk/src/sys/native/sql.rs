//! SQL under test: the test's function answers, and a node's rules for transactions apply.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Result, denied, try_with, with};
use crate::HostError;
use crate::sql::{Rows, Value};
use crate::testing::SqlReply;

pub fn query(name: &str, statement: &str, parameters: &[Value]) -> Result<Rows> {
    Ok(run_alone(name, statement, parameters)?.rows)
}

pub fn execute(name: &str, statement: &str, parameters: &[Value]) -> Result<u64> {
    Ok(run_alone(name, statement, parameters)?.changed)
}

pub fn begin(name: &str) -> Result<Transaction> {
    check_grant(name)?;
    record("BEGIN", &[]);
    Ok(Transaction {
        database: name.into(),
        step: None,
        is_committed: AtomicBool::new(false),
        has_failed: AtomicBool::new(false),
    })
}

#[derive(Debug)]
pub struct Transaction {
    database: String,
    /// The step whose result commits with it, if `once` began it.
    pub(super) step: Option<String>,
    /// Recorded when it is dropped, which follows at once on `commit` or `rollback`.
    is_committed: AtomicBool,
    /// After a statement has failed, it can only roll back, whole or to a savepoint.
    has_failed: AtomicBool,
}

impl Transaction {
    pub fn query(&self, statement: &str, parameters: &[Value]) -> Result<Rows> {
        Ok(self.run(statement, parameters)?.rows)
    }

    pub fn execute(&self, statement: &str, parameters: &[Value]) -> Result<u64> {
        Ok(self.run(statement, parameters)?.changed)
    }

    pub fn commit(&self) -> Result<()> {
        self.refuse_if_failed()?;
        self.is_committed.store(true, Relaxed);
        Ok(())
    }

    pub fn rollback(&self) -> Result<()> {
        Ok(())
    }

    fn run(&self, statement: &str, parameters: &[Value]) -> Result<SqlReply> {
        match Kind::of(statement) {
            Kind::Control => {
                return Err(HostError::Invalid("end a transaction with its `commit` or `rollback`".into()));
            }
            Kind::RollbackToSavepoint => {}
            Kind::Savepoint | Kind::Other => self.refuse_if_failed()?,
        }
        let reply = ask(&self.database, statement, parameters);
        self.has_failed.store(reply.is_err(), Relaxed);
        reply
    }

    pub(super) fn refuse_if_failed(&self) -> Result<()> {
        if self.has_failed.load(Relaxed) {
            let why = "an earlier statement of the transaction failed, so it can only roll back";
            return Err(HostError::Failed(why.into()));
        }
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        record(if self.is_committed.load(Relaxed) { "COMMIT" } else { "ROLLBACK" }, &[]);
    }
}

/// What a statement does to a transaction.
#[derive(PartialEq)]
enum Kind {
    /// Starts or ends one.
    Control,
    Savepoint,
    RollbackToSavepoint,
    Other,
}

impl Kind {
    fn of(statement: &str) -> Self {
        let start = without_leading_comments(statement).to_ascii_uppercase();
        let words: Vec<_> =
            start.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(3).collect();
        match words[..] {
            ["ROLLBACK", "TO", ..] | ["ROLLBACK", "WORK" | "TRANSACTION", "TO"] => Self::RollbackToSavepoint,
            ["BEGIN" | "COMMIT" | "ROLLBACK" | "END" | "ABORT" | "XA", ..] => Self::Control,
            ["START" | "PREPARE", "TRANSACTION", ..] => Self::Control,
            ["SAVEPOINT" | "RELEASE", ..] => Self::Savepoint,
            _ => Self::Other,
        }
    }
}

fn without_leading_comments(mut statement: &str) -> &str {
    loop {
        statement = statement.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        let end = match statement.get(..2) {
            Some("--") => "\n",
            Some("/*") => "*/",
            _ => return statement,
        };
        statement = statement[2..].split_once(end).map_or("", |(_, rest)| rest);
    }
}

fn run_alone(name: &str, statement: &str, parameters: &[Value]) -> Result<SqlReply> {
    check_grant(name)?;
    if Kind::of(statement) != Kind::Other {
        return Err(HostError::Invalid("each statement gets any connection; start a transaction with `begin`".into()));
    }
    ask(name, statement, parameters)
}

pub(super) fn check_grant(name: &str) -> Result<()> {
    if with(|run| run.node.sql.contains_key(name)) { Ok(()) } else { Err(denied(name, "sql")) }
}

fn ask(name: &str, statement: &str, parameters: &[Value]) -> Result<SqlReply> {
    let database = with(|run| run.node.sql.get(name).cloned()).ok_or_else(|| denied(name, "sql"))?;
    record(statement, parameters);
    database.borrow_mut()(statement, parameters)
}

fn record(statement: &str, parameters: &[Value]) {
    try_with(|run| run.did.statements.push((statement.into(), parameters.into())));
}
