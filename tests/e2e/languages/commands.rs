//! Go and C, as WASI commands.

use std::process::Command;

use serde_json::json;

use super::{assert_has, build, succeed};
use crate::harness::{Site, Store, root};

#[test]
fn a_go_program_is_a_plugin() {
    let site = Site::new(Store::Sqlite);
    let mut go = Command::new("go");
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]).current_dir(root().join("plugins/words"));
    build(go.args(["build", "-buildvcs=false", "-o"]).arg(site.path("plugins/words.wasm")));
    let _node = site.node("a");

    let job = succeed(&site, "words", json!({"text": "Être, ou ne pas être"}));
    assert_eq!(job["result"], json!({"être": 2, "ou": 1, "ne": 1, "pas": 1}));
    assert_eq!(job["log"][0]["message"], "attempt 1");
    let job = site.await_state(&site.enqueue(json!({"task": "words", "payload": 7})), "dead");
    assert_has(job["error"].as_str().unwrap(), "status 65: the payload does not decode");
}

#[test]
fn a_c_program_is_a_plugin() {
    let site = Site::new(Store::Sqlite);
    let mut clang = Command::new("clang");
    clang.args(["--target=wasm32-wasi", "-O2", "-o"]).arg(site.path("plugins/checksum.wasm"));
    build(clang.arg(root().join("plugins/checksum/checksum.c")));
    let _node = site.node("a");

    assert_eq!(succeed(&site, "checksum", json!(123456789))["result"], json!({"bytes": 9, "crc32": "cbf43926"}));
    let job = site.await_state(&site.enqueue(json!({"task": "checksum"})), "dead");
    assert_has(job["error"].as_str().unwrap(), "status 65: the job has no payload");
}
