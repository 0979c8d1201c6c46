//! Finds the server that holds a shard now: the one named, Sentinel's primary, or the slot's owner.
//!
//! A Sentinel, or a node of a Redis Cluster, that can be asked where the primary is, is called a seed here.
//! The URL gives the first seeds, and each answer names the others.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::aio::MultiplexedConnection;
use redis::{Client, ConnectionAddr, ErrorKind, InfoDict, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::dial::{CONNECT_TIMEOUT, Dialer, Host, connect};
use super::errors::{describe, is_denial, is_disabled, outage};
use super::seed_reply::{Promotable, SeedReply};
use super::{cluster, sentinel};
use crate::Result;
use crate::config::{Login, Servers, StoreConfig, Topology};

/// How long a seed has to answer before the next one is asked too.
const HEDGE_DELAY: Duration = Duration::from_millis(300);
/// How often Sentinel is asked whether the primary has changed.
const SENTINEL_POLL_PERIOD: Duration = Duration::from_secs(1);
/// The most seeds that one connection attempt asks, when the primary that each names does not serve.
const MAX_SEEDS_TRIED: usize = 3;

static PRIMARIES: Mutex<BTreeSet<Host>> = Mutex::new(BTreeSet::new());

/// Each server that Sentinel or a Cluster has named to this process as a store's primary. A URL need not name those.
pub fn primaries() -> BTreeSet<(String, u16)> {
    PRIMARIES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// A primary, and the seed that named it.
#[derive(Clone)]
pub(super) struct Route {
    pub primary: Host,
    seed: Host,
}

pub(super) struct Finder {
    servers: Servers,
    sentinel_login: Login,
    dialer: Dialer,
    /// A key of the shard.
    key: String,
    /// The runtime that drives every connection, so that a caller's busy runtime cannot stall the other callers.
    runtime: Handle,
    state: Mutex<State>,
    primary: watch::Sender<Option<Host>>,
}

struct State {
    /// The seeds, in the order in which they are asked. The last one that answered is first.
    seeds: Vec<Host>,
    /// The connection to the last seed that answered.
    connection: Option<(Host, MultiplexedConnection)>,
    latest: Option<(Instant, SeedReply)>,
}

impl Finder {
    pub fn new(config: &StoreConfig, servers: Servers, key: String) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            state: Mutex::new(State { seeds: servers.hosts.clone(), connection: None, latest: None }),
            dialer: Dialer::new(servers.tls, config.tls.as_ref())?,
            servers,
            sentinel_login: config.sentinel_login(),
            key,
            runtime: Handle::current(),
            primary: watch::Sender::new(None),
        }))
    }

    /// Whether the shard has been found on another server than that of `route`, whose connections must then be dropped.
    pub fn has_moved_from(&self, route: Option<&Route>) -> bool {
        route.is_some_and(|route| self.primary.borrow().as_ref() != Some(&route.primary))
    }

    /// Waits until the shard is found on another server than that of `route`.
    pub async fn moved_from(&self, route: Option<&Route>) {
        let Some(route) = route else { return std::future::pending().await };
        // This fails only if the sender is dropped, and `self` owns it.
        let _ = self.primary.subscribe().wait_for(|primary| primary.as_ref() != Some(&route.primary)).await;
    }

    pub fn is_cluster(&self) -> bool {
        self.servers.topology == Topology::Cluster
    }

    /// Whether Sentinel or the cluster says which server is the primary.
    pub fn has_seeds(&self) -> bool {
        matches!(self.servers.topology, Topology::Sentinel { .. } | Topology::Cluster)
    }

    /// A client for the server that holds the shard. There is a route if a seed was asked for it.
    pub async fn client(self: &Arc<Self>) -> RedisResult<(Client, Option<Route>)> {
        let (address, route) = match &self.servers.topology {
            Topology::Socket(path) => (ConnectionAddr::Unix(path.clone()), None),
            Topology::Single => (self.dialer.address(&self.servers.hosts[0]), None),
            Topology::Sentinel { .. } | Topology::Cluster => {
                let (seed, SeedReply { primary, .. }) = self.locate().await?;
                PRIMARIES.lock().unwrap_or_else(PoisonError::into_inner).insert(primary.clone());
                (self.dialer.address(&primary), Some(Route { primary, seed }))
            }
        };
        Ok((self.dialer.client(address, &self.servers.login, self.servers.db)?, route))
    }

    /// Connects to the server that holds the shard. A seed may be out of date, so the server that it names is checked
    /// to be a primary.
    pub async fn connect(self: &Arc<Self>) -> RedisResult<(MultiplexedConnection, Option<Route>)> {
        let mut seeds_tried = 0;
        loop {
            let (client, route) = self.client().await?;
            match (self.open(client, route.is_some()).await, route) {
                (Ok(connection), route) => return Ok((connection, route)),
                (Err(error), None) => return Err(error),
                (Err(error), Some(route)) => {
                    self.demote_seed(&route);
                    seeds_tried += 1;
                    if is_denial(&error) || seeds_tried >= MAX_SEEDS_TRIED.min(self.state().seeds.len()) {
                        return Err(error);
                    }
                }
            }
        }
    }

    /// Connects to the node of a Redis Cluster that a redirection names.
    pub async fn connect_to(&self, node: &Host) -> RedisResult<MultiplexedConnection> {
        let client = self.dialer.client(self.dialer.address(node), &self.servers.login, self.servers.db)?;
        connect(&client, Some(CONNECT_TIMEOUT)).await
    }

    /// Moves the seed that gave `route` to the end of the list. That route has failed, so the seed may be cut off
    /// together with its primary.
    pub fn demote_seed(&self, route: &Route) {
        self.state().seeds.sort_by_key(|seed| *seed == route.seed);
    }

    /// Moves `node` to the front of the seeds, since the slot has moved there and the other nodes may not know yet.
    pub fn prefer_seed(&self, node: Host) {
        let seeds = &mut self.state().seeds;
        seeds.retain(|seed| *seed != node);
        seeds.insert(0, node);
    }

    /// Whether a replica could replace the primary of `route`.
    pub async fn promotable(self: &Arc<Self>, route: &Route) -> Promotable {
        let latest = self.state().latest.clone().filter(|(asked, _)| asked.elapsed() < 2 * SENTINEL_POLL_PERIOD);
        let answer = match latest {
            Some((_, answer)) => Ok(answer),
            None => self.locate().await.map(|(_, answer)| answer),
        };
        match answer {
            Ok(answer) if answer.primary == route.primary => answer.promotable,
            Ok(_) => Promotable::Unknown("another server has been promoted".into()),
            Err(error) => Promotable::Unknown(describe(&error)),
        }
    }

    /// Keeps asking Sentinel for the primary, to notice a failover. Waiting for an error would be too late, since a
    /// deposed primary takes writes until Sentinel reaches it.
    pub async fn follow_sentinel(self: Arc<Self>) {
        let Topology::Sentinel { .. } = self.servers.topology else { return };
        let switched = Notify::new();
        let poll = async {
            loop {
                let _ = timeout(SENTINEL_POLL_PERIOD, switched.notified()).await;
                // An error is ignored here. If it affects a request, that request reports it.
                let _ = self.locate().await;
            }
        };
        // Sentinel's messages only shorten the wait, so errors are ignored, and a user that may not subscribe does
        // without them.
        let listen = async {
            loop {
                sleep(SENTINEL_POLL_PERIOD).await;
                if self.relay_switches(&switched).await.is_err_and(|error| error.code() == Some("NOPERM")) {
                    return;
                }
            }
        };
        tokio::join!(poll, listen);
    }

    /// Listens to the first Sentinel, until that hangs up or another becomes the first.
    async fn relay_switches(&self, switched: &Notify) -> RedisResult<()> {
        let first = || self.state().seeds.first().cloned();
        let Some(seed) = first() else { return Ok(()) };
        let subscribe = async {
            let mut pubsub = self.seed_client(&seed)?.get_async_pubsub().await?;
            pubsub.subscribe(sentinel::SWITCH_CHANNEL).await.map(|()| pubsub.into_on_message())
        };
        let mut messages = timeout(CONNECT_TIMEOUT, subscribe).await.map_err(std::io::Error::from)??;
        while first().as_ref() == Some(&seed) {
            match timeout(SENTINEL_POLL_PERIOD, messages.next()).await {
                Ok(Some(_)) => switched.notify_one(),
                Ok(None) => break,
                Err(_quiet) => {}
            }
        }
        Ok(())
    }

    async fn open(&self, client: Client, must_be_primary: bool) -> RedisResult<MultiplexedConnection> {
        let mut connection = self.on_own_runtime(async move { connect(&client, None).await }).await?;
        let greet = async {
            // A server that wants a password says so in reply to a short command. Sent a script with many keys first,
            // it would only hang up.
            match redis::cmd("PING").exec_async(&mut connection).await {
                Err(error) if error.code() != Some("NOPERM") => return Err(error),
                _ => {}
            }
            if must_be_primary && is_replica(&mut connection).await? {
                let kind = ErrorKind::Server(ServerErrorKind::ReadOnly);
                return Err(RedisError::from((kind, "the server that is named as the primary is a replica")));
            }
            Ok(())
        };
        timeout(CONNECT_TIMEOUT, greet).await.map_err(std::io::Error::from)??;
        Ok(connection)
    }

    /// Asks the seeds where the primary is. Gives the first reply, and the seed that gave it.
    async fn locate(self: &Arc<Self>) -> RedisResult<(Host, SeedReply)> {
        let finder = self.clone();
        self.on_own_runtime(async move { finder.ask_in_turn().await }).await
    }

    /// Runs `work` on the runtime that drives the connections. If the caller gives up, the task still ends by itself,
    /// since each of its steps has a deadline.
    async fn on_own_runtime<T: Send + 'static>(
        &self,
        work: impl Future<Output = RedisResult<T>> + Send + 'static,
    ) -> RedisResult<T> {
        self.runtime.spawn(work).await.map_err(std::io::Error::other)?
    }

    async fn ask_in_turn(&self) -> RedisResult<(Host, SeedReply)> {
        let mut unasked = self.state().seeds.clone().into_iter();
        let (mut asking, mut failures) = (FuturesUnordered::new(), Vec::new());
        loop {
            asking.extend(unasked.next().map(|seed| async move { (self.ask(&seed).await, seed) }));
            match timeout(HEDGE_DELAY, asking.next()).await {
                Ok(Some((Ok((connection, Some(answer))), seed))) => {
                    self.record(&seed, connection, &answer);
                    return Ok((seed, answer));
                }
                Ok(Some((unanswered, seed))) if self.servers.hosts.contains(&seed) => failures.push(unanswered.err()),
                Ok(None) => return Err(self.most_useful_error(failures)),
                // A failure of a seed that the URL does not name says nothing about the configuration, so it is not
                // kept. After a timeout the next seed is asked too.
                Ok(Some(_)) | Err(_) => {}
            }
        }
    }

    /// Asks one seed, over the kept connection if that still works. A Sentinel that does not watch this primary gives
    /// None.
    async fn ask(&self, seed: &Host) -> RedisResult<(MultiplexedConnection, Option<SeedReply>)> {
        let ask = async |mut connection| {
            let answer = match &self.servers.topology {
                Topology::Sentinel { master } => sentinel::ask(&mut connection, master).await?,
                _ => Some(cluster::ask(&mut connection, seed, &self.key).await?),
            };
            Ok((connection, answer))
        };
        let kept = self.state().connection.clone().filter(|(host, _)| host == seed);
        if let Some((_, connection)) = kept {
            match ask(connection).await {
                Ok(answered) => return Ok(answered),
                Err(_closed) => self.state().connection = None,
            }
        }
        let answered = async { ask(connect(&self.seed_client(seed)?, Some(CONNECT_TIMEOUT)).await?).await };
        answered.await.map_err(if self.is_cluster() { cluster::explain } else { sentinel::explain })
    }

    /// Puts `seed` first, and the seeds that it names last. Those that neither it nor the URL names are forgotten.
    fn record(&self, seed: &Host, connection: MultiplexedConnection, answer: &SeedReply) {
        let mut state = self.state();
        let mut seeds = vec![seed.clone()];
        let still_named = state.seeds.iter().filter(|it| self.servers.hosts.contains(it) || answer.peers.contains(it));
        for other in still_named.chain(&answer.peers) {
            if !seeds.contains(other) {
                seeds.push(other.clone());
            }
        }
        let (connection, latest) = (Some((seed.clone(), connection)), Some((Instant::now(), answer.clone())));
        *state = State { seeds, connection, latest };
        let primary = Some(answer.primary.clone());
        self.primary.send_if_modified(|known| std::mem::replace(known, primary.clone()) != primary);
    }

    /// Picks the failure to report: a wrong setting says more than a seed that is down. `None` stands for a Sentinel
    /// that does not know the name.
    fn most_useful_error(&self, failures: Vec<Option<RedisError>>) -> RedisError {
        let name_is_unknown = failures.iter().any(Option::is_none);
        let is_setting = |error: &RedisError| is_denial(error) || error.kind() == ErrorKind::InvalidClientConfig;
        let error =
            failures.into_iter().flatten().min_by_key(|error| (!is_setting(error), error.is_connection_refusal()));
        match (&self.servers.topology, error) {
            (_, Some(error)) if is_setting(&error) => error,
            (Topology::Sentinel { master }, _) if name_is_unknown => sentinel::unknown_master(master),
            (Topology::Sentinel { .. }, Some(error)) => outage("no Sentinel can be reached", describe(&error)),
            (_, error) => outage("no node of the cluster names a primary", error.iter().map(describe).collect()),
        }
    }

    fn seed_client(&self, seed: &Host) -> RedisResult<Client> {
        let login = if self.is_cluster() { &self.servers.login } else { &self.sentinel_login };
        self.dialer.client(self.dialer.address(seed), login, 0)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Asks a server for its role by `INFO`, which the store's user has anyway, or else by `ROLE`. If both are denied, the
/// server counts as a primary, since a replica would still refuse writes.
async fn is_replica(server: &mut MultiplexedConnection) -> RedisResult<bool> {
    let role = match redis::cmd("INFO").arg("replication").query_async::<InfoDict>(server).await {
        Err(error) if is_disabled(&error) => {
            let reply = redis::cmd("ROLE").query_async::<Vec<Value>>(server).await;
            reply.map(|reply| reply.first().and_then(|role| redis::from_redis_value_ref(role).ok()))
        }
        info => info.map(|info| info.get::<String>("role")),
    };
    match role {
        Err(error) if is_disabled(&error) => Ok(false),
        role => Ok(role?.is_some_and(|role| role != "master")),
    }
}

/// A connection to the server that holds `key`, for data that is not a store's.
#[cfg(feature = "list")]
pub(crate) async fn connect_for_key(
    config: &StoreConfig,
    servers: Servers,
    key: String,
) -> Result<RedisResult<MultiplexedConnection>> {
    Ok(Finder::new(config, servers, key)?.connect().await.map(|(connection, _)| connection))
}
