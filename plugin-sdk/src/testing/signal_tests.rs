//! Signals on a test node.

use std::time::Duration;

use super::{JobState, TestJob, TestNode};
use crate::{Context, Error, HostError, Item, NewJob, Raw, Result};

const HOUR: Duration = Duration::from_secs(3600);

fn twice(ctx: &Context, (): ()) -> Result<[Option<u32>; 2]> {
    Ok([ctx.signal("number", HOUR)?, ctx.signal("number", HOUR)?])
}

fn patient(ctx: &Context, (): ()) -> Result<Option<u32>> {
    ctx.signal("number", None)
}

fn job(task: &str) -> TestJob {
    TestJob::new("").id("job").task(task)
}

#[test]
fn a_job_waits_with_no_attempt_spent_and_gets_signals_in_their_order() {
    let mut node = TestNode::new().task("a.twice", twice);
    node.add(job("a.twice"));
    node.signal("job", "number", 1);
    node.run_until_waiting();
    assert_eq!((node.job("job").state, node.job("job").attempt), (JobState::Waiting, 0));

    node.signal("job", "other", 9);
    assert_eq!(node.job("job").state, JobState::Waiting);
    node.signal("job", "number", 2);
    node.run_all();
    assert_eq!(node.job("job").result::<[u32; 2]>(), [1, 2]);
    assert_eq!((node.job("job").attempt, node.now()), (1, TestNode::new().now()));
}

#[test]
fn running_to_the_end_passes_timeouts_and_stops_at_a_wait_with_none() {
    let mut node = TestNode::new().task("a.twice", twice).task("a.patient", patient);
    node.add(job("a.patient"));
    assert_eq!(node.run_to_end(TestJob::new("").task("a.twice")).result::<[Option<u32>; 2]>(), [None, None]);
    assert_eq!((node.job("job").state, node.now()), (JobState::Waiting, TestNode::new().now() + 2 * HOUR));
}

#[test]
fn running_until_a_wait_jumps_over_earlier_delays() {
    let late = |ctx: &Context, (): ()| ctx.wait("pause", 5 * HOUR).and_then(|()| twice(ctx, ()));
    let mut node = TestNode::new().task("a.late", late);
    node.add(job("a.late"));
    node.run_until_waiting();
    assert_eq!((node.job("job").state, node.now()), (JobState::Waiting, TestNode::new().now() + 5 * HOUR));
}

#[test]
fn a_late_signal_goes_to_the_next_wait() {
    let mut node = TestNode::new().task("a.twice", twice);
    node.add(job("a.twice"));
    node.run_until_waiting();
    node.advance(2 * HOUR);
    node.signal("job", "number", 7);
    node.run_all();
    assert_eq!(node.job("job").result::<[Option<u32>; 2]>(), [None, Some(7)]);
}

#[test]
fn a_look_that_found_nothing_finds_nothing_in_later_attempts() {
    let look = |ctx: &Context, (): ()| ctx.signal::<u32>("number", Duration::ZERO);
    let (mut node, mut job) = (TestNode::new(), TestJob::new(""));
    assert_eq!(node.run(&mut job, look).result, Ok(None));
    assert_eq!(node.run(&mut job.signal("number", 1), look).result, Ok(None));
    assert_eq!(TestJob::new("").signal("number", 1).run(look).result, Ok(Some(1)));
}

#[test]
fn a_wait_that_is_caught_still_ends_the_attempt_and_starts_nothing_more() {
    let mut node = TestNode::new();
    let report = node.run(&mut TestJob::new(""), |ctx, (): ()| {
        ctx.state().set("key", 1)?;
        ctx.enqueue(NewJob::new(".next"))?;
        assert_eq!(patient(ctx, ()), Err(Error::snooze(Duration::ZERO)));
        assert!(matches!(ctx.step("undo", || Err::<(), _>(Error::fatal("it ran"))), Err(Error::Retry { .. })));
        assert_eq!(ctx.call::<()>("child", NewJob::new(".child")), Err(Error::snooze(Duration::ZERO)));
        Ok("caught")
    });
    assert_eq!(report.result, Err(Error::snooze(Duration::ZERO)));
    assert_eq!((report.follow_ups, report.children, node.get::<u32>("key")), (vec![], vec![], None));
}

#[test]
fn a_waiting_job_stays_the_head_of_its_group() {
    let mut node = TestNode::new().task("a.patient", patient).task("a.next", |_: &Context, (): ()| Ok::<_, Error>(()));
    node.add(job("a.patient").group("g"));
    assert_eq!(node.run_to_end(TestJob::new("").id("next").task("a.next").group("g")).state, JobState::Ready);
    node.signal("job", "number", 1);
    node.run_all();
    assert_eq!(node.job("next").state, JobState::Succeeded);
}

