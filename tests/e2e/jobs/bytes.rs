//! Bytes stay bytes.

use super::*;

/// A command that copies its payload to its log, and fails.
const LOG_PAYLOAD_AND_FAIL: &str = r#"(module
    (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 1)
    (data (i32.const 0) "\10\00\00\00\00\10\00\00")
    (func (export "_start")
        (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 4)))
        (drop (call $write (i32.const 2) (i32.const 0) (i32.const 1) (i32.const 8)))
        (call $exit (i32.const 1))))"#;

fn a_payload_is_the_same_after_a_delay_a_retry_death_and_a_manual_retry(store: Store) {
    let payload = r#"{"id":9007199254740993, "z":1.50,"a":[],"b":{},"c":"\u00e9"}"#;
    let site = Site::new(store);
    site.configure("[partition.default]\nmax_attempts = 2\nbackoff = { initial = \"10ms\" }");
    site.write("plugins/tattler.wasm", wat::parse_str(LOG_PAYLOAD_AND_FAIL).unwrap());
    let _node = site.node("a");
    site.write("jobs.jsonl", format!(r#"{{"id":"j","task":"tattler","delay":"50ms","payload":{payload}}}"#));
    site.ok(&["enqueue", "--file", "jobs.jsonl"]);
    for _ in 0..2 {
        let log = site.await_state("j", "dead")["log"].take();
        let lines: Vec<_> = log.as_array().unwrap().iter().map(|line| &line["message"]).collect();
        assert!(lines.len() >= 2 && lines.iter().all(|line| *line == payload), "{log}");
        assert!(site.ok(&["job", "show", "j", "--json"]).contains(payload));
        site.ok(&["job", "retry", "j"]);
    }
}

fn any_bytes_come_back_as_they_went(store: Store) {
    let site = site_with_probe(store, "");
    let _node = site.node("a");
    let args = ["enqueue", "probe.echo", "--id", "j", "--payload-base64", "AP8NCoAK7/u/AA==", "--wait"];
    assert_eq!(site.command(&args).output().unwrap().stdout, b"\0\xff\r\n\x80\n\xef\xfb\xbf\0");
    assert_eq!(site.job("j")["result_base64"], "AP8NCoAK7/u/AA==");

    let largest = "é\r\n".repeat(1 << 20);
    let id = site.enqueue(json!({"task": "probe.echo", "payload_text": largest}));
    site.await_count("succeeded", 2);
    assert!(site.job(&id)["result_text"] == *largest);
}

on_every_store!(a_payload_is_the_same_after_a_delay_a_retry_death_and_a_manual_retry, any_bytes_come_back_as_they_went);
