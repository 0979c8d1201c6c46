//! A node: its wiring, and the order in which it starts and stops.

mod expiry;
mod idle;
mod intake;
pub mod migration;
mod node;
mod partitions;
mod relay;
mod reload;
mod shards;
mod signals;
mod stacks;
mod systemd;
mod working_dir;

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::{FutureExt, OptionFuture};
use sd_notify::NotifyState;
use thallo_core::job::{JobId, NodeName};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::node::Node;
use self::partitions::Partitions;
use self::shards::NodeShards;
pub use self::signals::StopSignals;
use self::working_dir::WorkingDir;
use crate::api::Api;
use crate::capability::Observer;
use crate::cluster::{ClusterView, EventPublisher, HeartbeatLoop, Identity, NodeInfo};
use crate::config::Config;
use crate::feeder;
use crate::partition::{OwnShard, Phase, Wiring};
use crate::registry::Registry;
use crate::sandbox::Sandbox;
use crate::schedule::Scheduler;

/// How long a stopping node waits for its store at each step.
const SHUTDOWN_STEP_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs a node until a signal or an operator stops it or, with `until_idle`, until there is nothing to do.
pub async fn run(
    config: Config,
    name: NodeName,
    until_idle: bool,
    observer: Option<Arc<dyn Observer>>,
) -> anyhow::Result<()> {
    let (mut signals, hangups) = (StopSignals::install()?, signal(SignalKind::hangup())?);
    let working_dir = WorkingDir::at_start();
    let (config_sender, mut configs) = watch::channel(Arc::new(config.clone()));
    let mut api = Api::start(configs.clone()).await?;
    let (shards, registry) = tokio::select! {
        opened = open(&config, &name, until_idle) => opened?,
        () = signals.next() => return Ok(()),
    };
    let node_config = &config.node;
    let identity = Identity {
        id: JobId::generate().to_string(),
        name: name.clone(),
        heartbeat: node_config.heartbeat.0,
        lease: node_config.lease.0,
        prefers_lead: node_config.prefer_leader,
    };
    let (phase, view) = (watch::Sender::new(Phase::Running), watch::Sender::new(ClusterView::default()));
    let event_publisher = EventPublisher::new(shards.main().clone(), name.clone());
    let wiring = Wiring {
        main: shards.main().clone(),
        shards: shards.router.clone(),
        view: view.subscribe(),
        phase: phase.subscribe(),
        registry: registry.clone(),
        event_publisher: event_publisher.clone(),
        changed: Arc::default(),
        node_queues: Arc::default(),
        expired: Arc::default(),
        max_result: config.limits.payload,
        lease: identity.lease,
        observer,
    };
    let heartbeat = |store, source, view| HeartbeatLoop {
        store,
        identity: identity.clone(),
        node: source,
        view,
        event_publisher: event_publisher.clone(),
    };

    let (shutdown, mut background_tasks, mut own_shards) = (CancellationToken::new(), JoinSet::new(), BTreeMap::new());
    for (number, partition) in config.partitions.keys().enumerate() {
        let Some(store) = shards.of(partition) else { continue };
        let (sender, view) = watch::channel(ClusterView::default());
        // Partitions may share a shard, and each holds a lease of its own there.
        let mut own = heartbeat(store.clone(), None, sender);
        own.identity.id += &format!(".{number}");
        background_tasks.spawn(own.run(shutdown.clone()));
        own_shards.insert(partition.clone(), OwnShard { store: store.clone(), view });
    }
    let partitions = Arc::new(Partitions {
        node: name.clone(),
        wiring: wiring.clone(),
        own_shards,
        admin: shards.admin(),
        feeder_pace: if until_idle { feeder::UNTIL_IDLE_POLL_PERIOD } else { feeder::POLL_PERIOD },
        config: configs.clone(),
        pools: Default::default(),
        feeders: Default::default(),
    });
    let mut pools = JoinSet::new();
    partitions.apply(&mut pools)?;
    let node = Arc::new(Node::new(wiring.clone(), partitions.clone()));
    let scheduler = Scheduler::new(shards.router.clone(), event_publisher.clone(), view.subscribe(), configs.clone());

    background_tasks.spawn(
        heartbeat(shards.main().clone(), Some(node.clone() as Arc<dyn NodeInfo>), view.clone()).run(shutdown.clone()),
    );
    for store in shards.all() {
        background_tasks.spawn(relay::run(shards.router.clone(), store.clone(), shutdown.clone()));
        let expiry = expiry::run(store.clone(), wiring.clone());
        background_tasks.spawn(shutdown.clone().run_until_cancelled_owned(expiry).map(drop));
        if store.has_intake() {
            let intake = intake::run(shards.router.clone(), store.clone(), view.subscribe());
            background_tasks.spawn(shutdown.clone().run_until_cancelled_owned(intake).map(drop));
        }
    }
    background_tasks.spawn(registry.watch(shutdown.clone()));
    background_tasks.spawn(node.clone().run(shutdown.clone()));
    background_tasks.spawn(shutdown.clone().run_until_cancelled_owned(scheduler.clone().run()).map(drop));
    api.iter_mut().for_each(|api| api.attach(shards.router.clone(), node.clone()));
    tracing::info!(node = &*name, store = %config.store, plugins = %config.loader.dir.display(), "ready");
    systemd::notify(&[NotifyState::Ready]);

    let mut latest_view = view.subscribe();
    let told_to_stop =
        async { drop(latest_view.wait_for(|view| view.controls.stopping_nodes.contains(&identity.id)).await) };
    let (routes, reloads) = (
        shards.keep_routes_published(view.subscribe(), configs.clone()),
        reload::on_sighup(hangups, working_dir, config_sender, wiring, &shards),
    );
    let idle = scheduler.caught_up().then(|()| idle::wait(&shards, &partitions));
    let why = {
        let mut reason = pin!(async {
            tokio::select! {
                () = signals.next() => "a signal came; a second one hands running jobs back at once",
                () = told_to_stop => "an operator asked",
                () = idle, if until_idle => "there is nothing left to do",
                _ = async { tokio::join!(routes, reloads) } => "it lost its standing",
            }
        });
        loop {
            tokio::select! {
                why = &mut reason => break why,
                Ok(()) = configs.changed() => partitions.apply(&mut pools)?,
                Some(failed) = pools.join_next() => return failed.context("a pool failed"),
                Some(failed) = background_tasks.join_next() => return failed.context("a part of the node failed"),
            }
        }
    };
    systemd::notify(&[NotifyState::Stopping]);
    tracing::info!("stopping: {why}");
    drain(&mut pools, &phase, node_config.drain.0, &mut signals).await;
    // The wait only lets the resignation be published as an event. Giving up the lease below ends the term anyway.
    let _ = tokio::time::timeout(SHUTDOWN_STEP_TIMEOUT / 3, node.wait_until_resigned()).await;
    node.publish_departure();
    shutdown.cancel();
    let (joined, _) = tokio::join!(
        tokio::time::timeout(SHUTDOWN_STEP_TIMEOUT, background_tasks.join_all()),
        OptionFuture::from(api.map(Api::stop))
    );
    if joined.is_err() {
        tracing::warn!("background tasks did not end in time, so the node's lease may be left to run out");
    }
    tracing::info!("stopped");
    Ok(())
}

