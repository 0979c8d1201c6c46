//! Children, and the results that a `then` job reads, on a test node.

use std::time::Duration;

use super::{JobState, TestJob, TestNode};
use crate::{AsyncContext, Child, ChildError, ChildState, Context, Error, HostError, NewJob, Result, Task};

const HALVE: Task<u32, u32> = Task::new("a.halve");

/// Takes a second for each unit, so larger numbers end later. An odd one fails until the state has the key `mended`.
fn halve(ctx: &Context, number: u32) -> Result<u32> {
    ctx.wait("work", Duration::from_secs(number.into()))?;
    let is_mended = ctx.state().get("mended")?.unwrap_or(false);
    if number % 2 == 0 || is_mended { Ok(number / 2) } else { Err(Error::fatal("odd")) }
}

fn sum(ctx: &Context, numbers: Vec<u32>) -> Result<u32> {
    HALVE.call_all(ctx, "halves", numbers)?.into_iter().map(|child| Ok(child.result?)).sum()
}

fn node() -> TestNode {
    TestNode::new().task("a.halve", halve).task("a.sum", sum)
}

fn parent(task: &str, payload: &str) -> TestJob {
    TestJob::new(payload).id("parent").task(task)
}

fn last_id(node: &TestNode) -> String {
    node.jobs().last().unwrap().id.clone()
}

#[test]
fn children_start_once_and_come_back_in_the_order_of_the_call() {
    fn list(ctx: &Context, numbers: Vec<u32>) -> Result<Vec<(String, Result<u32, String>)>> {
        let children = HALVE.call_all(ctx, "halves", numbers)?;
        if ctx.job().attempt == 1 {
            return Err(Error::retry("later"));
        }
        Ok(children.into_iter().map(|child| (child.id, child.result.map_err(|error| error.message))).collect())
    }
    let mut node = node().task("a.list", list);
    let ends: Vec<(String, Result<u32, String>)> =
        node.run_to_end(parent("a.list", "[8, 3, 2]").queue("q").tenant("t")).result();
    let children: Vec<_> = node.jobs().skip(1).collect();
    let ids = children.iter().map(|child| child.id.clone());
    assert_eq!(ends, Vec::from_iter(ids.zip([Ok(4), Err("odd".into()), Ok(1)])));
    assert_eq!(children.len(), 3);
    assert_eq!((children[0].parent.as_deref(), &*children[0].queue), (Some("parent"), "q"));
    assert_eq!(children[0].tenant.as_deref(), Some("t"));
    assert_eq!(Vec::from_iter(node.job("parent").runs.iter().map(|run| run.children.len())), [3, 0, 0]);
}

#[test]
fn no_children_need_no_wait() {
    assert_eq!(TestJob::new("[]").run(sum).result, Ok(0));
}

#[test]
fn joined_calls_run_one_after_another() {
    async fn both(ctx: &AsyncContext, (): ()) -> Result<u32> {
        let call = async |name, number| HALVE.call(ctx, name, number);
        let (first, second) = futures_util::future::join(call("first", 2), call("second", 4)).await;
        Ok(first?? + second??)
    }
    let mut node = node().task("a.both", both);
    let job = node.run_to_end(parent("a.both", ""));
    assert_eq!((job.result(), Vec::from_iter(job.runs.iter().map(|run| run.children.len()))), (3, vec![1, 1, 0]));
}

#[test]
fn a_childs_error_that_is_passed_up_kills_the_parent_at_once() {
    let mut node = node();
    node.run_to_end(parent("a.sum", "[3]"));
    let job = node.job("parent");
    assert_eq!((job.state, job.attempt), (JobState::Dead, 1));
    assert_eq!(job.error, Some(format!("the child {} is dead: odd", last_id(&node))));

    let cancelled = ChildError { id: "c".into(), state: ChildState::Cancelled, message: String::new() };
    let wrapped = anyhow::Error::from(cancelled).context("booking");
    assert_eq!(Error::from(wrapped), Error::fatal("booking: the child c was cancelled"));
}

