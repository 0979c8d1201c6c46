//! Real Sentinels: finding the primary through them, and failovers.

use std::time::Duration;

use thallo_queue::client::{Client, StoreConfig};

use super::load::under_load;
use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{Flow, Proxy, RedisServer, Site, block_on, free_port, until};

/// A quorum that no test's Sentinels reach, so they start no failover by themselves.
const UNREACHABLE_QUORUM: u8 = 9;

/// Starts a Sentinel for `primary`. Its user `watcher` has the permissions that docs/reference/stores.md gives.
fn start_sentinel(primary: &RedisServer, quorum: u8, down_after_ms: u32) -> RedisServer {
    let (port, user) = (primary.port(), documented_user("watcher").replace(PASSWORD, "hunter2-s"));
    RedisServer::sentinel(&format!(
        "user {user}\nsentinel monitor jobs 127.0.0.1 {port} {quorum}\n\
         sentinel down-after-milliseconds jobs {down_after_ms}\nsentinel failover-timeout jobs 5000\n"
    ))
}

fn settings(master: &str, password: &str) -> String {
    format!("{CREDENTIALS}master = {master:?}\nsentinel_username = \"watcher\"\nsentinel_password = {password:?}\n")
}

fn site_through<'a>(sentinels: impl IntoIterator<Item = &'a RedisServer>) -> Site {
    with_probe(Site::at(&format!("redis+sentinel://{}", hosts(sentinels))), &settings("jobs", "hunter2-s"))
}

fn primary_port(sentinel: &RedisServer) -> u16 {
    sentinel.query::<(String, u16)>(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "jobs"]).1
}

fn order_failover(sentinel: &RedisServer) {
    let order = redis::cmd("SENTINEL").arg(&["FAILOVER", "jobs"]).clone();
    until("the failover starts", || order.exec(&mut sentinel.connection()).is_ok());
}

#[test]
fn work_survives_the_loss_of_a_sentinel_and_of_the_primary() {
    let mut primary = server(&[]);
    let replicas = [replica_of(&primary), replica_of(&primary)];
    let mut sentinels = [(); 3].map(|()| start_sentinel(&primary, 2, 2000));
    sentinels.iter().for_each(|sentinel| await_info(sentinel, "slaves=2,sentinels=3"));
    let site = site_through(&sentinels);
    under_load(&site, |await_work| {
        let _ports = [crash(&mut sentinels[0]), crash(&mut primary)];
        await_work();
    });
    assert!(replicas.iter().any(|replica| replica.port() == primary_port(&sentinels[1])));
}

#[test]
fn a_primary_that_is_cut_off_from_its_replica_accepts_nothing_and_the_promoted_one_goes_on_alone() {
    let mut primary = server(&[]);
    let (replica, sentinel) = (replica_of(&primary), start_sentinel(&primary, 1, 2000));
    await_info(&sentinel, "slaves=1");
    let site = site_through([&sentinel]);
    let mut node = site.node("a");
    served_by(&site, "default");

    stop_replication(&primary);
    node.await_log("too few replicas");
    site.write("jobs.jsonl", "{\"task\": \"probe\"}\n".repeat(100));
    let mut producer = site.start(&["enqueue", "--file", "jobs.jsonl"]);
    until("the primary has the jobs", || primary.query::<u64>(&["HLEN", "{thallo}:index"]) == 101);
    assert!(producer.is_alive());

    let _port = crash(&mut primary);
    assert_eq!(producer.finish().code, Some(0));
    assert_eq!(primary_port(&sentinel), replica.port());
    site.await_count("succeeded", 101);
    node.await_log("jobs are kept on the primary alone");

    site.configure(&(settings("jobs", "hunter2-s") + "min_replicas = 1"));
    assert!(
        site.ok(&["check"]).contains("no job is accepted or run, since Redis has 0 replicas and `min_replicas` is 1")
    );
}

