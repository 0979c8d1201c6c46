//! `min_replicas`, and primaries that step down or forget.

use std::time::Duration;

use super::load::under_load;
use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{Flow, Proxy, Site, until};

#[test]
fn no_job_is_accepted_or_started_until_enough_replicas_have_it() {
    let primary = server(&[]);
    let link = Proxy::to(primary.port());
    let replica = server(&["--replicaof", "127.0.0.1", &link.port().to_string()]);
    await_info(&replica, "master_link_status:up");
    let site = with_probe(Site::on(primary), &format!("{CREDENTIALS}min_replicas = 1"));
    let mut node = site.node("a");
    served_by(&site, "default");

    link.set(Flow::Cut);
    await_info(site.redis.as_ref().unwrap(), "connected_slaves:0");
    assert!(site.ok(&["check"]).contains("Redis has 0 replicas and `min_replicas` is 1"));
    assert!(site.ok(&["check", "--store", &replica.url()]).contains("is a replica"));
    let mut producer = site.start(&["enqueue", "probe.pace", r#"{"steps": 1, "ms": 0}"#, "--id", "held"]);
    until("the primary has the job", || site.run(&["job", "show", "held"]).code == Some(0));
    until("the node's requests fail", || {
        node.log().lines().any(|line| line.contains("a request") && line.contains("min_replicas"))
    });
    assert!(producer.is_alive() && node.is_alive() && steps(&node, "held").is_empty());

    link.set(Flow::Open);
    assert_eq!(producer.finish().stdout, "held\n");
    assert_eq!(site.await_state("held", "succeeded")["attempt"], 1);
    assert_eq!(steps(&node, "held"), [1]);
}

#[test]
fn beside_one_server_a_job_waits_for_a_replica_that_is_there_unless_the_user_may_not_wait() {
    let primary = server(&[]);
    let link = Proxy::to(primary.port());
    let replica = server(&["--replicaof", "127.0.0.1", &link.port().to_string()]);
    await_info(&replica, "master_link_status:up");
    await_info(&primary, "state=online");
    let site = with_probe(Site::on(primary), CREDENTIALS);
    let primary = site.redis.as_ref().unwrap();

    link.set(Flow::Delayed);
    let mut producer = site.start(&["enqueue", "probe"]);
    await_info(primary, "blocked_clients:1");
    assert!(producer.is_alive());
    link.set(Flow::Open);
    assert_eq!(producer.finish().code, Some(0));

    allow(primary, &["-wait"]);
    assert!(site.ok(&["check"]).contains("`+wait`"));
    site.ok(&["enqueue", "probe"]);
}

#[test]
fn six_seconds_of_readonly_before_a_promotion_cost_nothing() {
    let primary = server(&[]);
    let (replica, address) = (replica_of(&primary), Proxy::to(primary.port()));
    let site = with_probe(Site::at(&format!("redis://127.0.0.1:{}", address.port())), CREDENTIALS);
    under_load(&site, |_| {
        until("the primary steps down", || redis::cmd("FAILOVER").exec(&mut primary.connection()).is_ok());
        await_info(&primary, "errorstat_READONLY");
        std::thread::sleep(Duration::from_secs(6));
        address.retarget(replica.port());
    });
}

/// Redis loses its latest writes, as after a failover to a replica that lagged, but no broken connection warns the
/// node.
#[test]
fn a_job_whose_end_redis_forgets_runs_again() {
    let site = with_probe(Site::on(server(&["--enable-debug-command", "yes"])), "");
    let (redis, node) = (site.redis.as_ref().unwrap(), site.node("a"));
    let id = site.enqueue(endless());
    await_next_step(&node, &id);
    redis.query::<()>(&["SAVE"]);
    site.ok(&["job", "cancel", &id]);
    site.await_state(&id, "cancelled");
    redis.query::<()>(&["DEBUG", "RELOAD", "NOSAVE"]);
    until("it starts again", || steps(&node, &id).iter().filter(|step| **step == 1).count() == 2);
}
