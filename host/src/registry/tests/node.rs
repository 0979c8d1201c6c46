//! A node's registry with a store beside it. It scans only when a test has changed something.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use thallo_core::admin::{Admin, PluginOrder};
use thallo_core::cluster::PluginReport;
use thallo_core::job::{Digest, PluginName};
use thallo_core::shards::Shards;
use thallo_core::store::IfMissing;

use crate::config::Config;
use crate::registry::{Registry, Served};
use crate::sandbox::digest;
use crate::sandbox::tests::{call, sandbox};

pub struct Node {
    pub root: TempDir,
    pub config: Config,
    pub shards: Arc<Shards>,
    pub registry: Arc<Registry>,
}

pub fn name() -> PluginName {
    "p".parse().unwrap()
}

/// A command that traps on every job.
pub fn broken(number: u32) -> Vec<u8> {
    wat::parse_str(format!(r#"(module (global i32 (i32.const {number})) (func (export "_start") unreachable))"#))
        .unwrap()
}

impl Node {
    pub async fn start() -> Self {
        Self::with("accept_pushed = true", None).await
    }

    /// Starts a node whose `[loader]` table is `loader`. If `other` is given, the two share a store.
    pub async fn with(loader: &str, other: Option<&Self>) -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("plugins")).unwrap();
        fs::write(root.path().join("thallo.toml"), format!("[loader]\n{loader}")).unwrap();
        let config = Config::load(Some(&root.path().join("thallo.toml")), None).unwrap();
        let shards =
            Shards::open(other.map_or(&config, |other| &other.config).store.clone(), Vec::new(), IfMissing::Create)
                .await
                .unwrap();
        Self { registry: open(&config, &shards).await, root, config, shards }
    }

    pub async fn restart(&mut self) {
        self.registry = open(&self.config, &self.shards).await;
    }

    pub async fn scan(&self) -> Option<PluginReport> {
        self.registry.apply_controls(&self.shards.main.snapshot().await.unwrap().cluster.controls);
        self.registry.loader.lock().await.rescan().await.unwrap();
        self.registry.reports().pop()
    }

    pub fn write(&self, file: &[u8]) {
        fs::write(self.config.loader.dir.join("p.wasm"), file).unwrap();
    }

    pub async fn drop_in(&self, file: &[u8]) {
        self.write(file);
        self.scan().await;
    }

    pub async fn push(&self, file: &[u8]) {
        Admin::from(self.shards.clone())
            .push_plugin(&name(), digest(file), Default::default(), file.to_vec().into())
            .await
            .unwrap();
        self.scan().await;
    }

    pub async fn order(&self, order: PluginOrder) {
        Admin::from(self.shards.clone()).order_plugin(&name(), &order).await.unwrap();
        self.scan().await;
    }

    pub async fn pin(&self, file: &[u8]) {
        let pin = Admin::from(self.shards.clone());
        let pin = pin.edit_cluster_state(|cluster, _| {
            cluster.controls.plugins.entry(name()).or_default().pinned = Some(digest(file))
        });
        pin.await.unwrap();
        self.scan().await;
    }

    pub async fn run(&self, handler: &str, payload: &str) -> Served {
        let call = Arc::new(call(handler, payload));
        self.registry.find(&call.spec.task).unwrap().run(&call).await
    }

    /// Runs `count` jobs. Gives the version whose run counted for the last of them.
    pub async fn run_jobs(&self, count: usize) -> Digest {
        let mut last = None;
        for _ in 0..count {
            last = Some(self.run("main", "0").await.digest);
        }
        self.scan().await;
        last.unwrap()
    }

    /// Checks which version serves, and against which it is on probation.
    pub async fn assert_serves(&self, file: &[u8], fallback: Option<&[u8]>) {
        let report = self.scan().await.unwrap();
        let found = (report.digest, report.probation.as_ref().map(|it| it.fallback));
        assert_eq!(found, (Some(digest(file)), fallback.map(digest)), "{report:?}");
    }
}

async fn open(config: &Config, shards: &Arc<Shards>) -> Arc<Registry> {
    Registry::of_node(sandbox(), config, &"../n".parse().unwrap(), shards.clone().into(), Duration::MAX).await.unwrap()
}
