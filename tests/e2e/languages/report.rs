//! plugins/report

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{assert_has, build, succeed};
use crate::harness::{Site, Store, root};

/// Prints each page's words on one line.
const READ_PDF: &str = "import pypdf, sys
for page in pypdf.PdfReader(sys.argv[1], strict=True).pages: print(*page.extract_text().split())";

fn the_report_is_a_pdf_that_another_program_reads(store: Store) {
    let site = Site::new(store);
    site.configure("[plugin.report]\ndirs = [{ host = 'out', guest = '/out', write = true }]");
    site.plugin("report", "report");
    site.plugin("ungranted", "report");
    let _node = site.node("a");

    let rows: Vec<_> = (1..=36).map(|n| json!([format!("Köln({n})"), f64::from(n) - 2.5])).collect();
    let report = json!({"name": "q1", "title": "Sales", "rows": rows});
    assert_eq!(succeed(&site, "report", report.clone())["result"], "q1.pdf");
    let mut python = Command::new(root().join(".tools/python/bin/python"));
    let text = build(python.args(["-X", "utf8", "-c", READ_PDF]).arg(site.path("out/q1.pdf")));
    assert!(text.starts_with("Sales Köln(1) -1.5 Köln(2) -0.5 Köln(3) 0.5 "), "{text}");
    assert!(text.ends_with(" Köln(35) 32.5\nSales Köln(36) 33.5\n"), "{text}");

    for (task, payload, cause) in [
        ("report", json!({"name": "../q2", "title": "", "rows": []}), "may hold only"),
        ("report", json!({"name": "q2", "title": "売上", "rows": []}), "only the characters of Latin-1"),
        ("ungranted", report, "needs a writable folder in `dirs`"),
    ] {
        let id = site.enqueue(json!({"task": task, "payload": payload, "max_attempts": 1}));
        assert_has(site.await_state(&id, "dead")["error"].as_str().unwrap(), cause);
    }
    assert_eq!(fs::read_dir(site.path("out")).unwrap().count(), 1);
}

on_every_store!(the_report_is_a_pdf_that_another_program_reads);
