//! Finds the secrets in the file: the text to mask in each plugin's log and errors, and the private keys that URLs name.

use std::path::PathBuf;

use thallo_queue::redact;
use thallo_queue::store::Secret;
use toml::{Table, Value};

use super::Config;

/// `written` is the file as it stands, and `expanded` has each `${NAME}` replaced from `env`.
pub(super) fn note(config: &mut Config, written: &Table, expanded: &Table, env: &dyn Fn(&str) -> Option<String>) {
    for (name, plugin) in &mut config.plugins {
        let values = |file: &Table, key| strings(file.get("plugin").and_then(|all| all.get(&**name)?.get(key)));
        let from_variables = values(written, "env").iter().flat_map(|text| variables(text, env)).collect::<Vec<_>>();
        let urls = ["env", "sql", "redis"].into_iter().flat_map(|key| values(expanded, key));
        let passwords = urls.filter(|text| text.contains("://")).flat_map(|url| redact::passwords(&url));
        plugin.secrets = from_variables.into_iter().chain(passwords).map(Secret).collect();
    }
    let everything = expanded.values().flat_map(|value| strings(Some(value)));
    config.key_files = everything.flat_map(|text| key_files(&text)).collect();
}

/// Every string in `value`, at any depth.
fn strings(value: Option<&Value>) -> Vec<String> {
    match value {
        Some(Value::String(text)) => vec![text.clone()],
        Some(Value::Table(table)) => table.values().flat_map(|value| strings(Some(value))).collect(),
        _ => Vec::new(),
    }
}

/// The value of each `${NAME}` in `text`.
fn variables(text: &str, env: &dyn Fn(&str) -> Option<String>) -> Vec<String> {
    text.replace("$${", "").split("${").skip(1).filter_map(|rest| env(rest.split_once('}')?.0)).collect()
}

fn key_files(url: &str) -> Vec<PathBuf> {
    let query = url.split_once('?').map_or("", |(_, query)| query);
    let parameters = url::form_urlencoded::parse(query.as_bytes());
    let files = parameters.filter(|(name, _)| ["sslkey", "ssl-key", "passfile"].contains(&&**name));
    files.map(|(_, path)| path.into_owned().into()).collect()
}
