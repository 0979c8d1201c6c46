//! A damaged cache of compiled code.

use std::fs;

use serde_json::json;

use crate::harness::*;

#[test]
fn damaged_compiled_code_is_compiled_again() {
    let site = Site::new(Store::Sqlite);
    site.configure("[loader]\ncache_dir = 'cache'");
    site.plugin("math", "math");
    site.drain();
    let only_entry = |folder: std::path::PathBuf| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let cached = only_entry(only_entry(site.path("cache")));
    let mut code = fs::read(&cached).unwrap();
    let middle = code.len() / 2;
    code[middle] ^= 1;
    fs::write(&cached, code).unwrap();

    let id = site.enqueue(json!({"task": "math.add", "payload": {"a": 2, "b": 3}}));
    assert!(site.drain().contains("compiling again"));
    assert_eq!(site.job(&id)["result"], 5);
    assert!(!site.drain().contains("compiling again"));
}
