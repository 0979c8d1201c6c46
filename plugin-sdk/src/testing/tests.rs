//! The context, as a handler under test meets it.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::*;
use crate::http::Response;
use crate::redis::Reply;
use crate::{Bincode, Context, Ends, Error, Exclusive, HostError, NewJob, Raw, Result, params};

const DAY: Duration = Duration::from_secs(86_400);

fn death(handler: impl FnOnce(&Context) -> Result) -> String {
    match TestJob::new("").run(|ctx, ()| handler(ctx)).result {
        Err(Error::Fatal(why)) => why,
        other => panic!("it is not dead: {other:?}"),
    }
}

#[test]
fn nothing_is_granted_by_default() {
    let report = TestJob::new("").run(|ctx, ()| {
        Ok([
            ctx.env("KEY").map(drop),
            ctx.http().get("https://example.com").send().map(drop),
            ctx.sql("main").execute("SELECT 1", &[]).map(drop),
            ctx.sql("main").begin().map(drop),
            ctx.redis("cache").command(["PING"]).map(drop),
            ctx.enqueue(NewJob::new("other.task")).map(drop),
        ])
    });
    for outcome in report.result.unwrap() {
        assert!(matches!(outcome, Err(HostError::Denied(_))), "{outcome:?}");
    }
}

#[test]
fn effects_commit_only_with_success_and_steps_are_kept() {
    let charges = Cell::new(0);
    let handler = |ctx: &Context, ()| {
        let charge = ctx.step("charge", || Ok(charges.replace(charges.get() + 1)))?;
        ctx.state().set("count", ctx.state().get::<u8>("count")?.unwrap_or(0) + 1)?;
        ctx.state().delete("old")?;
        ctx.enqueue(NewJob::new(".next").payload(charge))?;
        assert_eq!((ctx.state().get("count")?, ctx.state().get::<Raw>("old")?), (Some(1), None));
        if ctx.job().attempt == 1 { Err(Error::retry("not yet")) } else { Ok(()) }
    };
    let (mut node, mut job) = (TestNode::new(), TestJob::new(""));
    node.set("old", Bincode(7_u8));

    assert!(node.run(&mut job, handler).follow_ups.is_empty());
    assert_eq!((node.get::<u8>("count"), node.get("old")), (None, Some(Bincode(7_u8))));

    let report = node.run(&mut job, handler);
    assert_eq!((node.get("count"), node.get::<Raw>("old")), (Some(1), None));
    assert_eq!((report.follow_ups[0].decode::<u8>(), charges.get()), (0, 1));
}

#[test]
fn a_step_refuses_effects_that_a_later_attempt_would_lose() {
    type Effect = fn(&Context) -> Result<(), HostError>;
    let effects: [Effect; 5] = [
        |ctx| ctx.state().get::<u8>("key").map(drop),
        |ctx| ctx.state().set("key", 1),
        |ctx| ctx.state().delete("key"),
        |ctx| ctx.enqueue(NewJob::new(".next")).map(drop),
        |ctx| ctx.then(NewJob::new(".next")).map(drop),
    ];
    for effect in effects {
        let why = death(|ctx| {
            ctx.step("outer", || {
                ctx.step("inner", || Ok(()))?;
                Ok(effect(ctx)?)
            })
        });
        assert!(why.contains("inside the step \"outer\""), "{why}");
    }
}

#[test]
fn misuse_is_fatal_and_names_its_cause() {
    assert!(death(|ctx| (0..2).try_for_each(|_| ctx.step("a", || Ok(())))).contains("\"a\" is used twice"));
    assert!(death(|ctx| Ok(ctx.then(NewJob::new(".a").delay(DAY)).map(drop)?)).contains("takes no `delay`"));
    let why = death(|ctx| {
        ctx.state().set("key", "text")?;
        Ok(ctx.state().get::<u8>("key").map(drop)?)
    });
    assert!(why.contains("the state at \"key\" does not decode"), "{why}");
}

#[test]
fn a_wait_snoozes_for_what_is_left_of_it() {
    let handler = |ctx: &Context, ()| ctx.wait("trial", 3 * DAY).map(|()| ctx.job().attempt);
    let (mut node, mut job) = (TestNode::new(), TestJob::new(""));
    assert_eq!(node.run(&mut job, handler).result, Err(Error::snooze(3 * DAY)));
    node.advance(DAY);
    assert_eq!(node.run(&mut job, handler).result, Err(Error::snooze(2 * DAY)));
    node.advance(2 * DAY);
    assert_eq!(node.run(&mut job, handler).result, Ok(1));
}

