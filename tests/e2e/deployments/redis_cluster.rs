//! A real Redis Cluster: its redirections, its failovers, and TLS through it.

use std::time::Duration;

use thallo_core::store::{IfMissing, Store};
use thallo_queue::client::{Client, Secret, StoreConfig};

use super::load::under_load;
use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{ANY_PORT, RedisServer, Site, block_on, until};

fn member() -> RedisServer {
    member_from(server)
}

fn member_from(start: impl Fn(&[&str]) -> RedisServer) -> RedisServer {
    let settings =
        "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-allow-replica-migration no --cluster-port";
    let member = start(&settings.split(' ').chain([ANY_PORT]).collect::<Vec<_>>());
    allow(&member, &["+cluster|keyslot", "+cluster|slots", "+cluster|nodes", "+asking"]);
    member
}

/// Forms a cluster of two primaries, of which the first has the store's slot. `port` names the setting that holds the
/// port on which they reach each other.
fn form_pair(members: [RedisServer; 2], port: &str) -> [RedisServer; 2] {
    for (primary, [epoch, first, last]) in members.iter().zip([["1", "1", "16383"], ["2", "0", "0"]]) {
        primary.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", epoch]);
        primary.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
    }
    meet(&members, port);
    members
}

fn meet([first, second]: &[RedisServer; 2], port: &str) {
    first.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &setting(second, port), &setting(second, "cluster-port")]);
    [first, second].into_iter().for_each(|member| await_cluster_info(member, "cluster_state:ok"));
}

#[track_caller]
fn await_cluster_info(member: &RedisServer, text: &str) {
    until(&format!("CLUSTER INFO has {text}"), || member.query::<String>(&["CLUSTER", "INFO"]).contains(text));
}

fn store_slot(member: &RedisServer) -> String {
    member.query::<u16>(&["CLUSTER", "KEYSLOT", "thallo"]).to_string()
}

fn config_for(seed: &RedisServer) -> StoreConfig {
    let mut config = StoreConfig::from(&*format!("redis+cluster://{}", hosts([seed])));
    (config.username, config.password) = (Some("thallo".into()), Some(Secret(PASSWORD.into())));
    config
}

fn connect(seed: &RedisServer) -> Client {
    block_on(Client::connect(config_for(seed))).unwrap()
}

fn id(member: &RedisServer) -> String {
    member.query(&["CLUSTER", "MYID"])
}

/// Forms a cluster of six. First come three primaries, of which the first has nearly every slot. Then come the first
/// primary's replica, and two replicas of the second.
fn form_cluster_of_six() -> [RedisServer; 6] {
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
    let port = setting(to, if setting(to, "tls-cluster") == "yes" { "tls-port" } else { "port" });
    let mut midway = Some(midway);
    while let Some(key) = from.query::<Vec<String>>(&["CLUSTER", "GETKEYSINSLOT", slot, "1"]).pop() {
        from.query::<()>(&["MIGRATE", "127.0.0.1", &port, &key, "0", "60000"]);
        midway.take().into_iter().for_each(|midway| midway());
    }
    for member in [to, from] {
        member.query::<()>(&["CLUSTER", "SETSLOT", slot, "NODE", &id(to)]);
    }
}

