//! The chaos run's plugin. It follows a script, and writes down in `/journal` when it was running.

mod script;

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use thallo_sdk::{Context, Error, NewJob, Result};

use self::script::{RunResult, Script, WaitResults};

const JOURNAL_PERIOD_MS: u64 = 50;
/// About as long as the producer takes to send a late signal, so that the two race.
const SIGNAL_TIMEOUT: Duration = Duration::from_millis(80);

static INSTANCE: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
static JOURNAL: LazyLock<File> = LazyLock::new(|| File::create_new(format!("/journal/{:x}", *INSTANCE)).unwrap());
static RUNS: AtomicU64 = AtomicU64::new(0);

fn main(ctx: &Context, script: Script) -> Result<RunResult> {
    let run = format!("{:x}-{}", *INSTANCE, RUNS.fetch_add(1, Ordering::Relaxed));
    write_journal(ctx, &run)?;
    let waits = wait(ctx, &script)?;
    // The effects are made before the attempt can fail, so the checker notices if a failed attempt's are committed.
    let awaited = make_effects(ctx, &script)?;
    for slept in (0..script.ms).step_by(JOURNAL_PERIOD_MS as usize) {
        std::thread::sleep(Duration::from_millis(JOURNAL_PERIOD_MS.min(script.ms - slept)));
        write_journal(ctx, &run)?;
    }
    match ctx.job().attempt {
        2 if script.failures >= 2 => panic!("as scripted"),
        attempt if attempt <= script.failures => Err("as scripted".into()),
        _ if script.fatal => Err(Error::fatal("as scripted")),
        _ => Ok(RunResult { run, awaited, waits }),
    }
}

/// Appends the time to the journal. The write is a later host call than the reading of the clock. So a line in the
/// journal proves that the node let this guest go on after that time, wherever the node was frozen.
fn write_journal(ctx: &Context, run: &str) -> Result {
    let micros = SystemTime::UNIX_EPOCH.elapsed()?.as_micros();
    Ok((&*JOURNAL).write_all(format!("{} {run} {micros}\n", ctx.job().id).as_bytes())?)
}

fn wait(ctx: &Context, script: &Script) -> Result<WaitResults> {
    let mut results = WaitResults::default();
    if script.signals > 0 {
        results.received.extend(ctx.signal::<u32>("go", Some(SIGNAL_TIMEOUT))?);
        let timed_out = results.received.is_empty();
        results.timed_out = (timed_out, ctx.step("timed out", || Ok(timed_out))?);
        for _ in results.received.len()..script.signals as usize {
            results.received.extend(ctx.signal::<u32>("go", None)?);
        }
    }
    if script.calls > 0 {
        // The children are in the parent's queue or in another, as the parent is in this one or not.
        let children = script.called().map(|child| NewJob::new(".main").queue("everyone").payload(child));
        let ends = ctx.call_all::<RunResult>("children", children)?;
        results.called = ends.into_iter().map(|child| Some(child.result.ok()?.run)).collect();
    }
    Ok(results)
}

fn make_effects(ctx: &Context, script: &Script) -> Result<Option<(u64, u64)>> {
    let count: u64 = ctx.state().get(&script.counter)?.unwrap_or(0);
    ctx.state().set(&script.counter, count + 1)?;
    for child in script.follow_ups() {
        ctx.enqueue(NewJob::new(".main").queue("everyone").payload(child))?;
    }
    if let Some(then) = script.then() {
        ctx.then(NewJob::new(".main").payload(then))?;
    }
    Ok(ctx.awaited()?.map(|ends| (ends.succeeded, ends.dead)))
}

thallo_sdk::plugin!(main);
