//! The shortest way from a plugin file to a result.

use crate::harness::{Site, Store};

fn a_job_runs_in_a_dropped_plugin(store: Store) {
    let site = Site::new(store);
    site.plugin("math", "math");
    let node = site.node("a");
    assert_eq!(site.ok(&["enqueue", "math.add", r#"{"a": 2, "b": 3}"#, "--wait"]), "5\n");
    node.stop();
}

on_every_store!(a_job_runs_in_a_dropped_plugin);
