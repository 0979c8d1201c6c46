//! `job replay`, recordings and `plugin pull`.

use std::fs;
use std::io::Read;

use super::*;
use crate::harness::{Api, guest, root};

const TOKEN: &str = "hunter2-hunter2";

/// The body of a response that is not text.
fn download(api: &Api, path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    api.open("GET", path, 0).read_to_end(&mut bytes).unwrap();
    assert!(bytes.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&bytes));
    bytes.split_off(bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4)
}

/// A server whose answers differ each time, and hold a secret.
fn server() -> WebServer {
    WebServer::start(|request| match &*request.path {
        "/large" => WebReply::new(200, vec![b'x'; 9 << 20]),
        _ => WebReply::new(200, format!("{} {TOKEN}", fastrand::u64(..))),
    })
}

fn recording_site(store: Store, web: &WebServer, loader: &str) -> Site {
    let site = site(
        store,
        &format!(
            "{loader}\n[plugin.reach]\nrecord = true\nhttp = [{:?}]\nenv = {{ API_TOKEN = {TOKEN:?} }}\nsql = {{ main = 'sqlite:app.db' }}\n\
             dirs = [{{ host = 'out', guest = '/out', write = true }}]",
            web.url()
        ),
    );
    site.write("app.db", "");
    fs::create_dir(site.path("out")).unwrap();
    site
}

/// A job that runs these tasks of `reach` in turn, and then fails with all their results.
fn failing(id: &str, steps: Value) -> Value {
    job(id, "reach.fail_after", steps)
}

#[track_caller]
fn replayed_error(site: &Site, args: &[&str]) -> Value {
    let ran = site.run(&[&["job", "replay", "--json"], args].concat());
    assert_eq!(ran.code, Some(1), "{ran:?}");
    serde_json::from_str::<Value>(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))["error"].take()
}

fn a_recording_replays_from_the_store_or_a_file_holds_no_secret_and_goes_with_its_job(store: Store) {
    let web = server();
    let site = recording_site(store, &web, "");
    site.write("out/note", format!("a note with {TOKEN}"));
    let (node, api) = site.serve("a");
    let files = json!([
        ["read", "/out/note"],
        ["remove", "/out/note"],
        ["write", "/out/new"],
        ["read", "/out/new"],
        ["read", "/out/none"]
    ]);
    let steps = json!([
        ["get", web.url()],
        ["fetch", web.url()],
        ["files", files],
        ["insert", "commit"],
        ["env", "API_TOKEN"],
        ["chance", null]
    ]);
    site.enqueue(failing("fails", steps));
    site.enqueue(job("succeeds", "reach.get", web.url()));
    let dead = site.await_state("fails", "dead");
    assert!(dead["error"].as_str().unwrap().contains("a note with ***"), "{dead}");
    assert_eq!(dead["steps"], json!([]));
    site.await_state("succeeds", "succeeded");
    api.get("/v1/jobs/succeeds/recording").refuses(404, "not_found", "`record = true`");

    let recording = download(&api, "/v1/jobs/fails/recording");
    let mut fields = Vec::new();
    flate2::read::GzDecoder::new(recording.strip_prefix(b"thallo recording 1\n").unwrap())
        .read_to_end(&mut fields)
        .unwrap();
    let fields = String::from_utf8_lossy(&fields);
    assert!(fields.contains("a note with ***") && !fields.contains("hunter2"));

    // The version that failed is still among the node's own copies.
    site.plugin("reach", "math");
    until("the node has the new file", || site.json(&["plugin", "versions", "reach"]).len() == 2);
    fs::remove_file(site.path("out/new")).unwrap();
    let requests = web.requests().len();
    assert_eq!(replayed_error(&site, &["fails"]), dead["error"]);
    assert_eq!((web.requests().len(), fs::read_dir(site.path("out")).unwrap().count()), (requests, 0));
    assert_eq!(site.job("fails"), dead);

    let laptop = Site::new(Store::Sqlite);
    laptop.write("job.recording", &recording);
    assert_fails(&laptop.run(&["job", "replay", "--recording", "job.recording"]), 2, "`--plugin`");
    let plugin = guest("reach").display().to_string();
    assert_eq!(replayed_error(&laptop, &["--recording", "job.recording", "--plugin", &plugin]), dead["error"]);

    site.ok(&["job", "delete", "fails"]);
    site.enqueue(json!({"id": "fails", "task": "reach.get", "delay": "1h"}));
    api.get("/v1/jobs/fails/recording").refuses(404, "not_found", "no recording");
    node.stop();
}

