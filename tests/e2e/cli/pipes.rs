//! A command's exit status says how its work went, whatever becomes of its output.

use std::fs::File;
use std::process::Stdio;

use super::*;

fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

fn status_with_no_reader(site: &Site, args: &[&str]) -> Option<i32> {
    site.command(args).stdout(closed_pipe()).stderr(closed_pipe()).status().unwrap().code()
}

#[test]
fn closed_pipes_do_not_change_the_exit_status() {
    let site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip1");
    site.write("jobs.jsonl", "{\"task\": \"probe.main\"}\n".repeat(2500));
    for (args, code) in [
        (&["enqueue", "probe.main"][..], 0),
        (&["enqueue", "--file", "jobs.jsonl"], 0),
        (&["job", "list", "--all", "--json"], 0),
        (&["job", "cancel", "--state", "ready"], 0),
        (&["job", "show", "unknown"], 1),
        (&["enqueue", "probe.main", "{"], 2),
        (&["exec", "plugins/probe.wasm", "main"], 0),
        (&["exec", "plugins/probe.wasm", "panic", "--payload", "\"no\"", "--json"], 1),
        (&["check"], 0),
    ] {
        assert_eq!(status_with_no_reader(&site, args), Some(code), "{args:?}");
    }
    assert_eq!(site.count("cancelled"), 2501);
    site.write("plugins/broken.wasm", "text");
    assert_eq!(status_with_no_reader(&site, &["check"]), Some(1));
}

#[test]
fn events_ends_once_its_reader_has_gone() {
    let site = Site::new(Store::Sqlite);
    site.enqueue(json!({"task": "a.b"}));
    let mut events = site.command(&["events"]).stdout(closed_pipe()).stderr(Stdio::null()).spawn().unwrap();
    let status = eventually("it ends", || {
        site.enqueue(json!({"task": "a.b"}));
        events.try_wait().unwrap()
    });
    assert_eq!(status.code(), Some(0));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux's /dev/full")]
fn ids_that_a_full_disk_refuses_are_an_error_and_every_job_is_stored() {
    let full = File::options().write(true).open("/dev/full").expect("this test needs /dev/full");
    let site = Site::new(Store::Sqlite);
    site.write("jobs.jsonl", "{\"task\": \"a.b\"}\n".repeat(2500));
    let ran = site.command(&["enqueue", "--file", "jobs.jsonl"]).stdout(full).output().unwrap();
    let log = String::from_utf8(ran.stderr).unwrap();
    assert!(ran.status.code() == Some(1) && log.contains("the jobs are stored: cannot write to stdout"), "{log}");
    assert_eq!(site.count("ready"), 2500);
}
