//! A plugin's grants on the store's own database.

use super::*;

/// Runs a job of the plugin `reach`, which has the settings `table`. Gives its result or its error.
fn run(site: &Site, table: &str, task: &str, payload: Value) -> String {
    site.plugin("reach", "reach");
    site.configure(&format!("[plugin.reach]\n{table}"));
    let ran = site.run(&["exec", "plugins/reach.wasm", task, "--payload", &payload.to_string()]);
    ran.stdout + &ran.stderr
}

#[test]
fn an_sql_grant_whose_role_reaches_the_store_is_refused_with_the_revoke_that_mends_it() {
    let site = site("");
    let server = server(&site);
    let url = new_role(server, "shop").replace("127.0.0.1", "localhost");
    server.query(
        "CREATE ROLE reader; GRANT reader TO shop; ALTER ROLE shop NOINHERIT; GRANT USAGE ON SCHEMA thallo TO PUBLIC",
    );
    let query =
        |url: &str, more: &str| run(&site, &format!("sql.main = '{url}'\n{more}"), "query", json!("SELECT 6 * 7000"));
    for grant in [
        "SELECT ON thallo.plugin_state TO shop",
        "INSERT ON thallo.intake TO PUBLIC",
        "SELECT (jobs) ON thallo.run TO reader",
    ] {
        assert!(query(&url, "").contains("42000"));
        server.query(&format!("GRANT {grant}"));
        let refusal = query(&url, "");
        assert!(site.run(&["check"]).stdout.contains("REVOKE ALL"), "{grant}: {refusal}");
        server.query(refusal.split('`').find(|part| part.starts_with("REVOKE")).unwrap());
    }
    assert!(query(&url, "").contains("42000"));

    let as_owner = query(&site.url, "");
    assert!(as_owner.contains("`plugin.reach.trusted`") && !as_owner.contains("REVOKE"), "{as_owner}");
    assert!(query(&site.url, "trusted = true").contains("42000"));
}

#[test]
fn only_a_trusted_plugin_gets_a_socket_to_the_stores_server() {
    let site = site("");
    let port = server(&site).port();
    let talk = |more| run(&site, &format!("tcp = ['127.0.0.1:{port}']\n{more}"), "talk", json!([port, "", false]));
    assert!(talk("").contains("that server holds a store"));
    let trusted = talk("trusted = true");
    assert!(!trusted.contains("error"), "{trusted}");
}
