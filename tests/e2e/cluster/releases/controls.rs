//! `plugin rollback`, `unpin`, `pause` and `resume`

use super::*;

on_every_store!(a_rollback_pins_an_overwritten_file_on_every_node, a_pause_holds_one_plugins_jobs_in_order);

fn drop_in(site: &Site, nodes: usize, file: &[u8]) {
    site.write("plugins/p.wasm", file);
    until("every node has loaded it", || all_serve(site, nodes, file));
}

fn a_rollback_pins_an_overwritten_file_on_every_node(store: Store) {
    let (site, [old, new]) = (Site::new(store), [1, 2].map(|number| version(number, "none")));
    let (a, _b) = (site.node("a"), site.node("b"));
    drop_in(&site, 2, &old);
    let nothing = site.run(&["plugin", "rollback", "p"]);
    assert!(nothing.code == Some(1) && nothing.stderr.contains("no earlier version"), "{nothing:?}");
    drop_in(&site, 2, &new);
    assert_eq!(serving_version(&site), 2);

    assert!(site.ok(&["plugin", "rollback", "p"]).contains(&digest(&old)[..12]));
    a.stop();
    let _a = site.node("a");
    assert!(all_serve(&site, 2, &old) && site.ok(&["plugin", "list"]).contains("file, pinned"));
    assert_eq!(serving_version(&site), 1);
    let versions = site.json(&["plugin", "versions", "p"]);
    let versions: Vec<_> = versions.iter().map(|it| json!([it["digest"], it["serves_on"]])).collect();
    assert_eq!(versions, [json!([digest(&old), ["a", "b"]]), json!([digest(&new), []])]);

    let _later = site.node("later");
    let partly = site.run(&["plugin", "rollback", "p", "--to", &digest(&old)[..8]]);
    assert!(partly.code == Some(1) && partly.stderr.contains("later: the pinned version"), "{partly:?}");
    site.ok(&["plugin", "unpin", "p"]);
    assert!(all_serve(&site, 3, &new));
}

fn a_pause_holds_one_plugins_jobs_in_order(store: Store) {
    let site = Site::new(store);
    site.write("plugins/p.wasm", version(1, "none"));
    site.plugin("math", "math");
    let node = site.node("a");
    site.ok(&["plugin", "pause", "p"]);
    let add = json!({"task": "math.add", "payload": {"a": 1, "b": 2}});
    let (held, mut behind) = (json!({"task": "p", "payload": 0, "group": "g"}), add.clone());
    behind["group"] = "g".into();
    let ids = site.enqueue_all([held, behind, json!({"task": "p", "payload": 0, "exclusive": "cluster"}), add]);
    site.await_state(&ids[3], "succeeded");
    for id in [&ids[0], &ids[2]] {
        let parked = site.await_state(id, "parked");
        assert!(parked["error"].as_str().unwrap().contains("paused") && parked["attempt"] == 0, "{parked}");
    }

    node.stop();
    site.drain();
    assert_eq!((site.count("parked"), site.count("ready")), (2, 1));
    let _node = site.node("a");
    assert_eq!(listed(&site)[0]["paused"], true);
    site.ok(&["plugin", "resume", "p"]);
    site.await_count("succeeded", 4);
}

#[test]
fn a_mistyped_name_gets_a_suggestion() {
    let site = Site::new(Store::Sqlite);
    site.plugin("math", "math");
    let _node = site.node("a");
    for (order, code) in [("rollback", 1), ("withdraw", 1), ("versions", 1), ("pause", 0)] {
        let ran = site.run(&["plugin", order, "maht"]);
        assert!(ran.code == Some(code) && ran.stderr.contains("did you mean `math`"), "{ran:?}");
    }
}
