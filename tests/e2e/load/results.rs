//! A node holds only about as many payloads and results as it has jobs running.

use super::*;

long_on_every_store!(large_results_wait_for_the_store_in_bounded_memory, Sqlite);
long_on_every_store!(large_payloads_are_not_prefetched_by_the_thousand, Postgres);

/// A node with eight slots, and no room for all the jobs of a test.
fn drain_within_cap(site: &Site) {
    site.configure("[partition.default]\nconcurrency = 8\nkeep_finished = { count = 5 }");
    // With `--until-idle`, the node would have only a second to delete the last finished jobs.
    let node = site.start(&["run"]);
    let cap = node.cap_memory(400);
    site.await_drained_and_pruned(5);
    println!("peak: {} MiB", cap.peak_mib());
    assert_eq!(site.jobs(&[]).len(), 5);
    node.stop();
}

fn large_results_wait_for_the_store_in_bounded_memory(store: Store) {
    let site = site_with_probe(store, "");
    // The quick jobs at the front make the pool claim far ahead.
    site.enqueue_all((0..2200).map(|n| json!({"task": "probe.big", "payload": if n < 2000 { 1 } else { 4 << 20 }})));
    drain_within_cap(&site);
}

fn large_payloads_are_not_prefetched_by_the_thousand(store: Store) {
    let site = site_with_probe(store, "");
    site.enqueue_all(vec![json!({"task": "probe"}); 2000]);
    write_jobs(&site, "large.jsonl", json!({"task": "probe", "payload_text": "x".repeat(2 << 20)}), 25);
    (0..8).for_each(|_| drop(site.ok(&["enqueue", "--file", "large.jsonl"])));
    drain_within_cap(&site);
}