/// Opens the stores and compiles the plugins. This comes before the node joins the cluster, so that it never parks a
/// job whose plugin is merely not loaded yet.
async fn open(config: &Config, name: &NodeName, until_idle: bool) -> anyhow::Result<(NodeShards, Arc<Registry>)> {
    let shards = NodeShards::open(config).await?;
    let slots = config.partitions.values().map(|partition| partition.concurrency.get()).sum();
    let sandbox = Sandbox::new(config, slots)?;
    // Without one of its plugins, a node that runs until it is idle would park that plugin's jobs and exit.
    let max_wait = if until_idle { Duration::MAX } else { config.loader.start_wait.0 };
    let registry = Registry::of_node(sandbox, config, name, shards.admin(), max_wait).await?;
    Ok((shards, registry))
}

/// Lets running jobs finish for `timeout`, or until another signal, then hands the rest back.
async fn drain(pools: &mut JoinSet<()>, phase: &watch::Sender<Phase>, timeout: Duration, signals: &mut StopSignals) {
    for (next, timeout) in [(Phase::Draining, timeout), (Phase::Aborting, SHUTDOWN_STEP_TIMEOUT)] {
        phase.send_replace(next);
        tokio::select! {
            () = async { while pools.join_next().await.is_some() {} } => return,
            () = tokio::time::sleep(timeout) => {}
            () = signals.next() => {}
        }
    }
    tracing::warn!("the store does not answer; other nodes recover this one's jobs once its lease ends");
    pools.shutdown().await;
}
