use super::*;
use crate::capability::bindings::thallo::plugin::{env, redis, sql};
use crate::config::Config;

fn load(table: &str) -> Result<Config, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("thallo.toml");
    std::fs::write(&file, format!("[plugin.p]\n{table}")).unwrap();
    Config::load(Some(&file), None).map_err(|error| error.0)
}

#[tokio::test]
async fn nothing_is_granted_by_default_and_each_denial_names_its_key() {
    let mut job = job(&grants(""));
    assert_error(env::Host::get(&mut job, "PATH".into()), "Denied", "add PATH = \"...\" to `plugin.p.env`");
    assert_error(sql::Host::begin(&mut job, "main".into()).await, "Denied", "add main = \"URL\" to `plugin.p.sql`");
    let ping = redis::Host::command(&mut job, "cache".into(), vec!["PING".into()]).await;
    assert_error(ping, "Denied", "`plugin.p.redis`");
}

#[test]
fn a_bad_grant_is_refused_by_line_and_key_and_shows_no_secret() {
    for (line, key, why) in [
        ("sql = 'postgres://u:hunter2@h'", "sql", "expected a table"),
        ("env = 'hunter2'", "env", "expected a table"),
        ("env.KEY = 20242024", "env.KEY", "in quotes"),
        ("env.THALLO_GROUP = 'hunter2'", "env", "the node's"),
        ("sql.a = 'oracle://u:hunter2@h'", "sql.a", "expected postgres://"),
        ("sql.a = 'postgres://u:hunter2/x@h'", "sql.a", "%2F"),
        ("sql.a = 'postgres://u:1/hunter2@h'", "sql.a", "%2F"),
        ("sql.a = 'postgres://h?pasword=hunter2'", "sql.a", "did you mean `password`?"),
        ("sql.a = 'mysql://u:hunter2@h?ssl-mode=yes'", "sql.a", "none of these: DISABLED"),
        ("sql.a = 'sqlite::memory:'", "sql.a", "name a file"),
        ("sql.a = 'sqlite:./thallo.db'", "sql.a", "is the store"),
        ("redis.a = 'redis+cluster://:hunter2@h'", "redis.a", "expected redis://"),
        ("redis.a = 'redis://:hunter2@h/first'", "redis.a", "/DATABASE"),
        ("http = ['api.example.com']", "http", "such as \"https://api.example.com\""),
        ("http = ['https://u:hunter2@h']", "http", "no credentials"),
        ("http = ['https://h/?token=hunter2']", "http", "no query"),
        ("http = ['https://*']", "http", "\"public\""),
        ("http = ['https://a*.example.com']", "http", "only start a host"),
        ("dirs = [{ host = 'a', guest = 'out' }]", "dirs", "absolute path"),
        ("dirs = [{ host = 'a', guest = '/o' }, { host = 'b', guest = '/o/' }]", "dirs", "two folders"),
        ("connections = 0", "connections", "above zero"),
    ] {
        let error = load(line).unwrap_err();
        assert!(error.contains(&format!("thallo.toml:2: `plugin.p.{key}")) && error.contains(why), "{line}: {error}");
        assert!(!error.contains("hunter2") && !error.contains("20242024"), "{error}");
    }
}

#[test]
fn debug_output_shows_no_secret() {
    let table = "env.A = 'hunter2'\nsql = { a = 'postgres://u:hunter2@h', b = 'mariadb://u:hunter2@h' }\n\
        redis.a = 'redis://:hunter2@h'";
    assert!(!format!("{:?}", load(table).unwrap()).contains("hunter2"));
}
