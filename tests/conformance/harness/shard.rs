//! A store of one test's own, as producers and operators see it.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use thallo_core::admin::Admin;
use thallo_core::cluster::MemberId;
use thallo_core::job::{Counts, Job, JobId, NewJob, Queue, State};
use thallo_core::shards::Shards;
use thallo_core::store::{Amendment, Enqueue, IfMissing, MAX_REQUEST_JOBS, Retention, Store};
use thallo_core::time::Timestamp;

use super::{DELETE, Node, eventually, ids, job, json, name};
#[cfg(feature = "postgres")]
use crate::postgres::PostgresServer;
use crate::redis_server::RedisServer;

/// Its helpers act on one queue; it derefs to the store for the rest.
#[derive(Clone)]
pub struct Shard {
    store: Arc<Store>,
    pub queue: Queue,
    /// None for a store in memory.
    url: Option<String>,
    /// The folder or the server, if it goes when the test ends.
    _home: Option<Arc<dyn Send + Sync>>,
}

impl Deref for Shard {
    type Target = Store;
    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

impl Shard {
    pub async fn memory() -> Self {
        Self::of(Store::in_memory(Arc::new(Timestamp::now)))
    }

    pub fn of(store: Arc<Store>) -> Self {
        Self { store, queue: Queue::default(), url: None, _home: None }
    }

    pub async fn sqlite() -> Self {
        let dir = TempDir::new().unwrap();
        let shard = Self::at(&format!("sqlite:{}", dir.path().join("thallo.db").display())).await;
        Self { _home: Some(Arc::new(dir)), ..shard }
    }

    pub async fn redis() -> Self {
        let server = RedisServer::start(&[]);
        let shard = Self::at(&server.url()).await;
        Self { _home: Some(Arc::new(server)), ..shard }
    }

    #[cfg(feature = "postgres")]
    pub async fn postgres() -> Self {
        let server = PostgresServer::start();
        let shard = Self::at(&server.url()).await;
        Self { _home: Some(Arc::new(server)), ..shard }
    }

    pub fn is_shared_by_processes(&self) -> bool {
        self.url.is_some()
    }

    pub fn admin(&self) -> Admin {
        Shards::with_main(
            self.store.clone(),
            self.url.as_deref().unwrap_or_default().into(),
            Vec::new(),
            IfMissing::Fail,
        )
        .into()
    }

    pub async fn at(url: &str) -> Self {
        let store = Store::open(&url.into(), IfMissing::Create).await.unwrap();
        Self { store, queue: Queue::default(), url: Some(url.into()), _home: None }
    }

    /// Opens a store of any format that this build knows.
    pub async fn migrated(url: &str) -> Self {
        let store = Store::open_lazily(&url.into(), IfMissing::Fail, Arc::new(Timestamp::now)).await.unwrap();
        store.migrate(|_| Ok(())).await.unwrap();
        Self::at(url).await
    }

    /// The same data on new connections, as another process sees it. A store in memory has only the one handle.
    pub async fn reopened(&self) -> Self {
        match &self.url {
            Some(url) => Self { store: Self::at(url).await.store, ..self.clone() },
            None => self.clone(),
        }
    }

    pub fn on(&self, queue: &str) -> Self {
        Self { queue: name(queue), ..self.clone() }
    }

    /// A member whose lease outlasts the test.
    pub async fn node(&self, name: &str) -> Node {
        Node::join(self, name, super::HOUR).await
    }

    pub fn request(&self, jobs: Vec<NewJob>) -> Enqueue {
        Enqueue::new(self.queue.clone(), jobs, self.now())
    }

    /// Enqueues jobs as of a moment ago, so that a `debounce` of zero has passed although `now` is only an estimate.
    /// Gives the duplicates.
    pub async fn debounce(&self, jobs: Vec<NewJob>) -> Vec<(usize, JobId)> {
        let request = Enqueue::new(self.queue.clone(), jobs, self.now() - Duration::from_millis(50));
        self.enqueue(&request).await.unwrap().duplicates
    }

    pub fn job(&self, id: &str, mut fields: Value) -> NewJob {
        fields["queue"] = json!(self.queue);
        job(id, fields)
    }

    pub async fn add(&self, list: &str) {
        self.add_with(list, json!({})).await;
    }

    pub async fn add_to_group(&self, group: &str, list: &str) {
        self.add_with(list, json!({"group": group})).await;
    }

