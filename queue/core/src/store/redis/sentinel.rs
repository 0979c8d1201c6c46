//! Asks one Sentinel about the primary, its replicas and the other Sentinels.

use std::collections::HashMap;

use redis::aio::MultiplexedConnection;
use redis::{ErrorKind, RedisError, RedisResult};

use super::dial::Host;
use super::errors::{config_error, describe, is_denial, is_disabled, outage};
use super::seed_reply::{Promotable, SeedReply};

/// Where Sentinel publishes that it has replaced a primary.
pub(super) const SWITCH_CHANNEL: &str = "+switch-master";
/// Sentinel promotes no replica that has been away for longer than this many times `down-after-milliseconds`.
const MAX_DOWNTIME_FACTOR: u64 = 10;

/// A replica or another Sentinel, as Sentinel lists it.
type Instance = HashMap<String, String>;

/// Asks a Sentinel about `master`. Gives None if it does not watch that primary.
pub(super) async fn ask(sentinel: &mut MultiplexedConnection, master: &str) -> RedisResult<Option<SeedReply>> {
    let command = |name: &str| redis::cmd("SENTINEL").arg(name).arg(master).clone();
    let Some(primary) = command("GET-MASTER-ADDR-BY-NAME").query_async(sentinel).await? else { return Ok(None) };
    let mut list = async |name| match command(name).query_async::<Vec<Instance>>(sentinel).await {
        Err(error) if is_disabled(&error) => Ok(None),
        listed => listed.map(Some),
    };
    let (replicas, peers) = (list("REPLICAS").await?, list("SENTINELS").await?);
    let promotable = match (&replicas, &peers) {
        (Some(replicas), Some(peers)) => promotable(replicas, peers),
        _ => Promotable::Unknown(
            "Sentinel does not say whether it could promote one: \
             allow its user `+sentinel|replicas +sentinel|sentinels`"
                .into(),
        ),
    };
    Ok(Some(SeedReply { primary, promotable, peers: peers.iter().flatten().filter_map(host).collect() }))
}

/// Says which setting is at fault, since Sentinel's own errors read like those of the primary.
pub(super) fn explain(error: RedisError) -> RedisError {
    if is_denial(&error) {
        let hint = "Sentinel does not accept `sentinel_username` and `sentinel_password`";
        (ErrorKind::AuthenticationFailed, hint, describe(&error)).into()
    } else if error.to_string().contains("unknown command") {
        config_error("a host of the URL is not a Sentinel", "give Sentinel's port, or write redis://".into())
    } else {
        error
    }
}

pub(super) fn unknown_master(master: &str) -> RedisError {
    outage("cannot find the primary", format!("Sentinel knows no primary named {master:?}"))
}

fn promotable(replicas: &[Instance], peers: &[Instance]) -> Promotable {
    let reachable = 1 + peers.iter().filter(|peer| !has_flag(peer, "s_down")).count();
    if replicas.iter().any(may_be_promoted) {
        Promotable::Some
    } else if replicas.is_empty() || 2 * reachable > peers.len() + 1 {
        Promotable::None
    } else {
        // The replicas that are down from here may be up on the other side of a partition.
        Promotable::Unknown("Sentinel is cut off from most of the others, which may have promoted one".into())
    }
}

fn may_be_promoted(replica: &Instance) -> bool {
    let number = |field: &str| replica.get(field).and_then(|value| value.parse::<u64>().ok());
    // The primary that a failover has replaced is listed as a replica, though it has never been seen as one.
    let has_replicated = replica.get("master-host").is_some_and(|host| host != "?");
    let left_lately =
        number("s-down-time") <= number("down-after-milliseconds").map(|after| after * MAX_DOWNTIME_FACTOR);
    number("slave-priority") != Some(0) && (!has_flag(replica, "s_down") || has_replicated && left_lately)
}

fn has_flag(instance: &Instance, flag: &str) -> bool {
    instance.get("flags").is_some_and(|flags| flags.split(',').any(|other| other == flag))
}

fn host(instance: &Instance) -> Option<Host> {
    Some((instance.get("ip")?.clone(), instance.get("port")?.parse().ok()?))
}
