//! What stacks, profiles, replays and secrets must do in each language. The files `trouble.*` have the tasks.

use std::fs;

use base64::prelude::*;
use serde_json::{Value, json};

use super::assert_has;
use crate::harness::{Process, RedisServer, Site, Store, WebReply, WebServer, eventually, root};

const API_KEY: &str = "sk_live_4f9a2c71";
const PLAIN_TOKEN: &str = "plain/token+77";

pub fn source(extension: &str) -> String {
    fs::read_to_string(root().join(format!("tests/e2e/languages/debugging/trouble.{extension}"))).unwrap()
}

/// Two nodes with the plugin as `p`, which records.
pub struct Trouble {
    pub site: Site,
    /// The path that stacks give the file of the tasks.
    file: &'static str,
    nodes: Vec<Process>,
    web: WebServer,
    cache: RedisServer,
}

impl Trouble {
    pub fn new(store: Store, plugin: &[u8], file: &'static str) -> Self {
        let web = WebServer::start(|request| match &*request.path {
            "/never" => WebReply::new(200, "").held(),
            _ => WebReply::new(
                200,
                format!("{} for {}", fastrand::u64(..), request.header("x-token").unwrap_or("nobody")),
            ),
        });
        let (mut site, cache) = (Site::new(store), RedisServer::start(&[]));
        site.env = vec![("KEY", API_KEY.into()), ("TOKEN", PLAIN_TOKEN.into())];
        site.configure(&format!(
            "[plugin.p]\nrecord = true\nmemory = '96MiB'\nenv = {{ PLAIN_TOKEN = '${{TOKEN}}' }}\n\
             secrets.API_KEY = {{ value = '${{KEY}}', http = [{:?}] }}\nsql = {{ main = 'sqlite:app.db' }}\n\
             redis = {{ cache = {:?} }}\ndirs = [{{ host = 'data', guest = '/data', write = true }}]",
            web.url(),
            cache.url()
        ));
        site.write("app.db", "");
        site.write("plugins/p.wasm", plugin);
        fs::create_dir(site.path("data")).unwrap();
        (1..=9).for_each(|number| site.write(&format!("data/{number}.csv"), format!("row {number}")));
        Self { nodes: vec![site.node("a"), site.node("b")], site, file, web, cache }
    }

    /// Gives the error of the job `checkout`, whose servers and nodes are gone by then.
    pub fn check_everything(&mut self) -> String {
        self.every_failure_has_a_stack();
        self.a_running_job_shows_where_it_is();
        self.a_profile_has_the_projects_functions();
        self.a_failed_attempt_replays_with_nothing_left_of_its_surroundings()
    }

    /// Fails unless `text` has a frame of `function`, on the line with that comment, and a frame of `caller` below it.
    #[track_caller]
    fn assert_stack(&self, text: &str, (function, comment): (&str, &str), caller: &str) {
        let source = source(self.file.rsplit('.').next().unwrap());
        let line = source.lines().position(|line| line.ends_with(&format!(" {comment}"))).unwrap() + 1;
        let places = [format!("({}:{line})", self.file), format!("\"{}\", line {line},", self.file)];
        let is_it = |frame: &str| frame.contains(function) && places.iter().any(|place| frame.contains(place));
        assert!(
            text.lines().any(is_it) && text.contains(caller),
            "no {function} at line {line} under {caller}: {text}"
        );
        for runtime in ["thallo_sdk", "thallo:", "thallo/_", "PyEval", "JS_Call", "core::", "wasm function"] {
            assert!(!text.contains(runtime), "{text}");
        }
    }

    fn never(&self) -> Value {
        json!(format!("{}/never", self.web.url()))
    }

    fn every_failure_has_a_stack(&self) {
        for (task, payload, timeout, cause, place) in [
            ("stuck_spinning", json!(600), "2s", "timed out after 2s", ("größe", "counts")),
            (
                "stuck_blocking",
                self.never(),
                "2s",
                "timed out after 2s\n    at <waiting in ",
                ("ask_partner", "blocks"),
            ),
            (
                "stuck_awaiting",
                self.never(),
                "2s",
                "timed out after 2s\n    at <waiting in ",
                ("await_partner", "awaits"),
            ),
            ("stuck_recursing", json!(null), "2m", "", ("descend", "recurses")),
            ("stuck_hoarding", json!(null), "2m", "out of memory", ("hoard", "hoards")),
            ("stuck_crashing", json!(null), "2m", "", ("give_up", "crashes")),
        ] {
            let job = json!({"id": task, "task": format!("p.{task}"), "payload": payload, "timeout": timeout, "max_attempts": 1});
            let dead = self.site.await_state(&self.site.enqueue(job), "dead");
            let error = dead["error"].as_str().unwrap();
            assert!(error.starts_with(cause), "{error}");
            self.assert_stack(error, place, if task == "stuck_recursing" { "descend" } else { task });
        }
        self.assert_stack(&self.site.ok(&["job", "show", "stuck_crashing"]), ("give_up", "crashes"), "stuck_crashing");
        let ran = self.site.run(&["exec", "plugins/p.wasm", "stuck_crashing"]);
        self.assert_stack(&ran.stderr, ("give_up", "crashes"), "stuck_crashing");
        // A call that never ended does not end in the replay either, and that needs no waiting.
        for (task, place) in
            [("stuck_blocking", ("ask_partner", "blocks")), ("stuck_awaiting", ("await_partner", "awaits"))]
        {
            let replayed = self.site.run(&["job", "replay", task]);
            assert_has(&replayed.stderr, "the job failed: timed out after 2s");
            self.assert_stack(&replayed.stderr, place, task);
        }
    }

