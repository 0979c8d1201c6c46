//! Jobs that wait for signals and children, SQL that commits once, and schedules that are made at run time.

mod children;
mod once;
mod schedules;
mod signals;
mod versions;

use serde_json::{Value, json};

use crate::harness::*;

fn site(store: Store, config: &str) -> Site {
    let site = Site::new(store);
    site.configure(config);
    site.plugin("flow", "workflow");
    site
}

/// A job for a task of the plugin.
fn job(task: &str, payload: Value) -> Value {
    json!({"task": format!("flow.{task}"), "payload": payload})
}

fn with(mut job: Value, field: &str, value: &str) -> Value {
    job[field] = value.into();
    job
}

#[track_caller]
fn result(site: &Site, id: &str) -> Value {
    site.await_state(id, "succeeded")["result"].take()
}

#[track_caller]
fn error(site: &Site, id: &str) -> String {
    site.await_state(id, "dead")["error"].as_str().unwrap().into()
}

/// The ids of a job's children.
fn children_of(site: &Site, id: &str) -> Vec<String> {
    site.jobs(&["--parent", id]).iter().map(|job| job["id"].as_str().unwrap().into()).collect()
}
