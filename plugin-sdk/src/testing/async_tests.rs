//! `async` handlers, as a test meets them.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Context as _;
use futures_util::future::{join_all, pending, poll_fn};
use futures_util::{FutureExt, join, select, try_join};

use super::*;
use crate::http::Response;
use crate::redis::Reply;
use crate::{AsyncContext, Context, Error, HostError, Result, params};

const SECOND: Duration = Duration::from_secs(1);

fn node() -> TestNode {
    TestNode::new()
        .http(|request| Ok(Response::new(200, request.url.clone())))
        .sql("main", |_, parameters| Ok(SqlReply::rows(["n"], [&[parameters[0].clone()]])))
        .redis("cache", |words| Ok(Reply::Bytes(words[1].clone())))
}

#[test]
fn joined_sleeps_take_as_long_as_the_longest() {
    async fn handler(ctx: &AsyncContext, _: ()) -> anyhow::Result<Vec<u64>> {
        let start = ctx.now();
        // Past 30 futures, `join_all` gives each a waker of its own.
        let sleeps = (1..=40).rev().map(|seconds| ctx.sleep(seconds * SECOND).map(|()| ctx.now()));
        join_all(sleeps).await.into_iter().map(|end| Ok(end.duration_since(start)?.as_secs())).collect()
    }
    assert_eq!(TestJob::new("").run_any(handler).result, Ok((1..=40).rev().collect()));
}

#[test]
fn calls_take_temporaries_inside_a_join_and_the_handler_is_send() {
    async fn handler(ctx: &AsyncContext, n: u8) -> anyhow::Result<(String, Vec<u8>, Vec<u8>, Option<i64>)> {
        let transaction = ctx.sql("main").begin().await?;
        let (response, alone, inside, _, reply) = try_join!(
            ctx.http().get(format!("https://example.com/{n}")).send(),
            ctx.sql("main").query(&format!("SELECT {n}"), params![n]),
            transaction.query("SELECT", params![n + 1]),
            transaction.execute("UPDATE", params![n]),
            ctx.redis("cache").command(["ECHO", &n.to_string()]),
        )?;
        transaction.commit().await?;
        ctx.sql("main").begin().await?.rollback().await?;
        ctx.step("send", async { Ok(ctx.timeout(SECOND, ctx.sleep(SECOND / 2)).await?) }).await?;
        Ok((response.text().into(), alone, inside, reply.as_integer()))
    }
    let report = node().run_any(&mut TestJob::new("7"), async |ctx: &AsyncContext, n| handler(ctx, n).boxed().await);
    assert_eq!(report.result, Ok(("https://example.com/7".into(), vec![7], vec![8], Some(7))));
    let statements: Vec<_> = report.statements.iter().map(|(statement, _)| statement).collect();
    assert_eq!(statements, ["BEGIN", "SELECT 7", "SELECT", "UPDATE", "COMMIT", "BEGIN", "ROLLBACK"]);
}

#[test]
fn a_call_that_is_never_polled_does_nothing_and_a_dropped_begin_rolls_back() {
    let report = node().run_any(&mut TestJob::new(""), async |ctx: &AsyncContext, ()| -> Result<bool> {
        drop(ctx.http().get("https://example.com").send());
        Ok(ctx.sql("main").begin().now_or_never().is_none())
    });
    assert_eq!((report.result, report.requests), (Ok(true), vec![]));
    assert_eq!(report.statements, [("BEGIN".into(), vec![]), ("ROLLBACK".into(), vec![])]);
}

#[test]
fn overlapping_steps_are_saved_and_refuse_only_their_own_effects() {
    let runs = Cell::new(0);
    let handler = async |ctx: &AsyncContext, ()| -> anyhow::Result<Vec<bool>> {
        let work = async || {
            ctx.sleep(2 * SECOND).await;
            runs.set(runs.get() + 1);
            Ok(matches!(ctx.state().set("inside", 1), Err(HostError::Invalid(_))))
        };
        let steps = join_all((0..2).map(|n| ctx.step(&format!("step {n}"), work())));
        let (refused, beside) = join!(steps, ctx.sleep(SECOND).map(|()| ctx.state().set("beside", 1)));
        beside?;
        ctx.wait("a while", 60 * SECOND).context("waiting")?;
        Ok(refused.into_iter().collect::<Result<_>>()?)
    };
    let (mut node, mut job) = (TestNode::new(), TestJob::new(""));
    assert_eq!(node.run_any(&mut job, handler).result, Err(Error::snooze(60 * SECOND)));
    node.advance(60 * SECOND);
    assert_eq!(node.run_any(&mut job, handler).result, Ok(vec![true, true]));
    assert_eq!((runs.get(), node.get("beside"), node.get::<u8>("inside")), (2, Some(1), None));
}

#[test]
fn a_handler_may_return_any_error() {
    fn boxed(ctx: &Context, _: ()) -> Result<(), Box<dyn std::error::Error>> {
        Ok(ctx.wait("a while", SECOND)?)
    }
    fn bails(_: &Context, _: ()) -> anyhow::Result<()> {
        anyhow::bail!(Error::fatal("no such user"))
    }
    assert_eq!(TestJob::new("").run_any(boxed).result, Err(Error::snooze(SECOND)));
    assert_eq!(TestJob::new("").run_any(bails).result, Err(Error::fatal("no such user")));
}

#[test]
fn a_timeout_ends_work_that_would_never_end() {
    let handler = async |ctx: &AsyncContext, ()| ctx.timeout(SECOND, pending::<()>()).await;
    assert_eq!(TestJob::new("").run_any(handler).result, Err(Error::retry("timed out after 1s")));
}

#[test]
fn a_handler_that_nothing_can_wake_fails_at_once() {
    let report = TestJob::new("").run_any(async |_: &AsyncContext, ()| pending::<Result>().await);
    assert!(report.result.unwrap_err().to_string().starts_with("the handler is stuck"));
}

#[test]
fn a_future_that_keeps_yielding_starves_no_call() {
    let report = node().run_any(&mut TestJob::new(""), async |ctx: &AsyncContext, ()| {
        let busy = poll_fn(|task| {
            task.waker().wake_by_ref();
            std::task::Poll::Pending
        });
        select! {
            never = busy.fuse() => never,
            response = ctx.http().get("https://example.com").send().fuse() => response.map(|it| it.status),
        }
    });
    assert_eq!(report.result, Ok(200));
}
