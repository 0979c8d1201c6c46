//! No command prints a password.

use super::*;

const PASSWORD: &str = "hunter2";

fn printed(site: &Site, args: &[&str]) -> ProcessOutput {
    let mut command = site.command(args);
    let ran = Process::start(command.env("THALLO_LOG", "trace,cranelift=off,regalloc2=off,wasmtime=off")).finish();
    assert!(!format!("{ran:?}").contains(PASSWORD), "{args:?}: {ran:?}");
    ran
}

#[test]
fn neither_a_right_nor_a_wrong_password_is_printed() {
    let mut site = Site::on(RedisServer::start(&["--requirepass", PASSWORD]));
    let plain = site.url.clone();
    for (password, works) in [(PASSWORD.to_owned(), true), (format!("{PASSWORD}-wrong"), false)] {
        site.url = plain.replace("//", &format!("//:{password}@"));
        site.configure(&format!("[partition.own]\nstore = {{ url = {plain:?}, password = {password:?} }}"));
        for args in ["run --until-idle", "enqueue a.b --queue own", "status", "status --json", "job list", "check"] {
            let ran = printed(&site, &args.split(' ').collect::<Vec<_>>());
            assert_eq!(ran.code == Some(0), works, "{args}: {ran:?}");
        }
    }
}

#[test]
fn a_password_in_a_mistaken_setting_is_not_printed() {
    let site = Site::new(Store::Sqlite);
    for text in [
        "[store]\nurl = \"reddis://:hunter2@db.invalid\"",
        "[store]\nurl = redis://:hunter2@db.invalid",
        "[store]\npassword = \"hunter2",
        "[store]\npasword = \"hunter2\"",
        "store = \"redis://:hunter2@db.invalid\"",
        "[partition.a]\nstore = \"redis://:hunter2@db.invalid\"",
    ] {
        site.write("thallo.toml", text);
        assert_eq!(printed(&site, &["status"]).code, Some(2), "{text}");
    }
    site.configure("");
    assert_eq!(printed(&site, &["status", "--store", "reddis://:hunter2@db.invalid"]).code, Some(2));
    let help = Process::start(site.command(&["--help"]).env("THALLO_STORE", "redis://:hunter2@db.invalid")).finish();
    assert!(help.stdout.contains("THALLO_STORE") && !help.stdout.contains(PASSWORD));
}

#[test]
fn a_password_in_a_parameter_is_not_printed_whatever_stands_before_it() {
    let site = Site::new(Store::Sqlite);
    let redis = RedisServer::start(&[]);
    let down = Proxy::to(redis.port());
    down.set(Flow::Cut);
    let address = format!("127.0.0.1:{}", down.port());
    for query in ["user=app@shop&password=hunter2", "user=app&password=a@hunter2"] {
        let url = format!("postgres://{address}/db?{query}");
        site.configure(&format!("[partition.default]\nsource = {{ url = {url:?} }}\n[plugin.a]\nsql.main = {url:?}"));
        assert!(printed(&site, &["check"]).stdout.contains(&format!("postgres://{address}/db")));
        let (node, api) = site.serve("a");
        until("status has the source's error", || site.status()["queues"][0]["source"]["error"].is_string());
        let shown = [printed(&site, &["status"]).stdout, api.get("/v1/status").body, node.stop().stderr].concat();
        assert!(shown.contains(&address) && !shown.contains(PASSWORD), "{shown}");
        let stored = std::fs::read(site.path("thallo.db")).unwrap();
        assert!(!String::from_utf8_lossy(&stored).contains(PASSWORD));
    }
    site.configure("");
    for url in ["redis://h?password=a@hunter2", "redis://:hunter2", "host=h password=hunter2", "sqlite:a?key=hunter2"] {
        site.write("thallo.toml", format!("[partition.a]\nsource = {{ url = \"kafka{url}\" }}"));
        assert_eq!(printed(&site, &["check"]).code, Some(2), "{url}");
        site.configure("");
        let source = format!("kafka{url}");
        assert_eq!(printed(&site, &["enqueue", "a.b", "--source", &source]).code, Some(2), "{url}");
    }
}
