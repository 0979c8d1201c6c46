//! The cluster under test, and what a fault does to it.

use std::time::{Duration, Instant};

use super::pooler::PooledOutbox;
use super::schedule::{Fault, Kind};
use super::store::ReplicatedStore;
use crate::harness::{Flow, Process, Proxy, SHORT_LEASE, Signal, Site, WAIT_TIMEOUT, guest};

pub const NODES: usize = 3;

const PARTITION: &str = r#"
concurrency = 16
per_tenant = { concurrency = 2, rate = "100/s" }
backoff = { initial = "10ms", max = "50ms" }
keep_finished = { count = 1000000000 }
"#;

const GRANTS: &str = r#"
[plugin.witness]
dirs = [{ host = "journal", guest = "/journal", write = true }]
"#;

pub struct Cluster<S> {
    nodes: [Node; NODES],
    pub store: S,
    pub outbox: PooledOutbox,
    /// The proxy through which the producer and the checker reach the current primary.
    proxy: Proxy,
    pub site: Site,
    plugin_version: u8,
}

struct Node {
    /// None while a fault keeps the node down.
    process: Option<Process>,
    /// The node's earlier process, which has been sent SIGTERM and may still be draining.
    stopping: Option<Process>,
    proxy: Proxy,
    /// Whether its proxy leads to the pooler, and not to the primary.
    is_pooled: bool,
}

impl<S: ReplicatedStore> Cluster<S> {
    pub fn new() -> Self {
        let store = S::start();
        let proxy = Proxy::to(store.port());
        let outbox = S::outbox(proxy.port());
        let nodes = std::array::from_fn(|index| {
            let pooler = outbox.store_port().filter(|_| index == 0);
            let proxy = Proxy::to(pooler.unwrap_or(store.port()));
            Node { process: None, stopping: None, proxy, is_pooled: pooler.is_some() }
        });
        let site = Site::at(&S::url(proxy.port()));
        let mut cluster = Self { nodes, store, outbox, proxy, site, plugin_version: 0 };
        let partitions = format!("[partition.everyone]{PARTITION}[partition.leader]\nrun_on = \"leader\"{PARTITION}");
        cluster.site.configure(
            &[S::SETTINGS, SHORT_LEASE, &partitions, &cluster.outbox.partition(), PARTITION, GRANTS].concat(),
        );
        cluster.reload();
        cluster
    }

    /// Starts the nodes one after the other, so that only the first compiles the plugin.
    pub fn start_nodes(&mut self) {
        for index in 0..NODES {
            self.start(index).await_log(" ready ");
        }
    }

    pub fn inject(&mut self, fault: &Fault) {
        let node = &mut self.nodes[fault.node];
        match fault.kind {
            Kind::Kill => node.process.take().unwrap().kill(),
            Kind::Freeze => node.process.as_ref().unwrap().signal(Signal::STOP),
            Kind::Stop => node.stopping.insert(node.process.take().unwrap()).signal(Signal::TERM),
            Kind::Network(flow) => node.proxy.set(flow),
            Kind::StoreRestart => self.store.kill_primary(),
            Kind::KilledConnections => self.store.kill_connections(),
            Kind::Promotion => self.store.cut_off_primary(),
            Kind::PoolerRestart => self.outbox.pooler().stop(),
            Kind::Reload => self.reload(),
        }
    }

    pub fn heal(&mut self, fault: &Fault) {
        let node = &self.nodes[fault.node];
        match fault.kind {
            Kind::Kill | Kind::Stop => _ = self.start(fault.node),
            Kind::Freeze => node.process.as_ref().unwrap().signal(Signal::CONT),
            Kind::Network(_) => node.proxy.set(Flow::Open),
            Kind::StoreRestart => self.store.restart_primary(),
            Kind::KilledConnections => self.store.kill_connections(),
            Kind::Promotion => self.store.promote(|port| {
                let direct = self.nodes.iter().filter(|node| !node.is_pooled);
                direct.map(|node| &node.proxy).chain([&self.proxy]).for_each(|proxy| proxy.retarget(port));
            }),
            Kind::PoolerRestart => self.outbox.pooler().restart(),
            Kind::Reload => {}
        }
    }

    /// No node may exit by itself, not even one that starts while it cannot reach the store.
    pub fn assert_nodes_alive(&mut self) {
        for process in self.nodes.iter_mut().filter_map(|node| node.process.as_mut()) {
            assert!(process.is_alive(), "a node exited by itself");
        }
    }

    /// Waits until at most `backlog` jobs have not ended. Returns false if no job ends for `WAIT_TIMEOUT`.
    pub fn catch_up(&mut self, backlog: usize) -> bool {
        let (mut before, mut deadline) = (0, Instant::now() + WAIT_TIMEOUT);
        while Instant::now() < deadline {
            self.assert_nodes_alive();
            // The outbox is read first. A row is deleted only after its job is stored, so no job is missed.
            let (rows, status) = (self.outbox.rows(), self.site.status());
            let count = |states: &[&str]| -> u64 {
                let queues = status["queues"].as_array().unwrap().iter();
                queues.flat_map(|queue| states.iter().map(|state| queue[state].as_u64().unwrap())).sum()
            };
            if rows + count(&["scheduled", "ready", "running", "retrying", "parked", "waiting"]) <= backlog as u64 {
                return true;
            }
            if std::mem::replace(&mut before, count(&["succeeded", "dead"])) != before {
                deadline = Instant::now() + WAIT_TIMEOUT;
            }
            std::thread::sleep(Duration::from_millis(300));
        }
        false
    }

    pub fn kill_nodes(&mut self) {
        self.nodes.iter_mut().for_each(|node| (node.process, node.stopping) = (None, None));
    }

    fn start(&mut self, index: usize) -> &mut Process {
        let node = &mut self.nodes[index];
        let (name, store) = (format!("n{index}"), S::url(node.proxy.port()));
        node.process.insert(self.site.start(&["run", "--name", &name, "--store", &store]))
    }

    /// Swaps between two versions, which differ in the name of an empty custom section.
    fn reload(&mut self) {
        self.plugin_version ^= 1;
        let plugin = [std::fs::read(guest("witness")).unwrap(), vec![0, 2, 1, b'a' + self.plugin_version]].concat();
        self.site.write("plugins/witness.wasm", plugin);
    }
}
