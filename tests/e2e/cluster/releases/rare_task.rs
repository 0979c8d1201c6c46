//! Each task has a probation of its own.

use super::*;

#[test]
fn a_version_that_breaks_only_a_rare_task_is_rolled_back_after_it_has_passed_and_the_node_has_restarted() {
    let site = Site::new(Store::Sqlite);
    site.configure("[loader]\nprobation = { successes = 10 }\n[partition.default]\nmax_attempts = 1");
    // The new version has no clock, so its task `sleep` fails and `main` works.
    let [old, new] = ["probe-wasip1", "probe-unknown"].map(|built| std::fs::read(guest(built)).unwrap());
    let run_rare_task = || site.await_state(&site.enqueue(json!({"task": "p.sleep", "payload": 1})), "succeeded");
    site.write("plugins/p.wasm", &old);
    let mut node = site.node("a");
    let cap = node.cap_memory(300);
    site.write("plugins/p.wasm", &new);
    until("the new version serves", || all_serve(&site, 1, &new));
    site.enqueue_all((0..30).map(|_| json!({"task": "p"})));
    node.await_log("plugin passed its probation");
    site.await_count("succeeded", 30);
    site.await_state(&site.enqueue(json!({"task": "p.count"})), "succeeded");
    run_rare_task();
    run_rare_task();
    drop(cap);
    node.stop();

    let mut node = site.node("a");
    let _cap = node.cap_memory(300);
    let report = listed(&site).remove(0);
    let tasks = &report["task_probation"];
    assert!(report["probation"].is_null() && tasks["successes"]["p.main"].is_null(), "{report}");
    assert_eq!([&tasks["successes"]["p.sleep"], &tasks["successes"]["p.count"], &tasks["failures"]], [0, 1, 2]);
    assert!(site.ok(&["plugin", "list"]).contains("tasks on probation (allocate 0/10, "));

    run_rare_task();
    node.await_log("plugin rolled back");
    until("the old version serves", || all_serve(&site, 1, &old));
    assert!(listed(&site)[0]["refused"]["why"].as_str().unwrap().contains("p.sleep"));
}

#[test]
fn a_state_folder_of_the_first_release_opens_and_its_passed_version_has_no_task_on_probation() {
    let site = Site::new(Store::Sqlite);
    let files = [version(1, "none"), version(2, "none"), version(3, "traps")];
    let statuses = [json!("promising"), json!("passed"), json!({"refused": "it trapped"})];
    let mut versions = Vec::new();
    std::fs::create_dir_all(site.path(".thallo/node-a/p")).unwrap();
    for (file, status) in files.iter().zip(statuses) {
        site.write(&format!(".thallo/node-a/p/{}.wasm", digest(file)), file);
        versions.push(json!({"digest": digest(file), "origin": "file", "status": status}));
    }
    let never = "1970-01-01T00:00:00Z";
    let history = json!({"versions": versions, "file": digest(&files[2]), "last_push": never, "unpinned_at": never});
    site.write(".thallo/node-a/p/history-1.json", history.to_string());
    site.write("plugins/p.wasm", &files[2]);

    let node = site.node("a");
    let _cap = node.cap_memory(300);
    assert_eq!(serving_version(&site), 2);
    let report = listed(&site).remove(0);
    assert_eq!(report["refused"]["why"], "it trapped");
    assert!(report["probation"].is_null() && report["task_probation"].is_null(), "{report}");
}
