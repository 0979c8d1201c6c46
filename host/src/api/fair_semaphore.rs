//! A semaphore that serves the URL paths of its waiting requests round-robin. So a crowd that asks for one large record
//! delays a request for another record by only one read.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(super) struct FairSemaphore(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    free: usize,
    /// The requests for each path, oldest first. No entry is empty.
    waiting: HashMap<Arc<str>, VecDeque<oneshot::Sender<Permit>>>,
    /// The keys of `waiting`, in the order of their next turns.
    paths: VecDeque<Arc<str>>,
}

/// Passes to the next request when it is dropped.
pub(super) struct Permit(Option<Arc<Mutex<State>>>);

impl FairSemaphore {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Mutex::new(State { free: count, ..State::default() })))
    }

    pub async fn acquire(&self, path: &str) -> Permit {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.0.lock();
            if state.free > 0 {
                state.free -= 1;
                return Permit(Some(self.0.clone()));
            }
            state.push(path, sender);
        }
        receiver.await.expect("a sender is dropped only after its receiver")
    }
}

impl State {
    fn push(&mut self, path: &str, request: oneshot::Sender<Permit>) {
        let path = Arc::<str>::from(path);
        let requests = self.waiting.entry(path.clone()).or_default();
        if requests.is_empty() {
            self.paths.push_back(path);
        }
        requests.push_back(request);
    }

    fn pop(&mut self) -> Option<oneshot::Sender<Permit>> {
        let path = self.paths.pop_front()?;
        let mut requests = self.waiting.remove(&path)?;
        // Requests that have given up do not use their path's turn.
        while requests.len() > 1 && requests[0].is_closed() {
            requests.pop_front();
        }
        let next = requests.pop_front();
        if !requests.is_empty() {
            self.waiting.insert(path.clone(), requests);
            self.paths.push_back(path);
        }
        next
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Some(shared) = self.0.take() else { return };
        loop {
            let mut state = shared.lock();
            let Some(next) = state.pop() else {
                state.free += 1;
                return;
            };
            drop(state);
            match next.send(Permit(Some(shared.clone()))) {
                Ok(()) => return,
                // That request has given up. Empty its permit, or dropping that would pass it on a second time.
                Err(mut unused) => unused.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn turns_go_round_the_paths_and_a_request_that_gives_up_loses_none() {
        let semaphore = FairSemaphore::new(1);
        let permit = semaphore.acquire("/a").now_or_never().unwrap();
        let [a1, a2, a3, mut a4, b, c] = ["/a", "/a", "/a", "/a", "/b", "/c"].map(|path| {
            let mut request = Box::pin(semaphore.acquire(path));
            assert!((&mut request).now_or_never().is_none());
            request
        });
        drop((a1, b));
        drop(permit);
        drop(a2.now_or_never().unwrap());
        let permit = c.now_or_never().unwrap();
        assert!((&mut a4).now_or_never().is_none());

        // The next request gives up after the permit was sent to it.
        drop(permit);
        drop(a3);
        drop(a4.now_or_never().unwrap());
        let state = semaphore.0.lock();
        assert_eq!((state.free, state.waiting.len(), state.paths.len()), (1, 0, 0));
    }
}