#[test]
fn a_replica_that_is_long_gone_is_not_waited_for_unless_sentinel_is_in_a_minority() {
    let primary = server(&[]);
    let mut replica = replica_of(&primary);
    let mut sentinels = [(); 3].map(|()| start_sentinel(&primary, UNREACHABLE_QUORUM, 500));
    sentinels.iter().for_each(|sentinel| await_info(sentinel, "slaves=1,sentinels=3"));
    let site = site_through(&sentinels[..1]);
    let await_check = |text: &str| until(&format!("`check` says {text:?}"), || site.ok(&["check"]).contains(text));

    let _port = crash(&mut replica);
    await_check("jobs are kept on the primary alone");
    site.ok(&["enqueue", "probe"]);

    let _ports = [crash(&mut sentinels[1]), crash(&mut sentinels[2])];
    await_check("Sentinel is cut off from most of the others");
    let mut node = site.start(&["run"]);
    node.await_log("too few replicas");
    assert_eq!(site.count("ready"), 1);
}

#[test]
fn users_that_may_do_less_still_work_or_are_told_what_to_add() {
    let primary = server(&[]);
    let (mut replica, sentinel) = (replica_of(&primary), start_sentinel(&primary, UNREACHABLE_QUORUM, 2000));
    let only_the_address = ["resetchannels", "-@all", "+sentinel|get-master-addr-by-name"];
    sentinel.query::<()>(&[&["ACL", "SETUSER", "watcher"], &only_the_address[..]].concat());
    let site = site_through([&sentinel]);
    site.ok(&["enqueue", "probe"]);
    site.drain();
    assert!(site.ok(&["check"]).contains("work would stop with the last replica"));

    allow(&primary, &["-wait"]);
    for command in [&["run"][..], &["enqueue", "probe"], &["check"]] {
        assert_refused(&site, command, "`+wait`");
    }
    allow(&primary, &["+wait"]);
    let _port = crash(&mut replica);
    await_info(&primary, "connected_slaves:0");
    assert!(site.ok(&["check"]).contains("`+sentinel|replicas +sentinel|sentinels`"));

    allow(&primary, &["-wait"]);
    site.configure(&(settings("jobs", "hunter2-s") + "min_replicas = 0"));
    site.ok(&["enqueue", "probe"]);
    assert_eq!((site.count("succeeded"), site.count("ready")), (1, 1));
}

