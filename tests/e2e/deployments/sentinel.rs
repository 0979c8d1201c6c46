//! Real Sentinels, which replace a primary under load.

use super::load::under_load;
use super::servers::*;
use crate::cluster::rig::*;
use crate::harness::{RedisServer, Site, until};

fn watching(primary: &RedisServer) -> RedisServer {
    let port = primary.port();
    RedisServer::sentinel(&format!(
        "user watcher on >{PASSWORD}-s +sentinel|get-master-addr-by-name\nsentinel monitor jobs 127.0.0.1 {port} 2\n\
         sentinel down-after-milliseconds jobs 2000\nsentinel failover-timeout jobs 5000\n"
    ))
}

fn settings(master: &str, password: &str) -> String {
    format!("{CREDENTIALS}master = {master:?}\nsentinel_username = \"watcher\"\nsentinel_password = {password:?}\n")
}

fn primary_port(sentinel: &RedisServer) -> u16 {
    sentinel.query::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "jobs"]).1
}

#[test]
fn work_survives_the_loss_of_a_sentinel_and_of_the_primary() {
    let mut primary = server(&[]);
    let replicas = [replica_of(&primary), replica_of(&primary)];
    replicas.iter().chain([&primary]).for_each(|server| allow(server, &["+wait"]));
    let mut sentinels = [(); 3].map(|()| watching(&primary));
    sentinels.iter().for_each(|sentinel| await_info(sentinel, "slaves=2,sentinels=3"));
    let config = settings("jobs", "hunter2-s") + "min_replicas = 1";
    let site = equip(Site::at(&format!("redis+sentinel://{}", hosts(&sentinels))), &config);
    under_load(&site, |await_work| {
        let _ports = [crash(&mut sentinels[0]), crash(&mut primary)];
        await_work();
    });
    assert!(replicas.iter().any(|replica| replica.port() == primary_port(&sentinels[1])));
}

#[test]
fn a_node_leaves_a_deposed_primary_that_still_takes_writes() {
    let primary = server(&[]);
    let (replica, sentinel) = (replica_of(&primary), watching(&primary));
    await_info(&sentinel, "slaves=1");
    let site = Site::at(&format!("redis+sentinel://{}", hosts([&sentinel])));
    for (master, password, cause) in
        [("jbos", "hunter2-s", "no primary named"), ("jobs", PASSWORD, "sentinel_password")]
    {
        site.configure(&settings(master, password));
        assert_refused(&site, &["status"], cause);
    }
    let site = equip(site, &settings("jobs", "hunter2-s"));
    let _node = site.node("a");

    // Sentinel would demote it within seconds, and then any client would leave.
    primary.query::<()>(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof"]);
    let order = redis::cmd("SENTINEL").arg(&["FAILOVER", "jobs"]).clone();
    until("the failover starts", || order.exec(&mut sentinel.connection()).is_ok());
    until("the replica is promoted", || primary_port(&sentinel) == replica.port());
    assert_eq!(served_by(&site, "default"), "a");
    assert!(primary.query::<String>(&["INFO"]).contains("role:master"));
}
