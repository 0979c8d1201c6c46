//! One version of a plugin, ready to run jobs.

use std::collections::BTreeSet;
use std::sync::Arc;

use thallo_core::cluster::Provenance;
use thallo_core::job::{Digest, PluginName, Task};
use wasmtime::ResourcesRequired;

use super::command::Command;
use super::error::Fault;
use super::files::Packed;
use super::format::{self, Compiled};
use super::handlers::{Handlers, Listing};
use super::imports::imported_functions;
use super::stack::{Symbols, append_to_error, concise};
use super::template::Template;
use super::{Attempt, Call, Grants, LoadError, Outcome, Sandbox, Signers};
use crate::capability::Tape;
use crate::capability::recording::Halt;
use crate::config::PluginConfig;

const WASM_PAGE: u64 = 64 << 10;

pub struct Plugin {
    code: Code,
    template: Template,
    file: Arc<FileInfo>,
    /// Sorted.
    tasks: Vec<Task>,
    /// Those of them that take batches.
    batch_tasks: Vec<Task>,
}

/// What is known of a plugin's file, whatever its grants.
pub struct FileInfo {
    pub digest: Digest,
    pub provenance: Provenance,
    /// Each function that it imports, as `INTERFACE#FUNCTION`.
    pub imports: BTreeSet<String>,
}

enum Code {
    Handlers(Handlers),
    Command(Command),
}

impl Sandbox {
    /// Compiles a plugin file and asks it for its tasks, whoever made it. This is for a file that the user has named.
    pub async fn load(self: &Arc<Self>, grants: Arc<Grants>, bytes: Vec<u8>) -> Result<Plugin, LoadError> {
        self.load_signed(grants, bytes, Arc::default()).await
    }

    /// The same, for a file that must first pass the check of `signers`.
    pub async fn load_signed(
        self: &Arc<Self>,
        grants: Arc<Grants>,
        bytes: Vec<u8>,
        signers: Arc<Signers>,
    ) -> Result<Plugin, LoadError> {
        Plugin::load(self.clone(), grants, bytes, signers).await
    }
}

impl Plugin {
    async fn load(
        sandbox: Arc<Sandbox>,
        grants: Arc<Grants>,
        bytes: Vec<u8>,
        signers: Arc<Signers>,
    ) -> Result<Self, LoadError> {
        // The semaphore is never closed.
        let permit = sandbox.loads.clone().acquire_owned().await;
        let cache = sandbox.cache.clone();
        // The permit goes with the thread, since that keeps compiling even if the caller gives up.
        let compile = move || -> Result<_, LoadError> {
            let sections = format::split(&bytes)?;
            let provenance = signers.check(&bytes, &sections)?;
            let packed = sections.files.map(Packed::parse).transpose().map_err(LoadError::Files)?;
            let compiled = format::compile(&cache, &sections.code)?;
            let file = FileInfo { digest: super::digest(&bytes), provenance, imports: imported_functions(&compiled) };
            let symbols = Symbols::new(cache.line_table(&sections.code), sections.interpreter);
            Ok((compiled, packed, symbols, file, permit))
        };
        let (compiled, packed, symbols, file, _permit) = tokio::task::spawn_blocking(compile).await??;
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
        let template = Template::new(sandbox.clone(), grants, packed, symbols.into(), needs.map_or(0, initial_memory))?;
        Self::assemble(template, code, file.into()).await
    }

    /// Gives a plugin with the same code and other settings. It shares no instance with this one.
    pub async fn with_grants(&self, grants: Arc<Grants>) -> Result<Self, LoadError> {
        let sandbox = self.template.sandbox.clone();
        let code = match &self.code {
            Code::Handlers(handlers) => Code::Handlers(handlers.without_instances(&sandbox)),
            Code::Command(command) => Code::Command(command.clone()),
        };
        let Template { packed, symbols, initial_memory, .. } = &self.template;
        let template = Template::new(sandbox, grants, packed.clone(), symbols.clone(), *initial_memory)?;
        Self::assemble(template, code, self.file.clone()).await
    }

