//! `loader.signers`, `plugin keygen` and `plugin sign`, and the imports that `check` lists.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;

use super::*;
use crate::harness::{Response, guest};

const SIGNERS: &str = "[loader]\naccept_pushed = true\nauto_rollback = false\nsigners = ['keys/ci.pub']";

/// Gives a guest's file as `key` has signed it, and leaves that in `signed.wasm`.
fn signed(site: &Site, built: &str, key: &str) -> Vec<u8> {
    site.write("signed.wasm", fs::read(guest(built)).unwrap());
    site.ok(&["plugin", "sign", "signed.wasm", "--key", &format!("keys/{key}.key")]);
    fs::read(site.path("signed.wasm")).unwrap()
}

fn site_with_keys(store: Store) -> Site {
    let site = Site::new(store);
    ["keys/ci", "keys/stranger"].into_iter().for_each(|name| drop(site.ok(&["plugin", "keygen", name])));
    site
}

fn report(site: &Site) -> Value {
    site.json(&["plugin", "list"]).into_iter().find(|plugin| plugin["name"] == "p").unwrap_or_default()
}

fn only_a_signers_file_loads_from_the_folder_or_a_push(store: Store) {
    let site = site_with_keys(store);
    site.configure(SIGNERS);
    let good = signed(&site, "math", "ci");
    site.write("plugins/p.wasm", &good);
    let (_node, api) = site.serve("a");
    let serving = report(&site)["digest"].take();
    assert_eq!(site.json(&["plugin", "versions", "p"])[0]["signer"], "ci");

    let flip =
        |at: usize| good.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index == at)).collect::<Vec<_>>();
    let appended = [&good[..], b"\0\x02\x01x"].concat();
    for (file, cause) in [
        (fs::read(guest("greet")).unwrap(), "it is not signed"),
        (flip(good.len() / 2), "its signature by ci does not match"),
        (signed(&site, "greet", "stranger"), "which is not in `loader.signers`"),
        (appended, "changed or damaged since it was signed"),
        (flip(21), "its signature is damaged"),
        (flip(100), "its signature by ci does not match"),
    ] {
        site.write("plugins/p.wasm", &file);
        until(cause, || report(&site)["error"].as_str().is_some_and(|error| error.contains(cause)));
        assert_eq!(report(&site)["digest"], serving);
        assert_fails(&site.run(&["plugin", "push", "plugins/p.wasm"]), 1, cause);
        let mut request = api.open("PUT", "/v1/plugins/p", file.len());
        request.write_all(&file).unwrap();
        Response::read(request).refuses(400, "invalid", cause);
    }
    site.write("plugins/p.wasm", &good);

    // Whoever reaches the store can push with no `signers` of their own, and pin what they pushed.
    site.configure("");
    site.write("p.wasm", fs::read(guest("greet")).unwrap());
    let pushed = site.run(&["plugin", "push", "p.wasm", "--json"]);
    assert_fails(&pushed, 1, "it is not signed");
    let digest = serde_json::from_str::<Value>(&pushed.stdout).unwrap()["digest"].take();
    assert_fails(&site.run(&["plugin", "rollback", "p", "--to", digest.as_str().unwrap()]), 1, "it is not signed");
    assert_eq!(report(&site)["digest"], serving);
    site.ok(&["plugin", "unpin", "p"]);

    site.write("p.wasm", signed(&site, "greet", "ci"));
    site.ok(&["plugin", "push", "p.wasm"]);
    assert_eq!(report(&site)["tasks"], json!(["p.main"]));
    let signers: Vec<_> =
        site.json(&["plugin", "versions", "p"]).into_iter().map(|mut version| version["signer"].take()).collect();
    assert_eq!(signers, [json!("ci"), Value::Null, json!("ci")]);
}

on_every_store!(only_a_signers_file_loads_from_the_folder_or_a_push);

#[test]
fn a_nodes_own_copy_of_an_unsigned_version_does_not_load_once_there_are_signers() {
    let site = site_with_keys(Store::Sqlite);
    site.plugin("p", "math");
    let node = site.node("a");
    let unsigned = report(&site)["digest"].take();
    site.write("plugins/p.wasm", signed(&site, "greet", "ci"));
    until("the signed version serves", || report(&site)["digest"] != unsigned);
    let signer = site.json(&["plugin", "versions", "p"])[1]["signer"].take();
    assert!(signer.as_str().unwrap().ends_with("(not checked)"), "{signer}");
    site.ok(&["plugin", "rollback", "p"]);
    node.stop();

    site.configure(SIGNERS);
    let _node = site.node("a");
    let after = report(&site);
    assert!(after["digest"] != unsigned && after["error"].as_str().unwrap().contains("it is not signed"), "{after}");
}

#[test]
fn keys_are_private_never_overwritten_and_read_as_editors_save_them() {
    let site = site_with_keys(Store::Sqlite);
    assert_eq!(fs::metadata(site.path("keys/ci.key")).unwrap().mode() & 0o777, 0o600);
    assert_fails(&site.run(&["plugin", "keygen", "keys/ci"]), 2, "is there already");
    let plain = signed(&site, "probe-wasip2", "ci");
    for file in ["keys/ci.key", "keys/ci.pub"] {
        site.write(file, format!("\u{feff}{}\r\n", fs::read_to_string(site.path(file)).unwrap().replace('\n', "\r\n")));
    }
    // Signing again replaces the signature.
    signed(&site, "probe-wasip2", "stranger");
    site.ok(&["plugin", "sign", "signed.wasm", "--key", "keys/ci.key"]);
    assert!(fs::read(site.path("signed.wasm")).unwrap() == plain);
    site.configure(SIGNERS);
    site.write("plugins/p.wasm", plain);
    site.ok(&["check"]);

    assert_fails(
        &site.run(&["plugin", "sign", "signed.wasm", "--key", "keys/ci.pub"]),
        2,
        "not an Ed25519 private key",
    );
    assert_fails(
        &site.run(&["plugin", "sign", "thallo.toml", "--key", "keys/ci.key"]),
        1,
        "not a whole WebAssembly file",
    );
    site.configure("[loader]\nsigners = ['keys/ci.key']");
    assert_fails(&site.run(&["run", "--until-idle"]), 2, "not an Ed25519 public key");
}

#[test]
fn check_lists_what_each_plugin_imports_beside_what_it_is_granted() {
    let site = Site::new(Store::Sqlite);
    site.plugin("webhook", "webhook");
    site.plugin("math", "math");
    site.configure("[plugin.webhook]\nhttp = ['https://example.com/hooks/private']\n[plugin.math]\nhttp = ['public']");
    let checked = site.ok(&["check"]);
    for line in [
        "ok      plugin webhook imports: http (granted: https://example.com/...); env (not granted); secrets (not granted)",
        "ok      plugin math imports: nothing that needs a grant",
        "warning plugin math imports: nothing that uses its `http` grant",
    ] {
        assert!(checked.lines().any(|found| found == line), "{checked}");
    }
}