#[test]
fn a_retried_parent_waits_for_a_child_that_was_retried_too() {
    let mut node = node();
    node.run_to_end(parent("a.sum", "[2, 5]"));
    node.set("mended", true);
    node.retry("parent");
    node.run_all();
    assert_eq!(node.job("parent").state, JobState::Dead);

    node.retry("parent");
    node.retry(&last_id(&node));
    node.run_all();
    assert_eq!((node.job("parent").result(), node.job("parent").attempt, node.jobs().count()), (3, 1, 3));
}

#[test]
fn a_parent_that_is_not_retried_gets_each_childs_first_end() {
    let mut node = node();
    node.add(parent("a.sum", "[8, 1]"));
    node.run_for(Duration::from_secs(2));
    node.set("mended", true);
    node.retry(&last_id(&node));
    node.run_all();
    assert_eq!((node.job(&last_id(&node)).state, node.job("parent").state), (JobState::Succeeded, JobState::Dead));
}

#[test]
fn a_cancel_reaches_descendants_only_if_asked() {
    let outer = |ctx: &Context, (): ()| ctx.call_all::<u32>("sum", [NewJob::new(".sum").payload([2, 8])]).map(drop);
    let mut node = node().task("a.outer", outer);
    let states = |node: &TestNode| Vec::from_iter(node.jobs().map(|job| job.state));
    node.add(parent("a.outer", ""));
    node.run_for(Duration::from_secs(3));
    node.cancel("parent");
    assert_eq!(states(&node), [JobState::Cancelled, JobState::Waiting, JobState::Succeeded, JobState::Scheduled]);
    assert_eq!(node.cancel_with_children("parent"), 2);
    node.run_all();
    assert_eq!(states(&node), [JobState::Cancelled, JobState::Cancelled, JobState::Succeeded, JobState::Cancelled]);
}

#[test]
fn a_job_that_is_cancelled_in_line_and_retried_runs_once() {
    let mut node = node();
    node.add(parent("a.sum", "[2]"));
    node.cancel("parent");
    node.retry("parent");
    node.run_all();
    assert_eq!((node.job("parent").result(), node.job("parent").runs.len()), (1, 2));
}

