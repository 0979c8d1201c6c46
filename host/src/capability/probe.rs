//! Lets others look at a running guest: where it is, and what it has used.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use thallo_core::job::Frame;
use tokio::sync::{Notify, oneshot};

/// A frame, and whose code it is in.
#[derive(Clone, Debug, PartialEq)]
pub struct StackFrame {
    pub frame: Frame,
    pub whose: Whose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    /// The plugin's own code.
    Project,
    Library,
    /// The SDK, or what a language needs to run.
    Runtime,
}

/// What is asked of a guest. Only its own thread can walk its stack, so it answers at its next tick or host call, and at
/// once if it is waiting in one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProbeRequest {
    /// Give the stack, and go on.
    Stack,
    /// Trap, so that the stack is that of the failure.
    Stop,
}

const WANTS_STACK: u8 = 1;
const WANTS_STOP: u8 = 2;

#[derive(Default)]
pub struct Probe {
    wants: AtomicU8,
    asked: Notify,
    stacks: Mutex<Stacks>,
    /// The guest has paused only to let other jobs run, so the time until it goes on is no wait for the node.
    pub has_yielded: AtomicBool,
    pub peak_memory: AtomicUsize,
}

#[derive(Default)]
struct Stacks {
    waiters: Vec<oneshot::Sender<Vec<StackFrame>>>,
    of_failure: Vec<StackFrame>,
}

impl Probe {
    /// Waits for the guest's stack, innermost frame first. It never ends if the guest does not run, so give it a deadline.
    pub fn stack(&self) -> impl Future<Output = Option<Vec<StackFrame>>> + use<> {
        let (sender, answer) = oneshot::channel();
        let mut stacks = self.stacks.lock();
        stacks.waiters.retain(|waiter| !waiter.is_closed());
        stacks.waiters.push(sender);
        self.wants.fetch_or(WANTS_STACK, Relaxed);
        self.asked.notify_one();
        async { answer.await.ok() }
    }

    pub fn answer(&self, stack: &[StackFrame]) {
        let mut stacks = self.stacks.lock();
        self.wants.fetch_and(!WANTS_STACK, Relaxed);
        // Sending fails only if the waiter has given up.
        stacks.waiters.drain(..).for_each(|waiter| _ = waiter.send(stack.into()));
    }

    /// Asks the guest to trap for as long as `poll_guest` runs.
    pub fn stop_during(&self, poll_guest: impl FnOnce()) {
        self.wants.fetch_or(WANTS_STOP, Relaxed);
        self.asked.notify_one();
        poll_guest();
        self.confirm_stop();
    }

    /// Notes that the guest is about to trap, so that it is not stopped a second time on its way out.
    pub fn confirm_stop(&self) {
        self.wants.fetch_and(!WANTS_STOP, Relaxed);
    }

    pub fn request(&self) -> Option<ProbeRequest> {
        match self.wants.load(Relaxed) {
            0 => None,
            WANTS_STACK => Some(ProbeRequest::Stack),
            _ => Some(ProbeRequest::Stop),
        }
    }

    pub async fn requested(&self) -> ProbeRequest {
        loop {
            match self.request() {
                Some(request) => return request,
                None => self.asked.notified().await,
            }
        }
    }

    pub fn set_failure_stack(&self, stack: Vec<StackFrame>) {
        self.stacks.lock().of_failure = stack;
    }

    pub fn take_failure_stack(&self) -> Vec<StackFrame> {
        std::mem::take(&mut self.stacks.lock().of_failure)
    }
}
