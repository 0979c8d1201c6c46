//! The command line: one file for each command.

mod check;
mod completions;
mod context;
mod control;
mod dev;
mod enqueue;
mod events;
mod exec;
mod exit;
mod job;
mod job_file;
mod local_run;
mod logs;
#[cfg(test)]
mod manual;
mod outbox;
mod output;
mod plugin;
mod profile;
mod relay;
mod replay;
mod run;
mod schedule;
mod signal;
mod state;
mod status;
mod store;
mod tenant;
mod transfer;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use self::context::Context;
use crate::config::Config;
use crate::telemetry::Exporter;

/// A job runner whose handlers are WebAssembly plugins.
#[derive(Parser)]
#[command(
    name = "thallo",
    version,
    after_help = "Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 a wait timed out."
)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "For every command")]
struct Global {
    /// The configuration [default: the nearest thallo.toml, here or in a folder above]
    #[arg(long, global = true, value_name = "FILE", env = "THALLO_CONFIG")]
    config: Option<PathBuf>,
    /// The store, such as sqlite:thallo.db, postgres://localhost/shop or redis://localhost
    #[arg(long, global = true, value_name = "URL", env = "THALLO_STORE", hide_env_values = true)]
    store: Option<String>,
    /// Print one JSON object a line
    #[arg(long, global = true)]
    json: bool,
    /// The form of the log on stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "THALLO_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: logs::Format,
}

#[derive(Subcommand)]
enum Command {
    /// Run a node: load plugins, and run jobs until stopped
    Run(run::Run),
    /// Run a node that rebuilds projects on each save, and prints each job's log and end
    Dev(dev::Dev),
    /// Store a job, or a file of jobs
    Enqueue(Box<enqueue::Enqueue>),
    /// Run one job here and now, with no node and no store
    Exec(Box<exec::Exec>),
    /// List, show, debug, retry, cancel or delete jobs
    #[command(subcommand)]
    Job(job::Command),
    /// Show the nodes, the queues and any barrier
    Status,
    /// Pause or resume a queue on every node
    #[command(subcommand)]
    Queue(control::QueueCommand),
    /// List, limit, pause or resume a queue's tenants
    #[command(subcommand)]
    Tenant(tenant::Command),
    /// Drain, resume or stop a node
    #[command(subcommand)]
    Node(control::NodeCommand),
    /// Change a partition's concurrency or queues on every node
    #[command(subcommand)]
    Partition(control::PartitionCommand),
    /// Look after plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Read or change a plugin's state
    #[command(subcommand)]
    State(state::Command),
    /// Look after the stores
    #[command(subcommand)]
    Store(store::Command),
    /// Look after SQL outboxes
    #[command(subcommand)]
    Outbox(outbox::Command),
    /// Forward the jobs of a spool to the store or a source
    Relay(relay::Relay),
    /// List, set, pause and run schedules
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Follow what happens to jobs, nodes, the leader and plugins
    Events(events::Events),
    /// Check the configuration, its stores, its sources and its plugins
    Check,
    /// Print a script that completes commands in a shell
    Completions(completions::Completions),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let keeps_running = matches!(cli.command, Command::Run(_) | Command::Dev(_) | Command::Relay(_));
    let log = logs::Log::start(cli.global.log_format, keeps_running);

    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // Dropping the runtime would wait for a plugin that is still compiling, whose compiler ends with this process.
        runtime.shutdown_background();
        outcome
    });
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    log.fail(&error);
    exit::code(&error)
}

async fn dispatch(Cli { global, command }: Cli) -> anyhow::Result<()> {
    // These must not depend on a configuration: a shell asks for completions in any folder, and whoever signs a file
    // or writes a migration need not have the variables that a node's configuration names.
    let command = match command {
        Command::Completions(completions) => return completions.run(Cli::command()),
        Command::Plugin(plugin::Command::Keygen(keygen)) => return keygen.run(global.json),
        Command::Plugin(plugin::Command::Sign(sign)) => return sign.run(global.json),
        Command::Store(store::Command::Schema { namespace: Some(name) }) => return store::print_schema(&name),
        other => other,
    };
    let mut context =
        Context { config: Config::load(global.config.as_deref(), global.store.as_deref())?, json: global.json };
    // The commands that run plugins prepare the grants themselves, after they have applied their own flags.
    if matches!(command, Command::Check) {
        context.config.prepare_grants()?;
    }
    let makes_spans = matches!(command, Command::Run(_) | Command::Dev(_) | Command::Enqueue(_));
    let exporter = makes_spans.then(|| Exporter::start(&context.config.telemetry)).flatten();
    let outcome = run(command, context).await;
    if let Some(exporter) = exporter {
        exporter.stop().await;
    }
    outcome
}

async fn run(command: Command, context: Context) -> anyhow::Result<()> {
    match command {
        Command::Run(run) => run.run(context).await,
        Command::Dev(dev) => dev.run(context).await,
        Command::Enqueue(enqueue) => enqueue.run(&context).await,
        Command::Exec(exec) => exec.run(&context).await,
        Command::Job(job) => job.run(&context).await,
        Command::Status => status::run(&context).await,
        Command::Queue(queue) => control::apply(&context, queue.into()).await,
        Command::Tenant(tenant) => tenant.run(&context).await,
        Command::Node(node) => control::apply(&context, node.into()).await,
        Command::Partition(partition) => control::apply(&context, partition.into()).await,
        Command::Plugin(plugin) => plugin.run(&context).await,
        Command::State(state) => state.run(&context).await,
        Command::Store(store) => store.run(&context).await,
        Command::Outbox(outbox) => outbox.run(&context),
        Command::Relay(relay) => relay.run(&context).await,
        Command::Schedule(schedule) => schedule.run(&context).await,
        Command::Events(events) => events.run(&context).await,
        Command::Completions(completions) => completions.run(Cli::command()),
        Command::Check => check::run(&context).await,
    }
}