#[test]
fn a_child_cannot_join_a_group_that_a_waiting_ancestor_heads() {
    fn descend(ctx: &Context, (depth, queue): (u32, String)) -> Result {
        let job = NewJob::new(".descend").payload((depth + 1, &queue));
        match depth {
            0 => Ok(ctx.call("child", job)??),
            1 => Ok(ctx.call("child", job.queue(queue).group("g"))??),
            _ => Ok(()),
        }
    }
    let error_with = |payload| {
        let mut node = TestNode::new().task("a.descend", descend);
        let job = node.run_to_end(parent("a.descend", payload).group("g"));
        assert!(job.state.has_ended());
        job.error.clone()
    };
    assert!(error_with(r#"[0, "default"]"#).is_some_and(|why| why.contains("would never run")));
    assert_eq!(error_with(r#"[0, "other"]"#), None);
}

#[test]
fn a_chain_of_calls_holds_at_most_100_groups() {
    fn descend(ctx: &Context, depth: u32) -> Result {
        Ok(ctx.call("child", NewJob::new(".descend").payload(depth + 1).group(depth.to_string()))??)
    }
    let mut node = TestNode::new().task("a.descend", descend);
    node.run_to_end(parent("a.descend", "0"));
    let deepest = node.jobs().last().unwrap();
    assert_eq!(deepest.decode::<u32>(), 101);
    assert_eq!(deepest.error.as_deref(), Some("the chain of calls is past the limit of 100 jobs with a group"));
}

#[test]
fn a_single_run_shows_its_children_and_takes_their_ends_from_the_test() {
    let report = parent("a.sum", "[4]").run(sum);
    assert_eq!((report.result, report.children[0].decode()), (Err(Error::snooze(Duration::ZERO)), 4));
    let ended = Child { id: "child".into(), result: Ok(2) };
    assert_eq!(TestJob::new("[4]").called("halves", [ended]).run(sum).result, Ok(2));
}

#[test]
fn a_call_that_has_changed_is_fatal_and_names_the_call() {
    let run = |payload| TestJob::new(payload).called("halves", [Child { id: "c".into(), result: Ok("two") }]).run(sum);
    let start = r#"the result of the call "halves" does not decode: "#;
    assert_eq!(run("[4, 6]").result, Err(Error::fatal(format!("{start}it had 1 children, and now has 2"))));
    assert!(matches!(run("[4]").result, Err(Error::Fatal(why)) if why.starts_with(start)));
}

#[test]
fn misuse_is_refused() {
    fn call(ctx: &Context, job: NewJob) -> Result {
        ctx.call::<()>("name", job).map(drop)
    }
    type Misuse = fn(&Context, NewJob) -> Result;
    let cases: [(&str, Misuse); 8] = [
        ("takes no `id`", |ctx, job| call(ctx, job.id("id"))),
        ("takes no `id`", |ctx, job| call(ctx, job.unique("key"))),
        ("only a `then` job", |ctx, job| call(ctx, job.results(true))),
        ("only a `then` job", |ctx, job| Ok(ctx.enqueue(job.results(true)).map(drop)?)),
        ("used twice", |ctx, job| ctx.step("name", || Ok(())).and_then(|()| call(ctx, job))),
        ("inside the step", |ctx, job| ctx.step("step", || call(ctx, job))),
        ("after sending", |ctx, job| ctx.send_signal("job", "name", true).map(|()| call(ctx, job))?),
        ("not granted", |ctx, _| call(ctx, NewJob::new("other.task"))),
    ];
    for (words, misuse) in cases {
        let result = TestJob::new("").run(|ctx, (): ()| misuse(ctx, NewJob::new(".child"))).result;
        assert!(result.as_ref().is_err_and(|error| error.to_string().contains(words)), "{words}: {result:?}");
    }
}

#[test]
fn a_then_job_reads_the_ends_in_the_order_of_their_arrival() {
    fn fan_out(ctx: &Context, keep: bool) -> Result<String> {
        for job in [HALVE.job(4), HALVE.job(1), HALVE.job(2).id("parent")] {
            ctx.enqueue(job)?;
        }
        Ok(ctx.then(NewJob::new(".gather").results(keep))?)
    }
    fn gather(ctx: &Context, (): ()) -> Result<Vec<Result<u32, ChildState>>> {
        ctx.results().map(|child| Ok(child?.result.map_err(|error| error.state))).collect()
    }
    let run = |payload| {
        let mut node = node().task("a.fan_out", fan_out).task("a.gather", gather);
        let then: String = node.run_to_end(parent("a.fan_out", payload)).result();
        node.job(&then).runs[0].result.clone().map(|json| String::from_utf8(json).unwrap())
    };
    assert_eq!(run("true").unwrap(), r#"[{"Err":"duplicate"},{"Err":"dead"},{"Ok":2}]"#);
    assert!(matches!(run("false"), Err(Error::Fatal(why)) if why.starts_with("only a `then` job")));
}

#[test]
fn results_go_on_over_pages_and_past_one_that_does_not_decode() {
    let ends = (-1..2500).map(|number: i32| Child { id: number.to_string(), result: Ok(number) });
    let report = TestJob::new("").results(ends).run(|ctx, (): ()| {
        let mut results = ctx.results::<u32>();
        let first = results.next();
        assert!(matches!(first, Some(Err(HostError::Invalid(why))) if why.starts_with("the result of the job -1 ")));
        results.map(|child| Ok(child?.result?)).collect::<Result<Vec<u32>>>()
    });
    assert_eq!(report.result, Ok(Vec::from_iter(0..2500)));
}

#[test]
fn results_end_after_the_node_has_refused_them() {
    let items = TestJob::new("").run(|ctx, (): ()| Ok(Vec::from_iter(ctx.results::<u32>().take(2)))).result.unwrap();
    assert!(matches!(items[..], [Err(HostError::Invalid(_))]));
}
