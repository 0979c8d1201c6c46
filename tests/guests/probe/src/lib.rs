//! A plugin with a task for each behaviour that tests need. Payloads are JSON unless a task says otherwise.
//!
//! `wasm32-unknown-unknown` has no clock, so there a task panics if it has to measure or pass time.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde::Deserialize;
use thallo_sdk::{Bincode, Context, Error, Item, Job, Raw, Result};

/// Returns `"main"`.
fn main(_: &Context, _: Raw) -> Result<&'static str> {
    Ok("main")
}

/// Returns any bytes as they came.
fn echo(_: &Context, bytes: Raw) -> Result<Raw> {
    Ok(bytes)
}

/// Takes a bincode `(u64, String)` and returns it as `(String, u64)`.
fn bincode(_: &Context, Bincode((number, text)): Bincode<(u64, String)>) -> Result<Bincode<(String, u64)>> {
    Ok(Bincode((text, number)))
}

/// `N`: fails before attempt N, then returns the attempt's number.
fn fail(ctx: &Context, until: u32) -> Result<u32> {
    match ctx.job().attempt {
        attempt if attempt < until => Err(format!("attempt {attempt} failed").into()),
        attempt => Ok(attempt),
    }
}

/// `"message"`: ends as dead.
fn fatal(_: &Context, message: String) -> Result {
    Err(Error::fatal(message))
}

/// `MS`: the first attempt asks for a retry after that long; a later one returns its number.
fn retry_after(ctx: &Context, ms: u64) -> Result<u32> {
    match ctx.job().attempt {
        1 => Err(Error::retry_after(Duration::from_millis(ms), "not yet")),
        attempt => Ok(attempt),
    }
}

#[derive(Deserialize)]
struct Snooze {
    ms: u64,
    times: Option<u64>,
}

/// `{"ms": MS, "times": N}`: snoozes the first N calls on this instance, or every call without
/// `times`, then returns the attempt's number.
fn snooze(ctx: &Context, Snooze { ms, times }: Snooze) -> Result<u32> {
    static SNOOZED: AtomicU64 = AtomicU64::new(0);
    if times.is_none_or(|times| SNOOZED.fetch_add(1, Ordering::Relaxed) < times) {
        return Err(Error::snooze(Duration::from_millis(ms)));
    }
    Ok(ctx.job().attempt)
}

/// `"message"`: panics.
fn panic(_: &Context, message: String) -> Result {
    panic!("{message}")
}

/// `MS`: computes for that long. With no payload, for ever and with no host call.
fn spin(_: &Context, ms: Option<u64>) -> Result {
    let end = ms.map(|ms| Instant::now() + Duration::from_millis(ms));
    while end.is_none_or(|end| Instant::now() < end) {
        std::hint::spin_loop();
    }
    Ok(())
}

/// `MS`: sleeps.
fn sleep(_: &Context, ms: u64) -> Result {
    std::thread::sleep(Duration::from_millis(ms));
    Ok(())
}

/// `N`: fills N MiB, frees them and returns N.
fn allocate(_: &Context, mib: usize) -> Result<usize> {
    Ok(black_box(vec![1_u8; mib << 20]).len() >> 20)
}

#[derive(Deserialize)]
struct Hold {
    mib: usize,
    ms: u64,
}

/// `{"mib": N, "ms": MS}`: fills N MiB, and keeps them while it sleeps.
fn hold(ctx: &Context, Hold { mib, ms }: Hold) -> Result {
    let _held = black_box(vec![1_u8; mib << 20]);
    sleep(ctx, ms)
}

/// Fills one MiB after another, with a pause so that other jobs do the same meanwhile, until memory runs out.
fn leak(ctx: &Context, _: Raw) -> Result {
    loop {
        black_box(vec![1_u8; 1 << 20]).leak();
        sleep(ctx, 1)?;
    }
}

/// Returns how many times this instance has run it, from 1.
fn count(_: &Context, _: Raw) -> Result<u64> {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    Ok(CALLS.fetch_add(1, Ordering::Relaxed) + 1)
}

/// `N`: logs `line 1` to `line N`.
fn log(_: &Context, lines: u64) -> Result {
    (1..=lines).for_each(|line| thallo_sdk::info!("line {line}"));
    Ok(())
}

/// `"text"`: prints it to stderr as a line, then to stdout with no line break.
fn print(_: &Context, text: String) -> Result {
    eprintln!("{text}");
    print!("{text}");
    Ok(())
}

#[derive(Deserialize)]
struct Progress {
    done: u64,
    total: u64,
    sleep_ms: Option<u64>,
}

/// `{"done": N, "total": N, "sleep_ms": MS}`: reports, then sleeps if asked to.
fn progress(ctx: &Context, Progress { done, total, sleep_ms }: Progress) -> Result {
    ctx.progress(done, total);
    sleep_ms.map_or(Ok(()), |ms| sleep(ctx, ms))
}

/// `N`: reports 1 to N of N, as fast as it can.
fn tick(ctx: &Context, total: u64) -> Result {
    (1..=total).for_each(|done| ctx.progress(done, total));
    Ok(())
}

#[derive(Deserialize)]
struct Pace {
    steps: u64,
    ms: u64,
}

