//! The jobs of the batch that a handler under test is given.

use super::effects::follow_ups;
use super::{Result, with};
use crate::{HostError, Job};

pub fn items() -> Result<Vec<(Job, Vec<u8>)>> {
    Ok(with(|run| run.batch.iter().map(|job| (job.job.clone(), job.payload.clone())).collect()))
}

pub fn enqueue(index: u32, json: &str, payload: &[u8]) -> Result<String> {
    with(|run| follow_ups::add(run, index as usize, json, payload))
}

/// A test node takes the outcomes from the handler itself.
pub fn finish(_: Vec<crate::Result<Vec<u8>>>) -> Result<()> {
    Err(HostError::Invalid("a plugin's exports run only on a node".into()))
}
