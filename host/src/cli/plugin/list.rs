//! `thallo plugin list` and `thallo plugin versions`

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use thallo_core::Error;
use thallo_core::admin::PluginStatus;
use thallo_core::cluster::{Origin, PluginReport, Provenance, TaskProbation, Verdict};
use thallo_core::job::{NodeName, PluginName, Task};

use crate::cli::context::Context;
use crate::cli::output;
use crate::config::Config;
use crate::registry::Registry;
use crate::sandbox::{Sandbox, Signers};

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    plugin: PluginReport,
    node: Option<NodeName>,
}

pub(super) async fn plugins(context: &Context, dir: Option<PathBuf>) -> anyhow::Result<()> {
    let (known, any_node) = match dir {
        Some(_) => Default::default(),
        None => match context.admin().await {
            Ok(admin) => (admin.plugins().await?, !admin.nodes().await?.is_empty()),
            // The embedded store has not been created yet, so no node is running.
            Err(error) if matches!(error.downcast_ref(), Some(Error::Config(_))) => Default::default(),
            Err(error) => return Err(error),
        },
    };
    let mut listed = Vec::new();
    if !any_node {
        let dir = dir.unwrap_or_else(|| context.config.loader.dir.clone());
        tracing::info!("listing the folder {}", dir.display());
        listed.extend(
            load_folder(&context.config, dir).await?.reports().into_iter().map(|plugin| Listed { plugin, node: None }),
        );
    }
    for status in known {
        listed.extend(stored_only_report(&status).map(|plugin| Listed { plugin, node: None }));
        listed.extend(status.nodes.into_iter().map(|on| Listed { plugin: on.report, node: Some(on.node) }));
    }
    listed.sort_by(|a, b| a.plugin.name.cmp(&b.plugin.name));
    if context.json {
        return listed.iter().try_for_each(output::print_json);
    }
    let rows = listed.into_iter().map(|Listed { plugin, node }| {
        let tasks: Vec<_> = plugin.tasks.iter().map(Task::handler).collect();
        let digest = output::or_dash(plugin.digest.map(|digest| digest.short()));
        let (state, why) = (describe_state(&plugin), plugin.error.or(plugin.refused.map(|refused| refused.why)));
        [plugin.name.to_string(), output::or_dash(node), digest, state, tasks.join(", "), why.unwrap_or_default()]
    });
    Ok(output::print_table(["PLUGIN", "NODE", "DIGEST", "STATE", "TASKS", "ERROR"], rows)?)
}

/// If no live node has the plugin, gives a report of what the store holds for it.
fn stored_only_report(status: &PluginStatus) -> Option<PluginReport> {
    let digest = status.pinned.or(status.pushed.last().map(|pushed| pushed.digest));
    status.nodes.is_empty().then(|| PluginReport {
        digest,
        origin: status.pushed.iter().any(|pushed| Some(pushed.digest) == digest).then_some(Origin::Pushed),
        pinned: status.pinned.is_some(),
        paused: status.paused,
        ..PluginReport::new(status.name.clone())
    })
}

fn describe_state(plugin: &PluginReport) -> String {
    let words = [
        plugin.origin.map(|origin| if origin == Origin::File { "file" } else { "pushed" }.into()),
        plugin.app.as_ref().map(|origin| format!("app at {origin}")),
        plugin.pinned.then(|| "pinned".into()),
        plugin.paused.then(|| "paused".into()),
        plugin.probation.as_ref().map(|it| format!("on probation {}/{}", it.successes, it.needed)),
        plugin.task_probation.as_ref().map(describe_task_probation),
        plugin.refused.as_ref().map(|it| format!("rolled back from {}", it.digest.short())),
    ];
    words.into_iter().flatten().collect::<Vec<String>>().join(", ")
}

/// Names the first few tasks, since a plugin may have hundreds. `--json` has them all.
fn describe_task_probation(TaskProbation { successes, needed, .. }: &TaskProbation) -> String {
    const NAMED: usize = 3;
    let named = successes.iter().take(NAMED).map(|(task, count)| format!("{} {count}/{needed}", task.handler()));
    let others = (successes.len() > NAMED).then(|| format!("{} more", successes.len() - NAMED));
    format!("tasks on probation ({})", named.chain(others).collect::<Vec<_>>().join(", "))
}

pub(super) async fn versions(context: &Context, plugin: &PluginName) -> anyhow::Result<()> {
    let versions = context.admin().await?.plugin(plugin).await?.versions();
    if context.json {
        return versions.iter().try_for_each(output::print_json);
    }
    let rows = versions.into_iter().map(|version| {
        let verdict = version.verdict.map(|verdict| if verdict == Verdict::Passed { "passed" } else { "refused" });
        let state: Vec<_> = verdict.into_iter().chain(version.pinned.then_some("pinned")).collect();
        let pushed = output::or_dash(version.pushed_at);
        let Provenance { signer, commit } = version.provenance;
        let [serves_on, kept_on] = [version.serves_on, version.kept_on].map(|nodes| nodes.join(", "));
        let [signer, commit] = [signer, commit].map(output::or_dash);
        [version.digest.short(), pushed, state.join(", "), serves_on, kept_on, signer, commit]
    });
    Ok(output::print_table(["DIGEST", "PUSHED", "STATE", "SERVES ON", "KEPT ON", "SIGNER", "COMMIT"], rows)?)
}

/// Loads a folder's plugins as a node would, but runs no job.
pub async fn load_folder(config: &Config, dir: PathBuf) -> anyhow::Result<Arc<Registry>> {
    let signers = Signers::read(&config.loader.signers)?.into();
    Registry::open(Sandbox::new(config, 1)?, signers, dir, config.plugins.clone()).await
}
