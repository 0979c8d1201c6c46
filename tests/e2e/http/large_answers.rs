//! Large answers take a bounded amount of memory, whether or not their callers read them.

use std::io::Read;
use std::net::TcpStream;

use super::*;

const SIZE: usize = 4_000_000;
const CALLERS: usize = 400;
/// What a node may grow by. The answers to all the callers take more than 1.5 GiB together.
const ROOM_MIB: u64 = 500;

long_on_every_store!(callers_who_do_not_read_take_bounded_memory_and_keep_nobody_out, Sqlite);
long_on_every_store!(a_wait_for_many_large_results_takes_bounded_memory, Redis);
on_every_store!(a_long_answer_has_the_receipt_of_each_job_that_has_not_ended);

fn big(size: usize) -> Value {
    json!({"task": "probe.big", "payload": size})
}

fn result_size(job: &Value) -> Option<usize> {
    job["result_text"].as_str().map(str::len)
}

/// The status of the answer that has begun to arrive. It reads no more than that.
fn read_status(stream: &mut TcpStream) -> u16 {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

fn callers_who_do_not_read_take_bounded_memory_and_keep_nobody_out(store: Store) {
    let (_site, node, api) = serving_node(store, "");
    let [small, medium, large] = [10, 100_000, SIZE].map(|size| {
        let job = api.post("/v1/jobs?wait=2m", big(size)).json(200);
        format!("/v1/jobs/{}", job["id"].as_str().unwrap())
    });
    assert_eq!(api.send("PUT", "/v1/state/probe/key", "x".repeat(SIZE)).status, 204);
    let at_rest = node.cap_memory(u64::MAX).peak_mib();
    let cap = node.cap_memory(at_rest + ROOM_MIB);

    let paths = [&*large, &large, &large, &large, &large, "/v1/jobs", "/v1/state/probe/key", "/v1/state/probe"];
    let mut callers: Vec<_> = paths.iter().cycle().take(CALLERS).map(|path| api.open("GET", path, 0)).collect();
    assert_eq!(result_size(&api.get(&small).json(200)), Some(10));
    assert_eq!(result_size(&api.get(&medium).json(200)), Some(100_000));
    assert_eq!(result_size(&api.post("/v1/jobs?wait=2m", big(10)).json(200)), Some(10));
    api.get("/v1/status").json(200);

    let statuses: Vec<_> = callers.iter_mut().map(read_status).collect();
    assert!(statuses.iter().all(|status| [200, 503].contains(status)), "{statuses:?}");
    // The callers are all still connected, so this needs room that the node has taken from one of them.
    let answer = eventually("a caller who reads gets the job", || Some(api.get(&large)).filter(|it| it.status != 503));
    assert_eq!(result_size(&answer.json(200)), Some(SIZE));

    let (mut refusals, mut cut_short) = (Vec::new(), 0);
    for (mut caller, status) in callers.into_iter().zip(statuses) {
        let mut rest = String::new();
        let is_whole = caller.read_to_string(&mut rest).is_ok() && rest.len() > SIZE;
        match status {
            503 => refusals.push(rest),
            _ => cut_short += usize::from(!is_whole),
        }
    }
    assert!(cut_short > 0, "no caller was dropped");
    assert!(refusals.iter().any(|refusal| refusal.contains("bytes for all answers at once")), "{refusals:?}");
    println!("{} refused, {cut_short} dropped; from {at_rest} MiB to {} MiB", refusals.len(), cap.peak_mib());
}

fn a_wait_for_many_large_results_takes_bounded_memory(store: Store) {
    let (site, _worker, api) = serving_node(store, "");
    let ids: Vec<_> = (0..100).map(|number| format!("job-{number}")).collect();
    let jobs: Vec<_> = ids.iter().map(|id| json!({"id": id, "task": "probe.big", "payload": SIZE})).collect();
    api.post("/v1/jobs", json!(jobs)).json(202);
    await_count(&api, "succeeded", 100);
    // Another node answers, so that the memory for running the jobs does not count.
    let site = site.returning_freed_memory();
    let (node, api) = site.serve("b");
    let at_rest = node.cap_memory(u64::MAX).peak_mib();
    let cap = node.cap_memory(at_rest + 120);

    let answer = api.post("/v1/jobs?wait=2m", json!(jobs)).json(200);
    assert_eq!(column(&answer, "id"), ids);
    assert!(answer.as_array().unwrap().iter().all(|job| result_size(job) == Some(SIZE)));
    println!("the node grew from {at_rest} MiB to {} MiB", cap.peak_mib());
}

fn a_long_answer_has_the_receipt_of_each_job_that_has_not_ended(store: Store) {
    let (_site, _node, api) = serving_node(store, "");
    let job = |id: &str, delay: &str| json!({"id": id, "task": "probe.big", "payload": SIZE, "delay": delay});
    let jobs = json!([job("a", "0s"), job("b", "1h"), job("c", "0s"), job("d", "0s"), job("e", "0s"), job("f", "1h")]);
    api.post("/v1/jobs", &jobs).json(202);
    await_count(&api, "succeeded", 4);

    let answer = api.post("/v1/jobs?wait=100ms", jobs).json(202);
    assert_eq!(column(&answer, "id"), ["a", "b", "c", "d", "e", "f"]);
    let sizes: Vec<_> = answer.as_array().unwrap().iter().map(result_size).collect();
    assert_eq!(sizes, [Some(SIZE), None, Some(SIZE), Some(SIZE), Some(SIZE), None]);
    assert_eq!(answer[5], json!({"id": "f", "duplicate": true}));
}
