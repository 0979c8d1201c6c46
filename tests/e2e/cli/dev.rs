//! `thallo dev`, on a JavaScript project, which is the quickest to build.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::*;

#[track_caller]
fn await_output(dev: &Process, text: &str, times: usize) {
    until(&format!("dev has printed {text:?} {times} times"), || dev.stdout().matches(text).count() >= times);
}

#[test]
fn each_save_is_built_and_served_and_a_broken_one_replaces_nothing() {
    let site = Site::new(Store::Sqlite);
    site.ok(&["plugin", "new", "hello", "--lang", "js"]);
    symlink(root().join(".tools/js/node_modules"), site.path("hello/node_modules")).unwrap();
    let greet = ["enqueue", "hello.greet", r#"{"name": "Ada"}"#, "--wait"];
    let mut dev = site.start(&["dev", "hello"]);
    assert_eq!(site.ok(&greet), "\"Hello, Ada!\"\n");
    await_output(&dev, "built hello, with the tasks hello.greet\n", 1);
    assert!(dev.stdout().contains(" INFO attempt 1\n"), "{}", dev.stdout());
    await_output(&dev, " ms: \"Hello, Ada!\"\n", 1);

    site.write("hello/plugin.js", "export function greet( {");
    await_output(&dev, "hello did not build", 1);
    assert!(dev.log().contains("plugin.js:1"));
    assert_eq!(site.ok(&greet), "\"Hello, Ada!\"\n");

    // The version before would succeed, and must not be tried in its place.
    site.write("hello/plugin.js", "export function greet(ctx) {\n  return ctx.env('NAME');\n}\n");
    until("the new build is loaded", || dev.log().matches("plugin loaded").count() == 2);
    let id = site.enqueue(json!({"task": "hello.greet", "max_attempts": 1}));
    await_output(&dev, &format!("hello.greet {id} is dead after attempt 1 of 1:\n    Denied: "), 1);
    assert!(dev.stdout().contains("plugin.js:2"), "{}", dev.stdout());

    site.configure("[plugin.hello]\nenv = { NAME = \"granted\" }");
    dev.await_log("the configuration is reloaded");
    assert_eq!(site.ok(&greet), "\"granted\"\n");
    // Nothing that the builds or the node wrote has led to another build.
    assert_eq!(dev.stop().stderr.matches("building hello").count(), 3);
}

fn with_json_it_prints_an_object_for_each_line_of_a_log_and_each_end(store: Store) {
    let site = Site::new(store);
    site.plugin("probe", "probe-wasip2");
    let dev = site.start(&["dev", "--json"]);
    let [echo, fatal, missing] = [
        json!({"task": "probe.echo", "payload": 18_446_744_073_709_551_615_u64}),
        json!({"task": "probe.fatal", "payload": "no"}),
        json!({"task": "probe.absent"}),
    ]
    .map(|job| site.enqueue(job));
    await_output(&dev, "\n", 3);
    let printed: Vec<Value> = dev.stop().stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let end = |id: &str| printed.iter().find(|line| line["id"] == id).unwrap();
    assert_eq!([&end(&echo)["event"], &end(&echo)["result_text"]], ["succeeded", "18446744073709551615"]);
    assert_eq!([&end(&fatal)["event"], &end(&fatal)["error"]], ["dead", "no"]);
    assert_eq!(end(&missing)["event"], "parked");
}

on_every_store!(with_json_it_prints_an_object_for_each_line_of_a_log_and_each_end);

#[test]
fn a_folder_that_is_no_project_or_a_second_one_of_the_same_name_is_refused() {
    let site = Site::new(Store::Sqlite);
    for folder in ["a", "b"] {
        fs::create_dir(site.path(folder)).unwrap();
        site.write(&format!("{folder}/package.json"), r#"{"name": "mailer"}"#);
    }
    for (folders, cause) in
        [(["a", "plugins"], "plugins has no Cargo.toml"), (["a", "b"], "are both the plugin mailer")]
    {
        let ran = site.run(&[&["dev"], &folders[..]].concat());
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:?}");
    }
}
