//! Reads the file. An error never quotes a line of it, since a line may hold a password.

use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use thallo_core::hint::{shorten, with_suggestion};
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::error::{InvalidKey, UsageError};
use super::restart_only::RestartOnly;
use super::root::Config;
use super::{check, masked};

/// An error in the file: its place in the text, the key that it is under, and why.
struct ParseError(Option<Range<usize>>, String, String);

pub(super) fn file(path: &Path) -> Result<Config, UsageError> {
    let text = std::fs::read_to_string(path).map_err(|error| UsageError(format!("{}: {error}", path.display())))?;
    parse(&text, path, &|name| std::env::var(name).ok()).map_err(|ParseError(span, key, why)| {
        let line = span.map_or_else(String::new, |span| format!(":{}", text[..span.start].matches('\n').count() + 1));
        let key = if key.is_empty() { key } else { format!("`{}`: ", shorten(&key)) };
        UsageError(format!("{}{line}: {key}{}", path.display(), shorten(&why)))
    })
}

fn parse(text: &str, path: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Config, ParseError> {
    let mut table =
        DeTable::parse(text).map_err(|error| ParseError(error.span(), String::new(), error.message().into()))?;
    let plain = |table: &Spanned<DeTable<'_>>| toml::Table::deserialize(Deserializer::from(table.clone()));
    let written = plain(&table);
    for (key, value) in table.get_mut().iter_mut() {
        expand(key.get_ref(), value, env)?;
    }
    let mut config: Config = serde_path_to_error::deserialize(Deserializer::from(table.clone())).map_err(|error| {
        let (key, why) = (error.path().to_string(), explain(error.inner().message()));
        let hint = quoting_hint(&key, &why);
        ParseError(error.inner().span(), key, why + &hint.unwrap_or_default())
    })?;
    // Without these tables the node could not find the secrets to mask, so it must not go on.
    let tables = written.and_then(|written| Ok((written, plain(&table)?)));
    let (written, expanded) =
        tables.map_err(|error| ParseError(error.span(), String::new(), explain(error.message())))?;
    config.restart_only = RestartOnly::of(&expanded);
    masked::record(&mut config, &written, &expanded, env);
    config.file = Some(path.to_owned());
    config.complete(path.parent().unwrap_or(Path::new("")));
    check::rules(&config)
        .map_err(|InvalidKey(key, why)| ParseError(span_of(table.get_ref(), &key), key.join("."), why))?;
    Ok(config)
}

/// TOML reads `[task.search.index]` as the key `index` of the task `search`.
fn quoting_hint(key: &str, why: &str) -> Option<String> {
    let name = key.strip_prefix("task.").filter(|name| name.matches('.').count() == 1)?;
    why.starts_with("unknown key").then(|| format!("; a task's name needs quotes, as in [task.{name:?}]"))
}

/// Puts serde's message in TOML's words. It leaves out a misplaced string that serde quotes, since that may be a URL
/// with a password.
fn explain(message: &str) -> String {
    let message = with_suggestion(message);
    match message.strip_prefix("invalid type: string ").and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((_, kind)) if kind.starts_with("struct ") || kind == "a map" => "expected a table, not a string".into(),
        Some((_, kind)) => format!("expected {kind}, not a string"),
        None if message == "wanted string or table" => "expected the name of a choice, in quotes".into(),
        None => message.replace("unknown field", "unknown key"),
    }
}

