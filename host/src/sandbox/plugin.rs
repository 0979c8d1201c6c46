//! One version of a plugin, ready to run jobs.

use std::sync::Arc;

use thallo_core::job::{Digest, PluginName, Task};
use wasmtime::ResourcesRequired;

use super::command::Command;
use super::error::Fault;
use super::files::Packed;
use super::format::{self, Compiled};
use super::handlers::Handlers;
use super::template::Template;
use super::{Attempt, Call, Grants, LoadError, Outcome, Sandbox};
use crate::config::PluginConfig;

const WASM_PAGE: u64 = 64 << 10;

pub struct Plugin {
    code: Code,
    template: Template,
    digest: Digest,
    /// Sorted.
    tasks: Vec<Task>,
}

enum Code {
    Handlers(Handlers),
    Command(Command),
}

impl Sandbox {
    /// Compiles a plugin file and asks it for its tasks.
    pub async fn load(self: &Arc<Self>, grants: Arc<Grants>, bytes: Vec<u8>) -> Result<Plugin, LoadError> {
        Plugin::load(self.clone(), grants, bytes).await
    }
}

impl Plugin {
    async fn load(sandbox: Arc<Sandbox>, grants: Arc<Grants>, bytes: Vec<u8>) -> Result<Self, LoadError> {
        // The semaphore is never closed.
        let permit = sandbox.loads.clone().acquire_owned().await;
        let cache = sandbox.cache.clone();
        // The permit goes with the thread, since that keeps compiling even if the caller gives up.
        let compile = move || -> Result<_, LoadError> {
            let (code, packed) = Packed::split(&bytes).map_err(LoadError::Files)?;
            Ok((format::compile(&cache, code)?, packed, super::digest(&bytes), permit))
        };
        let (compiled, packed, digest, _permit) = tokio::task::spawn_blocking(compile).await??;
        let (code, needs) = match compiled {
            Compiled::Handlers(component) => {
                (Code::Handlers(Handlers::link(&sandbox, &component)?), component.resources_required())
            }
            Compiled::Preview1Command(module) => {
                (Code::Command(Command::link_module(&sandbox, &module)?), Some(module.resources_required()))
            }
            Compiled::Preview2Command(component) => {
                (Code::Command(Command::link_component(&sandbox, &component)?), component.resources_required())
            }
        };
        let template = Template::new(sandbox.clone(), grants, packed, needs.map_or(0, initial_memory))?;
        Self::assemble(template, code, digest).await
    }

    /// Gives a plugin with the same code and other settings. It shares no instance with this one.
    pub async fn with_grants(&self, grants: Arc<Grants>) -> Result<Self, LoadError> {
        let sandbox = self.template.sandbox.clone();
        let code = match &self.code {
            Code::Handlers(handlers) => Code::Handlers(handlers.without_instances(&sandbox)),
            Code::Command(command) => Code::Command(command.clone()),
        };
        let template = Template::new(sandbox, grants, self.template.packed.clone(), self.template.initial_memory)?;
        Self::assemble(template, code, self.digest).await
    }

    async fn assemble(template: Template, code: Code, digest: Digest) -> Result<Self, LoadError> {
        let names = match &code {
            Code::Handlers(handlers) => {
                let _ticking = template.sandbox.ticker.keep_ticking();
                handlers.names(&template).await.map_err(|error| match error {
                    // A guest can read its environment while it starts, so this message may hold a secret too.
                    LoadError::Listing(Fault::Panic(message)) => {
                        Fault::Panic(template.grants.secrets.mask(message)).into()
                    }
                    other => other,
                })?
            }
            Code::Command(_) => vec!["main".to_owned()],
        };
        let full_names = names.iter().map(|name| format!("{}.{name}", template.grants.plugin).parse());
        let mut tasks = full_names.collect::<Result<Vec<Task>, _>>()?;
        tasks.sort();
        tasks.dedup();
        Ok(Self { code, template, digest, tasks })
    }

    pub fn name(&self) -> &PluginName {
        &self.template.grants.plugin
    }

    pub fn config(&self) -> &PluginConfig {
        &self.template.grants.config
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// The tasks' full names, as `plugin.task`.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    /// Runs one attempt. Dropping the future stops the guest and discards its instance.
    pub async fn run(&self, call: Arc<Call>) -> Attempt {
        let _ticking = self.template.sandbox.ticker.keep_ticking();
        let mut attempt = match &self.code {
            Code::Handlers(handlers) => handlers.run(&self.template, &call).await,
            Code::Command(command) if call.spec.task.handler() == "main" => {
                // Boxed, to keep its large state out of every handler's future.
                Box::pin(command.run(&self.template, &call)).await
            }
            Code::Command(_) => {
                let error = format!("a WASI command has only the task `main`, not {:?}", call.spec.task.handler());
                Attempt { outcome: Outcome::Fatal(error), log: Vec::new() }
            }
        };
        if let Outcome::Failed { error, .. } | Outcome::Fatal(error) = &mut attempt.outcome {
            *error = self.template.grants.secrets.mask(std::mem::take(error));
        }
        attempt
    }
}

fn initial_memory(needs: ResourcesRequired) -> usize {
    needs.max_initial_memory_size.unwrap_or(0).saturating_mul(WASM_PAGE).try_into().unwrap_or(usize::MAX)
}
