//! Servers that would lose jobs: those that evict, and those that keep nothing.

use serde_json::json;
use thallo_queue::client::{Client, Error};

use super::servers::*;
use crate::cluster::helpers::*;
use crate::harness::{Feed, Kind, RedisServer, Site, Store, block_on, until};

const COMMANDS: [&[&str]; 3] = [&["run"], &["enqueue", "probe"], &["check"]];

fn set(server: &RedisServer, name: &str, value: &str) {
    server.query::<()>(&["CONFIG", "SET", name, value]);
}

#[test]
fn nodes_producers_and_check_refuse_it_and_operators_can_still_read_and_drain_it() {
    for (setting, value, cure) in
        [("--maxmemory-policy", "allkeys-lru", "`noeviction`"), ("--appendonly", "no", "`appendonly yes`")]
    {
        let site = with_probe(Site::on(server(&[setting, value, "--rename-command", "CONFIG", ""])), CREDENTIALS);
        for command in COMMANDS {
            assert_refused(&site, command, cure);
            assert_refused(&site, command, "allow_data_loss");
        }
        let refusal = block_on(async { Client::connect(&*site.url).await?.enqueue(probe()).await });
        assert!(matches!(&refusal, Err(Error::Refused(why)) if why.contains(cure)), "{refusal:?}");
        assert_eq!(site.count("ready"), 0);

        let allowing = format!("{}?db=0&allow_data_loss=true", site.url);
        for id in ["kept", "deleted"] {
            site.ok(&["enqueue", "probe", "--id", id, "--store", &allowing]);
        }
        site.ok(&["job", "delete", "deleted"]);
        assert_eq!(site.jobs(&[]).len(), 1);

        site.configure(&format!("{CREDENTIALS}allow_data_loss = true"));
        assert!(site.ok(&["check"]).contains(cure) && site.drain().contains(cure));
        assert_eq!(site.job("kept")["state"], "succeeded");
    }
}

#[test]
fn a_server_that_hides_its_settings_is_refused() {
    let site = with_probe(Site::on(server(&[])), CREDENTIALS);
    allow(site.redis.as_ref().unwrap(), &["-info"]);
    COMMANDS.iter().for_each(|command| assert_refused(&site, command, "`+info`"));
    site.configure(&format!("{CREDENTIALS}allow_data_loss = true"));
    site.ok(&["enqueue", "probe"]);
}

#[test]
fn a_replica_stands_in_for_the_append_only_file_for_as_long_as_it_is_there() {
    let primary = server(&["--appendonly", "no"]);
    let mut replica = replica_of(&primary);
    let site = with_probe(Site::on(primary), CREDENTIALS);
    let primary = site.redis.as_ref().unwrap();
    site.ok(&["enqueue", "probe", "--id", "copied"]);
    assert!(replica.query::<bool>(&["HEXISTS", "{thallo}:index", "copied"]));

    allow(primary, &["-wait"]);
    COMMANDS.iter().for_each(|command| assert_refused(&site, command, "`+wait`"));
    replica.kill();
    await_info(primary, "connected_slaves:0");
    assert_refused(&site, &["check"], "no replica");
    // The replica may only be restarting, so this is an outage, which a spool rides out.
    let ran = site.run(&["enqueue", "probe", "--spool", "spool.db"]);
    assert!(ran.code == Some(0) && ran.stderr.contains("no replica"), "{ran:?}");
    assert_eq!(site.count("ready"), 1);
}

#[test]
fn a_producer_waits_for_a_replica_that_is_still_getting_its_first_copy() {
    let primary = server(&["--appendonly", "no", "--repl-diskless-sync-delay", "600"]);
    let _replica = server(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    await_info(&primary, "connected_slaves:1");
    let site = with_probe(Site::at(&primary.url()), CREDENTIALS);
    assert!(site.ok(&["check"]).contains("still loading its copy"));
    let producer = site.start(&["enqueue", "probe"]);
    await_info(&primary, "blocked_clients:1");
    set(&primary, "repl-diskless-sync-delay", "0");
    assert_eq!(producer.finish().code, Some(0));
}

#[test]
fn a_running_node_takes_no_job_from_http_or_a_source_while_its_store_evicts() {
    let feed = Feed::new(Kind::List);
    let site = site(Store::Redis, &format!("[partition.local]\n{}", feed.partition("")));
    let (redis, (mut node, api)) = (site.redis.as_ref().unwrap(), site.serve("a"));
    let job = json!({"task": "probe", "queue": "local"});
    site.ok(&["queue", "pause", "local"]);
    let earlier = site.enqueue(job.clone());

    set(redis, "maxmemory-policy", "allkeys-lfu");
    node.await_log("new jobs are refused");
    until("HTTP refuses jobs", || api.post("/v1/jobs", &job).status == 503);
    api.post("/v1/jobs", &job).refuses(503, "store_refused", "noeviction");
    feed.push([json!({"task": "probe", "id": "fed"})]);
    until("the feeder says why it waits", || feed.status(&site).to_string().contains("allkeys-lfu"));
    assert_eq!(site.run(&["job", "show", "fed"]).code, Some(1));
    site.ok(&["queue", "resume", "local"]);
    site.await_state(&earlier, "succeeded");

    set(redis, "maxmemory-policy", "noeviction");
    node.await_log("new jobs are accepted again");
    until("the message has run", || site.run(&["job", "show", "fed"]).stdout.contains("succeeded"));
}

#[test]
fn a_partitions_store_is_judged_by_itself_and_producers_learn_what_it_allows() {
    let own = RedisServer::start(&["--appendonly", "no"]);
    let partition = format!("[partition.default]\n[partition.bulk.store]\nurl = {:?}\n", own.url());
    let site = site(Store::Redis, &format!("allow_data_loss = true\n{partition}"));
    assert_refused(&site, &["run"], "the store of partition bulk");
    assert_refused(&site, &["check"], "`appendonly yes`");

    let producer = Site::at(&site.url);
    site.configure(&partition.replace(&own.url(), &format!("{}?allow_data_loss=true", own.url())));
    site.drain();
    producer.ok(&["enqueue", "probe", "--queue", "bulk"]);

    set(&own, "appendonly", "yes");
    site.configure(&partition);
    let mut node = site.node("a");
    set(&own, "appendonly", "no");
    node.await_log("new jobs are refused");
    assert_refused(&producer, &["enqueue", "probe", "--queue", "bulk"], "`appendonly yes`");
}
