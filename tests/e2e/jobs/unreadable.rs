//! A job whose record is damaged is set aside whole, and harms no other.

use super::*;

on_every_store!(one_unreadable_job_among_a_dead_nodes_is_parked_and_the_others_keep_their_priority);

fn damage_first_job(site: &Site) {
    match (&site.redis, &site.postgres) {
        (_, Some(server)) => {
            server.query(
                "UPDATE thallo.large_part SET bytes = 'damaged' WHERE job = (SELECT min(job) FROM thallo.job_id)",
            );
        }
        (Some(redis), _) => redis.query(&["LSET", "{thallo}:page:1", "1", "work.main\ndamaged"]),
        (None, None) => {
            let file = rusqlite::Connection::open(site.path("thallo.db")).unwrap();
            file.execute_batch("UPDATE spec SET spec = CAST('damaged' AS BLOB) WHERE job = (SELECT min(key) FROM job)")
                .unwrap();
        }
    }
}

fn one_unreadable_job_among_a_dead_nodes_is_parked_and_the_others_keep_their_priority(store: Store) {
    let site = site_with_probe(store, SHORT_LEASE);
    make_work_slow(&site);
    // On PostgreSQL, only a record of some size has a row of its own.
    let ids = site.enqueue_all(vec![with(work(), json!({"priority": -1, "headers": {"pad": "x".repeat(300)}})); 10]);
    let node = site.node("a");
    site.await_count("running", 10);
    node.kill();
    damage_first_job(&site);
    site.ok(&["queue", "pause", "default"]);
    make_work_quick(&site);
    site.configure(&format!("{SHORT_LEASE}[partition.default]\nconcurrency = 1"));
    let _successor = site.node("b");
    site.await_count("running", 0);
    let urgent = site.enqueue(work());
    site.ok(&["queue", "resume", "default"]);
    site.await_count("succeeded", 10);
    assert_eq!(site.jobs(&["--state", "succeeded"]).last().unwrap()["id"], *urgent);

    let damaged = site.job(&ids[0]);
    assert!(
        damaged["state"] == "parked" && damaged["payload_text"].as_str().unwrap().ends_with("damaged"),
        "{damaged}"
    );
    site.ok(&["job", "delete", &ids[0]]);
}
