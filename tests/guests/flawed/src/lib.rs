//! A plugin of which tests make many versions, sound or not, by overwriting the end of [`MARK`] in the built file.

use std::hint::black_box;
use std::time::Duration;

use thallo_sdk::{CodecError, Context, Decode, Error, NewJob, Result};

/// Ends with the first letter of a flaw, and the version's number.
static MARK: [u8; 14] = *b"flawed-mark:-0";
/// How many jobs of a group wait at a time.
const WINDOW: u64 = 3;

fn flaw() -> u8 {
    black_box(&MARK)[12]
}

/// Shows the flaw, or gives the version's number.
fn end() -> Result<u8> {
    match flaw() {
        b't' => std::process::abort(),
        b'h' => loop {
            std::hint::spin_loop();
        },
        b'f' => Err(Error::fatal("on purpose")),
        b's' => Err(Error::snooze(Duration::from_secs(1))),
        b'e' => Err(Error::retry("the database is down")),
        _ => Ok(black_box(&MARK)[13] - b'0'),
    }
}

struct Number(u64);

impl Decode for Number {
    fn decode(bytes: Vec<u8>) -> Result<Self, CodecError> {
        if flaw() == b'd' { Err("expected a string".into()) } else { u64::decode(bytes).map(Self) }
    }
}

/// Takes any number.
fn main(_: &Context, _: Number) -> Result<u8> {
    end()
}

/// `N`: is dead unless it is job N of its group, from 0. It enqueues a later one, so the group never runs dry.
fn next(ctx: &Context, Number(number): Number) -> Result<u8> {
    let group = ctx.job().group.clone().unwrap_or_default();
    let expected = ctx.state().get(&group)?.unwrap_or(0);
    if number != expected {
        return Err(Error::fatal(format!("job {number} ran in the place of job {expected}")));
    }
    ctx.state().set(&group, number + 1)?;
    ctx.enqueue(NewJob::new(".next").payload(number + WINDOW).group(group).max_attempts(1))?;
    end()
}

thallo_sdk::plugin!(main, next);