    fn a_running_job_shows_where_it_is(&self) {
        for (task, payload, place) in [
            ("stuck_spinning", json!(600), ("größe", "counts")),
            ("stuck_blocking", self.never(), ("ask_partner", "blocks")),
            ("stuck_awaiting", self.never(), ("await_partner", "awaits")),
        ] {
            let id = self.site.enqueue(json!({"task": format!("p.{task}"), "payload": payload, "timeout": "10m"}));
            // The second look shows that the first has not disturbed the job.
            for _ in 0..2 {
                let look =
                    || Some(self.site.run(&["job", "stack", &id]).stdout).filter(|stack| stack.contains(place.0));
                self.assert_stack(&eventually("the job is in its function", look), place, task);
            }
            assert_eq!(self.site.job(&id)["attempt"], 1);
            self.site.ok(&["job", "cancel", &id]);
            self.site.await_state(&id, "cancelled");
        }
    }

    fn a_profile_has_the_projects_functions(&self) {
        self.site.ok(&["exec", "plugins/p.wasm", "stuck_spinning", "--payload", "1", "--profile", "out.cpuprofile"]);
        let profile: Value = serde_json::from_slice(&fs::read(self.site.path("out.cpuprofile")).unwrap()).unwrap();
        let (nodes, samples) = (profile["nodes"].as_array().unwrap(), profile["samples"].as_array().unwrap());
        let parent = |id: &Value| nodes.iter().find(|node| node["children"].as_array().unwrap().contains(id));
        let path_of = |id: &Value| {
            let path = std::iter::successors(nodes.iter().find(|node| node["id"] == *id), |node| parent(&node["id"]));
            path.map(|node| node["callFrame"]["functionName"].as_str().unwrap().rsplit("::").next().unwrap())
                .collect::<Vec<_>>()
        };
        let is_counting = |id: &&Value| path_of(id).ends_with(&["count_for", "größe", "stuck_spinning", "(root)"]);
        assert!(samples.iter().filter(is_counting).count() > samples.len() / 2, "{profile}");
        assert_eq!(profile["timeDeltas"].as_array().unwrap().len(), samples.len());
    }

    fn a_failed_attempt_replays_with_nothing_left_of_its_surroundings(&mut self) -> String {
        let site = &mut self.site;
        site.ok(&["state", "set", "p", "plan", r#""gold""#]);
        site.enqueue(json!({"id": "checkout", "task": "p.checkout", "payload": self.web.url(), "max_attempts": 1}));
        let error = site.await_state("checkout", "dead")["error"].as_str().unwrap().to_owned();
        let signature = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, API_KEY.as_bytes()), b"order");
        for found in
            ["found", "gold", "for ***", &signature.as_ref().iter().map(|it| format!("{it:02x}")).collect::<String>()]
        {
            assert_has(&error, found);
        }
        let requests = self.web.requests();
        let [.., first, second] = &requests[..] else { panic!("{requests:?}") };
        let (price, charge) = if first.path == "/price" { (first, second) } else { (second, first) };
        assert_eq!(price.header("authorization"), Some(&*format!("Bearer {API_KEY}")));
        let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{API_KEY}:{PLAIN_TOKEN}")));
        assert!(charge.header("authorization") == Some(&basic) || charge.path.ends_with(API_KEY), "{charge:?}");

        self.nodes.drain(..).for_each(|node| drop(node.stop()));
        self.cache.kill();
        site.ok(&["state", "set", "p", "plan", r#""silver""#]);
        fs::remove_dir_all(site.path("data")).unwrap();
        fs::remove_file(site.path("app.db")).unwrap();
        // The second time is as on a laptop, which has none of the plugin's settings or secrets.
        for is_on_laptop in [false, true] {
            if is_on_laptop {
                site.env.clear();
                site.configure("");
            }
            let replayed = site.run(&["job", "replay", "checkout", "--json"]);
            assert_eq!(replayed.code, Some(1), "{replayed:?}");
            let job: Value = serde_json::from_str(&replayed.stdout).unwrap();
            assert_eq!(job["error"], error);
        }
        assert_eq!(self.web.requests().len(), requests.len());
        assert!(!site.path("data").exists() && !site.path("app.db").exists());
        assert_eq!(site.ok(&["state", "get", "p", "plan"]).trim(), r#""silver""#);
        error
    }
}
