//! The state that all requests share.

use std::sync::{Arc, OnceLock};

use http::HeaderValue;
use thallo_core::admin::Admin;
use thallo_core::cluster::{PluginReport, Provenance};
use thallo_core::job::{Digest, PluginName};
use thallo_core::producer::Producer;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::CancellationToken;

use super::answer::AnswerLimits;
use super::sampler::Sampler;
use crate::config::Config;
use crate::partition::Pool;
use crate::sandbox::MemoryUsage;

/// The limit on a request's body, unless `limits.payload` calls for a higher one.
pub(super) const MIN_BODY_LIMIT: usize = 16 << 20;

pub(super) struct Shared {
    /// Empty until the node has started.
    pub node: OnceLock<Node>,
    pub sampler: Sampler,
    /// Identifies this node's store to another node that finds the default port taken.
    pub store_header: HeaderValue,
    pub max_payload: usize,
    pub max_body: usize,
    /// How many bytes of request bodies may be in memory at once.
    pub body_budget: usize,
    /// One permit for each of those bytes.
    pub body_permits: Arc<Semaphore>,
    pub answers: Arc<AnswerLimits>,
    /// One permit for each job that a caller waits for. There are fewer permits than connections, so that waiting
    /// callers cannot shut out all others.
    pub wait_permits: Semaphore,
    /// One permit for each open event stream.
    pub stream_permits: Arc<Semaphore>,
    /// Bulk changes run one at a time, since each holds the ids of all its matches in memory.
    pub bulk_lock: Mutex<()>,
    pub stopping: CancellationToken,
}

/// What handlers use of a node that has started. A request that needs it any sooner is answered with `not_ready`.
#[derive(Clone)]
pub(super) struct Node {
    pub producer: Producer,
    pub admin: Admin,
    pub local: Arc<dyn LocalNode>,
}

/// What the API asks of its own node. None of these calls goes to the store.
#[async_trait::async_trait]
pub trait LocalNode: Send + Sync {
    fn config(&self) -> Arc<Config>;
    fn pools(&self) -> Vec<Arc<Pool>>;
    fn plugins(&self) -> Vec<PluginReport>;
    fn memory_usage(&self) -> MemoryUsage;
    /// How many jobs it has ended as expired.
    fn expired_jobs(&self) -> u64;
    fn is_leader(&self) -> bool;
    /// Why the node cannot take work, if it cannot.
    fn not_ready_reason(&self) -> Option<&'static str>;
    /// Checks that `file` would load as `plugin`, by compiling it. The file serves no job.
    async fn check_plugin(&self, plugin: &PluginName, file: Vec<u8>) -> anyhow::Result<(Digest, Provenance)>;
}
