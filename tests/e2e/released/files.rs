//! A built plugin and a configuration of the first release.

use serde_json::json;

use crate::harness::*;

#[test]
fn a_plugin_of_the_first_release_can_call_every_import() {
    let (site, server) = (Site::new(Store::Redis), WebServer::start(|_| WebReply::new(200, "served")));
    let (url, redis) = (server.url(), &site.url);
    site.configure(&format!(
        "[plugin.old]\nenv.URL = '{url}'\nhttp = ['{url}']\nsql.main = 'sqlite:app.db'\nredis.cache = '{redis}'"
    ));
    site.write("plugins/old.wasm", std::fs::read(root().join("tests/fixtures/plugin-1.0.0.wasm")).unwrap());
    site.enqueue(json!({"id": "first", "task": "old", "max_attempts": 1}));
    site.drain();

    let job = site.job("first");
    assert_eq!(job["result"], json!(["old.main", "true", "7", "saved", "served", "rolled back", "committed", "1"]));
    assert_eq!((&job["log"][0]["message"], &job["progress"]["done"]), (&json!("logged"), &json!(1)));
    assert_eq!(site.ok(&["state", "get", "old", "kept"]), "7\n");
    assert!(site.jobs(&["--task", "old.panic"])[0]["error"].as_str().unwrap().contains("as it should"));
    assert_eq!(site.jobs(&["--task", "old.after"])[0]["result"], json!(["first", 1]));
}

#[test]
fn a_configuration_with_every_key_of_the_first_release_loads() {
    let mut site = Site::new(Store::Sqlite);
    site.env.push(("SECRET", "a-value-from-the-environment".into()));
    site.write("thallo.toml", std::fs::read(root().join("tests/fixtures/every-key-1.toml")).unwrap());
    site.plugin("math", "math");
    // This command reads the whole file, and connects to none of the servers that it names.
    assert_eq!(site.json(&["plugin", "list", "--plugins", "plugins"])[0]["tasks"], json!(["math.add"]));
}