fn with_no_recording_a_replay_has_steps_and_state_and_reaches_nothing_unless_live(store: Store) {
    let web = server();
    let site = recording_site(store, &web, "");
    site.configure(&format!(
        "[plugin.reach]\nhttp = [{:?}]\ndirs = [{{ host = 'out', guest = '/out', write = true }}]",
        web.url()
    ));
    site.enqueue(failing("stored", json!([["step", "dice"], ["count", "visits"]])));
    site.enqueue(failing("outside", json!([["files", [["write", "/out/new"]]], ["get", web.url()]])));
    site.ok(&["state", "set", "reach", "visits", "1"]);
    site.drain();
    site.ok(&["state", "set", "reach", "visits", "41"]);
    let first = site.job("stored")["error"].as_str().unwrap().to_owned();
    assert_eq!(replayed_error(&site, &["stored"]), first.replace(",2]", ",42]"));
    assert_eq!(site.ok(&["state", "get", "reach", "visits"]).trim(), "41");

    fs::remove_file(site.path("out/new")).unwrap();
    assert_fails(&site.run(&["job", "replay", "outside"]), 1, "is denied in a replay: `--live`");
    assert_eq!((web.requests().len(), site.path("out/new").exists()), (1, false));
    assert_fails(&site.run(&["job", "replay", "outside", "--live", "--profile", "live.cpuprofile"]), 1, TOKEN);
    assert_eq!(
        (web.requests().len(), site.path("out/new").exists(), site.path("live.cpuprofile").exists()),
        (2, true, true)
    );
    assert_fails(&site.run(&["job", "replay", "nobody"]), 1, "there is no job nobody");
}

fn a_pushed_version_is_pulled_and_replayed_on_another_machine(store: Store) {
    let web = server();
    let site = recording_site(store, &web, "[loader]\naccept_pushed = true\nauto_rollback = false");
    fs::remove_file(site.path("plugins/reach.wasm")).unwrap();
    let (node, api) = site.serve("a");
    let push = |built: &str| {
        site.json(&["plugin", "push", guest(built).to_str().unwrap(), "--name", "reach"]).remove(0)["digest"].take()
    };
    let failed_digest = push("reach");
    let dead = site.await_state(&site.enqueue(failing("fails", json!([["get", web.url()]]))), "dead");
    push("math");
    let start = &failed_digest.as_str().unwrap()[..8];
    assert_eq!(download(&api, &format!("/v1/plugins/reach/file?digest={start}")), fs::read(guest("reach")).unwrap());
    api.get("/v1/plugins/reach/file?digest=zz").refuses(404, "not_found", "no pushed version");
    node.stop();
    fs::remove_dir_all(site.path(".thallo")).unwrap();
    assert_eq!(replayed_error(&site, &["fails"]), dead["error"]);

    assert_eq!(site.ok(&["plugin", "pull", "reach"]), "reach.wasm\n");
    assert_fails(&site.run(&["plugin", "pull", "reach", "--digest", start]), 2, "`--output`");
    site.ok(&["plugin", "pull", "reach", "--digest", start, "--output", "old.wasm"]);
    for (file, built) in [("reach.wasm", "math"), ("old.wasm", "reach")] {
        assert!(fs::read(site.path(file)).unwrap() == fs::read(guest(built)).unwrap());
    }
    assert_fails(&site.run(&["plugin", "pull", "probe"]), 1, "no pushed version of probe");
}

