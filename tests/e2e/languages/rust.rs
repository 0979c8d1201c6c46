//! Rust, from an empty folder.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use super::debugging::{self, Trouble};
use super::{append, assert_has, build, copy, succeed};
use crate::harness::{RedisServer, Site, Store, WebReply, WebServer, certify, free_port, guest, root, until};

/// `thallo ARGS` in the site, with the toolchain that builds this repository's guests.
fn with_toolchain(site: &Site, args: &[&str]) -> Command {
    let script = "source scripts/guest-toolchain.sh && use_guest_toolchain wasm32-unknown-unknown lib && cd \"$0\" && exec \"$@\"";
    let mut command = Command::new("bash");
    command.envs(site.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/rust-project")).current_dir(root());
    command.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    command.args(["-c", script]).arg(site.path("")).arg(&site.program).args(args);
    command
}

/// Makes a project. All projects get the same flags, so that they share their compiled dependencies.
fn new_project(site: &Site, name: &str) {
    site.ok(&["plugin", "new", name]);
    // Pins the crates that the rest of the tests have fetched.
    copy(site, "Cargo.lock", &format!("{name}/Cargo.lock"));
    fs::create_dir(site.path(&format!("{name}/.cargo"))).unwrap();
    site.write(&format!("{name}/.cargo/config.toml"), "build.rustflags = '--cfg from_config'");
}

fn add_dependencies(site: &Site, name: &str, lines: &str) {
    let path = format!("{name}/Cargo.toml");
    let manifest = fs::read_to_string(site.path(&path)).unwrap();
    site.write(&path, manifest.replace("[dependencies]", &format!("[dependencies]\n{lines}")));
}

#[test]
fn a_rust_project_builds_into_a_running_node_and_a_failed_build_replaces_nothing() {
    let site = Site::new(Store::Sqlite);
    let _node = site.node("a");
    new_project(&site, "my-first");
    // Make the copy of the SDK stale, as another version of Thallo might have left it.
    site.write("my-first/.thallo/sdk/src/testing.rs", "");
    append(&site, "my-first/.thallo/sdk/src/lib.rs", "stale");

    let install = ["plugin", "build", "my-first", "--install", "--json"];
    let built: Value = serde_json::from_str(&build(&mut with_toolchain(&site, &install))).unwrap();
    assert_eq!(built["tasks"], json!(["my-first.greet"]));
    assert!(!site.path("my-first/.thallo/sdk/src/testing.rs").exists());
    let job = succeed(&site, "my-first.greet", json!({"name": "Ada"}));
    assert_eq!((&job["result"], &job["plugin_digest"]), (&json!("Hello, Ada!"), &built["digest"]));

    let before = fs::read(site.path("plugins/my-first.wasm")).unwrap();
    for (dependency, source, cause) in [
        ("", "fn", "expected identifier"),
        ("", "", "a node would not load"),
        ("tokio = { version = '1', features = ['net'] }", "", "- `tokio` has no sockets"),
    ] {
        add_dependencies(&site, "my-first", dependency);
        site.write("my-first/src/lib.rs", source);
        let output = with_toolchain(&site, &install).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stderr), cause);
    }
    assert_eq!(fs::read(site.path("plugins/my-first.wasm")).unwrap(), before);
    assert_eq!(fs::read_dir(site.path("plugins")).unwrap().count(), 1);
}

