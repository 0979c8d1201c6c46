//! Asks one node of a Redis Cluster who serves a key, and reads its redirections.

use redis::aio::MultiplexedConnection;
use redis::{RedisError, RedisResult, Value};

use super::dial::Host;
use super::errors::{config_error, is_disabled, outage};
use super::seed_reply::{Promotable, SeedReply};

/// The endpoint of a node that is to be known by its hostname, and has announced none.
const UNKNOWN_ENDPOINT: &str = "?";

/// Asks `node`, whose address is `asked`, which server owns the slot of `key`.
pub(super) async fn ask(node: &mut MultiplexedConnection, asked: &Host, key: &str) -> RedisResult<SeedReply> {
    let slot: i64 = redis::cmd("CLUSTER").arg("KEYSLOT").arg(key).query_async(node).await?;
    let ranges: Vec<Vec<Value>> = redis::cmd("CLUSTER").arg("SLOTS").query_async(node).await?;
    let (mut owner, mut peers) = (None, Vec::new());
    for range in &ranges {
        // A range lists its primary first.
        let [Value::Int(first), Value::Int(last), nodes @ ..] = &range[..] else { continue };
        if (first..=last).contains(&&slot) {
            // A replica that was reset or replaced stays listed, with the port 0.
            let has_replica = nodes.iter().skip(1).any(|it| endpoint(it, asked).is_some_and(|(_, port)| port != 0));
            let promotable = match nodes.first() {
                Some(primary) if !has_replica => unlisted_replicas(node, primary).await?,
                _ => Promotable::Some,
            };
            owner = nodes.first().and_then(|primary| endpoint(primary, asked)).zip(Some(promotable));
        }
        peers.extend(nodes.iter().filter_map(|node| endpoint(node, asked)));
    }
    let unserved = || outage("the cluster is not complete", format!("no node serves slot {slot}"));
    owner.map(|(primary, promotable)| SeedReply { primary, promotable, peers }).ok_or_else(unserved)
}

/// Looks in `CLUSTER NODES` for a replica that could be promoted. `CLUSTER SLOTS` leaves out a failed replica, but also
/// a healthy one whose offset this node has not heard yet, as after the node's restart.
async fn unlisted_replicas(node: &mut MultiplexedConnection, primary: &Value) -> RedisResult<Promotable> {
    let id = primary.as_sequence().and_then(|fields| redis::from_redis_value_ref::<String>(fields.get(2)?).ok());
    let nodes: String = match redis::cmd("CLUSTER").arg("NODES").query_async(node).await {
        Err(error) if is_disabled(&error) => {
            let why = "the cluster does not say whether it could promote one: allow its user `+cluster|nodes`";
            return Ok(Promotable::Unknown(why.into()));
        }
        nodes => nodes?,
    };
    let may_be_promoted = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, _, flags, primary, ..] => {
            Some(primary) == id.as_deref() && !flags.split(',').any(|flag| matches!(flag, "fail" | "noaddr"))
        }
        _ => false,
    };
    Ok(if nodes.lines().any(may_be_promoted) { Promotable::Some } else { Promotable::None })
}

pub(super) fn explain(error: RedisError) -> RedisError {
    if error.to_string().contains("cluster support disabled") {
        return config_error("this is not a Redis Cluster", "write redis://".into());
    }
    error
}

/// Where `MOVED` or `ASK` points, as in `MOVED 3999 10.0.0.7:6381`. `sender` gave that reply.
pub(super) fn redirection(error: &RedisError, sender: &Host) -> Option<Host> {
    let (_slot, endpoint) = error.detail()?.split_once(' ')?;
    let (host, port) = endpoint.rsplit_once(':').filter(|(host, _)| *host != UNKNOWN_ENDPOINT)?;
    Some((if host.is_empty() { &sender.0 } else { host }.into(), port.parse().ok()?))
}

/// The address of a node in the reply to `CLUSTER SLOTS`. A null or empty endpoint means the host that was asked.
fn endpoint(node: &Value, asked: &Host) -> Option<Host> {
    let [host, Value::Int(port), rest @ ..] = node.as_sequence()? else { return None };
    let text = |value: &Value| redis::from_redis_value_ref::<String>(value).ok();
    let host = match text(host).filter(|host| !host.is_empty()) {
        None => asked.0.clone(),
        // The node's IP address is in the map that follows its id.
        Some(host) if host == UNKNOWN_ENDPOINT => {
            text(rest.get(1)?.as_map_iter()?.find(|(name, _)| text(name).is_some_and(|name| name == "ip"))?.1)?
        }
        Some(host) => host,
    };
    Some((host, u16::try_from(*port).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirection_names_an_address_a_hostname_or_only_a_port() {
        for (reply, expected) in [
            ("MOVED 3999 10.0.0.7:6381", Some(("10.0.0.7", 6381))),
            ("ASK 3999 redis-2.internal:6381", Some(("redis-2.internal", 6381))),
            ("MOVED 3999 fd00::7:6381", Some(("fd00::7", 6381))),
            ("MOVED 3999 :6381", Some(("sender", 6381))),
            ("MOVED 3999 ?:6381", None),
        ] {
            let value = redis::parse_redis_value(format!("-{reply}\r\n").as_bytes());
            let error = value.and_then(Value::extract_error).unwrap_err();
            let expected = expected.map(|(host, port)| (host.to_owned(), port));
            assert_eq!(redirection(&error, &("sender".into(), 1)), expected, "{reply}");
        }
    }
}
