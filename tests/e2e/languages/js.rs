//! JavaScript, from an empty folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::context::{Fixture, trials};
use super::debugging::{self, Trouble};
use super::{append, assert_has, build, copy, refusal, succeed};
use crate::harness::{Site, Store, WebReply, WebServer, root, snippets, until};

/// The template's tasks, those of the tests, the manual's snippets and the crawler in one plugin, to compile only once.
pub static PLUGIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let site = project();
    copy(&site, "plugins/crawler/plugin.js", "hello/crawler.js");
    append(&site, "hello/plugin.js", "export { default, page } from './crawler.js';\n");
    for file in ["context.js", "js/loop.js", "js/web.js", "js/intl.mjs"] {
        add_test_file(&site, file);
    }
    for (number, source) in trials("js").into_iter().enumerate() {
        add(&site, &format!("manual{number}.js"), &source);
    }
    add(&site, "trouble.js", &debugging::source("js"));
    add(&site, "receipt.ts", &snippet("ts", "receipt"));
    let mut manifest: Value = serde_json::from_slice(&fs::read(site.path("hello/package.json")).unwrap()).unwrap();
    manifest["thallo"] = serde_json::from_str::<Value>(&snippet("json", "locales")).unwrap()["thallo"].take();
    site.write("hello/package.json", manifest.to_string());
    build(site.command(&["plugin", "build"]).current_dir(site.path("hello")));
    fs::read(site.path("hello/hello.wasm")).unwrap()
});

/// A site with the project `hello`, ready to build.
pub fn project() -> Site {
    let site = Site::new(Store::Sqlite);
    site.ok(&["plugin", "new", "hello", "--lang", "js"]);
    symlink(root().join(".tools/js/node_modules"), site.path("hello/node_modules")).unwrap();
    site
}

fn snippet(language: &str, word: &str) -> String {
    snippets("reference/javascript", language, word).remove(0)
}