#[test]
fn an_async_handler_overlaps_its_calls_keeps_outcomes_through_anyhow_and_has_streams() {
    let site = Site::new(Store::Sqlite);
    new_project(&site, "p");
    copy(&site, "tests/e2e/languages/rust_plugin.rs", "p/src/lib.rs");
    let manifest = fs::read_to_string(site.path("p/Cargo.toml")).unwrap();
    site.write("p/Cargo.toml", manifest.replace(r#"".thallo/sdk""#, r#"".thallo/sdk", features = ["futures-io"]"#));
    add_dependencies(
        &site,
        "p",
        "anyhow = '1'
         futures-util = { version = '0.3', default-features = false, features = ['io'] }
         tracing = { version = '0.1', default-features = false, features = ['std'] }",
    );
    build(&mut with_toolchain(&site, &["plugin", "build", "p", "--install"]));

    let web = WebServer::start(|request| WebReply::new(200, request.body.clone()).held());
    certify(&site.path(""), "ca", None);
    certify(&site.path(""), "server", Some("ca"));
    let (port, [certificate, key]) = (free_port(), ["server.crt", "server.key"].map(|name| site.path(name)));
    let cache = RedisServer::start(&[
        "--tls-port",
        &port.to_string(),
        "--tls-auth-clients",
        "no",
        "--tls-cert-file",
        certificate.to_str().unwrap(),
        "--tls-key-file",
        key.to_str().unwrap(),
    ]);
    site.configure(&format!(
        "[plugin.p]\nca = 'ca.crt'\nhttp = [{:?}]\ntcp = ['127.0.0.1:{port}']\nsql.main = 'sqlite:app.db'\nredis.cache = {:?}",
        web.url(),
        cache.url()
    ));
    let _node = site.node("a");
    assert_eq!(succeed(&site, "p.flags", json!(null))["result"], json!([true, true]));
    assert_eq!(succeed(&site, "p.wait", json!(null))["result"], 1);
    assert_eq!(succeed(&site, "p.streams", json!(port))["result"], json!([2_000_000, 2_000_000]));

    let id = site.enqueue(json!({"task": "p.give_up", "payload": web.url()}));
    assert_eq!(site.await_state(&id, "dead")["error"], "giving up: timed out after 50ms");

    let id = site.enqueue(json!({"task": "p.overlap", "payload": web.url()}));
    until("both requests wait", || web.requests().iter().filter(|request| request.method == "PUT").count() == 2);
    until("the other calls have ended meanwhile", || cache.query(&["EXISTS", "stored"]));
    web.release();
    let job = site.await_state(&id, "succeeded");
    assert_eq!(job["result"], json!(["a", "b", [[1, 300]]]));
    assert_has(&job["log"].to_string(), r#"fetch{name=\"b\"}: fetched bytes=1"#);
}

#[test]
fn a_rust_plugin_imports_only_what_it_uses() {
    let imports = |name| {
        let (bytes, mut interfaces) = (fs::read(guest(name)).unwrap(), Vec::new());
        for section in Parser::new(0).parse_all(&bytes) {
            if let Payload::ImportSection(imports) = section.unwrap() {
                interfaces.extend(imports.into_imports().map(|import| import.unwrap().module.to_owned()));
            }
        }
        interfaces.sort();
        interfaces.dedup();
        interfaces.join(" ").replace("thallo:plugin/", "").replace("@1.1.0", "")
    };
    // Any handler may panic, and any may end with a throttle.
    assert_eq!(imports("math"), "crash tenant");
    assert_eq!(imports("sale"), "crash job state tenant");
}

#[test]
fn a_job_of_a_new_project_shows_its_own_frames_and_replays_on_a_fixed_build() {
    let project = Site::new(Store::Sqlite);
    new_project(&project, "trouble");
    project.write("trouble/src/lib.rs", debugging::source("rs"));
    let git = |args: &str| {
        let settings = "-c user.name=CI -c user.email=ci@example.com -c commit.gpgsign=false".split(' ');
        build(Command::new("git").args(settings.chain(args.split(' '))).current_dir(project.path("trouble")))
    };
    ["init --quiet", "add src", "commit --quiet --message first"].into_iter().for_each(|args| drop(git(args)));
    let build_with = |variable: &str| {
        build(with_toolchain(&project, &["plugin", "build", "trouble"]).env(variable, "1"));
        fs::read(project.path("trouble/trouble.wasm")).unwrap()
    };

    let mut trouble = Trouble::new(Store::Redis, &build_with("AS_IT_IS"), "src/lib.rs");
    assert_eq!(trouble.site.json(&["plugin", "versions", "p"])[0]["commit"], git("rev-parse HEAD").trim());
    let error = trouble.check_everything();

    let site = &trouble.site;
    site.write("fixed.wasm", build_with("IS_FIXED"));
    let fixed = site.json(&["job", "replay", "checkout", "--plugin", "fixed.wasm"]).remove(0);
    // A result is not masked, so it shows the stand-in of the secret that the server had echoed.
    let result = fixed["result"].as_str().unwrap().replace(&"*".repeat("plain/token+77".len()), "***");
    assert_eq!(result, error);
    assert_eq!(site.job("checkout")["state"], "dead");

    site.write("other.wasm", build_with("ASKS_ELSEWHERE"));
    let differs = site.run(&["job", "replay", "checkout", "--plugin", "other.wasm"]);
    assert_eq!(differs.code, Some(1));
    for part in
        ["the recording has:\n  http.send GET", "/price\n", "the replay has:", "/quote\n", "at trouble::checkout"]
    {
        assert_has(&differs.stderr, part);
    }
}
