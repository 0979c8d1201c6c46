//! What a job may not enqueue.

use serde_json::json;

use super::*;
use crate::capability::bindings::thallo::plugin::follow_ups::Host;

fn with_headers(count: u32) -> String {
    let headers: serde_json::Map<_, _> = (0..count).map(|number| (number.to_string(), json!(""))).collect();
    json!({"task": "p.a", "headers": headers}).to_string()
}

#[tokio::test]
async fn a_then_job_cannot_take_the_id_of_another() {
    let mut job = job(&grants(""));
    assert_error(job.then(json!({"task": "p.a", "id": "last"}).to_string(), Vec::new()), "Invalid", "takes no `id`");
    job.then(json!({"task": "p.a", "unique": "last"}).to_string(), Vec::new()).unwrap();
}

#[tokio::test]
async fn small_headers_count_for_the_memory_that_they_take() {
    let mut job = job(&grants(""));
    assert_error(job.enqueue(with_headers(100_000), Vec::new()), "TooLarge", "1 MiB");
    job.running().unwrap().effects.edit(&job.grants.plugin, |pending| pending.spend(31 << 20, 0)).unwrap();
    let mut enqueue = || job.enqueue(with_headers(10_000), Vec::new());
    enqueue().and(enqueue()).unwrap();
    assert_error(enqueue(), "TooLarge", "32 MiB");
}
