//! One connection to the shard's server, made again after any sign that it is broken or misplaced.

use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult, Value};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::cluster::redirection;
use super::errors::{classify, describe, is_disabled, outage};
use super::health::{Health, Info, Policy};
use super::scripts::Script;
use super::seed_reply::Promotable;
use super::topology::{Finder, Route};
use crate::{Error, Result};

/// How long a request may take, connecting included.
pub(super) const DEADLINE: Duration = Duration::from_secs(5);
/// The delay before a command that the server did not run is sent again.
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// How long a reading of the server's settings and replicas is reused.
const MAX_HEALTH_AGE: Duration = Duration::from_secs(1);

pub(super) struct Link {
    finder: Arc<Finder>,
    /// The store's URL without its password.
    name: String,
    policy: Policy,
    session: Mutex<Option<Arc<Session>>>,
}

/// A connection, with what is known of its server. None of that carries over to the next connection, which may reach
/// another server.
struct Session {
    connection: MultiplexedConnection,
    route: Option<Route>,
    health: Mutex<Option<(Instant, Arc<Health>)>>,
}

/// Why a request failed.
pub(super) enum Failure {
    Redis(RedisError),
    /// The request was not sent, since the server might lose the write.
    Unsafe(String),
    /// The request was not sent, since the server might lose the write until its replica is back. The caller may try
    /// again.
    NoReplica(String),
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        Self::Redis(error)
    }
}

impl Failure {
    /// Why a write may not be sent to a server in this state, if it may not.
    pub fn of_write(health: &Health, adds_jobs: bool) -> Option<Self> {
        match health.job_refusal.clone().filter(|_| adds_jobs) {
            Some(why) if health.awaits_replica => Some(Self::NoReplica(why)),
            why => why.or_else(|| health.write_refusal.clone()).map(Self::Unsafe),
        }
    }

    /// The queue whose staged follow-ups kept the script from running, if that is why it failed.
    pub fn staged_queue(&self) -> Option<&str> {
        let Self::Redis(error) = self else { return None };
        error.detail().filter(|_| error.code() == Some("STAGED"))?.strip_suffix('.')
    }
}

impl Link {
    pub fn new(finder: Arc<Finder>, name: String, policy: Policy) -> Self {
        Self { finder, name, policy, session: Mutex::default() }
    }

    /// Sends `command`, which runs `script` if there is one, and waits for replicas if that writes.
    pub async fn send<T: FromRedisValue>(
        &self,
        command: &Cmd,
        script: Option<&Script>,
        timeout: Duration,
    ) -> Result<T> {
        self.decode(self.try_send(command, script, timeout).await)
    }

    /// Sends as [`send`](Self::send) does, but gives the raw result, so that the caller can inspect a failure before it
    /// calls [`decode`](Self::decode).
    pub async fn try_send(&self, command: &Cmd, script: Option<&Script>, timeout: Duration) -> Result<Value, Failure> {
        self.with_session(timeout, |session| async move {
            match script {
                Some(script) => self.run(&session, command, script, timeout).await,
                None => Ok(self.read(&session, command).await?),
            }
        })
        .await
    }

    /// Sends a command that adds jobs and is no script.
    #[cfg(feature = "list")]
    pub async fn send_jobs(&self, command: &Cmd, timeout: Duration) -> Result<()> {
        let sent = self.with_session(timeout, |session| async move {
            let (health, mut connection) = (self.health_of(&session).await?, session.connection.clone());
            Failure::of_write(&health, true).map_or(Ok(()), Err)?;
            command.exec_async(&mut connection).await?;
            Ok(wait_for_replicas(&mut connection, &health, timeout).await?)
        });
        sent.await.map_err(|failure| self.explain(failure))
    }

    /// Sends a command that takes messages for a feeder. It refuses no server, but waits for the replicas if it has
    /// taken any message.
    #[cfg(feature = "list")]
    pub async fn take_messages(&self, command: &Cmd, timeout: Duration) -> Result<Value, Failure> {
        self.with_session(timeout, |session| async move {
            let (health, mut connection) = (self.health_of(&session).await?, session.connection.clone());
            let taken: Value = command.query_async(&mut connection).await?;
            if health.write_refusal.is_none() && taken.as_sequence().is_some_and(|messages| !messages.is_empty()) {
                wait_for_replicas(&mut connection, &health, timeout).await?;
            }
            Ok(taken)
        })
        .await
    }

