//! The Rust client, beside a real node.

use std::process::Command;
use std::time::Duration;

use serde_json::json;
use thallo_queue::client::{Client, EventKind, Publisher};
use thallo_queue::job::{NewJob, State};
use thallo_sdk::Task;

use crate::harness::{Feed, Kind, Site, Store, WAIT_TIMEOUT, block_on, output, root};
use crate::sources::{echoed, site_for};

pub fn echo(number: u64) -> NewJob {
    NewJob::builder("probe.echo").payload(&number).build().unwrap()
}

fn connect(store: Store) -> (Site, Client) {
    let site = Site::new(store);
    site.plugin("probe", "probe-wasip1");
    let url = site.url.replace("sqlite:", &format!("sqlite:{}", site.path("").display()));
    (site, block_on(Client::connect(&*url)).unwrap())
}

fn typed_jobs_give_typed_results_and_events(store: Store) {
    let (site, client) = connect(store);
    let mut events = block_on(client.events()).unwrap();
    let _node = site.node("a");
    let flow = async {
        let mail = NewJob::builder("probe.echo").payload(&("ada", [1, 2])).group("g").unique("u");
        let later = NewJob::builder("probe.main").delay(Duration::from_secs(999)).unique("later");
        let swapped = NewJob::builder("probe.bincode").payload_bincode(&(7_u64, "x"));
        let twin = NewJob::builder("probe.main").unique("later");
        let receipts = client.enqueue_all([mail, later, swapped, twin].map(|job| job.build().unwrap())).await.unwrap();
        assert_eq!((&receipts[3].id, receipts[3].duplicate), (&receipts[1].id, true));
        let later = client.job(&receipts[1].id).await.unwrap().unwrap();
        assert!(later.state == State::Scheduled && later.result::<()>().is_none());

        let mail = client.wait(&receipts[0].id).await.unwrap().unwrap();
        assert_eq!(mail.result::<(String, Vec<u8>)>().unwrap().unwrap(), ("ada".into(), vec![1, 2]));
        assert_eq!(client.wait(&receipts[2].id).await.unwrap().unwrap().history.result.unwrap(), &b"\x01x\x07"[..]);
        let mut seen = Vec::new();
        while !["enqueued", "succeeded"].iter().all(|event| seen.iter().any(|seen| seen == event)) {
            let event = events.next().await.unwrap();
            seen.extend((event.kind == EventKind::Job && event.id == Some(mail.id.clone())).then_some(event.event));
        }
    };
    block_on(async { tokio::time::timeout(WAIT_TIMEOUT, flow).await.unwrap() });
}

fn a_declared_task_gives_its_name_to_a_job_and_its_type_to_the_result(store: Store) {
    const ECHO: Task<(String, u64), (String, u64)> = Task::new("probe.echo");
    const OTHER: Task<(), (String, u64)> = Task::new("probe.main");
    let (site, client) = connect(store);
    let _node = site.node("a");
    let sent = ("ada".to_owned(), u64::MAX);
    let receipt = block_on(client.enqueue(NewJob::of(ECHO, &sent).build().unwrap())).unwrap();
    site.await_state(&receipt.id, "succeeded");
    let job = block_on(client.job(&receipt.id)).unwrap().unwrap();
    assert_eq!(job.result_of(ECHO).unwrap().unwrap(), sent);
    let refusal = job.result_of(OTHER).unwrap().unwrap_err().to_string();
    assert_eq!(refusal, "this is a job of probe.echo, and not of probe.main");
}

on_every_store!(
    typed_jobs_give_typed_results_and_events,
    a_declared_task_gives_its_name_to_a_job_and_its_type_to_the_result,
);

#[test]
fn a_batch_is_sent_on_commit_and_discarded_on_drop() {
    let (site, client) = connect(Store::Redis);
    let (mut dropped, mut kept) = (client.batch(), client.batch());
    dropped.add(echo(0));
    (1..=2500).for_each(|number| kept.add(echo(number)));
    drop(dropped);
    assert_eq!(site.count("ready"), 0);

    let limit_memory = |bytes| site.redis.as_ref().unwrap().query::<()>(&["CONFIG", "SET", "maxmemory", bytes]);
    limit_memory("1");
    assert!(block_on(kept.commit()).unwrap_err().to_string().contains("maxmemory"));
    limit_memory("0");
    assert_eq!([(); 2].map(|()| block_on(kept.commit()).unwrap().len()), [2500, 0]);
    site.drain();
    assert!(echoed(&site).into_iter().eq(1..=2500));
}

#[test]
fn a_publisher_sends_whole_jobs_to_a_source_and_a_resend_adds_none() {
    let feed = Feed::new(Kind::List);
    let site = site_for(Store::Sqlite, &feed, "", "");
    let job = NewJob::builder("probe.echo").queue(&feed.queue).payload_bytes(&b"\xff"[..]).header("k", "v");
    let job = job.build().unwrap();
    let receipts = block_on(Publisher::new(&*feed.url).unwrap().enqueue_all([job.clone(), job])).unwrap();
    site.drain();
    let jobs = site.jobs(&[]);
    assert_eq!((jobs.len(), &jobs[0]["id"]), (1, &json!(receipts[0].id)));
    assert_eq!((&jobs[0]["result_base64"], &jobs[0]["headers"]), (&json!("/w=="), &json!({"k": "v"})));

    site.configure(&feed.partition(", task = 'probe.echo'"));
    let ran = site.run(&["enqueue", "probe.echo", "--source", &feed.queue]);
    assert!(ran.code == Some(2) && ran.stderr.contains("takes bare payloads"), "{ran:?}");
}

#[test]
fn the_client_does_not_depend_on_wasmtime() {
    let tree = "tree --offline --package thallo-queue --all-features --edges no-dev";
    let tree = output(Command::new(env!("CARGO")).args(tree.split(' ')).current_dir(root()));
    assert!(tree.contains("tokio-postgres") && !tree.contains("wasm"), "{tree}");
}

/// Cargo refuses a program in which two versions of `libsqlite3-sys` would be linked.
#[test]
fn the_client_resolves_beside_an_applications_own_sqlite() {
    for own in ["sqlx = { version = '0.8', features = ['sqlite'] }", "rusqlite = '0.30'", "rusqlite = '0.44'"] {
        let project = tempfile::tempdir().unwrap();
        let client = format!("thallo-queue = {{ path = {:?} }}", root().join("queue"));
        let manifest = format!("[package]\nname = 'app'\n[lib]\npath = 'lib.rs'\n[dependencies]\n{client}\n{own}");
        std::fs::write(project.path().join("Cargo.toml"), manifest).unwrap();
        output(Command::new(env!("CARGO")).arg("generate-lockfile").current_dir(&project));
        let locked = std::fs::read_to_string(project.path().join("Cargo.lock")).unwrap();
        assert_eq!(locked.matches("name = \"libsqlite3-sys\"").count(), 1, "{own}");
    }
}
