//! Runs plugins of the world `thallo:plugin`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::Component;

use super::error::Fault;
use super::guest::{Guest, run_with_timeout};
use super::idle::IdlePool;
use super::instance::Instance;
use super::template::Template;
use super::{Attempt, Call, Gate, LoadError, Outcome, Sandbox};
use crate::capability::bindings::PluginPre;
use crate::capability::{JobLog, MemoryWait};
use crate::config::Isolation;

/// Bounds the size of the node's reports, each of which names every task.
const MAX_TASKS: usize = 1000;
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Handlers {
    linked: PluginPre<Guest>,
    idle: Arc<IdlePool<Instance>>,
}

impl Handlers {
    pub fn link(sandbox: &Sandbox, component: &Component) -> Result<Self, LoadError> {
        let linked = sandbox.components.instantiate_pre(component).and_then(PluginPre::new).map_err(LoadError::Link)?;
        Ok(Self { linked, idle: sandbox.idle.add() })
    }

    /// Gives a copy that shares the linked code, and none of the warm instances.
    pub fn without_instances(&self, sandbox: &Sandbox) -> Self {
        Self { linked: self.linked.clone(), idle: sandbox.idle.add() }
    }

    /// Asks an instance for the handlers' names.
    pub async fn names(&self, template: &Template) -> Result<Vec<String>, LoadError> {
        let listing = pin!(async {
            let Instance { mut store, exports } = self.instantiate(template, &JobLog::default(), None).await?;
            let names = exports.call_tasks(&mut store).await;
            names.map_err(|error| Fault::while_running(error, store.data_mut().capabilities.end()))
        });
        let names = run_with_timeout(&Gate::always_open(), &MemoryWait::default(), LISTING_TIMEOUT, listing).await?;
        let count = names.len();
        if (1..=MAX_TASKS).contains(&count) { Ok(names) } else { Err(LoadError::TaskCount { count, max: MAX_TASKS }) }
    }

    pub async fn run(&self, template: &Template, call: &Arc<Call>) -> Attempt {
        let warm = self.idle.take();
        let log = warm.as_ref().map_or_else(JobLog::default, |warm| warm.store.data().capabilities.log().clone());
        let work = pin!(async {
            let mut instance = match warm {
                Some(instance) => instance,
                // Boxed, to keep its large state out of every warm job's future.
                None => Box::pin(self.instantiate(template, &log, Some(call))).await?,
            };
            Ok((instance.run(call).await?, instance))
        });
        let ended = run_with_timeout(&call.gate, &call.memory_wait, call.timeout, work).await;
        // The log belongs to the instance, so it must be emptied before the instance is offered to another job.
        let log = log.take();
        let outcome = ended.map_or_else(Outcome::from, |(outcome, instance)| {
            if template.grants.config.isolation == Isolation::Warm && !instance.should_retire() {
                self.keep_idle(template, instance);
            }
            outcome
        });
        Attempt { outcome, log }
    }

    /// Keeps an instance for the next job, unless others need its memory.
    fn keep_idle(&self, template: &Template, instance: Instance) {
        // A job that runs short shows the shortage and then evicts. Here the order is the reverse, so whichever of the
        // two comes second sees the other, and no instance stays idle while a job waits.
        self.idle.put(instance);
        if template.sandbox.memory.is_short() {
            drop(self.idle.take());
        }
    }

    async fn instantiate(
        &self,
        template: &Template,
        log: &JobLog,
        call: Option<&Arc<Call>>,
    ) -> Result<Instance, Fault> {
        let instantiate = || async {
            let mut store = template.store(template.admit(call).await, log, call, |_| {})?;
            let exports = self.linked.instantiate_async(&mut store).await?;
            Ok(Instance { store, exports })
        };
        template.sandbox.retry_while_full(instantiate).await.map_err(Fault::while_instantiating)
    }
}
