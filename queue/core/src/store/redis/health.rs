//! Whether a server keeps the jobs that it accepts, and how many replicas each write must reach.

use redis::aio::MultiplexedConnection;
use redis::{InfoDict, RedisResult};

use super::errors::{describe, is_disabled};
use super::seed_reply::Promotable;

/// From this share of `maxmemory` on, finished jobs are deleted early.
const NEARLY_FULL_SHARE: f64 = 0.9;

/// What the store's configuration asks for.
#[derive(Clone, Copy)]
pub(super) struct Policy {
    pub min_replicas: Option<u32>,
    pub allow_data_loss: bool,
}

/// One server as it was a moment ago, judged by a [`Policy`].
#[derive(Default)]
pub(super) struct Health {
    /// How many replicas must have a write before it counts.
    pub wait_for: u32,
    /// Why that many are needed. It goes into the error when fewer have a write.
    pub wait_reason: String,
    /// Why nothing may be written.
    pub write_refusal: Option<String>,
    /// Why no job may be accepted.
    pub job_refusal: Option<String>,
    /// Jobs are refused only because a replica is missing that was there a while ago, and so may be back soon.
    pub awaits_replica: bool,
    pub warnings: Vec<String>,
    pub is_nearly_full: bool,
}

/// The reply to `INFO`, or why the server refused it. Hosted servers allow `INFO` even where they disable `CONFIG`.
pub(super) struct Info(Result<InfoDict, String>);

impl Info {
    pub async fn read(server: &mut MultiplexedConnection) -> RedisResult<Self> {
        match redis::cmd("INFO").arg(("memory", "persistence", "replication")).query_async(server).await {
            Err(error) if is_disabled(&error) => Ok(Self(Err(describe(&error)))),
            info => Ok(Self(Ok(info?))),
        }
    }

    /// How many replicas are online. One that is still loading its first copy confirms no write, and is not counted.
    pub fn online_replicas(&self) -> u32 {
        let states =
            (0..self.get("connected_slaves").unwrap_or(0u32)).map(|n| self.get::<String>(&format!("slave{n}")));
        // A hosted server may count its replicas and not describe them.
        states.map(|state| u32::from(state.is_none_or(|state| state.contains("state=online")))).sum()
    }

    fn get<T: redis::FromRedisValue>(&self, field: &str) -> Option<T> {
        self.0.as_ref().ok()?.get(field)
    }

    fn is_replica(&self) -> bool {
        self.get::<String>("role").is_some_and(|role| role != "master")
    }

    fn has_append_only_file(&self) -> bool {
        self.get("aof_enabled") == Some(1)
    }

    fn is_nearly_full(&self) -> bool {
        let bytes = |field| self.get::<f64>(field).unwrap_or(0.0);
        let limit = bytes("maxmemory");
        limit > 0.0 && bytes("used_memory") - bytes("mem_not_counted_for_evict") >= NEARLY_FULL_SHARE * limit
    }

    /// The ways in which the server would lose jobs, each with its remedy.
    fn losses(&self, has_replica: bool) -> Vec<String> {
        if let Err(why) = &self.0 {
            return vec![format!(
                "Redis refuses INFO ({why}), so it may evict or keep nothing: allow its user `+info`"
            )];
        }
        let mut losses = Vec::new();
        match self.get::<String>("maxmemory_policy") {
            // Such a policy evicts only keys that expire, and no job is in one.
            Some(policy) if policy == "noeviction" || policy.starts_with("volatile-") => {}
            Some(policy) => losses.push(format!(
                "Redis has `maxmemory-policy {policy}`, so it would lose jobs when it is full: set that to `noeviction`"
            )),
            None => losses.push("Redis does not show its `maxmemory-policy`: make sure that it is `noeviction`".into()),
        }
        if !self.has_append_only_file() && !has_replica {
            let remedy = "set `appendonly yes`, or add a replica";
            losses
                .push(format!("Redis has `appendonly no` and no replica, so it would lose jobs in a crash: {remedy}"));
        }
        losses
    }
}

impl Health {
    /// Judges a server by `policy`. `promotable` is given under Sentinel or Cluster, unless a replica is online or
    /// `min_replicas` is set.
    pub fn judge(policy: Policy, info: &Info, promotable: Option<Promotable>) -> Self {
        let mut health = Self { is_nearly_full: info.is_nearly_full(), ..Self::default() };
        if info.is_replica() {
            health.warnings.push("this Redis is a replica, so no job is accepted or run until it is promoted".into());
            return health;
        }
        let online = info.online_replicas();
        (health.wait_for, health.wait_reason) = match (policy.min_replicas, promotable) {
            (Some(count), _) => (count, format!("`min_replicas` is {count}")),
            (None, Some(Promotable::Unknown(why))) => (1, format!("a write needs a replica while {why}")),
            (None, Some(Promotable::Some)) => (1, "a write needs a replica while one could be promoted".into()),
            (None, _) if online > 0 => (1, "a write needs a replica while one could be promoted".into()),
            (None, _) if !info.has_append_only_file() && info.get("connected_slaves") > Some(0) => {
                (1, "a write needs the replica that is still loading its copy".into())
            }
            (None, Some(Promotable::None)) => {
                health.warnings.push("no replica could be promoted, so jobs are kept on the primary alone".into());
                (0, String::new())
            }
            (None, None) => (0, String::new()),
        };
        if online < health.wait_for {
            let reason = &health.wait_reason;
            health.warnings.push(format!("no job is accepted or run, since Redis has {online} replicas and {reason}"));
        }

        let losses = info.losses(online > 0 || health.wait_for > 0);
        if policy.allow_data_loss {
            health.warnings.extend(losses);
        } else if !losses.is_empty() {
            // An active backlog shows that there was a replica lately: Redis keeps it from the first replica on, and
            // for an hour after the last.
            health.awaits_replica = info.losses(true).is_empty() && info.get("repl_backlog_active") == Some(1);
            health.job_refusal = Some(format!(
                "{}. To accept such losses, set `allow_data_loss = true` in the table that has its `url`, \
                or add `?allow_data_loss=true` to its URL",
                losses.join("; ")
            ));
        }
        if !info.has_append_only_file() && online > 0 {
            let risk =
                "Redis has `appendonly no`, so if it restarts before it is replaced, its replicas are emptied too";
            health.warnings.push(risk.into());
        }
        if let Some(policy) = info.get::<String>("maxmemory_policy").filter(|policy| policy.starts_with("volatile-")) {
            health.warnings.push(format!(
                "Redis has `maxmemory-policy {policy}`, so when it is full it forgets which enqueues it has answered, \
                and a job that is sent again may run again: set that to `noeviction`"
            ));
        }
        health
    }

    /// Adjusts the judgement for a server that refuses `WAIT`. `is_managed` says that Sentinel or Cluster promotes
    /// replicas.
    pub fn without_wait(&mut self, policy: Policy, info: &Info, is_managed: bool, error: &str) {
        let problem = format!("Redis has replicas and refuses WAIT ({error}), so a failover would lose jobs");
        let remedy = "allow its user `+wait`, or set `min_replicas = 0` to accept that";
        // A single server with an append-only file only gets a warning, since its replica may well be one that is never
        // promoted.
        if is_managed || policy.min_replicas.is_some() || !info.has_append_only_file() {
            self.write_refusal = Some(format!("{problem}: {remedy}"));
        } else {
            self.wait_for = 0;
            self.warnings.push(format!("{problem}: {remedy}"));
        }
    }
}
