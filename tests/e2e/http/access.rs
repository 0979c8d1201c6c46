//! Where a node listens, and whom it answers.

use std::ffi::OsStr;
use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use super::*;

#[test]
fn with_no_token_a_page_of_another_site_can_neither_read_nor_change() {
    let (site, _node, api) = serving_node(Store::Sqlite, "");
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
fn with_no_token_a_forwarded_request_is_refused_unless_it_is_a_probe() {
    let (_site, _node, api) = serving_node(Store::Sqlite, "");
    for header in ["forwarded: for=192.0.2.1", "x-forwarded-for: 192.0.2.1", "x-forwarded-proto: https", "via: 1.1 a"] {
        api.with(header).get("/v1/status").refuses(403, "forbidden", "no forwarded request");
        assert_eq!(api.with(header).with("host: jobs.example").get("/healthz").status, 200);
    }
    // On its default settings, nginx forwards with HTTP/1.0 and none of those headers.
    let mut stream = TcpStream::connect(&api.address).unwrap();
    write!(stream, "GET /v1/status HTTP/1.0\r\nhost: {}\r\nconnection: close\r\n\r\n", api.address).unwrap();
    Response::read(stream).refuses(403, "forbidden", "`http.token`");
}

#[test]
fn a_reload_replaces_the_token_and_ends_the_streams_that_the_old_one_opened() {
    let (site, mut node, api) = serving_node(Store::Sqlite, "");
    let bearer = |token: &str| api.with(&format!("authorization: Bearer {token}"));
    for (old, new) in [("none", "first"), ("first", "second")] {
        let mut events = bearer(old).open("GET", "/v1/events", 0);
        let mut status = [0; 12];
        events.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        site.configure(&format!("[http]\ntoken = {new:?}"));
        node.signal(Signal::HUP);
        events.read_to_end(&mut Vec::new()).unwrap();
        bearer(old).get("/v1/status").refuses(401, "unauthorized", "wrong");
        assert!(bearer(new).get("/openapi.json").json(200)["security"].is_array());
    }
    site.configure("[http]\ntoken = ' '");
    node.signal(Signal::HUP);
    node.await_log("the configuration stays as it was");
    bearer("second").get("/v1/status").json(200);
    assert!(!node.stop().stderr.contains("only a restart"));
}

#[test]
fn with_a_token_only_the_probes_and_the_dashboards_files_are_open() {
    let (_site, node, api) = serving_node(Store::Sqlite, "[http]\ntoken = \"hunter2\\n\"");
    let bearer = api.with("authorization: bearer hunter2").with("host: jobs.example");
    let document = bearer.get("/openapi.json").json(200);
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.contains_key("/v1/jobs"), "the document lists no routes to try");
    for (path, operations) in paths {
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
    let ran = Process::start(site.command(&["run"]).env("THALLO_TOKEN", OsStr::from_bytes(b"caf\xe9"))).finish();
    assert!(ran.code == Some(2) && ran.stderr.contains("THALLO_TOKEN is not valid UTF-8"), "{ran:?}");
    assert!(!site.path("thallo.db").exists());
}

#[test]
fn connections_and_waits_past_their_bounds_are_refused_but_probes_are_answered() {
    let site = Site::new(Store::Sqlite);
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 128 && exec "$0" run --listen 127.0.0.1:0"#, env!("CARGO_BIN_EXE_thallo")]);
    let mut node = Process::start(limited.env_clear().current_dir(site.path("")).stdin(Stdio::null()));
    let api = Api::of(&mut node);
    until("the node is ready", || api.get("/readyz").status == 200);
    api.post("/v1/jobs?wait=1s", json!(vec![json!({"task": "probe"}); 49])).refuses(503, "busy", "waits for as many");
    let connect = || TcpStream::connect(&api.address).inspect(|stream| stream.set_nonblocking(true).unwrap()).unwrap();
    let mut idle: Vec<_> = (0..64).map(|_| connect()).collect();
    until("the node is full", || {
        // If an earlier request still had its place, one of these came past the limit, and the node closes that.
        let is_closed = |stream: &TcpStream| !stream.peek(&mut [0]).is_err_and(|it| it.kind() == ErrorKind::WouldBlock);
        idle.iter_mut().filter(|stream| is_closed(stream)).for_each(|stream| *stream = connect());
        api.get("/v1/status").body.contains("limit of 64 connections")
    });

    // More idle connections than there is room for past the limit.
    let crowd: Vec<_> = (0..200).map(|_| TcpStream::connect(&api.address).unwrap()).collect();
    for probe in ["/healthz", "/readyz"] {
        let answer = api.get(probe);
        assert_eq!((answer.status, &*answer.body), (200, "ok\n"));
    }
    api.post("/v1/jobs", json!({"task": "probe"})).refuses(503, "busy", "limit of 64 connections");
    site.ok(&["node", "drain", site.status()["nodes"][0]["name"].as_str().unwrap()]);
    until("the probe says that it is drained", || api.get("/readyz").body.contains("drained"));
    drop((idle, crowd));
    until("the node answers again", || api.get("/v1/status").status == 200);
}

fn assert_serves_only_its_user_and_root(listen: &str) {
    let (owner, superuser) = (User { id: 61000, member_of: None }, User { id: 0, member_of: None });
    let mut site = Site::at("sqlite:data/thallo.db");
    site.open_to_all();
    std::fs::create_dir(site.path("data")).unwrap();
    std::os::unix::fs::chown(site.path("data"), Some(owner.id), None).unwrap();
    let mut node = Process::start(&mut site.command_as(owner, "022", &["run", "--listen", listen]));
    let api = Api::of(&mut node);
    until("the node is ready", || api.get("/readyz").status == 200);
    let curl = |user: User, path: &str, args: &[&str]| {
        let mut curl = user.command("curl");
        curl.args(["--disable", "--silent", "--globoff", "--noproxy", "*", "--write-out", " %{http_code}"]);
        Process::start(curl.args(args).arg(format!("http://{}{path}", api.address))).finish().stdout
    };
    let job = ["--data", r#"{"task": "probe", "queue": "idle"}"#];
    for (path, args) in [("/v1/jobs", &job[..]), ("/v1/jobs", &[]), ("/v1/events", &[]), ("/metrics", &[])] {
        let answer = curl(User::NOBODY, path, args);
        let names_the_way_out = answer.contains("from user 65534") && answer.contains("`http.token`");
        assert!(answer.ends_with(" 403") && names_the_way_out, "{answer}");
    }
    for path in ["/healthz", "/readyz", "/"] {
        assert!(curl(User::NOBODY, path, &[]).ends_with(" 200"), "{path}");
    }
    for user in [owner, superuser] {
        assert!(curl(user, "/v1/jobs", &job).ends_with(" 202"));
    }
    assert_eq!(api.post("/v1/bulk/delete?queue=idle", "").json(200)["count"], 2);
    node.stop();
}

mod needs_root {
    #[test]
    #[ignore = "needs root on Linux"]
    fn with_no_token_only_the_nodes_own_user_and_root_are_served() {
        super::assert_serves_only_its_user_and_root("127.0.0.1:0");
    }
}

mod needs_root_with_ipv6 {
    #[test]
    #[ignore = "needs root on Linux, and IPv6 on the loopback interface"]
    fn with_no_token_only_the_nodes_own_user_and_root_are_served() {
        super::assert_serves_only_its_user_and_root("[::1]:0");
    }
}
