//! What the Python and the JavaScript SDK must both do. context.py and context.js have the tasks.

use serde_json::{Value, json};

use super::{assert_has, succeed};
use crate::harness::{Process, RedisServer, Site, Store, WebReply, WebServer, released_blocks, snippets};

/// Each version of the manual's example handler, today's and the releases', as the tasks `trial0`, `trial1` and so on.
/// They are changed to call the test's server.
pub fn trials(language: &str) -> Vec<String> {
    let adapt = |(number, source): (usize, String)| {
        let source = source.replace(" trial(", &format!(" trial{number}("));
        source.replace(r#""https://api.example.com/accounts""#, r#"ctx.env("API") + "/accounts""#)
    };
    let today = snippets(if language == "js" { "reference/javascript" } else { "reference/python" }, language, "trial");
    let released = released_blocks(Some("languages"), language).into_iter().filter(|block| block.contains("trial"));
    today.into_iter().chain(released).enumerate().map(adapt).collect()
}

/// A node with the plugin as `p`, and one of each kind of grant.
pub struct Fixture {
    _node: Process,
    pub site: Site,
    web: WebServer,
    _cache: RedisServer,
}

impl Fixture {
    pub fn new(store: Store, plugin: &[u8]) -> Self {
        let web = WebServer::start(|request| {
            if request.path == "/accounts" {
                return WebReply::new(201, request.body.clone());
            }
            let key = format!("{} {}", request.header("x-key").unwrap(), request.header("content-type").unwrap());
            WebReply::new(201, request.body.clone()).header("X-Key", &key)
        });
        let (site, cache) = (Site::new(store), RedisServer::start(&[]));
        site.configure(&format!(
            "[plugin.p]\nenv = {{ KEY = 'secret', API = {0:?} }}\nhttp = [{0:?}]\nsql = {{ main = 'sqlite:app.db' }}\nredis = {{ cache = {1:?} }}",
            web.url(),
            cache.url()
        ));
        site.write("app.db", "");
        site.write("plugins/p.wasm", plugin);
        Self { _node: site.node("a"), site, web, _cache: cache }
    }

    /// Runs all checks. `crash` holds the message and the stack frame that the error of a crashed job must show.
    pub fn check_everything(&self, language: &str, crash: [&str; 2]) {
        self.payloads_and_results();
        self.the_job_and_its_log();
        self.outcomes(crash);
        self.grants();
        self.effects();
        // Each `exec` starts from the memory that the build saved.
        let roll = || serde_json::from_str::<Vec<f64>>(&self.site.ok(&["exec", "plugins/p.wasm", "dice"])).unwrap();
        let (first, second) = (roll(), roll());
        assert!(!first.is_empty() && first.iter().all(|number| !second.contains(number)), "{first:?} {second:?}");
        self.exact_values();
        self.the_manuals_handler(language);
    }

    fn payloads_and_results(&self) {
        let site = &self.site;
        assert_eq!(succeed(site, "p.greet", json!({"name": "Zoë 🦀"}))["result"], "Hello, Zoë 🦀!");
        let echo = site.enqueue(json!({"task": "p.echo", "payload_base64": "AP8="}));
        assert_eq!(site.await_state(&echo, "succeeded")["result_base64"], "AP8=");
        let garbled = site.await_state(&site.enqueue(json!({"task": "p.greet", "payload_text": "{"})), "dead");
        assert!(garbled["error"].as_str().unwrap().starts_with("the payload does not decode"), "{garbled}");
    }

    /// Checks that awkward numbers and text pass unchanged through a payload, state, a step, a follow-up and its
    /// result.
    fn exact_values(&self) {
        let values = r#"[1234567890123456789,-9007199254740993,9007199254740991,0.09090909090909091,1e+300,"a\ud83d"]"#;
        let id = self.site.ok(&["enqueue", "p.carry", values, "--wait"]);
        let result = self.site.ok(&["enqueue", "p.same", "--id", id.trim().trim_matches('"'), "--wait"]);
        assert_eq!(result.trim(), values);
    }

    fn the_manuals_handler(&self, language: &str) {
        let users = "CREATE TABLE users (id INTEGER, email TEXT); INSERT INTO users VALUES (1, 'ada@example.com')";
        rusqlite::Connection::open(self.site.path("app.db")).unwrap().execute_batch(users).unwrap();
        for number in 0..trials(language).len() {
            let start = |id| self.site.enqueue(json!({"task": format!("p.trial{number}"), "payload": {"id": id}}));
            assert_eq!(self.site.await_state(&start(2), "dead")["error"], "there is no such user");
            let waiting = self.site.await_state(&start(1), "scheduled");
            assert!(between(&waiting, "enqueued_at", "run_at").as_hours() == 14 * 24, "{waiting}");
            assert_has(&waiting["steps"].to_string(), "ada@example.com");
        }
    }

    fn the_job_and_its_log(&self) {
        let job = succeed(&self.site, "p.info", Value::Null);
        let seen = &job["result"];
        assert_eq!([&seen["id"], &seen["task"], &seen["queue"]], [&job["id"], &job["task"], &job["queue"]]);
        assert_eq!(
            json!([seen["attempt"], seen["max_attempts"], seen["parent"], seen["awaited"]]),
            json!([1, 2, null, null])
        );
        assert_eq!(seen["year"].to_string(), job["finished_at"].as_str().unwrap()[..4]);
        assert_eq!(job["progress"], json!({"done": 1, "total": 2}));
        let log: Vec<_> =
            job["log"].as_array().unwrap().iter().map(|line| [&line["level"], &line["message"]]).collect();
        assert_eq!(json!(log), json!([["warn", "at level warn"], ["info", "with no line break"]]));
    }

    fn outcomes(&self, [crash, frame]: [&str; 2]) {
        let cases = [
            ("with no JSON", 1, "the result does not encode"),
            ("fatal", 1, "as asked"),
            ("crash", 2, crash),
            ("denied", 2, "plugin.p.env"),
            ("write in a step", 1, "cannot write state inside the step"),
            ("enqueue in a step", 1, "cannot enqueue inside the step"),
            ("late statement", 1, "the transaction has ended"),
            ("step twice", 1, "is used twice"),
            ("number for a key", 1, "a key must be a str"),
            ("delayed then", 1, "delay"),
            ("unknown option", 1, "did you mean `queue`?"),
        ];
        let ids =
            self.site.enqueue_all(cases.map(|(how, ..)| json!({"task": "p.end", "payload": how, "max_attempts": 2})));
        for ((how, attempts, cause), id) in cases.into_iter().zip(ids) {
            let job = self.site.await_state(&id, "dead");
            let error = job["error"].as_str().unwrap();
            assert_has(error.lines().next().unwrap(), cause);
            assert_eq!(job["attempt"], attempts, "{how}");
            if how == "crash" {
                assert_has(error, frame);
                assert!(!error.contains("thallo"), "the SDK's frames are in: {error}");
            }
        }
        let job = self.site.await_state(&self.site.enqueue(json!({"task": "p.end", "payload": "retry"})), "retrying");
        assert_eq!(job["error"], "as asked");
        assert!(between(&job, "enqueued_at", "run_at").as_hours() >= 24, "{job}");
    }

    fn grants(&self) {
        let stranger = WebServer::start(|_| WebReply::new(200, ""));
        assert_eq!(succeed(&self.site, "p.denials", json!(stranger.url()))["result"], json!(vec!["Denied"; 5]));
        assert_eq!(stranger.connections(), 0);
        assert_eq!(
            succeed(&self.site, "p.reach", json!(self.web.url()))["result"],
            json!({
                "http": [201, "secret application/json", {"é": 1}],
                "sql": [1, {"n": "9007199254740993", "r": 2.5, "t": "é'", "b": [0, 255], "z": null}],
                "redis": ["7", null, 8],
            })
        );
    }

    fn effects(&self) {
        let flow = succeed(&self.site, "p.flow", Value::Null);
        assert_eq!(json!([flow["attempt"], flow["result"]["runs"]]), json!([2, 1]));
        assert!(between(&flow, "enqueued_at", "finished_at").as_millis() >= 500, "{flow}");
        assert_eq!(
            self.site.await_state(flow["result"]["last"].as_str().unwrap(), "succeeded")["result"],
            json!({
                "ends": {"succeeded": 2, "dead": 1, "cancelled": 0, "duplicates": 1},
                "parent": flow["id"],
                "state": [1, null],
            })
        );
        let [child] = &self.site.jobs(&["--group", "g"])[..] else { panic!("not one job is in the group") };
        let seen = &child["result"];
        assert_eq!(
            json!([seen["group"], seen["headers"], seen["max_attempts"], seen["parent"], child["timeout"]]),
            json!(["g", {"k": "v"}, 3, flow["id"], "1m 40s"])
        );
    }
}

fn between(job: &Value, first: &str, second: &str) -> jiff::SignedDuration {
    let time = |field: &str| job[field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    time(second).duration_since(time(first))
}
