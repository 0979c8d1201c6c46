//! Lets a job wait for an application that is down or overloaded, for up to an hour in all, with no attempt spent.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::app::thallo::app::delivery;
use crate::plugin::Failure;
use crate::plugin::thallo::plugin::{clock, log, steps, tenant};
use crate::retry;

/// The step in which a job keeps its [`Record`].
const STEP: &str = "waited for the application";
const ALLOWANCE_MS: u64 = 3_600_000;
const SHORTEST_PAUSE_MS: u64 = 1_000;
const LONGEST_PAUSE_MS: u64 = 30_000;

/// It adds up the pauses and reads no clock, so time in a backlog, a paused queue or the handler does not count.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    waited_ms: u64,
    /// The attempt in which the job last met an outage, and how long it has waited in that attempt.
    attempt: u32,
    waited_in_attempt_ms: u64,
}

/// Who has to wait.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Job,
    /// If the application has said for how long, the tenant's other jobs wait too.
    Tenant,
}

/// What becomes of a job that the application could not take, for the reason `why`.
pub fn wait(attempt: u32, why: String, retry_after: Option<&str>, scope: Scope) -> Result<Failure, Failure> {
    let mut record = load(attempt)?;
    let left_ms = ALLOWANCE_MS.saturating_sub(record.waited_ms);
    if left_ms == 0 {
        // This attempt is spent, so the next one that the job should see is the one after it.
        save(&Record { attempt: attempt + 1, ..record })?;
        return Ok(retry(format!("{why}; the job has waited for the application for an hour")));
    }
    // A quarter of the time so far: soon over after a restart, and few requests in a long outage.
    let usual_ms = (record.waited_in_attempt_ms / 4).clamp(SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS);
    let asked_ms = retry_after.and_then(parse_retry_after);
    let throttles = scope == Scope::Tenant && asked_ms.is_some();
    let pause_ms = asked_ms.unwrap_or(0).max(if throttles { SHORTEST_PAUSE_MS } else { usual_ms }).min(left_ms);
    record.waited_ms += pause_ms;
    record.waited_in_attempt_ms += pause_ms;
    save(&record)?;
    log::write(log::Level::Warn, &format!("{why}; the job waits, and spends no attempt"));
    if throttles {
        tenant::throttle()
    } else {
        delivery::postpone()
    }
    Ok(Failure::Snooze(pause_ms))
}

fn load(attempt: u32) -> Result<Record, Failure> {
    // A job may have steps from a time when a plugin's file ran its task, so a stranger's value is ignored.
    Ok(match steps::load(STEP)?.and_then(|json| serde_json::from_slice::<Record>(&json).ok()) {
        Some(record) if record.attempt == attempt => record,
        Some(record) if record.attempt < attempt => Record { attempt, waited_in_attempt_ms: 0, ..record },
        // Attempts start again only when an operator retries the job, and so does the hour.
        _ => Record { attempt, ..Record::default() },
    })
}

fn save(record: &Record) -> Result<(), Failure> {
    let json = serde_json::to_vec(record).expect("a record holds only numbers");
    Ok(steps::save(STEP, &json)?)
}

/// The header is a number of seconds, or a date.
fn parse_retry_after(header: &str) -> Option<u64> {
    let until = || httpdate::parse_http_date(header).ok()?.duration_since(UNIX_EPOCH).ok();
    let seconds = header.parse::<u64>().ok().map(|seconds| seconds.saturating_mul(1000));
    seconds.or_else(|| Some((until()?.as_millis() as u64).saturating_sub(clock::now_ms())))
}
