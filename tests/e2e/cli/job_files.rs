//! `thallo enqueue --file`

use super::*;

const FIRST: &str = r#"{"id": "first", "task": "a.b", "payload": {"name": "Zoë"}}"#;
const SECOND: &str = r#"{"id": "second", "task": "a.b"}"#;

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    for text in [
        format!("{FIRST}\n{SECOND}"),
        format!("\u{feff}{FIRST}\r\n{SECOND}\r\n"),
        format!("\n  {FIRST}  \n \t\n\n{SECOND}\n\n"),
        format!("[{FIRST},{SECOND}]"),
        format!("\u{feff}\r\n[\r\n  {},\r\n  {SECOND}\r\n]\r\n", FIRST.replace(", ", ",\r\n")),
    ] {
        let site = Site::new(Store::Sqlite);
        site.write("jobs.jsonl", &text);
        let stdin = std::fs::File::open(site.path("jobs.jsonl")).unwrap();
        let ran = Process::start(site.command(&["enqueue", "--file", "-"]).stdin(stdin)).finish();
        assert_eq!(ran.stdout, "first\nsecond\n", "{text:?}: {}", ran.stderr);
        assert_eq!(site.job("first")["payload"], json!({"name": "Zoë"}));
        expect(&site, &["enqueue", "--file", "jobs.jsonl"], 0, "stored 0 jobs; 2 were there already");
    }
}

fn a_bad_line_is_named_and_nothing_is_stored(store: Store) {
    let site = Site::new(store);
    site.enqueue(json!({"task": "a.b"}));
    let good = "{\"task\": \"a.b\"}\n".repeat(2000) + "\n";
    let past_the_limit = format!(r#"{{"task": "a.b", "payload_text": "{}"}}"#, "x".repeat((4 << 20) + 1));
    for (line, cause) in [
        (&br#"{"task": "a.b", "qeue": "x"}"#[..], "did you mean `queue`?"),
        (br#"{"task": "a.b""#, "column"),
        (b"{\"task\": \"a.b\", \"group\": \"Zo\xeb\"}", "UTF-8"),
        (past_the_limit.as_bytes(), "`limits.payload`"),
    ] {
        site.write("jobs.jsonl", [good.as_bytes(), line, b"\n", good.as_bytes()].concat());
        let ran = expect(&site, &["enqueue", "--file", "jobs.jsonl"], 2, "jobs.jsonl, line 2002: ");
        assert!(ran.stderr.contains(cause) && ran.stdout.is_empty(), "{ran:?}");
    }
    expect(&site, &["enqueue", "--file", "missing.jsonl"], 2, "missing.jsonl");
    assert_eq!(site.count("ready"), 1);
}

on_every_store!(a_bad_line_is_named_and_nothing_is_stored);

#[test]
fn a_line_with_no_end_is_refused() {
    let site = Site::new(Store::Sqlite);
    expect(&site, &["enqueue", "--file", "/dev/zero"], 2, "line 1: it is past the limit");
}

#[test]
fn an_array_is_checked_whole_and_keeps_each_payloads_text() {
    let site = Site::new(Store::Sqlite);
    site.plugin("probe", "probe-wasip1");
    site.configure("[limits]\npayload = '1KiB'");
    let good = "{\"task\": \"a.b\"},\n".repeat(50_000);
    for (end, message) in [
        (r#"{"task": "a.b", "qeue": 1}, {"task": "a.b"}]"#.to_owned(), "job 50001: column 22: unknown field `qeue`"),
        (r#"{"task": "a.b""#.to_owned(), "job 50001: EOF while parsing an object at line 50001"),
        (format!("{SECOND}]\n{FIRST}"), "trailing characters at line 50002"),
        (format!("\"{}", "x".repeat(1 << 20)), "job 50001: it is past the limit"),
    ] {
        site.write("jobs.json", format!("[{good}{end}"));
        expect(&site, &["enqueue", "--file", "jobs.json"], 2, message);
    }
    assert!(!site.path("thallo.db").exists());

    site.write("jobs.json", "[{\"id\": 7, \"task\": \"probe.echo\", \"group\": 12, \"payload\": [1,\n 2.0]}]");
    assert_eq!(site.ok(&["enqueue", "--file", "jobs.json"]), "7\n");
    site.drain();
    assert_eq!(site.job("7")["group"], "12");
    assert_eq!(site.ok(&["enqueue", "probe.echo", "--id", "7", "--wait"]), "[1,\n 2.0]\n");
}
