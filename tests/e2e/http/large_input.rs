//! Large input that is wrong gets a short refusal, and costs little memory.

use super::*;

/// Just under the limit on a body.
const SIZE: usize = 16_000_000;
/// What a node may grow by. A tree of JSON values for one such body takes several times as much.
const ROOM_MIB: u64 = 110;
const MAX_MESSAGE: usize = 1000;

/// `element` as often as fits in `SIZE`, with commas between.
fn repeated(element: &str) -> String {
    format!("{element},").repeat(SIZE / (element.len() + 1)) + element
}

/// Jobs that are wrong, each with a part of its refusal.
fn wrong_jobs() -> Vec<(String, &'static str)> {
    // Rust quotes this character as six bytes.
    let long = "\u{7f}".repeat(SIZE);
    let headers: Vec<_> = (0..SIZE / 12).map(|name| format!(r#""{name}":1"#)).collect();
    let job = |field: &str, value: &str| format!(r#"{{"task":"probe","{field}":{value}}}"#);
    let mut jobs = vec![
        (job(&long, "1"), "unknown field"),
        (job(&long[..60_000], "1"), "unknown field"),
        (job("paylod", &format!("\"{long}\"")), "did you mean `payload`?"),
        (job("headers", &format!("{{{}}}", headers.join(","))), "limit of 65536"),
        (job("delay", &format!("\"{}\"", &long[..60_000])), "is not a duration"),
        (job("priority", &format!("\"{}\"", &long[..60_000])), "expected a whole number"),
    ];
    let fields = ["priority", "delay", "run_at", "exclusive", "group", "headers"];
    jobs.extend(fields.map(|field| (job(field, &format!("\"{long}\"")), "limit of 256")));
    jobs
}

#[track_caller]
fn assert_short(message: &str, cause: &str) {
    assert!(message.len() < MAX_MESSAGE, "{} bytes: {message:.300}", message.len());
    assert!(message.contains(cause), "{message}");
}

#[test]
fn the_api_refuses_large_input_briefly_and_in_little_memory() {
    let site = Site::new(Store::Sqlite).returning_freed_memory();
    let (node, api) = site.serve("a");
    let at_rest = node.cap_memory(u64::MAX).peak_mib();
    let cap = node.cap_memory(at_rest + ROOM_MIB);
    let refuses = |method: &str, path: &str, body: String, status: u16, cause: &str| {
        let answer = api.send(method, path, body);
        assert_short(answer.json(status)["error"]["message"].as_str().unwrap(), cause);
    };
    let (zeros, long) = (repeated("0"), "q".repeat(SIZE));
    for route in ["/v1/partitions/default/scale", "/v1/partitions/default/assign"] {
        refuses("POST", route, format!(r#"{{"reset":[{zeros}]}}"#), 413, "limit of 65536 bytes");
        refuses("POST", route, format!(r#"{{"{}":1}}"#, &long[..60_000]), 400, "unknown field");
    }
    refuses("PUT", "/v1/state/probe/key", long.clone(), 413, "`limits.payload`");
    let bulk = "/v1/bulk/delete?state=dead";
    refuses("POST", bulk, format!(r#"{{"other":[{zeros}]}}"#), 400, "unknown field `other`");
    refuses("POST", bulk, format!(r#"{{"{long}":1}}"#), 400, "expected `ids`");
    refuses("POST", bulk, format!(r#"{{"ids":"{long}"}}"#), 400, "expected an array");
    refuses("POST", bulk, format!(r#"{{"ids":[{}]}}"#, repeated("\"a\"")), 413, "limit of 1000000 ids");
    refuses("POST", "/v1/jobs", format!("[{zeros}]"), 413, "limit of 10000 jobs");
    for (job, cause) in wrong_jobs() {
        refuses("POST", "/v1/jobs", job, 400, cause);
    }
    let word = &long[..30_000];
    for path in [format!("/v1/jobs?{word}=1"), format!("/v1/jobs?state={word}"), format!("/v1/events?kind={word}")] {
        refuses("GET", &path, String::new(), 400, "qqq");
    }
    refuses("POST", &format!("/v1/bulk/{word}"), String::new(), 400, "qqq");
    let forwarded = api.with(&format!("x-forwarded-{word}: 1")).get("/v1/status");
    assert_short(forwarded.json(403)["error"]["message"].as_str().unwrap(), "token");
    println!("the node grew from {at_rest} MiB to {} MiB", cap.peak_mib());
}

#[test]
fn a_file_of_jobs_and_the_configuration_are_refused_briefly() {
    let site = Site::new(Store::Sqlite);
    for (job, cause) in wrong_jobs() {
        site.write("jobs.jsonl", job);
        let ran = site.run(&["enqueue", "--file", "jobs.jsonl"]);
        assert_eq!(ran.code, Some(2));
        assert_short(&ran.stderr, cause);
    }
    let long = "q".repeat(1 << 20);
    for (config, cause) in [
        (format!("[node]\n{long} = 1"), "unknown key"),
        (format!("[node]\nlease = '{long}'"), "is not a duration"),
        (format!("[node]\nname = '${{{long}}}'"), "is not set"),
        (format!("[partition.a]\nrun_on = '{long}'"), "unknown variant"),
        (format!("[schedule.a]\ncron = '{long}'\njob = {{ task = 'a' }}"), "cron"),
    ] {
        site.configure(&config);
        let ran = site.run(&["check"]);
        assert_eq!(ran.code, Some(2));
        assert_short(&ran.stderr, cause);
    }
}