#[test]
fn a_follow_up_has_every_field_of_a_job() {
    let mut job = TestJob::new("").task("feeds.post").parent("p").awaited(Ends { dead: 2, ..Ends::default() });
    let report = TestNode::new().enqueue("mail.*").enqueue("feeds.done").run(&mut job, |ctx, ()| {
        let first = NewJob::new("mail.send").id("i").queue("q").group("g").priority(-1).header("k", "v");
        ctx.enqueue(first.delay(Duration::from_micros(1)).unique("u").unique_for(DAY))?;
        ctx.enqueue(NewJob::new(".a").run_at(SystemTime::UNIX_EPOCH + DAY).max_attempts(2).timeout(DAY))?;
        ctx.then(NewJob::new(".done").exclusive(Exclusive::Partition).payload(Raw(vec![255])))?;
        Ok((ctx.parent(), ctx.awaited()?.map(|ends| ends.dead)))
    });
    assert_eq!(report.result, Ok((Some("p".into()), Some(2))));
    assert_eq!(
        json!([report.follow_ups[0].job, report.follow_ups[1].job]),
        json!([
            {"task": "mail.send", "id": "i", "queue": "q", "group": "g", "priority": -1, "headers": {"k": "v"},
             "delay": "1ms", "unique": "u", "unique_for": "86400000ms"},
            {"task": "feeds.a", "run_at": "1970-01-02T00:00:00.000Z", "max_attempts": 2, "timeout": "86400000ms"},
        ])
    );
    let then = report.then.unwrap();
    assert_eq!((then.job, then.payload), (json!({"task": "feeds.done", "exclusive": "partition"}), vec![255]));
}

#[test]
fn fakes_answer_and_the_report_lists_the_calls() {
    let mut node = TestNode::new()
        .env("KEY", "secret")
        .http(|request| Ok(Response::new(200, request.body.clone())))
        .sql("main", |_, _| Ok(SqlReply::rows(["id"], [params![4], params![5]])))
        .redis("cache", |words| Ok(Reply::Bytes(words[1].clone())));
    let report = node.run(&mut TestJob::new(""), |ctx, ()| {
        let response = ctx.http().post("https://example.com").header("Key", ctx.env("KEY")?).json(&[1]).send()?;
        drop(ctx.sql("main").begin()?);
        let transaction = ctx.sql("main").begin()?;
        let ids: Vec<u8> = transaction.query("SELECT", params![1])?;
        transaction.commit()?;
        Ok((response.json::<[u8; 1]>()?, ids, ctx.redis("cache").command(["ECHO", "6"])?.as_integer()))
    });
    assert_eq!(report.result, Ok(([1], vec![4, 5], Some(6))));
    let request = &report.requests[0];
    assert_eq!((request.header("key"), request.header("Content-Type")), (Some("secret"), Some("application/json")));
    let statements: Vec<_> = report.statements.iter().map(|(statement, _)| statement).collect();
    assert_eq!(statements, ["BEGIN", "ROLLBACK", "BEGIN", "SELECT", "COMMIT"]);
    assert_eq!(report.commands, [["ECHO", "6"]]);
}

#[test]
fn the_clock_jumps_over_backoff_and_waits() {
    let handler = |ctx: &Context, ()| {
        if ctx.job().attempt < 3 {
            return Err(Error::retry("not yet"));
        }
        ctx.wait("trial", 14 * DAY)
    };
    let mut node = TestNode::new().task("shop.trial", handler);
    let start = node.now();
    let job = node.run_to_end(TestJob::new("").task("shop.trial"));
    let seconds: Vec<_> = job.runs.iter().map(|run| run.started_at.duration_since(start).unwrap().as_secs()).collect();
    assert_eq!((job.state, job.attempt, seconds), (JobState::Succeeded, 3, vec![0, 1, 3, 3 + 14 * 86_400]));
}

fn tick(ctx: &Context, count: u32) -> Result<u32> {
    ctx.enqueue(NewJob::new(".tick").payload(count + 1).delay(DAY))?;
    Ok(count)
}

#[test]
fn run_for_runs_only_what_comes_due() {
    let mut node = TestNode::new().task("clock.tick", tick);
    let start = node.now();
    node.add(TestJob::new("0").task("clock.tick"));
    node.run_for(DAY * 601 / 2);
    let ran = node.jobs().filter(|job| job.state == JobState::Succeeded);
    assert!(ran.map(JobRecord::result::<u32>).eq(0..=300));
    assert_eq!(node.now(), start + DAY * 601 / 2);
}

#[test]
#[should_panic = "have not ended after 5 runs, and the next is clock.tick"]
fn jobs_that_never_end_fail_the_test() {
    TestNode::new().task("clock.tick", tick).max_runs(5).run_to_end(TestJob::new("0").task("clock.tick"));
}

#[test]
#[should_panic = "the plugin has no task clock.tock"]
fn a_misspelled_task_fails_the_test() {
    TestNode::new().task("clock.tick", tick).run_to_end(TestJob::new("").task("clock.tock"));
}

#[test]
fn a_job_stays_parked_until_its_plugin_comes_and_each_plugin_has_its_own_state() {
    let count = |ctx: &Context, ()| -> Result {
        Ok(ctx.state().set("count", ctx.state().get::<u8>("count")?.unwrap_or(0) + 1)?)
    };
    let mut node = TestNode::new().task("first.count", count);
    assert_eq!(node.run_to_end(TestJob::new("").task("second.count")).state, JobState::Parked);
    node = node.task("second.count", count);
    node.set_in("second", "count", 5);
    node.run_to_end(TestJob::new("").task("first.count"));
    assert_eq!((node.get("count"), node.get_in("second", "count")), (Some(1), Some(6)));
}
