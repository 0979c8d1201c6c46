//! The spool: jobs wait in a local file while their destination is down.

use serde_json::json;
use thallo_queue::client::{Client, Error, Spool};
use thallo_queue::job::{NewJob, State};

use super::client::echo;
use crate::harness::{Feed, Flow, Kind, Proxy, RedisServer, SHORT_LEASE, Site, Store, block_on, root, until};
use crate::sources::{echoed, echoes, site_for};

const SPOOL_AS_STORE: &str = "--store=sqlite:spool.db";

/// A site whose store is behind a proxy, which starts out cut.
struct Outage {
    site: Site,
    proxy: Proxy,
    redis: RedisServer,
}

impl Outage {
    fn new() -> Self {
        let redis = RedisServer::start(&[]);
        let proxy = Proxy::to(redis.port());
        proxy.set(Flow::Cut);
        let site = Site::at(&format!("redis://127.0.0.1:{}", proxy.port()));
        site.plugin("probe", "probe-wasip1");
        Self { site, proxy, redis }
    }

    fn client(&self, limit: u64) -> Client {
        block_on(Client::with_spool(&*self.site.url, Spool::at(self.site.path("spool.db")).limit(limit))).unwrap()
    }

    fn spool(&self, jobs: impl IntoIterator<Item = serde_json::Value>) {
        let lines: Vec<_> = jobs.into_iter().map(|job| format!("{job}\n")).collect();
        self.site.write("jobs.jsonl", lines.concat());
        let receipts = self.site.json(&["enqueue", "--file", "jobs.jsonl", "--spool", "spool.db"]);
        assert_eq!(receipts.len(), lines.len());
        assert!(receipts.iter().all(|receipt| receipt["spooled"] == true), "{receipts:?}");
    }

    fn spooled(&self, state: &str) -> usize {
        self.site.jobs(&[SPOOL_AS_STORE, "--state", state]).len()
    }
}

#[test]
fn clients_that_start_in_an_outage_forward_their_shared_spool_in_order() {
    let outage = Outage::new();
    let (site, clients) = (&outage.site, [outage.client(u64::MAX), outage.client(u64::MAX)]);
    // Each job returns how many such jobs have run so far. Priority orders nothing within a group.
    let job = |n: i32| NewJob::builder("probe.count").id(&n.to_string()).group("g").priority(n % 3).build().unwrap();
    let receipts = block_on(clients[0].enqueue_all((1..=1500).map(job))).unwrap();
    assert_eq!(receipts.iter().filter(|receipt| receipt.spooled).count(), 1500);
    assert_eq!(block_on(clients[1].job(job(7).id())).unwrap().unwrap().state, State::Ready);
    assert!(matches!(block_on(clients[0].flush()), Err(Error::Unavailable(_))));

    outage.proxy.set(Flow::Open);
    (1501..=1510).for_each(|n| _ = block_on(clients[n as usize % 2].enqueue(job(n))).unwrap());
    let _node = site.node("a");
    block_on(clients[1].wait(job(1510).id())).unwrap().unwrap();
    let jobs = site.jobs(&["--state", "succeeded"]);
    assert!(jobs.len() == 1510 && jobs.iter().all(|job| job["id"] == *job["result"].to_string()));
    assert!(!block_on(clients[0].enqueue(echo(1))).unwrap().spooled);
}

