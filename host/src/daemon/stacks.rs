//! Answers operators' requests for the stacks of this node's jobs.

use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use thallo_core::cluster::{StackAnswer, StackRequest};
use thallo_core::job::{Frame, JobId};

use super::partitions::Partitions;
use crate::partition::Wiring;

/// A running guest answers within a tick, unless very many others are busy too.
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// The answers that go into the node's report. Each stays for as long as its request does.
#[derive(Default)]
pub(super) struct StackAnswers(Mutex<Vec<StackAnswer>>);

impl StackAnswers {
    pub fn current(&self) -> Vec<StackAnswer> {
        self.0.lock().clone()
    }

    pub async fn run(&self, wiring: &Wiring, partitions: &Partitions) {
        let mut view = wiring.view.clone();
        while view.changed().await.is_ok() {
            let mut requests = {
                let view = view.borrow_and_update();
                let own = view.confirmed_lease.as_ref().map(|lease| lease.member.node());
                Vec::from_iter(view.controls.stack_requests.iter().filter(|it| Some(&*it.node) == own).cloned())
            };
            self.0.lock().retain(|answer| requests.iter().any(|request| request.id == answer.request));
            requests.retain(|request| self.0.lock().iter().all(|answer| answer.request != request.id));
            let answer = async |StackRequest { id, job, .. }| {
                let frames = stack_of(&job, partitions).await.map_err(Into::into);
                self.0.lock().push(StackAnswer { request: id, frames });
                wiring.changed.notify_one();
            };
            join_all(requests.into_iter().map(answer)).await;
        }
        std::future::pending().await
    }
}

async fn stack_of(id: &JobId, partitions: &Partitions) -> Result<Vec<Frame>, &'static str> {
    let call = partitions.pools().iter().find_map(|pool| pool.running_call(id));
    let call = call.ok_or("its node has claimed it, and it waits for a worker or has just ended")?;
    let stack = tokio::time::timeout(PROBE_TIMEOUT, call.probe.stack()).await.ok().flatten();
    let stack = stack.ok_or("it has just ended, or waits for memory or for its node's lease")?;
    Ok(crate::sandbox::concise(&stack))
}
