//! Who can open the files that Thallo creates.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::*;

const SERVICE: User = User { id: 61000, member_of: None };
const MEMBER: User = User { id: 61001, member_of: Some(SERVICE.id) };

fn all_beneath(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| [all_beneath(&path), vec![path]].concat()).collect()
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn no_file_is_open_to_others_also_if_an_earlier_release_left_it_so() {
    let site = Site::at("sqlite:data/thallo.db");
    site.configure(
        "[loader]\nstate_dir = 'data/state'\ncache_dir = 'data/cache'\n\
         [partition.default]\n[partition.own]\nstore = { url = 'sqlite:data/own.db' }",
    );
    site.plugin("math", "math");
    fs::create_dir(site.path("data")).unwrap();
    chmod(&site.path("data"), 0o755);
    let spool = |args: &[&str]| site.command(&[args, &["--spool", "data/spool.db"]].concat());
    let start = || {
        let node = site.node("a");
        let id = Process::start(&mut spool(&["enqueue", "math.add", r#"{"a": 2, "b": 3}"#])).finish().stdout;
        site.await_state(id.trim(), "succeeded");
        let mut relay = Process::start(&mut spool(&["relay"]));
        relay.await_log("forwarding");
        (node, relay)
    };
    let open_to_others = || {
        let is_open = |path: &PathBuf| fs::metadata(path).is_ok_and(|found| found.mode() & 0o077 != 0);
        // Users may share the cache's own folder, and each has a closed one in it.
        let all = all_beneath(&site.path("data")).into_iter().filter(|path| !path.ends_with("cache"));
        all.filter(is_open).collect::<Vec<_>>()
    };

    let running = start();
    for name in ["thallo.db-wal", "own.db-shm", "spool.db-wal", "state/node-a/math", "cache"] {
        until(&format!("there is {name}"), || site.path("data").join(name).exists());
    }
    assert_eq!(open_to_others(), [] as [PathBuf; 0]);

    // The processes are killed, so that each -wal and -shm file stays.
    drop(running);
    fs::create_dir(site.path("data/cache/compiled")).unwrap();
    site.write("data/cache/compiled/code", "");
    site.write("data/spool.db.lock", "");
    let is_ours = |path: &PathBuf| !path.to_string_lossy().contains("compiled-");
    for path in all_beneath(&site.path("data")).into_iter().filter(is_ours) {
        chmod(&path, if path.is_dir() { 0o755 } else { 0o644 });
    }
    let _running = start();
    assert_eq!(open_to_others(), [] as [PathBuf; 0]);
}

mod needs_root {
    use super::*;

    #[test]
    #[ignore = "needs root on Linux"]
    fn a_member_of_the_services_group_uses_its_store_and_leaves_nothing_in_its_way() {
        let unit = fs::read_to_string(root().join("config/thallo.service")).unwrap();
        let setting = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap();
        // 0o770 is the folder's mode under a unit that was installed with an earlier release.
        for folder_mode in [u32::from_str_radix(setting("StateDirectoryMode"), 8).unwrap(), 0o770] {
            let mut site = Site::new(Store::Sqlite);
            let config = fs::read_to_string(root().join("config/server.toml")).unwrap();
            site.write(
                "thallo.toml",
                config.replace("/var/lib/thallo", "lib").replace("/var/cache/thallo", "lib/cache"),
            );
            site.open_to_all();
            fs::create_dir(site.path("lib")).unwrap();
            chown(site.path("lib"), Some(SERVICE.id), Some(SERVICE.id)).unwrap();
            chmod(&site.path("lib"), folder_mode);
            let run = |user, umask, args: &[&str]| Process::start(&mut site.command_as(user, umask, args)).finish();
            let service = || {
                let ran = run(SERVICE, setting("UMask"), &["run", "--until-idle"]);
                assert_eq!(ran.code, Some(0), "{ran:?}");
            };

            // An earlier release left the store with mode 0o640. A member is told why it is refused, and creates no
            // -wal file.
            service();
            chmod(&site.path("lib/thallo.db"), 0o640);
            let refused = run(MEMBER, "022", &["status"]);
            assert!(refused.code == Some(2) && refused.stderr.contains("chmod g+rw"), "{refused:?}");
            assert!(!site.path("lib/thallo.db-wal").exists());
            service();

            for args in [&["status"][..], &["enqueue", "a.b", "--id", "members"]] {
                let ran = run(MEMBER, "077", args);
                assert_eq!(ran.code, Some(0), "{ran:?}");
            }
            let waiting =
                Process::start(&mut site.command_as(MEMBER, "077", &["enqueue", "a.b", "--id", "2", "--wait"]));
            until("it has enqueued", || site.run(&["job", "show", "2"]).code == Some(0));
            waiting.kill();
            assert!(site.path("lib/thallo.db-wal").exists());
            service();
            assert_eq!(site.job("members")["state"], "parked");
            assert_eq!(run(User::NOBODY, "022", &["status"]).code, Some(2));
        }
    }

    #[test]
    #[ignore = "needs root on Linux"]
    fn a_user_who_opens_a_store_while_another_creates_its_wal_can_write() {
        let mut site = Site::at("sqlite:lib/thallo.db");
        site.open_to_all();
        fs::create_dir(site.path("lib")).unwrap();
        chown(site.path("lib"), Some(SERVICE.id), Some(SERVICE.id)).unwrap();
        chmod(&site.path("lib"), 0o770);
        std::thread::scope(|scope| {
            for user in [SERVICE, MEMBER] {
                let site = &site;
                scope.spawn(move || {
                    for _ in 0..60 {
                        let ran = Process::start(&mut site.command_as(user, "022", &["enqueue", "a.b"])).finish();
                        assert_eq!(ran.code, Some(0), "{ran:?}");
                    }
                });
            }
        });
    }
}
