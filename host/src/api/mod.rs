//! The HTTP listener: the API, the metrics and the dashboard. Each operation is `thallo_core::admin`'s.

mod amend;
mod cluster;
mod control;
mod dashboard;
mod default_port;
mod enqueue;
mod error;
mod events;
mod extract;
mod guard;
mod health;
mod history;
mod jobs;
mod metrics;
mod peer;
mod plugins;
mod routes;
mod server;
mod stall;
mod state;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::HeaderValue;
use thallo_core::admin::Admin;
use thallo_core::cluster::PluginReport;
use thallo_core::job::{Digest, PluginName};
use thallo_core::producer::Producer;
use thallo_core::shards::Shards;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::guard::Access;
use self::history::History;
use crate::config::Config;
use crate::partition::Pool;

/// How long open requests have to end once the node has drained.
const GRACE: Duration = Duration::from_secs(2);
const SMALLEST_BODY_LIMIT: usize = 16 << 20;
/// How many bytes of bodies are held at once. The largest plugin or payload fits.
const BODIES: usize = 512 << 20;
const STREAMS: usize = 64;

/// What the listener asks of its own node, and never of the store.
#[async_trait::async_trait]
pub trait Local: Send + Sync {
    fn pools(&self) -> Vec<Arc<Pool>>;
    fn plugins(&self) -> Vec<PluginReport>;
    fn leads(&self) -> bool;
    /// Why the node cannot take work, if it cannot.
    fn unready(&self) -> Option<&'static str>;
    /// Compiles a file as that plugin, and serves nothing with it.
    async fn check(&self, plugin: &PluginName, file: Vec<u8>) -> anyhow::Result<Digest>;
}

/// It listens from before the store is open, so that `/healthz` answers while plugins compile.
pub struct Api {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

struct Shared {
    node: OnceLock<Node>,
    history: History,
    /// Names the store to a node that finds the default port taken.
    store_header: HeaderValue,
    max_payload: usize,
    max_body: usize,
    /// In bytes.
    bodies: Arc<Semaphore>,
    /// Fewer than the connections, so that waiting callers cannot shut out the probes.
    waits: Semaphore,
    streams: Arc<Semaphore>,
    /// A bulk change holds the ids of all its matches, so they take turns.
    bulk: Mutex<()>,
    /// Compiling takes every core.
    pushes: Mutex<()>,
    stopping: CancellationToken,
}

#[derive(Clone)]
struct Node {
    producer: Producer,
    admin: Admin,
    local: Arc<dyn Local>,
}

impl Api {
    /// None if it is off, or the default address is taken.
    pub async fn start(configs: watch::Receiver<Arc<Config>>) -> anyhow::Result<Option<Self>> {
        let config = configs.borrow().clone();
        let max_payload = config.limits.payload;
        let Some(listener) = server::bind(&config).await? else { return Ok(None) };
        let (connections, max_body) = (server::most_connections(), SMALLEST_BODY_LIMIT.max(2 * max_payload));
        let shared = Arc::new(Shared {
            node: OnceLock::new(),
            history: History::default(),
            store_header: default_port::store_header(&config.store),
            max_payload,
            max_body,
            bodies: Arc::new(Semaphore::new(BODIES)),
            waits: Semaphore::new(connections * 3 / 4),
            streams: Arc::new(Semaphore::new(STREAMS.min(connections / 8))),
            bulk: Mutex::new(()),
            pushes: Mutex::new(()),
            stopping: CancellationToken::new(),
        });
        let router = routes::router(Access(configs)).with_state(shared.clone());
        let mut tasks = JoinSet::new();
        tasks.spawn(server::serve(listener, router, connections, shared.stopping.clone()));
        Ok(Some(Self { shared, tasks }))
    }

    /// The node has started.
    pub fn attach(&mut self, shards: Arc<Shards>, local: Arc<dyn Local>) {
        let shared = self.shared.clone();
        let admin = shared
            .node
            .get_or_init(|| Node { admin: shards.clone().into(), producer: Producer::new(shards), local })
            .admin
            .clone();
        self.tasks.spawn(async move { _ = shared.stopping.run_until_cancelled(shared.history.record(&admin)).await });
    }

    /// Callers that still wait are told how their jobs stand.
    pub async fn stop(self) {
        self.shared.stopping.cancel();
        let _ = tokio::time::timeout(GRACE, self.tasks.join_all()).await;
    }
}