/// `{"steps": N, "ms": MS}`: N times, logs `step K`, reports it and sleeps. Returns when it began
/// and ended, in microseconds of the machine's clock.
fn pace(ctx: &Context, Pace { steps, ms }: Pace) -> Result<[u128; 2]> {
    let began = UNIX_EPOCH.elapsed()?;
    for step in 1..=steps {
        thallo_sdk::info!("step {step}");
        ctx.progress(step, steps);
        sleep(ctx, ms)?;
    }
    Ok([began.as_micros(), UNIX_EPOCH.elapsed()?.as_micros()])
}

/// `N`: returns N bytes of `x`.
fn big(_: &Context, size: usize) -> Result<Raw> {
    Ok(Raw(vec![b'x'; size]))
}

/// Returns the job as the handler sees it.
fn info(ctx: &Context, _: Raw) -> Result<Job> {
    Ok(ctx.job().clone())
}

/// `"path"`: returns the file's text, or ends as dead.
fn read_file(_: &Context, path: String) -> Result<String> {
    std::fs::read_to_string(path).map_err(Error::fatal)
}

/// Runs one operation on files, such as `write /tmp/a text`. Gives what it read, or its error's text.
fn file(_: &Context, operation: String) -> Result<String> {
    use std::fs::{self, File};
    use std::io::Write;

    let done = |()| String::new();
    let result = match operation.split(' ').collect::<Vec<_>>()[..] {
        ["read", path] => fs::read_to_string(path),
        ["size", path] => fs::metadata(path).map(|found| found.len().to_string()),
        ["list", path] => fs::read_dir(path).map(|entries| {
            let mut names: Vec<_> = entries.flatten().map(|entry| entry.file_name().display().to_string()).collect();
            names.sort();
            names.join(" ")
        }),
        ["write", path, text] => fs::write(path, text).map(done),
        ["append", path, text] => {
            File::options().append(true).open(path).and_then(|mut it| write!(it, "{text}")).map(done)
        }
        ["grow", path, size] => File::create(path)?.set_len(size.parse()?).map(done),
        ["mkdir", path] => fs::create_dir_all(path).map(done),
        ["rmdir", path] => fs::remove_dir(path).map(done),
        ["remove", path] => fs::remove_file(path).map(done),
        ["rename", from, to] => fs::rename(from, to).map(done),
        _ => return Err(Error::fatal("there is no such operation")),
    };
    Ok(result.unwrap_or_else(|error| error.to_string().split(" (os").take(1).collect()))
}

/// `"NAME"`: returns the variable's value, or `null`.
fn env(_: &Context, name: String) -> Result<Option<String>> {
    Ok(std::env::var(name).ok())
}

/// `PORT`: connects to it on loopback, or ends as dead.
#[cfg(not(target_env = "p2"))]
fn connect(_: &Context, port: u16) -> Result {
    std::net::TcpStream::connect((std::net::Ipv4Addr::LOCALHOST, port)).map(drop).map_err(Error::fatal)
}

/// The same on WASI's own interface, since an older wasi-libc has no sockets for `std` to link.
#[cfg(target_env = "p2")]
fn connect(_: &Context, port: u16) -> Result {
    use wasip2::sockets::network::{IpAddressFamily, IpSocketAddress, Ipv4SocketAddress};
    use wasip2::sockets::{instance_network::instance_network, tcp_create_socket::create_tcp_socket};

    let address = IpSocketAddress::Ipv4(Ipv4SocketAddress { port, address: (127, 0, 0, 1) });
    let socket = create_tcp_socket(IpAddressFamily::Ipv4).map_err(Error::fatal)?;
    socket.start_connect(&instance_network(), address).map_err(Error::fatal)?;
    socket.subscribe().block();
    socket.finish_connect().map(drop).map_err(Error::fatal)
}

/// Throttles its tenant for this many milliseconds in its first run.
fn throttle(ctx: &Context, ms: u64) -> Result {
    let mut is_first = false;
    ctx.step("throttled", || Ok(std::mem::replace(&mut is_first, true)))?;
    if is_first { Err(Error::throttle(Duration::from_millis(ms))) } else { Ok(()) }
}

/// A batch handler. A payload of "panic", "spin" or "throttle" does that to the whole batch, and "fail" fails its own
/// job's first attempt. Each job's result is the size of its batch, and the id of that batch's first job.
fn together(ctx: &Context, items: Vec<Item<String>>) -> Result<Vec<Result<(usize, String)>>> {
    thallo_sdk::info!("a batch of {}", items.len());
    for item in &items {
        match &*item.payload {
            "panic" => panic!("a bad job"),
            "spin" => spin(ctx, None)?,
            "throttle" => return Err(Error::throttle(Duration::from_secs(600))),
            _ => {}
        }
    }
    let outcome = |item: &Item<String>| match (&*item.payload, item.job.attempt) {
        ("fail", 1) => Err(Error::retry_after(Duration::ZERO, "as asked")),
        _ => Ok((items.len(), ctx.job().id.clone())),
    };
    Ok(items.iter().map(outcome).collect())
}

thallo_sdk::plugin! {
    main, echo, bincode, fail, fatal, retry_after, snooze, panic, spin, sleep, allocate, count, log, print, progress,
    tick, pace, big, info, read_file, file, env, connect, hold, leak, throttle, batch!(together),
}