#[test]
fn a_job_whose_answer_was_lost_is_not_stored_again_even_after_retention() {
    let Outage { site, proxy, redis } = &Outage::new();
    site.configure("[partition.default]\nkeep_finished = { count = 0 }");
    let direct = format!("--store={}", redis.url());
    proxy.set(Flow::Open);
    // This loads the script into Redis, so that the delayed request needs no second request to load it.
    site.enqueue(json!({"task": "probe.main"}));
    proxy.delay_from("the payload");
    let enqueue = site.run(&["enqueue", "probe.echo", "\"the payload\"", "--spool", "spool.db", "--json"]);
    assert!(enqueue.stdout.contains("\"spooled\":true"), "{enqueue:?}");

    // The request arrives after all, and its job runs and is deleted.
    proxy.set(Flow::Open);
    until("the store has it", || site.jobs(&[&direct]).len() == 2);
    site.drain();
    assert_eq!(site.jobs(&[]).len(), 0);
    assert!(site.run(&["relay", "--spool", "spool.db", "--once"]).stderr.contains("forwarded 1 jobs"));
    assert_eq!((site.jobs(&[]).len(), site.jobs(&[SPOOL_AS_STORE]).len()), (0, 0));
    assert_eq!(redis.query::<Vec<String>>(&["KEYS", "*marks*"]), [""; 0]);
}

#[test]
fn a_full_spool_refuses_and_keeps_what_it_accepted() {
    let outage = Outage::new();
    let client = outage.client(1 << 20);
    let large = || NewJob::builder("probe.main").payload_bytes(vec![0; 100 << 10]).build().unwrap();
    let accepted = (0..20).take_while(|_| block_on(client.enqueue(large())).is_ok()).count();
    assert!((5..=10).contains(&accepted), "{accepted}");
    drop(client);
    let ran = outage.site.run(&["enqueue", "probe.main", "--spool", "spool.db", "--spool-limit", "512KiB"]);
    assert!(ran.code == Some(1) && ran.stderr.contains("the spool spool.db is full"), "{ran:?}");

    outage.proxy.set(Flow::Open);
    outage.site.ok(&["enqueue", "probe.main", "--spool", "spool.db", "--spool-limit", "512KiB"]);
    assert_eq!(outage.site.count("ready"), accepted as u64 + 1);
}

#[test]
fn a_local_node_runs_the_spool_in_place_and_the_relay_forwards_the_rest() {
    let outage = Outage::new();
    let site = &outage.site;
    site.configure(SHORT_LEASE);
    outage.spool(echoes(0..5).chain([
        json!({"id": "later", "task": "probe.main", "run_at": "2100-01-01T00:00:00Z"}),
        json!({"id": "running", "task": "probe.sleep", "payload": 600_000, "group": "g"}),
        json!({"id": "behind", "task": "probe.main", "group": "g"}),
    ]));
    assert_eq!(site.run(&["relay", "--spool", "spool.db", "--once"]).code, Some(1));
    let local = site.start(&["run", SPOOL_AS_STORE, "--name", "local"]);
    until("it has run what it can", || outage.spooled("succeeded") == 5 && outage.spooled("running") == 1);

    outage.proxy.set(Flow::Open);
    let mut relay = site.start(&["relay", "--spool", "spool.db"]);
    relay.await_log("node local is running the spool's jobs");
    local.kill();
    relay.await_log("forwarded 3 jobs");
    relay.stop();
    assert_eq!((site.count("ready"), site.count("scheduled"), site.count("succeeded")), (2, 1, 0));
    assert_eq!(site.job("later")["run_at"], "2100-01-01T00:00:00.000Z");
    assert_eq!(site.jobs(&[SPOOL_AS_STORE]).len(), 5);
}

