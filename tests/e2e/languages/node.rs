//! Node's modules in a JavaScript plugin. The scripts in node/ run there and on Node.js itself, and must see the same.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{assert_has, build, js, succeed};
use crate::harness::{Process, Site, Store, eventually, free_port, root};

const SCRIPTS: &str = "tests/e2e/languages/node";

static PLUGIN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let site = js::project();
    copy_scripts(&site, "hello");
    build(site.command(&["plugin", "build"]).current_dir(site.path("hello")));
    fs::read(site.path("hello/hello.wasm")).unwrap()
});

fn copy_scripts(site: &Site, folder: &str) {
    for file in fs::read_dir(root().join(SCRIPTS)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), site.path(folder).join(file.file_name())).unwrap();
    }
}

/// A node with the plugin as `p`, and the servers of servers.js.
struct Fixture {
    _node: Process,
    _servers: Process,
    site: Site,
    /// What servers.js printed.
    setup: Value,
}

impl Fixture {
    fn new() -> Self {
        let site = Site::new(Store::Sqlite);
        copy_scripts(&site, "");
        site.write("package.json", r#"{"type": "module"}"#);
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
            -subj /CN=localhost/O=Test -addext basicConstraints=critical,CA:FALSE \
            -addext subjectAltName=DNS:localhost,DNS:*.wild.example,IP:127.0.0.1,IP:::1";
        build(Command::new("openssl").args(certificate.split_whitespace()).current_dir(site.path("")));
        let servers =
            Process::start(Command::new("node").args(["servers.js", "cert.pem", "key.pem"]).current_dir(site.path("")));
        let setup: Value = eventually("the servers listen", || serde_json::from_str(&servers.stdout()).ok());

        let address = |server| format!("127.0.0.1:{}", setup["ports"][server]);
        let tcp = ["echo", "secureEcho", "startTls", "raw", "closed"].map(address);
        let http = ["http", "https"].map(|scheme| format!("{scheme}://{}", address(scheme)));
        site.configure(&format!(
            "[plugin.p]\nenv = {{ GREETING = 'hi' }}\ntcp = {tcp:?}\nhttp = {http:?}\nca = 'cert.pem'\n\
             dirs = [{{ host = 'data', guest = '/data', write = true }}]"
        ));
        site.write("plugins/p.wasm", &*PLUGIN);
        Self { _node: site.node("a"), _servers: servers, site, setup }
    }

    fn payload(&self, group: &str, folder: &str) -> Value {
        let mut setup = self.setup.clone();
        setup["folder"] = folder.into();
        json!({"group": group, "setup": setup})
    }

    fn seen_by_node_js(&self, group: &str) -> Value {
        let mut node = Command::new("node");
        node.args(["expected.js", &self.payload(group, &self.site.path("data").to_string_lossy()).to_string()]);
        node.env("GREETING", "hi").env("NODE_EXTRA_CA_CERTS", "cert.pem").current_dir(self.site.path(""));
        serde_json::from_str(&build(&mut node)).unwrap()
    }

    fn ask(&self, waits: bool) -> Value {
        succeed(&self.site, "p.ask", json!({"ports": self.setup["ports"], "waits": waits}))["result"].take()
    }
}

#[test]
fn the_modules_of_node_behave_as_they_do_in_node_js() {
    let fixture = Fixture::new();
    for group in ["basics", "streams", "crypto", "files", "sockets", "http"] {
        let job = succeed(&fixture.site, "p.observe", fixture.payload(group, "/data"));
        let expected = fixture.seen_by_node_js(group);
        let cases = expected.as_object().unwrap();
        assert!(!cases.is_empty(), "{group} has no cases");
        for (case, seen) in cases {
            assert_eq!(&job["result"][case], seen, "{case} in {group}.js");
        }
    }
}

#[test]
fn a_pooled_socket_reconnects_in_the_next_job_and_work_left_behind_does_not_go_on() {
    let fixture = Fixture::new();
    let answered = |jobs| json!({"jobs": jobs, "connections": jobs, "reactions": 0, "reply": "ping"});
    assert_eq!(fixture.ask(true), answered(1));
    assert_eq!(fixture.ask(true), answered(2));
    assert_eq!(succeed(&fixture.site, "p.idle", Value::Null)["result"], 3);

    // This job does not wait for its reply, so its instance is dropped.
    assert_eq!(fixture.ask(false)["jobs"], 4);
    succeed(&fixture.site, "p.abandon", json!({"ports": fixture.setup["ports"]}));
    assert_eq!(fixture.ask(true), answered(1));
}

#[test]
fn what_a_plugin_cannot_do_fails_with_the_reason() {
    let fixture = Fixture::new();
    let job = succeed(&fixture.site, "p.trespass", json!({"port": free_port()}));
    let reasons =
        ["plugin.p.tcp", "the folders of its `dirs`", "it cannot listen for connections", "use gzip", "plugin.p.tcp"];
    for (index, reason) in reasons.into_iter().enumerate() {
        assert_has(job["result"][index].as_str().unwrap(), reason);
    }
    for line in ["one line, and the rest", "of it"] {
        assert_has(&job["log"].to_string(), line);
    }
}
