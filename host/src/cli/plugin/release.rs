//! `thallo plugin push`, `rollback`, `unpin`, `withdraw`, `pause` and `resume`

use std::path::PathBuf;

use anyhow::{Context as _, bail};
use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use thallo_core::admin::{Admin, Compliance, OrderError, Ordered, PluginOrder};
use thallo_core::job::{Digest, PluginName};
use thallo_core::time::Period;

use crate::cli::context::Context;
use crate::cli::exit::TimedOut;
use crate::cli::output;
use crate::config::UsageError;
use crate::registry;
use crate::sandbox::{Grants, Sandbox, Signers};

#[derive(Subcommand)]
pub enum Command {
    /// Check a plugin file, and ship it to every node that has `accept_pushed`
    Push {
        file: PathBuf,
        /// The plugin's name [default: the file's stem]
        #[arg(long)]
        name: Option<PluginName>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Pin the previous version on every node, until `unpin`
    Rollback {
        #[command(flatten)]
        target: Target,
        /// Pin the version whose digest starts with this
        #[arg(long, value_name = "DIGEST", value_parser = NonEmptyStringValueParser::new())]
        to: Option<String>,
    },
    /// Serve the newest version again, also one that was rolled back
    Unpin(Target),
    /// Delete its pushed versions. Nodes go back to their own files
    Withdraw(Target),
    /// Start no more of its jobs. Running ones finish, and other plugins' jobs go on
    Pause(Target),
    /// Start its jobs again
    Resume(Target),
}

#[derive(Args)]
pub struct Target {
    plugin: PluginName,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Args)]
pub struct Wait {
    /// How long to wait for the live nodes to comply; 0s does not wait
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    wait_timeout: Period,
}

impl Command {
    pub(super) async fn run(self, context: &Context) -> anyhow::Result<()> {
        let admin = context.admin().await?;
        let (Target { plugin, wait }, order) = match self {
            Self::Push { file, name, wait } => return push(context, &admin, file, name, wait).await,
            Self::Rollback { target, to } => (target, PluginOrder::Rollback { to }),
            Self::Unpin(target) => (target, PluginOrder::Unpin),
            Self::Withdraw(target) => (target, PluginOrder::Withdraw),
            Self::Pause(target) => (target, PluginOrder::Pause),
            Self::Resume(target) => (target, PluginOrder::Resume),
        };
        let known = admin.plugin(&plugin).await;
        let ordered = admin.order_plugin(&plugin, &order).await?;
        if let Err(OrderError::NoSuchPlugin(why)) = known {
            tracing::warn!("{why}");
        }
        let nodes = admin.await_plugin(&ordered, wait.wait_timeout.0).await?;
        let pinned = ordered.control.pinned.filter(|_| matches!(order, PluginOrder::Rollback { .. }));
        report_outcome(context, &ordered, &nodes, pinned, |node| node.plugin.is_some(), &wait)
    }
}

async fn push(
    context: &Context,
    admin: &Admin,
    file: PathBuf,
    name: Option<PluginName>,
    wait: Wait,
) -> anyhow::Result<()> {
    let name = name.map_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().parse(), Ok);
    let name: PluginName =
        name.map_err(|error| UsageError(format!("{}: the {error}; give it a `--name`", file.display())))?;
    let refused = || format!("{} is not pushed", file.display());
    let bytes = registry::read(&file).with_context(refused)?;
    let grants = Grants::new(name.clone(), context.config.plugins.get(&name).cloned().unwrap_or_default());
    if grants.config.app.is_some() {
        return Err(UsageError(format!("{}: {}", refused(), registry::app_conflict(&name))).into());
    }
    let sandbox = Sandbox::new(&context.config, 1)?;
    let signers = Signers::read(&context.config.loader.signers)?.into();
    let plugin = sandbox.load_signed(grants, bytes.clone(), signers).await.with_context(refused)?;
    let digest = plugin.digest();

    let ordered = admin.push_plugin(&name, digest, plugin.file().provenance.clone(), bytes.into()).await?;
    let nodes = admin.await_plugin(&ordered, wait.wait_timeout.0).await?;
    let ignoring_pushes: Vec<_> = nodes.iter().filter(|node| !node.accepts_pushed).map(|node| &*node.node).collect();
    let all_ignore_pushes = ignoring_pushes.len() == nodes.len();
    if nodes.is_empty() {
        tracing::warn!("no node is running; those with `loader.accept_pushed` load it when they start");
    } else if !ignoring_pushes.is_empty() && !all_ignore_pushes {
        tracing::warn!("these nodes do not have `loader.accept_pushed`, and ignore it: {}", ignoring_pushes.join(", "));
    }
    let pinned = ordered.control.pinned.filter(|pinned| *pinned != digest);
    if let Some(pinned) = pinned {
        tracing::warn!("{name} stays pinned to {} until `thallo plugin unpin {name}`", pinned.short());
    }
    report_outcome(
        context,
        &ordered,
        &nodes,
        Some(digest),
        |node| (node.accepts_pushed || all_ignore_pushes) && pinned.is_none(),
        &wait,
    )
}

/// Prints what was done. If the change selects a version, `digest` is that version, and it is an error if a node that
/// `should_serve` it does not. So is a node that has not confirmed the change in time.
fn report_outcome(
    context: &Context,
    ordered: &Ordered,
    nodes: &[Compliance],
    digest: Option<Digest>,
    should_serve: impl Fn(&Compliance) -> bool,
    wait: &Wait,
) -> anyhow::Result<()> {
    let unconfirmed: Vec<_> = nodes.iter().filter(|node| !node.confirmed).map(|node| &*node.node).collect();
    if context.json {
        let (plugin, done) = (&ordered.plugin, &ordered.done);
        output::print_json(
            &serde_json::json!({ "done": done, "plugin": plugin, "digest": digest, "unconfirmed": unconfirmed }),
        )?;
    } else {
        output::print(&ordered.done)?;
    }
    let why_not_serving =
        |node: &Compliance| Some(format!("\n  {}: {}", node.node, node.why_not_serving(ordered, digest?)?));
    let not_serving: String =
        nodes.iter().filter(|node| node.confirmed && should_serve(node)).filter_map(why_not_serving).collect();
    if !not_serving.is_empty() {
        bail!("it is stored, but these nodes do not serve it:{not_serving}");
    }
    if !unconfirmed.is_empty() && !wait.wait_timeout.0.is_zero() {
        bail!(TimedOut(format!("it is stored, and these nodes have yet to confirm it: {}", unconfirmed.join(", "))));
    }
    Ok(())
}