    pub async fn add_with(&self, list: &str, fields: Value) {
        self.add_all(ids(list).iter().map(|id| self.job(id, fields.clone())).collect()).await;
    }

    pub async fn add_all(&self, jobs: Vec<NewJob>) {
        for some in jobs.chunks(MAX_REQUEST_JOBS) {
            assert!(self.enqueue(&self.request(some.to_vec())).await.unwrap().duplicates.is_empty());
        }
    }

    /// Leaves jobs due but not yet moved. `jobs` makes them for a time just ahead; if storing them
    /// takes longer than that, it is asked again for a later one.
    pub async fn add_overdue(&self, jobs: impl Fn(Timestamp) -> Vec<NewJob>) {
        let mut margin = Duration::from_millis(100);
        loop {
            let jobs = jobs(self.now() + margin);
            let ids: Vec<JobId> = jobs.iter().map(|job| job.id().clone()).collect();
            self.add_all(jobs).await;
            if self.count(State::Scheduled).await == ids.len() {
                break;
            }
            for some in ids.chunks(MAX_REQUEST_JOBS) {
                self.apply(&super::listed(some), DELETE).await;
            }
            margin *= 4;
        }
        let latest = self.store.list(&self.queue, State::Scheduled, None).await.unwrap().ids.remove(0);
        self.wait_until(self.get(&latest).await.at.unwrap()).await;
    }

    pub async fn wait_until(&self, time: Timestamp) {
        eventually("the store's clock passes a time", async || self.snapshot().await.unwrap().now > time).await;
    }

    pub async fn find(&self, id: &str) -> Option<Job> {
        self.load(&self.queue, &[name(id)]).await.unwrap().remove(0).map(|loaded| loaded.job)
    }

    pub async fn get(&self, id: &str) -> Job {
        self.find(id).await.unwrap_or_else(|| panic!("{id} is gone"))
    }

    /// Such as `"ready dead gone"`.
    pub async fn states(&self, list: &str) -> String {
        let loaded = self.load(&self.queue, &ids(list)).await.unwrap();
        describe(loaded.into_iter().map(|loaded| Some(loaded?.job.state)))
    }

    /// Gives the states in which the jobs were.
    pub async fn apply(&self, list: &str, amendment: Amendment) -> String {
        let amendments: Vec<_> = ids(list).into_iter().map(|id| (id, amendment.clone())).collect();
        describe(self.amend(&self.queue, &amendments).await.unwrap().into_iter().map(|amended| Some(amended?.was)))
    }

    async fn own_counts(&self) -> Counts {
        let all = self.counts().await.unwrap();
        all.into_iter().find(|(queue, _)| *queue == self.queue).map(|(_, counts)| counts).unwrap_or_default()
    }

    pub async fn count(&self, state: State) -> usize {
        self.own_counts().await[state] as usize
    }

    /// Such as `"2 ready, 1 dead"`.
    pub async fn census(&self) -> String {
        let counts = self.own_counts().await;
        let present = State::ALL.into_iter().filter(|&state| counts[state] > 0);
        present.map(|state| format!("{} {state}", counts[state])).collect::<Vec<_>>().join(", ")
    }

    /// The jobs in `state`, each once, in the order of a scan.
    pub async fn list(&self, state: State) -> Vec<JobId> {
        let (mut found, mut seen, mut cursor) = (Vec::new(), std::collections::HashSet::new(), None);
        loop {
            let page = self.store.list(&self.queue, state, cursor).await.unwrap();
            for some in page.ids.chunks(MAX_REQUEST_JOBS) {
                let jobs = self.load(&self.queue, some).await.unwrap().into_iter().flatten().map(|loaded| loaded.job);
                found.extend(jobs.filter(|job| job.state == state && seen.insert(job.id.clone())).map(|job| job.id));
            }
            let Some(next) = page.next else { return found };
            cursor = Some(next);
        }
    }

    /// As a heartbeat names a lease to revoke.
    pub async fn lease_of(&self, member: &MemberId) -> (MemberId, Timestamp) {
        (member.clone(), self.snapshot().await.unwrap().member(member).unwrap().expires.unwrap())
    }

    pub async fn trim_all(&self, keep: Retention) {
        while self.trim(&self.queue, keep, None).await.unwrap().has_more {}
    }
}

fn describe(states: impl IntoIterator<Item = Option<State>>) -> String {
    states.into_iter().map(|state| state.map_or("gone", State::name)).collect::<Vec<_>>().join(" ")
}
