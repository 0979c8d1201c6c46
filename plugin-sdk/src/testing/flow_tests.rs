//! What a test node does with time: debouncing, expiry and throttles. tests/packages/conformance compares the rest with a
//! real node.

use std::time::Duration;

use super::{JobState, TestJob, TestNode};
use crate::{Context, Error, Item, NewJob, Result};

const SECOND: Duration = Duration::from_secs(1);

fn echo(_: &Context, value: u32) -> Result<u32> {
    Ok(value)
}

/// The seconds after `node`'s start at which each run of the task began.
fn starts(node: &TestNode, task: &str) -> Vec<u64> {
    let runs = node.jobs().filter(|job| job.task == task).flat_map(|job| &job.runs);
    runs.map(|run| run.started_at.duration_since(TestNode::new().now()).unwrap().as_secs()).collect()
}

#[test]
fn each_update_puts_a_debounced_job_off_up_to_its_maximum() {
    fn update(ctx: &Context, value: u32) -> Result<String> {
        let job = NewJob::new(".echo").payload(value).unique("k").debounce(3 * SECOND).debounce_max(5 * SECOND);
        Ok(ctx.enqueue(job)?)
    }
    let mut node = TestNode::new().task("a.update", update).task("a.echo", echo);
    for value in 1..=4 {
        node.add(TestJob::new(value.to_string()).task("a.update"));
        node.run_for(2 * SECOND);
    }
    node.run_for(9 * SECOND);
    assert_eq!(starts(&node, "a.echo"), [5, 9]);
    let results: Vec<u32> = node.jobs().filter(|job| job.task == "a.echo").map(|job| job.result()).collect();
    assert_eq!(results, [3, 4]);
}

#[test]
fn expiry_stops_retries_and_throttled_jobs() {
    for (error, runs) in [(Error::retry("down"), vec![0, 1, 3]), (Error::throttle(2 * SECOND), vec![0, 2, 4])] {
        let parent = |ctx: &Context, (): ()| ctx.enqueue(NewJob::new(".fail").expires_in(5 * SECOND));
        let fail = move |_: &Context, (): ()| Err::<(), _>(error.clone());
        let mut node = TestNode::new().task("a.main", parent).task("a.fail", fail);
        node.run_to_end(TestJob::new("").task("a.main"));
        let child = node.jobs().last().unwrap();
        assert_eq!((child.state, child.error.as_deref()), (JobState::Cancelled, Some("expired")));
        assert_eq!(starts(&node, "a.fail"), runs);
    }
}

#[test]
fn a_batch_reports_on_each_job_and_hides_payloads_that_do_not_decode() {
    fn double(_: &Context, items: Vec<Item<u32>>) -> Result<Vec<Result<u32>>> {
        let double = |item: &Item<u32>| {
            item.enqueue(NewJob::new(".echo").payload(&item.job.id))?;
            if item.payload == 0 { Err(Error::retry("zero")) } else { Ok(2 * item.payload) }
        };
        Ok(items.iter().map(double).collect())
    }
    let reports = TestNode::new().run_batch(["0", "nonsense", "4"].map(TestJob::new), double);
    assert_eq!((&reports[0].result, &reports[2].result), (&Err(Error::retry("zero")), &Ok(8)));
    assert!(matches!(&reports[1].result, Err(Error::Fatal(why)) if why.starts_with("the payload does not decode")));
    let parents = reports.iter().flat_map(|report| &report.follow_ups).map(|job| job.decode::<String>());
    assert_eq!(Vec::from_iter(parents), ["test-3"]);
}

#[test]
fn too_few_outcomes_are_fatal() {
    let forgets = |_: &Context, _: Vec<Item<u32>>| Ok::<_, Error>(vec![Ok(())]);
    let reports = TestNode::new().run_batch(["1", "2"].map(TestJob::new), forgets);
    assert!(matches!(&reports[1].result, Err(Error::Fatal(why)) if why.ends_with("gave 1 for 2")));
}
