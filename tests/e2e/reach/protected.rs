//! No grant reaches the store, the configuration or the plugins.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use super::*;
use crate::harness::{Proxy, RedisServer, Signal};

#[test]
fn a_grant_that_reaches_what_is_the_nodes_is_refused_by_each_command_that_runs_plugins() {
    let site = site("");
    site.ok(&["enqueue", "a.b", "--spool", "spool.db"]);
    for folder in ["data", "keys", "builds", "links", "elsewhere", "own", "cache", "state/node-a"] {
        fs::create_dir_all(site.path(folder)).unwrap();
    }
    symlink("..", site.path("data/up")).unwrap();
    symlink("../own/later.db", site.path("data/dangling.db")).unwrap();
    symlink("../builds/linked.wasm", site.path("plugins/linked.wasm")).unwrap();
    symlink("../elsewhere", site.path("links/store")).unwrap();
    fs::hard_link(site.path("thallo.db"), site.path("data/twin.db")).unwrap();
    let rest = "[loader]\nstate_dir = 'state'\ncache_dir = 'cache'\n\
        [partition.own]\nstore = { url = 'sqlite:own/later.db' }\n\
        [partition.linked]\nstore = { url = 'sqlite:links/store/linked.db' }\n\
        [partition.fed]\nsource = { url = 'amqps://broker.invalid', tls = { cert = 'a.pem', key = 'keys/a.key' } }";
    let dirs = |host: &str| format!("dirs = [{{ host = '{host}', guest = '/a', write = true }}]");
    let sql = |path: &str| format!("sql.main = 'sqlite:{path}'");
    for (grant, reached) in [
        (dirs("."), "holds the store"),
        (dirs("/"), "holds the store"),
        (dirs("data/up"), "holds the store"),
        (dirs("absent/.."), "holds the store"),
        (dirs("own"), "holds the store"),
        (dirs("links"), "holds a link that leads to the store"),
        (dirs("plugins"), "is the plugin folder"),
        (dirs("builds"), "holds a plugin"),
        (dirs("state"), "is the state folder"),
        (dirs("state/node-a/reach"), "is inside a node's state"),
        (dirs("cache/any"), "is inside the cache"),
        (dirs("keys"), "holds a private key"),
        (sql("data/../thallo.db"), "is the store"),
        (sql("data/up/thallo.db?mode=ro"), "is the store"),
        (sql("data/twin.db"), "is the store"),
        (sql("data/dangling.db"), "is the store"),
        (sql("thallo.db-wal"), "is the store"),
        (sql("thallo.toml"), "is the configuration"),
        (sql("spool.db"), "is a Thallo store or spool"),
    ] {
        site.configure(&format!("[plugin.reach]\n{grant}\n{rest}"));
        for args in [&["run", "--until-idle"][..], &["check"], &["exec", "plugins/reach.wasm", "files"]] {
            let ran = site.run(args);
            let names_it = ran.stderr.contains("`plugin.reach.") && ran.stderr.contains(reached);
            assert!(ran.code == Some(2) && names_it, "{grant}, {args:?}: {ran:?}");
        }
    }

    // These files and folders are named only by a flag, and not in the configuration.
    site.configure(&format!("[plugin.reach]\n{}", dirs("data")));
    for (args, reached) in [
        (&["run", "--store", "sqlite:data/flag.db"][..], "holds the store"),
        (&["run", "--plugins", "data"], "is the plugin folder"),
        (&["enqueue", "a.b", "--spool", "data/spool.db"], "holds the spool"),
    ] {
        let ran = site.run(args);
        assert!(ran.code == Some(2) && ran.stderr.contains(reached), "{args:?}: {ran:?}");
    }
}

#[test]
fn a_reload_refuses_a_grant_of_the_store_that_the_node_still_uses() {
    let site = site("");
    fs::create_dir(site.path("old")).unwrap();
    site.configure("[partition.default]\n[partition.own]\nstore = { url = 'sqlite:old/own.db' }");
    let mut node = site.node("a");
    site.configure("[partition.default]\n[partition.own]\n[plugin.reach]\ndirs = [{ host = 'old', guest = '/a' }]");
    node.signal(Signal::HUP);
    node.await_log("the configuration stays as it was: `plugin.reach.dirs`: \"old\" holds the store");
    let read = site.enqueue(job("files", json!([["read", "/a/own.db"]])));
    assert_eq!(site.await_state(&read, "succeeded")["result"], json!([null]));
}