/// Writes one of the project's files.
fn write(site: &Site, file: &str, text: &str) {
    let path = site.path(&format!("hello/{file}"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Adds a module to the project, and makes tasks of its exports.
fn add(site: &Site, file: &str, source: &str) {
    write(site, file, source);
    append(site, "hello/plugin.js", &format!("export * from './{file}';\n"));
}

fn add_test_file(site: &Site, file: &str) {
    add(site, file, &fs::read_to_string(root().join("tests/e2e/languages").join(file)).unwrap());
}

/// A site that has `PLUGIN` as `p`.
fn site_with(grants: &str) -> Site {
    let site = Site::new(Store::Sqlite);
    site.configure(&format!("[plugin.p]\n{grants}"));
    site.write("plugins/p.wasm", &*PLUGIN);
    site
}

/// The error of a job's only attempt.
#[track_caller]
fn error_of(site: &Site, task: &str, payload: Value) -> String {
    let id = site.enqueue(json!({"task": task, "payload": payload, "max_attempts": 1}));
    site.await_state(&id, "dead")["error"].as_str().unwrap().into()
}

#[test]
fn a_javascript_plugin_has_the_whole_context() {
    let fixture = Fixture::new(Store::Sqlite, &PLUGIN);
    fixture.check_everything("js", ["RangeError: boom", "at explode (context.js:16)"]);
}

#[test]
fn what_a_javascript_job_leaves_running_cannot_act_in_the_next() {
    let fixture = Fixture::new(Store::Sqlite, &PLUGIN);
    assert_eq!(succeed(&fixture.site, "p.litter", Value::Null)["result"], Value::Null);
    assert_eq!(succeed(&fixture.site, "p.litter", Value::Null)["result"], json!([false, "Invalid"]));
}

#[test]
fn the_event_loop_keeps_nodes_order_and_fails_a_job_that_goes_astray() {
    let site = site_with("");
    let _node = site.node("a");
    let order = json!(["tick", "promise", "immediate", "timer", "later timer"]);
    assert_eq!(succeed(&site, "p.order", Value::Null)["result"], order);
    for (how, error) in [
        ("rejection", "Unhandled rejection: Error: nobody waits\n    at stray (js/loop.js:"),
        ("exception", "Uncaught exception: Error: from a timer"),
        ("stuck", "a promise that can never settle"),
        ("memory", "out of memory"),
    ] {
        assert_has(&error_of(&site, "p.stray", json!(how)), error);
        assert_eq!(succeed(&site, "p.stray", json!("handled in time"))["result"], "fine");
    }
}

#[test]
fn work_that_a_job_cut_off_does_not_block_a_top_level_queue_for_good() {
    let site = site_with("");
    let _node = site.node("a");
    let jobs_of_instance = |how: &str| succeed(&site, "p.queued", json!(how))["result"].take();
    assert_has(&error_of(&site, "p.queued", json!("fails")), "another branch failed");
    assert_eq!(jobs_of_instance("waits"), 1);
    assert_eq!(jobs_of_instance("returns early"), 2);
    assert_has(&error_of(&site, "p.queued", json!("waits")), "can never settle");
    assert_eq!(jobs_of_instance("waits"), 1);
}

#[test]
fn logs_errors_and_measures_keep_their_details() {
    let site = site_with("");
    let _node = site.node("a");
    let log = succeed(&site, "p.logs", Value::Null)["log"].take();
    assert_eq!(
        log[0]["message"],
        r#"Map{"a"=>Set{1}} {"at":"1970-01-01T00:00:00.000Z","total":NaN,"left":undefined} {"id":1n,"self":[Circular]}"#
    );
    assert_has(log[1]["message"].as_str().unwrap(), "Error: inner");
    assert_has(&error_of(&site, "p.notJson", Value::Null), "at notJson (js/web.js:");
    for _ in 0..2 {
        assert_eq!(succeed(&site, "p.measures", Value::Null)["result"], json!([3, ["start", "work", "end"]]));
    }
}

#[test]
fn the_engine_has_unicode_a_stack_limit_and_new_secrets_for_each_instance() {
    let site = site_with("isolation = 'fresh'");
    let _node = site.node("a");
    let result = |task| succeed(&site, task, Value::Null)["result"].take();
    assert_eq!(result("p.unicode"), json!([["Zoë", "東京"], true, true, "あ"]));
    assert_eq!(result("p.recurse"), json!([2000, "RangeError", "RangeError"]));
    assert_eq!(
        result("p.standards"),
        json!([
            "http://xn--bcher-kva.example/b?q=%C3%A9",
            "1970-01-01T00:00:00.000Z",
            "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="
        ])
    );
    let (first, second) = (result("p.secrets"), result("p.secrets"));
    assert!((0..3).all(|index| first[index] != second[index]), "{first} {second}");
}

#[test]
fn intl_gives_what_node_gives_and_warns_of_a_missing_locale() {
    let script = "const { intl } = await import('./intl.mjs'); console.log(JSON.stringify(intl()))";
    let mut node = Command::new("node");
    node.args(["--input-type=module", "--eval", script]).current_dir(root().join("tests/e2e/languages/js"));
    let expected: Vec<Value> = serde_json::from_str(&build(&mut node)).unwrap();
    assert!(!expected.is_empty(), "intl.mjs has no cases");
    let site = site_with("");
    let _node = site.node("a");
    let found = succeed(&site, "p.intl", Value::Null)["result"].take();
    for (index, expected) in expected.iter().enumerate() {
        assert_eq!(&found[index], expected, "at {index}");
    }

    let order = json!({"total": 1234.5, "paidAt": "2026-02-28T23:30:00Z"});
    assert_eq!(succeed(&site, "p.receipt", order)["result"], "1.234,50\u{a0}€ am 1. März 2026");
    assert_eq!(succeed(&site, "p.unlisted", json!("pt-BR"))["result"], "1,5");
    let missing = succeed(&site, "p.unlisted", json!("pl"));
    assert_eq!(missing["result"], "1.5");
    assert_has(missing["log"][0]["message"].as_str().unwrap(), "without the locale \"pl\"");
}

#[test]
fn fetch_streams_aborts_overlaps_and_follows_only_granted_redirects() {
    let stranger = WebServer::start(|_| WebReply::new(200, ""));
    let away = stranger.url();
    let web = WebServer::start(move |request| match &*request.path {
        "/moved" => WebReply::new(302, "").header("location", "/here"),
        "/away" => WebReply::new(307, "").header("location", &away),
        "/here" => WebReply::new(201, json!([request.method, request.body.len()]).to_string()),
        "/endless" => WebReply::new(200, "more ").endless(),
        "/held" => WebReply::new(200, "").held(),
        _ => WebReply::new(200, request.body.clone())
            .header("content-type", request.header("content-type").unwrap_or("")),
    });
    let site = site_with(&format!("http = [{:?}]", web.url()));
    let _node = site.node("a");

    let mut result =
        succeed(&site, "p.fetches", json!({"url": web.url(), "stranger": stranger.url()}))["result"].take();
    let denials: [String; 2] = serde_json::from_value(result["denied"].take()).unwrap();
    for denial in &denials {
        assert_has(denial, "TypeError: fetch failed: ");
        assert_has(denial, "plugin.p.http");
    }
    assert_eq!(stranger.connections(), 0);
    assert_eq!(
        result,
        json!({
            "statuses": 300,
            "moved": [201, "Created", true, "/here", ["GET", 0]],
            "manual": [302, "/here"],
            "form": ["é", "a\"b.bin", [0, 255]],
            "zipped": "zipped",
            "twice": "TypeError: the body has been read already",
            "endless": ["more", "AbortError: This operation was aborted"],
            "slow": "TimeoutError: The operation was aborted due to timeout",
            "denied": null,
        })
    );

    let gate = WebServer::start(|_| WebReply::new(200, "").held());
    let site = site_with(&format!("http = [{:?}]", gate.url()));
    let _node = site.node("a");
    let id = site.enqueue(json!({"task": "p.overlap", "payload": gate.url()}));
    until("all three requests have come", || gate.requests().len() == 3);
    gate.release();
    assert_eq!(site.await_state(&id, "succeeded")["result"], json!([200, 200, 200]));
}

#[test]
fn top_level_code_gets_the_grants_and_no_secret_is_built_in() {
    let site = project();
    // The manual's snippet and start.ts both need their grants. This library wants things that a plugin lacks.
    add(&site, "prices.js", &snippet("js", "prices"));
    add_test_file(&site, "js/start.ts");
    let optional = "import { spawn } from 'child_process'; import { neverHeardOf } from 'node:os';
        import { createRequire } from 'node:module'; import { readFileSync } from 'node:fs';
        const require = createRequire(import.meta.url);
        export const unused = () => [spawn, neverHeardOf];
        export const [label, driver] = [readFileSync(new URL('label.txt', import.meta.url), 'utf8'), load('htmlparser2')];
        function load(name) { return typeof require(name).Parser; }
        export let first;
        try { first = require('not-installed'); } catch (error) { first = require('./fallback.json') + error.code; }";
    write(&site, "js/node_modules/optional/index.js", optional);
    write(&site, "js/node_modules/optional/fallback.json", "\"after \"");
    write(&site, "js/node_modules/optional/label.txt", "from a package");
    write(&site, "templates/welcome.txt", "Welcome, NAME!");
    add(&site, "welcome.js", &snippet("js", "welcome"));
    let mut manifest: Value = serde_json::from_str(&snippet("json", "templates")).unwrap();
    manifest["name"] = json!("hello");
    manifest["dependencies"] = json!({"htmlparser2": "*"});
    write(&site, "package.json", &manifest.to_string());
    build(site.command(&["plugin", "build", "hello"]).env("KEY", "known-to-the-builder"));
    let plugin = fs::read(site.path("hello/hello.wasm")).unwrap();
    assert!(!String::from_utf8_lossy(&plugin).contains("known-to-the-builder"));

    let is_up = AtomicBool::new(false);
    let web = WebServer::start(move |request| match &*request.path {
        "/start" => WebReply::new(if is_up.swap(true, Ordering::SeqCst) { 200 } else { 503 }, ""),
        path => WebReply::new(200, json!([path, request.header("authorization")]).to_string()),
    });
    site.configure(&format!("[plugin.p]\nenv = {{ KEY = 'granted', API = {0:?} }}\nhttp = [{0:?}]", web.url()));
    site.write("plugins/p.wasm", plugin);
    let _node = site.node("a");
    let error = error_of(&site, "p.started", Value::Null);
    assert_has(&error, "Error: the server answered 503\n    at <top level> (js/start.ts:12)");
    for jobs in [1, 2] {
        assert_eq!(
            succeed(&site, "p.started", Value::Null)["result"],
            json!(["granted", jobs, "after MODULE_NOT_FOUND", "from a package", "function"])
        );
    }
    assert_eq!(succeed(&site, "p.welcome", json!("Ada"))["result"], "Welcome, Ada!");
    assert_eq!(succeed(&site, "p.prices", json!(["tea"]))["result"], json!([["/prices/tea", "Bearer granted"]]));
    assert_eq!(
        error_of(&site, "p.typed", json!({"id": 7})),
        "TypeError: there is no order 7\n    at typed (js/start.ts:18)"
    );
}

#[test]
fn the_build_says_what_cannot_run_and_what_to_use_instead() {
    let site = project();
    write(&site, "src/node_modules/bcrypt/index.js", "");
    write(&site, "src/node_modules/bcrypt/binding.gyp", "");
    write(&site, "src/node_modules/hasher/index.js", "require('bcrypt');");
    let refused = |source: &str| {
        site.write("hello/plugin.js", "export const task = () => 1;\nimport './src/uses.js';");
        write(&site, "src/uses.js", source);
        refusal(&site, &["plugin", "build", "hello"], 1)
    };
    let addon = "bcrypt cannot run: it is a native addon, which WebAssembly cannot load. Use bcryptjs instead";
    let direct = refused("import 'bcrypt';\nimport 'node:child_process';\nimport 'left-out';");
    for part in
        [addon, "node:child_process cannot run: a plugin cannot start programs", "npm install left-out", "uses.js:2"]
    {
        assert_has(&direct, part);
    }
    assert_has(&refused("import 'hasher';"), &format!("{addon}\n    at <top level> (node_modules/hasher/index.js:1)"));
    assert_has(&refused("export const later = () => import('bcrypt');"), addon);
    write(&site, "src/node_modules/dotenv/config.js", "globalThis.configured = true;");
    write(&site, "tsconfig.json", r#"{"compilerOptions": {"emitDecoratorMetadata": true}}"#);
    let noted = refused("import 'dotenv/config';\nnull.x;\nimport net from 'node:net';\nnet.createServer();");
    for part in
        ["at <top level> (src/uses.js:2)", ".env is not built in", "calls net.createServer", "emitDecoratorMetadata"]
    {
        assert_has(&noted, part);
    }
}

#[test]
fn a_plugin_gets_only_what_it_mentions() {
    let site = project();
    build(&mut site.command(&["plugin", "build", "hello"]));
    let size = fs::metadata(site.path("hello/hello.wasm")).unwrap().len();
    assert!(size < 1_500_000, "the template makes {size} bytes");
}

#[test]
fn the_parts_of_the_package_that_are_for_applications_are_refused_in_a_plugin() {
    let site = project();
    let parts = ["client", "app", "testing"];
    add(&site, "shared.js", &parts.map(|part| format!("import 'thallo/{part}';\n")).concat());
    let error = refusal(&site, &["plugin", "build", "hello"], 1);
    for (line, part) in (1..).zip(parts) {
        assert_has(&error, &format!("thallo/{part} cannot run: it is for"));
        assert_has(&error, &format!("shared.js:{line}"));
    }
}

#[test]
fn the_crawler_names_the_versions_that_are_tested() {
    let read = |path: &str| serde_json::from_slice::<Value>(&fs::read(root().join(path)).unwrap()).unwrap();
    let manifest = read("plugins/crawler/package.json");
    let dependencies = manifest["dependencies"].as_object().unwrap();
    let libraries: Vec<_> = dependencies.iter().filter(|(name, _)| *name != "thallo").collect();
    assert!(!libraries.is_empty(), "the crawler names no library");
    for (name, version) in libraries {
        assert_eq!(read(&format!(".tools/js/node_modules/{name}/package.json"))["version"], *version);
    }
}

#[test]
fn a_javascript_job_in_trouble_shows_its_own_frames_and_replays() {
    Trouble::new(Store::Redis, &PLUGIN, "trouble.js").check_everything();
}
