//! SQL that commits once, under test: a step around a transaction, on any fake database.

use super::effects::{steps, workflow};
use super::sql::{self, Transaction};
use super::{Result, with};
use crate::HostError;

pub enum Begun {
    Saved(Vec<u8>),
    Open(Transaction),
}

pub fn begin(database: &str, name: &str) -> Result<Begun> {
    with(|run| run.refuse_in_batch("use steps or waits"))?;
    sql::check_grant(database)?;
    if let Some(saved) = workflow::begin_step(name)? {
        return Ok(Begun::Saved(saved));
    }
    let mut transaction = sql::begin(database)?;
    transaction.step = Some(name.into());
    Ok(Begun::Open(transaction))
}

pub fn commit(transaction: &Transaction, value: &[u8]) -> Result<()> {
    let step = transaction.step.as_ref().ok_or_else(|| HostError::Invalid("`once` did not begin it".into()))?;
    transaction.refuse_if_failed()?;
    steps::save(step, value)?;
    transaction.commit()
}
