//! The shard that holds a running job, as its guest's imports reach it.

use std::sync::Arc;
use std::time::Duration;

use thallo_queue::cluster::MemberId;
use thallo_queue::job::Queue;
use thallo_queue::store::{self, Address, Store};
use tokio::runtime::Handle;

use super::turns::Turns;
use super::{Call, Error};

const PAUSE: Duration = Duration::from_millis(100);

/// One shard, for one pool.
pub struct Keeper {
    pub store: Arc<dyn Store>,
    pub turns: Turns,
    is_main: bool,
    /// The node's own threads. On a busy pool's, a request could sit on a connection that others wait for.
    runtime: Handle,
}

impl Keeper {
    pub fn new(store: Arc<dyn Store>, is_main: bool) -> Arc<Self> {
        Arc::new(Self { store, turns: Turns::default(), is_main, runtime: Handle::current() })
    }

    /// How other shards name this one, which holds `queue`.
    pub(super) fn address(&self, queue: &Queue) -> Address {
        Address((!self.is_main).then(|| queue.clone()))
    }
}

pub struct Custody {
    pub keeper: Arc<Keeper>,
    /// The lease under which the job is held.
    pub member: MemberId,
}

impl Call {
    /// Asks the job's store, again and again while it is away: an outage suspends a job, and does not fail it.
    pub(super) async fn ask<T, F>(&self, request: impl Fn(Arc<dyn Store>, &MemberId) -> F) -> Result<T, Error>
    where
        T: Default + Send + 'static,
        F: Future<Output = store::Result<T>> + Send + 'static,
    {
        let Some(Custody { keeper, member }) = &self.draft.custody else { return Ok(T::default()) };
        if self.draft.ahead {
            return Err(Error::Failed("the job ran ahead of its turn, and will run again".into()));
        }
        loop {
            let answer = keeper.runtime.spawn(request(keeper.store.clone(), member)).await;
            match answer.map_err(|error| Error::Failed(error.to_string()))? {
                Err(store::Error::Unavailable(_)) => tokio::time::sleep(PAUSE).await,
                answer => return answer.map_err(|error| Error::Failed(error.to_string())),
            }
            self.gate.passed().await;
        }
    }
}