#[test]
fn a_node_on_a_spool_leaves_the_clusters_sources_schedules_and_stores_alone() {
    let Outage { site, redis, .. } = &Outage::new();
    let schedule = "[schedule.s]\ncron = '* * * * * *'\njob = { task = 'probe' }";
    let partitions = format!("[partition.default]\nsource.url = {:?}\nstore.url = 'sqlite:own.db'", redis.url());
    site.configure(&format!("{schedule}\n{partitions}"));
    redis.query::<u32>(&["LPUSH", "default", r#"{"task": "probe"}"#]);
    site.ok(&["enqueue", "probe", "--spool", "spool.db"]);

    site.ok(&["run", SPOOL_AS_STORE, "--until-idle"]);
    assert_eq!(site.jobs(&[SPOOL_AS_STORE, "--state", "succeeded"]).len(), 1);
    assert_eq!(redis.query::<u32>(&["LLEN", "default"]), 1);
    assert_eq!(site.json(&["schedule", "list", SPOOL_AS_STORE])[0]["active"], false);
    assert!(!site.path("own.db").exists());
}

#[test]
fn a_spool_is_never_forwarded_to_itself() {
    let outage = Outage::new();
    outage.spool(echoes([1]));
    let ran = outage.site.run(&["relay", "--spool", "./spool.db", "--once", SPOOL_AS_STORE]);
    assert!(ran.code == Some(2) && ran.stderr.contains("both the spool and the store"), "{ran:?}");
    assert_eq!(outage.spooled("ready"), 1);
    assert_eq!(outage.site.run(&["relay", "--spool", "mistyped.db"]).code, Some(2));
}

#[test]
fn a_spool_is_forwarded_only_to_the_destination_of_its_jobs() {
    let outage = Outage::new();
    let site = &outage.site;
    site.ok(&["enqueue", "probe.main", "--store=sqlite:staging.db"]);
    let staged = || site.jobs(&["--store=sqlite:staging.db"]).len();
    // This client opens the spool while that is empty, and so is refused only later.
    let url = format!("sqlite:{}", site.path("staging.db").display());
    let staging = block_on(Client::with_spool(&*url, Spool::at(site.path("spool.db")))).unwrap();
    outage.spool(echoes([1]));
    assert!(matches!(block_on(staging.flush()), Err(Error::Config(_))));
    assert!(matches!(block_on(staging.enqueue(echo(2))), Err(Error::Config(_))));
    drop(staging);
    for command in [&["relay", "--once"][..], &["enqueue", "probe.main"]] {
        for elsewhere in ["--store=sqlite:staging.db", &format!("--source={}", outage.redis.url())] {
            let ran = site.run(&[command, &["--spool", "spool.db", elsewhere]].concat());
            assert!(ran.code == Some(2) && ran.stderr.contains("--redirect"), "{ran:?}");
        }
    }
    assert_eq!((outage.spooled("ready"), staged()), (1, 1));

    site.ok(&["relay", "--once", "--spool", "spool.db", "--store=sqlite:staging.db", "--redirect"]);
    assert_eq!((outage.spooled("ready"), staged()), (0, 2));
    // An empty spool serves any destination.
    outage.spool(echoes([3]));
}

#[test]
fn a_spool_of_the_first_release_is_forwarded() {
    let site = Site::new(Store::Sqlite);
    site.enqueue(json!({"task": "a.b"}));
    site.write("spool.db", std::fs::read(root().join("tests/fixtures/spool-1.sqlite")).unwrap());
    site.ok(&["relay", "--once", "--spool", "spool.db"]);
    assert_eq!(site.job("spooled")["payload"], json!({"to": "ada@example.com"}));
}

#[test]
fn a_spool_serves_a_source_too() {
    let feed = Feed::new(Kind::List);
    let (site, proxy) = (site_for(Store::Sqlite, &feed, "", ""), Proxy::to(feed.redis().port()));
    let way = ["--spool", "spool.db", "--source", &format!("redis://127.0.0.1:{}", proxy.port())];
    let enqueue = |n| site.json(&[&["enqueue", "probe.echo", n, "--queue", &feed.queue], &way[..]].concat()).remove(0);
    proxy.set(Flow::Cut);
    assert_eq!(enqueue("1")["spooled"], true);
    proxy.set(Flow::Open);
    assert_eq!(enqueue("2").get("spooled"), None);
    assert!(feed.redis().query::<String>(&["LINDEX", &feed.queue, "-1"]).contains("\"payload\":1"));
    site.drain();
    assert_eq!(echoed(&site), [1, 2]);
}
