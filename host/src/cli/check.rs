//! `thallo check`

mod finding;
mod imports;
mod sources;

use anyhow::bail;
use thallo_core::config::{Location, StoreConfig};
use thallo_core::hint::did_you_mean;
use thallo_core::store::{IfMissing, Store};

use self::finding::{Finding, Level};
use super::context::Context;
use super::{output, plugin};
use crate::capability::Grants;
use crate::config::TaskRule;

pub(super) async fn run(context: &Context) -> anyhow::Result<()> {
    let (config, mut findings) = (&context.config, Vec::new());
    let mut add_finding = |level, subject: String, message| findings.push(Finding { level, subject, message });
    let file =
        config.file.as_ref().map_or_else(|| "no file, so the defaults".into(), |file| file.display().to_string());
    add_finding(Level::Ok, "configuration".into(), file);
    if let Err(why) = config.http.resolve(None) {
        add_finding(Level::Error, "http".into(), why);
    }
    for shard in std::iter::once(config.store.clone()).chain(config.other_shards()) {
        check_store(&shard)
            .await
            .into_iter()
            .for_each(|(level, message)| add_finding(level, format!("store {shard}"), message));
    }
    for (queue, level, message) in sources::check(config).await {
        add_finding(level, format!("source of queue {queue}"), message);
    }
    let registry = plugin::load_folder(config, config.loader.dir.clone()).await?;
    let plugins = registry.reports();
    let accepts_pushed = config.loader.accept_pushed;
    if plugins.is_empty() && !accepts_pushed {
        add_finding(
            Level::Warning,
            "plugins".into(),
            format!("there is no .wasm file in {}", config.loader.dir.display()),
        );
    }
    for name in
        config.plugins.keys().filter(|name| !accepts_pushed && !plugins.iter().any(|plugin| plugin.name == **name))
    {
        add_finding(Level::Warning, format!("plugin {name}"), format!("it has settings, and there is no {name}.wasm"));
    }
    for (name, schedule) in &config.schedules {
        let (queue, task) = schedule.target();
        if !config.partitions.iter().any(|(name, partition)| partition.queues_or(name).contains(queue)) {
            add_finding(
                Level::Warning,
                format!("schedule {name}"),
                format!("no partition here serves its queue {queue:?}"),
            );
        }
        let tasks = || plugins.iter().flat_map(|plugin| &plugin.tasks).map(|task| &**task);
        if !accepts_pushed && !plugins.iter().any(|plugin| plugin.takes(task)) {
            let hint = did_you_mean(task, tasks());
            add_finding(
                Level::Warning,
                format!("schedule {name}"),
                format!("no plugin here has its task {task}{hint}"),
            );
        }
    }
    for (name, settings) in config.tasks.0.iter().filter(|_| !accepts_pushed) {
        let task = name.clone().in_full()?;
        let why = match registry.find(&task) {
            None => {
                let tasks = plugins.iter().flat_map(|plugin| &plugin.tasks).map(|task| &**task);
                format!("it has settings, and no plugin here has the task {task}{}", did_you_mean(&task, tasks))
            }
            Some(serving) if settings.batch.is_some() && !serving.takes_batches(&task) => {
                "`batch` has no effect, since its handler is not a batch handler".into()
            }
            Some(_) => continue,
        };
        add_finding(Level::Warning, format!("task {name}"), why);
    }
    for token in config.http.tokens.iter().filter(|_| !accepts_pushed) {
        let tasks = || plugins.iter().flat_map(|plugin| &plugin.tasks);
        let is_app =
            |rule: &TaskRule| plugins.iter().any(|plugin| plugin.app.is_some() && *plugin.name == *rule.plugin());
        for rule in token.tasks.iter().flatten().filter(|rule| !is_app(rule) && !tasks().any(|task| rule.covers(task)))
        {
            let hint = did_you_mean(&rule.to_string(), tasks().map(|task| &**task));
            add_finding(
                Level::Warning,
                format!("token {}", token.name),
                format!("no plugin here has its task {rule}{hint}"),
            );
        }
    }
    for plugin in plugins {
        let serving = plugin.tasks.first().and_then(|task| registry.find(task));
        let tasks = plugin.app.map_or_else(|| plugin.tasks.join(", "), |origin| format!("its tasks run at {origin}"));
        let (level, message) = plugin.error.map_or((Level::Ok, tasks), |error| (Level::Error, error));
        add_finding(level, format!("plugin {}", plugin.name), message);
        for (level, message) in serving.map_or_else(Vec::new, |serving| imports::check(&serving.plugin)) {
            add_finding(level, format!("plugin {} imports", plugin.name), message);
        }
    }
    for (name, settings) in &config.plugins {
        for (key, found) in Grants::new(name.clone(), settings.clone()).check().await {
            add_finding(if found.is_ok() { Level::Ok } else { Level::Error }, key, found.unwrap_or_else(|why| why));
        }
    }

    for finding in &findings {
        if context.json {
            output::print_json(finding)?;
        } else {
            let level = serde_json::to_value(finding.level)?;
            output::print(format_args!(
                "{:8}{}: {}",
                level.as_str().unwrap_or_default(),
                finding.subject,
                output::line(&finding.message)
            ))?;
        }
    }
    match findings.iter().filter(|finding| finding.level == Level::Error).count() {
        0 => Ok(()),
        count => bail!("{count} of the checks failed"),
    }
}

const WILL_BE_CREATED: &str = "`thallo run` or `thallo enqueue` will create it";

async fn check_store(config: &StoreConfig) -> Vec<(Level, String)> {
    if matches!(config.location(), Ok(Location::Sqlite { path, .. }) if !path.exists()) {
        return vec![(Level::Ok, WILL_BE_CREATED.into())];
    }
    match async { Store::open(config, IfMissing::Fail).await?.risks().await }.await {
        Ok(risks) => std::iter::once((Level::Ok, "it answers".into()))
            .chain(risks.into_iter().map(|risk| (Level::Warning, risk)))
            .collect(),
        Err(thallo_core::Error::NoSchema(_)) => vec![(Level::Ok, format!("it answers, and {WILL_BE_CREATED}"))],
        Err(error @ thallo_core::Error::NeedsMigration(_)) => vec![(Level::Warning, error.to_string())],
        Err(error) => vec![(Level::Error, error.to_string())],
    }
}
