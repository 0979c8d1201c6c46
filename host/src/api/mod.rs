//! The HTTP listener: the API, the metrics and the dashboard.
//!
//! A handler parses its request and leaves the operation itself to `thallo_core::admin`, as the command line does.

mod amend;
mod answer;
mod answer_budget;
mod awaited;
mod caller;
mod cluster;
mod control;
mod dashboard;
mod debug;
mod default_port;
mod enqueue;
mod error;
mod events;
mod extract;
mod fair_semaphore;
mod guard;
mod health;
mod history;
mod jobs;
mod list;
mod metrics;
mod peer;
mod plugins;
mod routes;
mod sampler;
mod schedules;
mod server;
mod shared;
mod signals;
mod state;
mod tenants;
mod write_timeout;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use thallo_core::producer::Producer;
use thallo_core::shards::Shards;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::answer::AnswerLimits;
use self::guard::Access;
use self::sampler::Sampler;
pub use self::shared::LocalNode;
use self::shared::{MIN_BODY_LIMIT, Node, Shared};
use crate::config::{Config, machine};

/// How long open requests have to end once the node has drained.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// The request bodies that are in memory at once may take the machine's memory divided by this, up to the limit below.
const BODY_MEMORY_DIVISOR: usize = 4;
const MAX_BUFFERED_BODY_BYTES: usize = 512 << 20;
/// The same for the answers that callers have yet to read.
const ANSWER_MEMORY_DIVISOR: usize = 16;
const MAX_BUFFERED_ANSWER_BYTES: usize = 128 << 20;
const MAX_EVENT_STREAMS: usize = 64;

/// The running HTTP server. It starts to listen before the store is open, so that `/healthz` answers while
/// plugins compile.
pub struct Api {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

impl Api {
    /// Starts to listen. Gives `None` if the listener is turned off, or the default address is taken.
    pub async fn start(configs: watch::Receiver<Arc<Config>>) -> anyhow::Result<Option<Self>> {
        let config = configs.borrow().clone();
        let max_payload = config.limits.payload;
        let Some(listener) = server::bind(&config).await? else { return Ok(None) };
        let (connections, max_body) = (server::max_connections(), MIN_BODY_LIMIT.max(2 * max_payload));
        let body_budget = (machine::memory() / BODY_MEMORY_DIVISOR).min(MAX_BUFFERED_BODY_BYTES).max(max_body);
        let answer_budget = (machine::memory() / ANSWER_MEMORY_DIVISOR).min(MAX_BUFFERED_ANSWER_BYTES);
        let shared = Arc::new(Shared {
            node: OnceLock::new(),
            sampler: Sampler::default(),
            store_header: default_port::store_header(&config.store),
            max_payload,
            max_body,
            body_budget,
            body_permits: Arc::new(Semaphore::new(body_budget)),
            answers: Arc::new(AnswerLimits::new(answer_budget, max_payload)),
            wait_permits: Semaphore::new(connections * 3 / 4),
            stream_permits: Arc::new(Semaphore::new(MAX_EVENT_STREAMS.min(connections / 8))),
            bulk_lock: Mutex::new(()),
            stopping: CancellationToken::new(),
        });
        let access = Access(configs);
        let router = routes::router(access.clone(), shared.clone());
        let mut tasks = JoinSet::new();
        let busy_router = routes::busy_router(connections).with_state(shared.clone());
        tasks.spawn(server::serve(listener, access, [router, busy_router], connections, shared.stopping.clone()));
        Ok(Some(Self { shared, tasks }))
    }

    /// Gives the handlers the node, once that has started, and begins to sample the cluster for the charts.
    pub fn attach(&mut self, shards: Arc<Shards>, local: Arc<dyn LocalNode>) {
        let shared = self.shared.clone();
        let admin = shared
            .node
            .get_or_init(|| Node { admin: shards.clone().into(), producer: Producer::new(shards), local })
            .admin
            .clone();
        self.tasks.spawn(async move { _ = shared.stopping.run_until_cancelled(shared.sampler.run(&admin)).await });
    }

    /// Stops the server. Callers that still wait for jobs are answered as if their wait had run out.
    pub async fn stop(self) {
        self.shared.stopping.cancel();
        // A slow caller must not hold up the node's exit, so connections that are still open by then are closed.
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, self.tasks.join_all()).await;
    }
}
