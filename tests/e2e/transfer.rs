//! `store export` and `store import`. The conformance suite has every pair of stores, and all that an export holds.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::harness::{Process, Site, Store, assert_fails, guest};

/// Its nodes have the plugin `probe` only if it is pushed.
fn site(store: Store) -> Site {
    let site = Site::new(store);
    site.configure("[loader]\naccept_pushed = true\n[partition.default]\nqueues = ['default', 'paused']");
    site
}

fn echo(payload: u64) -> Value {
    json!({"task": "probe.echo", "payload": payload, "group": "g"})
}

fn export(site: &Site) -> String {
    site.ok(&["store", "export", "backup"]);
    site.path("backup").display().to_string()
}

/// Redis lists the jobs behind a group's head in no order.
fn jobs_by_id(site: &Site) -> BTreeMap<String, Value> {
    site.jobs(&[]).into_iter().map(|job| (job["id"].to_string(), job)).collect()
}

#[test]
fn work_moves_through_every_kind_of_store_and_goes_on() {
    let first = site(Store::Sqlite);
    let done = first.enqueue_all([echo(0), json!({"task": "probe.echo", "payload": 0, "queue": "paused"})]);
    first.ok(&["queue", "pause", "paused"]);
    let node = first.node("a");
    first.ok(&["plugin", "push", guest("probe-wasip1").to_str().unwrap(), "--name", "probe"]);
    first.await_state(&done[0], "succeeded");
    node.stop();
    first.ok(&["state", "set", "probe", "key", "7"]);
    first.enqueue_all((1..=50).map(echo));
    let (jobs, mut from) = (jobs_by_id(&first), first);
    for store in [Store::Postgres, Store::Redis, Store::Sqlite, Store::Redis, Store::Postgres] {
        let to = site(store);
        assert!(to.ok(&["store", "import", &export(&from)]).starts_with("imported 52 jobs (51 ready, 1 succeeded)"));
        assert_eq!(jobs_by_id(&to), jobs, "in {store:?}");
        from = to;
    }
    from.drain();
    let results = from.jobs(&["--state", "succeeded"]).into_iter().rev().map(|job| job["result"].clone());
    assert!(results.eq((0..=50).map(Value::from)));
    assert_eq!(
        (&from.job(&done[1])["state"], from.ok(&["state", "get", "probe", "key"]).trim()),
        (&json!("ready"), "7")
    );
}

fn a_store_that_is_not_empty_and_a_file_that_is_cut_short_are_refused(store: Store) {
    let (from, to) = (site(store), site(store));
    from.enqueue_all((0..100).map(echo));
    let whole = export(&from);
    assert_fails(&from.run(&["store", "import", &whole]), 1, "is not empty");
    let bytes = fs::read(&whole).unwrap();
    to.write("cut", &bytes[..bytes.len() - 1]);
    for flags in [&[][..], &["--dry-run"]] {
        assert_fails(&to.run(&[&["store", "import", "cut"], flags].concat()), 1, "cut short");
    }
    assert!(to.ok(&["store", "import", &whole, "--dry-run"]).contains("is whole, and holds 100 jobs"));
    assert_eq!(to.json(&["store", "import", &whole])[0]["jobs"]["ready"], 100);
}

on_every_store!(a_store_that_is_not_empty_and_a_file_that_is_cut_short_are_refused);

#[test]
fn a_backup_is_private_and_replaces_only_a_backup_and_only_when_it_is_whole() {
    let site = site(Store::Redis);
    site.enqueue(echo(1));
    let before = fs::read(export(&site)).unwrap();
    assert_eq!(fs::metadata(site.path("backup")).unwrap().mode() & 0o777, 0o600);
    assert_fails(&site.run(&["store", "export", "thallo.toml"]), 1, "is not an export");
    let _node = site.node("a");
    assert_fails(&site.run(&["store", "export", "backup"]), 1, "lease");
    assert!(fs::read(site.path("backup")).unwrap() == before);
}

#[test]
fn a_pipe_carries_a_partitions_store_with_what_its_intake_held() {
    let (site, from, to) = (site(Store::Sqlite), Site::new(Store::Postgres), site(Store::Sqlite));
    site.configure(&format!("[partition.bulk]\nstore = {{ url = {:?} }}", from.url));
    site.drain();
    let id = from.postgres.as_ref().unwrap().query(r#"SELECT thallo.enqueue('{"task": "a.b", "queue": "bulk"}')"#);
    assert!(site.run(&["store", "export", "main"]).stderr.contains("partition bulk has a store of its own"));

    to.configure("[partition.bulk]\nstore = { url = 'sqlite:bulk.db' }");
    let mut export = site.command(&["store", "export", "-", "--partition", "bulk"]);
    let mut export = export.stdout(std::process::Stdio::piped()).spawn().unwrap();
    let mut import = to.command(&["store", "import", "-", "--partition", "bulk"]);
    let imported = Process::start(import.stdin(export.stdout.take().unwrap())).finish();
    assert!(export.wait().unwrap().success() && imported.code == Some(0), "{imported:?}");
    to.drain();
    assert_eq!(to.job(&id)["queue"], "bulk");
}

#[test]
fn an_export_goes_only_into_a_store_of_the_same_role() {
    let site = site(Store::Sqlite);
    let stores = |name| {
        format!("[partition.a]\nstore.url = 'sqlite:{name}-a.db'\n[partition.b]\nstore.url = 'sqlite:{name}-b.db'")
    };
    site.configure(&stores("old"));
    site.drain();
    site.ok(&["store", "export", "main"]);
    assert!(site.ok(&["store", "export", "a", "--partition", "a"]).contains("of partition a"));
    site.configure(&stores("new"));
    for (arguments, advice) in [
        (&["a"][..], "add `--partition a`"),
        (&["a", "--partition", "b"], "an export of partition a"),
        (&["main", "--partition", "a"], "leave out `--partition`"),
    ] {
        assert_fails(&site.run(&[&["store", "import", "--store", "sqlite:new.db"], arguments].concat()), 1, advice);
    }
    assert!(["new.db", "new-a.db", "new-b.db"].iter().all(|name| !site.path(name).exists()));
}

/// Each job carries 20 KB, so holding the further ones would take 110 MiB.
fn a_transfer_takes_no_more_memory_for_more_jobs(store: Store) {
    let from = site(store).returning_freed_memory();
    let peaks_mib = |more_jobs: usize| {
        from.enqueue_all(vec![json!({"task": "a.b", "group": "g", "payload": "x".repeat(20_000)}); more_jobs]);
        let (to, file) = (site(store).returning_freed_memory(), from.path("backup").display().to_string());
        [(&from, "export"), (&to, "import")].map(|(site, verb)| {
            let command = site.start(&["store", verb, &file]);
            let cap = command.cap_memory(300);
            assert_eq!(command.finish().code, Some(0));
            cap.peak_mib()
        })
    };
    let (few, many) = (peaks_mib(1500), peaks_mib(6000));
    assert!(many.iter().zip(few).all(|(many, few)| *many < few + 50), "{few:?} MiB, and then {many:?} MiB");
}

on_every_store!(a_transfer_takes_no_more_memory_for_more_jobs);