/// Replaces each `${NAME}` in strings. `$${` stands for `${`.
fn expand(key: &str, value: &mut Spanned<DeValue<'_>>, env: &dyn Fn(&str) -> Option<String>) -> Result<(), ParseError> {
    let span = value.span();
    let error = |why: String| ParseError(Some(span.clone()), key.to_owned(), why);
    match value.get_mut() {
        DeValue::Table(table) => {
            table.iter_mut().try_for_each(|(name, value)| expand(&format!("{key}.{}", name.get_ref()), value, env))
        }
        DeValue::Array(array) => array.iter_mut().try_for_each(|value| expand(key, value, env)),
        DeValue::String(text) => {
            let (mut expanded, mut rest) = (String::new(), &**text);
            while let Some((before, after)) = rest.split_once("${") {
                if let Some(before) = before.strip_suffix('$') {
                    expanded += &[before, "${"].concat();
                    rest = after;
                    continue;
                }
                let (name, after) = after
                    .split_once('}')
                    .ok_or_else(|| error("`${` has no `}`; write `$${` for the text itself".into()))?;
                expanded += before;
                expanded += &env(name).ok_or_else(|| error(format!("the environment variable {name} is not set")))?;
                rest = after;
            }
            *text = (expanded + rest).into();
            Ok(())
        }
        _ => Ok(()),
    }
}

/// Where the key is, or else the nearest table around it.
fn span_of(table: &DeTable<'_>, key: &[String]) -> Option<Range<usize>> {
    let (first, rest) = key.split_first()?;
    let value = table.get(first.as_str())?;
    value.get_ref().as_table().and_then(|inner| span_of(inner, rest)).or(Some(value.span()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config, String> {
        let env = |name: &str| (name == "HOST").then(|| "db${1}".to_owned());
        parse(text, Path::new("etc/thallo.toml"), &env).map_err(|ParseError(span, key, why)| {
            format!("{} {key}: {why}", text[..span.unwrap().start].matches('\n').count() + 1)
        })
    }

    #[test]
    fn variables_are_read_once_and_paths_follow_the_file() {
        let config = read("\u{feff}[store]\r\nurl = \"sqlite:${HOST}-$${x}.db\"\r\n").unwrap();
        assert_eq!(config.store.url, "sqlite:etc/db${1}-${x}.db");
        assert_eq!(config.loader.dir, Path::new("etc/plugins"));
    }

    #[test]
    fn each_mistake_names_its_line_and_key() {
        for (text, expected) in [
            (
                "[partition.a]\nconcurency = 1",
                "2 partition.a.concurency: unknown key `concurency`; did you mean `concurrency`?",
            ),
            (
                "[partition.a]\n\nrun_on = \"leadr\"",
                "3 partition.a.run_on: unknown variant `leadr`; did you mean `leader`?",
            ),
            ("[partition.a]\nconcurrency = \"9\"", "2 partition.a.concurrency: expected a whole number above zero"),
            ("[partition.a]\nrun_on = true", "2 partition.a.run_on: expected the name of a choice"),
            ("[partition.a]\nrate = 100", "2 partition.a.rate: 100 is not a rate above zero, such as \"100/s\""),
            ("[partition.a]\nper_tenant = { rate = 5 }", "2 partition.a.per_tenant.rate: 5 is not a rate"),
            ("[task.\"a.b\"]\nbatch = { size = 10001 }", "2 task.a.b.batch.size: is past the limit of 10000"),
            ("[task.a]\n[task.\"a.main\"]", "1 task.a: \"a.main\" is the same task"),
            ("[node]\nlease = 5", "2 node.lease: invalid type"),
            ("[node]\nlease = \"1s\"", "2 node.lease: a lease of 1s must be at least three heartbeats"),
            ("[store]\nurl = \"${NOPE}\"", "2 store.url: the environment variable NOPE is not set"),
            ("[store]\nurl = \"mysql://x\"", "2 store.url: store \"mysql://x\": expected sqlite:"),
            (
                "[partition.a]\n[partition.b]\nqueues = [\"a\"]",
                "3 partition.b.queues: queue \"a\" is in partition \"a\"",
            ),
            ("[plugin.a]\nmemory = \"lots\"", "2 plugin.a.memory: \"lots\" is not a size"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
        assert!(read("[task.search.index]").unwrap_err().ends_with(r#"needs quotes, as in [task."search.index"]"#));
    }
}
