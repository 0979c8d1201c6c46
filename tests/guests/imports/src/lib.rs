//! The source of `tests/fixtures/plugin-1.0.0.wasm`, which calls every import of `thallo:plugin@1.0.0`.

use std::time::UNIX_EPOCH;

use thallo_sdk::{Context, NewJob, Result, params};

/// Gives what the node answered, as text.
fn main(ctx: &Context, _: ()) -> Result<Vec<String>> {
    thallo_sdk::info!("logged");
    ctx.progress(1, 2);
    ctx.enqueue(NewJob::new(".panic").max_attempts(1))?;
    ctx.then(NewJob::new(".after"))?;
    ctx.state().set("kept", 7)?;
    ctx.state().delete("deleted")?;

    let database = ctx.sql("main");
    database.execute("CREATE TABLE t (word TEXT)", &[])?;
    let (insert, select) = ("INSERT INTO t VALUES ($1)", "SELECT word FROM t");
    let transaction = database.begin()?;
    transaction.execute(insert, params!["rolled back"])?;
    let seen: Vec<String> = transaction.query(select, &[])?;
    transaction.rollback()?;
    let transaction = database.begin()?;
    transaction.execute(insert, params!["committed"])?;
    transaction.commit()?;

    Ok(vec![
        ctx.job().task.clone(),
        (ctx.now() > UNIX_EPOCH).to_string(),
        ctx.state().get::<u8>("kept")?.unwrap_or(0).to_string(),
        ctx.step("once", || Ok("saved".to_owned()))?,
        ctx.http().get(ctx.env("URL")?).send()?.text().into(),
        seen.concat(),
        database.query::<String>(select, &[])?.concat(),
        ctx.redis("cache").command(["INCR", "calls"])?.as_integer().unwrap_or(0).to_string(),
    ])
}

fn panic(_: &Context, _: ()) -> Result {
    panic!("as it should")
}

fn after(ctx: &Context, _: ()) -> Result<(Option<String>, Option<u64>)> {
    Ok((ctx.parent(), ctx.awaited()?.map(|ends| ends.dead)))
}

thallo_sdk::plugin!(main, panic, after);
