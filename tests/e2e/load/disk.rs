//! The embedded store on a full disk, and the space that it gives back.

use super::*;

fn file_mib(site: &Site) -> u64 {
    std::fs::metadata(site.path("thallo.db")).unwrap().len() >> 20
}

#[test]
fn the_file_shrinks_once_its_backlog_is_drained() {
    let site = site_with_probe(Store::Sqlite, "[partition.default]\nkeep_finished = { count = 10 }");
    write_jobs(&site, "jobs.jsonl", json!({"task": "probe", "payload_text": "x".repeat(20_000)}), 3000);
    site.ok(&["enqueue", "--file", "jobs.jsonl"]);
    assert!(file_mib(&site) > 50);
    let _node = site.node("a");
    until("the file is small again", || file_mib(&site) < 10);
    assert_eq!(site.count("dead"), 0);
}

mod needs_root {
    use std::path::PathBuf;
    use std::process::Command;

    use super::*;

    /// A file system of 64 MiB at the site's folder `disk`, until this is dropped.
    struct SmallDisk(PathBuf);

    impl SmallDisk {
        fn under(site: &mut Site, configuration: &str) -> Self {
            let path = site.path("disk");
            std::fs::create_dir(&path).unwrap();
            output(Command::new("mount").args(["-t", "tmpfs", "-o", "size=64m,mode=700", "tmpfs"]).arg(&path));
            site.url = "sqlite:disk/thallo.db".into();
            site.configure(configuration);
            Self(path)
        }
    }

    impl Drop for SmallDisk {
        fn drop(&mut self) {
            assert!(Command::new("umount").arg("--lazy").arg(&self.0).status().unwrap().success());
        }
    }

    /// Enqueues copies of `job` until the store refuses them. Gives how many it has accepted.
    fn fill(site: &Site, job: serde_json::Value) -> u64 {
        write_jobs(site, "jobs.jsonl", job, 200);
        let refusal = eventually("the store is full", || {
            Some(site.run(&["enqueue", "--file", "jobs.jsonl"])).filter(|ran| ran.code != Some(0))
        });
        assert!(refusal.stderr.contains("is full: its last 16 MiB are kept"), "{refusal:?}");
        site.count("ready")
    }

    #[test]
    #[ignore = "needs root on Linux"]
    fn a_store_that_producers_have_filled_is_drained_although_results_outweigh_the_disk() {
        let mut site = site_with_probe(Store::Sqlite, "");
        let _disk = SmallDisk::under(&mut site, "");
        let dead = site.enqueue(json!({"task": "probe.fatal", "payload": "no"}));
        let accepted = fill(&site, json!({"task": "probe.echo", "payload_text": "x".repeat(10_000)}));
        let first = site.jobs(&["--task", "probe.echo"]).remove(0);
        site.ok(&["job", "delete", first["id"].as_str().unwrap()]);

        let (node, api) = site.serve("a");
        let _cap = node.cap_memory(400);
        until("every job has run", || site.count("ready") + site.count("running") == 0);
        let metrics = api.get("/metrics").body;
        let succeeded = metrics.lines().find(|line| line.contains("probe.echo") && line.contains("succeeded")).unwrap();
        assert_eq!(succeeded.rsplit(' ').next().unwrap(), (accepted - 2).to_string(), "{succeeded}");
        assert_eq!((site.count("dead"), &site.job(&dead)["state"]), (1, &json!("dead")));
        site.ok(&["enqueue", "--file", "jobs.jsonl"]);
        assert!(node.stop().stderr.contains("ahead of `keep_finished`"));
    }

    #[test]
    #[ignore = "needs root on Linux"]
    fn operators_can_cancel_and_delete_all_jobs_of_a_full_store() {
        let mut site = site_with_probe(Store::Sqlite, "");
        let _disk = SmallDisk::under(&mut site, "");
        let accepted = fill(&site, json!({"task": "probe", "payload_text": "x".repeat(3000)}));
        site.ok(&["queue", "pause", "default"]);
        assert_eq!(site.ok(&["job", "cancel", "--state", "ready"]).lines().count() as u64, accepted);
        assert_eq!(site.ok(&["job", "delete", "--state", "cancelled"]).lines().count() as u64, accepted);
        site.ok(&["enqueue", "--file", "jobs.jsonl"]);
    }
}
