//! Which project a command belongs to, by the folder that it is run in.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

/// Enqueues a job from `folder`, and says whether that made a store there.
fn enqueue_makes_a_store_in(site: &Site, folder: &str) -> bool {
    fs::create_dir_all(site.path(folder)).unwrap();
    let ran = Process::start(site.command(&["enqueue", "a.b"]).current_dir(site.path(folder))).finish();
    assert_eq!(ran.code, Some(0), "{ran:?}");
    site.path(folder).join("thallo.db").exists()
}

fn a_command_in_a_subfolder_uses_the_projects_store(store: Store) {
    let site = Site::new(store);
    assert!(!enqueue_makes_a_store_in(&site, "src/mail"));
    assert_eq!(site.count("ready"), 1);
}

on_every_store!(a_command_in_a_subfolder_uses_the_projects_store);

#[test]
fn a_project_with_no_configuration_is_found_by_its_store() {
    let site = Site::new(Store::Sqlite);
    fs::remove_file(site.path("thallo.toml")).unwrap();
    site.plugin("math", "math");
    assert!(enqueue_makes_a_store_in(&site, "."));
    assert!(!enqueue_makes_a_store_in(&site, "src"));
    assert_eq!(site.count("ready"), 2);
    let listed = Process::start(site.command(&["plugin", "list"]).current_dir(site.path("src"))).finish();
    assert!(listed.stdout.contains("math"), "{listed:?}");
}

#[test]
fn the_nearest_project_wins_and_a_folder_that_all_can_write_ends_the_search() {
    let site = Site::new(Store::Sqlite);
    for folder in ["inner", "shared"] {
        fs::create_dir(site.path(folder)).unwrap();
        site.write(&format!("{folder}/thallo.toml"), "");
    }
    fs::set_permissions(site.path("shared"), Permissions::from_mode(0o1777)).unwrap();
    assert!(!enqueue_makes_a_store_in(&site, "inner/src") && site.path("inner/thallo.db").exists());
    assert!(enqueue_makes_a_store_in(&site, "shared/mine"));
    assert!(!site.path("thallo.db").exists() && !site.path("shared/thallo.db").exists());
}

#[test]
fn a_store_below_a_configuration_is_used_only_if_that_names_it() {
    let site = Site::new(Store::Sqlite);
    fs::create_dir(site.path("data")).unwrap();
    site.ok(&["enqueue", "a.b", "--store", "sqlite:data/thallo.db"]);
    let enqueue = || Process::start(site.command(&["enqueue", "a.b"]).current_dir(site.path("data"))).finish();
    let ran = enqueue();
    assert!(ran.code == Some(2) && ran.stderr.contains("put an empty thallo.toml beside it"), "{ran:?}");

    site.write("thallo.toml", "store.url = 'sqlite:data/thallo.db'");
    assert_eq!(enqueue().code, Some(0));
    assert_eq!(site.count("ready"), 2);
}

#[test]
fn a_project_that_all_can_write_is_found() {
    let site = Site::new(Store::Sqlite);
    fs::set_permissions(site.path(""), Permissions::from_mode(0o777)).unwrap();
    assert!(!enqueue_makes_a_store_in(&site, "src"));
}

mod needs_root {
    use super::*;

    #[test]
    #[ignore = "needs root on Linux"]
    fn another_users_project_is_refused() {
        let site = Site::new(Store::Sqlite);
        fs::set_permissions(site.path(""), Permissions::from_mode(0o777)).unwrap();
        assert!(!enqueue_makes_a_store_in(&site, "src"));
        std::os::unix::fs::chown(site.path("thallo.toml"), Some(User::NOBODY.id), None).unwrap();
        let ran = Process::start(site.command(&["enqueue", "a.b"]).current_dir(site.path("src"))).finish();
        assert!(ran.code == Some(2) && ran.stderr.contains("belongs to another user"), "{ran:?}");
    }
}