#[test]
fn a_node_drops_every_connection_to_a_deposed_primary_that_still_takes_writes() {
    let primary = server(&[]);
    let (replica, sentinel) = (replica_of(&primary), start_sentinel(&primary, UNREACHABLE_QUORUM, 2000));
    await_info(&sentinel, "slaves=1");
    let site = site_through([&sentinel]);
    for (master, password, cause) in
        [("jbos", "hunter2-s", "no primary named"), ("jobs", PASSWORD, "sentinel_password")]
    {
        site.configure(&settings(master, password));
        assert_refused(&site, &["status"], cause);
    }
    // With `min_replicas = 0` no write fails, so only Sentinel's announcement can make the node leave the old primary.
    site.configure(&(settings("jobs", "hunter2-s") + "min_replicas = 0"));
    let _node = site.node("a");
    until("the node listens to Sentinel", || sentinel.query::<String>(&["CLIENT", "LIST"]).contains(" sub=1 "));

    // Keep Sentinel from demoting the old primary. It would do so within seconds, and then any client would leave.
    primary.query::<()>(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof"]);
    order_failover(&sentinel);
    until("the replica is promoted", || primary_port(&sentinel) == replica.port());
    assert_eq!(served_by(&site, "default"), "a");
    until("the node has left", || !primary.query::<String>(&["CLIENT", "LIST"]).contains("user=thallo"));
    assert!(primary.query::<String>(&["INFO"]).contains("role:master"));
    assert_eq!(sentinel.query::<Vec<redis::Value>>(&["ACL", "LOG"]).len(), 1, "only the wrong password is denied");
}

#[test]
fn sentinels_are_tried_in_order_the_one_that_answers_goes_first_and_it_names_the_others() {
    let (primary, unrelated) = (server(&[]), server(&[]));
    let mut sentinels = [(); 2].map(|()| start_sentinel(&primary, UNREACHABLE_QUORUM, 2000));
    let ignorant = RedisServer::sentinel(&format!("sentinel monitor other 127.0.0.1 {} 1", unrelated.port()));
    let [closed, silent] = [Flow::Cut, Flow::Blackholed].map(|flow| {
        let proxy = Proxy::to(ignorant.port());
        proxy.set(flow);
        proxy
    });
    let unreachable = format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}", closed.port(), silent.port());
    let site = Site::at(&unreachable);
    site.configure("master = \"jobs\"");
    assert_refused(&site, &["status"], "no Sentinel can be reached");

    await_info(&sentinels[0], "sentinels=2");
    let mut config = StoreConfig::from(&*format!("{unreachable},{}", hosts([&ignorant, &sentinels[0]])));
    config.master = Some("jobs".into());
    let client = block_on(Client::connect(config)).unwrap();
    let mut watcher = ignorant.connection();
    let mut visits = || {
        let info: redis::InfoDict = redis::cmd("INFO").query(&mut watcher).unwrap();
        info.get::<u64>("total_connections_received").unwrap()
    };
    let before = visits();
    // Wait long enough for the client to ask a Sentinel again.
    until("the client listens", || sentinels[0].query::<String>(&["CLIENT", "LIST"]).contains(" sub=1 "));
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(visits(), before);

    let _port = crash(&mut sentinels[0]);
    assert!(primary.query::<u64>(&["CLIENT", "KILL", "TYPE", "normal"]) > 0);
    block_on(client.enqueue(probe())).unwrap();
}

#[test]
fn a_sentinel_that_names_a_replica_is_not_believed() {
    let primary = server(&[]);
    let replica = replica_of(&primary);
    let (stale, current) =
        (start_sentinel(&replica, UNREACHABLE_QUORUM, 60_000), start_sentinel(&primary, UNREACHABLE_QUORUM, 60_000));
    let site = site_through([&stale, &current]);
    site.ok(&["enqueue", "probe"]);
    assert_eq!(site.count("ready"), 1);
    assert!(!replica.query::<String>(&["INFO", "commandstats"]).contains("evalsha"));
}

#[test]
fn a_failover_over_tls_follows_hostnames_and_the_promoted_servers_settings_count() {
    let mut site = with_probe(Site::at("unset"), "");
    let tls = TlsFiles::for_localhost(&site);
    let member = |more: &[&str]| tls.server(&[&["--replica-announce-ip", "localhost"], more].concat());
    let primary = member(&[]);
    let primary_port = setting(&primary, "tls-port");
    let replica = member(&["--replicaof", "localhost", &primary_port, "--maxmemory-policy", "allkeys-lru"]);
    await_info(&replica, "master_link_status:up");
    let port = free_port();
    let sentinel = RedisServer::sentinel(&format!(
        "{}tls-port {port}\nsentinel resolve-hostnames yes\nsentinel announce-hostnames yes\n\
         sentinel monitor jobs localhost {primary_port} {UNREACHABLE_QUORUM}\n",
        tls.lines()
    ));
    await_info(&sentinel, "slaves=1");
    site.url = format!("rediss+sentinel://localhost:{port}");
    site.configure(&format!("{CREDENTIALS}master = \"jobs\"\n{}", TlsFiles::CLIENT));
    let mut node = site.node("a");
    served_by(&site, "default");

    order_failover(&sentinel);
    node.await_log("new jobs are refused");
    assert_refused(&site, &["enqueue", "probe"], "allkeys-lru");
    replica.query::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    // The former primary comes back as a replica after some seconds, and until then no job is accepted.
    primary.query::<()>(&["REPLICAOF", "localhost", &setting(&replica, "tls-port")]);
    assert_eq!(served_by(&site, "default"), "a");
}
