//! A real Redis Cluster, which moves a slot and replaces a primary under load.

use std::time::Duration;

use super::load::under_load;
use super::servers::*;
use crate::cluster::rig::*;
use crate::harness::{ANY_PORT, RedisServer, Site, until};

fn member() -> RedisServer {
    let settings =
        "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-allow-replica-migration no --cluster-port";
    let member = server(&settings.split(' ').chain([ANY_PORT]).collect::<Vec<_>>());
    allow(&member, &["+wait", "+cluster|keyslot", "+cluster|slots"]);
    member
}

fn id(member: &RedisServer) -> String {
    member.query(&["CLUSTER", "MYID"])
}

/// Three primaries, of which the first has nearly every slot. Then its replica, and the second's two.
fn form() -> [RedisServer; 6] {
    let members = [(); 6].map(|()| member());
    for (primary, [epoch, first, last]) in members.iter().zip([["1", "2", "16383"], ["2", "0", "0"], ["3", "1", "1"]]) {
        primary.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", epoch]);
        primary.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
    }
    for (index, member) in members.iter().enumerate() {
        let (port, bus) = (member.port().to_string(), setting(member, "cluster-port"));
        members[..index].iter().for_each(|other| other.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]));
    }
    for (replica, primary) in members[3..].iter().zip([0, 1, 1]) {
        let order = redis::cmd("CLUSTER").arg("REPLICATE").arg(id(&members[primary])).clone();
        until("the replica knows its primary", || order.exec(&mut replica.connection()).is_ok());
    }
    members[3..].iter().for_each(|replica| await_info(replica, "master_link_status:up"));
    for member in &members {
        until("all agree", || {
            member.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
                && member.query::<String>(&["CLUSTER", "NODES"]).matches("slave").count() == 3
        });
    }
    members
}

/// Moves the slot key by key, as `redis-cli --cluster reshard` does. Calls `midway` after the first key.
fn migrate(slot: &str, from: &RedisServer, to: &RedisServer, midway: impl FnOnce()) {
    to.query::<()>(&["CLUSTER", "SETSLOT", slot, "IMPORTING", &id(from)]);
    from.query::<()>(&["CLUSTER", "SETSLOT", slot, "MIGRATING", &id(to)]);
    let mut midway = Some(midway);
    while let Some(key) = from.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", slot, "1"]).pop() {
        from.query::<()>(&["MIGRATE", "127.0.0.1", &to.port().to_string(), &key, "0", "60000"]);
        midway.take().into_iter().for_each(|midway| midway());
    }
    for member in [to, from] {
        member.query::<()>(&["CLUSTER", "SETSLOT", slot, "NODE", &id(to)]);
    }
}

#[test]
fn work_survives_a_slot_migration_and_the_loss_of_a_primary() {
    let mut members = form();
    let url = format!("redis+cluster://{}", hosts(&members[1..3]));
    let own = format!("[partition.default]\n[partition.bulk.store]\nurl = {url:?}\n{CREDENTIALS}");
    let site = equip(Site::at(&url), &format!("{CREDENTIALS}min_replicas = 1\n{own}"));
    assert_refused(&site, &["status", "--store", &members[2].url()], "redis+cluster://");
    let slot = members[0].query::<u16>(&["CLUSTER", "KEYSLOT", "thallo"]).to_string();
    under_load(&site, |await_work| {
        migrate(&slot, &members[0], &members[1], || {
            await_info(&members[0], "errorstat_TRYAGAIN");
            std::thread::sleep(Duration::from_millis(500));
        });
        await_work();
        let _port = crash(&mut members[1]);
        await_work();
    });

    let _node = site.node("c");
    served_by(&site, "bulk");
    let keys: Vec<String> = members[0].query(&["KEYS", "*"]);
    assert!(!keys.is_empty() && keys.iter().all(|key| key.starts_with("{thallo.bulk}:")), "{keys:?}");
}