    async fn assemble(template: Template, code: Code, file: Arc<FileInfo>) -> Result<Self, LoadError> {
        let names = match &code {
            Code::Handlers(handlers) => {
                let _ticking = template.sandbox.ticker.keep_ticking();
                handlers.names(&template).await.map_err(|error| match error {
                    // A guest can read its environment while it starts, so this message may hold a secret too.
                    LoadError::Listing(Fault::Panic(message)) => {
                        Fault::Panic(template.grants.mask.mask(message)).into()
                    }
                    other => other,
                })?
            }
            Code::Command(_) => Listing { all: vec!["main".to_owned()], of_batches: Vec::new() },
        };
        let full_names = names.all.iter().map(|name| format!("{}.{name}", template.grants.plugin).parse());
        let mut tasks = full_names.collect::<Result<Vec<Task>, _>>()?;
        tasks.sort();
        tasks.dedup();
        let takes_batches = |task: &&Task| names.of_batches.iter().any(|name| name == task.handler());
        let batch_tasks = tasks.iter().filter(takes_batches).cloned().collect();
        Ok(Self { code, template, file, tasks, batch_tasks })
    }

    pub fn name(&self) -> &PluginName {
        &self.template.grants.plugin
    }

    pub fn config(&self) -> &PluginConfig {
        &self.template.grants.config
    }

    pub fn digest(&self) -> Digest {
        self.file.digest
    }

    pub fn file(&self) -> &FileInfo {
        &self.file
    }

    /// The tasks' full names, as `plugin.task`.
    pub fn tasks(&self) -> &[Task] {
        &self.tasks
    }

    pub fn batch_tasks(&self) -> &[Task] {
        &self.batch_tasks
    }

    /// Runs one attempt. Dropping the future stops the guest and discards its instance.
    pub async fn run(&self, call: Arc<Call>) -> Attempt {
        // A recording belongs to one job, and must not hold the payloads of others.
        let tape =
            (self.config().record && call.batch.is_empty()).then(|| Tape::recording(self.template.grants.clone()));
        self.run_with(call, tape).await
    }

    /// The same, with a tape to record on or to replay. The plugin must have the tape's grants.
    pub async fn run_with(&self, call: Arc<Call>, tape: Option<Tape>) -> Attempt {
        let _ticking = self.template.sandbox.ticker.keep_ticking();
        let mut attempt = match &self.code {
            Code::Handlers(handlers) => handlers.run(&self.template, &call, tape.as_ref()).await,
            Code::Command(command) if call.spec.task.handler() == "main" => {
                // Boxed, to keep its large state out of every handler's future.
                Box::pin(command.run(&self.template, &call, tape.as_ref())).await
            }
            Code::Command(_) => {
                let error = format!("a WASI command has only the task `main`, not {:?}", call.spec.task.handler());
                Attempt::new(Outcome::Fatal(error), Vec::new())
            }
        };
        if matches!(tape.as_ref().and_then(Tape::halt), Some(Halt::Unanswered)) {
            attempt.outcome = Fault::Timeout(call.timeout).into();
        }
        for outcome in &mut attempt.batch_outcomes {
            if let Outcome::Failed { error, .. } | Outcome::Fatal(error) = outcome {
                *error = self.template.grants.mask.mask(std::mem::take(error));
            }
        }
        if let Outcome::Failed { error, .. } | Outcome::Fatal(error) = &mut attempt.outcome {
            let (mask, stack) = (&self.template.grants.mask, concise(&call.probe.take_failure_stack()));
            *error = append_to_error(mask.mask(std::mem::take(error)), &stack);
            attempt.recording = tape.and_then(|tape| tape.finish(&call, self.digest())).map(Box::new);
        }
        attempt
    }
}

fn initial_memory(needs: ResourcesRequired) -> usize {
    needs.max_initial_memory_size.unwrap_or(0).saturating_mul(WASM_PAGE).try_into().unwrap_or(usize::MAX)
}