    pub fn decode<T: FromRedisValue>(&self, reply: Result<Value, Failure>) -> Result<T> {
        T::from_redis_value(reply.map_err(|failure| self.explain(failure))?)
            .map_err(|_| Error::Unreadable(format!("{}: a reply is not what Thallo stores there", self.name)))
    }

    pub fn explain(&self, failure: Failure) -> Error {
        match failure {
            Failure::Redis(error) => classify(&self.name, self.finder.is_cluster(), &error),
            Failure::Unsafe(why) => Error::Refused(format!("{}: {why}", self.name)),
            Failure::NoReplica(why) => Error::Unavailable(format!("{}: {why}", self.name)),
        }
    }

    /// Why Sentinel or Cluster cannot say whether a replica could be promoted. None if it can, or if `min_replicas`
    /// makes the answer irrelevant.
    pub async fn why_promotable_is_unknown(&self) -> Option<String> {
        let session = self.session.lock().await.clone().filter(|_| self.policy.min_replicas.is_none())?;
        let Promotable::Unknown(why) = self.finder.promotable(session.route.as_ref()?).await else { return None };
        Some(why)
    }

    /// The server's health, read at most [`MAX_HEALTH_AGE`] ago.
    pub async fn health(&self, timeout: Duration) -> Result<Arc<Health>> {
        let health = self.with_session(timeout, |session| async move { Ok(self.health_of(&session).await?) });
        health.await.map_err(|failure| self.explain(failure))
    }

    /// The last reading of the server's health, however old. It asks the server nothing.
    pub async fn last_health(&self) -> Option<Arc<Health>> {
        let session = self.session.lock().await.clone()?;
        session.health.lock().await.as_ref().map(|(_, health)| health.clone())
    }

    /// Has the next write look at the server anew.
    pub async fn forget_health(&self) {
        let session = self.session.lock().await.clone();
        if let Some(session) = session {
            *session.health.lock().await = None;
        }
    }

