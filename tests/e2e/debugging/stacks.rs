//! `job stack`, and the stacks of files with little or damaged debugging information.

use std::fs;

use super::*;
use crate::harness::guest;

fn any_node_shows_where_a_job_of_another_is(store: Store) {
    let site = site(store, "[partition.default]\nconcurrency = 1");
    let _runner = site.node("runner");
    site.enqueue(job("sleeper", "probe.sleep", 600_000));
    site.await_state("sleeper", "running");
    let (_other, api) = site.serve("other");

    let stack = eventually("it sleeps", || {
        let answer = api.get("/v1/jobs/sleeper/stack");
        answer.body.contains("waiting in").then(|| answer.json(200))
    });
    let frames = stack["frames"].as_array().unwrap();
    assert_eq!((&stack["node"], &frames[1]["function"]), (&json!("runner"), &json!("probe::sleep")), "{stack}");
    assert!(frames[1]["file"].as_str().unwrap().ends_with("src/lib.rs") && frames[1]["line"].is_u64());
    assert_eq!(site.json(&["job", "stack", "sleeper"]), [stack]);
    assert!(!site.status().to_string().contains("probe::sleep"));

    site.enqueue(json!({"id": "later", "task": "probe.echo", "delay": "1h"}));
    api.get("/v1/jobs/later/stack").refuses(409, "conflict", "it is scheduled, and not running");
    api.get("/v1/jobs/nobody/stack").refuses(404, "not_found", "there is no job nobody");
    assert_fails(&site.run(&["job", "stack", "later"]), 1, "not running");
}

on_every_store!(any_node_shows_where_a_job_of_another_is);

/// Gives the guest `probe-unknown` with `edit` applied to each custom section whose name starts with one of `names`.
fn edited(names: &[&str], edit: impl Fn(&mut [u8], std::ops::Range<usize>)) -> Vec<u8> {
    let original = fs::read(guest("probe-unknown")).unwrap();
    let mut file = original.clone();
    for payload in wasmparser::Parser::new(0).parse_all(&original) {
        if let wasmparser::Payload::CustomSection(section) = payload.unwrap()
            && names.iter().any(|name| section.name().starts_with(name))
        {
            edit(&mut file, section.data_offset()..section.range().end);
        }
    }
    file
}

#[test]
fn a_file_with_less_or_damaged_information_runs_and_shows_what_it_has() {
    let site = Site::new(Store::Sqlite);
    let rename = |file: &mut [u8], data: std::ops::Range<usize>| file[data.start - 1] = b'?';
    let damage =
        |file: &mut [u8], data: std::ops::Range<usize>| file[data].iter_mut().step_by(7).for_each(|byte| *byte ^= 0x5a);
    for (file, frame) in [
        (edited(&[".debug"], rename), "probe::panic"),
        (edited(&[".debug", "name"], rename), ", whose name was stripped>"),
        (edited(&[".debug"], damage), "\n    at "),
    ] {
        site.write("probe.wasm", file);
        let ran = site.run(&["exec", "probe.wasm", "panic", "--payload", r#""boom""#]);
        assert_fails(&ran, 1, "boom");
        assert!(ran.stderr.contains(frame), "{ran:?}");
    }
}

#[test]
fn perf_gets_the_names_of_guests_functions_on_request() {
    for (setting, is_written) in [("", false), ("[telemetry]\nperf_map = true", true)] {
        let site = site(Store::Sqlite, setting);
        let node = site.node("a");
        let path = format!("/tmp/perf-{}.map", node.pid());
        site.await_state(&site.enqueue(job("a", "probe.echo", 1)), "succeeded");
        let names = fs::read_to_string(&path).inspect(|_| fs::remove_file(&path).unwrap());
        assert_eq!(names.is_ok_and(|names| names.contains("serde_json")), is_written);
    }
}
