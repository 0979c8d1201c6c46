//! Rust, from an empty folder.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use super::{append, assert_has, build, copy, succeed};
use crate::harness::{Site, Store, guest, root};

/// `thallo ARGS` in the site, with the toolchain that builds this repository's guests.
fn with_toolchain(site: &Site, args: &[&str]) -> Command {
    let script = "source scripts/guest-toolchain.sh && use_guest_toolchain wasm32-unknown-unknown lib && cd \"$0\" && exec \"$@\"";
    let mut command = Command::new("bash");
    command.envs(site.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.env("CARGO_TARGET_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/rust-project")).current_dir(root());
    command.args(["-c", script]).arg(site.path("")).arg(&site.program).args(args);
    command
}

#[test]
fn a_rust_project_builds_into_a_running_node_and_a_failed_build_replaces_nothing() {
    let site = Site::new(Store::Sqlite);
    let _node = site.node("a");
    site.ok(&["plugin", "new", "my-first"]);
    // Pins the crates that the rest of the tests have fetched.
    copy(&site, "Cargo.lock", "my-first/Cargo.lock");
    // As another version of Thallo might have left it.
    site.write("my-first/.thallo/sdk/src/testing.rs", "");
    append(&site, "my-first/.thallo/sdk/src/lib.rs", "stale");

    let install = ["plugin", "build", "my-first", "--install", "--json"];
    let built: Value = serde_json::from_str(&build(&mut with_toolchain(&site, &install))).unwrap();
    assert_eq!(built["tasks"], json!(["my-first.greet"]));
    assert!(!site.path("my-first/.thallo/sdk/src/testing.rs").exists());
    let job = succeed(&site, "my-first.greet", json!({"name": "Ada"}));
    assert_eq!((&job["result"], &job["plugin_digest"]), (&json!("Hello, Ada!"), &built["digest"]));

    let before = fs::read(site.path("plugins/my-first.wasm")).unwrap();
    for (source, cause) in [("fn", "expected identifier"), ("", "a node would not load")] {
        site.write("my-first/src/lib.rs", source);
        let output = with_toolchain(&site, &install).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stderr), cause);
    }
    assert_eq!(fs::read(site.path("plugins/my-first.wasm")).unwrap(), before);
    assert_eq!(fs::read_dir(site.path("plugins")).unwrap().count(), 1);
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
        interfaces.join(" ").replace("thallo:plugin/", "").replace("@1.0.0", "")
    };
    assert_eq!(imports("math"), "crash");
    assert_eq!(imports("sale"), "crash job state");
}
