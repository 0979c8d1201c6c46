//! Finds the secrets in the file: the text to mask in each plugin's log and errors, and the key files that URLs name.

use std::path::PathBuf;

use thallo_core::config::Secret;
use thallo_core::redact;
use toml::{Table, Value};

use super::root::Config;

/// How the name of a secret ends, in any letter case.
const SECRET_ENDINGS: [&str; 7] = ["key", "token", "secret", "password", "pass", "credentials", "dsn"];
/// A value from the environment is masked whatever its name if it has this many bytes. A shorter one, such as `prod`,
/// is more likely a word than a secret.
const MIN_UNNAMED_SECRET_LEN: usize = 8;

/// Fills in each plugin's `masked`, and the `key_files`. `written` is the file as it was written, and `expanded` has
/// each `${NAME}` replaced from `env`.
pub(super) fn record(config: &mut Config, written: &Table, expanded: &Table, env: &dyn Fn(&str) -> Option<String>) {
    for (name, plugin) in &mut config.plugins {
        let values = |file: &Table, key| strings(file.get("plugin").and_then(|all| all.get(&**name)?.get(key)));
        let mut found: Vec<_> = values(written, "env").iter().flat_map(|text| variables(text, env)).collect();
        found.retain(|(name, value)| is_secret_name(name) || value.len() >= MIN_UNNAMED_SECRET_LEN);
        let table = expanded.get("plugin").and_then(|all| all.get(&**name)?.get("env")?.as_table());
        for (key, value) in table.into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?))) {
            // Credentials often come as a JSON object, of which a handler may log one field. Most values are not JSON.
            let fields: serde_json::Map<_, _> = serde_json::from_str(value).unwrap_or_default();
            let fields = fields.iter().filter_map(|(key, value)| Some((key, value.as_str()?)));
            let named = fields.chain([(key, value)]).filter(|(key, _)| is_secret_name(key));
            found.extend(named.map(|(key, value)| (key.clone(), value.to_owned())));
        }
        let urls = ["env", "sql", "redis", "proxy"].into_iter().flat_map(|key| values(expanded, key));
        let passwords = urls.filter(|text| text.contains("://")).flat_map(|url| redact::passwords(&url));
        plugin.masked = found.into_iter().map(|(_, value)| value).chain(passwords).map(Secret).collect();
    }
    let everything = expanded.values().flat_map(|value| strings(Some(value)));
    config.key_files = everything.flat_map(|text| key_files(&text)).collect();
}

/// Every string in `value` and its nested tables. Arrays are not searched.
fn strings(value: Option<&Value>) -> Vec<String> {
    match value {
        Some(Value::String(text)) => vec![text.clone()],
        Some(Value::Table(table)) => table.values().flat_map(|value| strings(Some(value))).collect(),
        _ => Vec::new(),
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The name and value of each `${NAME}` in `text`.
fn variables(text: &str, env: &dyn Fn(&str) -> Option<String>) -> Vec<(String, String)> {
    let text = text.replace("$${", "");
    let names = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.filter_map(|name| Some((name.to_owned(), env(name)?))).collect()
}

fn key_files(url: &str) -> Vec<PathBuf> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let parameters = url::form_urlencoded::parse(query.as_bytes());
    let files = parameters.filter(|(name, _)| ["sslkey", "ssl-key", "passfile"].contains(&&**name));
    files.map(|(_, path)| path.into_owned().into()).collect()
}
