//! Copies a post into the feed of each member of its club, and marks it once that is done.

use serde::{Deserialize, Serialize};
use thallo_sdk::{Context, Error, NewJob, Result, params};

#[derive(Serialize, Deserialize)]
struct Post {
    post: i64,
}

#[derive(Serialize, Deserialize)]
struct Delivery {
    post: i64,
    member: i64,
}

/// The follow-ups are stored with this job's success, so a retry cannot add them twice.
fn post(ctx: &Context, Post { post }: Post) -> Result<usize> {
    let of_its_club = "SELECT members.id FROM members JOIN posts USING (club) WHERE posts.id = $1 ORDER BY 1";
    let members: Vec<i64> = ctx.sql("main").query(of_its_club, params![post])?;
    for &member in &members {
        ctx.enqueue(NewJob::new(".deliver").payload(Delivery { post, member }))?;
    }
    ctx.then(NewJob::new(".finish").payload(Post { post }))?;
    Ok(members.len())
}

/// An attempt can fail after its row was written, so the next must tolerate that row.
fn deliver(ctx: &Context, Delivery { post, member }: Delivery) -> Result {
    let insert = "INSERT INTO feed (member, post) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    ctx.sql("main").execute(insert, params![member, post])?;
    Ok(())
}

fn finish(ctx: &Context, Post { post }: Post) -> Result {
    let ends = ctx.awaited()?.ok_or_else(|| Error::fatal("only `post` enqueues this task"))?;
    let update = "UPDATE posts SET delivered = $2, undelivered = $3 WHERE id = $1";
    ctx.sql("main").execute(update, params![post, ends.succeeded, ends.dead + ends.cancelled])?;
    Ok(())
}

thallo_sdk::plugin!(post, deliver, finish);