    /// Does `work` on the current session. It retries while the error is transient and there is time left.
    async fn with_session<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        timeout: Duration,
        work: impl Fn(Arc<Session>) -> F,
    ) -> Result<T, Failure> {
        let deadline = Instant::now() + timeout;
        loop {
            let mut used = None;
            let attempt = async {
                let session = used.insert(self.session().await?);
                tokio::select! {
                    biased;
                    () = self.finder.moved_from(session.route.as_ref()) => {
                        Err(outage("no reply", "another server has become the primary".into()).into())
                    }
                    done = work(session.clone()) => done,
                }
            };
            let error = match tokio::time::timeout_at(deadline, attempt).await {
                Ok(Err(Failure::Redis(error))) => error,
                Ok(settled) => return settled,
                Err(_) => outage("no reply", format!("waited {timeout:.1?}")),
            };
            if let Some(session) = used {
                self.drop_after_outage(&session, &error).await;
            }
            if !self.is_transient(&error) || Instant::now() + 2 * RETRY_DELAY >= deadline {
                return Err(error.into());
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    /// Whether the command did not run, but soon can: its slot is migrating, or its server is starting or being
    /// replaced.
    fn is_transient(&self, error: &RedisError) -> bool {
        match error.code() {
            Some("MOVED" | "ASK" | "TRYAGAIN" | "CLUSTERDOWN") => self.finder.is_cluster(),
            Some("READONLY") => self.finder.has_seeds(),
            code => code == Some("LOADING"),
        }
    }

    /// Drops the session after an outage, so that the primary is looked for anew. `ASK` and `TRYAGAIN` keep it, since a
    /// slot that is migrating has not moved yet.
    async fn drop_after_outage(&self, session: &Arc<Session>, error: &RedisError) {
        let is_outage = matches!(classify(&self.name, self.finder.is_cluster(), error), Error::Unavailable(_));
        if !is_outage || matches!(error.code(), Some("ASK" | "TRYAGAIN")) {
            return;
        }
        let dropped = self.session.lock().await.take_if(|current| Arc::ptr_eq(current, session));
        let Some(route) = dropped.as_ref().and_then(|session| session.route.as_ref()) else { return };
        match redirection(error, &route.primary).filter(|_| error.code() == Some("MOVED")) {
            Some(owner) => self.finder.prefer_seed(owner),
            None if self.finder.has_moved_from(Some(route)) => {}
            None => self.finder.demote_seed(route),
        }
    }

    async fn session(&self) -> RedisResult<Arc<Session>> {
        let mut current = self.session.lock().await;
        current.take_if(|session| self.finder.has_moved_from(session.route.as_ref()));
        if let Some(session) = &*current {
            return Ok(session.clone());
        }
        let (connection, route) = self.finder.connect().await?;
        Ok(current.insert(Arc::new(Session { connection, route, health: Mutex::default() })).clone())
    }

    /// Sends a read of one key, and follows an `ASK` to the new owner while the key's slot migrates.
    async fn read(&self, session: &Session, command: &Cmd) -> RedisResult<Value> {
        let error = match command.query_async(&mut session.connection.clone()).await {
            Err(error) if error.code() == Some("ASK") => error,
            reply => return reply,
        };
        let Some(target) = session.route.as_ref().and_then(|route| redirection(&error, &route.primary)) else {
            return Err(error);
        };
        let redirected = async {
            let mut connection = self.finder.connect_to(&target).await?;
            redis::cmd("ASKING").exec_async(&mut connection).await?;
            command.query_async(&mut connection).await
        };
        // If that fails, as it does for a user without `ASKING`, the read waits for the migration's end.
        redirected.await.or(Err(error))
    }

    /// Runs a script, and waits for replicas if it writes. It follows no `ASK`: some of a script's keys never exist, so
    /// no node runs it while the slot migrates.
    async fn run(
        &self,
        session: &Session,
        command: &Cmd,
        script: &Script,
        timeout: Duration,
    ) -> Result<Value, Failure> {
        let health = if script.writes() { self.health_of(session).await? } else { Arc::default() };
        Failure::of_write(&health, script.accepts_jobs()).map_or(Ok(()), Err)?;
        let mut connection = session.connection.clone();
        let mut reply = command.query_async::<Value>(&mut connection).await;
        if reply.as_ref().is_err_and(|error| error.code() == Some("NOSCRIPT")) {
            redis::cmd("SCRIPT").arg("LOAD").arg(&script.source).exec_async(&mut connection).await?;
            reply = command.query_async(&mut connection).await;
        }
        let reply = reply?;
        wait_for_replicas(&mut connection, &health, timeout).await?;
        Ok(reply)
    }

    async fn health_of(&self, session: &Session) -> RedisResult<Arc<Health>> {
        let mut cached = session.health.lock().await;
        if let Some((_, health)) = cached.as_ref().filter(|(read, _)| read.elapsed() < MAX_HEALTH_AGE) {
            return Ok(health.clone());
        }
        let mut connection = session.connection.clone();
        let info = Info::read(&mut connection).await?;
        let promotable = match &session.route {
            Some(route) if self.policy.min_replicas.is_none() && info.online_replicas() == 0 => {
                Some(self.finder.promotable(route).await)
            }
            _ => None,
        };
        let mut health = Health::judge(self.policy, &info, promotable);
        // `WAIT` is tried before any write, so that a refusal still means that nothing has changed.
        if health.wait_for > 0 {
            match redis::cmd("WAIT").arg(0).arg(1).exec_async(&mut connection).await {
                // A primary that has just been demoted says that a replica cannot wait.
                Err(error) if is_disabled(&error) && !error.to_string().contains("replica") => {
                    health.without_wait(self.policy, &info, session.route.is_some(), &describe(&error));
                }
                reply => reply?,
            }
        }
        Ok(cached.insert((Instant::now(), Arc::new(health))).1.clone())
    }
}

/// Waits until as many replicas as `health` asks for have the connection's writes.
async fn wait_for_replicas(
    connection: &mut MultiplexedConnection,
    health: &Health,
    timeout: Duration,
) -> RedisResult<()> {
    if health.wait_for > 0 {
        let wait = crate::time::millis((timeout / 2).min(Duration::from_secs(1))).max(1);
        let copies: u32 = redis::cmd("WAIT").arg(health.wait_for).arg(wait).query_async(connection).await?;
        if copies < health.wait_for {
            return Err(outage("too few replicas", format!("{copies} have the write, and {}", health.wait_reason)));
        }
    }
    Ok(())
}
