//! Runs plugins of the world `thallo:plugin`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{Component, InstancePre};

use super::error::Fault;
use super::guest::Guest;
use super::idle::IdlePool;
use super::instance::Instance;
use super::stack::MemoryAddress;
use super::template::Template;
use super::timing::run_timed;
use super::{Attempt, Call, LoadError, Outcome, Sandbox};
use crate::capability::bindings::PluginIndices;
use crate::capability::{JobLog, Tape};
use crate::config::Isolation;

/// Bounds the size of the node's reports, each of which names every task.
const MAX_TASKS: usize = 1000;
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

/// The names of a plugin's handlers.
pub struct Listing {
    pub all: Vec<String>,
    /// Those that take batches.
    pub of_batches: Vec<String>,
}

pub struct Handlers {
    linked: InstancePre<Guest>,
    indices: PluginIndices,
    idle: Arc<IdlePool<Instance>>,
}

impl Handlers {
    pub fn link(sandbox: &Sandbox, component: &Component) -> Result<Self, LoadError> {
        let linked = sandbox.components.instantiate_pre(component).map_err(LoadError::Link)?;
        Ok(Self { indices: PluginIndices::new(&linked).map_err(LoadError::Link)?, linked, idle: sandbox.idle.add() })
    }

    /// Gives a copy that shares the linked code, and none of the warm instances.
    pub fn without_instances(&self, sandbox: &Sandbox) -> Self {
        Self { linked: self.linked.clone(), indices: self.indices.clone(), idle: sandbox.idle.add() }
    }

    /// Asks an instance for the handlers' names.
    pub async fn names(&self, template: &Template) -> Result<Listing, LoadError> {
        let listing = async {
            let Instance { mut store, exports } = self.instantiate(template, &JobLog::default(), None, None).await?;
            let names = exports.call_tasks(&mut store).await;
            let capabilities = &mut store.data_mut().capabilities;
            let all = names.map_err(|error| Fault::while_running(error, capabilities.end()))?;
            Ok(Listing { all, of_batches: std::mem::take(&mut capabilities.batch_handlers) })
        };
        let names =
            tokio::time::timeout(LISTING_TIMEOUT, listing).await.unwrap_or(Err(Fault::Timeout(LISTING_TIMEOUT)))?;
        let count = names.all.len();
        if (1..=MAX_TASKS).contains(&count) { Ok(names) } else { Err(LoadError::TaskCount { count, max: MAX_TASKS }) }
    }

    /// With a `tape`, the job has an instance to itself.
    pub async fn run(&self, template: &Template, call: &Arc<Call>, tape: Option<&Tape>) -> Attempt {
        let is_warm = template.grants.config.isolation == Isolation::Warm && tape.is_none();
        let warm = if is_warm { self.idle.take() } else { None };
        let log = warm.as_ref().map_or_else(JobLog::default, |warm| warm.store.data().capabilities.log().clone());
        let work = pin!(async {
            let mut instance = match warm {
                Some(instance) => instance,
                // Boxed, to keep its large state out of every warm job's future.
                None => Box::pin(self.instantiate(template, &log, Some(call), tape)).await?,
            };
            Ok((instance.run(call).await?, instance))
        });
        let (ended, usage) = run_timed(call, work).await;
        // The log belongs to the instance, so it must be emptied before the instance is offered to another job.
        let log = log.take();
        let (outcome, batch_outcomes) = match ended {
            Ok((outcomes, instance)) => {
                if is_warm && !instance.should_retire() {
                    self.keep_idle(template, instance);
                }
                outcomes
            }
            Err(fault) => (Outcome::from(fault), Vec::new()),
        };
        let outcome = call.effects.wait().map_or(outcome, Outcome::Waiting);
        Attempt { usage, batch_outcomes, ..Attempt::new(outcome, log) }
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
        tape: Option<&Tape>,
    ) -> Result<Instance, Fault> {
        let instantiate = || async {
            let mut store = template.store(template.admit(call).await, log, call, tape, |_| {})?;
            let instance = self.linked.instantiate_async(&mut store).await?;
            let exports = self.indices.load(&mut store, &instance)?;
            if call.is_some() && template.symbols.has_interpreter() {
                store.data_mut().memory_address = Some(MemoryAddress::of(instance, &mut store).await?);
            }
            Ok(Instance { store, exports })
        };
        template.sandbox.retry_while_full(instantiate).await.map_err(Fault::while_instantiating)
    }
}