#[test]
fn a_value_that_does_not_decode_is_fatal_and_names_the_signal() {
    let result = TestJob::new("").signal("number", "seven").run(patient).result;
    let start = r#"the value of the signal "number" does not decode: "#;
    assert!(matches!(&result, Err(Error::Fatal(why)) if why.starts_with(start)), "{result:?}");
}

#[test]
fn a_sent_signal_leaves_only_with_the_senders_success() {
    fn send(ctx: &Context, (): ()) -> Result {
        ctx.send_signal("job", "number", ctx.job().attempt)?;
        ctx.send_signal("unknown", "done", Raw(Vec::new()))?;
        if ctx.job().attempt == 1 { Err(Error::retry("later")) } else { Ok(()) }
    }
    let mut node = TestNode::new().task("a.patient", patient).task("a.send", send);
    node.add(job("a.patient"));
    let runs = &node.run_to_end(TestJob::new("").task("a.send")).runs;
    assert_eq!((runs[0].signals.len(), runs[1].signals[1].decode()), (0, true));
    assert_eq!(node.job("job").result::<u32>(), 2);
}

#[test]
fn a_signal_reaches_the_senders_own_follow_up() {
    let send = |ctx: &Context, (): ()| ctx.send_signal(&ctx.enqueue(NewJob::new(".patient").id("job"))?, "number", 3);
    let mut node = TestNode::new().task("a.patient", patient).task("a.send", send);
    node.run_to_end(TestJob::new("").task("a.send"));
    assert_eq!(node.job("job").result::<u32>(), 3);
}

#[test]
fn a_signal_is_dropped_if_its_job_is_enqueued_only_afterwards() {
    let send = |ctx: &Context, (): ()| {
        ctx.send_signal("job", "number", 3).and_then(|()| ctx.enqueue(NewJob::new(".patient").id("job")))
    };
    let mut node = TestNode::new().task("a.patient", patient).task("a.send", send);
    node.run_to_end(TestJob::new("").task("a.send"));
    assert_eq!(node.job("job").state, JobState::Waiting);
}

#[test]
fn a_signal_to_another_plugin_needs_the_grant() {
    let send = |ctx: &Context, (): ()| Ok(ctx.send_signal("job", "number", 1));
    let mut node = TestNode::new().task("a.patient", patient);
    node.add(job("a.patient"));
    assert!(matches!(node.run(&mut TestJob::new(""), send).result, Ok(Err(HostError::Denied(_)))));
    assert_eq!(node.enqueue("a.patient").run(&mut TestJob::new(""), send).result, Ok(Ok(())));
}

#[test]
fn misuse_is_fatal() {
    type Misuse = fn(&Context) -> Result;
    let cases: [(&str, Misuse); 9] = [
        ("null", |ctx| Ok(ctx.send_signal("job", "name", ())?)),
        ("JSON", |ctx| Ok(ctx.send_signal("job", "name", Raw(b"yes".into()))?)),
        ("is empty", |ctx| ctx.signal::<bool>("", None).map(drop)),
        ("inside the step", |ctx| ctx.step("step", || ctx.signal::<bool>("name", None)).map(drop)),
        ("inside the step", |ctx| ctx.step("step", || Ok(ctx.send_signal("job", "name", true)?))),
        ("after sending", |ctx| ctx.send_signal("job", "name", true).map(|()| ctx.wait("pause", HOUR))?),
        ("after sending", |ctx| ctx.send_signal("job", "name", true).map(|()| patient(ctx, ()).map(drop))?),
        ("1000 steps", |ctx| (0..1001).try_for_each(|_| ctx.signal::<bool>("name", Duration::ZERO).map(drop))),
        ("1000 signals", |ctx| Ok((0..1001).try_for_each(|_| ctx.send_signal("job", "name", true))?)),
    ];
    for (words, misuse) in cases {
        let result = TestJob::new("").run(|ctx, (): ()| misuse(ctx)).result;
        assert!(matches!(&result, Err(Error::Fatal(why)) if why.contains(words)), "{words}: {result:?}");
    }
}

#[test]
fn a_batch_handler_cannot_wait() {
    let batch = |ctx: &Context, _: Vec<Item<()>>| patient(ctx, ()).map(|number| vec![Ok(number)]);
    let reports = TestNode::new().run_batch([TestJob::new("")], batch);
    assert_eq!(reports[0].result, Err(Error::fatal("a batch handler cannot wait for a signal")));
}

#[test]
#[should_panic(expected = "use `run_until_waiting`")]
fn a_test_that_signals_after_the_timeouts_is_told_how_to_stop_sooner() {
    let mut node = TestNode::new().task("a.twice", twice);
    node.run_to_end(job("a.twice"));
    node.signal("job", "number", 1);
}