#[test]
fn work_survives_a_slot_migration_and_the_loss_of_a_primary() {
    let mut members = form_cluster_of_six();
    let url = format!("redis+cluster://{}", hosts(&members[1..3]));
    let own = format!("[partition.default]\n[partition.bulk.store]\nurl = {url:?}\n{CREDENTIALS}");
    let site = with_probe(Site::at(&url), &format!("{CREDENTIALS}{own}"));
    assert_refused(&site, &["status", "--store", &members[2].url()], "redis+cluster://");
    let slot = store_slot(&members[0]);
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

#[test]
fn a_client_follows_moved_with_every_kind_of_endpoint_and_ask_and_waits_out_clusterdown() {
    let members = form_pair([member(), member()], "port");
    let (slot, client) = (store_slot(&members[0]), connect(&members[1]));
    let first = block_on(client.enqueue(probe())).unwrap().id;
    let set = |name, value| members.iter().for_each(|member| member.query::<()>(&["CONFIG", "SET", name, value]));

    // With no hostname announced, the second kind makes the cluster give `?` for every node.
    for (round, kind) in ["unknown-endpoint", "hostname", "ip"].into_iter().enumerate() {
        let (from, to) = (&members[round % 2], &members[1 - round % 2]);
        set("cluster-preferred-endpoint-type", kind);
        from.query::<()>(&["CONFIG", "RESETSTAT"]);
        migrate(&slot, from, to, || {});
        block_on(client.enqueue(probe())).unwrap();
        assert!(from.query::<String>(&["INFO"]).contains("errorstat_MOVED"), "{kind}");
        assert!(block_on(connect(from).job(&first)).unwrap().is_some(), "{kind}");
    }

    // Half-way through a migration, Redis serves only commands with one key, such as that of `origin`.
    // A script would see only some of its keys, so it must not run.
    let (from, to) = (&members[1], &members[0]);
    let store = block_on(Store::open(&config_for(from), IfMissing::Fail)).unwrap();
    migrate(&slot, from, to, || {
        from.query::<()>(&["MIGRATE", "127.0.0.1", &to.port().to_string(), "{thallo}:meta", "0", "60000"]);
        assert!(block_on(store.origin()).is_ok());
        assert!(matches!(block_on(store.locate(&first)), Err(thallo_core::Error::Unavailable(_))));
        assert!(from.query::<String>(&["INFO"]).contains("errorstat_ASK"));
    });

    // While one slot has no owner, the server takes the whole cluster to be down.
    to.query::<()>(&["CLUSTER", "DELSLOTS", "1"]);
    await_cluster_info(to, "cluster_state:fail");
    std::thread::scope(|scope| {
        let producer = scope.spawn(|| block_on(client.enqueue(probe())));
        await_info(to, "errorstat_CLUSTERDOWN");
        to.query::<()>(&["CLUSTER", "ADDSLOTS", "1"]);
        producer.join().unwrap().unwrap();
    });
    assert_eq!(to.query::<u64>(&["HLEN", "{thallo}:index"]), 5);
}

#[test]
fn a_primary_that_is_cut_off_from_its_replica_accepts_nothing() {
    let members = [member(), member()];
    let [primary, replica] = &members;
    primary.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    meet(&members, "port");
    replica.query::<()>(&["CLUSTER", "REPLICATE", &id(primary)]);
    await_info(primary, "state=online");
    let site = with_probe(Site::at(&format!("redis+cluster://{}", hosts([primary]))), CREDENTIALS);
    site.enqueue(pace(1, 0));
    until("the cluster lists the replica", || {
        primary.query::<Vec<Vec<redis::Value>>>(&["CLUSTER", "SLOTS"])[0].len() == 4
    });

    stop_replication(primary);
    let mut producer = site.start(&["enqueue", "probe", "--id", "late"]);
    until("the primary has the job", || primary.query::<bool>(&["HEXISTS", "{thallo}:index", "late"]));
    assert!(producer.is_alive());
    replica.query::<()>(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
    assert_eq!(producer.finish().code, Some(0));
    assert!(replica.query::<bool>(&["HEXISTS", "{thallo}:index", "late"]));
}

#[test]
fn a_primary_that_restarts_while_it_is_cut_off_still_waits_for_its_replica() {
    let mut members = [member(), member()];
    members[0].query::<()>(&["CLUSTER", "ADDSLOTSRANGE", "0", "16383"]);
    meet(&members, "port");
    let [primary, replica] = &mut members;
    replica.query::<()>(&["CLUSTER", "REPLICATE", &id(primary)]);
    until("the primary knows its replica", || primary.query::<String>(&["CLUSTER", "NODES"]).contains(" slave "));
    primary.query::<()>(&["CLUSTER", "SAVECONFIG"]);
    replica.kill();
    primary.restart();
    until("it serves", || primary.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok"));
    assert_eq!(primary.query::<Vec<Vec<redis::Value>>>(&["CLUSTER", "SLOTS"])[0].len(), 3);
    let site = with_probe(Site::at(&format!("redis+cluster://{}", hosts([&*primary]))), "");
    assert!(site.ok(&["check"]).contains("a write needs a replica while one could be promoted"));
}

#[test]
fn a_slot_moves_between_nodes_that_are_reached_by_hostname_over_tls() {
    let mut site = with_probe(Site::at("unset"), "");
    let tls = TlsFiles::for_localhost(&site);
    let settings = "--tls-cluster yes --cluster-announce-hostname localhost --cluster-preferred-endpoint-type hostname";
    let settings: Vec<_> = settings.split(' ').collect();
    let members = form_pair([(); 2].map(|()| member_from(|args| tls.server(&[args, &settings].concat()))), "tls-port");
    for member in &members {
        until("it knows both names", || {
            member.query::<String>(&["CLUSTER", "NODES"]).matches("localhost").count() == 2
        });
    }
    site.url = format!("rediss+cluster://localhost:{}", setting(&members[1], "tls-port"));
    site.configure(&[CREDENTIALS, TlsFiles::CLIENT].concat());
    let _node = site.node("a");
    served_by(&site, "default");
    migrate(&store_slot(&members[0]), &members[0], &members[1], || {});
    served_by(&site, "default");
    assert_eq!(members[1].query::<u64>(&["HLEN", "{thallo}:index"]), 2);
}
