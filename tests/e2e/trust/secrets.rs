//! `[plugin.NAME.secrets]`

use base64::prelude::*;

use super::*;
use crate::harness::{WebReply, WebServer};

const VALUE: &str = "sk live/4f9a&2c71";
const IN_QUERY: &str = "sk%20live%2F4f9a%262c71";

/// `partner` is the secret's origin, and `other` is granted too. The partner redirects to wherever `/to/` is followed by.
struct Servers {
    partner: WebServer,
    other: WebServer,
}

impl Servers {
    fn start() -> Self {
        let partner = WebServer::start(|request| match request.path.strip_prefix("/to/") {
            Some(location) => WebReply::new(307, "").header("location", location),
            None => WebReply::new(200, "taken"),
        });
        Self { partner, other: WebServer::start(|_| WebReply::new(200, "taken")) }
    }

    fn site(&self, store: Store, value: &str) -> Site {
        let site = Site::new(store);
        site.plugin("reach", "reach");
        let (partner, other) = (self.partner.url(), self.other.url());
        site.configure(&format!(
            "[plugin.reach]\nhttp = [{other:?}]\nsecrets.KEY = {{ {value}, http = [{partner:?}] }}"
        ));
        site
    }
}

fn exec(site: &Site, task: &str, payload: Value) -> Value {
    let ran = site.run(&["exec", "plugins/reach.wasm", task, "--payload", &payload.to_string(), "--json"]);
    assert!(![VALUE, IN_QUERY].iter().any(|form| format!("{ran:?}").contains(form)), "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

#[test]
fn the_guest_has_a_placeholder_and_only_the_secrets_origin_gets_the_value() {
    let servers = Servers::start();
    let (site, partner, other) =
        (servers.site(Store::Sqlite, &format!("value = {VALUE:?}")), servers.partner.url(), servers.other.url());
    let variables = exec(&site, "env", json!("KEY"))["result"].take();
    assert!(variables[0].as_str().unwrap().starts_with("thallo_secret_") && variables[0] == variables[1]);

    let sent = exec(&site, "send", json!([format!("{partner}/a?k=$KEY&z=1"), "Bearer $KEY $KEY", "", 0]));
    assert_eq!(sent["result"][1], "taken");
    let [request] = &servers.partner.requests()[..] else { panic!() };
    assert_eq!(
        (&request.path, request.header("x-key")),
        (&format!("/a?k={IN_QUERY}&z=1"), Some(&*format!("Bearer {VALUE} {VALUE}")))
    );

    let to_other =
        format!("sending the secret KEY to {other} is not granted: add {other:?} to `plugin.reach.secrets.KEY.http`");
    for (url, header, body, padding, cause) in [
        (other.clone(), "$KEY", "", 0, &*to_other),
        (format!("{other}/?k=$KEY"), "", "", 0, &to_other),
        (format!("{partner}/$KEY"), "", "", 0, "the secret KEY is in a request's host or path"),
        (partner.clone(), "", "k=$KEY", 0, "the secret KEY is in a request's body"),
        (partner.clone(), "", "k=$KEY", 3 << 20, "the secret KEY is in a request's body"),
    ] {
        let error = exec(&site, "send", json!([url, header, body, padding]))["error"].take();
        assert!(error.as_str().is_some_and(|error| error.contains(cause)), "{url}: {error}");
    }
    assert_eq!((servers.partner.requests().len(), servers.other.requests().len()), (1, 0));
    assert_eq!(exec(&site, "send", json!([partner, "$KEY", "end", 3 << 20]))["result"][1], "taken");
    assert_eq!(servers.partner.requests().last().unwrap().body.len(), (3 << 20) + 3);
}

#[test]
fn a_redirect_carries_no_secret_on_and_shows_the_guest_none() {
    let servers = Servers::start();
    let (site, partner, other) =
        (servers.site(Store::Sqlite, &format!("value = {VALUE:?}")), servers.partner.url(), servers.other.url());
    for (target, server) in [(&other, &servers.other), (&partner, &servers.partner)] {
        assert_eq!(
            exec(&site, "send", json!([format!("{partner}/to/{target}/next"), "$KEY", "", 0]))["result"][1],
            "taken"
        );
        let last = server.requests().pop().unwrap();
        assert_eq!((&*last.path, last.header("x-key")), ("/next", None));
    }
    // Here the redirect repeats the query, with the value in it.
    let denied = exec(&site, "send", json!([format!("{partner}/to/{other}/next?k=$KEY"), "", "", 0]));
    assert!(denied["error"].as_str().unwrap().contains("sending the secret KEY"), "{denied}");
    assert_eq!(servers.other.requests().len(), 1);
    let followed = exec(&site, "send", json!([format!("{partner}/to/{partner}/next?k=$KEY"), "", "", 0]));
    assert!(followed["result"][0].as_str().unwrap().contains("/next?k=thallo_secret_"), "{followed}");
}

#[test]
fn a_redirect_that_encodes_the_request_again_carries_no_secret_on() {
    let other = WebServer::start(|_| WebReply::new(200, "taken"));
    let login = format!("{}/login?next=", other.url());
    let partner = WebServer::start(move |request| {
        let next: String = url::form_urlencoded::byte_serialize(request.path.as_bytes()).collect();
        WebReply::new(307, "").header("location", &format!("{login}{next}"))
    });
    let servers = Servers { partner, other };
    let site = servers.site(Store::Sqlite, &format!("value = {VALUE:?}"));
    let denied = exec(&site, "send", json!([format!("{}/?k=$KEY", servers.partner.url()), "", "", 0]));
    assert!(denied["error"].as_str().unwrap().contains("sending the secret KEY"), "{denied}");
    assert_eq!((servers.partner.requests().len(), servers.other.requests().len()), (1, 0));
}

#[test]
fn a_secret_keeps_to_its_path_also_on_a_librarys_socket() {
    let (web, site) = (WebServer::start(|_| WebReply::new(200, "")), Site::new(Store::Sqlite));
    let (url, port) = (web.url(), url::Url::parse(&web.url()).unwrap().port());
    site.plugin("reach", "reach");
    site.configure(&format!(
        "[plugin.reach]\nhttp = ['{url}']\nsecrets.KEY = {{ value = {VALUE:?}, http = ['{url}/mine'] }}"
    ));
    for path in ["/other", "/other/x/../../mine", "/mine/a"] {
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: {}\r\nx-key: $KEY\r\n\r\n", url.trim_start_matches("http://"));
        let ran = exec(&site, "talk", json!([port, request, true])).to_string();
        assert!(ran.contains(if path == "/mine/a" { "200" } else { "KEY to this path of" }), "{path}: {ran}");
    }
    let [request] = &web.requests()[..] else { panic!("{:?}", web.requests()) };
    assert_eq!((&*request.path, request.header("x-key")), ("/mine/a", Some(VALUE)));
}

fn a_secret_reloads_from_its_file_and_a_bad_file_changes_nothing(store: Store) {
    let servers = Servers::start();
    let site = servers.site(store, "value_file = 'key'");
    // Only a command that runs plugins needs the file.
    site.enqueue(json!({"task": "reach.env", "delay": "1h"}));
    assert_fails(&site.run(&["check"]), 2, "`plugin.reach.secrets.KEY`: ");
    site.write("key", "\u{feff}first-key\r\n");
    let node = site.node("a");
    let sent_key = || {
        let id = site.enqueue(json!({"task": "reach.send", "payload": [servers.partner.url(), "$KEY", "", 0]}));
        site.await_state(&id, "succeeded");
        servers.partner.requests().pop().unwrap().header("x-key").unwrap().to_owned()
    };
    assert_eq!(sent_key(), "first-key");
    for (content, expected) in [("second-key\n", "second-key"), ("\n", "second-key"), ("third\nkey", "second-key")] {
        site.write("key", content);
        node.reload();
        assert_eq!(sent_key(), expected);
    }
    assert!(!node.stop().stderr.contains("-key"));
}

on_every_store!(a_secret_reloads_from_its_file_and_a_bad_file_changes_nothing);

#[test]
fn a_path_in_a_grant_is_never_shown_and_never_taken_for_its_origin() {
    let (web, site) = (WebServer::start(|_| WebReply::new(200, "")), Site::new(Store::Sqlite));
    site.plugin("reach", "reach");
    site.configure(&format!("[plugin.reach]\nhttp = ['{}/hooks/private']", web.url()));
    let error = exec(&site, "get", json!(format!("{}/other", web.url())))["error"].take();
    assert_eq!(
        error,
        format!("HTTP to this path of {} is not granted: add the path to `plugin.reach.http`", web.url())
    );
    assert!(site.ok(&["check"]).contains(&format!("http (granted: {}/...)", web.url())));
}

#[test]
fn a_command_needs_only_the_secrets_that_it_uses() {
    let site = Site::new(Store::Sqlite);
    site.plugin("reach", "reach");
    site.configure("[plugin.reach]\nenv.KEY = 'own'\n[plugin.other]\nsecrets.A = { value_file = 'absent' }");
    assert_eq!(exec(&site, "env", json!("KEY"))["result"][0], "own");
    site.configure("[http]\ntoken = '${NOT_SET_HERE}'");
    site.ok(&["plugin", "keygen", "ci"]);
    site.ok(&["plugin", "sign", "plugins/reach.wasm", "--key", "ci.key"]);
}

#[test]
fn a_mistake_in_a_secret_is_named_and_its_value_is_not() {
    let site = Site::new(Store::Sqlite);
    site.write("key", "hunter2");
    for (table, cause) in [
        ("secrets.A = { http = [] }", "either `value` or `value_file`"),
        ("secrets.A = { value = 'hunter2', value_file = 'key' }", "either `value` or `value_file`"),
        ("secrets.A = { value = 'hunter2', http = ['public'] }", "name the origins"),
        ("secrets.A = { value = 'hunter2!', encoding = 'base64' }", "not base64"),
        ("secrets.A = { value = '' }", "is empty"),
        ("secrets.A = 'hunter2'", "expected a table"),
        ("secrets.A = { value = 'hunter2' }\nenv.A = 'b'", "`env` has this name too"),
        ("secrets.A = { value_file = 'keys/a' }\ndirs = [{ host = 'keys', guest = '/keys' }]", "holds a secret"),
    ] {
        assert_refused_without_secret(&site, &format!("[plugin.p]\n{table}"), cause);
    }
}

#[test]
fn the_webhook_example_signs_and_gives_a_token_to_its_own_customer_alone() {
    let (Servers { partner, other }, site, key) = (Servers::start(), Site::new(Store::Sqlite), [0xf0; 24]);
    site.plugin("webhook", "webhook");
    site.configure(&format!(
        "[plugin.webhook]\nhttp = [{:?}]\nsecrets.KEY_acme = {{ value = 'whsec_{}', encoding = 'base64' }}\n\
         secrets.TOKEN_acme = {{ value = 'acme-token', http = [{:?}] }}",
        other.url(),
        BASE64_STANDARD.encode(key),
        partner.url()
    ));
    let delivery = |id, url| json!({"id": id, "task": "webhook.deliver", "group": "acme", "max_attempts": 1, "payload": {"url": url, "event": 7}});
    site.enqueue_all([delivery("own", partner.url()), delivery("stray", other.url())]);
    site.drain();
    let [request] = &partner.requests()[..] else { panic!("{}", site.job("own")) };
    let signed = format!("own.{}.7", request.header("webhook-timestamp").unwrap());
    let signature = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &key), signed.as_bytes());
    assert_eq!(request.header("webhook-signature"), Some(&*format!("v1,{}", BASE64_STANDARD.encode(signature))));
    assert_eq!(request.header("authorization"), Some("Bearer acme-token"));
    assert_eq!((&site.job("stray")["state"], other.requests().len()), (&json!("dead"), 0));
}
