//! Where a node listens, and whom it answers.

use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use super::*;

#[test]
fn with_no_token_a_page_of_another_site_can_neither_read_nor_change() {
    let (site, _node, api) = served(Store::Sqlite, "");
    let job = json!({"task": "probe"});
    for (header, cause) in [
        ("origin: https://elsewhere.example", "another site"),
        ("origin: null", "another site"),
        ("origin: http://127.0.0.1:1", "another site"),
        ("sec-fetch-site: cross-site", "another site"),
        ("sec-fetch-site: same-site", "another site"),
        ("host: elsewhere.example", "`http.token`"),
        ("host: localhost.elsewhere.example", "`http.token`"),
    ] {
        api.with(header).post("/v1/jobs", &job).refuses(403, "forbidden", cause);
        for path in ["/v1/status", "/metrics", "/"] {
            api.with(header).get(path).refuses(403, "forbidden", cause);
        }
    }
    assert_eq!(site.jobs(&[]), [] as [Value; 0]);
    for host in ["localhost:9000", "[::1]:9000", &api.address] {
        api.with(&format!("host: {host}")).with(&format!("origin: http://{host}")).post("/v1/jobs", &job).json(202);
    }
    let followed_link = api.with("sec-fetch-site: cross-site").with("sec-fetch-dest: document").get("/");
    assert_eq!(followed_link.status, 200);
    assert!(followed_link.head.contains("content-security-policy: default-src 'none'"));
}

#[test]
fn with_a_token_only_the_probes_and_the_dashboards_files_are_open() {
    let (_site, node, api) = served(Store::Sqlite, "[http]\ntoken = \"hunter2\\n\"");
    let bearer = api.with("authorization: bearer hunter2").with("host: jobs.example");
    let document = bearer.get("/openapi.json").json(200);
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys().filter(|_| !path.ends_with('z')) {
            let (method, path) = (method.to_uppercase(), path.replace(['{', '}'], ""));
            api.send(&method, &path, "").refuses(401, "unauthorized", "needs its token");
        }
    }
    for wrong in ["hunter", "hunter22", "HUNTER2"] {
        api.with(&format!("authorization: Bearer {wrong}")).get("/v1/status").refuses(401, "unauthorized", "wrong");
    }
    assert_eq!(bearer.get("/v1/status").json(200)["nodes"][0]["name"], "a");
    until("the node is ready", || api.get("/readyz").status == 200);
    assert_eq!(["/healthz", "/", "/openapi.json"].map(|path| api.get(path).status), [200, 200, 401]);
    assert!(!node.stop().stderr.contains("hunter2"));
}

#[test]
fn a_node_does_not_start_on_an_address_that_is_taken_or_open_to_all() {
    let (mut site, holder) = (Site::new(Store::Sqlite), TcpListener::bind("127.0.0.1:0").unwrap());
    let taken = holder.local_addr().unwrap().to_string();
    for (listen, code, cause) in [(&*taken, 1, "cannot listen on"), ("0.0.0.0:0", 2, "`http.token`"), ("80", 2, "off")]
    {
        let ran = site.run(&["run", "--listen", listen]);
        assert!(ran.code == Some(code) && ran.stderr.contains(cause), "{listen}: {ran:?}");
    }
    site.env.push(("THALLO_TOKEN", String::new()));
    assert!(site.run(&["run"]).stderr.contains("THALLO_TOKEN: the token is empty"));
    assert!(!site.path("thallo.db").exists());
}

#[test]
fn connections_and_waits_past_their_bounds_are_refused_at_once() {
    let site = Site::new(Store::Sqlite);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 128 && exec "$0" run --listen 127.0.0.1:0"#, env!("CARGO_BIN_EXE_thallo")]);
    let mut node = Process::start(limited.env_clear().current_dir(site.path("")).stdin(Stdio::null()));
    let api = Api::of(&mut node);
    until("the node is ready", || api.get("/readyz").status == 200);
    api.post("/v1/jobs?wait=1s", json!(vec![json!({"task": "probe"}); 49])).refuses(503, "busy", "waits for as many");
    let idle: Vec<_> = (0..64).map(|_| TcpStream::connect(&api.address).unwrap()).collect();
    until("the node is full", || api.get("/healthz").body.contains("limit of 64 connections"));
    drop(idle);
    until("the node answers again", || api.get("/healthz").status == 200);
}
