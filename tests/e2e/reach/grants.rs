//! Each grant, from the configuration file to a real guest.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::harness::{Flow, PostgresServer, Proxy, RedisServer, WebReply, WebServer, until};

#[test]
fn both_kinds_of_http_have_one_list() {
    let [granted, other] = [(); 2].map(|()| WebServer::start(|request| WebReply::new(201, request.path.clone())));
    let site = site(&format!("http = ['{}']", granted.url()));
    for task in ["get", "fetch"] {
        assert_eq!(exec(&site, task, granted.url() + "/a?b")["result"], json!([201, "/a?b"]));
    }
    let advice = format!("add \\\"{}\\\" to `plugin.reach.http`", other.url());
    assert_has(&exec(&site, "get", other.url())["error"], &advice);
    let denied = exec(&site, "fetch", other.url());
    assert_has(&denied["error"], "HttpRequestDenied");
    assert_has(&denied["log"], &advice);
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_plugin_has_its_own_variables_and_none_of_the_nodes() {
    let site = site("env = { KEY = 'a=b ${PATH}' }\n[plugin.command]\nenv = { OTHER = 'c' }");
    let value = format!("a=b {}", std::env::var("PATH").unwrap());
    assert_eq!(exec(&site, "env", "KEY")["result"], json!([value, value]));
    assert_has(&exec(&site, "env", "OTHER")["error"], "`plugin.reach.env`");
    for built in ["command-wasip1", "command-wasip2"] {
        site.plugin("command", built);
        // The payload is the bytes `env`, with no quotes around them.
        let id = site.enqueue(json!({"task": "command", "payload_base64": "ZW52"}));
        site.drain();
        assert_eq!(site.job(&id)["result_text"], format!("OTHER=c\nTHALLO_JOB_ID={id}\nTHALLO_ATTEMPT=1\n"));
    }
}

#[test]
fn a_folder_is_read_only_unless_it_says_so_and_cannot_be_left() {
    let site = site("dirs = [{ host = 'in', guest = '/in' }, { host = 'new/out', guest = '/out', write = true }]");
    assert_has(&exec(&site, "files", json!([]))["error"], "`plugin.reach.dirs`: in: No such file");
    fs::create_dir(site.path("in")).unwrap();
    site.write("in/a", "given");
    site.write("secret", "kept");
    symlink("a", site.path("in/inside")).unwrap();
    symlink("../secret", site.path("in/relative")).unwrap();
    symlink(site.path("secret"), site.path("in/absolute")).unwrap();

    // The command runs in another folder, to show that the paths are relative to the configuration file.
    let steps = json!([["read", "/in/a"], ["read", "/in/inside"], ["write", "/out/b"]]).to_string();
    let mut command = site.command(&["--config", "../thallo.toml", "exec", "reach.wasm", "files", "--payload", &steps]);
    let output = command.current_dir(site.path("plugins")).output().unwrap();
    assert_eq!(output.stdout.trim_ascii(), br#"["given","given",""]"#, "{output:?}");
    assert_eq!(fs::read_to_string(site.path("new/out/b")).unwrap(), "written");

    symlink("../../secret", site.path("new/out/trap")).unwrap();
    let refused = json!([
        ["write", "/in/a"],
        ["write", "/in/b"],
        ["remove", "/in/a"],
        ["link", "/in/a"],
        ["read", "/in/../secret"],
        ["read", "/in/relative"],
        ["read", "/in/absolute"],
        ["read", site.path("secret")],
        ["write", "/out/../c"],
        ["write", "/out/trap"],
    ]);
    assert_eq!(exec(&site, "files", refused)["result"], json!(vec![Value::Null; 10]));
    assert_eq!(["secret", "in/a"].map(|name| fs::read_to_string(site.path(name)).unwrap()), ["kept", "given"]);
}

#[test]
fn a_transaction_counts_only_if_its_job_commits_it() {
    let (postgres, silent) = (PostgresServer::start(), WebServer::start(|_| WebReply::new(200, "").held()));
    for url in [postgres.url(), "sqlite:app.db".into()] {
        let table = format!("sql.main = '{url}'\nhttp = ['{}']\nconnections = 1\n", silent.url());
        let site = site(&(table + "[partition.default]\nconcurrency = 1"));
        let (node, asked) = (site.node("a"), silent.requests().len());
        let cancelled = site.enqueue(job("insert", silent.url()));
        until("it waits in its transaction", || silent.requests().len() > asked);
        site.ok(&["job", "cancel", &cancelled]);

        let mut late = job("insert", silent.url());
        late["timeout"] = "1s".into();
        let others = ["trap", "fail", "forget", "commit"].map(|ending| job("insert", ending));
        let ids = site.enqueue_all([late].into_iter().chain(others).chain([job("query", "SELECT * FROM endings")]));
        assert_eq!(site.await_state(&ids[5], "succeeded")["result"], json!(["commit"]));
        assert_has(&site.job(&ids[0])["error"], "timed out");
        assert_has(&site.job(&ids[3])["log"], "is rolled back");
        node.stop();
    }
}

#[test]
fn a_reload_keeps_the_plugins_connections() {
    let redis = RedisServer::start(&[]);
    let site = site(&format!("redis.cache = '{}'", redis.url()));
    let node = site.node("a");
    let count = || site.await_state(&site.enqueue(job("redis", json!(["INCR", "n"]))), "succeeded");
    let first = count();
    // An empty custom section makes it another version.
    site.write(
        "plugins/reach.wasm",
        [&fs::read(site.path("plugins/reach.wasm")).unwrap(), &b"\0\x02\x01a"[..]].concat(),
    );
    until("the new version serves", || count()["plugin_digest"] != first["plugin_digest"]);
    assert_eq!(first["result"], 1);
    assert!(redis.query::<String>(&["INFO", "stats"]).contains("total_connections_received:2\r"));
    node.stop();
}

#[test]
fn check_tries_each_grant_creates_nothing_and_shows_no_password() {
    let redis = RedisServer::start(&[]);
    let stopped = Proxy::to(redis.port());
    stopped.set(Flow::Cut);
    let site = site(&format!(
        "redis = {{ good = '{}', bad = 'redis://u:hunter2@127.0.0.1:{}' }}\nca = 'absent.pem'\n\
         sql = {{ new = 'sqlite:app.db', junk = 'sqlite:notes.txt', down = 'mysql://u:hunter2@127.0.0.1:{}' }}\n\
         dirs = [{{ host = 'out', guest = '/out', write = true }}, {{ host = 'in', guest = '/in' }}]",
        redis.url(),
        redis.port(),
        stopped.port(),
    ));
    site.write("notes.txt", "These words are not a database, and there are enough of them for a header. ".repeat(2));
    let ran = site.run(&["check"]);
    for start in [
        "ok      plugin.reach.redis.good: it answers",
        "error   plugin.reach.redis.bad: cannot connect: the server refuses",
        "ok      plugin.reach.sql.new: app.db will be created",
        "error   plugin.reach.sql.junk: file is not a database",
        "error   plugin.reach.sql.down: cannot connect",
        "ok      plugin.reach.dirs: out will be created",
        "error   plugin.reach.dirs: in: No such file",
        "error   plugin.reach.ca: ",
    ] {
        assert!(ran.stdout.lines().any(|line| line.starts_with(start)), "{start}\n{}", ran.stdout);
    }
    assert_eq!(ran.code, Some(1));
    assert!(!format!("{ran:?}").contains("hunter2") && !site.path("out").exists() && !site.path("app.db").exists());
}