#[test]
fn a_redis_grant_on_the_stores_server_keeps_to_other_keys_under_any_address() {
    let site = Site::on(RedisServer::start(&[]));
    let (store, unrelated) = (site.redis.as_ref().unwrap(), RedisServer::start(&[]));
    let other_address = Proxy::to(store.port());
    for plugin in ["beside", "apart", "elsewhere"] {
        site.plugin(plugin, "reach");
    }
    site.configure(&format!(
        "[loader]\nauto_rollback = false\n[plugin.beside]\nredis.cache = 'redis://localhost:{}'\n\
         [plugin.apart]\nredis.cache = '{}/1'\n[plugin.elsewhere]\nredis.cache = '{}'",
        other_address.port(),
        store.url(),
        unrelated.url(),
    ));
    let (_node, api) = site.serve("a");
    let kept = site.enqueue(json!({"task": "a.b", "queue": "idle"}));
    let run = |plugin: &str, command: &str| {
        let words: Vec<_> = command.split(' ').collect();
        let job = json!({"task": format!("{plugin}.redis"), "payload": words, "max_attempts": 1});
        api.post("/v1/jobs?wait=2m", job).json(200)
    };
    assert_has(&run("beside", "DEL {thallo}:jobs")["error"], "names a key or channel of the store");
    assert_has(&run("beside", "FLUSHDB")["error"], "grant another database");
    assert_has(&run("apart", "FLUSHALL")["error"], "grant another server");
    assert_eq!(run("beside", "INCR n")["result"], 1);
    assert_eq!(run("apart", "FLUSHDB")["state"], "succeeded");
    assert_eq!(run("elsewhere", "FLUSHALL")["state"], "succeeded");
    let ran = site.run(&["exec", "plugins/beside.wasm", "redis", "--payload", r#"["FLUSHALL"]"#]);
    assert!(ran.stderr.contains("grant another server"), "{ran:?}");
    assert_eq!(site.job(&kept)["state"], "ready");
}

#[test]
fn a_plugin_needs_the_token_to_call_its_nodes_api() {
    let site = site("");
    let (mut node, api) = site.serve("a");
    let origin = format!("http://{}", api.address);
    site.configure(&format!("[plugin.reach]\nhttp = ['{origin}']"));
    node.signal(Signal::HUP);
    node.await_log("the configuration is reloaded");
    for task in ["get", "fetch"] {
        let on_node = api.post("/v1/jobs?wait=2m", job(task, format!("{origin}/v1/status"))).json(200);
        for job in [on_node, exec(&site, task, format!("{origin}/v1/status"))] {
            assert_eq!(job["result"][0], 403);
            assert_has(&job["result"][1], "serves no plugin");
        }
    }
}

#[test]
fn what_a_grant_creates_is_closed_to_others_and_cannot_be_made_to_pass_for_a_store() {
    let site = site("sql.main = 'sqlite:app.db'\ndirs = [{ host = 'new/out', guest = '/out', write = true }]");
    assert_eq!(exec(&site, "insert", "commit")["state"], "succeeded");
    let mode = |name| fs::metadata(site.path(name)).unwrap().mode() & 0o777;
    assert_eq!(["app.db", "new", "new/out"].map(mode), [0o600, 0o700, 0o700]);

    let as_a_store = format!("PRAGMA application_id = {}", i32::from_be_bytes(*b"Thlo"));
    assert_eq!(exec(&site, "query", as_a_store)["state"], "dead");
    site.drain();
    site.configure(
        "[plugin.reach]\nsql.main = 'sqlite:new/a.db'\ndirs = [{ host = 'new', guest = '/a', write = true }]",
    );
    fs::copy(site.path("thallo.db"), site.path("new/a.db")).unwrap();
    site.drain();
}

#[test]
fn a_granted_name_is_a_files_and_never_a_uri() {
    let site = site("sql.main = 'sqlite:file:thallo.db'");
    let _node = site.node("a");
    let tables = site.ok(&["enqueue", "reach.query", r#""SELECT name FROM sqlite_schema""#, "--wait"]);
    assert!(!tables.contains("jobs") && site.path("file:thallo.db").exists(), "{tables}");
}