on_every_store!(
    a_recording_replays_from_the_store_or_a_file_holds_no_secret_and_goes_with_its_job,
    with_no_recording_a_replay_has_steps_and_state_and_reaches_nothing_unless_live,
    a_pushed_version_is_pulled_and_replayed_on_another_machine,
);

#[test]
fn a_recording_stops_at_its_limit_and_its_job_goes_on() {
    let web = server();
    let site = recording_site(Store::Sqlite, &web, "");
    site.enqueue(failing("large", json!([["size", format!("{}/large", web.url())]])));
    site.drain();
    assert_eq!(site.job("large")["error"], format!("[{}]", 9 << 20));
    assert_fails(&site.run(&["job", "replay", "large"]), 1, "the recording ends at its limit of 8 MiB");
}

#[test]
fn a_replay_has_a_body_that_broke_off_and_a_file_as_it_was_before_the_attempt() {
    let web = server();
    let site = recording_site(Store::Sqlite, &web, "");
    let config = fs::read_to_string(site.path("thallo.toml")).unwrap();
    site.write("thallo.toml", config.replace("record = true", "record = true\nmax_reply = '1MiB'"));
    site.write("out/note", "a note");
    site.enqueue(failing("broken", json!([["fetch", format!("{}/large", web.url())]])));
    site.enqueue(failing("removes", json!([["files", [["remove", "/out/note"], ["read", "/out/note"]]]])));
    site.drain();
    assert_eq!(site.job("removes")["error"], r#"[["",null]]"#);
    assert!(site.job("broken")["error"].to_string().len() < 1000);
    for id in ["broken", "removes"] {
        assert_eq!(replayed_error(&site, &[id]), site.job(id)["error"]);
    }
}

#[test]
fn a_command_of_either_preview_replays_with_its_files() {
    for built in ["command-wasip1", "command-wasip2"] {
        let site = Site::new(Store::Sqlite);
        site.plugin("command", built);
        site.configure("[plugin.command]\nrecord = true\ndirs = [{ host = 'data', guest = '/data' }]");
        fs::create_dir(site.path("data")).unwrap();
        site.write("data/note", "a note");
        site.enqueue(json!({"id": "fails", "task": "command", "payload_text": "quote /data/note", "max_attempts": 1}));
        site.enqueue(json!({"id": "sleeps", "task": "command", "payload_text": "sleep 600000", "timeout": "1s", "max_attempts": 1}));
        site.drain();
        fs::remove_dir_all(site.path("data")).unwrap();
        let error = site.job("fails")["error"].take();
        assert!(error.as_str().unwrap().contains("a note"), "{error}");
        assert_eq!(replayed_error(&site, &["fails"]), error);
        let error = site.job("sleeps")["error"].to_string();
        assert!(error.contains("<waiting in wasi.poll>") && error.contains("command::main"), "{error}");
    }
}

/// The fixture is of an earlier build of `reach`, with two kinds of HTTP, files, SQL and state.
#[test]
fn a_recording_of_format_1_replays_and_a_damaged_or_newer_one_is_refused() {
    let (site, fixtures) = (Site::new(Store::Sqlite), root().join("tests/fixtures"));
    let (whole, plugin) = (fs::read(fixtures.join("recording-1")).unwrap(), guest("reach"));
    let args = ["--recording", "file", "--plugin", plugin.to_str().unwrap()];
    site.write("file", &whole);
    let expected = fs::read_to_string(fixtures.join("recording-1.error")).unwrap();
    assert_eq!(replayed_error(&site, &args), expected);

    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, cause) in [
        (&flipped[..], "is damaged"),
        (&whole[..whole.len() - 1], "cut short"),
        (&whole[..5], "not a Thallo recording"),
        (b"", "not a Thallo recording"),
        (b"thallo recording 2\n...", "format 2, and this program reads 1: upgrade it"),
    ] {
        site.write("file", bytes);
        assert_fails(&site.run(&[&["job", "replay"], &args[..]].concat()), 2, cause);
    }
}
