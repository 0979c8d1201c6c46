//! No command prints a password.

use super::*;

const PASSWORD: &str = "hunter2";

fn printed(site: &Site, args: &[&str]) -> Ran {
    let mut command = site.command(args);
    let ran = Process::start(command.env("THALLO_LOG", "trace,cranelift=off,regalloc2=off,wasmtime=off")).finish();
    assert!(!format!("{ran:?}").contains(PASSWORD), "{args:?}: {ran:?}");
    ran
}

#[test]
fn neither_a_right_nor_a_wrong_password_is_printed() {
    let mut site = Site::on(RedisServer::start(&["--requirepass", PASSWORD]));
    let plain = site.url.clone();
    for (password, works) in [(PASSWORD.to_owned(), true), (format!("{PASSWORD}-wrong"), false)] {
        site.url = plain.replace("//", &format!("//:{password}@"));
        site.configure(&format!("[partition.own]\nstore = {{ url = {plain:?}, password = {password:?} }}"));
        for args in ["run --until-idle", "enqueue a.b --queue own", "status", "status --json", "job list", "check"] {
            let ran = printed(&site, &args.split(' ').collect::<Vec<_>>());
            assert_eq!(ran.code == Some(0), works, "{args}: {ran:?}");
        }
    }
}

#[test]
fn a_password_in_a_mistaken_setting_is_not_printed() {
    let site = Site::new(Store::Sqlite);
    for text in [
        "[store]\nurl = \"reddis://:hunter2@db.invalid\"",
        "[store]\nurl = redis://:hunter2@db.invalid",
        "[store]\npassword = \"hunter2",
        "[store]\npasword = \"hunter2\"",
        "store = \"redis://:hunter2@db.invalid\"",
        "[partition.a]\nstore = \"redis://:hunter2@db.invalid\"",
    ] {
        site.write("thallo.toml", text);
        assert_eq!(printed(&site, &["status"]).code, Some(2), "{text}");
    }
    site.configure("");
    assert_eq!(printed(&site, &["status", "--store", "reddis://:hunter2@db.invalid"]).code, Some(2));
    let help = Process::start(site.command(&["--help"]).env("THALLO_STORE", "redis://:hunter2@db.invalid")).finish();
    assert!(help.stdout.contains("THALLO_STORE") && !help.stdout.contains(PASSWORD));
}
