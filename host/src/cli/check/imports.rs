//! Compares what a plugin's code could ask for with what its settings grant.

use super::finding::Level;
use crate::config::PluginConfig;
use crate::sandbox::Plugin;

/// Each key of `[plugin.NAME]` that grants something, with how the names of the imports start that need it.
const GRANTS: [(&str, &[&str]); 8] = [
    (
        "http",
        &[
            "thallo:plugin/http#",
            "thallo:plugin/calls#start-http",
            "thallo:plugin/calls#start-download",
            STREAMS,
            "wasi:http/outgoing-handler#",
        ],
    ),
    ("tcp", &[STREAMS]),
    (
        "sql",
        &[
            "thallo:plugin/sql#query",
            "thallo:plugin/sql#execute",
            "thallo:plugin/sql#begin",
            "thallo:plugin/sql-once#begin",
            "thallo:plugin/calls#start-query",
            "thallo:plugin/calls#start-execute",
            "thallo:plugin/calls#start-begin",
        ],
    ),
    ("redis", &["thallo:plugin/redis#", "thallo:plugin/calls#start-redis"]),
    ("dirs", &["wasi:filesystem/types#[method]descriptor.", "wasi_snapshot_preview1#path_"]),
    ("env", &[ENV, WASI_ENV, PREVIEW1_ENV]),
    ("secrets", &[ENV, WASI_ENV, PREVIEW1_ENV, "thallo:plugin/secrets#"]),
    ("enqueue", &["thallo:plugin/follow-ups#enqueue", "thallo:plugin/follow-ups#then", "thallo:plugin/batch#enqueue"]),
];
const STREAMS: &str = "thallo:plugin/streams#connect";
const ENV: &str = "thallo:plugin/env#";
const WASI_ENV: &str = "wasi:cli/environment#get-environment";
const PREVIEW1_ENV: &str = "wasi_snapshot_preview1#environ_get";

/// Gives one finding that lists the imports, and a warning for each grant that the plugin cannot use.
pub(super) fn check(plugin: &Plugin) -> Vec<(Level, String)> {
    let (mut imported, mut findings) = (Vec::new(), Vec::new());
    for (key, starts) in GRANTS {
        let is_imported = plugin.file().imports.iter().any(|name| starts.iter().any(|start| name.starts_with(start)));
        match (is_imported, granted(plugin.config(), key).join(", ")) {
            (true, granted) if granted.is_empty() => imported.push(format!("{key} (not granted)")),
            (true, granted) => imported.push(format!("{key} (granted: {granted})")),
            (false, granted) if granted.is_empty() => {}
            (false, _) => findings.push((Level::Warning, format!("nothing that uses its `{key}` grant"))),
        }
    }
    let summary = if imported.is_empty() { "nothing that needs a grant".into() } else { imported.join("; ") };
    findings.insert(0, (Level::Ok, summary));
    findings
}

/// What a key grants, by names alone: values and URLs may hold secrets.
fn granted(config: &PluginConfig, key: &str) -> Vec<String> {
    fn texts(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
        items.into_iter().map(|item| item.to_string()).collect()
    }
    match key {
        "http" => {
            texts(config.http.iter().map(|rule| [rule.origin(), if rule.has_path() { "/..." } else { "" }].concat()))
        }
        "tcp" => texts(&config.tcp),
        "sql" => texts(config.sql.keys()),
        "redis" => texts(config.redis.keys()),
        "dirs" => texts(config.dirs.iter().map(|folder| &folder.guest)),
        "env" => texts(config.env.keys().map(|name| &name.0)),
        "secrets" => texts(config.secrets.keys().map(|name| &name.0)),
        _ => texts(&config.enqueue),
    }
}
