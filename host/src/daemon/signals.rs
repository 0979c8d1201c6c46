//! The signals that stop a node.

use std::time::{Duration, Instant};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// A signal that comes again within this time counts once. A terminal sends Ctrl-C both to the node and to a parent
/// such as `npx` or `uv run`, which passes its own on. The node would take that as a request to stop its jobs at once.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);

/// SIGTERM and SIGINT.
pub struct StopSignals([Debounced; 2]);

impl StopSignals {
    pub fn install() -> anyhow::Result<Self> {
        Ok(Self([Debounced::install(SignalKind::terminate())?, Debounced::install(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            () = terminate.next() => {}
            () = interrupt.next() => {}
        }
    }
}

struct Debounced {
    signal: Signal,
    last_counted: Option<Instant>,
}

impl Debounced {
    fn install(kind: SignalKind) -> anyhow::Result<Self> {
        Ok(Self { signal: signal(kind)?, last_counted: None })
    }

    async fn next(&mut self) {
        self.signal.recv().await;
        while self.last_counted.is_some_and(|last| last.elapsed() < REPEAT_WINDOW) {
            self.signal.recv().await;
        }
        self.last_counted = Some(Instant::now());
    }
}
