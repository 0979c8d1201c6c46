//! The source of the plugin that rust.rs builds to test `async` handlers.

#![allow(unexpected_cfgs)]

use std::io::{Read, Write};
use std::time::Duration;

use anyhow::Context as _;
use futures_util::future::try_join3;
use futures_util::{AsyncReadExt, AsyncWriteExt};
use thallo_sdk::net::Tls;
use thallo_sdk::{AsyncContext, Context, Error, params};
use tracing::Instrument;

/// Whether the build used SIMD, and the flags of the project's own configuration.
fn flags(_: &Context, (): ()) -> thallo_sdk::Result<[bool; 2]> {
    Ok([cfg!(target_feature = "simd128"), cfg!(from_config)])
}

/// Sleeps, and writes to the database and then to Redis, while two requests are under way.
async fn overlap(ctx: &AsyncContext, url: String) -> anyhow::Result<(String, String, Vec<Vec<u16>>)> {
    let fetch = async |name: &str| {
        let request = ctx.http().put(format!("{url}/held")).body(name).send();
        let text = ctx.step(name, async { Ok(request.await?.text().into_owned()) }).await?;
        async { tracing::info!(bytes = text.len(), "fetched") }.instrument(tracing::info_span!("fetch", name)).await;
        anyhow::Ok(text)
    };
    let store = async {
        ctx.sleep(Duration::from_millis(10)).await;
        ctx.sql("main").execute("CREATE TABLE lists (list TEXT)", &[]).await?;
        let transaction = ctx.sql("main").begin().await?;
        transaction.execute("INSERT INTO lists VALUES ($1)", params![vec![1_u16, 300]]).await?;
        transaction.commit().await?;
        let transaction = ctx.sql("main").begin().await?;
        transaction.query::<Vec<u16>>("DELETE FROM lists RETURNING list", &[]).await?;
        transaction.rollback().await?;
        ctx.redis("cache").command(["SET", "stored", "1"]).await?;
        Ok(ctx.sql("main").query("SELECT list FROM lists", &[]).await?)
    };
    try_join3(fetch("a"), fetch("b"), store).await
}

async fn give_up(ctx: &AsyncContext, url: String) -> anyhow::Result<()> {
    let request = ctx.http().get(format!("{url}/held")).send();
    let error = ctx.timeout(Duration::from_millis(50), request).await.err().context("it was answered")?;
    Err(Error::fatal(error)).context("giving up")
}

async fn wait(ctx: &AsyncContext, (): ()) -> anyhow::Result<u32> {
    ctx.wait("a moment", Duration::from_millis(200)).context("waiting")?;
    Ok(ctx.job().attempt)
}

/// Has Redis echo more than a stream buffers, over TLS, in each way. Gives how many bytes came back.
async fn streams(ctx: &AsyncContext, port: u16) -> anyhow::Result<[usize; 2]> {
    let commands = format!("*2\r\n$4\r\nECHO\r\n$2000000\r\n{}\r\nQUIT\r\n", "x".repeat(2_000_000));
    let (mut first, mut second) = (Vec::new(), Vec::new());

    let mut blocking = Context::connect(ctx, "127.0.0.1", port)?;
    blocking.start_tls(&Tls::new())?;
    blocking.write_all(commands.as_bytes())?;
    blocking.read_to_end(&mut first)?;

    let mut stream = ctx.connect("127.0.0.1", port).await?;
    stream.start_tls(&Tls::new()).await?;
    stream.write_all(commands.as_bytes()).await?;
    stream.read_to_end(&mut second).await?;
    Ok([first, second].map(|reply| reply.iter().filter(|byte| **byte == b'x').count()))
}

thallo_sdk::plugin!(flags, overlap, give_up, wait, streams);
