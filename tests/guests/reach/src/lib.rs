//! A plugin for tests of what a guest can reach. It is built for `wasm32-wasip2`.

#[cfg(target_env = "p2")]
mod wasi_http;

#[cfg(target_env = "p2")]
mod sequence;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use thallo_sdk::{Context, Error, Result, params};

#[cfg(target_env = "p2")]
use self::sequence::{fail_after, run_all};

static FORGOTTEN: AtomicU32 = AtomicU32::new(0);

/// Gives the status and the body.
fn get(ctx: &Context, url: String) -> Result<(u16, String)> {
    let response = ctx.http().get(url).send()?;
    Ok((response.status, response.text().into()))
}

/// Sends a request in which each `$KEY` stands for that variable. Its body starts with `padding` spaces. Gives the final
/// URL and the body.
fn send(ctx: &Context, (url, header, body, padding): (String, String, String, usize)) -> Result<(String, String)> {
    let key = ctx.env("KEY")?;
    let [url, header, body] = [url, header, body].map(|text| text.replace("$KEY", &key));
    let response = ctx.http().put(url).header("x-key", header).body(" ".repeat(padding) + &body).send()?;
    Ok((response.url.clone(), response.text().into()))
}

/// The same as `get`, through `wasi:http`.
#[cfg(target_env = "p2")]
fn fetch(_: &Context, url: String) -> Result<(u16, String)> {
    wasi_http::finish(wasi_http::start(&url)?)
}

/// Starts a request to the first URL, gets the second, and ends with the first still under way.
#[cfg(target_env = "p2")]
fn forget(ctx: &Context, (forgotten, awaited): (String, String)) -> Result<(u16, String)> {
    FORGOTTEN.fetch_add(1, Relaxed);
    std::mem::forget(wasi_http::start(&forgotten)?);
    get(ctx, awaited)
}

/// How many requests this instance has forgotten.
fn forgotten(_: &Context, (): ()) -> Result<u32> {
    Ok(FORGOTTEN.load(Relaxed))
}

/// By the SDK, and from WASI's environment.
fn env(ctx: &Context, name: String) -> Result<(String, Option<String>)> {
    Ok((ctx.env(&name)?, std::env::var(name).ok()))
}

/// Each step is `read`, `write`, `remove` or `link` and a path. Gives what each read, or null if it failed.
fn files(_: &Context, steps: Vec<(String, String)>) -> Result<Vec<Option<String>>> {
    let run = |(action, path): (String, String)| match &*action {
        "read" => fs::read_to_string(path),
        "write" => fs::write(path, "written").map(|()| String::new()),
        "remove" => fs::remove_file(path).map(|()| String::new()),
        _ => fs::hard_link(path, "/out/link").map(|()| String::new()),
    };
    Ok(steps.into_iter().map(|step| run(step).ok()).collect())
}

/// Inserts `ending` in a transaction, which it then ends in that way.
fn insert(ctx: &Context, ending: String) -> Result {
    ctx.sql("main").execute("CREATE TABLE IF NOT EXISTS endings (ending TEXT)", &[])?;
    let transaction = ctx.sql("main").begin()?;
    transaction.execute("INSERT INTO endings VALUES ($1)", params![&*ending])?;
    match &*ending {
        "commit" => transaction.commit()?,
        "forget" => std::mem::forget(transaction),
        "trap" => panic!("in a transaction"),
        "fail" => return Err(Error::fatal("in a transaction")),
        url => drop(ctx.http().get(url).send()?),
    }
    Ok(())
}

/// Adds one to `counter` in a transaction, and leaves that idle until the file `path` exists. Then it commits.
fn hold(ctx: &Context, path: String) -> Result {
    let transaction = ctx.sql("main").begin()?;
    transaction.execute("UPDATE counter SET n = n + 1", &[])?;
    while fs::metadata(&path).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    Ok(transaction.commit()?)
}

fn query(ctx: &Context, statement: String) -> Result<Vec<String>> {
    Ok(ctx.sql("main").query(&statement, &[])?)
}

fn redis(ctx: &Context, words: Vec<String>) -> Result<Option<i64>> {
    Ok(ctx.redis("cache").command(words)?.as_integer())
}

/// Sends `text` to a port of this machine. Gives the first line of the answer, or with `listens` false, returns at once.
fn talk(ctx: &Context, (port, text, listens): (u16, String, bool)) -> Result<Option<String>> {
    let mut stream = ctx.connect("127.0.0.1", port)?;
    let text = if text.contains("$KEY") { text.replace("$KEY", &ctx.env("KEY")?) } else { text };
    stream.write_all(text.as_bytes())?;
    Ok(if listens { BufReader::new(stream).lines().next().transpose()? } else { None })
}

#[cfg(target_env = "p2")]
thallo_sdk::plugin!(
    get, fetch, forget, forgotten, env, files, insert, hold, query, redis, talk, send, run_all, fail_after
);
#[cfg(not(target_env = "p2"))]
thallo_sdk::plugin!(get, forgotten, env, files, insert, hold, query, redis, talk, send);
