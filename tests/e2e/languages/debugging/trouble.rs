//! Handlers that get into trouble. trouble.js and trouble.py have the same, and a comment marks each expected line.
//!
//! The tests build this as a project's `src/lib.rs`, for a target that has no files or randomness.

use std::hint::black_box;
use std::io::{Read, Write};
use std::time::Duration;

use thallo_sdk::{AsyncContext, Context, Error, Result};

fn count_for(ctx: &Context, seconds: f64) -> u64 {
    let (end, mut turns) = (ctx.now() + Duration::from_secs_f64(seconds), 0_u64);
    while !turns.is_multiple_of(1_000_000) || ctx.now() < end {
        turns = black_box(turns + 1);
    }
    turns
}

fn größe(ctx: &Context, seconds: f64) -> u64 {
    count_for(ctx, seconds) // counts
}

fn stuck_spinning(ctx: &Context, seconds: f64) -> Result<bool> {
    Ok(größe(ctx, seconds) > 0)
}

fn ask_partner(ctx: &Context, url: String) -> Result<u16> {
    Ok(ctx.http().get(url).send()?.status) // blocks
}

fn stuck_blocking(ctx: &Context, url: String) -> Result<u16> {
    ask_partner(ctx, url)
}

async fn await_partner(ctx: &AsyncContext, url: String) -> Result<u16> {
    Ok(ctx.http().get(url).send().await?.status) // awaits
}

async fn stuck_awaiting(ctx: &AsyncContext, url: String) -> Result<u16> {
    await_partner(ctx, url).await
}

fn descend(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { black_box(descend(black_box(depth + 1))) } // recurses
}

fn stuck_recursing(_: &Context, (): ()) -> Result<u64> {
    Ok(descend(0))
}

fn hoard() {
    loop {
        black_box(vec![1_u8; 8 << 20].leak()); // hoards
    }
}

fn stuck_hoarding(_: &Context, (): ()) -> Result {
    hoard();
    Ok(())
}

fn give_up(prices: &[u32]) -> u32 {
    prices[black_box(3)] // crashes
}

fn stuck_crashing(_: &Context, (): ()) -> Result<u32> {
    Ok(give_up(&[1]))
}

fn checkout(ctx: &Context, url: String) -> Result<String> {
    let (key, token) = (ctx.env("API_KEY")?, ctx.env("PLAIN_TOKEN")?);
    let plan: Option<String> = ctx.state().get("plan")?;
    let reserved = ctx.step("reserve", || Ok(ctx.redis("cache").command(["INCR", "reservations"])?.as_integer()))?;
    let path = if option_env!("ASKS_ELSEWHERE").is_some() { "quote" } else { "price" };
    let request = ctx.http().get(format!("{url}/{path}")).header("authorization", format!("Bearer {key}"));
    let price = request.header("x-token", &token).send()?.text().to_string();
    let (address, mut charge) = (url.trim_start_matches("http://"), String::new());
    let mut stream = ctx.connect("127.0.0.1", address.rsplit(':').next().unwrap_or_default().parse()?)?;
    write!(stream, "GET /charge?key={key} HTTP/1.1\r\nhost: {address}\r\nx-token: {token}\r\nconnection: close\r\n\r\n")?;
    stream.read_to_string(&mut charge)?;
    let dice: Vec<i64> = ctx.sql("main").query("SELECT random()", &[])?;
    let signature: String = ctx.hmac("API_KEY", "sha256", "order")?.iter().map(|byte| format!("{byte:02x}")).collect();
    let next = ctx.enqueue(thallo_sdk::NewJob::new(".stuck_crashing"))?;
    ctx.state().set("plan", "changed")?;
    let found = format!("found {:?}", (plan, reserved, price, charge, dice, signature, next, ctx.now()));
    if option_env!("IS_FIXED").is_some() {
        thallo_sdk::info!("a fix may log, read the clock at {:?}, and sleep", ctx.now());
        ctx.sleep(Duration::from_secs(600));
        return Ok(found);
    }
    Err(Error::fatal(found))
}

thallo_sdk::plugin!(
    stuck_spinning,
    stuck_blocking,
    stuck_awaiting,
    stuck_recursing,
    stuck_hoarding,
    stuck_crashing,
    checkout
);
