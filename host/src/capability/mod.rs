//! What a guest can ask of its node: one file for each interface that the world imports.

mod app;
mod budget;
mod call;
mod calls;
mod clock;
mod codecs;
mod commit;
mod crash;
mod effects;
mod env;
mod errors;
mod follow_ups;
mod gate;
mod grants;
mod hot_keys;
mod http;
mod instance;
mod job;
mod lease;
mod log;
mod monotonic;
mod poll;
mod pool;
mod progress;
mod redis;
mod secrets;
mod sql;
mod state;
mod stdio;
mod step_rules;
mod steps;
mod streams;
mod task;
#[cfg(test)]
mod tests;
mod tls;
mod wasi;
mod workflow;

use std::sync::Arc;

pub use bindings::thallo::plugin::errors::Error;
pub use budget::{Budget, Charge};
pub use call::{Call, Observer};
pub use effects::PendingEffects;
pub use gate::Gate;
pub use grants::Grants;
pub use hot_keys::HotKeyLock;
pub use lease::{JobLease, ShardHandle};
pub use log::JobLog;
use wasmtime::component::{HasSelf, Linker};

/// Names the plugin in each of its requests to this machine. A node with no token refuses such a request.
pub const PLUGIN_HEADER: &str = "thallo-plugin";
/// Ends a text that [`clip`] has cut.
const CLIP_MARK: &str = "…";

pub mod bindings {
    wasmtime::component::bindgen!({
        world: "plugin",
        imports: {
            "thallo:plugin/job": trappable,
            "thallo:plugin/state.get": async,
            "thallo:plugin/steps": async,
            "thallo:plugin/workflow.begin-step": async,
            "thallo:plugin/workflow.wait": async,
            "thallo:plugin/http": async,
            "thallo:plugin/sql": async,
            "thallo:plugin/redis": async,
            "thallo:plugin/poll.wait": async,
            "thallo:plugin/calls.finish": async,
        },
        exports: { default: async },
    });
}

/// Defines the world's imports.
pub fn link<T: Send>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut Capabilities) -> wasmtime::Result<()> {
    use bindings::thallo::plugin as world;
    type Data = HasSelf<Capabilities>;
    world::job::add_to_linker::<T, Data>(linker, get)?;
    world::progress::add_to_linker::<T, Data>(linker, get)?;
    world::log::add_to_linker::<T, Data>(linker, get)?;
    world::errors::add_to_linker::<T, Data>(linker, get)?;
    world::env::add_to_linker::<T, Data>(linker, get)?;
    world::http::add_to_linker::<T, Data>(linker, get)?;
    world::sql::add_to_linker::<T, Data>(linker, get)?;
    world::redis::add_to_linker::<T, Data>(linker, get)?;
    world::instance::add_to_linker::<T, Data>(linker, get)?;
    world::poll::add_to_linker::<T, Data>(linker, get)?;
    world::streams::add_to_linker::<T, Data>(linker, get)?;
    world::calls::add_to_linker::<T, Data>(linker, get)?;
    world::codecs::add_to_linker::<T, Data>(linker, get)?;
    world::clock::add_to_linker::<T, Data>(linker, get)?;
    world::follow_ups::add_to_linker::<T, Data>(linker, get)?;
    world::state::add_to_linker::<T, Data>(linker, get)?;
    world::steps::add_to_linker::<T, Data>(linker, get)?;
    world::workflow::add_to_linker::<T, Data>(linker, get)?;
    app::bindings::thallo::app::delivery::add_to_linker::<T, Data>(linker, get)?;
    world::crash::add_to_linker::<T, Data>(linker, get)
}

/// The state behind one instance's imports.
pub struct Capabilities {
    grants: Arc<Grants>,
    /// The job that the instance is running. There is none while it idles or lists its tasks.
    call: Option<Arc<Call>>,
    log: JobLog,
    panic: Option<String>,
    is_retired: bool,
    fetches: http::Fetches,
    pending: poll::Pending,
    pub monotonic: monotonic::MonotonicClock,
    sql: sql::Transactions,
    redis: redis::Transactions,
}

impl Capabilities {
    pub fn new(grants: Arc<Grants>, log: JobLog) -> Self {
        log.mask(grants.secrets.clone());
        Self {
            grants,
            call: None,
            log,
            panic: None,
            is_retired: false,
            fetches: Default::default(),
            pending: Default::default(),
            monotonic: Default::default(),
            sql: Default::default(),
            redis: Default::default(),
        }
    }

    pub fn begin(&mut self, call: &Arc<Call>) {
        self.log.begin(call);
        self.monotonic.follow(&call.gate);
        self.call = Some(call.clone());
    }

    /// Lets go of the job, and returns the message of the guest's panic if it announced one.
    pub fn end(&mut self) -> Option<String> {
        self.call = None;
        self.pending.clear();
        self.sql.abandon(&self.log);
        self.redis.clear();
        self.panic.take()
    }

    /// Whether the instance should run no further job.
    pub fn is_spent(&self) -> bool {
        self.is_retired || self.fetches.is_spent() || self.pending.is_short_of_ids()
    }

    fn running(&self) -> Result<Arc<Call>, Error> {
        self.call.clone().ok_or_else(|| Error::Invalid("no job is running".into()))
    }

    pub fn log(&self) -> &JobLog {
        &self.log
    }

    /// The gate that the guest must wait at, if it is shut now.
    pub fn shut_gate(&self) -> Option<Arc<Gate>> {
        self.call.as_ref().map(|call| &call.gate).filter(|gate| !gate.is_open()).cloned()
    }
}

/// Cuts a guest's `text` to at most `limit` bytes, marks the cut, and frees the rest.
pub fn clip(text: String, limit: usize) -> String {
    if text.len() <= limit {
        text
    } else {
        [&text[..text.floor_char_boundary(limit - CLIP_MARK.len())], CLIP_MARK].concat()
    }
}
