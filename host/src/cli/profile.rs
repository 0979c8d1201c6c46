//! Samples a guest's stack, and writes the samples in Chrome's format `.cpuprofile`.
//!
//! wasmtime's own profiler would show only the interpreter of a Python or JavaScript plugin.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use futures_util::FutureExt;
use indexmap::IndexMap;
use serde_json::{Value, json};
use thallo_core::job::Frame;

use crate::capability::{StackFrame, Whose};
use crate::config::UsageError;
use crate::sandbox::{Call, Sandbox};

const SAMPLE_PERIOD: Duration = Duration::from_millis(1);
/// After each so many samples the period doubles, so that a long job's profile stays small.
const SAMPLES_PER_PERIOD: usize = 100_000;
const ROOT: usize = 1;

pub(super) struct Profiler {
    path: PathBuf,
    file: File,
    /// Dropping it stops the thread.
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Profile>,
}

#[derive(Default)]
struct Profile {
    /// Each node of the call tree by its parent's id, its function and its file, with the line of its first sample. A
    /// node's id is its index plus 2.
    nodes: IndexMap<(usize, String, Option<String>), Option<u32>>,
    /// The innermost node of each sample, and the microseconds since the sample before.
    samples: Vec<(usize, u64)>,
}

impl Profiler {
    /// Creates the file at once, so that a wrong path does not waste the run.
    pub fn start(path: &Path, sandbox: Arc<Sandbox>, call: Arc<Call>) -> anyhow::Result<Self> {
        let file =
            File::create(path).map_err(|error| UsageError(format!("cannot write {}: {error}", path.display())))?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("profiler".into()).spawn(move || sample(&sandbox, &call, &stopped))?;
        Ok(Self { path: path.into(), file, stop, thread })
    }

    pub fn finish(self) -> anyhow::Result<()> {
        drop(self.stop);
        let profile = self.thread.join().ok().context("the profiler failed")?;
        let mut file = BufWriter::new(self.file);
        let written =
            serde_json::to_writer(&mut file, &profile.to_json()).map_err(Into::into).and_then(|()| file.flush());
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        tracing::info!("{} has {} samples", self.path.display(), profile.samples.len());
        Ok(())
    }
}

fn sample(sandbox: &Sandbox, call: &Call, stopped: &mpsc::Receiver<()>) -> Profile {
    let (mut profile, mut last_sample, mut asked) = (Profile::default(), Instant::now(), None);
    loop {
        let answer = asked.get_or_insert_with(|| Box::pin(call.probe.stack()));
        // Otherwise the guest would answer at its next host call, and those would get too many of the samples.
        sandbox.interrupt_guests();
        let period = SAMPLE_PERIOD * 2_u32.pow((profile.samples.len() / SAMPLES_PER_PERIOD) as u32);
        let has_stopped = stopped.recv_timeout(period) != Err(RecvTimeoutError::Timeout);
        if let Some(stack) = answer.now_or_never() {
            profile.add(&stack.unwrap_or_default(), std::mem::replace(&mut last_sample, Instant::now()).elapsed());
            asked = None;
        }
        if has_stopped {
            return profile;
        }
    }
}

impl Profile {
    /// The runtime's frames below the first of the plugin's own are left out, since every sample has them.
    fn add(&mut self, stack: &[StackFrame], time: Duration) {
        let outermost = stack.iter().rposition(|frame| frame.whose != Whose::Runtime).map_or(stack.len(), |at| at + 1);
        let node = stack[..outermost].iter().rev().fold(ROOT, |parent, StackFrame { frame, .. }| {
            let Frame { function, file, line } = frame.clone();
            let entry = self.nodes.entry((parent, function, file));
            let id = entry.index() + ROOT + 1;
            entry.or_insert(line);
            id
        });
        self.samples.push((node, time.as_micros() as u64));
    }

    fn to_json(&self) -> Value {
        let mut children = vec![Vec::new(); self.nodes.len() + ROOT + 1];
        self.nodes.keys().zip(ROOT + 1..).for_each(|((parent, ..), id)| children[*parent].push(id));
        let node = |id: usize, function: &str, file: Option<&str>, line: Option<u32>| {
            // The format counts lines from 0, and has -1 for none.
            let (url, line) = (file.unwrap_or_default(), i64::from(line.unwrap_or(0)) - 1);
            let frame =
                json!({"functionName": function, "scriptId": "0", "url": url, "lineNumber": line, "columnNumber": -1});
            json!({"id": id, "callFrame": frame, "children": children[id]})
        };
        let nodes = self
            .nodes
            .iter()
            .zip(ROOT + 1..)
            .map(|(((_, function, file), line), id)| node(id, function, file.as_deref(), *line));
        let nodes: Vec<_> = std::iter::once(node(ROOT, "(root)", None, None)).chain(nodes).collect();
        let (samples, deltas): (Vec<_>, Vec<_>) = self.samples.iter().copied().unzip();
        json!({"nodes": nodes, "startTime": 0, "endTime": deltas.iter().sum::<u64>(), "samples": samples, "timeDeltas": deltas})
    }
}
