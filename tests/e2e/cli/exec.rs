//! `thallo exec`

use super::*;

#[test]
fn it_runs_one_job_with_no_store_and_keeps_the_log_apart() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    site.plugin("probe", "probe-wasip1");
    assert_eq!(site.ok(&["exec", "plugins/math.wasm", "--payload", r#"{"a": 2, "b": 3}"#]), "5\n");
    assert_eq!(site.ok(&["exec", "plugins/probe.wasm"]), "\"main\"\n");
    assert_eq!(expect(&site, &["exec", "plugins/probe.wasm", "log", "--payload", "2"], 0, "line 2").stdout, "null\n");
    assert_eq!(site.json(&["exec", "plugins/probe.wasm", "probe.count"])[0]["result"], 1);
    assert!(!site.path("thallo.db").exists());
}

#[test]
fn a_failed_job_exits_with_1_and_a_wrong_call_with_2() {
    let site = Site::new(Store::Sqlite);
    site.configure("[plugin.probe]\nmemory = \"16MiB\"");
    site.plugin("probe", "probe-wasip1");
    site.write("text.wasm", "text");
    let probe = |args: &[&'static str]| [&["exec", "plugins/probe.wasm"], args].concat();
    expect(&site, &probe(&["panic", "--payload", r#""oh no""#]), 1, "oh no");
    expect(&site, &probe(&["spin", "--timeout", "100ms"]), 1, "timed out after 100ms");
    expect(&site, &probe(&["allocate", "--payload", "64"]), 1, "`plugin.probe.memory`");
    expect(&site, &["exec", "text.wasm"], 1, "not a WebAssembly file");
    expect(&site, &probe(&["nope"]), 2, "has no task `nope`");
    expect(&site, &["exec", "missing.wasm"], 2, "missing.wasm");
}
